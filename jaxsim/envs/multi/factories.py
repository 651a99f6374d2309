"""Makes environments of several aircraft from names."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from jaxsim import Aircraft, Case, ModelError, load
from jaxsim.envs.multi.formation_task import formation
from jaxsim.envs.multi.multi_env import MultiEnv
from jaxsim.envs.multi.multi_task import MultiTask
from jaxsim.envs.multi.pursuit_task import pursuit

if TYPE_CHECKING:
    from jaxsim.envs.multi.zoo import ParallelEnv

Given = Aircraft | Case | str
_TASKS: dict[str, Any] = {"Formation": formation, "Pursuit": pursuit}


def make(
    task: str | MultiTask, aircraft: Given | Mapping[str, Given] = "trainer", **options: Any
) -> MultiEnv:
    """Make a pure environment of several aircraft.

    Args:
        task: a ``MultiTask``, ``"Formation"`` or ``"Pursuit"``.
        aircraft: an aircraft, a name or path for ``jaxsim.load``, or a ``Case``. Give one for every
            role, or a mapping with one for each.
        **options: the keywords of ``MultiEnv``: ``repeat``, ``starts``, ``seed``, ``engine`` and
            ``record``.

    Returns:
        The environment.

    Raises:
        ModelError: if the task, an aircraft or a property is unknown, or too many of the starts
            can't be flown.
        ValueError: if the aircraft don't match the roles, or an option is out of range.

    Example:
        >>> import jax
        >>> from jaxsim.envs import multi
        >>> env = multi.make("Pursuit", starts=4)
        >>> observations, state = env.reset(jax.random.key(0))
        >>> env.agents, observations["evader"].shape
        (['pursuer', 'evader'], (13,))
        >>> bool(env.view(state, "pursuer")["evader:relative/range-ft"] > 600)
        True
    """
    if isinstance(task, str):
        if task not in _TASKS:
            raise ModelError(f"there is no task {task}; the tasks are {', '.join(_TASKS)}")
        return make(_TASKS[task](), aircraft, **options)
    given = aircraft if isinstance(aircraft, Mapping) else dict.fromkeys(task.roles, aircraft)
    loaded = cache(load)  # aircraft of one type then share what has been traced
    fleet = {n: x if isinstance(x, Aircraft | Case) else loaded(x) for n, x in given.items()}
    return MultiEnv(fleet, task, **options)


def parallel_env(
    env: MultiEnv | MultiTask | str,
    aircraft: Given | Mapping[str, Given] | None = None,
    **options: Any,
) -> "ParallelEnv":
    """Make an environment with PettingZoo's parallel interface. This needs pettingzoo.

    Args:
        env: a ``MultiEnv``, a ``MultiTask``, ``"Formation"`` or ``"Pursuit"``.
        aircraft: as for ``make``, unless ``env`` is a ``MultiEnv``.
        **options: the other keywords of ``make``, unless ``env`` is a ``MultiEnv``.

    Returns:
        A ``pettingzoo.ParallelEnv``. Its ``pure`` is the ``MultiEnv``, and its ``episode`` is the
        present ``MultiState``.

    Raises:
        ModuleNotFoundError: if pettingzoo is not installed.
        TypeError: if options are given with a ``MultiEnv``.
    """
    from jaxsim.envs.multi.zoo import ParallelEnv

    options |= {} if aircraft is None else {"aircraft": aircraft}
    if isinstance(env, MultiEnv) and options:
        raise TypeError(f"env is already a MultiEnv, so it can't take {', '.join(options)}")
    return ParallelEnv(env if isinstance(env, MultiEnv) else make(env, **options))
