"""Dryden turbulence, as in MIL-F-8785C. It builds up from calm over a scale length."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.slots import is_slot, owner_of
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import at_least, clamp, exp, log, nonzero, sqrt, times, where
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.grids import Grid

KIND = "atmosphere/turb-type"
SEVERITY = "atmosphere/turbulence/milspec/severity"
LOW_WIND = "atmosphere/turbulence/milspec/windspeed_at_20ft_AGL-fps"
SIGMA, SCALE = "atmosphere/turbulence/sigma-fps", "atmosphere/turbulence/scale-ft"
ROTATION = "atmosphere/turbulence/rotation-scale"
SETTINGS = {KIND: 3.0, SEVERITY: 0.0, LOW_WIND: 0.0, SIGMA: 0.0, SCALE: 1750.0, ROTATION: 1.0}
# Only JSBSim's Culp model reads these.
SETTINGS |= {"atmosphere/turb-rate": 10.0, "atmosphere/turb-gain": 1.0}
SETTINGS |= {"atmosphere/turb-rhythmicity": 0.1}
_OWNER = "turbulence"

# The RMS intensity in ft/s, by height and severity, from figure 7 of MIL-F-8785C. Severities 1 to 7
# are exceeded with the probabilities 0.2, 0.1, 1e-2, 1e-3, 1e-4, 1e-5 and 1e-6.
_INTENSITY = Grid(
    (
        np.array([0.5, 1.75, 3.75, 7.5, 15, 25, 35, 45, 55, 65, 75, 80]) * 1000,
        np.arange(8.0),
    ),
    np.array(
        [
            [0.0] * 12,
            [3.2, 2.2, 1.5, 0, 0, 0, 0, 0, 0, 0, 0, 0],
            [4.2, 3.6, 3.3, 1.6, 0, 0, 0, 0, 0, 0, 0, 0],
            [6.6, 6.9, 7.4, 6.7, 4.6, 2.7, 0.4, 0, 0, 0, 0, 0],
            [8.6, 9.6, 10.6, 10.1, 8.0, 6.6, 5.0, 4.2, 2.7, 0, 0, 0],
            [11.8, 13.0, 16.0, 15.1, 11.6, 9.7, 8.1, 8.2, 7.9, 4.9, 3.2, 2.1],
            [15.6, 17.6, 23.0, 23.6, 22.1, 20.0, 16.0, 15.1, 12.1, 7.9, 6.2, 5.1],
            [18.7, 21.5, 28.4, 30.2, 30.7, 31.0, 25.2, 23.1, 17.5, 10.7, 8.4, 7.2],
        ]
    ).T,
)


def declare_turbulence(layout: Layout) -> None:
    layout.declare_memory(_OWNER, ("u", "v", "v2", "w", "w2", "p", "q", "r"))


def turbulence(height: Value, airspeed: Value, span: float, frame: Frame) -> tuple[Vector, Vector]:
    """Return the turbulent velocity and angular rates, in forward, right and down axes."""
    is_on = nonzero(frame[KIND]) & (nonzero(frame[SEVERITY]) | nonzero(frame[SIGMA]))
    if frame.in_trim or is_exactly(is_on, False):
        return Vector(), Vector()
    (sigma, scale), (sigma_down, scale_down) = _statistics(height, frame)
    sigma, sigma_down = where(is_on, sigma, 0.0), where(is_on, sigma_down, 0.0)
    memory, distance = Memory(frame, _OWNER), at_least(airspeed, 1.0) * frame.dt

    def lagged(slot: str, value: Value, length: Value) -> Value:
        memory[slot] += _lag_fraction(distance / length) * (value - memory[slot])
        return memory[slot]

    def markov(slot: str, length: Value) -> Value:
        """Step a Gauss-Markov process of unit variance and correlation exp(−distance/length)."""
        fraction = _lag_fraction(distance / length)
        innovation = sqrt(fraction * (2.0 - fraction)) * frame.random(
            f"turbulence {slot}", gaussian=True
        )
        memory[slot] += innovation - fraction * memory[slot]
        return memory[slot]

    def transverse(slot: str, length: Value) -> Value:
        """Step the transverse Dryden filter (1 + √3·s)/(1 + s)², scaled to unit variance."""
        first = markov(slot, length)
        return math.sqrt(1.5) * first + (1 - math.sqrt(3)) / math.sqrt(2) * lagged(
            f"{slot}2", first, length
        )

    u, v = sigma * markov("u", scale), sigma * transverse("v", scale)
    w = sigma_down * transverse("w", scale_down)
    long, short = 4 * span / math.pi, 3 * span / math.pi
    sigma_p = sigma_down * exp(log(scale_down) / -3.0) * math.sqrt(0.4 * math.pi / long ** (4 / 3))
    # q and r are the gradients of w and v along the flight path, taken over about a wingspan.
    q, r = (lagged("q", w, long) - w) / long, (v - lagged("r", v, short)) / short
    return Vector(u, v, w), Vector(sigma_p * markov("p", long), q, r) * frame[ROTATION]


def refuse_turbulence(carried: Collection[str], settings: Mapping[str, Any]) -> None:
    """Raise ``ModelError`` if turbulence may be on. Call this for a flight that has no key.

    ``carried`` names the state that the flight's step carries from frame to frame.
    """

    def is_zero(name: str) -> bool:
        value = settings.get(name, SETTINGS[name])
        return name not in carried and not is_traced(value) and not np.any(value)

    is_off = is_zero(KIND) or (is_zero(SIGMA) and is_zero(SEVERITY))
    if not is_off and _OWNER in map(owner_of, filter(is_slot, carried)):
        raise ModelError(
            "turbulence needs a key, such as key=jax.random.key(0); in a batch, give each aircraft "
            "its own, or all would meet the same gusts"
        )


def _lag_fraction(x: Value) -> Value:
    """Approximate 1 − exp(−x) by Padé's form. Subtracting would lose half of float32's digits."""
    return clamp(x / (1.0 + x * (0.5 + x / 12.0)), 0.0, 1.0)


def _statistics(height: Value, frame: Frame) -> list[tuple[Value, Value]]:
    """Return the standard deviation and the scale length: first horizontal, then vertical."""
    low = clamp(height, 10.0, 1000.0)
    roughness, aloft = log(0.177 + 0.000823 * low), clamp(height / 1000.0 - 1.0, 0.0, 1.0)
    sigma_high = interpolate(_INTENSITY, height, frame[SEVERITY])
    sigma_low, is_given = 0.1 * frame[LOW_WIND], nonzero(frame[SIGMA])
    near_ground = [
        (times(sigma_low, exp(-0.4 * roughness)), low * exp(-1.2 * roughness)),
        (sigma_low, low),
    ]
    return [
        (
            where(is_given, frame[SIGMA], sigma + aloft * (sigma_high - sigma)),
            where(is_given, frame[SCALE], scale + aloft * (frame[SCALE] - scale)),
        )
        for sigma, scale in near_ground
    ]
