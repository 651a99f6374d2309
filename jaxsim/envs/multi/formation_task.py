"""Formation: each wingman holds a station on a leader that flies on its autopilot."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp

from jaxsim.envs.multi.common_roles import (
    OWN_MOTION,
    STICK_AND_THROTTLE,
    beside,
    is_overbanked,
    level_starts,
    on_autopilot,
)
from jaxsim.envs.multi.multi_task import MultiTask
from jaxsim.envs.multi.relative_geometry import norm
from jaxsim.envs.task import Task, Values

Station = tuple[float, float, float]
_LEADER = "leader"
_COLLISION_RANGE, _LOST_RANGE, _SCATTER = 30.0, 1000.0, 50.0  # feet


def formation(
    stations: Mapping[str, Station] | None = None,
    *,
    knots: tuple[float, float] = (85.0, 95.0),
    turn_degrees: float = 45.0,
) -> MultiTask:
    """Make the task in which wingmen hold station on the aircraft ``"leader"``, for 60 s.

    The leader is no agent. Its XML autopilot, which needs the trainer's ``ap/`` properties, holds
    its height and speed and turns to a random heading. A wingman starts up to 50 ft from its
    station along each axis, and moves its aileron, elevator and throttle. At a distance of ``d``
    feet from its station, its reward is ``1 / sqrt(1 + (d / 20)²)``. It leaves the episode at
    1,000 ft from its station, within 30 ft of another aircraft, or at a bank of 80°.

    Args:
        stations: each wingman's station, by name, in feet ahead of, right of and below the leader
            in the leader's path axes. The default is ``{"wingman": (-120, 120, 0)}``.
        knots: the range of the leader's calibrated airspeed.
        turn_degrees: the leader's largest turn.

    Returns:
        The task.

    Raises:
        ValueError: if there is no station, or one is named ``"leader"`` or is not three numbers.
    """
    stations = {"wingman": (-120.0, 120.0, 0.0)} if stations is None else dict(stations)
    if _LEADER in stations or any(jnp.shape(jnp.array(x)) != (3,) for x in stations.values()):
        raise ValueError("give each wingman, but not the leader, a station of three numbers")
    names = (_LEADER, *stations)
    wingmen = {name: _wingman(name, station, names) for name, station in stations.items()}
    return MultiTask(
        roles={_LEADER: on_autopilot(turn_degrees), **wingmen},
        start=partial(_starts, stations, knots),
        place=partial(_places, stations),
    )


def _wingman(name: str, station: Station, names: tuple[str, ...]) -> Task:
    errors = {f"station error {x}": partial(_error, name, station, x, 50.0) for x in "xyz"}
    drift = {f"{_LEADER}:{name}:relative/path-v{axis}-fps": 10.0 for axis in "xyz"}
    return Task(
        observations={**errors, **drift, f"{_LEADER}:attitude/phi-rad": 0.5, **OWN_MOTION},
        actions=STICK_AND_THROTTLE,
        reward=partial(_reward, name, station),
        terminated=partial(_is_out, name, station, names),
    )


def _starts(
    stations: Mapping[str, Station], knots: tuple[float, float], key: jax.Array
) -> dict[str, Values]:
    starts = level_starts((_LEADER, *stations), knots, (_SCATTER, 2.0, 3.0), key)
    for name, (_, _, below) in stations.items():
        starts[name] = {**starts[name], "ic/h-sl-ft": starts[name]["ic/h-sl-ft"] - below}
    return starts


def _places(stations: Mapping[str, Station], key: jax.Array, p: Mapping[str, Values]) -> Values:
    scatter = _SCATTER * jax.random.uniform(key, (len(stations), 2), minval=-1.0)
    return {
        name: beside(p[_LEADER], ahead + moves[0], right + moves[1])
        for (name, (ahead, right, _)), moves in zip(stations.items(), scatter, strict=True)
    }


def _error(name: str, station: Station, axis: str, scale: float, p: Values) -> jax.Array:
    return (p[f"{_LEADER}:{name}:relative/path-{axis}-ft"] - station["xyz".index(axis)]) / scale


def _distance(name: str, station: Station, p: Values) -> jax.Array:
    return norm(*(_error(name, station, axis, 1.0, p) for axis in "xyz"))


def _reward(name: str, station: Station, p: Values) -> jax.Array:
    return jax.lax.rsqrt(1 + (_distance(name, station, p) / 20) ** 2)


def _is_out(name: str, station: Station, names: tuple[str, ...], p: Values) -> jax.Array:
    is_out = is_overbanked(p) | (_distance(name, station, p) > _LOST_RANGE)
    for other in names:
        if other != name:
            is_near = p[f"{other}:relative/range-ft"] < _COLLISION_RANGE
            is_out |= is_near & p[f"{other}:local/active"]
    return is_out | ~p[f"{_LEADER}:local/active"]
