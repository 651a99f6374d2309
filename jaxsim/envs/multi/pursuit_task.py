"""Pursuit: one aircraft tries to catch another, which has less power."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.envs.multi.common_roles import (
    HEIGHT,
    OWN_MOTION,
    SPEED,
    STICK_AND_THROTTLE,
    beside,
    is_overbanked,
    level_starts,
    on_autopilot,
)
from jaxsim.envs.multi.multi_task import MultiTask
from jaxsim.envs.task import Task, Values

_PURSUER, _EVADER = "pursuer", "evader"
_CAPTURE_RANGE, _HEIGHT_BAND = 150.0, 1000.0  # feet
_PRIZE = 900.0  # at the default step, this is as much as all of an episode's other rewards


def pursuit(*, knots: tuple[float, float] = (80.0, 90.0), evades: bool = True) -> MultiTask:
    """Make the task in which ``"pursuer"`` has 90 s to come within 150 ft of ``"evader"``.

    The pursuer starts 600 to 1,200 ft behind, and up to 400 ft to one side. Both move their
    aileron, elevator and throttle, but the evader's throttle opens only to 70 %. At a range of
    ``r`` feet the pursuer's reward is ``1 / (1 + (r / 500)²)``, and the evader's is 1 minus that.
    A capture ends the episode, and adds 900 to the pursuer's reward. An aircraft that stops, banks
    80°, or is 1,000 ft from the evader's first height forfeits, and the other gets the 900.

    Args:
        knots: the range of the evader's first calibrated airspeed.
        evades: whether the evader is an agent. Otherwise its XML autopilot, which needs the
            trainer's ``ap/`` properties, holds its height and speed and turns by up to 90°.

    Returns:
        The task.
    """
    throttled = STICK_AND_THROTTLE | {"fcs/throttle-cmd-norm": (0.0, 0.7)}
    evader = _player(_PURSUER, throttled, _evaders_reward) if evades else on_autopilot(90.0)
    return MultiTask(
        roles={_PURSUER: _player(_EVADER, STICK_AND_THROTTLE, _pursuers_reward), _EVADER: evader},
        start=partial(level_starts, (_EVADER, _PURSUER), knots, (100.0, 2.0, 20.0)),
        place=_places,
        seconds=90.0,
    )


def _player(rival: str, actions: Values, reward: Any) -> Task:
    return Task(
        observations={
            **{f"{rival}:relative/path-{axis}-ft": 500.0 for axis in "xyz"},
            **{f"{rival}:relative/path-v{axis}-fps": 50.0 for axis in "xyz"},
            "height error": _height_error,
            "velocities/h-dot-fps": 10.0,
            SPEED: 100.0,
            **OWN_MOTION,
        },
        actions=actions,
        reward=reward,
        targets=_arena,
        terminated=_is_over,
    )


def _places(key: jax.Array, p: Mapping[str, Values]) -> Values:
    along, across = jax.random.uniform(key, (2,), minval=-1.0)
    return {_PURSUER: beside(p[_EVADER], 300 * along - 900, 400 * across)}


def _arena(key: jax.Array, p: Values) -> Values:
    return {"height": p[f"{_EVADER}:{HEIGHT}"]}


def _height_error(p: Values) -> jax.Array:
    return (p["height"] - p[HEIGHT]) / _HEIGHT_BAND


def _range(p: Values) -> jax.Array:
    return p[f"{_PURSUER}:{_EVADER}:relative/range-ft"]


def _has_forfeited(p: Values, name: str) -> jax.Array:
    """Judge either aircraft from either's ``p``, so that both end in the same step."""
    own = {x: p[f"{name}:{x}"] for x in (HEIGHT, "attitude/phi-rad")} | {"height": p["height"]}
    return is_overbanked(own) | (abs(_height_error(own)) > 1) | ~p[f"{name}:local/active"]


def _is_over(p: Values) -> jax.Array:
    return (_range(p) < _CAPTURE_RANGE) | _has_forfeited(p, _PURSUER) | _has_forfeited(p, _EVADER)


def _closeness(p: Values) -> jax.Array:
    return 1 / (1 + (_range(p) / 500) ** 2)


def _pursuers_reward(p: Values) -> jax.Array:
    has_won = (_range(p) < _CAPTURE_RANGE) | _has_forfeited(p, _EVADER)
    return _closeness(p) + jnp.where(has_won & ~_has_forfeited(p, _PURSUER), _PRIZE, 0.0)


def _evaders_reward(p: Values) -> jax.Array:
    has_won = _has_forfeited(p, _PURSUER) & ~_has_forfeited(p, _EVADER)
    return 1 - _closeness(p) + jnp.where(has_won, _PRIZE, 0.0)
