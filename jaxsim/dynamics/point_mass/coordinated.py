"""An airframe flown as a point mass, with the yaw rate that keeps the sideslip at zero."""

import math

from jaxsim.airframe.atmosphere import CEILING
from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import (
    ORIGIN_ALTITUDE,
    ORIGIN_LATITUDE,
    ORIGIN_LONGITUDE,
    GeodeticPosition,
    Motion,
)
from jaxsim.airframe.wind import update_wind, wind_axes
from jaxsim.core import earth
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import MOVE_ERROR, Memory
from jaxsim.core.slots import STATUS
from jaxsim.core.status import Status
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.dynamics.interface import (
    LINEAR_STATES,
    RIGID_BODY_OPTIONS,
    SPECIFIC_FORCE,
    is_balanced,
    note_imbalance,
    stop_status,
)
from jaxsim.dynamics.point_mass import attitude_commands
from jaxsim.dynamics.point_mass.flight_path import field_acceleration, path_axes
from jaxsim.dynamics.point_mass.rates import (
    AIRSPEED,
    ALPHA,
    ALTITUDE,
    FLIGHT_PATH,
    HEADING,
    PITCH_RATE,
    POSITION,
    ROLL_RATE,
    STATES,
    PointMassInstant,
    angular_acceleration,
    free_rates,
)
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import (
    asin,
    atan,
    atan2,
    cos,
    length,
    sign,
    sin,
    tan,
    times,
    where,
    wrap_angle,
    wrapped,
)
from jaxsim.graph.vectors import NED, Axes, Load, Vector

# These states are large compared with one frame's increment, so they use compensated sums.
_COMPENSATED = (*POSITION, AIRSPEED, HEADING)
_MIN_AIRSPEED = 3.0
_MAX_FLIGHT_PATH, _MAX_ALPHA = math.radians(88), math.radians(80)


class Coordinated:
    """The ``Dynamics`` of a point mass in coordinated flight."""

    name = "point-mass"
    can_slip = False
    states: tuple[str, ...] = STATES
    track: tuple[str, ...] = POSITION[:2]
    reported: tuple[str, ...] = ()
    linear_states: tuple[str, ...] = tuple(
        name for name in LINEAR_STATES if name not in ("aero/beta-rad", "velocities/r-rad_sec")
    )

    def __init__(
        self, span: float, command: attitude_commands.Command, alpha_limits: tuple[float, float]
    ) -> None:
        self._span, self._command = span, command
        self._settings = dict.fromkeys(STATES, 0.0)
        self.balances: tuple[str, ...] = ("lift", "thrust", "pitch", "roll")  # no yaw equation
        if command != "surfaces":
            self._settings |= attitude_commands.attitude_settings(command, alpha_limits)
            self.balances = self.balances[:2]

    def declare(self, layout: Layout) -> None:
        layout.declare_settings(self._settings)
        layout.declare_constants(RIGID_BODY_OPTIONS)
        for name in STATES:
            layout.declare_memory(name, ("rate", MOVE_ERROR) if name in _COMPENSATED else ["rate"])
        layout.declare_memory(ALPHA, ["gust"])
        layout.declare_memory("wind", NED)

    def initial(self, start: Initial, frame: Frame) -> dict[str, Value]:
        if is_balanced(frame):
            gamma, chi, bank = start.flight_path, start.heading, _steady_bank(start)
            turn = times(tan(bank), GRAVITY / start.airspeed)
            rates = Axes.turned(bank, gamma, 0.0).resolve(Vector(z=turn))
            p, q, _ = wind_axes(start.alpha, 0.0).compose(rates)
        else:
            body = Axes.turned(*start.euler)
            along, right, below = body.carry(wind_axes(start.alpha, start.beta))
            gamma, chi = asin(-along.z), wrap_angle(atan2(along.y, along.x))
            bank, (p, q, _) = atan2(right.z, below.z), start.body_rates
        values = (start.altitude, start.airspeed, gamma, chi, start.alpha, bank, p, q)
        return dict(zip(STATES[2:], values, strict=True))

    def integrate(self, frame: Frame) -> None:
        for name in STATES:
            memory = Memory(frame, name)
            change = frame.dt * memory["rate"]
            if name in _COMPENSATED:
                memory.move(name, change)
            else:
                frame[name] += change
        frame[HEADING] = wrap_angle(frame[HEADING])

    def observe(self, frame: Frame) -> PointMassInstant:
        speed, gamma, chi, alpha, bank, p, q = (frame[name] for name in STATES[3:])
        sin_alpha, cos_alpha, sin_bank, cos_bank = sin(alpha), cos(alpha), sin(bank), cos(bank)
        path = path_axes(gamma, chi)
        in_path = Axes.turned(bank, 0.0, 0.0).carry(Axes.turned(0.0, alpha, 0.0))
        body = path.carry(in_path)
        # The air velocity is relative to the previous frame's wind. The change acts in this frame.
        wind, memory = (
            update_wind(frame[ALTITUDE], body, chi, self._span, frame),
            Memory(frame, "wind"),
        )
        old_wind = Vector(*map(memory.exchange, NED, wind.velocity))
        wind_rate = Vector() if frame.in_trim else (wind.velocity - old_wind) * (1 / frame.dt)
        field, per_speed = field_acceleration(GRAVITY, gamma, path, wind_rate), 1.0 / speed
        wind_yaw_rate = (field.z * sin_bank + times(field.y, cos_bank)) * per_speed
        rates = Vector(p, q, (wind_yaw_rate + p * sin_alpha) / cos_alpha)

        # The angles are computed at zero heading, so that roll and pitch don't depend on it.
        roll, pitch, yaw = path_axes(gamma, 0.0).carry(in_path).euler
        euler = Vector(roll, pitch, wrap_angle(chi + yaw))
        # JSBSim's alphadot ignores gusts, so their contribution to the previous rate is removed.
        gust = times(Vector(0.0, sin_bank, -cos_bank).dot(path.resolve(wind_rate)), per_speed)
        alpha_rate, p_rate, q_rate = (
            Memory(frame, n)["rate"] for n in (ALPHA, ROLL_RATE, PITCH_RATE)
        )
        frame["accelerations/gravity-ft_sec2"] = GRAVITY
        motion = Motion(
            position=_position(frame),
            velocity=path.x * speed + old_wind,
            body=body,
            euler=euler,
            rates=rates,
            inertial_rates=rates,
            air_rates=rates - wind.rates,
            airspeed=speed,
            alpha=alpha,
            beta=0.0,
            wind_axes=wind_axes(alpha, 0.0),
            stability_axes=wind_axes(alpha, 0.0),
            alpha_rate=alpha_rate - Memory(frame, ALPHA).exchange("gust", gust),
            beta_rate=0.0,
            specific_force=frame.vector(SPECIFIC_FORCE),
            angular_acceleration=Vector(p_rate, q_rate),
        )
        return PointMassInstant(motion, gamma, bank, field)

    def gravitation(self, position: GeodeticPosition, frame: Frame) -> Vector:
        return Vector(z=GRAVITY)

    def respond(self, instant: PointMassInstant, load: Load, mass: Mass, frame: Frame) -> None:
        motion, rates = instant.motion, free_rates(instant, load, mass)
        specific_force = load.force * mass.per_slug
        if self._command != "surfaces":
            rates = attitude_commands.commanded_rates(
                self._command, rates, instant, load, mass, frame
            )
        frame[STATUS] = _status(rates, frame)
        if is_balanced(frame):
            lift, omega_dot = (
                rates[FLIGHT_PATH] * motion.airspeed,
                angular_acceleration(motion, load, mass),
            )
            note_imbalance(lift / GRAVITY, rates[AIRSPEED] / GRAVITY, 0.0, omega_dot, frame)
            gamma, bank = instant.flight_path, instant.bank
            specific_force = (
                motion.wind_axes.compose(Vector(sin(gamma), 0.0, -cos(gamma) / cos(bank))) * GRAVITY
            )
            rates |= dict.fromkeys(STATES[3:], 0.0) | {
                HEADING: times(tan(bank), GRAVITY / motion.airspeed)
            }
        change = Vector(rates[AIRSPEED], 0.0, times(motion.airspeed, rates[ALPHA]))
        frame.update(motion.wind_axes.compose(change).named("accelerations/{}dot-ft_sec2", "uvw"))
        for pattern in ("accelerations/{}dot-rad_sec2", "accelerations/{}idot-rad_sec2"):
            frame.update(Vector(rates[ROLL_RATE], rates[PITCH_RATE]).named(pattern, "pqr"))
        frame.update(specific_force.named(SPECIFIC_FORCE))
        for name, rate in rates.items():
            Memory(frame, name)["rate"] = rate


def _steady_bank(start: Initial) -> Value:
    """Return the bank about the air velocity. ``start.roll`` is about the body x axis."""
    if start.turn_rate is not None:
        return atan(start.turn_rate * start.airspeed / GRAVITY)
    if start.roll is None:
        return 0.0
    across, up = sin(start.roll) * cos(start.alpha), cos(start.roll)
    lean = sin(start.roll) * sin(start.alpha) * tan(start.flight_path)
    return atan2(across, up) - asin(lean / length(across, up))


def _position(frame: Frame) -> GeodeticPosition:
    """Return the position, with the flat Earth tangent to the WGS84 ellipsoid at the start."""
    north, east, altitude = (frame[name] for name in POSITION)
    start, first_altitude = frame[ORIGIN_LATITUDE], frame[ORIGIN_ALTITUDE]
    north_radius, east_radius = (radius + first_altitude for radius in earth.radii(start))
    latitude = wrapped(start + north / north_radius, 2 * math.pi)
    longitude = frame[ORIGIN_LONGITUDE] + east / (east_radius * cos(start))
    is_past_pole = abs(latitude) > math.pi / 2
    return GeodeticPosition(
        altitude=altitude,
        geodetic_height=altitude,
        latitude=where(is_past_pole, sign(latitude) * math.pi - latitude, latitude),
        longitude=wrapped(where(is_past_pole, longitude + math.pi, longitude), 2 * math.pi),
        from_start=Vector(north, east, altitude),
        distances=Vector(abs(north), abs(east), length(north, east)),
    )


def _status(rates: dict[str, Value], frame: Frame) -> Value:
    limits = {
        Status.TOO_HIGH: frame[ALTITUDE] > CEILING,
        Status.TUMBLING: abs(frame[ALPHA]) > _MAX_ALPHA,
        Status.VERTICAL: abs(frame[FLIGHT_PATH]) > _MAX_FLIGHT_PATH,
        Status.TOO_SLOW: frame[AIRSPEED] < _MIN_AIRSPEED,
        Status.GROUND: frame["position/h-agl-ft"] <= 0.0,
    }
    # No force depends on the heading, so a NaN there would show in no other rate.
    others = (rate for name, rate in rates.items() if name not in POSITION)
    return stop_status(limits, (*others, frame[HEADING]))
