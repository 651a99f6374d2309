"""Newton's method within bounds, by NumPy or by JAX, for equations with kinks and flat spots."""

from collections.abc import Callable, Sequence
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


class _NewtonIterate(NamedTuple):
    x: Any
    jacobian: Any  # per whole range of each unknown
    change: Any
    count: Any


def solve(
    residuals: Callable[[Any], Any], unknowns: Sequence[Unknown], xp: Any, batch: tuple[int, ...]
) -> tuple[Any, Any]:
    """Returns the root, and the Jacobian there, per whole range of each unknown.

    ``residuals`` takes points along its first axis. ``xp`` is ``jax.numpy``; or ``numpy``, which
    solves a whole ``batch`` of problems, whose axes follow that of the points.
    """
    size = len(unknowns)
    low, high, guess = (
        np.array([getattr(u, k) for u in unknowns], xp.result_type(float))
        for k in ("low", "high", "guess")
    )
    span, identity = high - low, np.eye(size, dtype=guess.dtype)
    probed = np.eye(size + 1, size, -1, guess.dtype).reshape(size + 1, *[1] * len(batch), size)
    is_witness = np.arange(size)[:, None] == [unknown.witness for unknown in unknowns]
    epsilon = float(np.finfo(guess.dtype).eps)

    def witnessed(jacobian: Any) -> Any:
        return xp.where(is_witness, jacobian, 0.0).sum(axis=-2)

    def improve(old: _NewtonIterate) -> _NewtonIterate:
        probe = xp.where(old.count == 0, _FIRST_PROBE, epsilon**0.5)
        probe = xp.where(old.x + probe * span > high, -probe, probe)
        values = residuals(old.x + probed * probe * span)
        jacobian = xp.moveaxis(values[1:] - values[0], 0, -1) / probe[..., None, :]
        # Past a stall or a stop the slope misleads. The last good one leads back, or to the bound.
        was = witnessed(old.jacobian)
        is_good = (witnessed(jacobian) * was > 0) | (was == 0)
        jacobian = xp.where(is_good[..., None, :], jacobian, old.jacobian)

        def bound(_: Any, step: tuple[Any, Any]) -> tuple[Any, Any]:
            """An unknown that would cross a bound goes to it, and the rest adapt."""
            held, change = step
            matrix = xp.where(held[..., None], identity, jacobian)
            free = _solve_linear(matrix, xp.where(held, change, -values[0]), xp)
            change = xp.clip(free, (low - old.x) / span, (high - old.x) / span)
            return held | (change != free), change

        step = witnessed(jacobian) == 0, xp.zeros_like(old.x)
        step = bound(2, bound(1, bound(0, step))) if xp is np else lax.fori_loop(0, 3, bound, step)
        longest = abs(step[1]).max(axis=-1, keepdims=True)
        change = step[1] * xp.minimum(1.0, _LONGEST_STEP / (longest + epsilon))
        x = xp.clip(old.x + change * span, low, high)
        moved = abs((x - old.x) / span).max(axis=-1, keepdims=True)
        return _NewtonIterate(x, jacobian, moved, old.count + 1)

    def is_moving(iterate: _NewtonIterate) -> Any:
        return (iterate.change > 50 * epsilon) & (iterate.count < _MOST_ITERATIONS)

    x = xp.broadcast_to(guess, (*batch, size))
    iterate = _NewtonIterate(
        x, xp.zeros((*batch, size, size)), xp.ones((*batch, 1)), xp.zeros((), int)
    )
    if size and xp is not np:
        iterate = lax.while_loop(lambda iterate: is_moving(iterate)[0], improve, iterate)
    while size and xp is np and (moves := is_moving(iterate)).any():
        new = improve(iterate)
        iterate = _NewtonIterate(
            np.where(moves, new.x, iterate.x),
            np.where(moves[..., None], new.jacobian, iterate.jacobian),
            np.where(moves, new.change, 0.0),
            new.count,
        )
    return iterate.x, iterate.jacobian


def is_unmet(residuals: Any, jacobian: Any, xp: Any) -> Any:
    """Which residuals aren't zero. There may be more of them than there are unknowns."""
    reach = abs(jacobian).sum(axis=-1)
    reach = xp.concatenate([reach, xp.zeros_like(residuals[..., reach.shape[-1] :])], axis=-1)
    return ~(abs(residuals) <= _TOLERANCE * (10 + reach))


def _solve_linear(matrix: Any, vector: Any, xp: Any) -> Any:
    """No step at all, where the matrix is singular or not finite."""
    if xp is np:  # it would raise for the whole batch
        is_regular = (np.linalg.slogdet(matrix).sign != 0)[..., None]
        matrix = np.where(is_regular[..., None], matrix, np.eye(matrix.shape[-1]))
        vector = np.where(is_regular, vector, 0.0)
    step = xp.linalg.solve(matrix, vector[..., None])[..., 0]
    return xp.where(xp.isfinite(step), step, 0.0)
