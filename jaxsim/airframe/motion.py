"""How an aircraft moves at one instant: what the dynamics tell the airframe and the controls."""

from dataclasses import dataclass

from jaxsim.airframe.constants import DEGREES_PER_RADIAN, METRES_PER_FOOT
from jaxsim.earth import ECCENTRICITY_SQUARED, EQUATORIAL_RADIUS
from jaxsim.frame import Frame
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, atan2, cos, sin, sqrt
from jaxsim.graph.vectors import Axes, Vector

TERRAIN = "position/terrain-elevation-asl-ft"
ORIGIN_LATITUDE, ORIGIN_LONGITUDE = "origin latitude", "origin longitude"
ORIGIN_ALTITUDE = "origin altitude"


@dataclass(frozen=True)
class Motion:
    north: Value
    east: Value
    altitude: Value
    velocity: Vector  # over the ground: north, east, down
    body: Axes  # in north, east, down
    euler: Vector  # roll, pitch, heading
    rates: Vector  # p, q, r
    airspeed: Value
    alpha: Value
    beta: Value
    wind_axes: Axes  # in body axes
    stability_axes: Axes
    alpha_rate: Value  # these two are a frame old, as in JSBSim
    angular_acceleration: Vector

    @property
    def air_velocity(self) -> Vector:
        """In body axes."""
        return self.wind_axes.x * self.airspeed


def length(*parts: Value) -> Value:
    """Has a finite slope at zero."""
    return sqrt(at_least(sum(part * part for part in parts), 1e-30))


def publish_motion(motion: Motion, frame: Frame) -> None:
    """The properties that are fresh when the controls read them."""
    height = motion.altitude - frame[TERRAIN]
    frame.update(
        {
            "position/h-sl-ft": motion.altitude,
            "position/h-sl-meters": motion.altitude * METRES_PER_FOOT,
            "position/geod-alt-ft": motion.altitude,
            "position/h-agl-ft": height,
            "position/h-agl-km": height * (METRES_PER_FOOT / 1000),
            "position/from-start-neu-n-ft": motion.north,
            "position/from-start-neu-e-ft": motion.east,
            "position/from-start-neu-u-ft": motion.altitude - frame[ORIGIN_ALTITUDE],
            "velocities/h-dot-fps": -motion.velocity.z,
            **motion.velocity.named("velocities/v-{}-fps", ("north", "east", "down")),
            **motion.body.resolve(motion.velocity).named("velocities/{}-fps", "uvw"),
            **motion.rates.named("velocities/{}-rad_sec", "pqr"),
            **motion.rates.named("velocities/{}i-rad_sec", "pqr"),
            **motion.euler.named("attitude/{}-rad", ("roll", "pitch", "heading-true")),
        }
    )
    for name, angle in zip(("phi", "theta", "psi"), motion.euler, strict=True):
        publish_angle(f"attitude/{name}", angle, frame)
    _publish_coordinates(motion, frame)


def publish_angle(stem: str, angle: Value, frame: Frame) -> None:
    frame[f"{stem}-rad"], frame[f"{stem}-deg"] = angle, angle * DEGREES_PER_RADIAN


def _publish_coordinates(motion: Motion, frame: Frame) -> None:
    """The flat Earth is laid on the WGS84 ellipsoid at the starting point."""
    start = frame[ORIGIN_LATITUDE]
    squash = 1.0 - ECCENTRICITY_SQUARED * sin(start) * sin(start)
    east_radius = EQUATORIAL_RADIUS / sqrt(squash) + frame[ORIGIN_ALTITUDE]
    north_radius = EQUATORIAL_RADIUS * (1 - ECCENTRICITY_SQUARED) / (squash * sqrt(squash))
    latitude = start + motion.north / (north_radius + frame[ORIGIN_ALTITUDE])
    longitude = frame[ORIGIN_LONGITUDE] + motion.east / (east_radius * cos(start))
    geocentric = atan2((1 - ECCENTRICITY_SQUARED) * sin(latitude), cos(latitude))
    publish_angle("position/lat-geod", latitude, frame)
    publish_angle("position/lat-gc", geocentric, frame)
    publish_angle("position/long-gc", longitude, frame)
