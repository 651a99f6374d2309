"""A bounded Newton's method, in NumPy or JAX, for equations with kinks and flat regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_MAX_ITERATIONS = 40
# These are fractions of an unknown's range, in the first attempt and in the second. The first
# perturbation spans a stick's deadband. The second attempt is careful not to leap over a root.
_FIRST_PERTURBATION, _MAX_STEP = (0.1, 0.002), (0.25, 0.04)
_LATE_SHRINKAGE = 0.8
_MIN_RATIO = 1e-3  # a derivative that shrinks by more than this in one step counts as vanishing
_TOLERANCE = 1e-5  # on a residual, relative to its change over the unknowns' whole ranges


@dataclass(frozen=True)
class Unknown:
    """A bounded unknown. When the i-th unknown is at a bound, the i-th equation is dropped."""

    name: str
    low: float
    high: float
    guess: float
    monotonic_residual: int  # the index of a residual that is monotonic in this unknown
    second_guess: float | None = None  # where a second attempt starts, if not from the guess
    slope: float = 0.0  # the sign that its own residual's derivative should have, if that is known
    is_optional: bool = False  # if its equation can't be met, it keeps its guess, which is 0
    resumes: bool = False  # a second attempt starts where the first one ended
    may_stall: bool = False  # its lower bound is always a root, so a second attempt seeks another


class _NewtonIterate(NamedTuple):
    x: Any
    jacobian: Any  # scaled by each unknown's range
    residuals: Any  # before the last change, which is negligible at a root
    change: Any
    count: Any


class _Attempt(NamedTuple):
    x: Any
    jacobian: Any
    is_left_out: Any  # the optional unknowns whose equations couldn't be met
    is_open: Any  # whether another attempt may do better


def solve(
    residuals: Callable[[Any], Any], unknowns: Sequence[Unknown], xp: Any, batch: tuple[int, ...]
) -> tuple[Any, Any]:
    """Return the root, and the Jacobian there, scaled by each unknown's range.

    ``residuals`` takes points along its first axis. ``xp`` is ``jax.numpy`` or ``numpy``. NumPy
    solves a whole ``batch`` of problems, whose axes follow that of the points.
    """
    size = len(unknowns)
    fields = ("low", "high", "slope", "is_optional", "may_stall")
    low, high, slope, is_optional, may_stall = (
        np.array([getattr(u, k) for u in unknowns]) for k in fields
    )

    def attempt(index: Any, last: _Attempt) -> _Attempt:
        x, jacobian, left, *_ = _iterate(residuals, unknowns, last, index, xp)
        unmet = is_unmet(left, jacobian, xp)
        has_stalled = may_stall & (x < low + 0.01 * (high - low))
        has_failed = (unmet & ~is_optional | has_stalled).any(-1, keepdims=True)
        # An unknown at a bound that its residual says isn't far enough is a failure for good.
        is_short = (x > high - 1e-6) & (slope * left < 0) | (x < low + 1e-6) & (slope * left > 0)
        is_final = (is_short & unmet & ~has_stalled).any(-1, keepdims=True)
        is_left_out = unmet & is_optional & ~has_failed
        is_taken = last.is_open & ((index == 0) | ~has_failed | is_final)
        return _Attempt(
            x=xp.where(is_taken, x, last.x),
            jacobian=xp.where(is_taken[..., None], jacobian, last.jacobian),
            is_left_out=is_left_out,
            is_open=has_failed & ~is_final | is_left_out.any(-1, keepdims=True),
        )

    found = _Attempt(
        xp.zeros((*batch, size)),
        xp.zeros((*batch, size, size)),
        xp.zeros((*batch, size), bool),
        xp.ones((*batch, 1), bool),
    )
    if size and xp is not np:
        found = lax.fori_loop(0, 2, attempt, found)
    for index in range(2) if size and xp is np else ():
        found = attempt(index, found) if found.is_open.any() else found
    return found.x, found.jacobian


def _iterate(
    residuals: Callable[[Any], Any],
    unknowns: Sequence[Unknown],
    last: _Attempt,
    index: Any,
    xp: Any,
) -> _NewtonIterate:
    """Run Newton's method from the guesses, for the problems that are still open."""
    is_careful, batch = (index > 0) & ~last.is_left_out.any(-1, keepdims=True), last.x.shape[:-1]
    first_delta, max_step = (
        xp.where(is_careful, b, a) for a, b in (_FIRST_PERTURBATION, _MAX_STEP)
    )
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
        delta = xp.where(old.count == 0, first_delta, epsilon**0.5)
        delta = xp.where(old.x + delta * span > high, -delta, delta)
        values = residuals(old.x + directions * delta * span)
        jacobian = xp.moveaxis(values[1:] - values[0], 0, -1) / delta[..., None, :]
        # Past a stall or a limit the derivative changes sign or vanishes. The last valid Jacobian
        # column then leads back, or to the bound.
        previous = monotonic_derivatives(old.jacobian)
        is_good = monotonic_derivatives(jacobian) * previous >= _MIN_RATIO * previous * previous
        jacobian = xp.where(is_good[..., None, :], jacobian, old.jacobian)

        def bound(_: Any, step: tuple[Any, Any]) -> tuple[Any, Any]:
            """Hold at its bound each unknown that would cross it, and solve for the others."""
            held, change = step
            matrix = xp.where(held[..., None], identity, jacobian)
            free = _solve_linear(matrix, xp.where(held, change, -values[0]), xp)
            change = xp.clip(free, (low - old.x) / span, (high - old.x) / span)
            return held | (change != free), change

        step = (monotonic_derivatives(jacobian) == 0) | last.is_left_out, xp.zeros_like(old.x)
        step = bound(2, bound(1, bound(0, step))) if xp is np else lax.fori_loop(0, 3, bound, step)
        longest = abs(step[1]).max(axis=-1, keepdims=True)
        # Late in the careful attempt, ever shorter steps break a cycle that straddles a root.
        late = xp.maximum(old.count - _MAX_ITERATIONS // 2, 0) * is_careful
        limit = (max_step * _LATE_SHRINKAGE**late).astype(guess.dtype)
        change = step[1] * xp.minimum(1.0, limit / (longest + epsilon))
        x = xp.clip(old.x + change * span, low, high)
        moved = abs((x - old.x) / span).max(axis=-1, keepdims=True)
        return _NewtonIterate(x, jacobian, values[0], moved, old.count + 1)

    def is_moving(iterate: _NewtonIterate) -> Any:
        return (iterate.change > 50 * epsilon) & (iterate.count < _MAX_ITERATIONS)

    second = np.array([u.guess if u.second_guess is None else u.second_guess for u in unknowns])
    x = xp.where(is_careful, second.astype(guess.dtype), guess)
    x = xp.where(is_careful & np.array([u.resumes for u in unknowns], bool), last.x, x)
    jacobian, is_open = xp.zeros((*batch, size, size)), last.is_open.astype(guess.dtype)
    iterate = _NewtonIterate(x, jacobian, xp.zeros_like(x), is_open, xp.zeros((), int))
    if xp is not np:
        iterate = lax.while_loop(lambda iterate: is_moving(iterate)[0], improve, iterate)
    while xp is np and (moves := is_moving(iterate)).any():
        new = improve(iterate)
        iterate = _NewtonIterate(
            np.where(moves, new.x, iterate.x),
            np.where(moves[..., None], new.jacobian, iterate.jacobian),
            np.where(moves, new.residuals, iterate.residuals),
            np.where(moves, new.change, 0.0),
            new.count,
        )
    return iterate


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
        step: Any = np.linalg.solve(matrix, vector[..., None])[..., 0]
    else:
        step = eliminate(matrix, vector[:, None])[:, 0]
    return xp.where(xp.isfinite(step), step, 0.0)


def eliminate(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """Solve a small linear system by Gauss-Jordan elimination, with partial pivoting.

    A large batch of ``jnp.linalg.solve`` can deadlock in LAPACK's threads, on several CPU devices.
    """
    indices = np.arange(len(matrix))

    def clear_column(k: Any, rows: jax.Array) -> jax.Array:
        pivot = jnp.argmax(jnp.where(indices >= k, abs(rows[:, k]), -1.0))
        row = jnp.where((indices == pivot)[:, None], rows, 0.0).sum(axis=0)
        rows, row = jnp.where((indices == pivot)[:, None], rows[k], rows), row / row[k]
        return jnp.where((indices == k)[:, None], row, rows - rows[:, k, None] * row)

    rows = lax.fori_loop(0, len(matrix), clear_column, jnp.hstack([matrix, columns]))
    return rows[:, len(matrix) :]
