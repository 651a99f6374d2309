"""Gradient-free searches: where to start, which parameters matter, and how to leave a plateau."""

import math
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.objective import MAX_DIFFERENCED, Evaluation, Objective
from jaxsim.optimize.tuning.trials import FlownTrials

_NEGLIGIBLE = 1e-4  # as a fraction of the flights' costs and goals
_LARGE_EFFECT = 0.3
_SCALES = 10.0 ** np.arange(-9.0, 4.5, 0.5)  # that a parameter at zero may have
_JUMP, _MIN_JUMP_GAIN, _MIN_GAIN = math.log(8), 0.005, 0.001
_FRAGILE = 1.5  # the value of a margin that is a third of its goal
_CANDIDATES = 8  # for each start
_LOG_GAIN_REDUCTIONS = np.log([1 / 2, 1 / 5, 1 / 20, 1 / 100])


class Screening(NamedTuple):
    space: Space  # with the free parameters, and a scale for each of them
    is_idle: np.ndarray  # the parameter has no effect at the start
    is_stepwise: np.ndarray  # it has an effect but a zero gradient, as a threshold does


def choose_starts(objective: Objective, count: int) -> np.ndarray:
    """Return the origin, and the best of some other points if they are asked for or needed.

    They are needed if the original is nearly unstable or its flights stop. Some have reduced gains.
    """
    space, original = objective.space, objective.original
    scale, starts = objective.scale(original), [original.x]
    criteria = zip(objective.goals, objective.model(original, scale).criteria, strict=False)
    is_unstable = any(
        isinstance(goal, MarginGoal) and each.top > _FRAGILE for goal, each in criteria
    )
    if count == 1 and not (is_unstable or original.outcome.failed.any()):
        return np.array(starts)
    rng, reductions = np.random.default_rng(0), len(_LOG_GAIN_REDUCTIONS)
    _, owner = np.unique([key.owner for key in space.keys], return_inverse=True)
    is_cell = np.array([bool(key.cell) for key in space.keys])
    is_gain = (is_cell | [not key.is_inner for key in space.keys]) & ~space.is_linear
    shape = (_CANDIDATES * max(count, 3), len(space.names))
    log_factors = rng.normal(0, 1.2, shape)[:, owner]
    log_factors[:reductions] = _LOG_GAIN_REDUCTIONS[:, None]
    x = space.coordinates(space.original * np.exp(log_factors * is_gain))
    x[reductions:] += (rng.normal(0, 0.6, shape) * ~is_cell)[reductions:]
    may_flip = (space.low < 0) & (space.high > 0) & (rng.random(shape)[:, owner] < 0.4)
    x = np.where(may_flip & ~space.is_linear, space.coordinates(-space.values(x)), x)
    x = space.clip(x) * (space.original != 0)
    for _ in range(max(count - 1, 1)):
        trials = FlownTrials(objective, original.x)
        trials.merit = trials.merit if count == 1 else math.inf
        if (best := trials.best_of(x)) is not None:
            starts, x = [*starts, x[best]], np.delete(x, best, axis=0)
    return np.array(starts[-count:])


def screen(objective: Objective, x: np.ndarray) -> Screening:
    """Find at ``x`` which parameters have an effect, and the scales of those that are at zero."""
    space, base, unit = objective.space, objective.at(x), np.eye(len(x))
    is_at_zero = np.isnan(space.scale)
    is_free, is_stepwise = np.zeros((2, len(x)), bool)
    if len(x) > MAX_DIFFERENCED:
        is_free = objective.exact_gradients(x, 0).any(axis=(0, 1)) & ~is_at_zero
    tried = np.flatnonzero(~is_free & ~is_at_zero)
    for step in (0.7, -0.7, 1.4, -1.4):
        if len(left := tried[~is_free[tried]]):
            is_free[left] = _effects(objective, base, x + step * unit[left]) > _NEGLIGIBLE
    if len(found := tried[is_free[tried]]):
        nudged = objective.evaluate(space.clip(x + 1e-3 * unit[found]))
        is_same = np.array([(each.results == base.results).all(axis=1).mean() for each in nudged])
        has_no_margins = not any(isinstance(goal, MarginGoal) for goal in objective.rollouts.goals)
        is_stepwise[found] = (is_same > 0.95) & has_no_margins

    scales = {}
    for index in np.flatnonzero(is_at_zero).tolist():
        effects = np.zeros(len(_SCALES))
        for side in (side for side, end in ((1, space.high), (-1, space.low)) if end[index]):
            points = x + np.arcsinh(side * _SCALES)[:, None] * unit[index]
            effects = np.maximum(effects, _effects(objective, base, points, by_margins=False))
        if effects.max() > _NEGLIGIBLE:
            scales[index] = _SCALES[np.argmax(effects > min(_LARGE_EFFECT, effects.max() / 2))]
            is_free[index] = True
    # A limit that these flights don't reach may be reached once the gains have changed.
    is_limit = space.is_limit & ~is_at_zero
    return Screening(space.screened(is_free | is_limit, scales), ~is_free, is_stepwise)


def _effects(
    objective: Objective, base: Evaluation, points: np.ndarray, by_margins: bool = True
) -> np.ndarray:
    """Return the largest relative change of any result, at each of these points."""
    results = np.nan_to_num(base.results, nan=-1.0)
    sizes = abs(results).mean(axis=0) + 1e-20
    sizes[1:] = np.maximum(sizes[1:], 1.0)  # goals have a scale of their own

    def margins(at: Evaluation) -> np.ndarray:
        criteria = objective.model(at, 1.0).criteria
        return np.array([each.top for each in criteria[: len(objective.rollouts.goals)]])

    def effect(at: Evaluation) -> float:
        found = (abs(np.nan_to_num(at.results, nan=-1.0) - results).mean(axis=0) / sizes).max()
        if found <= _NEGLIGIBLE and by_margins:
            return abs(margins(at) - margins(base)).max(initial=0.0)
        return found

    return np.array(list(map(effect, objective.evaluate(objective.space.clip(points)))))


def escape_plateau(objective: Objective, x: np.ndarray) -> np.ndarray | None:
    """Return a better point far from ``x``, or None.

    A gain that is too small to matter has no gradient towards the range where it would. So each
    parameter other than a table cell is tried eight times smaller, and 8 and 64 times larger.
    """
    space = objective.space
    moves = _JUMP * np.eye(len(x))[space.is_free & [not key.cell for key in space.keys]]
    if not len(moves):
        return None
    steps, trials = np.concatenate([moves, -moves, 2 * moves]), FlownTrials(objective, x)
    trials.merit -= _MIN_JUMP_GAIN * trials.scale
    best = trials.best_of(steps)
    return None if best is None else space.clip(x + steps[best])


def regain(objective: Objective, x: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Return the best point that holds the cases that ``x`` loses, as ``held`` does.

    No gradient leads back from a lost case, so this tries large changes of one parameter.
    """
    space, trials = objective.space, FlownTrials(objective, x)
    moves = np.eye(len(x))[space.is_free & [not key.cell for key in space.keys]][:MAX_DIFFERENCED]
    steps = np.vstack([*(size * moves for size in (-0.5, -1, -2, 1)), np.outer([0.5, 1], held - x)])
    best = trials.best_of(steps)
    return held if best is None else space.clip(x + steps[best])


def without_needless_changes(objective: Objective, x: np.ndarray) -> np.ndarray:
    """Revert each change that gains next to nothing. A table is reverted whole, to stay smooth."""
    tables = [list(cells.values()) for cells in objective.space.tables.values()]
    scalars = [[i] for i in range(len(x)) if not any(i in table for table in tables)]
    keeps = np.array([~np.isin(range(len(x)), i) for i in (*scalars, *tables) if x[i].any()])
    if not 0 < len(keeps) <= MAX_DIFFERENCED:
        return x
    scale = objective.scale(at := objective.at(x))
    good_enough = objective.merit(at, scale) + _MIN_GAIN * scale
    alone = [objective.merit(each, scale, False) for each in objective.evaluate(x * keeps)]
    for keep in keeps[np.array(alone) < good_enough]:
        if objective.merit(objective.at(x * keep), scale) < good_enough:
            x = x * keep
    return x
