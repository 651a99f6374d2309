"""The built-in tasks. Each reward is near 1 on target, and near 0 far from it."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim import Aircraft, ModelError, load
from jaxsim.envs.environment import Env
from jaxsim.envs.manoeuvres import landing, upset_recovery
from jaxsim.envs.task import Task, Values, closeness, with_defaults
from jaxsim.montecarlo import Dispersions, Uniform
from jaxsim.parsers.errors import suggest
from jaxsim.simulation.case import Case

_HEIGHT, _HEADING = "position/h-sl-ft", "attitude/psi-deg"
_POSITION = ("position/from-start-neu-n-ft", "position/from-start-neu-e-ft")
_ARRIVAL_RADIUS = 200.0  # feet
_TRAINER_START = Dispersions(
    {
        "ic/h-sl-ft": Uniform(3000, 6000),
        "ic/vc-kts": Uniform(80, 105),
        "ic/psi-true-deg": Uniform(0, 360),
        "inertia/empty-weight-offset-lbs": Uniform(0, 100),
    }
)


def _targets(feet: float, degrees: float, key: jax.Array, p: Values) -> Values:
    climb, turn = jax.random.uniform(key, (2,), minval=-1.0)
    return {"height": p[_HEIGHT] + feet * climb, "heading": p[_HEADING] + degrees * turn}


def _height_error(p: Values) -> jax.Array:
    return (p["height"] - p[_HEIGHT]) / 100


def _heading_error(p: Values, heading: Any = None) -> jax.Array:
    return (((p["heading"] if heading is None else heading) - p[_HEADING] + 180) % 360 - 180) / 30


def _waypoint(key: jax.Array, p: Values) -> Values:
    away, turn = jax.random.uniform(key, (2,))
    bearing = jnp.radians(p[_HEADING] + 240 * (turn - 0.5))
    distance = 3000 + 3000 * away
    return {
        "height": p[_HEIGHT],
        "north": distance * jnp.cos(bearing),
        "east": distance * jnp.sin(bearing),
    }


def _distance(p: Values) -> jax.Array:
    return jnp.hypot(p["north"] - p[_POSITION[0]], p["east"] - p[_POSITION[1]])


def _bearing_error(p: Values) -> jax.Array:
    return _heading_error(
        p, jnp.degrees(jnp.arctan2(p["east"] - p[_POSITION[1]], p["north"] - p[_POSITION[0]]))
    )


# These are named functions, because a task with a lambda can't be pickled.
def _holding_reward(p: Values) -> jax.Array:
    return closeness(_heading_error(p), _height_error(p))


def _is_lost(p: Values) -> jax.Array:
    return (abs(p["attitude/phi-rad"]) > 1.4) | (abs(_height_error(p)) > 10)


def _scaled_distance(p: Values) -> jax.Array:
    return _distance(p) / 3000


def _waypoint_reward(p: Values) -> jax.Array:
    """Return the reward. The bonus for arriving exceeds that of all the steps it cuts short."""
    return closeness(_bearing_error(p), _height_error(p)) + 900 * (_distance(p) < _ARRIVAL_RADIUS)


def _is_lost_or_arrived(p: Values) -> jax.Array:
    return _is_lost(p) | (_distance(p) < _ARRIVAL_RADIUS)


_MOTION: dict[str, Any] = {
    "height error": _height_error,
    "velocities/h-dot-fps": 10.0,
    "velocities/vc-kts": 100.0,
    "attitude/theta-rad": 0.2,
    "attitude/phi-rad": 0.5,
    "velocities/p-rad_sec": 0.5,
    "velocities/q-rad_sec": 0.2,
}
_HOLD = Task(
    observations={"heading error": _heading_error, **_MOTION},
    actions={"fcs/aileron-cmd-norm": (-0.5, 0.5), "fcs/elevator-cmd-norm": (-0.25, 0.25)},
    reward=_holding_reward,
    start=_TRAINER_START,
    terminated=_is_lost,
)
_FOR_ANY_AIRCRAFT = {"UpsetRecovery": upset_recovery, "Landing": landing}
#: The built-in tasks by name.
TASKS = {
    "HeadingHold": replace(_HOLD, targets=partial(_targets, 0.0, 90.0)),
    "AltitudeHold": replace(_HOLD, targets=partial(_targets, 300.0, 0.0)),
    "Waypoint": replace(
        _HOLD,
        observations={
            "bearing error": _bearing_error,
            "distance": _scaled_distance,
            **_MOTION,
        },
        reward=_waypoint_reward,
        targets=_waypoint,
        terminated=_is_lost_or_arrived,
        seconds=90.0,
    ),
    **{name: suited() for name, suited in _FOR_ANY_AIRCRAFT.items()},
}


def make(
    task: str | Task,
    aircraft: Aircraft | Case | str = "trainer",
    *,
    params: Values | None = None,
    **options: Any,
) -> Env:
    """Make an environment from a task and an aircraft.

    Args:
        task: a ``Task``, or the name of one in ``TASKS``: ``"HeadingHold"``, ``"AltitudeHold"``,
            ``"Waypoint"``, ``"UpsetRecovery"`` or ``"Landing"``. The speeds of the last two then
            follow the aircraft's wing loading.
        aircraft: an aircraft, a name or path for ``jaxsim.load``, or a ``Case``. A case also gives
            the starts, the episode's length, and its params, inputs, controller and back end. Its
            cost, key and records are ignored. ``Env`` has the details.
        params: new defaults for any of the task's ``params``.
        **options: the keywords of ``Env``: ``repeat``, ``starts``, ``seed`` and ``engine``.

    Returns:
        The environment.

    Raises:
        ModelError: if the task, the aircraft or a property is unknown, or too many of the starts
            can't be flown.
        ValueError: if the task has no start, or an option is out of range.

    Example:
        >>> import jax
        >>> import jaxsim.envs
        >>> env = jaxsim.envs.make("HeadingHold", "trainer", starts=4)
        >>> key = jax.random.key(0)
        >>> observation, state = env.reset(key)
        >>> observation, state, reward, done, info = env.step(key, state, jax.numpy.zeros(2))
        >>> observation.shape, int(state.steps), bool(done)
        ((8,), 1, False)
    """
    if isinstance(task, str) and task not in TASKS:
        raise ModelError(f"there is no task {task}{suggest(task, TASKS)}")
    aircraft = aircraft if isinstance(aircraft, Aircraft | Case) else load(aircraft)
    if isinstance(task, str):
        flown = aircraft.aircraft if isinstance(aircraft, Case) else aircraft
        task = _FOR_ANY_AIRCRAFT[task](flown) if task in _FOR_ANY_AIRCRAFT else TASKS[task]
    return Env(aircraft, replace(task, params=with_defaults(task, params)), **options)
