"""A piston engine's supercharger, in SI units."""

import numpy as np

from jaxsim.airframe.constants import PASCALS_PER_PSF, WATTS_PER_HP
from jaxsim.graph.lookup import choose
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, clamp, exp, indicator, log, truncate, where
from jaxsim.parsers.engines import Supercharger
from jaxsim.propulsion.engine_run import Running

STANDARD_PRESSURE = 101320.73
_PASCALS_PER_PSI = 6895
_HYSTERESIS = 1000.0
_HEAT_RATIO = 1.414


def boosted(charger: Supercharger, intake: Value, ambient: Value, run: Running) -> Value:
    """Return the manifold pressure behind the supercharger, in Pa."""
    stage, stages = _stage(charger, ambient, run), charger.stages
    rated = [STANDARD_PRESSURE + each.boost * _PASCALS_PER_PSI for each in stages]
    gains = [(p / _pressure_at(s.altitude) - 1) / s.rpm for p, s in zip(rated, stages, strict=True)]
    pressure = intake * (1.0 + choose(gains, stage) * run.rpm)
    if charger.is_unlimited:
        return pressure
    extra = max(charger.takeoff_boost - stages[0].boost, 0.0) * _PASCALS_PER_PSI
    return at_most(pressure, choose(rated, stage) + where(run.lever("throttle") > 0.98, extra, 0.0))


def driving_hp(intake: Value, manifold: Value, volume_flow: Value) -> Value:
    """Return the power that compressing this flow adiabatically takes."""
    exponent = (_HEAT_RATIO - 1) / _HEAT_RATIO
    heating = exp(log(manifold / intake) * exponent) - 1.0
    return intake * volume_flow * heating / (exponent * WATTS_PER_HP)


def _stage(charger: Supercharger, ambient: Value, run: Running) -> Value:
    last = float(len(charger.stages) - 1)
    if charger.is_manual:
        return clamp(truncate(run["boost-speed"]), 0.0, last)
    stage: Value = 0.0
    for index, lower in enumerate(charger.stages[:-1]):
        hysteresis = where(run["boost-speed"] > float(index), _HYSTERESIS, -_HYSTERESIS)
        stage += indicator(ambient < _pressure_at(lower.altitude + 1000) + hysteresis)
    run["boost-speed"] = stage
    return stage


def _pressure_at(altitude: float) -> float:
    """Return the pressure in Pa, by the polynomial that JSBSim uses to rate a supercharger."""
    psf = (1.7470331356e-17, -7.1135726027e-12, 1.0925498604e-6, -7.648932746e-2, 2116.217)
    return float(np.polyval(psf, altitude)) * PASCALS_PER_PSF
