"""The states from which an environment's episodes begin."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, ModelError, State, Status, TrimError
from jaxsim.core.slots import STATUS
from jaxsim.core.status import MAX_UNTRIMMED_FRACTION, commonest_failure
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.envs.keys import draw_words, key_of
from jaxsim.envs.task import Task, Values, start_conditions
from jaxsim.model.aircraft import on_ground
from jaxsim.model.base import refuse_batches
from jaxsim.model.conversions import with_ground
from jaxsim.model.trim.equations import steady_states
from jaxsim.model.trim.placement import is_on_ground
from jaxsim.montecarlo import Dispersions
from jaxsim.montecarlo.parts import joined, take
from jaxsim.simulation.run import as_floats, at_rest

_TRIM_BATCH_SIZE = 1024


class Starts:
    """A pool of starts, each with the properties that the task reads.

    An untrimmed start in the air is cheap, so it is drawn afresh. The pool then stands in for the
    few draws that can't be flown. It was drawn with the task's default params, so with any others
    its start is marked as stopped, and the episode ends at its first step.

    Attributes:
        aircraft: the aircraft, as the rigid body if it meets the ground.
        conditions: the conditions of each start of the pool. There are none for a case's starts.
        unflown: the number of draws that were left out of the pool.
    """

    def __init__(
        self, source: Aircraft | Case, task: Task, reads: list[str], count: int, seed: int
    ) -> None:
        self._task, self._is_fresh, self.unflown = task, False, 0
        self.conditions: dict[str, np.ndarray] = {}
        if isinstance(source, Case):
            self.aircraft, params = source.aircraft, source.params
            self._states = given_starts(source)
        else:
            self.aircraft, params = on_ground(source.model) if task.ground else source, {}
            self._draw_pool(count, seed)
        model, size = self.aircraft.model, len(self._states.values[STATUS])
        self.reads = sorted(set(map(model.readable, reads)))
        properties = at_rest(model, self._states, params, self.reads)
        self._properties = as_floats({n: np.broadcast_to(x, size) for n, x in properties.items()})

    def draw(self, key: jax.Array, params: Values) -> tuple[State, dict[str, jax.Array]]:
        """Return an episode's start, and its properties. ``key`` is the one that ``reset`` got."""
        return self._drawn(key, params)[1:]

    def conditions_of(self, key: jax.Array, params: Values | None) -> dict[str, jax.Array]:
        """Return the conditions of the start that ``draw`` gives."""
        return self._drawn(key, {**self._task.params, **(params or {})})[0]

    def _drawn(self, key: jax.Array, params: Values) -> tuple[Any, Any, Any]:
        key = jax.random.split(key)[0]
        index = jax.random.key_data(key)[0] % len(self._states.values[STATUS])
        pool = self.conditions, self._states, self._properties
        pooled = jax.tree.map(lambda x: jnp.asarray(x)[index], pool)
        if not self._is_fresh:
            return pooled
        conditions = as_floats(start_conditions(self._task, key, params))
        state = self._started(conditions)
        fresh = conditions, state, at_rest(self.aircraft.model, state, {}, self.reads)
        conditions, start, properties = jax.tree.map(
            lambda a, b: jnp.where(state.status == 0, a, b), fresh, pooled
        )
        pairs = ((params[name], x) for name, x in self._task.params.items())
        is_default = jnp.array([jnp.allclose(*pair) for pair in pairs], bool).all()
        status = jnp.where(is_default, 0.0, state.values[STATUS])
        return conditions, replace(start, values={**start.values, STATUS: status}), properties

    def _started(self, conditions: Mapping[str, Any]) -> State:
        state = steady_states(self.aircraft.model, conditions, None, self._task.trim)
        return with_ground(state) if self._task.ground else state

    def _draw_pool(self, count: int, seed: int) -> None:
        task = self._task
        if isinstance(given := task.start, Dispersions):
            drawn = (
                replace(given, seed=given.seed + seed, size=count).cases(np.arange(count)).values
            )
        else:
            conditions = jax.vmap(lambda x: start_conditions(task, key_of(x), task.params))
            drawn = jax.device_get(jax.jit(conditions)(draw_words(seed, count)))
        refuse_batches(take(drawn, 0))
        if is_on_ground(self.aircraft.model, drawn):
            self.aircraft = on_ground(self.aircraft.model)
        else:
            self._is_fresh = not task.trim
        firsts = range(0, count, _TRIM_BATCH_SIZE)
        starts = joined(
            [self._started(take(drawn, np.s_[i : i + _TRIM_BATCH_SIZE])) for i in firsts]
        )
        refuse_coarse_step(starts, self.aircraft.name, self.aircraft.dt)
        is_flown = starts.status == 0
        if (lost := count - int(is_flown.sum())) > MAX_UNTRIMMED_FRACTION * count:
            cause = commonest_failure(starts.status).cause
            raise ModelError(
                f"{lost:,} of the task's {count:,} starts can't be flown by {self.aircraft.name}, "
                f"most often with {cause}. Give the task a start within the aircraft's envelope"
                + example_failure(self.aircraft, drawn, starts.status, task.trim)
            )
        self._states, self.conditions = take((starts, dict(drawn)), is_flown)
        self.unflown = lost


def example_failure(aircraft: Aircraft, conditions: Values, codes: Any, is_trimmed: bool) -> str:
    """Return a line that explains one start with the commonest failure."""
    row = np.argmax(codes == commonest_failure(codes).value)
    rounded = {name: float(f"{x[row]:.6g}") for name, x in conditions.items()}
    try:
        (aircraft.trim if is_trimmed else aircraft.start)(rounded)
    except (ModelError, TrimError) as error:
        return f".\nFor example, {error}"
    return ""


def given_starts(case: Case) -> State:
    """Return a case's start, or its batch of starts, as a batch."""
    refuse_batches(case.params, "give the case one value, and put what differs into its starts")
    is_batch = bool(jnp.shape(case.start.values[STATUS]))
    states = jax.tree.map(lambda x: np.asarray(x if is_batch else x[None]), case.start)
    for code in np.unique(states.status[states.status != 0]).tolist():
        raise ModelError(f"one of the case's starts can't be flown: {Status(code).cause}")
    return states
