"""Gradient-free searches: which parameters matter, where to start, and how to leave a plateau."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.rollouts import Outcome, Rollouts
from jaxsim.optimize.tuning.scoring import score

_NEGLIGIBLE = 1e-4  # as a fraction of the flights' costs and goals
_LARGE_EFFECT = 0.3
_SCALE_EXPONENTS = (-9.0, 4.0)  # the powers of ten that bracket the scale of a parameter at zero
_JUMP, _MIN_IMPROVEMENT = math.log(8), 0.005
_MAX_JUMPS = 4  # in a row, across a plateau
_PLATEAU_TOLERANCE = 0.02  # as a fraction of the cost
_CANDIDATES = 8  # for each start
_LOG_GAIN_REDUCTIONS = np.log([1 / 2, 1 / 5, 1 / 20, 1 / 100])


@dataclass(frozen=True)
class Screening:
    """The result of screening the parameters.

    Attributes:
        space: the parameter space, with a scale for every parameter that has an effect.
        is_free: whether each parameter has an effect.
        is_stepwise: whether it has an effect but a zero gradient, as a threshold does.
        starts: the coordinates of the starting points, best first.
    """

    space: Space
    is_free: np.ndarray
    is_stepwise: np.ndarray
    starts: np.ndarray


class _LocalSensitivity:
    """The effects of changing one parameter at a time, at one point and on one batch."""

    def __init__(
        self, rollouts: Rollouts, space: Space, values: np.ndarray, keys: jax.Array
    ) -> None:
        self._rollouts, self._space, self._values, self._keys = rollouts, space, values, keys
        self._base, self._vjp = self._run(values)
        self._sizes = abs(self._base).mean(axis=0) + 1e-20
        self._sizes[1:] = np.maximum(self._sizes[1:], 1.0)  # goals have a scale of their own

    def gradients(self) -> np.ndarray:
        """Return each parameter's mean absolute gradient, relative to the costs and goals."""
        weights = np.where(self._sizes > 1e-20, 1 / self._sizes, 1.0) * np.ones_like(self._base)
        found = self._vjp(weights[:, 0], weights[:, 1:-1])
        return np.nan_to_num(abs(found), nan=math.inf).mean(axis=0)

    def effect(self, index: int, value: float) -> float:
        """Return the largest relative change in the results when one parameter takes this value."""
        values = self._values.copy()
        values[index] = np.clip(value, self._space.low[index], self._space.high[index])
        return float((abs(self._run(values)[0] - self._base).mean(axis=0) / self._sizes).max())

    def scales(self, indices: np.ndarray) -> dict[int, float]:
        """Find by bisection the smallest change with a large effect, for parameters at zero.

        A parameter that has no effect is left out.
        """
        found: dict[int, float] = {}
        for index in indices.tolist():
            for side, end in ((1, self._space.high), (-1, self._space.low)):
                low, high = _SCALE_EXPONENTS
                if (
                    not end[index]
                    or (max_effect := self.effect(index, side * 10**high)) <= _NEGLIGIBLE
                ):
                    continue
                for _ in range(6):
                    middle = (low + high) / 2
                    is_large = self.effect(index, side * 10**middle) > min(
                        _LARGE_EFFECT, max_effect / 2
                    )
                    low, high = (low, middle) if is_large else (middle, high)
                found[index] = min(10**high, found.get(index, math.inf))
        return found

    def _run(self, values: np.ndarray) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
        outcome, vjp = self._rollouts.run_shared(values, self._keys)
        found = np.column_stack([outcome.cost, outcome.measured.surrogate, outcome.status])
        return np.nan_to_num(found * outcome.counts[:, None], nan=-1.0).astype(float), vjp


def screen(rollouts: Rollouts, space: Space, keys: jax.Array, starts: int) -> Screening:
    """Find which parameters have an effect, their scales, and ``starts`` starting points."""
    sensitivity = _LocalSensitivity(rollouts, space, space.original, keys)
    is_at_zero = np.isnan(space.scale)
    gradients, scales = sensitivity.gradients(), sensitivity.scales(np.flatnonzero(is_at_zero))
    is_free = (gradients * space.scale > _NEGLIGIBLE) | np.isin(
        np.arange(len(gradients)), [*scales]
    )
    tries = space.values(np.array([[-0.7], [0.7], [-1.4], [1.4]]))
    for index in np.flatnonzero(~is_free & ~is_at_zero).tolist():
        is_free[index] = any(
            sensitivity.effect(index, value) > _NEGLIGIBLE for value in tries[:, index]
        )

    x = _choose_starts(rollouts, space, is_free & ~is_at_zero, starts, keys)
    # If the original is unstable, any tiny change has a large effect, so measure the scales again
    # at the best start.
    if x[0].any() and scales:
        scales |= _LocalSensitivity(rollouts, space, space.values(x[0]), keys).scales(
            np.array([*scales])
        )
    return Screening(space.with_scales(scales), is_free, is_free & (gradients == 0), x)


def _choose_starts(
    rollouts: Rollouts, space: Space, is_moved: np.ndarray, count: int, keys: jax.Array
) -> np.ndarray:
    """Return the origin and the best of some random points, best first.

    Some candidates have reduced gains, in case the original is unstable.
    """
    rng = numpy_rng(keys)
    if count == 1:
        return np.zeros((1, len(space.names)))
    _, owner = np.unique([key.owner for key in space.keys], return_inverse=True)
    is_cell = np.array([bool(key.cell) for key in space.keys])
    is_gain = (is_cell | [not key.is_inner for key in space.keys]) & ~space.is_linear
    shape = (_CANDIDATES * count, len(space.names))
    log_factors = rng.normal(0, 1.2, shape)[:, owner]
    log_factors[: len(_LOG_GAIN_REDUCTIONS)] = _LOG_GAIN_REDUCTIONS[:, None]
    x = space.coordinates(space.original * np.exp(log_factors * is_gain))
    x[len(_LOG_GAIN_REDUCTIONS) :] += (rng.normal(0, 0.6, shape) * ~is_cell)[
        len(_LOG_GAIN_REDUCTIONS) :
    ]
    may_flip = (space.low < 0) & (space.high > 0) & (rng.random(shape)[:, owner] < 0.4)
    x = np.where(may_flip & ~space.is_linear, space.coordinates(-space.values(x)), x)
    x = space.clip(x) * is_moved
    x[-1] = 0.0

    flights_per_start, ranks = rollouts.batch_size // count, []
    shared = keys[np.arange(rollouts.batch_size) % flights_per_start]
    for candidates in x.reshape(_CANDIDATES, count, -1):
        rows = np.repeat(space.values(candidates), flights_per_start, axis=0)
        outcome, _ = rollouts.run(rows, rollouts.sample(rows, shared))
        ranks += [score(rollouts.goals, part).rank for part in split(outcome, count)]
    origin = len(x) - 1
    others = sorted(range(origin), key=ranks.__getitem__)[: count - 1]
    return x[sorted([origin, *others], key=ranks.__getitem__)]


def escape_plateau(
    rollouts: Rollouts, screening: Screening, x: np.ndarray, key: jax.Array
) -> np.ndarray:
    """Return a better point far from ``x``, or ``x`` if none is found.

    A gain that is too small to matter has no gradient towards the range where it would. So a gain
    that has sunk onto such a plateau is first raised to the plateau's edge. Then each parameter
    other than a table cell is tried eight times larger and smaller, and the best change is kept.
    """
    space, keys = screening.space, jax.random.split(key, rollouts.batch_size)
    is_tried = screening.is_free & [not key.cell for key in space.keys]
    if not is_tried.any():
        return x

    def rank(point: np.ndarray, handicap: float = 0.0) -> tuple[int, float, float]:
        outcome, _ = rollouts.run_shared(space.values(point), keys)
        stopped, excess, cost = score(rollouts.goals, outcome).rank
        return stopped, excess, cost + handicap * abs(cost)

    moves, no_worse = _JUMP * np.eye(len(x)), rank(x, _PLATEAU_TOLERANCE)
    for move in moves[is_tried & ~space.is_linear & (x < -_JUMP)]:
        for _ in range(_MAX_JUMPS):
            if rank(lifted := space.clip(x + move)) > no_worse:
                break
            x = lifted
    points = [x, *space.clip(x + moves[is_tried]), *space.clip(x - moves[is_tried])]
    return min(points, key=lambda point: rank(point, (point is not x) * _MIN_IMPROVEMENT))


def numpy_rng(key: jax.Array) -> np.random.Generator:
    """Return a NumPy generator seeded from the key. Its draws need no compiling."""
    return np.random.default_rng(np.ravel(jax.random.key_data(key)))


def split(outcome: Outcome, parts: int) -> list[Outcome]:
    """Split a batch's outcome into equal parts, without its final states and traces."""
    plain = outcome._replace(final=None, shown=None)
    return [jax.tree.map(lambda x, i=i: np.split(x, parts)[i], plain) for i in range(parts)]
