"""Six degrees of freedom over the rotating WGS84 Earth, with JSBSim's integrators.

JSBSim integrates in the inertial frame, where float32 would resolve only two feet. These are the
same equations in north, east and down, with latitude and longitude kept as changes from the start.
"""

import math
from dataclasses import dataclass

from jaxsim.airframe.atmosphere import CEILING
from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.contacts import IS_SINKING, clearance, has_ground
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import (
    ORIGIN_LATITUDE,
    ORIGIN_LONGITUDE,
    TERRAIN,
    GeodeticPosition,
    Motion,
)
from jaxsim.airframe.wind import mean_wind, update_wind, wind_axes
from jaxsim.core import earth
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import MOVE_ERROR, Memory
from jaxsim.core.slots import STATUS, slot_name
from jaxsim.core.status import Status
from jaxsim.dynamics import quaternion
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.dynamics.interface import (
    AXES,
    GRAVITY_MODEL,
    GRAVITY_TORQUE,
    HOLD_DOWN,
    LINEAR_STATES,
    RIGID_BODY_OPTIONS,
    SPECIFIC_FORCE,
    Instant,
    imbalance_name,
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
    without_gradient,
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
_HEIGHT_ERROR = slot_name(POSITION[2], MOVE_ERROR)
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
    _heading_bias = 0.0

    def __init__(self, airframe: Airframe) -> None:
        self._span, self._contacts = airframe.metrics.span, airframe.equipment.contacts

    def declare(self, layout: Layout) -> None:
        layout.declare_settings(dict.fromkeys(self.states, 0.0) | RIGID_BODY_OPTIONS)
        layout.declare_slots(*map(_TURN.format, "xyz"))
        for names, weights in _ADAMS_BASHFORTH:
            for name in names:
                layout.declare_memory(name, [f"rate{age}" for age in range(len(weights))])
        for name in (*POSITION, *VELOCITY, *ATTITUDE):
            layout.declare_memory(name, [MOVE_ERROR])

    def initial(self, start: Initial, frame: Frame) -> dict[str, Value]:
        latitude = frame[ORIGIN_LATITUDE] + frame[POSITION[0]]
        velocity, rates = initial_motion(start, latitude, frame)
        height = start.altitude / earth.radial_stretch(latitude)
        values = (height, *velocity, *quaternion.from_euler(start.euler), *rates)
        found = dict(zip(self.states[2:], values, strict=True))
        if start.height is not None:  # the rounding error matters to a strut
            height = found[POSITION[2]] = frame[TERRAIN] + start.height
            found[_HEIGHT_ERROR] = without_gradient((height - frame[TERRAIN]) - start.height)
        return found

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
        is_held = nonzero(frame[HOLD_DOWN])
        for name, move in increments.items():
            Memory(frame, name).move(name, where(is_held, 0.0, move))
        for name, rate in zip(RATES, frame.vector(_PQR_DOT, "pqr"), strict=True):
            frame[name] += rate * frame.dt
        if is_held is not False:
            position, body, _, _ = self._kinematics(frame)
            still = (*Vector(), *body.resolve(_earth_rate(position.latitude)))
            for name, value in zip((*VELOCITY, *RATES), still, strict=True):
                frame[name] = where(is_held, value, frame[name])

    def height(self, frame: Frame) -> Value:
        """Return the CG's height above the terrain, which keeps its precision on high ground."""
        return (frame[POSITION[2]] - frame[TERRAIN]) - frame[_HEIGHT_ERROR]

    def displace(self, offset: Vector, motion: Motion, frame: Frame) -> None:
        """Move the CG by a small offset in north, east and down."""
        for name, change in zip(POSITION, _position_rates(offset, motion.position), strict=True):
            Memory(frame, name).move(name, change)

    def _kinematics(self, frame: Frame) -> tuple[GeodeticPosition, Axes, Vector, Vector]:
        """Return the position, the body's axes, the ground velocity and the inertial rates."""
        north, east, height = (frame[name] for name in POSITION)
        velocity, rates = (Vector(*(frame[n] for n in names)) for names in (VELOCITY, RATES))
        body = quaternion.to_axes([frame[name] for name in ATTITUDE])
        return geodetic_position(north, east, height, frame), body, velocity, rates

    def observe(self, frame: Frame) -> RigidBodyInstant:
        position, body, velocity, inertial_rates = self._kinematics(frame)
        roll, pitch, yaw = body.euler
        euler = Vector(roll, pitch, wrap_angle(yaw + self._heading_bias))
        wind = update_wind(position.altitude, body, euler.z, self._span, frame)
        u, v, w = body.resolve(velocity - wind.velocity)
        is_still = u * u + w * w < 1e-6
        u = where(is_still, 1e-3, u)  # at rest, α and β are zero
        if has_ground(frame):
            v, w = where(is_still & (abs(v) < 1e-3), 0.0, v), where(is_still, 0.0, w)
        in_plane, airspeed = length(u, w), length(u, w, v)
        per_plane, per_speed = 1.0 / in_plane, 1.0 / airspeed
        ahead, below = Vector(u, 0.0, w) * per_plane, Vector(-w, 0.0, u) * per_plane
        along = Vector(u, v, w) * per_speed
        right = Vector(y=in_plane * per_speed) - ahead * along.y
        change, earth_rate = frame.vector(_UVW_DOT, "uvw"), _earth_rate(position.latitude)
        if has_ground(frame):  # and so are their rates
            change *= where(is_still, 0.0, 1.0)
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

    def relative_accelerations(
        self, instant: RigidBodyInstant, load: Load, mass: Mass, frame: Frame
    ) -> tuple[Vector, Vector]:
        """Return the rates of change of u, v, w and p, q, r that a load gives, in local axes."""
        motion = instant.motion
        _, omega_dot = _angular_acceleration(motion, load, mass, frame)
        turning = motion.body.compose(motion.rates).cross(motion.velocity)
        linear = motion.body.compose(load.force * mass.per_slug) + (instant.field - turning)
        return linear, motion.body.compose(_relative_to_earth(omega_dot, instant))

    def respond(self, instant: RigidBodyInstant, load: Load, mass: Mass, frame: Frame) -> None:
        motion, body = instant.motion, instant.motion.body
        specific_force = load.force * mass.per_slug
        moment, omega_dot = _angular_acceleration(motion, load, mass, frame)
        frame.update(moment.named("moments/{}-total-lbsft", "lmn"))
        if is_balanced(frame):
            # Like JSBSim's trim, this assumes a straight path and neglects the Earth's curvature.
            needed = motion.rates.cross(motion.air_velocity) - body.resolve(instant.field)
            along, side, below = motion.wind_axes.resolve(specific_force - needed) * (1 / GRAVITY)
            note_imbalance(-below, along, side, omega_dot, frame)
            frame[imbalance_name("height")] = -body.compose(specific_force - needed).z / GRAVITY
            specific_force, omega_dot = needed, Vector()
        acceleration = body.compose(specific_force) + instant.field
        is_held = nonzero(frame[HOLD_DOWN])
        specific_force, acceleration, omega_dot = (
            Vector(*(where(is_held, 0.0, part) for part in vector))
            for vector in (specific_force, acceleration, omega_dot)
        )
        change = body.resolve(acceleration) - motion.rates.cross(body.resolve(motion.velocity))
        frame.update(
            specific_force.named(SPECIFIC_FORCE)
            | change.named(_UVW_DOT, "uvw")
            | omega_dot.named(_PQR_DOT, "pqr")
            | _relative_to_earth(omega_dot, instant).named("accelerations/{}dot-rad_sec2", "pqr")
        )
        self._store_rates(instant, acceleration, omega_dot, frame)
        frame[STATUS] = self._status(motion, mass, (*acceleration, *omega_dot), frame)

    def _store_rates(
        self, instant: RigidBodyInstant, acceleration: Vector, omega_dot: Vector, frame: Frame
    ) -> None:
        """Keep what the next step integrates. ``acceleration`` is relative to the Earth."""
        motion, latitude = instant.motion, instant.motion.position.latitude
        northward, eastward, climb = _position_rates(motion.velocity, motion.position)
        transport = Vector(eastward * cos(latitude), -northward, -(eastward * sin(latitude)))
        turn = motion.rates - motion.body.resolve(transport)
        # JSBSim turns the body and the local axes one after the other. Only float64 can tell.
        coning = turn.cross(motion.inertial_rates) * (0.5 * frame.dt)
        turn = Vector(*(where(in_float32(), x, x + y) for x, y in zip(turn, coning, strict=True)))
        frame.update(turn.named(_TURN))
        rates = (northward, eastward, climb, *(acceleration - transport.cross(motion.velocity)))
        for name, rate in zip((*POSITION, *VELOCITY), rates, strict=True):
            for age in range(3 if name in POSITION else 2):
                rate = Memory(frame, name).exchange(f"rate{age}", rate)

    def _status(self, motion: Motion, mass: Mass, rates: tuple[Value, ...], frame: Frame) -> Value:
        limits = {
            Status.POLE: abs(motion.position.latitude) > _MAX_LATITUDE,
            Status.TOO_HIGH: motion.position.altitude > CEILING,
            Status.GROUND: frame[IS_SINKING] > 0.0
            if has_ground(frame)
            else clearance(self._contacts, motion, mass, frame) <= 0.0,
        }
        return stop_status(limits, rates)


def initial_motion(start: Initial, latitude: Value, frame: Frame) -> tuple[Vector, Vector]:
    """Return a start's velocity over the ground, and its inertial body rates."""
    body = Axes.turned(*start.euler)
    through_air = body.compose(wind_axes(start.alpha, start.beta).x * start.airspeed)
    velocity = start.ground_velocity or through_air + mean_wind(start.altitude, frame)
    return velocity, start.body_rates + body.resolve(_earth_rate(latitude))


def _angular_acceleration(
    motion: Motion, load: Load, mass: Mass, frame: Frame
) -> tuple[Vector, Vector]:
    """Return the total moment, and the inertial angular acceleration by Euler's equation."""
    omega = motion.inertial_rates
    moment = load.moment + _gravity_gradient_torque(motion, mass, frame)
    return moment, mass.inertia.solve(moment - omega.cross(mass.inertia.compose(omega)))


def _relative_to_earth(omega_dot: Vector, instant: RigidBodyInstant) -> Vector:
    return omega_dot + instant.motion.inertial_rates.cross(instant.earth_rate)


def _position_rates(velocity: Vector, position: GeodeticPosition) -> Vector:
    """Return the rates of the latitude, the longitude and the height."""
    north_radius, east_radius = (
        r + position.geodetic_height for r in earth.radii(position.latitude)
    )
    east = velocity.y / (east_radius * cos(position.latitude))
    return Vector(velocity.x / north_radius, east, -velocity.z)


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


def geodetic_position(north: Value, east: Value, height: Value, frame: Frame) -> GeodeticPosition:
    """Return the position at these changes of latitude and longitude from the start."""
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
