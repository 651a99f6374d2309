"""The rigid body in Earth-centred inertial coordinates, with each of JSBSim's integrators.

Scripts fly on it. It needs float64, and in return it has no limits: it can orbit, and cross a pole.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from jaxsim.airframe.inertial import EARTH_ANGLE
from jaxsim.airframe.motion import (
    ORIGIN_LATITUDE,
    ORIGIN_LONGITUDE,
    TERRAIN,
    GeodeticPosition,
    Motion,
)
from jaxsim.controls.built_ins import INTEGRATORS
from jaxsim.core import earth
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.dynamics import quaternion
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.dynamics.interface import HOLD_DOWN, RIGID_BODY_OPTIONS
from jaxsim.dynamics.rigid_body import (
    RigidBody,
    RigidBodyInstant,
    geodetic_position,
    initial_motion,
)
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import (
    at_least,
    atan2,
    cos,
    equal,
    indicator,
    length,
    nonzero,
    sin,
    times,
    where,
    wrapped,
)
from jaxsim.graph.vectors import Axes, Vector

POSITION, VELOCITY, RATES = (
    tuple(f"inertial-body/{pattern.format(axis)}" for axis in axes)
    for pattern, axes in (("{}-ft", "xyz"), ("v{}-fps", "xyz"), ("{}i-rad_sec", "pqr"))
)
ATTITUDE = tuple(f"inertial-body/q{index}" for index in range(4))
ANGLE = "inertial-body/earth-angle-rad"

_SPIN = Vector(z=earth.ROTATION_RATE)
_SCHEMES = dict(zip((RATES, ATTITUDE, VELOCITY, POSITION), INTEGRATORS, strict=True))
# The weights on the past rates, newest first, by JSBSim's code: Euler, the trapezoid, and
# Adams-Bashforth of orders 2 to 5. Code 0 freezes the state.
_WEIGHTS = {
    1: (1.0,),
    2: (0.5, 0.5),
    3: (1.5, -0.5),
    4: (23 / 12, -16 / 12, 5 / 12),
    5: (55 / 24, -59 / 24, 37 / 24, -9 / 24),
    9: (1901 / 720, -1387 / 360, 109 / 30, -637 / 360, 251 / 720),
}
_HISTORY = [f"rate{age}" for age in range(5)]


class InertialBody(RigidBody):
    """The ``Dynamics`` of a rigid body whose states are JSBSim's own."""

    states = (*POSITION, *VELOCITY, *ATTITUDE, *RATES, ANGLE)
    track = (ANGLE,)
    _heading_bias = 1e-13  # so that rounding doesn't turn a heading of 0° into 360°

    def declare(self, layout: Layout) -> None:
        layout.declare_settings(dict.fromkeys(self.states, 0.0) | RIGID_BODY_OPTIONS)
        for name in self.states:
            layout.declare_memory(name, _HISTORY)
        layout.declare_memory(HOLD_DOWN, ["was-held"])

    def initial(self, start: Initial, frame: Frame) -> dict[str, Value]:
        latitude, longitude = frame[ORIGIN_LATITUDE], frame[ORIGIN_LONGITUDE] + frame[ANGLE]
        if start.height is not None:
            height = frame[TERRAIN] + start.height
        else:
            height = start.altitude
            for _ in range(3):
                height += start.altitude - _altitude(*earth.meridian_place(latitude, height))
        out, up = earth.meridian_place(latitude, height)
        position = Vector(out * cos(longitude), out * sin(longitude), up)
        local = Vector(0.0, -math.pi / 2 - latitude, longitude)
        to_local = quaternion.with_usual_sign(quaternion.from_euler(local))
        velocity, rates = initial_motion(start, latitude, frame)
        values = (
            *position,
            *(Axes.turned(*local).compose(velocity) + _SPIN.cross(position)),
            *quaternion.product(to_local, quaternion.from_euler(start.euler)),
            *rates,
        )
        return dict(zip(self.states[:-1], values, strict=True))

    def integrate(self, frame: Frame) -> None:
        self._clamp_if_newly_held(frame)
        moved = {}
        for names, scheme in _SCHEMES.items():
            weights = _weights(frame[scheme])
            for name in names:
                rates = (Memory(frame, name)[slot] for slot in _HISTORY)
                moved[name] = frame[name] + sum(map(times, weights, rates)) * frame.dt
        attitude = [moved[name] for name in ATTITUDE]
        for code, turn in _finite_turns(frame).items():
            turned = quaternion.product([frame[name] for name in ATTITUDE], turn)
            is_chosen = equal(frame[_SCHEMES[ATTITUDE]], float(code))
            attitude = [where(is_chosen, *pair) for pair in zip(turned, attitude, strict=True)]
        per_norm = 1.0 / length(*attitude)
        frame.update(moved | {n: x * per_norm for n, x in zip(ATTITUDE, attitude, strict=True)})
        frame[ANGLE] += earth.ROTATION_RATE * frame.dt

    def _clamp_if_newly_held(self, frame: Frame) -> None:
        is_held = nonzero(frame[HOLD_DOWN])
        clamps = is_held & (
            Memory(frame, HOLD_DOWN).exchange("was-held", indicator(is_held)) <= 0.0
        )
        if clamps is False:
            return
        still = replace(frame.branch(), in_trim=True)  # that fills the histories
        velocity = _SPIN.cross(_vector(POSITION, frame))
        rates = quaternion.to_axes([frame[name] for name in ATTITUDE]).resolve(_SPIN)
        still.update(dict(zip((*VELOCITY, *RATES), (*velocity, *rates), strict=True)))
        _push_rates(_SPIN.cross(velocity), Vector(), still)
        frame.merge(clamps, still)

    def height(self, frame: Frame) -> Value:
        return frame["position/h-agl-ft"]

    def displace(self, offset: Vector, motion: Motion, frame: Frame) -> None:
        for name, change in zip(POSITION, _local_axes(frame)[2].compose(offset), strict=True):
            frame[name] += change

    def _kinematics(self, frame: Frame) -> tuple[GeodeticPosition, Axes, Vector, Vector]:
        position, (latitude, height, local) = _vector(POSITION, frame), _local_axes(frame)
        frame[EARTH_ANGLE] = frame[ANGLE]
        east = atan2(position.y, position.x) - frame[ANGLE] - frame[ORIGIN_LONGITUDE]
        place = geodetic_position(
            latitude - frame[ORIGIN_LATITUDE], wrapped(east, 2 * math.pi), height, frame
        )
        place = replace(place, altitude=_altitude(length(position.x, position.y), position.z))
        body = Axes(*map(local.resolve, quaternion.to_axes([frame[name] for name in ATTITUDE])))
        velocity = local.resolve(_vector(VELOCITY, frame) - _SPIN.cross(position))
        return place, body, velocity, _vector(RATES, frame)

    def _store_rates(
        self, instant: RigidBodyInstant, acceleration: Vector, omega_dot: Vector, frame: Frame
    ) -> None:
        local, spun = _local_axes(frame)[2], _SPIN.cross(_vector(POSITION, frame))
        coriolis = (_SPIN * 2.0).cross(_vector(VELOCITY, frame) - spun)
        _push_rates(local.compose(acceleration) + coriolis + _SPIN.cross(spun), omega_dot, frame)


def moved_to(name: str, value: Value, frame: Frame) -> dict[str, Value]:
    """Return the position at which one of its properties, in ft or rad, has another value."""
    place = {each: frame[f"position/{each}"] for each in ("lat-gc-rad", "long-gc-rad", "h-sl-ft")}
    if name == "position/h-agl-ft":
        name, value = "position/h-sl-ft", value - frame[name] + place["h-sl-ft"]
    latitude, longitude, altitude = (place | {name.removeprefix("position/"): value}).values()
    out, up, longitude = cos(latitude), sin(latitude), longitude + frame[ANGLE]
    radius = altitude + 1.0 - _altitude(out, up)
    if name != "position/h-sl-ft":  # as in JSBSim, it keeps its distance from the Earth's centre
        radius = length(*_vector(POSITION, frame))
    position = Vector(out * cos(longitude), out * sin(longitude), up) * radius
    return dict(zip(POSITION, position, strict=True))


def _vector(names: Sequence[str], frame: Frame) -> Vector:
    return Vector(*(frame[name] for name in names))


def _push_rates(acceleration: Vector, omega_dot: Vector, frame: Frame) -> None:
    """Add the states' present rates to their histories. In trim, they fill them."""
    half_rates = (0.0, *(_vector(RATES, frame) * 0.5))
    turning = quaternion.product([frame[name] for name in ATTITUDE], half_rates)
    rates = (*_vector(VELOCITY, frame), *acceleration, *turning, *omega_dot)
    for name, rate in zip(InertialBody.states, rates, strict=False):
        for slot in _HISTORY:
            rate = Memory(frame, name).exchange(slot, rate)


def _weights(scheme: Value) -> list[Value]:
    weights: list[Value] = [0.0] * len(_HISTORY)
    for code, known in _WEIGHTS.items():
        for age, weight in enumerate(known):
            weights[age] = where(equal(scheme, float(code)), weight, weights[age])
    return weights


def _finite_turns(frame: Frame) -> dict[int, tuple[Value, ...]]:
    """Return the step's rotation as a quaternion, for each scheme that finds it directly.

    Codes 6 and 7 are Buss's (2000) of the first and augmented second order. Code 8 is the local
    linearisation of Barker, Bowles and Williams (1973).
    """
    dt, omega = frame.dt, _vector(RATES, frame)
    change = Vector(*(Memory(frame, name)[_HISTORY[0]] for name in RATES))

    def exponential(rate: Vector) -> tuple[Value, ...]:
        speed = length(*rate)
        return cos(0.5 * dt * speed), *(rate * (sin(0.5 * dt * speed) / speed))

    half, half_change = omega * 0.5, change * 0.5
    speed = at_least(length(*omega), 1e-6)
    c1, c2 = cos(0.5 * dt * speed), 2.0 * sin(0.5 * dt * speed) / speed
    c3, c4 = (4.0 * x / (speed * speed) for x in (1.0 - c1, dt - c2))
    axis = half * c2 + half_change * c3 + half.cross(half_change) * c4
    return {
        6: exponential(omega),
        7: exponential(omega + change * (dt / 2) + change.cross(omega) * (dt * dt / 12)),
        8: (c1 - c4 * half.dot(half_change), *axis),
    }


def _local_axes(frame: Frame) -> tuple[Value, Value, Axes]:
    """Return the geodetic latitude and height, and the north, east and down axes."""
    x, y, z = _vector(POSITION, frame)
    latitude, height = earth.geodetic_place(length(x, y), z)
    east = Vector(-y, x) * (1.0 / length(x, y))
    outward, polar = Vector(east.y, -east.x), Vector(z=1.0)
    north = polar * cos(latitude) - outward * sin(latitude)
    return latitude, height, Axes(north, east, north.cross(east))


def _altitude(out: Value, up: Value) -> Value:
    """Return JSBSim's altitude: the radius, less the ellipsoid's in the same direction."""
    radius = length(out, up)
    squeezed = length(out / earth.EQUATORIAL_RADIUS, up / earth.POLAR_RADIUS)
    return radius - radius / squeezed
