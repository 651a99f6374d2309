"""The point-mass equations, which ``PointMass`` and aircraft share.

The third axis points down here, in both the Earth's frame and the flight-path frame.
"""

from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import cos, sin
from jaxsim.graph.vectors import Axes, Vector


def path_axes(flight_path: Value, heading: Value) -> Axes:
    """Return the flight-path axes: along the air velocity, horizontally right, and below it."""
    return Axes.turned(0.0, flight_path, heading)


def field_acceleration(gravity: Value, flight_path: Value, path: Axes, wind_rate: Vector) -> Vector:
    """Return the acceleration due to gravity and the changing wind, in flight-path axes."""
    return Vector(-sin(flight_path), 0.0, cos(flight_path)) * gravity - path.resolve(wind_rate)


def path_rates(
    along: Value, normal: Value, bank: Value, field: Vector, per_speed: Value, per_cos_path: Value
) -> tuple[Value, Value, Value]:
    """Return the rates of airspeed, flight-path angle and heading.

    ``along`` is (T cos α − D)/m, and ``normal`` is (L + T sin α)/m.
    """
    return (
        along + field.x,
        (normal * cos(bank) - field.z) * per_speed,
        (normal * sin(bank) + field.y) * per_speed * per_cos_path,
    )
