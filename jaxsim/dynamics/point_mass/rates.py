"""The point mass's states, and their rates under a load."""

from dataclasses import dataclass

from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.dynamics.interface import Instant
from jaxsim.dynamics.point_mass.flight_path import path_rates
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import cos, sin, times
from jaxsim.graph.vectors import Load, Vector

NORTH, EAST, ALTITUDE = (f"point-mass/{name}-ft" for name in ("north", "east", "altitude"))
AIRSPEED = "point-mass/airspeed-fps"
FLIGHT_PATH, HEADING = "point-mass/flight-path-rad", "point-mass/heading-rad"
ALPHA, BANK = "point-mass/alpha-rad", "point-mass/bank-rad"
ROLL_RATE, PITCH_RATE = "point-mass/p-rad_sec", "point-mass/q-rad_sec"
POSITION = (NORTH, EAST, ALTITUDE)
STATES = (*POSITION, AIRSPEED, FLIGHT_PATH, HEADING, ALPHA, BANK, ROLL_RATE, PITCH_RATE)


@dataclass(frozen=True)
class PointMassInstant(Instant):
    """The motion, and what else the point mass needs to compute its rates from a load."""

    flight_path: Value
    bank: Value
    field: Vector  # the acceleration due to gravity and the changing wind, in flight-path axes


def free_rates(instant: PointMassInstant, load: Load, mass: Mass) -> dict[str, Value]:
    """Return each state's rate, when the airframe's own moments set the attitude."""
    motion, field, bank = instant.motion, instant.field, instant.bank
    along, normal = specific_force(motion, load, mass)
    per_speed = 1.0 / motion.airspeed
    speed_rate, path_rate, heading_rate = path_rates(
        along, normal, bank, field, per_speed, 1.0 / cos(instant.flight_path)
    )
    wind_pitch_rate = (normal - field.z * cos(bank) + times(field.y, sin(bank))) * per_speed
    omega_dot = angular_acceleration(motion, load, mass)
    return {
        NORTH: motion.velocity.x,
        EAST: motion.velocity.y,
        ALTITUDE: -motion.velocity.z,
        AIRSPEED: speed_rate,
        FLIGHT_PATH: path_rate,
        HEADING: heading_rate,
        ALPHA: motion.rates.y - wind_pitch_rate,
        BANK: motion.wind_axes.x.dot(motion.rates) + heading_rate * sin(instant.flight_path),
        ROLL_RATE: omega_dot.x,
        PITCH_RATE: omega_dot.y,
    }


def specific_force(motion: Motion, load: Load, mass: Mass) -> tuple[Value, Value]:
    """Return the specific force along the air velocity and the lift. Side force is ignored."""
    along, _, below = motion.wind_axes.resolve(load.force) * mass.per_slug
    return along, -below


def angular_acceleration(motion: Motion, load: Load, mass: Mass) -> Vector:
    """Return the angular acceleration, neglecting coupling from the other axes' accelerations."""
    inertia = mass.inertia
    x, y, z = load.moment - motion.rates.cross(inertia.compose(motion.rates))
    return Vector(x * (1.0 / inertia.x.x), y * (1.0 / inertia.y.y), z * (1.0 / inertia.z.z))
