"""An aircraft and a task, as pure ``reset`` and ``step`` functions."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, State
from jaxsim.envs.spaces import Box
from jaxsim.envs.starts import Starts
from jaxsim.envs.task import Task, Values, names_used, observations, property_view, with_defaults
from jaxsim.model.aircraft import suited_to
from jaxsim.parsers.names import canonical, indexed
from jaxsim.simulation.run import as_floats

_THROTTLE = "fcs/throttle-cmd-norm"
_MAX_OBSERVATION = 10.0  # observations are clipped to ± this, after scaling


class EnvState(NamedTuple):
    """The state of one episode. It is a pytree, whose structure is the same at every step.

    Attributes:
        aircraft: the aircraft's state.
        properties: the latest value of each property that the task reads.
        targets: the episode's targets, by name.
        steps: the number of steps since the episode began.
    """

    aircraft: State
    properties: dict[str, jax.Array]
    targets: dict[str, jax.Array]
    steps: jax.Array


class Env:
    """A reinforcement-learning environment, with the pure ``reset`` and ``step`` of gymnax.

    The methods are for one aircraft, and work under ``jit``, ``vmap``, ``scan`` and ``grad``.
    Trimming at every reset would cost more than flying, so a pool of starts is trimmed once, and
    each episode draws one of them. A task with ``trim=False`` draws each start afresh.

    A ``Case`` may be given in place of the aircraft. The environment takes these fields from it:

    - ``aircraft``, whose dynamics are kept even if the task needs sideslip.
    - ``start``, one state or a batch, as the pool. ``task.start``, ``starts`` and ``seed`` are
      then unused.
    - ``seconds``, as the length of an episode, in place of ``task.seconds``.
    - ``params``, which are set at each reset. They must be scalars, even with a batch of starts.
    - ``inputs``, whose frames count from the start of the episode. The task's inputs, targets and
      actions override inputs of the same name.
    - ``controller``, which can't have memory, and ``controller_every``, which must divide
      ``repeat``.
    - ``keep_all`` and, unless another is given here, ``engine``.

    The case's ``cost``, ``key``, ``record`` and ``every`` are ignored.

    Args:
        aircraft: an aircraft or a ``Case``. An aircraft whose dynamics were not chosen at ``load``
            becomes a rigid body if the task needs sideslip.
        task: the task.
        repeat: the number of frames for which each action is held.
        starts: the number of starts to draw from ``task.start`` and trim.
        seed: the seed from which those starts are drawn.
        engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

    Attributes:
        aircraft: the aircraft that flies.
        task: the task.
        repeat: the number of frames in a step.
        max_steps: the number of steps after which an episode is truncated.
        unflown_starts: the number of starts that were left out because they have no trim.
        default_params: the task's ``params``, or None if it has none.

    Raises:
        ModelError: if a name is unknown or can't be set, over 5 % of the starts have no trim, or
            any of a case's starts can't be flown.
        ValueError: if neither the task nor a case gives a start, ``repeat`` or ``starts`` is below
            1, or the case's controller can't run in steps.
    """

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
        if repeat < 1 or starts < 1:
            raise ValueError("an environment needs repeat and starts of 1 or more")
        settings, reads = names_used(task)
        source = aircraft if isinstance(aircraft, Case) else suited_to(aircraft, settings, reads)
        self.starts = Starts(source, task, reads, starts, seed)
        self.task, self.repeat, self.aircraft = task, repeat, self.starts.aircraft
        self.unflown_starts, self.default_params = self.starts.unflown, dict(task.params) or None
        if isinstance(source, Case):
            case = replace(source, engine=source.engine if engine == "auto" else engine, cost=None)
        else:
            case = Case(self.aircraft, State({}), task.seconds, engine=engine)
        if (
            jax.tree.leaves(getattr(case.controller, "memory", ()))
            or repeat % case.controller_every
        ):
            raise ValueError(
                "an environment's controller can't have memory, and its controller_every must "
                "divide repeat"
            )
        model = self.aircraft.model
        model.settings(task.inputs)  # so that a wrong name fails here, and not at the first reset
        model.refuse_rudder(dict.fromkeys(model.settings(dict.fromkeys(task.actions, 0)), np.nan))
        self.max_steps = max(round(case.seconds / (repeat * model.dt)), 1)
        self._case = replace(
            case, seconds=repeat * model.dt, record=self.starts.reads, every=repeat
        )

    def observation_space(self, params: Values | None = None) -> Box:
        """Describe the observations.

        Args:
            params: unused.

        Returns:
            A box from −10 to 10, with an element for each of the task's observations.
        """
        return Box(-_MAX_OBSERVATION, _MAX_OBSERVATION, (len(self.task.observations),))

    def action_space(self, params: Values | None = None) -> Box:
        """Describe the actions.

        Args:
            params: unused.

        Returns:
            A box from −1 to 1, with an element for each of the task's actions.
        """
        return Box(-1.0, 1.0, (len(self.task.actions),))

    def reset(self, key: jax.Array, params: Values | None = None) -> tuple[jax.Array, EnvState]:
        """Begin an episode, with a new start and new targets.

        Args:
            key: a JAX key for the start and the targets.
            params: values for any of the task's ``params``.

        Returns:
            The first observation, and the episode's state.
        """
        params = with_defaults(self.task, params)
        (start, properties), key = self.starts.draw(key, params), jax.random.split(key)[1]
        drawn = self.task.targets(key, property_view(properties, params))
        targets = {name: jnp.asarray(x, float) for name, x in drawn.items()}
        model, steps = self.aircraft.model, jnp.zeros((), jnp.int32)
        start = model.with_settings(start, as_floats(model.settings(self._case.params)))
        state = EnvState(start, properties, targets, steps)
        first = self._step_case(state, jnp.zeros(len(self.task.actions)), key)
        state = state._replace(aircraft=first.fixed_start())
        return self.observe(state, params), state

    def step(
        self, key: jax.Array, state: EnvState, action: jax.Array, params: Values | None = None
    ) -> tuple[jax.Array, EnvState, jax.Array, jax.Array, dict[str, jax.Array]]:
        """Hold an action for ``repeat`` frames, and reset if the episode ends.

        Args:
            key: a JAX key for turbulence, sensor noise and any reset.
            state: the episode's state.
            action: a value for each of the task's actions, which is clipped to ±1.
            params: values for any of the task's ``params``.

        Returns:
            ``(observation, state, reward, done, info)``. If ``done``, the first two belong to a new
            episode. ``info`` holds ``terminated`` and ``truncated`` and, from before any reset, the
            ``final_observation`` and the aircraft's ``status``.

        Raises:
            ValueError: if ``action`` has the wrong shape.
        """
        state, reward, terminated, truncated = self.advance(key, state, action, params)
        last, done = self.observe(state, params), terminated | truncated
        info = {"terminated": terminated, "truncated": truncated, "final_observation": last}
        fresh = self.reset(jax.random.fold_in(key, 1), params)
        observation, new = jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, (last, state))
        return observation, new, reward, done, info | {"status": state.aircraft.status}

    def advance(
        self, key: jax.Array, state: EnvState, action: jax.Array, params: Values | None = None
    ) -> tuple[EnvState, jax.Array, jax.Array, jax.Array]:
        """Hold an action for ``repeat`` frames, with no reset if the episode ends.

        Args:
            key: a JAX key for turbulence and sensor noise.
            state: the episode's state.
            action: a value for each of the task's actions, which is clipped to ±1.
            params: values for any of the task's ``params``.

        Returns:
            ``(state, reward, terminated, truncated)``. The reward is NaN if an action is NaN.

        Raises:
            ValueError: if ``action`` has the wrong shape.
        """
        flight = self._step_case(state, action, key).fly()
        start, properties = flight.final, {name: flight[name][0] for name in state.properties}
        has_stopped = start.status != 0
        # An aircraft that stops in a step's first frame records nothing, so keep its last values.
        properties = {
            name: jnp.where(has_stopped & jnp.isnan(x), state.properties[name], x)
            for name, x in properties.items()
        }
        state = EnvState(start, properties, state.targets, state.steps + 1)
        reward, terminated, truncated = judged(self, state, flight.stopped, flight.ended, params)
        is_nan = jnp.isnan(jnp.asarray(action)).any()
        return state, jnp.where(is_nan, jnp.nan, reward), terminated, truncated

    def observe(self, state: EnvState, params: Values | None = None) -> jax.Array:
        """Compute the observation of a state.

        Args:
            state: the episode's state.
            params: values for any of the task's ``params``.

        Returns:
            The task's observations in order, scaled and then clipped to ±10.
        """
        found = jnp.array(observations(self.task, _view(self.task, state, params)), float)
        return jnp.clip(found, -_MAX_OBSERVATION, _MAX_OBSERVATION)

    def _step_case(self, state: EnvState, action: jax.Array, key: jax.Array) -> Case:
        """Return the flight of one step. The case's params were set once, by ``reset``."""
        frames, inputs = state.steps * self.repeat + np.arange(self.repeat), dict[str, Any]()
        for name, x in as_floats(self._case.inputs).items():
            inputs[name] = jnp.take(x, frames, mode="clip") if x.shape else x
        inputs |= step_inputs(self, state, action)
        return replace(self._case, start=state.aircraft, params={}, inputs=inputs, key=key)


def step_inputs(env: Env, state: EnvState, action: jax.Array) -> dict[str, Any]:
    """Return what the task sets in one step: its inputs, its targets and the action."""
    task, known = env.task, set(env.aircraft.properties)
    if jnp.shape(action := jnp.asarray(action)) != (len(task.actions),):
        raise ValueError(f"an action has {len(task.actions)} numbers, not {jnp.shape(action)}")
    low, high = np.array(list(task.actions.values()), float).reshape(-1, 2).T
    settings = low + (jnp.clip(action, -1.0, 1.0) + 1) / 2 * (high - low)
    targets = {name: x for name, x in state.targets.items() if canonical(name) in known}
    actions = dict(zip(task.actions, settings, strict=True))
    if _THROTTLE in actions:
        actions |= dict.fromkeys(_other_throttles(env, state), actions[_THROTTLE])
    return {**task.inputs, **targets, **actions}


def _other_throttles(env: Env, state: EnvState) -> list[str]:
    """Return the further engines' throttles that nothing else sets."""
    model, task, case = env.aircraft.model, env.task, env._case
    taken = [*task.actions, *task.inputs, *state.targets, *case.inputs, *case.params]
    if _THROTTLE not in env.starts.conditions:  # setting only another one is an engine failure
        taken += env.starts.conditions
    throttles = {indexed(_THROTTLE, i) for i in range(1, len(model.airframe.engines))}
    return sorted(throttles - {*map(canonical, taken), *model.computed})


def judged(
    env: Env, state: EnvState, has_stopped: Any, has_ended: Any, params: Values | None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the reward for reaching a state, and whether it is terminal, or else truncated."""
    p = _view(env.task, state, params)
    reward = env.task.reward(p) + jnp.where(has_stopped, env.task.stop_reward, 0.0)
    terminated = has_stopped | has_ended | env.task.terminated(p)
    return reward, terminated, ~terminated & (state.steps >= env.max_steps)


def _view(task: Task, state: EnvState, params: Values | None) -> Values:
    return property_view(state.properties, {**with_defaults(task, params), **state.targets})
