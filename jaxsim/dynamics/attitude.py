"""The relations between the velocity through the air, the Euler angles, α and β.

A result is NaN if no attitude meets the conditions.
"""

import math

from jaxsim.airframe.wind import wind_axes
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import asin, at_least, atan2, cos, length, sin, sqrt, times, where
from jaxsim.graph.vectors import Axes, Vector


def air_angles(velocity: Vector) -> tuple[Value, Value, Value]:
    """Return the speed, α and β of a velocity in body axes."""
    u, v, w = velocity
    return length(u, v, w), atan2(w, u), atan2(v, length(u, w))


def pitch_for(flight_path: Value, roll: Value, alpha: Value, beta: Value) -> Value:
    """Return the pitch angle that gives this flight-path angle."""
    x, y, z = wind_axes(alpha, beta).x
    below = times(y, sin(roll)) + z * cos(roll)
    return atan2(below, x) + asin(sin(flight_path) / length(x, below))


def path_direction(euler: Vector, alpha: Value, beta: Value) -> Vector:
    """Return the unit vector along the flight path, in north, east and down."""
    return Axes.turned(*euler).compose(wind_axes(alpha, beta).x)


def pitched_to_alpha(euler: Vector, velocity: Vector, alpha: Value) -> Vector:
    """Return the Euler angles that give this α by a change of pitch alone.

    ``velocity`` is in north, east and down. In a bank, β changes too.
    """
    roll, _, heading = euler
    x, y, z = Axes.turned(0.0, 0.0, heading).resolve(velocity * (1.0 / length(*velocity)))
    # The velocity must be normal to the stability z axis. Pitching moves only its x and z parts,
    # which are resolved here across and along that axis.
    axis = Axes.turned(roll, 0.0, 0.0).compose(wind_axes(alpha, 0.0).z)
    along = -(axis.y * y) / length(axis.x, axis.z)
    across = _signed_root(x * x + z * z - along * along, x * axis.z - z * axis.x)
    ahead, below = along * axis.x + across * axis.z, along * axis.z - across * axis.x
    return Vector(roll, _pitch_between(x, z, ahead, below), heading)


def turned_to_angles(euler: Vector, velocity: Vector, alpha: Value, beta: Value) -> Vector:
    """Return the Euler angles that give this α and β by a change of pitch and heading.

    ``velocity`` is in north, east and down.
    """
    north, east, down = velocity * (1.0 / length(*velocity))
    ahead, right, below = path_direction(Vector(euler.x), alpha, beta)
    x = _signed_root(north * north + east * east - right * right, ahead)
    heading = atan2(east, north) - atan2(right, x)
    return Vector(euler.x, _pitch_between(x, down, ahead, below), heading)


def _pitch_between(x: Value, z: Value, ahead: Value, below: Value) -> Value:
    """Return the pitch at which a vector of level parts (x, z) has the parts (ahead, below)."""
    return atan2(x * below - z * ahead, x * ahead + z * below)


def _signed_root(square: Value, sign: Value) -> Value:
    root = sqrt(at_least(square, 1e-30)) * where(sign < 0.0, -1.0, 1.0)
    return where(square < -1e-7, math.nan, root)  # the margin allows for rounding
