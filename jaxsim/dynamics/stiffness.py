"""The longest time step that can follow an airframe's fastest mode.

The modes are the classic approximations: the roll subsidence, the short period and the Dutch roll.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.core.slots import STATUS
from jaxsim.core.state import State
from jaxsim.core.status import Status
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, clamp, sqrt, where, without_gradient
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.errors import ModelError

LONGEST_STEP = "trim longest-step"

_PROBE = 0.02  # rad, and rad/s
# Aircraft are written for JSBSim's own step. There only a rate's damping is ever too fast.
_USUAL_STEP = 1.001 / 120
# Euler's method is unstable from ω·dt = 2ζ. This share of that leaves a mode some of its damping.
_SHARE = 0.75
_LEAST_ANGLE = 0.2  # ω·dt that is allowed however little the damping


def longest_step(
    motion: Motion, mass: Mass, load_at: Callable[[Motion], Load], can_slip: bool, dt: float
) -> Value:
    base = load_at(motion)

    def change(**moved: Any) -> Load:
        load = load_at(replace(motion, **moved))
        return Load(load.force - base.force, load.moment - base.moment)

    fastest: Value = 1e-9
    modes = [("x", "", ""), ("y", "alpha", "z"), *[("z", "beta", "y")] * can_slip]
    for axis, angle, across in modes:
        turn = Vector(**{axis: _PROBE})
        per_inertia = (1 / _PROBE) / getattr(getattr(mass.inertia, axis), axis)
        moment = change(rates=motion.rates + turn, air_rates=motion.air_rates + turn).moment
        damping, stiffness = -getattr(moment, axis) * per_inertia, 0.0
        if angle and dt > _USUAL_STEP:
            load = change(**{angle: getattr(motion, angle) + _PROBE})
            drift = -getattr(load.force, across) * mass.per_slug / (motion.airspeed * _PROBE)
            restoring = getattr(load.moment, axis) * (1.0 if angle == "beta" else -1.0)
            damping, stiffness = damping + drift, damping * drift + restoring * per_inertia
        fastest = at_least(fastest, _steps_a_second(damping, stiffness))
    return without_gradient(1.0 / fastest)


def _steps_a_second(damping: Value, stiffness: Value) -> Value:
    """For the roots of s² + damping·s + stiffness."""
    discriminant = damping * damping - 4.0 * stiffness
    frequency = sqrt(at_least(stiffness, 1e-9))
    swinging = frequency / clamp(_SHARE * damping / frequency, _LEAST_ANGLE, 2 * _SHARE)
    creeping = (damping + sqrt(at_least(discriminant, 1e-9))) / (4 * _SHARE)
    return where(discriminant < 0.0, swinging, creeping)


def refuse_coarse_step(states: State, name: str, dt: float) -> None:
    """For a state, or a batch of them, of plain numbers."""
    is_coarse = np.asarray(states.values[STATUS]) == Status.TRIM_STEP.value
    if is_coarse.any():
        longest = float(np.asarray(states.values[LONGEST_STEP])[is_coarse].min())
        rate = 10 * math.ceil(0.2 / longest)  # twice the least, for the speeds that a flight gains
        raise ModelError(
            f"dt = {dt:.4g} s is too coarse for the fastest mode of {name}, which needs under "
            f"{longest:.2g} s here; dt = {1 / rate:.3g} (1/{rate}) would do"
        )
