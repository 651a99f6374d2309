"""Flight by commanded attitude: α and bank follow their commands through lags with limits."""

import math
from dataclasses import replace
from typing import Literal

from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.mass import Mass
from jaxsim.core.frame import Frame
from jaxsim.dynamics.interface import LoadFunction
from jaxsim.dynamics.point_mass.rates import (
    ALPHA,
    BANK,
    PITCH_RATE,
    ROLL_RATE,
    PointMassInstant,
    specific_force,
)
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, clamp, cos
from jaxsim.graph.vectors import Load

Command = Literal["surfaces", "alpha", "load-factor"]

ALPHA_COMMAND, LOAD_FACTOR_COMMAND = "point-mass/alpha-cmd-rad", "point-mass/load-factor-cmd"
BANK_COMMAND = "point-mass/bank-cmd-rad"

_ALPHA_PERTURBATION = 0.01  # rad, for the finite difference that gives the lift-curve slope
_MIN_LIFT_SLOPE = 1.0  # per rad; past the stall the true slope would drive α the wrong way


def attitude_settings(command: Command, alpha_limits: tuple[float, float]) -> dict[str, float]:
    return {
        ALPHA_COMMAND if command == "alpha" else LOAD_FACTOR_COMMAND: 0.0,
        BANK_COMMAND: 0.0,
        "point-mass/alpha-lag-sec": 0.3,
        "point-mass/alpha-min-rad": alpha_limits[0],
        "point-mass/alpha-max-rad": alpha_limits[1],
        "point-mass/alpha-rate-limit-rad_sec": 0.5,
        "point-mass/bank-lag-sec": 0.5,
        "point-mass/bank-limit-rad": math.radians(80),
        "point-mass/bank-rate-limit-rad_sec": 1.5,
    }


def commanded_rates(
    command: Command,
    free: dict[str, Value],
    instant: PointMassInstant,
    load: Load,
    mass: Mass,
    frame: Frame,
) -> dict[str, Value]:
    """Return ``free`` with the commanded rates of α and bank, and set p and q to match."""
    motion = instant.motion
    load_factor = specific_force(motion, load, mass)[1] / GRAVITY
    if frame.in_trim:  # set the commands that hold this trim
        frame[ALPHA_COMMAND], frame[LOAD_FACTOR_COMMAND] = motion.alpha, load_factor
        return free
    if command == "alpha":
        alpha = frame[ALPHA_COMMAND]
    else:
        perturbed = frame.require(LoadFunction).at(
            replace(motion, alpha=motion.alpha + _ALPHA_PERTURBATION)
        )
        slope = (
            specific_force(motion, perturbed, mass)[1] / GRAVITY - load_factor
        ) / _ALPHA_PERTURBATION
        slope = at_least(slope, _MIN_LIFT_SLOPE * frame["aero/qbar-area"] / mass.weight)
        alpha = motion.alpha + (frame[LOAD_FACTOR_COMMAND] - load_factor) / slope
    alpha = clamp(alpha, frame["point-mass/alpha-min-rad"], frame["point-mass/alpha-max-rad"])
    bank_limit = frame["point-mass/bank-limit-rad"]
    bank = clamp(frame[BANK_COMMAND], -bank_limit, bank_limit)
    alpha_rate = _follow("alpha", alpha - motion.alpha, frame)
    bank_rate = _follow("bank", bank - instant.bank, frame)

    # The free rates are linear in p and q, so these are the p and q that give the commanded ones.
    frame[ROLL_RATE] += (bank_rate - free[BANK]) * cos(motion.alpha)
    frame[PITCH_RATE] += alpha_rate - free[ALPHA]
    return free | {ALPHA: alpha_rate, BANK: bank_rate, ROLL_RATE: 0.0, PITCH_RATE: 0.0}


def _follow(angle: str, error: Value, frame: Frame) -> Value:
    limit = frame[f"point-mass/{angle}-rate-limit-rad_sec"]
    return clamp(error / at_least(frame[f"point-mass/{angle}-lag-sec"], frame.dt), -limit, limit)
