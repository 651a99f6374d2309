"""Several aircraft and their task, as pure ``reset`` and ``step`` functions."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxsim import Aircraft, Case, ModelError
from jaxsim.envs.environment import Env, EnvState
from jaxsim.envs.multi.joint_starts import joint_cases
from jaxsim.envs.multi.multi_task import (
    ALL,
    MultiTask,
    names_needed,
    opening_scene,
    refuse_strangers,
)
from jaxsim.envs.multi.scene import Scene
from jaxsim.envs.spaces import Box
from jaxsim.envs.task import Task, Values, observations
from jaxsim.parsers.names import canonical

ByName = dict[str, jax.Array]


class MultiState(NamedTuple):
    """The state of an episode of several aircraft. It is a pytree, of one structure throughout.

    Attributes:
        aircraft: each aircraft's ``EnvState``, by name.
        offsets: the north and east of each aircraft's own origin in the local frame, in feet.
        active: whether each aircraft is still in the episode.
        steps: the number of steps since the episode began.
    """

    aircraft: dict[str, EnvState]
    offsets: dict[str, jax.Array]
    active: dict[str, jax.Array]
    steps: jax.Array


class MultiEnv:
    """An environment of several aircraft, with the pure ``reset`` and ``step`` of JaxMARL.

    The methods are for one episode, and work under ``jit``, ``vmap``, ``scan`` and ``grad``.
    Observations, actions and rewards are dictionaries by agent. An aircraft that stops, or whose
    role terminates, leaves the episode: its state is held, and it gets no more reward. The episode
    ends when every agent has left, or when its time is up.

    Args:
        aircraft: an aircraft or a ``Case`` for each of the task's roles, by name. A case is used as
            ``Env`` uses it, and the shortest case's ``seconds`` replaces the task's. Batches of
            starts must have one size, which replaces ``starts``, and go together row by row.
        task: the task.
        repeat: the number of the first role's frames for which each action is held.
        starts: the number of starts to draw from the task and trim.
        seed: the seed from which those starts are drawn.
        engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
        record: properties of every aircraft that ``view`` must hold, beside those the task reads.

    Attributes:
        aircraft: the aircraft that fly, by name.
        task: the task.
        agents: the names of the aircraft whose roles have actions.
        num_agents: the number of agents.
        step_seconds: the length of a step.
        max_steps: the number of steps after which an episode is truncated.
        unflown_starts: the number of starts that were left out because an aircraft has no trim.

    Raises:
        ModelError: if a name is unknown or can't be set, or over 5 % of the starts have no trim.
        ValueError: if the aircraft don't match the roles, one has no start, a step is not a whole
            number of each one's frames, or ``repeat`` or ``starts`` is below 1.
    """

    def __init__(
        self,
        aircraft: Mapping[str, Aircraft | Case],
        task: MultiTask,
        *,
        repeat: int = 12,
        starts: int = 1024,
        seed: int = 0,
        engine: str = "auto",
        record: Iterable[str] = (),
    ) -> None:
        if repeat < 1 or starts < 1:
            raise ValueError("an environment needs repeat and starts of 1 or more")
        refuse_strangers(aircraft, task, "aircraft")
        if missing := [name for name in task.roles if name not in aircraft]:
            raise ValueError(f"no aircraft is given for {', '.join(missing)}")
        fleet = {name: aircraft[name] for name in task.roles}
        reads, targets = names_needed(task, [record] if isinstance(record, str) else list(record))
        cases, self.unflown_starts = joint_cases(fleet, task, reads, targets, starts, seed)
        self.task, self.aircraft = task, {name: case.aircraft for name, case in cases.items()}
        self.agents = [name for name, role in task.roles.items() if role.actions]
        self.num_agents = len(self.agents)
        self.step_seconds = repeat * next(iter(self.aircraft.values())).dt
        given = (each.seconds for each in fleet.values() if isinstance(each, Case))
        self.max_steps = max(round(min(given, default=task.seconds) / self.step_seconds), 1)
        self._envs = {
            name: Env(
                case,
                _own_part(task.roles[name], reads[name], targets[name]),
                repeat=_frames(name, self.step_seconds, case.aircraft.dt),
                engine=engine,
            )
            for name, case in cases.items()
        }

    def observation_space(self, agent: str) -> Box:
        """Describe an agent's observations.

        Args:
            agent: the agent's name.

        Returns:
            A box from −10 to 10, with an element for each of its role's observations.
        """
        shape = (len(self.task.roles[agent].observations),)
        return replace(self._envs[agent].observation_space(), shape=shape)

    def action_space(self, agent: str) -> Box:
        """Describe an agent's actions.

        Args:
            agent: the agent's name.

        Returns:
            A box from −1 to 1, with an element for each of its role's actions.
        """
        return replace(
            self._envs[agent].action_space(), shape=(len(self.task.roles[agent].actions),)
        )

    def reset(self, key: jax.Array) -> tuple[ByName, MultiState]:
        """Begin an episode, with starts from the pool, new places and new targets.

        Args:
            key: a JAX key for the starts, the places and the targets.

        Returns:
            Each agent's first observation, and the episode's state.
        """
        choice, key = jax.random.split(key)
        # The pools have one size, so one key draws the same row from each.
        each = {name: env.reset(choice)[1] for name, env in self._envs.items()}
        scene = opening_scene(self.task, key, partial(_read, each))
        each = {name: x._replace(targets=dict(scene.targets[name])) for name, x in each.items()}
        state = MultiState(each, dict(scene.offsets), dict(scene.active), jnp.zeros((), jnp.int32))
        return self.observe(state), state

    def step(
        self, key: jax.Array, state: MultiState, actions: Values
    ) -> tuple[ByName, MultiState, ByName, ByName, dict[str, ByName]]:
        """Hold the actions for one step, and reset if the episode ends.

        Args:
            key: a JAX key for turbulence, sensor noise and any reset.
            state: the episode's state.
            actions: each agent's action, which is clipped to ±1.

        Returns:
            ``(observations, state, rewards, dones, info)``. If ``dones["__all__"]``, the first two
            belong to a new episode. ``info`` holds ``terminated``, ``truncated`` and, from before
            any reset, ``final_observation``, each by agent, and every aircraft's ``status``.

        Raises:
            ValueError: if the actions are not the agents', or one has the wrong shape.
        """
        key, reset_key = jax.random.split(key)
        state, rewards, terminated, truncated = self.advance(key, state, actions)
        dones = {agent: terminated[agent] | truncated[agent] for agent in self.agents}
        is_over, last = jnp.array(list(dones.values())).all(), self.observe(state)
        info = {"terminated": terminated, "truncated": truncated, "final_observation": last}
        info["status"] = {name: each.aircraft.status for name, each in state.aircraft.items()}
        found, state = _select(is_over, self.reset(reset_key), (last, state))
        return found, state, rewards, dones | {ALL: is_over}, info

    def advance(
        self, key: jax.Array, state: MultiState, actions: Values
    ) -> tuple[MultiState, ByName, ByName, ByName]:
        """Hold the actions for one step, with no reset if the episode ends.

        Args:
            key: a JAX key for turbulence and sensor noise. Each aircraft meets its own gusts.
            state: the episode's state.
            actions: each agent's action, which is clipped to ±1. That of an agent that has left
                the episode is ignored.

        Returns:
            ``(state, rewards, terminated, truncated)``, the last three by agent. An agent that has
            left stays terminated, with a reward of zero.

        Raises:
            ValueError: if the actions are not the agents', or one has the wrong shape.
        """
        if set(actions) != set(self.agents):
            raise ValueError(f"expected actions for {self.agents}, not for {list(actions)}")
        each, flying, stop_rewards = {}, {}, {}
        for name, own_key in zip(self._envs, jax.random.split(key, len(self._envs)), strict=True):
            was_active, old = state.active[name], state.aircraft[name]
            action = jnp.asarray(actions.get(name, []), float)
            if name in actions and action.shape != (shape := self.action_space(name).shape):
                raise ValueError(f"{name}'s action has the shape {action.shape}, not {shape}")
            action = jnp.where(was_active, action, 0.0)
            new, stop_rewards[name], has_stopped, _ = self._envs[name].advance(own_key, old, action)
            each[name], flying[name] = _select(was_active, new, old), was_active & ~has_stopped
        moved = MultiState(each, state.offsets, flying, state.steps + 1)
        scene, active, rewards = _scene(self.task, moved), {}, {}
        for name, role in self.task.roles.items():
            p = scene.view(name)
            active[name] = flying[name] & jnp.logical_not(role.terminated(p))
            if name in actions:
                reward = role.reward(p) + stop_rewards[name]
                rewards[name] = jnp.where(state.active[name], reward, 0.0)
        terminated = {agent: ~active[agent] for agent in self.agents}
        truncated = {n: active[n] & (moved.steps >= self.max_steps) for n in self.agents}
        return moved._replace(active=active), rewards, terminated, truncated

    def observe(self, state: MultiState) -> ByName:
        """Compute the observations of a state.

        Args:
            state: the episode's state.

        Returns:
            Each agent's observations in order, scaled and then clipped to ±10.
        """
        scene, found = _scene(self.task, state), {}
        for agent in self.agents:
            box = self.observation_space(agent)
            values = observations(self.task.roles[agent], scene.view(agent))
            found[agent] = jnp.clip(jnp.array(values, float), box.low, box.high)
        return found

    def view(self, state: MultiState, name: str) -> Values:
        """Return the ``p`` that one aircraft's functions take, to measure or to script a policy.

        Args:
            state: the episode's state. If it is a batch or a history, so is each value.
            name: the aircraft, which need not be an agent.

        Returns:
            A mapping of the ``local/`` and ``relative/`` properties, the targets, and the
            properties that the task reads or ``record`` names. Any other raises ``ModelError``.

        Raises:
            ModelError: if there is no such aircraft.
        """
        return _scene(self.task, state).view(name)


def _scene(task: MultiTask, state: MultiState) -> Scene:
    offsets = {name: jnp.moveaxis(x, -1, 0) for name, x in state.offsets.items()}
    targets = {name: each.targets for name, each in state.aircraft.items()}
    return Scene(task.roles, partial(_read, state.aircraft), offsets, targets, state.active)


def _read(states: Mapping[str, EnvState], aircraft: str, name: str) -> jax.Array:
    if (spelling := canonical(name) or name) not in (properties := states[aircraft].properties):
        raise ModelError(f"the task doesn't read {name} of {aircraft}; name it in record=")
    return properties[spelling]


def _select(condition: jax.Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), if_true, if_false)


def _frames(name: str, seconds: float, dt: float) -> int:
    if not math.isclose(frames := seconds / dt, round(frames)):
        raise ValueError(
            f"a step of {seconds:g} s is {frames:g} frames of {name}; choose repeat, or load the "
            "aircraft with a dt, so that it is a whole number"
        )
    return round(frames)


def _own_part(role: Task, reads: list[str], targets: list[str]) -> Task:
    """Return the part of a role that needs no other aircraft. Its reward is ``stop_reward``."""
    return Task(
        observations=dict.fromkeys(reads, 1.0),
        actions=role.actions,
        reward=_no_reward,
        targets=partial(_blank_targets, targets),
        stop_reward=role.stop_reward,
        inputs=role.inputs,
    )


def _no_reward(p: Values) -> float:
    return 0.0


def _blank_targets(names: list[str], key: jax.Array, p: Values) -> Values:
    return dict.fromkeys(names, 0.0)
