"""Parser for ``<external_reactions>``: loads from tow lines, hooks, parachutes and the like."""

import math
from dataclasses import dataclass

from jaxsim.parsers.document import Element
from jaxsim.parsers.expressions import Expression
from jaxsim.parsers.functions import read_function
from jaxsim.parsers.mass import Triplet
from jaxsim.parsers.reader import Reader

_FRAMES = ("BODY", "LOCAL", "WIND", "INERTIAL")


@dataclass(frozen=True)
class ExternalLoad:
    name: str  # prefix of the load's property names
    frame: str
    direction: Triplet
    location: Triplet | None  # None for a moment
    magnitude: Expression | None  # None if the magnitude is set through its property

    @property
    def magnitude_name(self) -> str:
        return f"{self.name}/magnitude{'' if self.location else '-lbsft'}"

    @property
    def direction_pattern(self) -> tuple[str, str]:
        """Return a format string for the direction's property names, and its axis letters."""
        return f"{self.name}/{{}}", "xyz" if self.location else "lmn"


def read_external_load(element: Element, reader: Reader) -> ExternalLoad:
    function, direction = element.child("function"), element.child("direction")
    x, y, z = direction.triplet("IN") if direction else (0.0, 0.0, 0.0)
    norm, location = math.hypot(x, y, z) or 1.0, element.child("location")
    position = location.triplet("IN") if location else (0.0, 0.0, 0.0)
    return ExternalLoad(
        name=element.name(f"external_reactions/{element.get('name')}"),
        frame=element.choice("frame", _FRAMES),
        direction=(x / norm, y / norm, z / norm),
        location=position if element.tag == "force" else None,
        magnitude=read_function(function, reader) if function else None,
    )
