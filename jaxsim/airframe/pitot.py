"""What a pitot tube reads, and the speeds that follow from it."""

import numpy as np

from jaxsim.airframe.atmosphere import SEA_LEVEL_PRESSURE, SEA_LEVEL_SOUND_SPEED, Air
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, exp, log, sqrt, where

_RAYLEIGH = 166.92158009316827
_SONIC = 1.2**-3.5  # P/Pt at Mach 1


def _behind_shock(squared: Value) -> Value:
    """Pt/P by M²."""
    shock = squared / (7.0 * squared - 1.0)
    return _RAYLEIGH * squared * shock * shock * sqrt(shock)


def _fit_shock() -> list[float]:
    """M²·P/Pt by P/Pt, to 1e-7, where JSBSim's ten passes would cost twenty roots."""
    squared = 2 / (1 + np.cos(np.linspace(0, 3.14, 200)))
    x = 1 / np.array([_behind_shock(each) for each in squared.tolist()])
    return np.polyfit(x, squared * x, 11).tolist()


_SHOCK_SERIES = _fit_shock()


def impact_ratio(mach: Value) -> Value:
    """(Pt − P)/P, behind a normal shock from Mach 1."""
    # (1 + x)^3.5 − 1, written so that nothing cancels at low speed in float32.
    x = 0.2 * mach * mach
    root = sqrt(1.0 + x)
    subsonic = x * ((3.0 + x * (3.0 + x)) * root + 1.0 / (1.0 + root))
    supersonic = _behind_shock(at_least(mach * mach, 1.0)) - 1.0
    return where(mach < 1.0, subsonic, supersonic)


def calibrated_speed(mach: Value, air: Air) -> Value:
    return SEA_LEVEL_SOUND_SPEED * _mach(impact_ratio(mach) * air.pressure / SEA_LEVEL_PRESSURE)


def true_speed(calibrated: Value, air: Air) -> Value:
    impact = impact_ratio(calibrated / SEA_LEVEL_SOUND_SPEED) * SEA_LEVEL_PRESSURE
    return air.sound_speed * _mach(impact / air.pressure)


def _mach(ratio: Value) -> Value:
    """The inverse of ``impact_ratio``."""
    # With s = (1 + ratio)^(1/7), s − 1 = ratio/(1 + s + … + s⁶): again nothing cancels.
    s = exp(log(1.0 + ratio) / 7.0)
    s2 = s * s
    subsonic = 5.0 * ratio * (s + 1.0) / (1.0 + (s + s2) * (1.0 + s2 * (1.0 + s2)))  # M²
    # Behind a shock, M² is nearly in proportion to Pt/P; what is left is smooth in P/Pt.
    x = at_most(1.0 / (1.0 + ratio), _SONIC)
    factor: Value = _SHOCK_SERIES[0]
    for coefficient in _SHOCK_SERIES[1:]:
        factor = factor * x + coefficient
    return sqrt(at_least(where(subsonic > 1.0, factor * (1.0 + ratio), subsonic), 1e-30))
