"""The memory through which a kernel's routines pass values to one another."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from jaxsim.compiler.code import REAL


@dataclass
class SlotArray:
    """An array of slots, each of which holds one value of any type.

    The target's header decides whether the array is in registers or in scratch memory.
    """

    name: str
    indices: dict[Hashable, int] = field(default_factory=dict)
    macro: str = "AT"

    def at(self, key: Hashable, type: str = REAL) -> str:
        """Return the C expression for the slot of ``key``, and allocate the slot on first use."""
        index = self.indices.setdefault(key, len(self.indices))
        return f"{self.macro}({type}, {self.name}, {index})"

    def with_same_layout(self, name: str) -> "SlotArray":
        """Return another array that shares this one's slot indices, including those added later."""
        return SlotArray(name, self.indices)


def move_slots(target: SlotArray, source: SlotArray) -> str:
    """Return the C statement that moves ``source`` into ``target``, leaving ``source`` free."""
    return f"MOVE_SLOTS({target.name}, {source.name}, {len(target.indices)});"
