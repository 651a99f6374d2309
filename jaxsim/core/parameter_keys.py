"""The grammar of the keys by which users name tunable parameters.

| Key                     | Owner     | Kind    | Cell       |
| ----------------------- | --------- | ------- | ---------- |
| ``fcs/pid/kp``          | fcs/pid   | kp      |            |
| ``fcs/pid:max``         | fcs/pid   | max     |            |
| ``fcs/gain:table(1,5)`` | fcs/gain  | table   | (1.0, 5.0) |

A suffix such as ``#2`` distinguishes parameters of the same kind, and is not part of the kind.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical

_CELL = re.compile(r"(.*:table[^(]*)\((.*)\)")


@dataclass(frozen=True)
class ParameterKey:
    """The parts of a tunable parameter's key."""

    owner: str  # the component or the function that holds the parameter
    kind: str
    is_inner: bool  # the key has a colon: it names a limit, a threshold, a value or a cell
    table: str | None = None  # the key of a cell's table
    cell: tuple[float, ...] | None = None  # a cell's breakpoints

    @staticmethod
    def parse(key: str) -> "ParameterKey":
        owner, _, kind = key.partition(":") if is_inner(key) else key.rpartition("/")
        kind = re.split("[#(]", kind)[0]
        if cell := _CELL.fullmatch(key):
            return ParameterKey(owner, kind, True, cell[1], tuple(map(float, cell[2].split(","))))
        return ParameterKey(owner, kind, is_inner(key))


def is_inner(key_or_pattern: str) -> bool:
    return ":" in key_or_pattern


def canonical_key(text: str) -> str:
    """Return the canonical spelling of a property's name or a parameter's key."""
    return canonical(text) or (text.replace(" ", "") if is_inner(text) else text).replace("[0]", "")


def matching(pattern: str, keys: Collection[str]) -> list[str]:
    """Return the keys that match. Only ``*`` and ``?`` are special, and neither matches a colon."""
    plain = re.escape(pattern.replace("[0]", "").replace(" ", ""))
    regex = re.compile(plain.replace(r"\*", "[^:]*").replace(r"\?", "[^:]"))
    if not (matches := list(filter(regex.fullmatch, keys))):
        raise ModelError(f"no tunable parameter matches {pattern}{suggest(pattern, keys)}")
    return matches
