"""A propeller: its thrust, its moments and its speed."""

import math

from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, atan2, length, sqrt, where
from jaxsim.graph.vectors import Axes, Load
from jaxsim.parsers.propulsion import Propeller
from jaxsim.propulsion.blades import BALANCE, HELD_RPM, blade_angle
from jaxsim.propulsion.engine_run import SPEED, Running

ACCELERATION = "propeller-acceleration"
PROPELLER_SLOTS = (SPEED, ACCELERATION, BALANCE, HELD_RPM)


def has_p_factor(propeller: Propeller) -> bool:
    return propeller.p_factor > 1e-4


def propeller_load(
    propeller: Propeller, power: Value, shaft: Axes, motion: Motion, mass: Mass, run: Running
) -> Load:
    """Return the propeller's force and moment, and integrate its speed.

    Every term uses the previous frame's speed, which is updated last.
    """
    n, air, diameter, blades = run.memory[SPEED], run.air, propeller.diameter, propeller.blades
    hub, sense = mass.arm(run.engine.location), run["propeller-sense"]
    axial, right, down = shaft.resolve(motion.air_velocity + motion.air_rates.cross(hub))
    omega = 2 * math.pi * n
    per_omega = 1.0 / at_least(omega, 0.01)
    advance = axial * where(n > 0.01, per_omega * (2 * math.pi / diameter), 1 / diameter)
    tip_mach = length(math.pi * diameter * n, axial) * (1.0 / air.sound_speed)

    point = (advance, blade_angle(blades, run)) if blades.is_variable else (advance,)
    coefficient = interpolate(propeller.thrust, *point) * propeller.thrust_factor
    absorbed = interpolate(propeller.power, *point)
    if propeller.thrust_mach:
        coefficient *= interpolate(propeller.thrust_mach, tip_mach)
    if propeller.power_mach:
        absorbed *= interpolate(propeller.power_mach, tip_mach)
    if propeller.thrust_rpm:
        coefficient *= interpolate(propeller.thrust_rpm, n * 60.0)
    if propeller.power_rpm:
        absorbed *= interpolate(propeller.power_rpm, n * 60.0)
    per_density = coefficient * n * n * diameter**4
    thrust, turning = per_density * air.density, at_least(n, 0.01)
    absorbed *= air.density * turning * turning * turning * (propeller.power_factor * diameter**5)

    wake = axial * abs(axial) + per_density * (8 / (math.pi * diameter**2))
    root = sqrt(at_least(abs(wake), 1e-30))
    induced = 0.5 * (where(wake < 0.0, -root, root) - axial)
    if has_p_factor(propeller):  # the thrust acts off the hub, towards the descending blade
        across, (_, y, z) = length(right, down), run.engine.location
        per_speed = atan2(across, axial + induced) / across * (sense * propeller.p_factor)
        run["y-position"], run["z-position"] = y + per_speed * down, z + per_speed * right
    arm = mass.arm(run.frame.vector(f"{run.engine.name}/{{}}-position"))

    power = where(omega > 0.01, power, at_least(power, 0.0))  # friction can't turn it from rest
    reaction = power * per_omega * -sense
    momentum = shaft.x * (omega * (propeller.inertia * sense * propeller.gyroscopic_sign))
    torque = (power - absorbed) * where(omega > 0.01, per_omega, 1.0)
    acceleration = run.memory[ACCELERATION] = torque / (2 * math.pi * propeller.inertia)
    if not run.frame.in_trim:
        run.memory[SPEED] = at_least(n + run.frame.dt * acceleration, 0.0)
    run["propeller-rpm"], run["engine-rpm"] = run.memory[SPEED] * 60.0, run.rpm
    run["thrust-lbs"], run["thrust-coefficient"], run["advance-ratio"] = (
        thrust,
        coefficient,
        advance,
    )
    run["helical-tip-Mach"], run["prop-induced-velocity_fps"] = tip_mach, induced
    run["propeller-torque-ftlb"], run["propeller-power-ftlbps"] = reaction, absorbed
    force = shaft.x * thrust
    return Load(
        force, arm.cross(force) + shaft.x * reaction + motion.inertial_rates.cross(momentum)
    )
