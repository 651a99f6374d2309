"""The pool of initial states from which an environment's episodes begin."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, ModelError, State, Status
from jaxsim.core.slots import STATUS
from jaxsim.core.status import MAX_UNTRIMMED_FRACTION
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.envs.keys import draw_words, key_of
from jaxsim.envs.task import Task
from jaxsim.model.base import refuse_batches
from jaxsim.model.trim.equations import steady_states
from jaxsim.montecarlo import Dispersions

_TRIM_BATCH_SIZE = 1024


def given_starts(case: Case) -> State:
    """Return a case's start, or its batch of starts, as a batch."""
    refuse_batches(case.params, "give the case one value, and put what differs into its starts")
    is_batch = bool(jnp.shape(case.start.values[STATUS]))
    states = jax.tree.map(lambda x: np.asarray(x if is_batch else x[None]), case.start)
    for code in np.unique(states.status[states.status != 0]).tolist():
        raise ModelError(f"one of the case's starts can't be flown: {Status(code).cause}")
    return states


def trimmed_starts(aircraft: Aircraft, task: Task, count: int, seed: int) -> tuple[State, int]:
    """Trim ``count`` random starts. Return those that succeed, and the number that fail."""
    if not (draw := task.start):
        raise ValueError("the task has no start; give it one, or give the environment a Case")
    if isinstance(draw, Dispersions):
        drawn = replace(draw, seed=draw.seed + seed, size=count).cases(np.arange(count)).values
    else:
        words = draw_words(seed, count)
        drawn = jax.device_get(jax.jit(jax.vmap(lambda x: draw(key_of(x))))(words))
    refuse_batches({name: x[0] for name, x in drawn.items()})
    parts = []
    for first in range(0, count, _TRIM_BATCH_SIZE):
        some = {name: x[first : first + _TRIM_BATCH_SIZE] for name, x in drawn.items()}
        parts.append(jax.device_get(steady_states(aircraft.model, some)))
    starts = jax.tree.map(lambda *values: np.concatenate(values), *parts)
    refuse_coarse_step(starts, aircraft.name, aircraft.dt)
    is_flown = starts.status == 0
    if (lost := count - int(is_flown.sum())) > MAX_UNTRIMMED_FRACTION * count:
        cause = Status(int(np.bincount(starts.status[~is_flown]).argmax())).cause
        raise ModelError(
            f"{lost:,} of the task's {count:,} starts can't be flown by {aircraft.name}, "
            f"most often with {cause}. Give the task a start within the aircraft's envelope"
        )
    return jax.tree.map(lambda x: x[is_flown], starts), lost
