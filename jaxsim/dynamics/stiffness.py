"""The longest time step at which the integration of an airframe's fastest mode is stable.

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

_PERTURBATION = 0.02  # rad, and rad/s
# Aircraft are written for JSBSim's default step, at which only rate damping is ever too fast.
_DEFAULT_STEP = 1.001 / 120
# Euler's method is unstable from ω·dt = 2ζ. This fraction of that limit keeps some damping.
_SAFETY_FACTOR = 0.75
_MIN_PHASE_STEP = 0.2  # this ω·dt is allowed however low the damping is


def longest_step(
    motion: Motion, mass: Mass, load_at: Callable[[Motion], Load], can_slip: bool, dt: float
) -> Value:
    """Estimate the longest stable step, in seconds, from finite differences of the load."""
    base = load_at(motion)

    def change(**perturbed: Any) -> Load:
        load = load_at(replace(motion, **perturbed))
        return Load(load.force - base.force, load.moment - base.moment)

    fastest: Value = 1e-9
    modes = [("x", "", ""), ("y", "alpha", "z"), *[("z", "beta", "y")] * can_slip]
    for axis, angle, across in modes:
        turn = Vector(**{axis: _PERTURBATION})
        per_inertia = (1 / _PERTURBATION) / getattr(getattr(mass.inertia, axis), axis)
        moment = change(rates=motion.rates + turn, air_rates=motion.air_rates + turn).moment
        damping, stiffness = -getattr(moment, axis) * per_inertia, 0.0
        if angle and dt > _DEFAULT_STEP:
            load = change(**{angle: getattr(motion, angle) + _PERTURBATION})
            drift = -getattr(load.force, across) * mass.per_slug / (motion.airspeed * _PERTURBATION)
            restoring = getattr(load.moment, axis) * (1.0 if angle == "beta" else -1.0)
            damping, stiffness = damping + drift, damping * drift + restoring * per_inertia
        fastest = at_least(fastest, _required_rate(damping, stiffness))
    return without_gradient(1.0 / fastest)


def _required_rate(damping: Value, stiffness: Value) -> Value:
    """Return the step rate, in Hz, that the roots of s² + damping·s + stiffness need."""
    discriminant = damping * damping - 4.0 * stiffness
    frequency = sqrt(at_least(stiffness, 1e-9))
    oscillatory = frequency / clamp(
        _SAFETY_FACTOR * damping / frequency, _MIN_PHASE_STEP, 2 * _SAFETY_FACTOR
    )
    overdamped = (damping + sqrt(at_least(discriminant, 1e-9))) / (4 * _SAFETY_FACTOR)
    return where(discriminant < 0.0, oscillatory, overdamped)


def refuse_coarse_step(states: State, name: str, dt: float) -> None:
    """Raise ``ModelError`` if ``dt`` is too long for a state, or for any of a batch.

    The states must hold concrete values, not traced ones.
    """
    is_coarse = np.asarray(states.values[STATUS]) == Status.TRIM_STEP.value
    if is_coarse.any():
        longest = float(np.asarray(states.values[LONGEST_STEP])[is_coarse].min())
        rate = 10 * math.ceil(0.2 / longest)  # twice the minimum, as the flight may gain speed
        raise ModelError(
            f"dt = {dt:.4g} s is too coarse for the fastest mode of {name}, which needs under "
            f"{longest:.2g} s here; dt = {1 / rate:.3g} (1/{rate}) would do"
        )
