"""A propeller's blade angle: its governor, feathering and reverse, in flight and in trim."""

import math

from jaxsim.core.slots import slot_name
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import clamp, negate, nonzero, where
from jaxsim.parsers.engines import LiquidRocket, Piston, SolidRocket, Turbine, Turboprop
from jaxsim.parsers.propulsion import Blades, Propeller
from jaxsim.propulsion.engine_run import SPEED, Running

# The propeller's trim unknown. It runs from 0 to 1, from the least absorbed power to the most.
BALANCE = "propeller-balance"
HELD_RPM = "held-rpm"  # in trim, the speed that a governor in the aircraft's own controls holds
_SPEED_OF_SOUND = 1116.0
_MIN_GOVERNED_RPM = 200.0  # below this speed, the oil pressure can't move the blades


def blade_angle(blades: Blades, run: Running) -> Value:
    """Update and return the blade angle. A governor moves it at 1°/s for each rpm of error."""
    angle, rpm, has_governor = run["blade-angle"], run.memory[SPEED] * 60.0, _has_governor(run)
    if run.frame.in_trim or is_exactly(has_governor, False):
        return angle
    can_move, coarse, top_rpm = rpm > _MIN_GOVERNED_RPM, blades.pitch[1], blades.rpm_range[1]
    error = where(can_move, rpm - _target_rpm(blades, run), 0.0)
    moved = clamp(angle + error * run.frame.dt, *blades.pitch)
    reverse = angle + where(can_move, (_reverse_angle(blades, run) - angle) / 200.0, 0.0)
    limited = clamp(reverse + (top_rpm - rpm) / 50.0, blades.reverse_pitch, coarse)
    moved = where(is_reversed(run), where(rpm > top_rpm, limited, reverse), moved)
    moved = where(nonzero(_lever("feather", run)), angle + (coarse - angle) / 300.0, moved)
    run["blade-angle"] = where(has_governor, moved, angle)
    return run["blade-angle"]


def is_reversed(run: Running) -> Value:
    return isinstance(run.engine.core, Turboprop) and nonzero(run["reverser"])


def settle(propeller: Propeller, run: Running) -> None:
    """Set the propeller's speed and blade angle from its trim unknown, if trim has set that.

    A governor holds its set speed over the middle third of the unknown's range. In the other two
    thirds the blades are on a pitch stop.
    """
    if (balance := run.frame.visible(slot_name(run.engine.name, BALANCE))) is None:
        return
    blades, speed = propeller.blades, balance * top_speed(propeller, run.engine.core)
    if blades.is_variable:
        (fine, coarse), thirds, held_rpm = blades.pitch, 3.0 * balance, run.memory[HELD_RPM]
        held = clamp(thirds, 1.0, 2.0)
        target = where(held_rpm > 0.0, held_rpm, _target_rpm(blades, run))
        fastest = 1.5 * max(blades.rpm_range) or 60 * top_speed(propeller, run.engine.core)
        beyond = where(thirds > 2.0, fastest - target, target)
        has_governor, is_feathered = _has_governor(run), nonzero(_lever("feather", run))
        free = where(is_reversed(run), _reverse_angle(blades, run), run["blade-angle"])
        free = where(has_governor, where(is_feathered, coarse, free), run["blade-angle"])
        governs = (has_governor & negate(is_feathered | is_reversed(run))) | (held_rpm > 0.0)
        run["blade-angle"] = where(governs, fine + (held - 1.0) * (coarse - fine), free)
        speed = where(governs, (target + beyond * (thirds - held)) / 60.0, speed)
    run.memory[SPEED] = speed


def top_speed(propeller: Propeller, core: object) -> float:
    """Return a speed, in rev/s, that is well above any at which the propeller should turn."""
    if isinstance(core, Piston):
        return 2 * core.max_rpm / (60 * propeller.gear_ratio)
    return 1.5 * _SPEED_OF_SOUND / (math.pi * propeller.diameter)


def first_balance(propeller: Propeller) -> float:
    """Return a first guess of the trim unknown, fast enough to run at any governor setting."""
    return 0.8 if propeller.blades.is_variable and propeller.blades.is_governed else 0.4


def _has_governor(run: Running) -> Value:
    return abs(run["constant-speed-mode"]) >= 1.0


def _lever(name: str, run: Running) -> Value:
    """Return a propeller lever's position. As in JSBSim, it is zero on a turbine or a rocket."""
    is_jet = isinstance(run.engine.core, Turbine | LiquidRocket | SolidRocket)
    return 0.0 if is_jet else run.lever(name)


def _target_rpm(blades: Blades, run: Running) -> Value:
    low, high = blades.rpm_range
    return low + (high - low) * _lever("advance", run)


def _reverse_angle(blades: Blades, run: Running) -> Value:
    return blades.pitch[0] + (blades.reverse_pitch - blades.pitch[0]) * run.lever("throttle")
