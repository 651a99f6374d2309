"""The adapter from ``MultiEnv`` to PettingZoo's parallel interface."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import gymnasium
import jax
import numpy as np
import pettingzoo

from jaxsim.envs.keys import draw_words, key_of
from jaxsim.envs.multi.multi_env import MultiEnv, MultiState
from jaxsim.envs.spaces import Box


def _reset(env: MultiEnv, words: Any) -> tuple[Any, ...]:
    return env.reset(key_of(words))


def _advance(env: MultiEnv, words: Any, state: MultiState, actions: Any) -> tuple[Any, ...]:
    state, *results = env.advance(key_of(words), state, actions)
    return state, env.observe(state), *results


def _space(box: Box) -> gymnasium.spaces.Box:
    return gymnasium.spaces.Box(box.low, box.high, box.shape, np.float32)


class ParallelEnv(pettingzoo.ParallelEnv):
    """One episode at a time, with PettingZoo's parallel interface. ``parallel_env`` makes it.

    Args:
        env: the pure environment.

    Attributes:
        pure: that environment.
        episode: the present ``MultiState``, or None before the first reset.
        possible_agents: every agent's name.
        agents: the names of the agents that are still in the episode.
        state_space: the space of ``state()``.
    """

    render_mode = None

    def __init__(self, env: MultiEnv) -> None:
        self.metadata = {"name": "jaxsim", "render_modes": []}
        self.pure, self.possible_agents, self.agents = env, list(env.agents), list[str]()
        self.observation_spaces = {n: _space(env.observation_space(n)) for n in env.agents}
        self.action_spaces = {n: _space(env.action_space(n)) for n in env.agents}
        self.state_space = gymnasium.spaces.flatten_space(
            gymnasium.spaces.Tuple(self.observation_spaces.values())
        )
        self.episode: MultiState | None = None
        self._words, self._observations = draw_words(None, 1)[0], dict[str, Any]()

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_compiled"}

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        return jax.jit(partial(_reset, self.pure)), jax.jit(partial(_advance, self.pure))

    def observation_space(self, agent: str) -> gymnasium.spaces.Box:
        """Describe an agent's observations.

        Args:
            agent: the agent's name.

        Returns:
            A float32 ``Box`` from −10 to 10.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.spaces.Box:
        """Describe an agent's actions.

        Args:
            agent: the agent's name.

        Returns:
            A float32 ``Box`` from −1 to 1.
        """
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        """Begin an episode.

        Args:
            seed: the seed of this episode and those after it. None continues the random stream.
            options: unused. PettingZoo requires that any be accepted.

        Returns:
            The first observations and empty infos, by agent.
        """
        if seed is not None:
            self._words = draw_words(seed, 1)[0]
        self._observations, self.episode = self._compiled[0](self._next_key())
        self.agents = list(self.possible_agents)
        return self._observed(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        """Take one step. An agent that is terminated or truncated then leaves ``agents``.

        Args:
            actions: an action for each of ``agents``, which is clipped to ±1.

        Returns:
            ``(observations, rewards, terminated, truncated, infos)``, for the agents that acted.

        Raises:
            ValueError: if an action is missing, is no agent's, holds NaN or has the wrong shape.
            gymnasium.error.ResetNeeded: if no episode is under way.
        """
        if not (acting := self.agents):
            raise gymnasium.error.ResetNeeded("no agent is flying; call reset before step")
        if not set(acting) <= set(actions) <= set(self.possible_agents):
            raise ValueError(f"expected actions for {acting}, not for {list(actions)}")
        given = {n: np.zeros(box.shape, np.float32) for n, box in self.action_spaces.items()}
        given |= {agent: np.asarray(actions[agent], np.float32) for agent in acting}
        if any(np.isnan(action).any() for action in given.values()):
            raise ValueError("an action is NaN")
        _, advance = self._compiled
        self.episode, self._observations, *results = advance(self._next_key(), self.episode, given)
        rewards, terminated, truncated = ({n: x[n].item() for n in acting} for x in results)
        self.agents = [agent for agent in acting if not (terminated[agent] or truncated[agent])]
        return self._observed(acting), rewards, terminated, truncated, {n: {} for n in acting}

    def state(self) -> np.ndarray:
        """Give the whole episode's observation, as a centralised critic needs.

        Returns:
            The observations of ``possible_agents``, joined in that order.

        Raises:
            gymnasium.error.ResetNeeded: if ``reset`` has not been called.
        """
        if self.episode is None:
            raise gymnasium.error.ResetNeeded("call reset before state")
        return np.concatenate(list(self._observed(self.possible_agents).values()))

    def _observed(self, agents: list[str]) -> dict[str, np.ndarray]:
        return {agent: np.array(self._observations[agent], np.float32) for agent in agents}

    def _next_key(self) -> np.ndarray:
        self._words = self._words + np.array([0, 1], np.uint32)
        return self._words
