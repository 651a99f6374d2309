"""The job that every engine does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Values = dict[str, Any]


class EngineError(RuntimeError):
    """The engine that was asked for by name can't run this."""


@dataclass(frozen=True)
class Loop:
    """``carry = step(held, carry, rows[k])`` for each k below ``steps``.

    An engine returns the last carry, and the ``watched`` parts of it after every ``every``-th step.
    Loops are equal when their steps are, and then share one compilation.
    """

    step: Callable[[Values, Values, Values], Values]
    steps: int
    every: int
    watched: tuple[str, ...]
    is_large: bool = False  # too long for XLA to compile as it is written
