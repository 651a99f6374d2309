"""Searches without gradients: which numbers matter, where to start, and ways off a plateau."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.rollouts import Outcome, Trials
from jaxsim.optimize.tuning.scoring import score

_NEGLIGIBLE = 1e-4  # of the flights' costs and goals
_LARGE = 0.3
_SIZES = (-9.0, 4.0)  # the powers of ten between which the scale of a number at zero is sought
_LEAP, _LEAST_GAIN = math.log(8), 0.005
_MOST_LEAPS = 4  # in a row, across a plateau
_FLAT = 0.02  # of the cost
_CANDIDATES = 8  # for each start
_WEAKER = np.log([1 / 2, 1 / 5, 1 / 20, 1 / 100])


@dataclass(frozen=True)
class Survey:
    space: Space  # with a scale for every number that has an effect
    is_free: np.ndarray  # it has an effect
    is_stepwise: np.ndarray  # and yet no slope
    starts: np.ndarray


class _Neighbourhood:
    """The effects of changing one number, from one point and on one batch."""

    def __init__(self, trials: Trials, space: Space, values: np.ndarray, keys: jax.Array) -> None:
        self._trials, self._space, self._values, self._keys = trials, space, values, keys
        self._base, self._pull_back = self._run(values)
        self._sizes = abs(self._base).mean(axis=0) + 1e-20
        self._sizes[1:] = np.maximum(self._sizes[1:], 1.0)  # goals have a scale of their own

    def slopes(self) -> np.ndarray:
        """The mean size of each number's, as a share of the flights' costs and goals."""
        weights = np.where(self._sizes > 1e-20, 1 / self._sizes, 1.0) * np.ones_like(self._base)
        found = self._pull_back(weights[:, 0], weights[:, 1:-1])
        return np.nan_to_num(abs(found), nan=math.inf).mean(axis=0)

    def effect(self, place: int, value: float) -> float:
        values = self._values.copy()
        values[place] = np.clip(value, self._space.low[place], self._space.high[place])
        return float((abs(self._run(values)[0] - self._base).mean(axis=0) / self._sizes).max())

    def scales(self, places: np.ndarray) -> dict[int, float]:
        """For numbers at zero, the least change with a large effect; none if none has any."""
        found: dict[int, float] = {}
        for place in places.tolist():
            for side, end in ((1, self._space.high), (-1, self._space.low)):
                low, high = _SIZES
                if not end[place] or (most := self.effect(place, side * 10**high)) <= _NEGLIGIBLE:
                    continue
                for _ in range(6):
                    middle = (low + high) / 2
                    is_large = self.effect(place, side * 10**middle) > min(_LARGE, most / 2)
                    low, high = (low, middle) if is_large else (middle, high)
                found[place] = min(10**high, found.get(place, math.inf))
        return found

    def _run(self, values: np.ndarray) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
        outcome, slopes = self._trials.run_all(values, self._keys)
        found = np.column_stack([outcome.cost, outcome.measured.guide, outcome.status])
        return np.nan_to_num(found * outcome.counts[:, None], nan=-1.0).astype(float), slopes


def survey(trials: Trials, space: Space, keys: jax.Array, starts: int) -> Survey:
    near, is_at_zero = _Neighbourhood(trials, space, space.original, keys), np.isnan(space.scale)
    slopes, scales = near.slopes(), near.scales(np.flatnonzero(is_at_zero))
    is_free = (slopes * space.scale > _NEGLIGIBLE) | np.isin(np.arange(len(slopes)), [*scales])
    tries = space.values(np.array([[-0.7], [0.7], [-1.4], [1.4]]))
    for place in np.flatnonzero(~is_free & ~is_at_zero).tolist():
        is_free[place] = any(near.effect(place, value) > _NEGLIGIBLE for value in tries[:, place])

    x = _choose_starts(trials, space, is_free & ~is_at_zero, starts, keys)
    # Around an unstable origin, the least change of anything has a large effect.
    if x[0].any() and scales:
        scales |= _Neighbourhood(trials, space, space.values(x[0]), keys).scales(
            np.array([*scales])
        )
    return Survey(space.with_scales(scales), is_free, is_free & (slopes == 0), x)


def _choose_starts(
    trials: Trials, space: Space, is_moved: np.ndarray, count: int, keys: jax.Array
) -> np.ndarray:
    """The origin and the best of some other points, best first. Some are weaker, in case it is
    unstable."""
    rng = generator(keys)
    if count == 1:
        return np.zeros((1, len(space.names)))
    _, owner = np.unique([key.owner for key in space.keys], return_inverse=True)
    is_cell = np.array([bool(key.cell) for key in space.keys])
    is_gain = (is_cell | [not key.is_inner for key in space.keys]) & ~space.is_linear
    shape = (_CANDIDATES * count, len(space.names))
    together = rng.normal(0, 1.2, shape)[:, owner]
    together[: len(_WEAKER)] = _WEAKER[:, None]
    x = space.coordinates(space.original * np.exp(together * is_gain))
    x[len(_WEAKER) :] += (rng.normal(0, 0.6, shape) * ~is_cell)[len(_WEAKER) :]
    may_flip = (space.low < 0) & (space.high > 0) & (rng.random(shape)[:, owner] < 0.4)
    x = np.where(may_flip & ~space.is_linear, space.coordinates(-space.values(x)), x)
    x = space.within(x) * is_moved
    x[-1] = 0.0

    each, ranks = trials.lanes // count, []
    shared = keys[np.arange(trials.lanes) % each]
    for some in x.reshape(_CANDIDATES, count, -1):
        rows = np.repeat(space.values(some), each, axis=0)
        outcome, _ = trials.run(rows, trials.draw(rows, shared))
        ranks += [score(trials.goals, part).rank for part in split(outcome, count)]
    origin = len(x) - 1
    others = sorted(range(origin), key=ranks.__getitem__)[: count - 1]
    return x[sorted([origin, *others], key=ranks.__getitem__)]


def leap(trials: Trials, found: Survey, x: np.ndarray, key: jax.Array) -> np.ndarray:
    """A gain that is too small to matter has no slope that leads to where it would. So one that
    has sunk onto such a plateau is lifted to its edge. Then each number that isn't a cell is tried
    far off, and the best of those that help is taken."""
    space, keys = found.space, jax.random.split(key, trials.lanes)
    is_tried = found.is_free & [not key.cell for key in space.keys]
    if not is_tried.any():
        return x

    def rank(point: np.ndarray, handicap: float = 0.0) -> tuple[int, float, float]:
        outcome, _ = trials.run_all(space.values(point), keys)
        stopped, excess, cost = score(trials.goals, outcome).rank
        return stopped, excess, cost + handicap * abs(cost)

    moves, no_worse = _LEAP * np.eye(len(x)), rank(x, _FLAT)
    for move in moves[is_tried & ~space.is_linear & (x < -_LEAP)]:
        for _ in range(_MOST_LEAPS):
            if rank(lifted := space.within(x + move)) > no_worse:
                break
            x = lifted
    points = [x, *space.within(x + moves[is_tried]), *space.within(x - moves[is_tried])]
    return min(points, key=lambda point: rank(point, (point is not x) * _LEAST_GAIN))


def generator(key: jax.Array) -> np.random.Generator:
    """NumPy's draws need no compiling."""
    return np.random.default_rng(np.ravel(jax.random.key_data(key)))


def split(outcome: Outcome, parts: int) -> list[Outcome]:
    plain = outcome._replace(final=None, shown=None)
    return [jax.tree.map(lambda x, i=i: np.split(x, parts)[i], plain) for i in range(parts)]
