"""The time loop that every back end runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]


class EngineError(RuntimeError):
    """The back end that was requested by name can't run a simulation or its gradient.

    It is raised with ``engine="fused"`` if no compiler works on this machine, or if the step uses
    an operation that the kernel does not support. The message gives the reason. With
    ``engine="auto"``, the same work runs on ``scan`` instead.
    """


@dataclass(frozen=True)
class Loop:
    """The loop ``carry = step(constants, carry, rows[k])`` for ``k`` in ``range(steps)``.

    ``constants`` are the inputs that stay the same in every step, and ``rows`` are the inputs that
    have one row for each step. A back end returns the final carry, and samples of the carry's
    ``recorded`` entries, taken once in ``every`` steps. Loops that compare equal share one
    compilation.
    """

    step: Callable[[Values, Values, Values], Values]
    steps: int
    every: int
    recorded: tuple[str, ...]
    is_large: bool = False  # whether the step is too long for XLA to compile directly
