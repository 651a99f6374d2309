"""Newton's method within bounds, by NumPy or by JAX, for equations with kinks and flat spots."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import lax

_MOST_ITERATIONS = 40
_FIRST_PROBE = 0.1  # of an unknown's range: wide enough to reach across a stick's deadband
_LONGEST_STEP = 0.25
_TOLERANCE = 1e-5  # on a residual, as a share of what the unknowns' whole ranges can do to it


@dataclass(frozen=True)
class Unknown:
    """The i-th unknown gives up the i-th equation when it meets one of its bounds."""

    name: str
    low: float
    high: float
    guess: float
    witness: int  # a residual that moves only one way as the unknown grows


class _Iterate(NamedTuple):
    x: Any
    jacobian: Any  # per whole range of each unknown
    change: Any
    count: Any


def solve(
    residuals: Callable[[Any], Any], unknowns: list[Unknown], xp: Any
) -> tuple[Any, Any, Any]:
    """The root, its residuals, and which of those aren't zero.

    ``residuals`` takes points as rows, and may return more equations than there are unknowns.
    ``xp`` is ``numpy`` or ``jax.numpy``.
    """
    if not (size := len(unknowns)):
        (values,) = residuals(xp.zeros((1, 0)))
        return xp.zeros(0), values, ~(abs(values) <= _TOLERANCE)
    low, high, guess = (
        xp.array([getattr(u, k) for u in unknowns]) for k in ("low", "high", "guess")
    )
    span, identity = high - low, xp.eye(size)
    is_witness = np.arange(size)[:, None] == [unknown.witness for unknown in unknowns]
    epsilon = float(np.finfo(guess.dtype).eps)

    def witnessed(jacobian: Any) -> Any:
        return xp.where(is_witness, jacobian, 0.0).sum(axis=0)

    def improve(old: _Iterate) -> _Iterate:
        probe = xp.where(old.count == 0, _FIRST_PROBE, epsilon**0.5)
        probe = xp.where(old.x + probe * span > high, -probe, probe)
        values = residuals(old.x + xp.eye(size + 1, size, -1) * probe * span)[:, :size]
        jacobian = (values[1:] - values[0]).T / probe
        # Past a stall or a stop the slope misleads. The last good one leads back, or to the bound.
        was = witnessed(old.jacobian)
        jacobian = xp.where((witnessed(jacobian) * was > 0) | (was == 0), jacobian, old.jacobian)

        held, change = witnessed(jacobian) == 0, xp.zeros(size)
        for _ in range(3):  # an unknown that would cross a bound goes to it, and the rest adapt
            matrix = xp.where(held[:, None], identity, jacobian)
            free = _solve_linear(matrix, xp.where(held, change, -values[0]), xp)
            change = xp.clip(free, (low - old.x) / span, (high - old.x) / span)
            held = held | (change != free)
        change = change * xp.minimum(1.0, _LONGEST_STEP / (abs(change).max() + epsilon))
        x = xp.clip(old.x + change * span, low, high)
        return _Iterate(x, jacobian, abs((x - old.x) / span).max(), old.count + 1)

    def is_moving(iterate: _Iterate) -> Any:
        return (iterate.change > 50 * epsilon) & (iterate.count < _MOST_ITERATIONS)

    iterate = _Iterate(guess, xp.zeros((size, size)), xp.ones(()), xp.zeros((), int))
    if xp is np:
        while is_moving(iterate):
            iterate = improve(iterate)
    else:
        iterate = lax.while_loop(is_moving, improve, iterate)
    (values,) = residuals(iterate.x[None])
    reach = xp.pad(abs(iterate.jacobian).sum(axis=1), (0, len(values) - size))
    return iterate.x, values, ~(abs(values) <= _TOLERANCE * (10 + reach))


def _solve_linear(matrix: Any, vector: Any, xp: Any) -> Any:
    """No step at all, where the matrix is singular or not finite."""
    try:
        return xp.nan_to_num(xp.linalg.solve(matrix, vector), nan=0.0, posinf=0.0, neginf=0.0)
    except np.linalg.LinAlgError:
        return np.zeros_like(vector)
