"""The memory in which a kernel's routines leave values for one another."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from jaxsim.compiler.code import REAL


@dataclass
class Area:
    """An array of slots, each of which holds one value of any type.

    The target's header decides where it is: in registers, or in a scratch buffer.
    """

    name: str
    places: dict[Hashable, int] = field(default_factory=dict)
    macro: str = "AT"

    def at(self, key: Hashable, type: str = REAL) -> str:
        """The C expression for the slot of ``key``, which gets one when it is first named."""
        place = self.places.setdefault(key, len(self.places))
        return f"{self.macro}({type}, {self.name}, {place})"

    def twin(self, name: str) -> "Area":
        """Another area with the same layout."""
        return Area(name, self.places)


def swap(old: Area, new: Area) -> str:
    """The statement that gives ``old`` the values of ``new``, which is then free."""
    return f"TAKE({old.name}, {new.name}, {len(old.places)});"
