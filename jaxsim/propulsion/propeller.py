"""A propeller: its thrust, its moments, its speed and its governor."""

import math

from jaxsim.airframe.motion import Motion
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, atan2, clamp, length, nonzero, sqrt, where
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.parsers.engines import LiquidRocket, SolidRocket, Turbine
from jaxsim.parsers.propulsion import Blades, Propeller
from jaxsim.propulsion.engine_run import SPEED, Running

ACCELERATION = "propeller-acceleration"
# The propeller's trim unknown. It runs from 0 to 1, from the least absorbed power to the most.
BALANCE = "propeller-balance"
PROPELLER_SLOTS = (SPEED, ACCELERATION, BALANCE)
_SPEED_OF_SOUND = 1116.0


def propeller_load(
    propeller: Propeller, power: Value, shaft: Axes, hub: Vector, motion: Motion, run: Running
) -> Load:
    """Return the propeller's force and moment, and integrate its speed.

    Every term uses the previous frame's speed, which is updated last.
    """
    n, air, diameter, sense = run.memory[SPEED], run.air, propeller.diameter, propeller.sense
    axial, right, down = shaft.resolve(motion.air_velocity + motion.air_rates.cross(hub))
    omega = 2 * math.pi * n
    per_omega = 1.0 / at_least(omega, 0.01)
    advance = axial * where(n > 0.01, per_omega * (2 * math.pi / diameter), 1 / diameter)
    tip_mach = length(math.pi * diameter * n, axial) * (1.0 / air.sound_speed)

    point = (advance, _blade_angle(propeller.blades, run)) if propeller.blades else (advance,)
    coefficient = interpolate(propeller.thrust, *point) * propeller.thrust_factor
    absorbed = interpolate(propeller.power, *point)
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
        force, hub.cross(force) + shaft.x * reaction + motion.inertial_rates.cross(momentum)
    )


def settle(propeller: Propeller, fastest_rpm: float | None, run: Running) -> None:
    """Set the propeller's speed and blade angle from its trim unknown.

    A governor holds its set speed over the middle third of the unknown's range. In the other two
    thirds the blades are on a pitch stop.
    """
    balance, blades = run.memory[BALANCE], propeller.blades
    if blades and blades.governed_rpm:
        (fine, coarse), thirds = blades.pitch, 3.0 * balance
        held = clamp(thirds, 1.0, 2.0)
        run["blade-angle"] = fine + (held - 1.0) * (coarse - fine)
        target = _target_rpm(blades.governed_rpm, run)
        beyond = where(thirds > 2.0, 1.5 * max(blades.governed_rpm) - target, target)
        run.memory[SPEED] = (target + beyond * (thirds - held)) / 60.0
    elif fastest_rpm:
        run.memory[SPEED] = balance * (2 * fastest_rpm / (60 * propeller.gear_ratio))
    else:
        run.memory[SPEED] = balance * (1.5 * _SPEED_OF_SOUND / (math.pi * propeller.diameter))


def first_balance(propeller: Propeller) -> float:
    """Return a first guess of the trim unknown, fast enough to run at any governor setting."""
    return 0.8 if propeller.blades and propeller.blades.governed_rpm else 0.4


def _lever(name: str, run: Running) -> Value:
    """Return a propeller lever's position. As in JSBSim, it is zero on a turbine or a rocket."""
    is_jet = isinstance(run.engine.core, Turbine | LiquidRocket | SolidRocket)
    return 0.0 if is_jet else run.lever(name)


def _target_rpm(governed: tuple[float, float], run: Running) -> Value:
    return governed[0] + (governed[1] - governed[0]) * _lever("advance", run)


def _blade_angle(blades: Blades, run: Running) -> Value:
    """Update and return the blade angle. A governor moves it at 1°/s for each rpm of error."""
    angle, rpm = run["blade-angle"], run.memory[SPEED] * 60.0
    if blades.governed_rpm and not run.frame.in_trim:
        error = where(rpm > 200.0, rpm - _target_rpm(blades.governed_rpm, run), 0.0)
        governed = clamp(angle + error * run.frame.dt, *blades.pitch)
        feathering = angle + (blades.pitch[1] - angle) / 300.0
        angle = run["blade-angle"] = where(nonzero(_lever("feather", run)), feathering, governed)
    return angle
