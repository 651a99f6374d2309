"""Air data, rates and load factors: the properties that the controls read one frame late."""

import math
from dataclasses import dataclass

from jaxsim.airframe.atmosphere import SEA_LEVEL_DENSITY, Air
from jaxsim.airframe.constants import (
    DEGREES_PER_RADIAN,
    FPS_PER_KNOT,
    FREEZING,
    GRAVITY,
    METRES_PER_FOOT,
)
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.metrics import REFERENCE_POINT
from jaxsim.airframe.motion import Motion, publish_angle
from jaxsim.airframe.pitot import calibrated_speed, impact_ratio
from jaxsim.core.earth import meridian_place
from jaxsim.core.frame import Frame
from jaxsim.core.stage import Stage
from jaxsim.graph.ops import atan2, cos, length, sin, sqrt, wrap_angle, wrapped
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.airframe import Metrics


@dataclass(frozen=True)
class AirDataStage(Stage):
    """The stage that publishes the airspeeds, flow angles, flight path and load factors."""

    metrics: Metrics

    def step(self, frame: Frame) -> None:
        motion, air, mass = frame.require(Motion), frame.require(Air), frame.require(Mass)
        _update_air_data(self.metrics, motion, air, mass, frame)


def _update_air_data(metrics: Metrics, motion: Motion, air: Air, mass: Mass, frame: Frame) -> None:
    speed, (u, v, w) = motion.airspeed, motion.air_velocity
    qbar, mach = 0.5 * air.density * speed * speed, speed * (1.0 / air.sound_speed)
    height = frame["position/h-agl-ft"]
    reference_height = height - motion.body.compose(mass.arm(frame.vector(REFERENCE_POINT))).z
    per_span = 1 / metrics.span if metrics.span else math.inf
    total_temperature = air.temperature * (1.0 + 0.2 * mach * mach)
    speeds = {
        "vt": speed,
        "vtrue": speed,
        "vc": calibrated_speed(mach, air),
        "ve": speed * sqrt(air.density / SEA_LEVEL_DENSITY),
    }
    frame.update({f"velocities/{name}-fps": value for name, value in speeds.items()})
    frame.update({f"velocities/{n}-kts": speeds[n] / FPS_PER_KNOT for n in ("vtrue", "vc", "ve")})
    publish_angle("aero/alpha", motion.alpha, frame)
    publish_angle("aero/beta", motion.beta, frame)
    publish_angle("aero/mag-beta", abs(motion.beta), frame)
    frame.update(
        {
            "aero/qbar-psf": qbar,
            "aero/qbarUW-psf": 0.5 * air.density * (u * u + w * w),
            "aero/qbarUV-psf": 0.5 * air.density * (u * u + v * v),
            "aero/Re": speed * metrics.chord / air.kinematic_viscosity,
            "aero/alphadot-rad_sec": motion.alpha_rate,
            "aero/alphadot-deg_sec": motion.alpha_rate * DEGREES_PER_RADIAN,
            "aero/betadot-rad_sec": motion.beta_rate,
            "aero/betadot-deg_sec": motion.beta_rate * DEGREES_PER_RADIAN,
            "aero/h_b-cg-ft": height * per_span,
            "aero/h_b-mac-ft": reference_height * per_span,
            # This lift is the previous frame's.
            "forces/load-factor": frame["forces/fwz-aero-lbs"] / mass.weight,
            "velocities/mach": mach,
            "velocities/machU": u / air.sound_speed,
            "propulsion/pt-lbs_sqft": air.pressure + air.pressure * impact_ratio(mach),
            "propulsion/tat-r": total_temperature,
            "propulsion/tat-c": (total_temperature - FREEZING) / 1.8,
            **motion.air_velocity.named("velocities/{}-aero-fps", "uvw"),
            **motion.air_rates.named("velocities/{}-aero-rad_sec", "pqr"),
        }
    )
    _publish_path(motion, frame)
    _publish_visual_point(motion.body.compose(mass.arm(metrics.visual_point)), motion, frame)
    _publish_load_factors(mass.arm(metrics.eye_point), motion, frame)


def _publish_path(motion: Motion, frame: Frame) -> None:
    north, east, down = motion.velocity
    ground_speed = length(north, east)
    (p, q, r), (roll, pitch, _) = motion.rates, motion.euler
    heading_rate = (q * sin(roll) + r * cos(roll)) / cos(pitch)
    publish_angle("flight-path/gamma", atan2(-down, ground_speed), frame)
    frame.update(
        {
            "velocities/vg-fps": ground_speed,
            "velocities/ned-velocity-mag-fps": length(north, east, down),
            "flight-path/psi-gt-rad": wrap_angle(atan2(east, north)),
            "velocities/phidot-rad_sec": p + heading_rate * sin(pitch),
            "velocities/thetadot-rad_sec": q * cos(roll) - r * sin(roll),
            "velocities/psidot-rad_sec": heading_rate,
            **(motion.position.distances * METRES_PER_FOOT).named(
                "position/distance-from-start-{}-mt", ("lat", "lon", "mag")
            ),
        }
    )


def _publish_visual_point(offset: Vector, motion: Motion, frame: Frame) -> None:
    """Publish the position of the point at this offset from the CG, in north, east and down."""
    position, (north, east, down) = motion.position, offset
    out, up = meridian_place(position.latitude, position.geodetic_height - down)
    out, up = out - north * sin(position.latitude), up + north * cos(position.latitude)
    longitude = wrapped(position.longitude + atan2(east, out), 2 * math.pi)
    frame["position/vrp-gc-latitude_deg"] = atan2(up, length(out, east)) * DEGREES_PER_RADIAN
    frame["position/vrp-longitude_deg"] = longitude * DEGREES_PER_RADIAN
    frame["position/vrp-radius-ft"] = length(out, east, up)


def _publish_load_factors(eye: Vector, motion: Motion, frame: Frame) -> None:
    at_cg, rates = motion.specific_force, motion.inertial_rates
    pilot = at_cg + motion.angular_acceleration.cross(eye) + rates.cross(rates.cross(eye))
    frame.update((Vector(at_cg.x, at_cg.y, -at_cg.z) * (1 / GRAVITY)).named("accelerations/N{}"))
    frame.update(pilot.named("accelerations/a-pilot-{}-ft_sec2"))
    frame.update((pilot * (1 / GRAVITY)).named("accelerations/n-pilot-{}-norm"))
