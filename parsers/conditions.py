"""Parser for ``<test>`` and ``<condition>``, which join comparisons with AND or OR."""

import re
from dataclasses import dataclass, replace

from jaxsim.parsers.document import WHITESPACE, Element, Param, Ref
from jaxsim.parsers.reader import Reader

_SYMBOLS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
RELATIONS = _SYMBOLS | {
    spelling: word for word in _SYMBOLS.values() for spelling in (word, word.upper())
}
_MISSPELT = {"=": "eq", "nq": "ne", "<>": "ne", "=<": "le", "=>": "ge", "gte": "ge", "lte": "le"}


class MalformedTestError(Exception):
    """A mistake that makes JSBSim drop a test from its switch, instead of failing to load."""


@dataclass(frozen=True)
class Relation:
    left: Ref
    relation: str  # eq, ne, lt, le, gt or ge
    right: Param


@dataclass(frozen=True)
class Condition:
    needs_all: bool  # True for AND, False for OR
    terms: tuple["Relation | Condition", ...]


def read_condition(test: Element, reader: Reader) -> Condition:
    logic = test.get("logic", "AND")
    if logic not in ("AND", "OR"):
        raise MalformedTestError(f"logic is {logic!r}; use AND or OR, in capitals")
    terms: list[Relation | Condition] = []
    for index, line in enumerate(test.lines):
        left, relation, right = _comparison(test, line)
        site = replace(test.site, word=3 * index + 2)
        terms.append(Relation(left, relation, reader.tunable_if_literal(right, "threshold", site)))
    for child in test.children():
        if child.tag != test.tag:
            instead = (
                f'<{test.tag} logic="{child.tag.upper()}">' if child.tag in ("and", "or") else None
            )
            advice = f"use {instead}" if instead else "move it out"
            raise MalformedTestError(
                f"it contains a <{child.tag}>, but only a <{test.tag}> can be nested; {advice}"
            )
        terms.append(read_condition(child, reader))
    if not terms:
        raise MalformedTestError("it has no conditions")
    return Condition(logic == "AND", tuple(terms))


def _comparison(test: Element, line: str) -> tuple[Ref, str, Param]:
    words = [word.strip(WHITESPACE) for word in line.split(" ") if word.strip(WHITESPACE)]
    if len(words) != 3 or words[1] not in RELATIONS:
        raise MalformedTestError(f"{line!r} is not 'property operator value'; {_advice(line)}")
    return test.ref(words[0]), RELATIONS[words[1]], test.param(words[2])


def _advice(line: str) -> str:
    """Return advice on how to correct a malformed comparison."""
    words = re.sub(r"([=!<>]+)", r" \1 ", line).split()
    if len(words) != 3:
        return "write one comparison on each line"
    relation = _MISSPELT.get(words[1].lower(), words[1].lower())
    if relation not in RELATIONS:
        return f"use {', '.join(_SYMBOLS.values())}"
    return f"write '{words[0]} {RELATIONS[relation]} {words[2]}', with plain spaces"
