"""An airframe on the point mass: no sideslip, and the yaw rate that keeps it so.

As in JSBSim, a frame starts by moving the state along the rates that the last one left.
"""

import math
from dataclasses import dataclass

from jaxsim.airframe.atmosphere import CEILING
from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion, length
from jaxsim.dynamics.equations import field_acceleration, path_axes, path_rates
from jaxsim.frame import Frame, Memory, memory_name
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import accumulate, atan2, cos, sin, times, where, wrap_angle
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.status import Status

NORTH, EAST, ALTITUDE = (f"point-mass/{name}-ft" for name in ("north", "east", "altitude"))
AIRSPEED = "point-mass/airspeed-fps"
FLIGHT_PATH, HEADING = "point-mass/flight-path-rad", "point-mass/heading-rad"
ALPHA, BANK = "point-mass/alpha-rad", "point-mass/bank-rad"
ROLL_RATE, PITCH_RATE = "point-mass/p-rad_sec", "point-mass/q-rad_sec"
POSITION = (NORTH, EAST, ALTITUDE)
STATES = (*POSITION, AIRSPEED, FLIGHT_PATH, HEADING, ALPHA, BANK, ROLL_RATE, PITCH_RATE)
WIND = tuple(f"atmosphere/wind-{axis}-fps" for axis in ("north", "east", "down"))

_COMPENSATED = (*POSITION, AIRSPEED, HEADING)  # large beside what a frame adds to them
_LEAST_AIRSPEED = 3.0
_STEEPEST_PATH, _GREATEST_ALPHA = math.radians(88), math.radians(80)
_GREATEST_RATE = 1e6


@dataclass(frozen=True)
class Instant:
    """The motion, and what the point mass needs beside it to turn a load into rates."""

    motion: Motion
    flight_path: Value
    bank: Value
    field: Vector  # gravity and the wind's change, in the path's axes


def rate_name(state: str) -> str:
    return memory_name(state, "rate")


def integrate(frame: Frame) -> None:
    for name in STATES:
        memory = Memory(frame, name)
        change = 0.0 if frame.settling else frame.dt * memory["rate"]
        if name in _COMPENSATED and not frame.settling:
            frame[name], memory["excess"] = accumulate(frame[name], memory["excess"], change)
        else:
            frame[name] += change
    frame[HEADING] = wrap_angle(frame[HEADING])


def observe(frame: Frame) -> Instant:
    speed, gamma, chi, alpha, bank, p, q = (frame[name] for name in STATES[3:])
    # The air velocity is relative to the last frame's wind; the change acts in this one.
    wind = Vector(*(frame[name] for name in WIND))
    old_wind = Vector(*(Memory(frame, name).exchange("before", frame[name]) for name in WIND))
    wind_rate = Vector() if frame.settling else (wind - old_wind) * (1 / frame.dt)
    path = path_axes(gamma, chi)
    field = field_acceleration(GRAVITY, gamma, path, wind_rate)

    sin_alpha, cos_alpha, sin_bank, cos_bank = sin(alpha), cos(alpha), sin(bank), cos(bank)
    per_speed = 1.0 / speed
    wind_yaw_rate = (field.z * sin_bank + field.y * cos_bank) * per_speed
    r = (wind_yaw_rate + p * sin_alpha) / cos_alpha

    wind_axes = Axes(
        Vector(cos_alpha, 0.0, sin_alpha), Vector(0.0, 1.0, 0.0), Vector(-sin_alpha, 0.0, cos_alpha)
    )
    in_path = (
        Vector(cos_alpha, sin_alpha * sin_bank, -(sin_alpha * cos_bank)),
        Vector(0.0, cos_bank, sin_bank),
        Vector(sin_alpha, -(cos_alpha * sin_bank), cos_alpha * cos_bank),
    )
    # Seen from a frame that has turned with the heading, so that roll and pitch don't depend on it.
    nose, wing, belly = (path_axes(gamma, 0.0).compose(axis) for axis in in_path)
    euler = Vector(
        atan2(wing.z, belly.z),
        atan2(-nose.z, length(nose.x, nose.y)),
        wrap_angle(chi + atan2(nose.y, nose.x)),
    )
    # JSBSim's alphadot is blind to gusts, so their part of the last rate is taken out of it.
    gust = times(Vector(0.0, sin_bank, -cos_bank).dot(path.resolve(wind_rate)), per_speed)
    motion = Motion(
        north=frame[NORTH],
        east=frame[EAST],
        altitude=frame[ALTITUDE],
        velocity=path.x * speed + old_wind,
        body=Axes(*(path.compose(axis) for axis in in_path)),
        euler=euler,
        rates=Vector(p, q, r),
        airspeed=speed,
        alpha=alpha,
        beta=0.0,
        wind_axes=wind_axes,
        stability_axes=wind_axes,
        alpha_rate=frame[rate_name(ALPHA)] - Memory(frame, ALPHA).exchange("gust", gust),
        angular_acceleration=Vector(frame[rate_name(ROLL_RATE)], frame[rate_name(PITCH_RATE)]),
    )
    return Instant(motion, gamma, bank, field)


def free_rates(instant: Instant, load: Load, mass: Mass) -> dict[str, Value]:
    """The rate of each state, when the airframe's own moments turn it."""
    motion, field, bank = instant.motion, instant.field, instant.bank
    along, normal = specific_force(motion, load, mass)
    per_speed = 1.0 / motion.airspeed
    speed_rate, path_rate, heading_rate = path_rates(
        along, normal, bank, field, per_speed, 1.0 / cos(instant.flight_path)
    )
    wind_pitch_rate = (normal - field.z * cos(bank) + field.y * sin(bank)) * per_speed
    spin = angular_acceleration(motion, load, mass)
    return {
        NORTH: motion.velocity.x,
        EAST: motion.velocity.y,
        ALTITUDE: -motion.velocity.z,
        AIRSPEED: speed_rate,
        FLIGHT_PATH: path_rate,
        HEADING: heading_rate,
        ALPHA: motion.rates.y - wind_pitch_rate,
        BANK: motion.wind_axes.x.dot(motion.rates) + heading_rate * sin(instant.flight_path),
        ROLL_RATE: spin.x,
        PITCH_RATE: spin.y,
    }


def specific_force(motion: Motion, load: Load, mass: Mass) -> tuple[Value, Value]:
    """Along the air velocity, and along the lift. A side force does nothing to a point mass."""
    along, _, below = motion.wind_axes.resolve(load.force) * (1.0 / mass.slugs)
    return along, -below


def angular_acceleration(motion: Motion, load: Load, mass: Mass) -> Vector:
    """Each axis on its own: the coupling through the other axes' accelerations is neglected."""
    inertia = mass.inertia
    x, y, z = load.moment - motion.rates.cross(inertia.compose(motion.rates))
    return Vector(x * (1.0 / inertia.x.x), y * (1.0 / inertia.y.y), z * (1.0 / inertia.z.z))


def range_status(rates: dict[str, Value], frame: Frame) -> Value:
    """The code of what stops the aircraft in this frame, or zero."""
    status: Value = 0.0
    for code, is_beyond in (
        (Status.TOO_HIGH, frame[ALTITUDE] > CEILING),
        (Status.TUMBLING, abs(frame[ALPHA]) > _GREATEST_ALPHA),
        (Status.VERTICAL, abs(frame[FLIGHT_PATH]) > _STEEPEST_PATH),
        (Status.TOO_SLOW, frame[AIRSPEED] < _LEAST_AIRSPEED),
        (Status.GROUND, frame["position/h-agl-ft"] <= 0.0),
    ):
        status = where(is_beyond, float(code), status)
    size = sum(abs(rate) for name, rate in rates.items() if name not in POSITION)
    return where(size < _GREATEST_RATE, status, float(Status.DIVERGED))


def publish_accelerations(instant: Instant, rates: dict[str, Value], frame: Frame) -> None:
    motion = instant.motion
    speed_rate, turning = rates[AIRSPEED], motion.airspeed * rates[ALPHA]
    change = motion.wind_axes.compose(Vector(speed_rate, 0.0, turning))
    frame.update(change.named("accelerations/{}dot-ft_sec2", "uvw"))
    spin = Vector(rates[ROLL_RATE], rates[PITCH_RATE])
    frame.update(spin.named("accelerations/{}dot-rad_sec2", "pqr"))
    frame.update(spin.named("accelerations/{}idot-rad_sec2", "pqr"))
