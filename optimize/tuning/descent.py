"""One step of the optimiser, for several starts at once."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.optimize.tuning.gradients import blended, rough_slopes
from jaxsim.optimize.tuning.rollouts import Trials
from jaxsim.optimize.tuning.sampling import Drawn
from jaxsim.optimize.tuning.scoring import Score, score, shares
from jaxsim.optimize.tuning.screening import Survey, generator, split

_NUDGE = 0.2  # a standard deviation
_LAST_NUDGE = 0.05  # with hard goals, whose worst cases the nudges would make worse
_SMOOTHING_SAMPLES = 6


def default_optimizer(steps: int, rate: float = 0.25) -> optax.GradientTransformation:
    """Adam with a short memory: one flight's cost is rough, and gradients come in spikes."""
    adam = optax.adam(optax.cosine_decay_schedule(rate, steps, alpha=0.02), b1=0.8, b2=0.9)
    return optax.chain(_scale_by_recent_size(), _cap_spikes(), adam)


def _scale_by_recent_size(memory: float = 0.6) -> optax.GradientTransformation:
    """An unstable start's gradients are a hundred times those that follow, and would still be
    holding Adam back at the end. A geometric mean forgets them within a few steps."""

    def update(grad: Any, recent: jax.Array, _: Any = None) -> tuple[Any, jax.Array]:
        size = optax.tree.norm(grad) + 1e-15
        recent = jnp.where(recent > 0, recent**memory * size ** (1 - memory), size)
        return optax.tree.scale(1 / recent, grad), recent

    return optax.GradientTransformation(lambda _: jnp.zeros(()), update)


def _cap_spikes(most: float = 4.0, memory: float = 0.8) -> optax.GradientTransformation:
    """One chaotic batch would stall a number for tens of steps. It still gets a large say."""

    def update(grad: Any, usual: Any, _: Any = None) -> tuple[Any, Any]:
        usual = jax.tree.map(lambda g, size: jnp.where(size > 0, size, abs(g)), grad, usual)
        grad = jax.tree.map(lambda g, size: jnp.clip(g, -most * size, most * size), grad, usual)
        return grad, optax.incremental_update(jax.tree.map(abs, grad), usual, 1 - memory)

    return optax.GradientTransformation(optax.tree.zeros_like, update)


class Position(NamedTuple):
    """A row for each start."""

    x: np.ndarray
    memory: Any  # the optimiser's
    pressures: np.ndarray  # the hard goals' multipliers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _StepBatch:
    """One start's flights of one step, and the weights that make an objective of them."""

    drawn: Drawn
    nudges: Any
    on_cost: Any
    on_guides: Any
    is_long: bool = field(metadata={"static": True})


class Descent:
    """The optimiser sees the objective as a share of ``unit``."""

    def __init__(
        self,
        trials: Trials,
        found: Survey,
        optimizer: optax.GradientTransformation,
        smoothness: float,
        unit: float,
    ) -> None:
        self._trials, self._found, self._space, self._unit = trials, found, found.space, unit
        self._rule = optax.with_extra_args_support(optimizer)
        bends = self._space.bends(found.is_free)
        self._bending = 2 * smoothness * bends.T @ bends
        self._update = jax.jit(self._update_all)

    def begin(self, x: np.ndarray) -> Position:
        begin = jax.jit(jax.vmap(lambda row: self._rule.init(self._space.named(row))))
        return Position(x, begin(x), np.zeros((len(x), len(self._trials.goals))))

    def step(
        self, at: Position, key: jax.Array, progress: float, is_long: bool
    ) -> tuple[Position, list[Score]]:
        """And each start's score before the step. The starts share their cases."""
        trials, space, starts = self._trials, self._space, len(at.x)
        has_hard = any(goal.hard for goal in trials.goals)
        deviation = float(np.interp(progress * has_hard, (0.25, 0.6), (_NUDGE, _LAST_NUDGE)))
        keys = jax.random.split(key, trials.lanes)[
            np.arange(trials.lanes) % (pairs := trials.lanes // starts // 2)
        ]
        rng = generator(key)
        nudges = rng.normal(0, deviation, (starts, pairs, len(space.names))) * self._found.is_free
        nudges = np.concatenate([nudges, -nudges], axis=1)
        x = (at.x[:, None] + nudges).reshape(trials.lanes, -1)
        drawn = trials.draw(space.values(x), keys)
        outcome, pull_back = trials.run(space.values(x), drawn, is_long)

        parts = split(outcome, starts)
        scores = [score(trials.goals, part) for part in parts]
        sizes = np.clip([abs(each.cost) for each in scores], 0.01 * self._unit, 100 * self._unit)
        found = list(map(partial(shares, trials.goals), parts, scores, at.pressures, sizes))
        on_cost, on_guides, smooth, jumps, pressures = map(np.array, zip(*found, strict=True))
        on_guides *= [not isinstance(goal, MarginGoal) for goal in trials.goals]
        slopes = pull_back(np.concatenate(on_cost), np.concatenate(on_guides)) * space.slopes(x)

        exact, others = np.zeros((2, *at.x.shape))
        for i, own in enumerate(np.split(slopes, starts)):
            exact[i] = blended(own, rough_slopes(smooth[i], nudges[i], deviation))
            others[i] = rough_slopes(jumps[i], nudges[i], deviation).mean(axis=0)
            others[i] += sizes[i] * self._bending @ at.x[i]
        batch = _StepBatch(drawn, nudges, on_cost, on_guides, is_long)
        flown = (outcome.cost, outcome.measured.guide)
        moves, memory = self._update(at.x, at.memory, exact, others, flown, batch, key)
        x = space.within(at.x + np.nan_to_num(np.asarray(moves, float))) * self._found.is_free
        return Position(x, memory, pressures), scores

    def _update_all(
        self, x: Any, memory: Any, exact: Any, others: Any, flown: Any, batch: _StepBatch, key: Any
    ) -> tuple[jax.Array, Any]:
        def by_start(lanes: Any) -> Any:
            return lanes.reshape(len(x), len(lanes) // len(x), *lanes.shape[1:])

        flown, drawn = jax.tree.map(by_start, (flown, batch.drawn))
        update = jax.vmap(partial(self._update_one, key=key))
        return update(x, memory, exact, others, flown, replace(batch, drawn=drawn))

    def _update_one(
        self, x: Any, memory: Any, exact: Any, others: Any, flown: Any, batch: _StepBatch, key: Any
    ) -> tuple[jax.Array, Any]:
        space, is_stepwise = self._space, self._found.is_stepwise

        def weighed(flown: Any) -> jax.Array:
            costs, guides = jax.tree.map(
                lambda part: jnp.where(jnp.isfinite(part), part, 0.0), flown
            )
            return (batch.on_cost * costs + (batch.on_guides * guides).sum(axis=1)).mean()

        def objective(x: jax.Array) -> jax.Array:
            values = space.values(x + batch.nudges, jnp)
            return weighed(self._trials.costs_and_guides(values, batch.drawn, batch.is_long))

        def value_fn(named: dict[str, jax.Array]) -> jax.Array:  # for line searches
            return objective(jnp.stack([named[name] for name in space.names])) / self._unit

        if is_stepwise.any():
            smoothed = optax.perturbations.make_perturbed_fun(
                lambda change: objective(x.at[is_stepwise].add(change)),
                _SMOOTHING_SAMPLES,
                _NUDGE,
                optax.perturbations.Normal(),
            )
            exact = exact.at[is_stepwise].set(jax.grad(smoothed, 1)(key, 0 * x[is_stepwise]))
        grad = space.named((exact + others) * self._found.is_free / self._unit)
        extras = {"value": weighed(flown) / self._unit, "grad": grad, "value_fn": value_fn}
        moves, memory = self._rule.update(grad, memory, space.named(x), **extras)
        return jnp.stack([moves[name] for name in space.names]), memory
