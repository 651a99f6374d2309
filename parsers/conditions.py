"""``<test>``: comparisons joined by AND or OR, nested to any depth."""

from dataclasses import dataclass

from jaxsim.parsers.document import Element, Param, Ref

_SYMBOLS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_RELATIONS = _SYMBOLS | {
    spelling: word for word in _SYMBOLS.values() for spelling in (word, word.upper())
}


class MalformedTestError(Exception):
    """A test that JSBSim drops from its switch, where other mistakes fail the load."""


@dataclass(frozen=True)
class Comparison:
    left: Ref
    relation: str  # eq, ne, lt, le, gt or ge
    right: Param


@dataclass(frozen=True)
class Condition:
    needs_all: bool
    terms: tuple["Comparison | Condition", ...]


def read_condition(test: Element) -> Condition:
    logic = test.get("logic") or "AND"
    if logic not in ("AND", "OR"):
        raise MalformedTestError(f"logic is {logic!r}, not AND or OR")
    terms: list[Comparison | Condition] = [_comparison(test, line) for line in test.lines]
    for child in test.children():
        if child.tag != "test":
            raise MalformedTestError(f"it holds a <{child.tag}>, where only <test> may nest")
        terms.append(read_condition(child))
    if not terms:
        raise MalformedTestError("it has no conditions")
    return Condition(logic == "AND", tuple(terms))


def _comparison(test: Element, line: str) -> Comparison:
    words = [word.strip() for word in line.split(" ") if word.strip()]
    if len(words) != 3 or words[1] not in _RELATIONS:
        raise MalformedTestError(f"{line!r} is not 'property operator value', with spaces between")
    return Comparison(test.ref(words[0]), _RELATIONS[words[1]], test.param(words[2]))
