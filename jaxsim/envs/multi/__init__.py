"""Environments in which several aircraft fly in one episode."""

from jaxsim.envs.multi.factories import make, parallel_env
from jaxsim.envs.multi.formation_task import formation
from jaxsim.envs.multi.multi_env import MultiEnv, MultiState
from jaxsim.envs.multi.multi_task import MultiTask
from jaxsim.envs.multi.pursuit_task import pursuit

__all__ = ["MultiEnv", "MultiState", "MultiTask", "formation", "make", "parallel_env", "pursuit"]
