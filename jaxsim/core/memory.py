"""Access to the memory slots of one component or stage."""

import math
from dataclasses import dataclass

from jaxsim.core.frame import Frame
from jaxsim.core.slots import error_slot, slot_name
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import accumulate, in_float32, where

MOVE_ERROR = "excess"  # the slot to declare for ``Memory.move``


@dataclass(frozen=True)
class Memory:
    """The slots that one component or stage keeps from frame to frame.

    Each slot must be declared in the layout, and starts at zero.
    """

    frame: Frame
    owner: str

    def __getitem__(self, slot: str) -> Value:
        return self.frame[slot_name(self.owner, slot)]

    def __setitem__(self, slot: str, value: Value) -> None:
        self.frame[slot_name(self.owner, slot)] = value

    def add(self, slot: str, increment: Value, plain: Value | None = None) -> Value:
        """Add an increment to a ``compensated`` slot, and return the new sum.

        Kahan summation keeps increments that float32 would round away. In float64, or if the sum
        is not finite, the result is ``plain``, which is the sum as JSBSim computes it, bit for bit.
        """
        plain = self[slot] + increment if plain is None else plain
        if not is_exactly(increment, 0):
            total, error = accumulate(self[slot], self[error_slot(slot)], increment)
            compensates = in_float32() & (abs(total) < math.inf)
            self[error_slot(slot)] = where(compensates, error, 0.0)
            plain = where(compensates, total, plain)
        self[slot] = plain
        return plain

    def move(self, name: str, change: Value) -> None:
        """Add to a property by Kahan summation, keeping the rounding error in ``MOVE_ERROR``."""
        self.frame[name], self[MOVE_ERROR] = accumulate(self.frame[name], self[MOVE_ERROR], change)

    def reset(self, slot: str, value: Value, when: Value = True) -> None:
        """Set a ``compensated`` slot, and clear its rounding error."""
        self[slot] = where(when, value, self[slot])
        self[error_slot(slot)] = where(when, 0.0, self[error_slot(slot)])

    def exchange(self, slot: str, value: Value) -> Value:
        """Store ``value``, and return the slot's previous value. In trim the two are equal."""
        previous, self[slot] = self[slot], value
        return value if self.frame.in_trim else previous
