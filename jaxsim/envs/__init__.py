"""Environments for reinforcement learning. Importing this registers them with Gymnasium."""

from importlib.util import find_spec

from jaxsim.envs.builtin_tasks import TASKS, make
from jaxsim.envs.environment import Env, EnvState
from jaxsim.envs.task import Task

__all__ = ["TASKS", "Env", "EnvState", "Task", "make"]

if find_spec("gymnasium"):
    import gymnasium

    for _name in TASKS:
        gymnasium.register(
            f"jaxsim/{_name}-v0",
            entry_point="jaxsim.envs.gym:GymEnv",
            vector_entry_point="jaxsim.envs.gym:VectorEnv",
            kwargs={"env": _name},
        )
