"""Six degrees of freedom over the rotating WGS84 Earth, with JSBSim's integrators.

JSBSim integrates in the inertial frame, where float32 would resolve only two feet. These are the
same equations in north, east and down, with latitude and longitude kept as changes from the start.
"""

import math
from dataclasses import dataclass

from jaxsim.airframe.atmosphere import CEILING
from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.contacts import clearance
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import ORIGIN_LATITUDE, ORIGIN_LONGITUDE, GeodeticPosition, Motion
from jaxsim.airframe.wind import mean_wind, update_wind, wind_axes
from jaxsim.core import earth
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import MOVE_ERROR, Memory
from jaxsim.core.slots import STATUS
from jaxsim.core.status import Status
from jaxsim.dynamics import quaternion
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.dynamics.interface import (
    AXES,
    GRAVITY_MODEL,
    GRAVITY_OPTIONS,
    GRAVITY_TORQUE,
    LINEAR_STATES,
    SPECIFIC_FORCE,
    Instant,
    is_balanced,
    note_imbalance,
    stop_status,
)
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import (
    asin,
    atan2,
    cos,
    in_float32,
    length,
    nonzero,
    sin,
    where,
    wrap_angle,
    wrapped,
)
from jaxsim.graph.vectors import NED, Axes, Load, Vector
from jaxsim.parsers.airframe import Airframe

POSITION = (
    "rigid-body/latitude-change-rad",
    "rigid-body/longitude-change-rad",
    "rigid-body/altitude-ft",
)
VELOCITY = tuple(f"rigid-body/v-{axis}-fps" for axis in NED)
ATTITUDE = tuple(f"rigid-body/q{index}" for index in range(4))
RATES = tuple(f"rigid-body/{axis}i-rad_sec" for axis in "pqr")

_TURN = "rigid-body turn-{}"  # the body's rates relative to north, east and down
_UVW_DOT, _PQR_DOT = "accelerations/{}dot-ft_sec2", "accelerations/{}idot-rad_sec2"
# Adams-Bashforth weights, newest first: third order for the position, and second for the velocity.
_ADAMS_BASHFORTH = ((POSITION, (23 / 12, -16 / 12, 5 / 12)), (VELOCITY, (1.5, -0.5)))
_MAX_LATITUDE = math.radians(89.9)


@dataclass(frozen=True)
class RigidBodyInstant(Instant):
    """The motion, and what else the rigid body needs to compute its rates from a load."""

    earth_rate: Vector  # the Earth's angular velocity, in body axes
    field: Vector  # gravity, and the centrifugal and Coriolis terms: north, east, down


class RigidBody:
    """The ``Dynamics`` of a rigid body with six degrees of freedom."""

    name = "rigid-body"
    can_slip = True
    states: tuple[str, ...] = (*POSITION, *VELOCITY, *ATTITUDE, *RATES)
    track: tuple[str, ...] = POSITION[:2]
    balances: tuple[str, ...] = AXES
    linear_states: tuple[str, ...] = LINEAR_STATES
    reported: tuple[str, ...] = linear_states

    def __init__(self, airframe: Airframe) -> None:
        self._span, self._contacts = airframe.metrics.span, airframe.equipment.contacts

    def declare(self, layout: Layout) -> None:
        layout.declare_settings(dict.fromkeys(self.states, 0.0) | GRAVITY_OPTIONS)
        layout.declare_slots(*map(_TURN.format, "xyz"))
        for names, weights in _ADAMS_BASHFORTH:
            for name in names:
                layout.declare_memory(name, [f"rate{age}" for age in range(len(weights))])
        for name in (*POSITION, *VELOCITY, *ATTITUDE):
            layout.declare_memory(name, [MOVE_ERROR])

    def initial(self, start: Initial, frame: Frame) -> dict[str, Value]:
        latitude, body = frame[ORIGIN_LATITUDE] + frame[POSITION[0]], Axes.turned(*start.euler)
        velocity = body.compose(wind_axes(start.alpha, start.beta).x * start.airspeed)
        values = (
            start.altitude / earth.radial_stretch(latitude),
            *(velocity + mean_wind(start.altitude, frame)),
            *quaternion.from_euler(start.euler),
            *(start.body_rates + body.resolve(_earth_rate(latitude))),
        )
        return dict(zip(self.states[2:], values, strict=True))

    def integrate(self, frame: Frame) -> None:
        """Integrate position and velocity by Adams-Bashforth, and the rest by Euler's method."""
        changes = quaternion.increment([frame[n] for n in ATTITUDE], frame.vector(_TURN) * frame.dt)
        increments = dict(zip(ATTITUDE, changes, strict=True))
        for names, weights in _ADAMS_BASHFORTH:
            for name in names:
                rates = (Memory(frame, name)[f"rate{age}"] for age in range(len(weights)))
                increments[name] = sum(
                    rate * (w * frame.dt) for rate, w in zip(rates, weights, strict=True)
                )
        for name, move in increments.items():
            Memory(frame, name).move(name, move)
        for name, rate in zip(RATES, frame.vector(_PQR_DOT, "pqr"), strict=True):
            frame[name] += rate * frame.dt

    def observe(self, frame: Frame) -> RigidBodyInstant:
        position, body = _position(frame), quaternion.to_axes([frame[name] for name in ATTITUDE])
        velocity, inertial_rates = (
            Vector(*(frame[n] for n in names)) for names in (VELOCITY, RATES)
        )
        roll, pitch, yaw = body.euler
        euler = Vector(roll, pitch, wrap_angle(yaw))
        wind = update_wind(position.altitude, body, euler.z, self._span, frame)
        u, v, w = body.resolve(velocity - wind.velocity)
        u = where(u * u + w * w < 1e-6, 1e-3, u)  # at rest, α and β are zero
        in_plane, airspeed = length(u, w), length(u, w, v)
        per_plane, per_speed = 1.0 / in_plane, 1.0 / airspeed
        ahead, below = Vector(u, 0.0, w) * per_plane, Vector(-w, 0.0, u) * per_plane
        along = Vector(u, v, w) * per_speed
        right = Vector(y=in_plane * per_speed) - ahead * along.y
        change, earth_rate = frame.vector(_UVW_DOT, "uvw"), _earth_rate(position.latitude)
        rates = inertial_rates - body.resolve(earth_rate)
        motion = Motion(
            position=position,
            velocity=velocity,
            body=body,
            euler=euler,
            rates=rates,
            inertial_rates=inertial_rates,
            air_rates=rates - wind.rates,
            airspeed=airspeed,
            alpha=atan2(w, u),
            beta=atan2(v, in_plane),
            wind_axes=Axes(along, right, below),
            stability_axes=Axes(ahead, Vector(y=1.0), below),
            alpha_rate=below.dot(change) * per_plane,
            beta_rate=right.dot(change) * per_speed,
            specific_force=frame.vector(SPECIFIC_FORCE),
            angular_acceleration=frame.vector(_PQR_DOT, "pqr"),
        )
        gravity = self.gravitation(position, frame)
        frame["accelerations/gravity-ft_sec2"] = length(gravity.x, gravity.z)
        out, _ = earth.meridian_place(position.latitude, position.geodetic_height)
        centrifugal = Vector(earth_rate.z, 0.0, -earth_rate.x) * (out * earth.ROTATION_RATE)
        field = gravity + centrifugal - (earth_rate * 2.0).cross(velocity)
        return RigidBodyInstant(motion, body.resolve(earth_rate), field)

    def gravitation(self, position: GeodeticPosition, frame: Frame) -> Vector:
        is_oblate = nonzero(frame[GRAVITY_MODEL])
        return earth.gravitation(position.latitude, position.geodetic_height, is_oblate)

    def respond(self, instant: RigidBodyInstant, load: Load, mass: Mass, frame: Frame) -> None:
        motion, body = instant.motion, instant.motion.body
        omega, specific_force = motion.inertial_rates, load.force * mass.per_slug
        moment = load.moment + _gravity_gradient_torque(motion, mass, frame)
        frame.update(moment.named("moments/{}-total-lbsft", "lmn"))
        omega_dot = mass.inertia.solve(moment - omega.cross(mass.inertia.compose(omega)))
        if is_balanced(frame):
            # Like JSBSim's trim, this assumes a straight path and neglects the Earth's curvature.
            needed = motion.rates.cross(motion.air_velocity) - body.resolve(instant.field)
            along, side, below = motion.wind_axes.resolve(specific_force - needed) * (1 / GRAVITY)
            note_imbalance(-below, along, side, omega_dot, frame)
            specific_force, omega_dot = needed, Vector()
        acceleration = body.compose(specific_force) + instant.field
        change = body.resolve(acceleration) - motion.rates.cross(body.resolve(motion.velocity))
        frame.update(
            specific_force.named(SPECIFIC_FORCE)
            | change.named(_UVW_DOT, "uvw")
            | omega_dot.named(_PQR_DOT, "pqr")
        )
        frame.update(
            (omega_dot + omega.cross(instant.earth_rate)).named(
                "accelerations/{}dot-rad_sec2", "pqr"
            )
        )

        latitude, height, (north, east, down) = (
            motion.position.latitude,
            frame[POSITION[2]],
            motion.velocity,
        )
        north_radius, east_radius = earth.radii(latitude)
        northward, eastward = (
            north / (north_radius + height),
            east / ((east_radius + height) * cos(latitude)),
        )
        transport = Vector(eastward * cos(latitude), -northward, -(eastward * sin(latitude)))
        turn = motion.rates - body.resolve(transport)
        # JSBSim turns the body and the local axes one after the other. Only float64 can tell.
        coning = turn.cross(omega) * (0.5 * frame.dt)
        turn = Vector(*(where(in_float32(), x, x + y) for x, y in zip(turn, coning, strict=True)))
        frame.update(turn.named(_TURN))
        rates = (northward, eastward, -down, *(acceleration - transport.cross(motion.velocity)))
        for name, rate in zip((*POSITION, *VELOCITY), rates, strict=True):
            for age in range(3 if name in POSITION else 2):
                rate = Memory(frame, name).exchange(f"rate{age}", rate)
        frame[STATUS] = self._status(motion, mass, (*acceleration, *omega_dot), frame)

    def _status(self, motion: Motion, mass: Mass, rates: tuple[Value, ...], frame: Frame) -> Value:
        limits = {
            Status.POLE: abs(motion.position.latitude) > _MAX_LATITUDE,
            Status.TOO_HIGH: motion.position.altitude > CEILING,
            Status.GROUND: clearance(self._contacts, motion, mass, frame) <= 0.0,
        }
        return stop_status(limits, rates)


def _gravity_gradient_torque(motion: Motion, mass: Mass, frame: Frame) -> Vector:
    latitude = motion.position.latitude
    out, up = earth.meridian_place(latitude, motion.position.geodetic_height)
    lean = latitude - atan2(up, out)
    outward = motion.body.resolve(Vector(sin(lean), 0.0, cos(lean)))
    gradient = 3.0 * frame["accelerations/gravity-ft_sec2"] / length(out, up)
    gradient = where(nonzero(frame[GRAVITY_TORQUE]), gradient, 0.0)
    return outward.cross(mass.inertia.compose(outward)) * gradient


def _earth_rate(latitude: Value) -> Vector:
    return Vector(cos(latitude), 0.0, -sin(latitude)) * earth.ROTATION_RATE


def _position(frame: Frame) -> GeodeticPosition:
    north, east, height = (frame[name] for name in POSITION)
    start, longitude = frame[ORIGIN_LATITUDE], frame[ORIGIN_LONGITUDE] + east

    def over_ground(latitude: Value, north: Value, east: Value) -> Value:
        chord = length(*earth.displacement(latitude, north, east, 0.0))
        diameter = 2 * earth.MEAN_RADIUS
        return diameter * asin(chord / diameter)

    return GeodeticPosition(
        altitude=height * earth.radial_stretch(start + north),
        geodetic_height=height,
        latitude=start + north,
        longitude=wrapped(longitude, 2 * math.pi),
        from_start=earth.displacement(start, north, east, height),
        distances=Vector(
            over_ground(start, north, 0.0),
            over_ground(start + north, 0.0, east),
            over_ground(start, north, east),
        ),
    )
