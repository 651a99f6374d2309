"""``angle``, ``waypoint_heading`` and ``waypoint_distance``."""

import math

from jaxsim.controls.execution import Execution
from jaxsim.core.earth import geodesic
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import acos, atan2, clamp, cos, in_float32, sin, where, without_gradient
from jaxsim.parsers.components import Angle, Bearing, WaypointComponent

_RADIANS_PER_DEGREE = 0.017453293  # as JSBSim rounds it here


def angle(rule: Angle, run: Execution) -> Value:
    """Return the signed angle from the source to the target.

    JSBSim uses an arccosine, which has no derivative at an angle of zero and, in float32, no
    precision near it. So ``atan2`` gives the gradient, and in float32 the value too.
    """
    s, t = _radians(rule.source, run), _radians(rule.target, run)
    turn = atan2(sin(t - s), cos(t - s))
    size = acos(clamp(cos(s) * cos(t) + sin(s) * sin(t), -1.0, 1.0))
    rounded = without_gradient(where(turn < 0.0, -size, size)) + (turn - without_gradient(turn))
    return where(in_float32(), turn, rounded) * rule.scale


def waypoint(rule: WaypointComponent, run: Execution) -> Value:
    source, target = (
        (_radians(latitude, run), _radians(longitude, run))
        for latitude, longitude in (rule.source, rule.target)
    )
    length, azimuth = geodesic(source, target)
    is_off_earth = (abs(source[0]) > math.pi / 2) | (abs(target[0]) > math.pi / 2)
    return where(is_off_earth, math.nan, (azimuth if rule.gives_heading else length) * rule.scale)


def _radians(bearing: Bearing, run: Execution) -> Value:
    return run[bearing.ref] * (_RADIANS_PER_DEGREE if bearing.in_degrees else 1.0)
