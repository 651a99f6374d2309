"""Levers: the properties that trim moves to balance each axis."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.names import canonical, unindexed

LEVER_AXES = ("pitch", "roll", "yaw", "thrust")
# A property, several that move together, or each property's change at the lever's full travel.
LeverSpec: TypeAlias = str | Sequence[str] | Mapping[str, float]


@dataclass(frozen=True)
class Lever:
    """Properties that move together. The position runs from −1 to 1, or from 0 for the thrust."""

    travel: tuple[tuple[str, float], ...]  # each property, and its change at position 1
    is_pinned: bool = False  # the controls write it, so trim must overrule them

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.travel]


def usual_travel(name: str) -> float:
    """Return the full travel that suits the unit at the end of a property's name."""
    name = unindexed(name).lower()
    return 45.0 if name.endswith("deg") else 100.0 if name.endswith(("pct", "percent")) else 1.0


def named_levers(given: Mapping[str, LeverSpec]) -> tuple[tuple[str, Lever], ...]:
    """Check the form of ``load``'s argument ``levers``, and return each axis with its lever."""
    levers = []
    for axis, spec in given.items():
        if axis not in LEVER_AXES:
            raise ModelError(f"levers has the axis {axis!r}; use {', '.join(LEVER_AXES)}")
        if not isinstance(spec, Mapping):
            spec = {
                name: usual_travel(name) for name in ([spec] if isinstance(spec, str) else spec)
            }
        if not spec or not all(0 < abs(travel) < math.inf for travel in spec.values()):
            raise ModelError(
                f"the {axis} lever needs a property, with a finite travel that isn't 0"
            )
        levers.append((axis, Lever(tuple((canonical(n) or n, float(x)) for n, x in spec.items()))))
    return tuple(levers)
