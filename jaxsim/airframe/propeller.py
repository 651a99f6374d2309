"""A fixed-pitch propeller: its thrust, its moments and its speed."""

import math

from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.constants import FOOT_POUNDS_PER_HP
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion, length
from jaxsim.frame import Frame, memory_name
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, atan2, sqrt, where
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.parsers.names import indexed
from jaxsim.parsers.propulsion import Propeller


def speed_name(index: int) -> str:
    """Where a propeller's speed is kept, in revolutions a second."""
    return memory_name(indexed("propulsion/engine", index), "propeller-speed")


def acceleration_name(index: int) -> str:
    return memory_name(indexed("propulsion/engine", index), "propeller-acceleration")


def propeller_load(
    propeller: Propeller, index: int, hp: Value, motion: Motion, air: Air, mass: Mass, frame: Frame
) -> Load:
    """Everything uses the speed of the last frame; that is stepped at the end."""
    n, diameter, sense = frame[speed_name(index)], propeller.diameter, propeller.sense
    shaft, hub = Axes.turned(0.0, propeller.pitch, propeller.yaw), mass.arm(propeller.location)
    axial, right, down = shaft.resolve(motion.air_velocity + motion.rates.cross(hub))
    advance = axial / (where(n > 0.01, n, 1.0) * diameter)
    tip_mach = length(math.pi * diameter * n, axial) / air.sound_speed

    coefficient = interpolate(propeller.thrust, advance) * propeller.thrust_factor
    absorbed = interpolate(propeller.power, advance)
    if propeller.thrust_mach:
        coefficient *= interpolate(propeller.thrust_mach, tip_mach)
    if propeller.power_mach:
        absorbed *= interpolate(propeller.power_mach, tip_mach)
    per_density = coefficient * n * n * diameter**4
    thrust, turning = per_density * air.density, at_least(n, 0.01)
    absorbed *= air.density * turning * turning * turning * (propeller.power_factor * diameter**5)

    wake = axial * abs(axial) + per_density * (8 / (math.pi * diameter**2))
    root = sqrt(at_least(abs(wake), 1e-30))
    induced = 0.5 * (where(wake < 0.0, -root, root) - axial)
    if propeller.p_factor > 1e-4:  # the thrust acts off the hub, towards the descending blade
        across = length(right, down)
        per_speed = atan2(across, axial + induced) / across * (sense * propeller.p_factor / 12)
        hub += Vector(0.0, per_speed * down, -(per_speed * right))

    omega, power = 2 * math.pi * n, hp * FOOT_POUNDS_PER_HP
    force = shaft.x * thrust
    reaction = shaft.x * (power / at_least(omega, 0.01) * -sense)
    momentum = shaft.x * (omega * (propeller.inertia * sense * propeller.gyroscopic_sign))

    torque = (power - absorbed) / where(omega > 0.01, omega, 1.0)
    acceleration = frame[acceleration_name(index)] = torque / (2 * math.pi * propeller.inertia)
    frame[speed_name(index)] = n if frame.settling else at_least(n + frame.dt * acceleration, 0.0)
    name = indexed("propulsion/engine", index)
    frame[f"{name}/propeller-rpm"] = frame[speed_name(index)] * 60.0
    frame[f"{name}/thrust-lbs"], frame[f"{name}/advance-ratio"] = thrust, advance
    frame[f"{name}/helical-tip-Mach"] = tip_mach
    frame[f"{name}/prop-induced-velocity_fps"] = induced
    frame[f"{name}/thrust-coefficient"] = coefficient
    return Load(force, hub.cross(force) + reaction + motion.rates.cross(momentum))
