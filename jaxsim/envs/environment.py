"""An aircraft and a task, as pure ``reset`` and ``step`` functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxsim import Aircraft, Case, ModelError, State, Status
from jaxsim.parsers.names import canonical

Values = Mapping[str, Any]

_FARTHEST = 10.0  # of an observation, in its scales


@dataclass(frozen=True)
class Task:
    """Its functions take ``p``, which holds any property, and this episode's targets.

    Attributes:
        observations: by name: the scale to divide a property by, or a function of ``p``.
        actions: by property, the values that −1 and 1 stand for.
        reward: for each step.
        start: draws conditions for ``trim`` from a key. Dispersions there randomise the domain.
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
    start: Callable[[jax.Array], Values]
    targets: Callable[[jax.Array, Values], Values] = lambda key, p: {}
    terminated: Callable[[Values], Any] = lambda p: False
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


class _Reader(dict[str, Any]):
    """Targets, and then properties in any spelling."""

    def __init__(self, targets: Values, read: Callable[[str], Any]) -> None:
        super().__init__(targets)
        self._read = read

    def __missing__(self, name: str) -> Any:
        return self._read(name)


class Env:
    """``reset`` and ``step`` are for one aircraft; they jit, vmap, scan and differentiate.

    They take and give what gymnax's do. Trimming at every reset would cost more than flying, so
    ``starts`` of them are trimmed once, from ``seed``, and each episode draws one.
    """

    default_params = None

    def __init__(
        self,
        aircraft: Aircraft,
        task: Task,
        *,
        repeat: int = 12,
        starts: int = 1024,
        seed: int = 0,
        engine: str = "auto",
    ) -> None:
        if repeat < 1 or starts < 1 or not task.actions:
            raise ValueError("an environment needs actions, and repeat and starts of 1 or more")
        self.aircraft, self.task, self.repeat, self._engine = aircraft, task, repeat, engine
        self.max_steps = max(round(task.seconds / (repeat * aircraft.dt)), 1)
        self._ends = np.array(list(task.actions.values()), float).T
        self._read = self._properties_read()
        keys = jax.random.split(jax.random.key(seed), starts)
        pool, status = jax.device_get(jax.jit(jax.vmap(self._trimmed))(keys))
        if not (status == 0).any():
            raise ModelError(f"none of the task's starts can be flown: {Status(status[0]).cause}")
        self.unflown_starts = int((status != 0).sum())
        self._pool = pool[status == 0]

    def observation_space(self, params: None = None) -> Box:
        return Box(-_FARTHEST, _FARTHEST, (len(self.task.observations),))

    def action_space(self, params: None = None) -> Box:
        return Box(-1.0, 1.0, (len(self.task.actions),))

    def reset(self, key: jax.Array, params: None = None) -> tuple[jax.Array, EnvState]:
        choice, key = jax.random.split(key)
        place = jax.random.bits(choice) % len(self._pool)
        start, properties = self._unpack(jnp.asarray(self._pool)[place])
        drawn = self.task.targets(key, _view(properties, {}))
        targets = {name: jnp.asarray(x, float) for name, x in drawn.items()}
        state = EnvState(start, properties, targets, jnp.zeros((), jnp.int32))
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
        low, high = self._ends
        settings = low + (jnp.clip(action, -1.0, 1.0) + 1) / 2 * (high - low)
        inputs = dict(zip(self.task.actions, settings, strict=True))
        start, properties = self._fly(state.aircraft, self._inputs(state.targets) | inputs, key)
        state = EnvState(start, properties, state.targets, state.steps + 1)
        p, has_stopped = _view(properties, state.targets), start.status != 0
        reward = jnp.nan_to_num(self.task.reward(p)) + has_stopped * self.task.stop_reward
        terminated = has_stopped | self.task.terminated(p)
        return state, reward, terminated, ~terminated & (state.steps >= self.max_steps)

    def observe(self, state: EnvState) -> jax.Array:
        found = jnp.array(self._observations(_view(state.properties, state.targets)), float)
        return jnp.clip(jnp.nan_to_num(found), -_FARTHEST, _FARTHEST)

    def _observations(self, p: Values) -> list[Any]:
        return [x(p) if callable(x) else p[name] / x for name, x in self.task.observations.items()]

    def _inputs(self, targets: Values) -> dict[str, Any]:
        known = set(self.aircraft.properties)
        return {**self.task.inputs, **{n: x for n, x in targets.items() if canonical(n) in known}}

    def _fly(self, start: State, inputs: Values, key: jax.Array) -> tuple[State, dict[str, Any]]:
        seconds = self.repeat * self.aircraft.dt
        case = Case(self.aircraft, start, seconds, inputs=inputs, key=key, engine=self._engine)
        flight = case.fly(self._read, self.repeat)
        return flight.final, {name: flight[name][0] for name in self._read}

    def _properties_read(self) -> list[str]:
        read: set[str] = set()

        def note(name: str) -> jax.Array:
            read.add(self.aircraft.readable(name))
            return jnp.zeros(())

        def use(key: jax.Array) -> None:
            p = _Reader(self.task.targets(key, _Reader({}, note)), note)
            self._observations(p), self.task.reward(p), self.task.terminated(p)

        jax.eval_shape(use, jax.random.key(0))
        return sorted(read)

    def _trimmed(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A start and its properties in one row, with the structure that every step keeps."""
        start = self.aircraft.trim(self.task.start(key))
        case = Case(self.aircraft, start, 1.0)
        properties = case.at_rest(self._read)
        names = [*self._inputs(self.task.targets(key, _view(properties, {}))), *self.task.actions]
        shape = start
        for _ in range(2):  # the first flight changes which numbers a state holds
            shape, _ = jax.eval_shape(self._fly, shape, dict.fromkeys(names, 0.0), key)
        held, defaults = start.held, self.aircraft.layout.defaults
        values = {
            name: jnp.broadcast_to(
                jnp.asarray(held.get(name, defaults.get(name, 0.0)), float), x.shape
            )
            for name, x in shape.values.items()
        }
        row, self._unpack = ravel_pytree((replace(shape, values=values), properties))
        return row, start.status


def _view(properties: Values, targets: Values) -> Values:
    return _Reader(targets, lambda name: properties[canonical(name) or name])
