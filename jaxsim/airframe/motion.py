"""An aircraft's motion at one instant, which the dynamics give to the airframe and controls."""

from dataclasses import dataclass

from jaxsim.airframe.constants import DEGREES_PER_RADIAN, METRES_PER_FOOT
from jaxsim.core.earth import meridian_place
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import atan2
from jaxsim.graph.vectors import NED, Axes, Vector

TERRAIN = "position/terrain-elevation-asl-ft"
ORIGIN_LATITUDE, ORIGIN_LONGITUDE = "origin latitude", "origin longitude"
ORIGIN_ALTITUDE = "origin altitude"


@dataclass(frozen=True)
class GeodeticPosition:
    """The aircraft's position, in ft and rad."""

    altitude: Value  # JSBSim's h-sl, which is measured along the geocentric radius
    geodetic_height: Value
    latitude: Value  # geodetic
    longitude: Value
    from_start: Vector  # north, east and up, from sea level below the starting point
    distances: Vector  # ground distances from the start: along a meridian, a parallel, and direct


@dataclass(frozen=True)
class Motion:
    """The aircraft's kinematic state in one frame, in ft, s and rad."""

    position: GeodeticPosition
    velocity: Vector  # over the ground: north, east, down
    body: Axes  # the body axes, expressed in north, east, down
    euler: Vector  # roll, pitch, heading
    rates: Vector  # p, q, r, relative to the Earth
    inertial_rates: Vector
    air_rates: Vector
    airspeed: Value
    alpha: Value
    beta: Value
    wind_axes: Axes  # expressed in body axes
    stability_axes: Axes
    # The fields below come from the previous frame's forces, as in JSBSim.
    alpha_rate: Value
    beta_rate: Value
    specific_force: Vector  # the non-gravitational force per unit mass, in body axes
    angular_acceleration: Vector

    @property
    def air_velocity(self) -> Vector:
        """The velocity relative to the air, in body axes."""
        return self.wind_axes.x * self.airspeed


def declare_motion(layout: Layout) -> None:
    layout.declare_settings({TERRAIN: 0.0})
    layout.declare_slots(ORIGIN_LATITUDE, ORIGIN_LONGITUDE, ORIGIN_ALTITUDE)


def publish_motion(motion: Motion, frame: Frame) -> None:
    """Publish the properties that the controls read without a frame's delay."""
    position, height = motion.position, motion.position.geodetic_height - frame[TERRAIN]
    frame.update(
        {
            "position/h-sl-ft": position.altitude,
            "position/h-sl-meters": position.altitude * METRES_PER_FOOT,
            "position/geod-alt-ft": position.geodetic_height,
            "position/geod-alt-km": position.geodetic_height * (METRES_PER_FOOT / 1000),
            "position/h-agl-ft": height,
            "position/h-agl-km": height * (METRES_PER_FOOT / 1000),
            **position.from_start.named("position/from-start-neu-{}-ft", "neu"),
            "velocities/h-dot-fps": -motion.velocity.z,
            **motion.velocity.named("velocities/v-{}-fps", NED),
            **motion.body.resolve(motion.velocity).named("velocities/{}-fps", "uvw"),
            **motion.rates.named("velocities/{}-rad_sec", "pqr"),
            **motion.inertial_rates.named("velocities/{}i-rad_sec", "pqr"),
            **motion.euler.named("attitude/{}-rad", ("roll", "pitch", "heading-true")),
        }
    )
    for name, angle in zip(("phi", "theta", "psi"), motion.euler, strict=True):
        publish_angle(f"attitude/{name}", angle, frame)
    out, up = meridian_place(position.latitude, position.geodetic_height)
    publish_angle("position/lat-geod", position.latitude, frame)
    publish_angle("position/lat-gc", atan2(up, out), frame)
    publish_angle("position/long-gc", position.longitude, frame)


def publish_angle(stem: str, angle: Value, frame: Frame) -> None:
    frame[f"{stem}-rad"], frame[f"{stem}-deg"] = angle, angle * DEGREES_PER_RADIAN
