"""Tunes gains over a batch of dispersed flights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Flight, ModelError, Status
from jaxsim.optimize.costs import tuning_costs
from jaxsim.optimize.gradients import PairedDraw, Params

Fly = Callable[[Params, jax.Array], Flight]

_LOOP_GAINS = ("kp", "ki", "kd", "gain")
_STEPS_BETWEEN_CHECKS = 5
_CHECK_BATCHES = 2


@dataclass(frozen=True)
class Score:
    """How one set of gains did on the cases that are kept for checking."""

    cost: float  # the mean of `tuning_costs`
    terms: tuple[float, ...]  # the mean of each element of the flights' cost
    stopped: int
    cases: int

    def beats(self, other: "Score") -> bool:
        return (self.stopped, self.cost) < (other.stopped, other.cost)


@dataclass(frozen=True)
class Tuning:
    params: dict[str, float]  # the best that were checked: the original ones, if none was better
    before: Score
    after: Score
    history: tuple[float, ...]  # each step's mean cost, on that step's own cases
    untrimmed: int  # cases that had no trim, and so count in neither score


def default_optimizer(steps: int, rate: float = 0.25) -> optax.GradientTransformation:
    """Adam with a short memory: one flight's cost is rough, and gradients come in spikes."""
    return optax.adam(optax.cosine_decay_schedule(rate, steps, alpha=0.02), b1=0.8, b2=0.9)


def tune(
    fly: Fly,
    params: Mapping[str, ArrayLike],
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 80,
    batch: int = 64,
    gain_spread: float = 2.0,
    key: jax.Array | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> Tuning:
    """Lowers the mean cost of ``fly(params, key)``, which draws a case from its key and flies it.

    Each step flies ``batch`` flights of new cases. The optimiser moves the logarithms of the
    numbers, so they keep their signs, and one that starts at zero stays there. It sees the cost as
    a share of the cost at the start.

    Args:
        gain_spread: in each flight, every component's kp, ki, kd and gain are scaled together by up
            to this factor either way. That keeps the result away from the edge of instability.
        progress: is told the number and the mean cost of each step.
    """
    if not params or steps < 1 or batch < 1 or not gain_spread >= 1:
        raise ValueError("tuning needs params, and steps, batch and gain_spread of 1 or more")
    original = {name: float(np.asarray(value)) for name, value in params.items()}
    problem = _Problem(fly, original, gain_spread)
    check_key, key = jax.random.split(jax.random.key(0) if key is None else key)
    check_keys = jax.random.split(check_key, (_CHECK_BATCHES, batch))
    logs = best = {name: jnp.zeros(()) for name in original}
    before, untrimmed = problem.score(logs, check_keys)
    after, history = before, []

    rule = optax.with_extra_args_support(optimizer or default_optimizer(steps))
    unit = abs(before.cost) or 1.0

    @jax.jit
    def improve(logs: Params, state: Any, key: jax.Array) -> tuple[Params, Any, jax.Array]:
        draw = PairedDraw.of(logs, -(-batch // 2), key)

        def costs(logs: Params, keys: jax.Array) -> jax.Array:
            return problem.costs(logs, keys) / unit

        def value_fn(logs: Params) -> jax.Array:  # for line searches
            return costs(draw.around(logs), draw.keys).mean()

        value, grad = draw.value_and_gradient(costs, logs)
        updates, state = rule.update(grad, state, logs, value=value, grad=grad, value_fn=value_fn)
        return optax.apply_updates(logs, updates), state, value * unit

    state = rule.init(logs)
    for step in range(1, steps + 1):
        logs, state, cost = improve(logs, state, jax.random.fold_in(key, step))
        history.append(float(cost))
        if step % _STEPS_BETWEEN_CHECKS == 0 or step == steps:
            score, lost = problem.score(logs, check_keys)
            if lost <= untrimmed and score.beats(after):
                best, after = logs, score
        if progress:
            progress(step, history[-1])
    tuned = {n: _rounded(x * math.exp(best[n])) if best[n] else x for n, x in original.items()}
    return Tuning(tuned, before, after, tuple(history), untrimmed)


class _Problem:
    def __init__(self, fly: Fly, original: dict[str, float], gain_spread: float) -> None:
        self._fly, self._original, self._spread = fly, original, math.log(gain_spread)
        self._check = jax.jit(self._outcomes)

    def flights(self, logs: Params, keys: jax.Array) -> Flight:
        """Each case has its own copy of the logarithms, and so its own gradient."""
        owners = sorted({name.rpartition("/")[0] for name in logs})

        def one(logs: Params, key: jax.Array) -> Flight:
            case, shift = jax.random.split(key)
            shifts = jax.random.uniform(shift, (len(owners),), minval=-1) * self._spread
            params = {}
            for name, value in self._original.items():
                owner, _, kind = name.rpartition("/")
                moved = shifts[owners.index(owner)] if kind in _LOOP_GAINS else 0.0
                params[name] = value * jnp.exp(logs[name] + moved)
            return self._fly(params, case)

        return jax.vmap(one)(logs, keys)

    def costs(self, logs: Params, keys: jax.Array) -> jax.Array:
        """Their mean is that of the cases which have a trim."""
        flights = self.flights(logs, keys)
        flew = _has_trim(flights.status)
        return jnp.where(flew, tuning_costs(flights), 0.0) / jnp.maximum(flew.mean(), 1 / len(keys))

    def score(self, logs: Params, keys: jax.Array) -> tuple[Score, int]:
        """And the number of cases that had no trim."""
        costs, terms, status = map(np.asarray, self._check(logs, keys.ravel()))
        flew = _has_trim(status)
        if not flew.any():
            if any(logs.values()):
                return Score(math.inf, (), len(status), 0), len(status)
            raise ModelError(f"none of the cases can be flown: {Status(status[0]).cause}")
        stopped = int(((status != 0) | ~np.isfinite(terms).all(axis=1))[flew].sum())
        means = tuple(terms[flew].mean(axis=0).tolist())
        return Score(float(costs[flew].mean()), means, stopped, int(flew.sum())), int((~flew).sum())

    def _outcomes(self, logs: Params, keys: jax.Array) -> tuple[jax.Array, ...]:
        flights = self.flights({name: jnp.full(len(keys), x) for name, x in logs.items()}, keys)
        return tuning_costs(flights), flights.cost.reshape(len(keys), -1), flights.status


def _has_trim(status: Any) -> Any:
    return status < Status.TRIM_CONDITIONS.value


def _rounded(value: float) -> float:
    """Four digits: more would be noise in a file that people read."""
    return float(f"{value:.4g}")
