"""Pitot pressure, and conversions between Mach number, calibrated airspeed and true airspeed."""

import numpy as np

from jaxsim.airframe.atmosphere import SEA_LEVEL_PRESSURE, SEA_LEVEL_SOUND_SPEED, Air
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, exp, log, sqrt, where

_RAYLEIGH = 166.92158009316827
_SONIC = 1.2**-3.5  # P/Pt at Mach 1


def _behind_shock(squared: Value) -> Value:
    """Return Pt/P behind a normal shock, given M², by Rayleigh's pitot formula."""
    shock = squared / (7.0 * squared - 1.0)
    return _RAYLEIGH * squared * shock * shock * sqrt(shock)


def _fit_shock() -> list[float]:
    """Fit M²·P/Pt as a polynomial in P/Pt, to within 1e-7.

    The polynomial replaces JSBSim's ten iterations, which would cost twenty square roots.
    """
    squared = 2 / (1 + np.cos(np.linspace(0, 3.14, 200)))
    x = 1 / np.array([_behind_shock(each) for each in squared.tolist()])
    return np.polyfit(x, squared * x, 11).tolist()


_SHOCK_SERIES = _fit_shock()


def impact_ratio(mach: Value) -> Value:
    """Return (Pt − P)/P. From Mach 1, Pt is the total pressure behind a normal shock."""
    # This is (1 + x)^3.5 − 1, rearranged to avoid cancellation at low speed in float32.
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
    """Return the Mach number for an impact pressure ratio. This inverts ``impact_ratio``."""
    # With s = (1 + ratio)^(1/7), s − 1 = ratio/(1 + s + … + s⁶), which avoids cancellation.
    s = exp(log(1.0 + ratio) / 7.0)
    s2 = s * s
    subsonic = 5.0 * ratio * (s + 1.0) / (1.0 + (s + s2) * (1.0 + s2 * (1.0 + s2)))  # M²
    # Behind a shock, M² is nearly proportional to Pt/P. The remaining factor is smooth in P/Pt.
    x = at_most(1.0 / (1.0 + ratio), _SONIC)
    factor: Value = _SHOCK_SERIES[0]
    for coefficient in _SHOCK_SERIES[1:]:
        factor = factor * x + coefficient
    return sqrt(at_least(where(subsonic > 1.0, factor * (1.0 + ratio), subsonic), 1e-30))
