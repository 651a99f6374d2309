"""A bounded Newton's method, in NumPy or JAX, for equations with kinks and flat regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import lax

_MAX_ITERATIONS = 40
_FIRST_PERTURBATION = 0.1  # of an unknown's range: wide enough to span a stick's deadband
_MAX_STEP = 0.25  # of an unknown's range
_TOLERANCE = 1e-5  # on a residual, relative to its change over the unknowns' whole ranges


@dataclass(frozen=True)
class Unknown:
    """A bounded unknown. When the i-th unknown is at a bound, the i-th equation is dropped."""

    name: str
    low: float
    high: float
    guess: float
    monotonic_residual: int  # the index of a residual that is monotonic in this unknown
    is_optional: bool = False  # if its equation can't be met, it keeps its guess, which is 0


class _NewtonIterate(NamedTuple):
    x: Any
    jacobian: Any  # scaled by each unknown's range
    change: Any
    count: Any


def solve(
    residuals: Callable[[Any], Any], unknowns: Sequence[Unknown], xp: Any, batch: tuple[int, ...]
) -> tuple[Any, Any]:
    """Return the root, and the Jacobian there, scaled by each unknown's range.

    ``residuals`` takes points along its first axis. ``xp`` is ``jax.numpy`` or ``numpy``. NumPy
    solves a whole ``batch`` of problems, whose axes follow that of the points.
    """
    is_optional = np.array([unknown.is_optional for unknown in unknowns], bool)

    def attempt(_: Any, last: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        x, jacobian = _iterate(residuals, unknowns, last[2], xp, batch)
        return x, jacobian, last[2] | is_optional & is_unmet(residuals(x[None])[0], jacobian, xp)

    size = len(unknowns)
    first = xp.zeros((*batch, size)), xp.zeros((*batch, size, size)), xp.zeros((*batch, size), bool)
    if not is_optional.any():
        return _iterate(residuals, unknowns, first[2], xp, batch)
    # The second attempt leaves out the optional unknowns that failed in the first.
    found = attempt(1, attempt(0, first)) if xp is np else lax.fori_loop(0, 2, attempt, first)
    return found[:2]


def _iterate(
    residuals: Callable[[Any], Any],
    unknowns: Sequence[Unknown],
    is_left_out: Any,
    xp: Any,
    batch: tuple[int, ...],
) -> tuple[Any, Any]:
    size = len(unknowns)
    low, high, guess = (
        np.array([getattr(u, k) for u in unknowns], xp.result_type(float))
        for k in ("low", "high", "guess")
    )
    span, identity = high - low, np.eye(size, dtype=guess.dtype)
    directions = np.eye(size + 1, size, -1, guess.dtype).reshape(size + 1, *[1] * len(batch), size)
    is_monotonic = np.arange(size)[:, None] == [unknown.monotonic_residual for unknown in unknowns]
    epsilon = float(np.finfo(guess.dtype).eps)

    def monotonic_derivatives(jacobian: Any) -> Any:
        return xp.where(is_monotonic, jacobian, 0.0).sum(axis=-2)

    def improve(old: _NewtonIterate) -> _NewtonIterate:
        delta = xp.where(old.count == 0, _FIRST_PERTURBATION, epsilon**0.5)
        delta = xp.where(old.x + delta * span > high, -delta, delta)
        values = residuals(old.x + directions * delta * span)
        jacobian = xp.moveaxis(values[1:] - values[0], 0, -1) / delta[..., None, :]
        # Past a stall or a limit the derivative changes sign or vanishes. The last valid Jacobian
        # column then leads back, or to the bound.
        previous = monotonic_derivatives(old.jacobian)
        is_good = (monotonic_derivatives(jacobian) * previous > 0) | (previous == 0)
        jacobian = xp.where(is_good[..., None, :], jacobian, old.jacobian)

        def bound(_: Any, step: tuple[Any, Any]) -> tuple[Any, Any]:
            """Hold at its bound each unknown that would cross it, and solve for the others."""
            held, change = step
            matrix = xp.where(held[..., None], identity, jacobian)
            free = _solve_linear(matrix, xp.where(held, change, -values[0]), xp)
            change = xp.clip(free, (low - old.x) / span, (high - old.x) / span)
            return held | (change != free), change

        step = (monotonic_derivatives(jacobian) == 0) | is_left_out, xp.zeros_like(old.x)
        step = bound(2, bound(1, bound(0, step))) if xp is np else lax.fori_loop(0, 3, bound, step)
        longest = abs(step[1]).max(axis=-1, keepdims=True)
        change = step[1] * xp.minimum(1.0, _MAX_STEP / (longest + epsilon))
        x = xp.clip(old.x + change * span, low, high)
        moved = abs((x - old.x) / span).max(axis=-1, keepdims=True)
        return _NewtonIterate(x, jacobian, moved, old.count + 1)

    def is_moving(iterate: _NewtonIterate) -> Any:
        return (iterate.change > 50 * epsilon) & (iterate.count < _MAX_ITERATIONS)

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
    """Return which residuals exceed the tolerance. They may outnumber the unknowns."""
    sensitivity = abs(jacobian).sum(axis=-1)
    sensitivity = xp.concatenate(
        [sensitivity, xp.zeros_like(residuals[..., sensitivity.shape[-1] :])], axis=-1
    )
    return ~(abs(residuals) <= _TOLERANCE * (10 + sensitivity))


def _solve_linear(matrix: Any, vector: Any, xp: Any) -> Any:
    """Solve for a Newton step. The step is zero if the matrix is singular or not finite."""
    if xp is np:  # one singular matrix would make NumPy raise for the whole batch
        is_regular = (np.linalg.slogdet(matrix).sign != 0)[..., None]
        matrix = np.where(is_regular[..., None], matrix, np.eye(matrix.shape[-1]))
        vector = np.where(is_regular, vector, 0.0)
    step = xp.linalg.solve(matrix, vector[..., None])[..., 0]
    return xp.where(xp.isfinite(step), step, 0.0)
