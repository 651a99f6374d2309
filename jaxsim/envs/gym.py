"""An environment behind Gymnasium's two interfaces."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxsim.envs.environment import Env, EnvState, Task
from jaxsim.envs.tasks import make


def _spaces(env: Env) -> list[gymnasium.spaces.Box]:
    boxes = env.observation_space(), env.action_space()
    return [gymnasium.spaces.Box(box.low, box.high, box.shape, np.float32) for box in boxes]


def _key(rng: np.random.Generator) -> jax.Array:
    return jax.random.key(rng.integers(2**31))


class GymEnv(gymnasium.Env):
    """``env`` is an ``Env``; or a task or its name, with the options of ``make``."""

    def __init__(self, env: Env | Task | str, render_mode: None = None, **options: Any) -> None:
        self.pure = pure = env if isinstance(env, Env) else make(env, **options)
        self.observation_space, self.action_space = _spaces(pure)
        self._carry: tuple[jax.Array, EnvState] | None = None

        def step(key: jax.Array, state: EnvState, action: jax.Array) -> tuple[Any, ...]:
            key, own = jax.random.split(key)
            state, *ends = pure.advance(own, state, action)
            return (key, state), jnp.append(pure.observe(state), jnp.array(ends, float))

        self._reset, self._step = jax.jit(pure.reset), jax.jit(step)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        observation, state = self._reset(_key(self.np_random))
        self._carry = _key(self.np_random), state
        return np.array(observation, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self._carry is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        self._carry, found = self._step(*self._carry, np.asarray(action, np.float32))
        found = np.array(found, np.float32)
        return found[:-3], float(found[-3]), bool(found[-2]), bool(found[-1]), {}


class VectorEnv(gymnasium.vector.VectorEnv):
    """All in one compiled call. An episode that ends is reset within the same step."""

    def __init__(
        self, num_envs: int, env: Env | Task | str, render_mode: None = None, **options: Any
    ) -> None:
        self.pure = pure = env if isinstance(env, Env) else make(env, **options)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space, self.single_action_space = singles = _spaces(pure)
        self.observation_space, self.action_space = (batch_space(x, num_envs) for x in singles)
        self._carry: tuple[jax.Array, EnvState] | None = None

        def step(key: jax.Array, states: EnvState, actions: jax.Array) -> tuple[Any, ...]:
            keys = jax.random.split(key, num_envs + 1)
            observations, states, rewards, _, info = jax.vmap(pure.step)(keys[1:], states, actions)
            ends = (info[name] for name in ("terminated", "truncated", "final_observation"))
            return (keys[0], states), (observations, rewards, *ends)

        self._reset = jax.jit(lambda key: jax.vmap(pure.reset)(jax.random.split(key, num_envs)))
        self._step = jax.jit(step)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        observations, states = self._reset(_key(self.np_random))
        self._carry = _key(self.np_random), states
        return np.array(observations, np.float32), {}

    def step(self, actions: Any) -> tuple[Any, ...]:
        if self._carry is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        self._carry, found = self._step(*self._carry, np.asarray(actions, np.float32))
        observations, rewards, terminated, truncated, last = map(np.array, found)
        info: dict[str, Any] = {}
        if (done := terminated | truncated).any():
            info = {"final_obs": last.astype(np.float32), "_final_obs": done}
            info |= {"final_info": {}, "_final_info": done}
        return observations.astype(np.float32), rewards, terminated, truncated, info
