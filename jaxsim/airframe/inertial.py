"""Earth-centred (ECI and ECEF) properties. Few models read them, so they are computed on demand."""

import math
from collections.abc import Callable
from functools import partial

from jaxsim.airframe.constants import DEGREES_PER_RADIAN
from jaxsim.airframe.motion import TERRAIN
from jaxsim.core.earth import GRAVITATIONAL_PARAMETER, ROTATION_RATE, meridian_place
from jaxsim.core.frame import Frame
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import atan2, length, sqrt, where, wrap_angle
from jaxsim.graph.vectors import NED, Axes, Vector

EARTH_ANGLE = "position/epa-rad"
_ORBITAL_ELEMENTS = (
    *("specific-angular-momentum-ft2_sec", "inclination-deg", "right-ascension-deg"),
    *("eccentricity", "argument-of-perigee-deg", "true-anomaly-deg"),
    *("apoapsis-radius-ft", "periapsis-radius-ft", "period-sec"),
)


def local_axes(frame: Frame, is_inertial: bool = True) -> Axes:
    """Return the north, east and down axes, in the inertial or the Earth-fixed frame."""
    longitude = frame["position/long-gc-rad"] + (frame[EARTH_ANGLE] if is_inertial else 0.0)
    return Axes.turned(0.0, -math.pi / 2 - frame["position/lat-geod-rad"], longitude)


def _meridian_coordinates(frame: Frame) -> tuple[Value, Value]:
    return meridian_place(frame["position/lat-geod-rad"], frame["position/geod-alt-ft"])


def _position(frame: Frame, is_inertial: bool) -> Vector:
    (out, up), east = _meridian_coordinates(frame), local_axes(frame, is_inertial).y
    return Vector(out * east.y, -(out * east.x), up)


def _velocity(frame: Frame, is_inertial: bool) -> Vector:
    spin = Vector(y=_meridian_coordinates(frame)[0] * ROTATION_RATE if is_inertial else 0.0)
    return local_axes(frame, is_inertial).compose(frame.vector("velocities/v-{}-fps", NED) + spin)


def _orbit(frame: Frame) -> dict[str, Value]:
    """Return the osculating orbit's elements, by their names under ``orbital/``."""
    position, velocity = _position(frame, True), _velocity(frame, True)
    momentum, outward = position.cross(velocity), position * (1.0 / length(*position))
    node, normal = Vector(-momentum.y, momentum.x), momentum * (1.0 / length(*momentum))
    perigee = velocity.cross(momentum) * (1 / GRAVITATIONAL_PARAMETER) - outward
    eccentricity = length(*perigee)
    semi_latus = momentum.dot(momentum * (1 / GRAVITATIONAL_PARAMETER))
    axis = semi_latus / (1.0 - eccentricity * eccentricity)
    period = 2 * math.pi * axis * sqrt(abs(axis) / GRAVITATIONAL_PARAMETER)

    def degrees_between(a: Vector, b: Vector) -> Value:
        return wrap_angle(atan2(normal.dot(a.cross(b)), a.dot(b))) * DEGREES_PER_RADIAN

    return {
        "specific-angular-momentum-ft2_sec": length(*momentum),
        "inclination-deg": atan2(length(*node), momentum.z) * DEGREES_PER_RADIAN,
        "right-ascension-deg": atan2(node.y, node.x) * DEGREES_PER_RADIAN,
        "eccentricity": eccentricity,
        "argument-of-perigee-deg": degrees_between(node * (1.0 / length(*node)), perigee),
        "true-anomaly-deg": degrees_between(perigee, outward),
        "apoapsis-radius-ft": semi_latus / (1.0 - eccentricity),
        "periapsis-radius-ft": semi_latus / (1.0 + eccentricity),
        "period-sec": where(eccentricity < 1.0, period, 0.0),
    }


def _element(name: str, frame: Frame) -> Value:
    return _orbit(frame)[name]


def _terrain_radius(frame: Frame) -> Value:
    return length(*meridian_place(frame["position/lat-geod-rad"], frame[TERRAIN]))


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
    "position/radius-to-vehicle-ft": lambda frame: length(*_meridian_coordinates(frame)),
    "inertial/sea-level-radius_ft": lambda f: (
        length(*_meridian_coordinates(f)) - f["position/h-sl-ft"]
    ),
    "velocities/eci-velocity-mag-fps": lambda frame: length(*_velocity(frame, True)),
    "metrics/terrain-radius": _terrain_radius,
    **{f"orbital/{name}": partial(_element, name) for name in _ORBITAL_ELEMENTS},
}
