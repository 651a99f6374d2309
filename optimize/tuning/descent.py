"""One step of the optimiser, for several starts at once."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.optimize.tuning.gradients import blend_gradients, zeroth_order_gradients
from jaxsim.optimize.tuning.rollouts import Rollouts
from jaxsim.optimize.tuning.sampling import SampledCases
from jaxsim.optimize.tuning.scoring import Score, objective_weights, score
from jaxsim.optimize.tuning.screening import Screening, numpy_rng, split

_PERTURBATION = 0.2  # the standard deviation, in the optimiser's coordinates
_FINAL_PERTURBATION = 0.05  # with hard goals, whose worst cases perturbations would worsen
_SMOOTHING_SAMPLES = 6


def default_optimizer(steps: int, rate: float = 0.25) -> optax.GradientTransformation:
    """Return the optimiser that ``tune`` uses by default.

    It is Adam with cosine decay and short moving averages, after gradient normalisation and spike
    clipping: a flight's cost is not smooth, and its gradients come in spikes.

    Args:
        steps: the number of steps over which the learning rate decays.
        rate: the initial learning rate. A step of 1 changes a parameter by about a factor of e.

    Returns:
        An optax optimiser, for the ``optimizer=`` of ``tune``.
    """
    adam = optax.adam(optax.cosine_decay_schedule(rate, steps, alpha=0.02), b1=0.8, b2=0.9)
    return optax.chain(_scale_by_recent_size(), _clip_spikes(), adam)


def _scale_by_recent_size(decay: float = 0.6) -> optax.GradientTransformation:
    """Divide the gradient by a moving geometric mean of its norm.

    An unstable start's gradients are a hundred times the later ones, and would keep Adam's steps
    small to the end. A geometric mean forgets them within a few steps.
    """

    def update(grad: Any, recent: jax.Array, _: Any = None) -> tuple[Any, jax.Array]:
        size = optax.tree.norm(grad) + 1e-15
        recent = jnp.where(recent > 0, recent**decay * size ** (1 - decay), size)
        return optax.tree.scale(1 / recent, grad), recent

    return optax.GradientTransformation(lambda _: jnp.zeros(()), update)


def _clip_spikes(max_ratio: float = 4.0, decay: float = 0.8) -> optax.GradientTransformation:
    """Clip each element of the gradient to ``max_ratio`` times its recent magnitude.

    Otherwise one chaotic batch would stall a parameter for tens of steps. A clipped spike still has
    a large effect.
    """

    def update(grad: Any, typical: Any, _: Any = None) -> tuple[Any, Any]:
        typical = jax.tree.map(lambda g, size: jnp.where(size > 0, size, abs(g)), grad, typical)
        grad = jax.tree.map(
            lambda g, size: jnp.clip(g, -max_ratio * size, max_ratio * size), grad, typical
        )
        return grad, optax.incremental_update(jax.tree.map(abs, grad), typical, 1 - decay)

    return optax.GradientTransformation(optax.tree.zeros_like, update)


class DescentState(NamedTuple):
    """The state of the descent, with a row for each start."""

    x: np.ndarray  # the coordinates in the parameter space
    opt_state: Any
    multipliers: np.ndarray  # the hard goals' Lagrange multipliers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _StepBatch:
    """One start's flights in one step, and their weights in the objective."""

    sampled: SampledCases
    perturbations: Any
    cost_weights: Any
    surrogate_weights: Any
    is_long: bool = field(metadata={"static": True})


class Descent:
    """Gradient descent on several starts. The optimiser sees the objective over ``cost_scale``."""

    def __init__(
        self,
        rollouts: Rollouts,
        screening: Screening,
        optimizer: optax.GradientTransformation,
        smoothness: float,
        cost_scale: float,
    ) -> None:
        self._rollouts = rollouts
        self._screening = screening
        self._space = screening.space
        self._cost_scale = cost_scale
        self._optimizer = optax.with_extra_args_support(optimizer)
        curvature = self._space.curvature_matrix(screening.is_free)
        self._smoothness_hessian = 2 * smoothness * curvature.T @ curvature
        self._update = jax.jit(self._update_all)

    def init(self, x: np.ndarray) -> DescentState:
        init = jax.jit(jax.vmap(lambda row: self._optimizer.init(self._space.named(row))))
        return DescentState(x, init(x), np.zeros((len(x), len(self._rollouts.goals))))

    def step(
        self, state: DescentState, key: jax.Array, progress: float, is_long: bool
    ) -> tuple[DescentState, list[Score]]:
        """Take one step. Return the new state, and each start's score before the step.

        All starts fly the same cases. ``progress`` is the fraction of the steps that have been
        taken.
        """
        rollouts, space, starts = self._rollouts, self._space, len(state.x)
        has_hard = any(goal.hard for goal in rollouts.goals)
        deviation = float(
            np.interp(progress * has_hard, (0.25, 0.6), (_PERTURBATION, _FINAL_PERTURBATION))
        )
        keys = jax.random.split(key, rollouts.batch_size)[
            np.arange(rollouts.batch_size) % (pairs := rollouts.batch_size // starts // 2)
        ]
        rng = numpy_rng(key)
        perturbations = (
            rng.normal(0, deviation, (starts, pairs, len(space.names))) * self._screening.is_free
        )
        perturbations = np.concatenate([perturbations, -perturbations], axis=1)
        x = (state.x[:, None] + perturbations).reshape(rollouts.batch_size, -1)
        sampled = rollouts.sample(space.values(x), keys)
        outcome, vjp = rollouts.run(space.values(x), sampled, is_long)

        parts = split(outcome, starts)
        scores = [score(rollouts.goals, part) for part in parts]
        scales = np.clip(
            [abs(each.cost) for each in scores], 0.01 * self._cost_scale, 100 * self._cost_scale
        )
        weigh = partial(objective_weights, rollouts.goals)
        weights = list(map(weigh, parts, scores, state.multipliers, scales))
        cost_weights, surrogate_weights, smooth, nonsmooth, multipliers = map(
            np.array, zip(*weights, strict=True)
        )
        surrogate_weights *= [not isinstance(goal, MarginGoal) for goal in rollouts.goals]
        gradients = vjp(np.concatenate(cost_weights), np.concatenate(surrogate_weights))
        gradients = gradients * space.derivatives(x)

        blended, others = np.zeros((2, *state.x.shape))
        for i, own in enumerate(np.split(gradients, starts)):
            blended[i] = blend_gradients(
                own, zeroth_order_gradients(smooth[i], perturbations[i], deviation)
            )
            others[i] = zeroth_order_gradients(nonsmooth[i], perturbations[i], deviation).mean(
                axis=0
            )
            others[i] += scales[i] * self._smoothness_hessian @ state.x[i]
        batch = _StepBatch(sampled, perturbations, cost_weights, surrogate_weights, is_long)
        flown = (outcome.cost, outcome.measured.surrogate)
        updates, opt_state = self._update(
            state.x, state.opt_state, blended, others, flown, batch, key
        )
        x = (
            space.clip(state.x + np.nan_to_num(np.asarray(updates, float)))
            * self._screening.is_free
        )
        return DescentState(x, opt_state, multipliers), scores

    def _update_all(
        self,
        x: Any,
        opt_state: Any,
        blended: Any,
        others: Any,
        flown: Any,
        batch: _StepBatch,
        key: Any,
    ) -> tuple[jax.Array, Any]:
        def by_start(array: Any) -> Any:
            return array.reshape(len(x), len(array) // len(x), *array.shape[1:])

        flown, sampled = jax.tree.map(by_start, (flown, batch.sampled))
        update = jax.vmap(partial(self._update_one, key=key))
        return update(x, opt_state, blended, others, flown, replace(batch, sampled=sampled))

    def _update_one(
        self,
        x: Any,
        opt_state: Any,
        blended: Any,
        others: Any,
        flown: Any,
        batch: _StepBatch,
        key: Any,
    ) -> tuple[jax.Array, Any]:
        space, is_stepwise = self._space, self._screening.is_stepwise

        def weighted_mean(flown: Any) -> jax.Array:
            costs, surrogates = jax.tree.map(
                lambda part: jnp.where(jnp.isfinite(part), part, 0.0), flown
            )
            return (
                batch.cost_weights * costs + (batch.surrogate_weights * surrogates).sum(axis=1)
            ).mean()

        def objective(x: jax.Array) -> jax.Array:
            values = space.values(x + batch.perturbations, jnp)
            return weighted_mean(
                self._rollouts.costs_and_surrogates(values, batch.sampled, batch.is_long)
            )

        def value_fn(named: dict[str, jax.Array]) -> jax.Array:  # for line searches
            return objective(jnp.stack([named[name] for name in space.names])) / self._cost_scale

        if is_stepwise.any():
            smoothed = optax.perturbations.make_perturbed_fun(
                lambda change: objective(x.at[is_stepwise].add(change)),
                _SMOOTHING_SAMPLES,
                _PERTURBATION,
                optax.perturbations.Normal(),
            )
            blended = blended.at[is_stepwise].set(jax.grad(smoothed, 1)(key, 0 * x[is_stepwise]))
        grad = space.named((blended + others) * self._screening.is_free / self._cost_scale)
        extras = {
            "value": weighted_mean(flown) / self._cost_scale,
            "grad": grad,
            "value_fn": value_fn,
        }
        updates, opt_state = self._optimizer.update(grad, opt_state, space.named(x), **extras)
        return jnp.stack([updates[name] for name in space.names]), opt_state
