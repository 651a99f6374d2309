"""``<test>``: comparisons joined by AND or OR, nested to any depth."""

import re
from dataclasses import dataclass, replace

from jaxsim.parsers.document import BLANKS, Element, Param, Ref
from jaxsim.parsers.reader import Reader

_SYMBOLS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_RELATIONS = _SYMBOLS | {
    spelling: word for word in _SYMBOLS.values() for spelling in (word, word.upper())
}
_MISSPELT = {"=": "eq", "nq": "ne", "<>": "ne", "=<": "le", "=>": "ge", "gte": "ge", "lte": "le"}


class MalformedTestError(Exception):
    """A test that JSBSim drops from its switch, where other mistakes fail the load."""


@dataclass(frozen=True)
class Relation:
    left: Ref
    relation: str  # eq, ne, lt, le, gt or ge
    right: Param


@dataclass(frozen=True)
class Condition:
    needs_all: bool
    terms: tuple["Relation | Condition", ...]


def read_condition(test: Element, reader: Reader) -> Condition:
    logic = test.get("logic", "AND")
    if logic not in ("AND", "OR"):
        raise MalformedTestError(f"logic is {logic!r}; use AND or OR, in capitals")
    terms: list[Relation | Condition] = []
    for place, line in enumerate(test.lines):
        left, relation, right = _comparison(test, line)
        site = replace(test.site, word=3 * place + 2)
        terms.append(Relation(left, relation, reader.keyed(right, "threshold", site)))
    for child in test.children():
        if child.tag != "test":
            instead = f'<test logic="{child.tag.upper()}">' if child.tag in ("and", "or") else None
            advice = f"use {instead}" if instead else "move it out"
            raise MalformedTestError(
                f"it holds a <{child.tag}>, and only <test> may nest; {advice}"
            )
        terms.append(read_condition(child, reader))
    if not terms:
        raise MalformedTestError("it has no conditions")
    return Condition(logic == "AND", tuple(terms))


def _comparison(test: Element, line: str) -> tuple[Ref, str, Param]:
    words = [word.strip(BLANKS) for word in line.split(" ") if word.strip(BLANKS)]
    if len(words) != 3 or words[1] not in _RELATIONS:
        raise MalformedTestError(f"{line!r} is not 'property operator value'; {_advice(line)}")
    return test.ref(words[0]), _RELATIONS[words[1]], test.param(words[2])


def _advice(line: str) -> str:
    words = re.sub(r"([=!<>]+)", r" \1 ", line).split()
    if len(words) != 3:
        return "write one comparison on each line"
    relation = _MISSPELT.get(words[1].lower(), words[1].lower())
    if relation not in _RELATIONS:
        return f"use {', '.join(_SYMBOLS.values())}"
    return f"write '{words[0]} {_RELATIONS[relation]} {words[2]}', with plain spaces"
