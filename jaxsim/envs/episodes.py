"""A batch of episodes that Python steps through, behind Gymnasium's interfaces."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.envs.environment import Env, EnvState
from jaxsim.envs.keys import draw_words, key_of
from jaxsim.montecarlo.parts import in_chunks

_RESET_TOGETHER = 64  # episodes; a step seldom ends more


class Episodes:
    """A batch of episodes. Each has its own stream of keys, so it depends only on its own seed.

    The states are one array with a column for each episode, because a call from Python takes some
    microseconds for each array. ``params`` are the task's, or None for their defaults.
    """

    def __init__(self, env: Env, count: int) -> None:
        self._env, self._words = env, draw_words(None, count)
        self._states: Any = None
        self.params: Any = None

    def __getstate__(self) -> dict[str, Any]:
        own = {name: x for name, x in vars(self).items() if name not in ("_compiled", "_layout")}
        return own | {"_states": None if self._states is None else np.array(self._states)}

    def seed(self, seeds: Sequence[int | None]) -> None:
        for index, seed in enumerate(seeds):
            if seed is not None:
                self._words[index] = draw_words(seed, 1)

    def reset(self, chosen: np.ndarray) -> np.ndarray:
        """Reset the ``chosen`` episodes, and return the observations of all episodes."""
        if self._states is None:
            if not chosen.all():
                raise gymnasium.error.ResetNeeded("reset every environment before a reset_mask")
            rows = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self._layout))
            self._states = jnp.zeros((rows, len(chosen)))
            self._observations = np.zeros((len(chosen), len(self._env.task.observations)), "f4")
        indices, keys, (reset, _) = np.flatnonzero(chosen), self._next_keys(chosen), self._compiled
        for chunk in in_chunks(len(indices), min(_RESET_TOGETHER, len(chosen))):
            own = indices[chunk]
            self._states, self._observations[own] = reset(self._states, own, keys[own], self.params)
        return self._observations.copy()

    def advance(self, actions: Any, counted: Any = True) -> list[np.ndarray]:
        """Step every episode. Return the observations, rewards, terminations and truncations."""
        actions = self._checked(actions, self._states is not None)
        (_, advance), keys = self._compiled, self._next_keys(counted)
        self._states, self._observations[:], *rest = advance(
            self._states, keys, actions, self.params
        )
        return [self._observations.copy(), *map(np.array, rest)]

    def close(self) -> None:
        """Release whatever runs outside this process."""

    def _checked(self, actions: Any, has_begun: bool) -> np.ndarray:
        if not has_begun:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if np.isnan(actions := np.asarray(actions, np.float32)).any():
            raise ValueError("an action is NaN")
        return actions

    def _next_keys(self, chosen: Any = True) -> np.ndarray:
        self._words[:, 1] += np.uint32(chosen)
        return self._words.copy()

    @cached_property
    def _layout(self) -> EnvState:
        """The shapes of one episode's state."""
        return jax.eval_shape(lambda: self._env.reset(key_of(self._words[0])))[1]

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        env, (leaves, structure) = self._env, jax.tree.flatten(self._layout)
        ends = list(accumulate(math.prod(leaf.shape) for leaf in leaves))

        def pack(states: EnvState) -> jax.Array:
            rows = [x.astype(float).reshape(len(x), -1).T for x in jax.tree.leaves(states)]
            return lax.concatenate(rows, 0)

        def unpack(states: jax.Array) -> EnvState:
            parts = zip(jnp.split(states, ends[:-1]), leaves, strict=True)
            found = [x.T.reshape(-1, *leaf.shape).astype(leaf.dtype) for x, leaf in parts]
            return jax.tree.unflatten(structure, found)

        def reset(states: jax.Array, indices: Any, words: Any, params: Any) -> tuple[Any, Any]:
            observations, fresh = jax.vmap(env.reset, (0, None))(key_of(words), params)
            return states.at[:, indices].set(pack(fresh)), observations

        def advance(states: jax.Array, words: Any, actions: Any, params: Any) -> tuple[Any, ...]:
            step = jax.vmap(env.advance, (0, 0, 0, None))
            new, *results = step(key_of(words), unpack(states), actions, params)
            return pack(new), jax.vmap(env.observe, (0, None))(new, params), *results

        return jax.jit(reset, donate_argnums=0), jax.jit(advance, donate_argnums=0)
