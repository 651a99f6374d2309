"""An aircraft and a task, as pure ``reset`` and ``step`` functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, ModelError, State, Status
from jaxsim.core.slots import STATUS
from jaxsim.core.status import MOST_UNFLOWN
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.model.aircraft import suited_to
from jaxsim.model.base import refuse_batches
from jaxsim.model.trim.equations import steady_states
from jaxsim.parsers.names import canonical
from jaxsim.simulation.run import as_floats, at_rest
from jaxsim.simulation.user_functions import Lookup, find_reads

Values = Mapping[str, Any]

_FARTHEST = 10.0  # of an observation, in its scales
_TRIMS_AT_ONCE = 1024


def _no_targets(key: jax.Array, p: Values) -> Values:
    return {}


def _never(p: Values) -> bool:
    return False


@dataclass(frozen=True)
class Task:
    """Its functions take ``p``, which holds any property, and this episode's targets.

    Attributes:
        observations: by name: the scale to divide a property by, or a function of ``p``.
        actions: by property, the values that −1 and 1 stand for.
        reward: for each step.
        start: draws conditions for ``trim`` from a key. Dispersions there randomise the domain.
            It is not used if the environment is given a ``Case``.
        targets: draws an episode's from a key and its first ``p``. One that is named after a
            property, such as a setpoint, is an input too.
        terminated: ends the episode. So does an aircraft that stops.
        stop_reward: is added when an aircraft stops.
        seconds: after which the episode is truncated.
        inputs: are held.
    """

    observations: Mapping[str, float | Callable[[Values], Any]]
    actions: Mapping[str, tuple[float, float]]
    reward: Callable[[Values], Any]
    start: Callable[[jax.Array], Values] | None = None
    targets: Callable[[jax.Array, Values], Values] = _no_targets
    terminated: Callable[[Values], Any] = _never
    stop_reward: float = 0.0
    seconds: float = 60.0
    inputs: Values = field(default_factory=dict)


class EnvState(NamedTuple):
    aircraft: State
    properties: dict[str, jax.Array]  # those that the task reads
    targets: dict[str, jax.Array]
    steps: jax.Array


@dataclass(frozen=True)
class Box:
    low: float
    high: float
    shape: tuple[int, ...]

    def sample(self, key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, self.shape, minval=self.low, maxval=self.high)

    def contains(self, x: jax.Array) -> jax.Array:
        return jnp.all((x >= self.low) & (x <= self.high))


class Env:
    """``reset`` and ``step`` are for one aircraft; they jit, vmap, scan and differentiate.

    They take and give what gymnax's do. Trimming at every reset would cost more than flying, so
    ``starts`` of them are trimmed once, from ``seed``, and each episode draws one.
    """

    default_params = None

    def __init__(
        self,
        aircraft: Aircraft | Case,
        task: Task,
        *,
        repeat: int = 12,
        starts: int = 1024,
        seed: int = 0,
        engine: str = "auto",
    ) -> None:
        if repeat < 1 or starts < 1 or not task.actions:
            raise ValueError("an environment needs actions, and repeat and starts of 1 or more")
        settings, reads = _names_used(task)
        if isinstance(case := aircraft, Case):
            case = replace(case, engine=case.engine if engine == "auto" else engine, cost=None)
            states, self.unflown_starts = _given_starts(case), 0
        else:
            aircraft = suited_to(case, settings, reads)
            case = Case(aircraft, State({}), task.seconds, engine=engine)
            states, self.unflown_starts = _trimmed_starts(aircraft, task, starts, seed)
        self.task, self.repeat, self.aircraft = task, repeat, case.aircraft
        model = case.aircraft.model
        model.refuse_rudder(dict.fromkeys(model.settings(dict.fromkeys(task.actions, 0)), np.nan))
        self.max_steps = max(round(case.seconds / (repeat * model.dt)), 1)
        self._ends = np.array(list(task.actions.values()), float).T
        self._read = sorted(set(map(model.readable, reads)))
        self._case = replace(case, seconds=repeat * model.dt, record=self._read, every=repeat)
        properties = at_rest(model, states, case.params, self._read)
        count = len(states.values[STATUS])
        self._pool = (
            states,
            as_floats({n: np.broadcast_to(x, count) for n, x in properties.items()}),
        )

    def observation_space(self, params: None = None) -> Box:
        return Box(-_FARTHEST, _FARTHEST, (len(self.task.observations),))

    def action_space(self, params: None = None) -> Box:
        return Box(-1.0, 1.0, (len(self.task.actions),))

    def reset(self, key: jax.Array, params: None = None) -> tuple[jax.Array, EnvState]:
        choice, key = jax.random.split(key)
        place = jax.random.key_data(choice)[0] % len(self._pool[0].values[STATUS])
        start, properties = jax.tree.map(lambda x: jnp.asarray(x)[place], self._pool)
        drawn = self.task.targets(key, _view(properties, {}))
        targets = {name: jnp.asarray(x, float) for name, x in drawn.items()}
        model, steps = self.aircraft.model, jnp.zeros((), jnp.int32)
        start = model.with_settings(start, as_floats(model.settings(self._case.params)))
        state = EnvState(start, properties, targets, steps)
        first = self._step_case(state, jnp.zeros(len(self.task.actions)), key)
        state = state._replace(aircraft=first.fixed_start())
        return self.observe(state), state

    def step(
        self, key: jax.Array, state: EnvState, action: jax.Array, params: None = None
    ) -> tuple[jax.Array, EnvState, jax.Array, jax.Array, dict[str, jax.Array]]:
        """The observation, the state, the reward, whether the episode ended, and more.

        After an end, the first two are a new episode's. The last holds ``terminated``,
        ``truncated``, the ``final_observation`` before any reset, and the aircraft's ``status``.
        """
        state, reward, terminated, truncated = self.advance(key, state, action)
        last, done = self.observe(state), terminated | truncated
        info = {"terminated": terminated, "truncated": truncated, "final_observation": last}
        fresh = self.reset(jax.random.fold_in(key, 1))
        observation, new = jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, (last, state))
        return observation, new, reward, done, info | {"status": state.aircraft.status}

    def advance(
        self, key: jax.Array, state: EnvState, action: jax.Array
    ) -> tuple[EnvState, jax.Array, jax.Array, jax.Array]:
        """``step`` with no reset: the state, the reward, terminated and truncated."""
        if jnp.shape(action) != (len(self.task.actions),):
            raise ValueError(
                f"an action has {len(self.task.actions)} numbers, not {jnp.shape(action)}"
            )
        flight = self._step_case(state, action, key).fly()
        start, properties = flight.final, {name: flight[name][0] for name in self._read}
        has_stopped = start.status != 0
        # An aircraft that stops in a step's first frame records nothing, so its last values stand.
        properties = {
            name: jnp.where(has_stopped & jnp.isnan(x), state.properties[name], x)
            for name, x in properties.items()
        }
        state = EnvState(start, properties, state.targets, state.steps + 1)
        p = _view(properties, state.targets)
        reward = self.task.reward(p) + jnp.where(has_stopped, self.task.stop_reward, 0.0)
        reward = jnp.where(jnp.isnan(action).any(), jnp.nan, reward)
        terminated = has_stopped | self.task.terminated(p)
        return state, reward, terminated, ~terminated & (state.steps >= self.max_steps)

    def observe(self, state: EnvState) -> jax.Array:
        found = jnp.array(_observations(self.task, _view(state.properties, state.targets)), float)
        return jnp.clip(found, -_FARTHEST, _FARTHEST)

    def _step_case(self, state: EnvState, action: jax.Array, key: jax.Array) -> Case:
        """Return the flight of one step. The case's params were set once, by ``reset``."""
        frames, inputs = state.steps * self.repeat + np.arange(self.repeat), dict[str, Any]()
        for name, x in as_floats(self._case.inputs).items():
            inputs[name] = jnp.take(x, frames, mode="clip") if x.shape else x
        known = set(self.aircraft.properties)
        inputs |= self.task.inputs
        inputs |= {name: x for name, x in state.targets.items() if canonical(name) in known}
        low, high = self._ends
        settings = low + (jnp.clip(action, -1.0, 1.0) + 1) / 2 * (high - low)
        inputs |= dict(zip(self.task.actions, settings, strict=True))
        return replace(self._case, start=state.aircraft, params={}, inputs=inputs, key=key)


def _given_starts(case: Case) -> State:
    """Return a case's start, or its batch of starts, as a batch."""
    is_batch = bool(jnp.shape(case.start.values[STATUS]))
    states = jax.tree.map(lambda x: np.asarray(x if is_batch else x[None]), case.start)
    for code in np.unique(states.status[states.status != 0]).tolist():
        raise ModelError(f"one of the case's starts can't be flown: {Status(code).cause}")
    return states


def _trimmed_starts(aircraft: Aircraft, task: Task, count: int, seed: int) -> tuple[State, int]:
    """Return those of the task's starts that can be flown, and how many can't."""
    if not (draw := task.start):
        raise ValueError("the task has no start; give it one, or give the environment a Case")
    drawn = jax.device_get(jax.jit(jax.vmap(lambda x: draw(key_of(x))))(draw_words(seed, count)))
    refuse_batches({name: x[0] for name, x in drawn.items()})
    parts = []
    for first in range(0, count, _TRIMS_AT_ONCE):
        some = {name: x[first : first + _TRIMS_AT_ONCE] for name, x in drawn.items()}
        parts.append(jax.device_get(steady_states(aircraft.model, some)))
    starts = jax.tree.map(lambda *values: np.concatenate(values), *parts)
    refuse_coarse_step(starts, aircraft.name, aircraft.dt)
    is_flown = starts.status == 0
    if (lost := count - int(is_flown.sum())) > MOST_UNFLOWN * count:
        cause = Status(int(np.bincount(starts.status[~is_flown]).argmax())).cause
        raise ModelError(
            f"{lost:,} of the task's {count:,} starts can't be flown by {aircraft.name}, "
            f"most often with {cause}. Give the task a start within the aircraft's envelope"
        )
    return jax.tree.map(lambda x: x[is_flown], starts), lost


def _observations(task: Task, p: Values) -> list[Any]:
    return [x(p) if callable(x) else p[name] / x for name, x in task.observations.items()]


def _names_used(task: Task) -> tuple[list[str], list[str]]:
    """Returns the properties that a task may set, and those that it reads."""
    settings = [*task.actions, *task.inputs]

    def call_all(read: Callable[[str], jax.Array]) -> None:
        key = jax.random.key(0)
        p = Lookup(task.targets(key, Lookup({}, read)), read)
        settings.extend([*p, *(task.start(key) if task.start else ())])
        _observations(task, p), task.reward(p), task.terminated(p)

    return settings, find_reads(call_all)


def draw_words(seed: int | None, count: int) -> np.ndarray:
    """A row for each of ``count`` keys."""
    return np.random.default_rng(seed).integers(2**32, size=(count, 2), dtype=np.uint32)


def key_of(words: Any) -> jax.Array:
    """A key from two words that NumPy drew. Each of JAX's own splits is slow to compile."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _view(properties: Values, targets: Values) -> Values:
    return Lookup(targets, lambda name: properties[canonical(name) or name])
