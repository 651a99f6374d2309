"""The pool of starts of several aircraft, in which each row is one episode's start."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import numpy as np

from jaxsim import Aircraft, Case, ModelError, State
from jaxsim.core.status import MAX_UNTRIMMED_FRACTION, commonest_failure
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.envs.keys import draw_words, key_of
from jaxsim.envs.multi.multi_task import MultiTask, refuse_strangers
from jaxsim.envs.starts import example_failure, given_starts
from jaxsim.envs.task import Task, Values, start_conditions
from jaxsim.model.aircraft import on_ground, suited_to
from jaxsim.model.base import refuse_batches
from jaxsim.model.trim.equations import steady_states


def joint_cases(
    fleet: Mapping[str, Aircraft | Case],
    task: MultiTask,
    reads: Mapping[str, list[str]],
    targets: Mapping[str, list[str]],
    count: int,
    seed: int,
) -> tuple[dict[str, Case], int]:
    """Return a case for each aircraft, with batches of equal size, and the number of rows lost."""
    cases = {n: replace(x, start=given_starts(x)) for n, x in fleet.items() if isinstance(x, Case)}
    sizes = {len(case.start.status) for case in cases.values()} - {1}
    if len(sizes) > 1:
        raise ValueError(f"the cases' batches of starts must have one size, not {sorted(sizes)}")
    count = sizes.pop() if sizes else count
    drawn = _conditions(task, count, seed)
    for name, aircraft in fleet.items():
        if not isinstance(aircraft, Case):
            role = task.roles[name]
            settings = [*role.actions, *role.inputs, *targets[name], *drawn[name]]
            aircraft = suited_to(aircraft, settings, reads[name], is_piloted=bool(role.actions))
            _refuse_missing_inputs(name, aircraft, role)
            cases[name] = _started(name, aircraft, role, drawn[name], task.seconds)
    codes = {name: np.broadcast_to(case.start.status, count) for name, case in cases.items()}
    # A row is dropped for every aircraft, so that the starts that were drawn together stay so.
    rows = np.flatnonzero(~np.any(list(codes.values()), axis=0))
    if (lost := count - len(rows)) > MAX_UNTRIMMED_FRACTION * count:
        name = max(codes, key=lambda name: np.count_nonzero(codes[name]))
        cause = commonest_failure(codes[name]).cause
        raise ModelError(
            f"{lost:,} of the task's {count:,} starts can't be flown, most often by {name} "
            f"({cases[name].aircraft.name}) with {cause}. Give it a start within its envelope"
            + example_failure(cases[name].aircraft, drawn[name], codes[name], task.roles[name].trim)
        )
    return {n: replace(cases[n], start=_taken(cases[n].start, rows)) for n in fleet}, lost


def _conditions(task: MultiTask, count: int, seed: int) -> dict[str, Values]:
    def draw(words: jax.Array) -> dict[str, Values]:
        key, *keys = jax.random.split(key_of(words), 1 + len(task.roles))
        shared = task.start(key) if task.start else {}
        refuse_strangers(shared, task, "the task's start")
        return {
            name: {
                **(start_conditions(role, key, role.params) if role.start else {}),
                **shared.get(name, {}),
            }
            for (name, role), key in zip(task.roles.items(), keys, strict=True)
        }

    return jax.device_get(jax.jit(jax.vmap(draw))(draw_words(seed, count)))


def _refuse_missing_inputs(name: str, aircraft: Aircraft, role: Task) -> None:
    try:
        aircraft.model.settings(role.inputs)
    except ModelError as error:
        raise ModelError(f"{name} needs another aircraft or another role: {error}") from None


def _started(name: str, aircraft: Aircraft, role: Task, conditions: Values, seconds: float) -> Case:
    if not conditions:
        raise ValueError(f"{name} has no start; give it one in the task, or give it a Case")
    refuse_batches({condition: x[0] for condition, x in conditions.items()})
    aircraft = on_ground(aircraft.model) if role.ground else aircraft
    starts = jax.device_get(steady_states(aircraft.model, conditions, is_trimmed=role.trim))
    refuse_coarse_step(starts, aircraft.name, aircraft.dt)
    return Case(aircraft, starts, seconds, ground=role.ground)


def _taken(starts: State, rows: np.ndarray) -> State:
    """Return these rows of a batch. A batch of one is repeated."""
    return jax.tree.map(lambda x: x[rows % len(x)], starts)
