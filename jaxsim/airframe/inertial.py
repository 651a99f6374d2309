"""Earth-centred (ECI and ECEF) properties. Few models read them, so they are computed on demand."""

import math
from collections.abc import Callable
from functools import partial

from jaxsim.core.clock import TIME
from jaxsim.core.earth import GRAVITATIONAL_PARAMETER, ROTATION_RATE, meridian_place
from jaxsim.core.frame import Frame
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, length, sqrt
from jaxsim.graph.vectors import NED, Axes, Vector


def local_axes(frame: Frame, is_inertial: bool = True) -> Axes:
    """Return the north, east and down axes, in the inertial or the Earth-fixed frame."""
    longitude = frame["position/long-gc-rad"] + (_earth_angle(frame) if is_inertial else 0.0)
    return Axes.turned(0.0, -math.pi / 2 - frame["position/lat-geod-rad"], longitude)


def _earth_angle(frame: Frame) -> Value:
    return frame[TIME] * ROTATION_RATE


def _meridian_coordinates(frame: Frame) -> tuple[Value, Value]:
    return meridian_place(frame["position/lat-geod-rad"], frame["position/geod-alt-ft"])


def _position(frame: Frame, is_inertial: bool) -> Vector:
    (out, up), east = _meridian_coordinates(frame), local_axes(frame, is_inertial).y
    return Vector(out * east.y, -(out * east.x), up)


def _velocity(frame: Frame, is_inertial: bool) -> Vector:
    spin = Vector(y=_meridian_coordinates(frame)[0] * ROTATION_RATE if is_inertial else 0.0)
    return local_axes(frame, is_inertial).compose(frame.vector("velocities/v-{}-fps", NED) + spin)


def _apsis(side: float, frame: Frame) -> Value:
    """Return the orbit's apoapsis radius if ``side`` is 1, or its periapsis radius if it is -1."""
    position, velocity = _position(frame, True), _velocity(frame, True)
    momentum = position.cross(velocity) * GRAVITATIONAL_PARAMETER**-0.5
    semi_latus = momentum.dot(momentum)
    inverse_axis = 2.0 / length(*position) - velocity.dot(velocity) / GRAVITATIONAL_PARAMETER
    return (1.0 + side * sqrt(at_least(1.0 - semi_latus * inverse_axis, 1e-30))) / inverse_axis


def _component(
    vector: Callable[[Frame, bool], Vector], kind: str, axis: str, frame: Frame
) -> Value:
    return getattr(vector(frame, kind == "eci"), axis)


PROPERTIES: dict[str, Callable[[Frame], Value]] = {
    **{
        pattern.format(kind, axis): partial(_component, vector, kind, axis)
        for pattern, vector in (
            ("position/{}-{}-ft", _position),
            ("velocities/{}-{}-fps", _velocity),
        )
        for kind in ("eci", "ecef")
        for axis in "xyz"
    },
    "position/epa-rad": _earth_angle,
    "position/radius-to-vehicle-ft": lambda frame: length(*_meridian_coordinates(frame)),
    "inertial/sea-level-radius_ft": lambda f: (
        length(*_meridian_coordinates(f)) - f["position/h-sl-ft"]
    ),
    "velocities/eci-velocity-mag-fps": lambda frame: length(*_velocity(frame, True)),
    "orbital/apoapsis-radius-ft": partial(_apsis, 1.0),
    "orbital/periapsis-radius-ft": partial(_apsis, -1.0),
}
