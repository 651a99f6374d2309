"""What a pitot tube reads, and the speeds that follow from it."""

from jaxsim.airframe.atmosphere import SEA_LEVEL_PRESSURE, SEA_LEVEL_SOUND_SPEED, Air
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, exp, log, sqrt, where

_RAYLEIGH = 166.92158009316827


def impact_ratio(mach: Value) -> Value:
    """(Pt − P)/P, behind a normal shock from Mach 1."""
    # (1 + x)^3.5 − 1, written so that nothing cancels at low speed in float32.
    x = 0.2 * mach * mach
    root = sqrt(1.0 + x)
    subsonic = x * ((3.0 + x * (3.0 + x)) * root + 1.0 / (1.0 + root))
    squared = at_least(mach * mach, 1.0)
    shock = squared / (7.0 * squared - 1.0)
    supersonic = _RAYLEIGH * squared * shock * shock * sqrt(shock) - 1.0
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
    subsonic = sqrt(5.0 * ratio * (s + 1.0) / (1.0 + (s + s2) * (1.0 + s2 * (1.0 + s2))))
    supersonic = at_least(subsonic, 1.0)
    for _ in range(10):  # as many passes as JSBSim makes
        shock = 1.0 - 1.0 / (7.0 * supersonic * supersonic)
        supersonic = sqrt(7.0**2.5 / _RAYLEIGH * (1.0 + ratio) * shock * shock * sqrt(shock))
        supersonic = at_least(supersonic, 1.0)
    return where(subsonic > 1.0, supersonic, subsonic)
