"""Adapters from ``Env`` to Gymnasium's single and vector interfaces."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxsim.envs.builtin_tasks import make
from jaxsim.envs.environment import Env
from jaxsim.envs.episodes import Episodes
from jaxsim.envs.peer_episodes import PeerEpisodes
from jaxsim.envs.task import Task


def _build(env: Env | Task | str, render_mode: None, options: dict[str, Any]) -> Env:
    if render_mode is not None:
        raise ValueError(f"render_mode is {render_mode!r}, but these environments can't render")
    if not isinstance(env, Env):
        return make(env, **options)
    if options:
        raise TypeError(f"env is already an Env, so it can't take {', '.join(options)}")
    return env


def _episodes(backend: str, env: Env, count: int) -> Episodes:
    if backend not in ("jaxsim", "jsbsim"):
        raise ValueError(f'backend is {backend!r}; expected "jaxsim" or "jsbsim"')
    return (Episodes if backend == "jaxsim" else PeerEpisodes)(env, count)


def _spaces(env: Env) -> list[gymnasium.spaces.Box]:
    boxes = env.observation_space(), env.action_space()
    return [gymnasium.spaces.Box(box.low, box.high, box.shape, np.float32) for box in boxes]


def _take_options(episodes: Episodes, options: dict | None, *known: str) -> None:
    if unknown := [repr(name) for name in options or () if name not in ("params", *known)]:
        raise ValueError(f"reset has no option {', '.join(unknown)}")
    episodes.params = (options or {}).get("params", episodes.params)


class GymEnv(gymnasium.Env):
    """One environment with Gymnasium's interface, as ``gymnasium.make`` returns it.

    Args:
        env: an ``Env``, a ``Task``, or the name of a built-in task.
        render_mode: None, as nothing is rendered.
        backend: ``"jsbsim"`` flies the same episodes in JSBSim, to check a policy.
        **options: ``aircraft`` and the other keywords of ``make``, unless ``env`` is an ``Env``.

    Attributes:
        pure: the underlying ``Env``.
        observation_space: a float32 ``Box`` from −10 to 10.
        action_space: a float32 ``Box`` from −1 to 1.

    Raises:
        TypeError: if options are given with an ``Env``.
        ValueError: if ``render_mode`` is not None.
    """

    def __init__(
        self,
        env: Env | Task | str,
        render_mode: None = None,
        *,
        backend: str = "jaxsim",
        **options: Any,
    ) -> None:
        self.pure = _build(env, render_mode, options)
        self.observation_space, self.action_space = _spaces(self.pure)
        self._episodes = _episodes(backend, self.pure, 1)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        """Begin an episode.

        Args:
            seed: the seed of this episode and those after it. None continues the random stream.
            options: it may hold ``params``, values for the task's, which then stay in force.

        Returns:
            The first observation, and an empty ``info``.

        Raises:
            ValueError: if an option is unknown.
        """
        _take_options(self._episodes, options)
        super().reset(seed=seed)
        self._episodes.seed([seed])
        return self._episodes.reset(np.ones(1, bool))[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Take one step.

        Args:
            action: a value for each of the task's actions, which is clipped to ±1.

        Returns:
            ``(observation, reward, terminated, truncated, info)``, where ``info`` is empty.

        Raises:
            ValueError: if ``action`` holds NaN or has the wrong shape.
            gymnasium.error.ResetNeeded: if ``reset`` has not been called.
        """
        observation, reward, terminated, truncated = self._episodes.advance([action])
        return observation[0], reward.item(), terminated.item(), truncated.item(), {}

    def close(self) -> None:
        """End any JSBSim process."""
        self._episodes.close()


class VectorEnv(gymnasium.vector.VectorEnv):
    """A batch of environments that step in one compiled call, from ``gymnasium.make_vec``.

    Args:
        num_envs: the number of environments.
        env: an ``Env``, a ``Task``, or the name of a built-in task.
        render_mode: None, as nothing is rendered.
        autoreset_mode: when an episode that ends is reset. The default is within the same step.
        backend: ``"jsbsim"`` flies the same episodes in JSBSim, to check a policy.
        **options: ``aircraft`` and the other keywords of ``make``, unless ``env`` is an ``Env``.

    Attributes:
        pure: the underlying ``Env``.

    Raises:
        TypeError: if options are given with an ``Env``.
        ValueError: if ``render_mode`` is not None, or ``autoreset_mode`` is unknown.
    """

    def __init__(
        self,
        num_envs: int,
        env: Env | Task | str,
        render_mode: None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        *,
        backend: str = "jaxsim",
        **options: Any,
    ) -> None:
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.pure = _build(env, render_mode, options)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = singles = _spaces(self.pure)
        self.observation_space, self.action_space = (batch_space(x, num_envs) for x in singles)
        self._episodes = _episodes(backend, self.pure, num_envs)
        self._has_ended = np.zeros(num_envs, bool)

    def close_extras(self, **_: Any) -> None:
        """End any JSBSim processes."""
        self._episodes.close()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        """Begin a new episode in every environment, or in some of them.

        Args:
            seed: a seed or None for each environment, or one integer. As in Gymnasium, an integer
                gives each environment that seed plus its index.
            options: it may hold ``reset_mask``, a boolean for each environment to be reset or not,
                and ``params``, values for the task's, which then hold in every environment.

        Returns:
            The observations of all the environments, and an empty ``info``.

        Raises:
            ValueError: if an option is unknown, or the seeds or the mask don't match ``num_envs``.
            gymnasium.error.ResetNeeded: if the first reset leaves out an environment.
        """
        _take_options(self._episodes, options, "reset_mask")
        count = self.num_envs
        chosen = np.asarray((options or {}).get("reset_mask", np.ones(count, bool)))
        if chosen.shape != (count,) or chosen.dtype != bool:
            raise ValueError(f"reset_mask must hold {count} booleans, one for each environment")
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + count)
        if seed is not None:
            if len(seed) != count:
                raise ValueError(f"there are {len(seed)} seeds for {count} environments")
            self._episodes.seed([x if use else None for x, use in zip(seed, chosen, strict=True)])
        self._has_ended &= ~chosen
        return self._episodes.reset(chosen), {}

    def step(self, actions: Any) -> tuple[Any, ...]:
        """Take one step in every environment.

        Args:
            actions: an array with a row for each environment, which is clipped to ±1.

        Returns:
            ``(observations, rewards, terminated, truncated, info)``. If episodes are reset within
            this step, ``info["final_obs"]`` holds the observations from before the reset, and
            ``info["_final_obs"]`` says which episodes ended.

        Raises:
            ValueError: if ``actions`` holds NaN or has the wrong shape.
            gymnasium.error.ResetNeeded: if ``reset`` has not been called, or an episode has ended
                and automatic resets are disabled.
        """
        ended = self._has_ended
        if self.autoreset_mode == AutoresetMode.DISABLED and ended.any():
            raise gymnasium.error.ResetNeeded(
                f"the episodes {np.flatnonzero(ended).tolist()} have ended; give reset a reset_mask"
            )
        observations, rewards, terminated, truncated = self._episodes.advance(actions, ~ended)
        if ended.any():  # this step resets them, and their actions are ignored
            observations = self._episodes.reset(ended)
            rewards[ended], terminated[ended], truncated[ended] = 0.0, False, False
        done, info = terminated | truncated, dict[str, Any]()
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            self._has_ended = done
        elif done.any():
            info = {"final_obs": observations, "_final_obs": done}
            info |= {"final_info": {}, "_final_info": done}
            observations = self._episodes.reset(done)
        return observations, rewards, terminated, truncated, info
