"""The conversion of an ``<initialize>`` file to initial conditions.

JSBSim applies the file's values one at a time, and each can change those before it.
"""

import math
from collections.abc import Mapping

from jaxsim.airframe.constants import DEGREES_PER_RADIAN
from jaxsim.airframe.wind import WIND, wind_axes
from jaxsim.core.frame import Frame
from jaxsim.dynamics.initial_conditions import (
    CLIMBS,
    RATES,
    SPEEDS,
    VELOCITY,
    air_angles,
    pitch_for,
    read_conditions,
)
from jaxsim.graph.ops import asin, atan, atan2, cos, length, sin, tan
from jaxsim.graph.vectors import NED, Axes, Vector
from jaxsim.parsers.errors import ModelError

_EULER = ("ic/phi-rad", "ic/theta-rad", "ic/psi-true-rad")
_ALPHA, _BETA = "ic/alpha-deg", "ic/beta-deg"
_LOCAL_VELOCITY = tuple(f"ic/v{axis}-fps" for axis in "ned")


def file_conditions(written: Mapping[str, float], frame: Frame, crabs: bool) -> dict[str, float]:
    """Return the file's start as a consistent set of conditions, whose order doesn't matter.

    If ``crabs`` is true, the nose turns into the wind. Otherwise a crosswind causes sideslip.
    """
    roll, pitch, heading = (written.get(name, 0.0) for name in _EULER)
    body = Axes.turned(roll, pitch, heading)
    local = body.compose(Vector(*(written.get(name, 0.0) for name in VELOCITY)))
    local = Vector(*map(written.get, _LOCAL_VELOCITY, local))
    speed, alpha, beta = air_angles(body.resolve(local)) if any(local) else (0.0, 0.0, 0.0)
    derived = (*_EULER, _ALPHA, _BETA, *VELOCITY, *_LOCAL_VELOCITY, *CLIMBS)
    found = {name: value for name, value in written.items() if name not in derived}
    if found.keys().isdisjoint(SPEEDS):
        found["ic/vt-fps"] = speed
    climb = {name: written[name] for name in CLIMBS if name in written}
    start = read_conditions(found | climb, frame)

    # The flight path is set first. A given climb, α or β then rotates the body relative to it.
    if start.airspeed and (climb or written.keys() & {_ALPHA, _BETA}):
        path = _path(roll, pitch, alpha, beta)
        gamma, drift = start.flight_path if climb else asin(-path.z), atan2(path.y, path.x)
        alpha = written[_ALPHA] / DEGREES_PER_RADIAN if _ALPHA in written else alpha
        aside = sin(drift) * cos(gamma) / (cos(roll) * length(1.0, sin(alpha) * tan(roll)))
        beta = atan(sin(alpha) * tan(roll)) + asin(aside)  # this β preserves the heading
        beta = written[_BETA] / DEGREES_PER_RADIAN if _BETA in written else beta
        pitch, heading = _attitude_along(gamma, heading + drift, roll, alpha, beta)
        if math.isnan(heading):
            raise ModelError("no flight has this speed, climb and attitude together")

    # The wind is applied last, and leaves the velocity over the ground unchanged.
    if any(wind := Vector(*(written.get(WIND.format(axis), 0.0) for axis in NED))):
        body = Axes.turned(roll, pitch, heading)
        air = body.compose(wind_axes(alpha, beta).x) * start.airspeed - wind
        speed, *angles = air_angles(body.resolve(air))
        if crabs:
            course = asin(-air.z / speed), atan2(air.y, air.x)
            pitch, heading = _attitude_along(*course, roll, alpha, beta)
        else:
            alpha, beta = angles
        found = {n: x for n, x in found.items() if n not in SPEEDS} | {"ic/vt-fps": speed}
    found |= dict(zip(_EULER, (roll, pitch, heading), strict=True))
    found |= {_ALPHA: alpha * DEGREES_PER_RADIAN, _BETA: beta * DEGREES_PER_RADIAN}
    # Files often list zeros, which are dropped because any given bank would ask trim for a turn.
    optional = (_EULER[0], _BETA, *RATES)
    return {name: float(x) for name, x in found.items() if abs(x) > 1e-12 or name not in optional}


def _attitude_along(
    gamma: float, course: float, roll: float, alpha: float, beta: float
) -> tuple[float, float]:
    """Return the pitch and heading that give this flight-path angle and course."""
    path = _path(roll, pitch := pitch_for(gamma, roll, alpha, beta), alpha, beta)
    return pitch, course - atan2(path.y, path.x)


def _path(roll: float, pitch: float, alpha: float, beta: float) -> Vector:
    return Axes.turned(roll, pitch, 0.0).compose(wind_axes(alpha, beta).x)
