"""An unboosted piston engine. As in JSBSim, this model works in SI units."""

import numpy as np

from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.constants import METRES_PER_FOOT, PASCALS_PER_INHG, PASCALS_PER_PSF
from jaxsim.frame import Frame, Memory
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, indicator, where
from jaxsim.parsers.names import indexed
from jaxsim.parsers.propulsion import Piston
from jaxsim.parsers.tables import Grid

MAGNETOS = "propulsion/magneto_cmd"  # 0 off, 1 left, 2 right, 3 both

_STANDARD_PRESSURE = 101320.73
_CUBIC_METRES_PER_CUBIC_INCH = 1.638706e-5
_EFFICIENCY_BY_FUEL_AIR_RATIO = {
    0.05: 0.0,
    0.05137: 0.00862,
    0.05179: 0.21552,
    0.0543: 0.48276,
    0.05842: 0.7069,
    0.06312: 0.83621,
    0.06942: 0.93103,
    0.07786: 1.0,
    0.08845: 1.0,
    0.0927: 0.98276,
    0.1012: 0.93103,
    0.11455: 0.72414,
    0.12158: 0.4569,
    0.12435: 0.23276,
    0.125: 0.0,
}
_MIXTURE_EFFICIENCY = Grid(
    (np.array(list(_EFFICIENCY_BY_FUEL_AIR_RATIO)),),
    np.array(list(_EFFICIENCY_BY_FUEL_AIR_RATIO.values())),
)


def shaft_power(
    engine: Piston, index: int, rpm: Value, has_fuel: Value, air: Air, frame: Frame
) -> Value:
    """In hp. Below idle, or without spark or fuel, only the losses are left."""
    name = indexed("propulsion/engine", index)
    ambient = air.pressure * PASCALS_PER_PSF
    manifold = _manifold_pressure(engine, index, rpm, ambient, frame)

    ratio = engine.compression_ratio
    filling = 0.3 / 1.3 + (ratio - at_most(ambient / manifold, ratio)) / (1.3 * (ratio - 1))
    swept = _volume(engine) / 120 * engine.volumetric_efficiency  # m³/s at one rpm
    air_flow = rpm * filling * manifold / air.temperature * (swept * 1.8 / 287.3)
    mixture = frame[indexed("fcs/mixture-pos-norm", index)]
    fuel_air = mixture / ambient * (1.3 * 101325 / 14.7)
    fuel_flow = where(has_fuel, 2.2046 * air_flow * fuel_air, 0.0)  # lb/s

    magnetos = frame[MAGNETOS]
    fires = (fuel_flow > 0.0) & (magnetos >= 1.0) & (rpm >= 0.8 * engine.idle_rpm)
    efficiency = interpolate(engine.mixture_efficiency or _MIXTURE_EFFICIENCY, fuel_air)
    spark = where(magnetos < 3.0, 1.0 - engine.spark_fail_drop, 1.0)
    indicated = where(fires, fuel_flow * efficiency * spark * (3600 / _bsfc(engine)), 0.0)
    pumping = (manifold - ambient) * engine.volumetric_efficiency
    losses = _hp(engine, pumping - where(fires, _friction_pressure(engine, rpm), 0.0), rpm)
    power = indicated - engine.static_friction + losses

    frame[f"{name}/power-hp"], frame[f"{name}/engine-rpm"] = power, rpm
    frame[f"{name}/map-pa"], frame[f"{name}/map-inhg"] = manifold, manifold / PASCALS_PER_INHG
    frame[f"{name}/fuel-flow-rate-pps"] = fuel_flow
    frame[f"{name}/bsfc-lbs_hphr"] = _bsfc(engine)
    frame[f"{name}/set-running"] = indicator(indicated - engine.static_friction >= 0.125)
    return power


def _manifold_pressure(
    engine: Piston, index: int, rpm: Value, ambient: Value, frame: Frame
) -> Value:
    """The intake, the throttle and the engine divide the ram pressure as three impedances."""

    def needed_for(inches: float, at_rpm: float) -> float:
        drop = _STANDARD_PRESSURE / (inches * PASCALS_PER_INHG) - 1
        return drop * engine.peak_piston_speed / _piston_speed(engine, at_rpm)

    intake = engine.intake_impedance
    intake = needed_for(engine.max_map, engine.max_rpm) if intake is None else intake
    closed = 1.0 - frame[indexed("fcs/throttle-pos-norm", index)]
    upstream = intake + closed * closed * (needed_for(engine.min_map, engine.idle_rpm) - intake)
    total = frame["propulsion/pt-lbs_sqft"] * PASCALS_PER_PSF
    ram = (
        total if engine.ram_air_factor == 1 else ambient + engine.ram_air_factor * (total - ambient)
    )
    steady = ram / (1.0 + upstream * rpm * (_piston_speed(engine, 1.0) / engine.peak_piston_speed))

    memory = Memory(frame, indexed("propulsion/engine", index))
    previous = memory.exchange("manifold-pressure", steady)
    share = frame.dt / max(engine.map_lag, frame.dt)
    memory["manifold-pressure"] = at_least(previous + share * (steady - previous), 1.0)
    return memory["manifold-pressure"]


def _volume(engine: Piston) -> float:
    return engine.displacement * _CUBIC_METRES_PER_CUBIC_INCH


def _piston_speed(engine: Piston, rpm: float) -> float:
    return rpm * engine.stroke / 360


def _friction_pressure(engine: Piston, rpm: Value) -> Value:
    per_rpm = engine.dynamic_fmep * METRES_PER_FOOT * _piston_speed(engine, 1.0)
    return per_rpm * rpm + engine.static_fmep


def _hp(engine: Piston, mean_pressure: Value, rpm: Value) -> Value:
    return mean_pressure * rpm * (_volume(engine) / (22371 * engine.cycles))


def _bsfc(engine: Piston) -> float:
    """If it isn't given, it is what makes the engine reach its ``maxhp``."""
    if engine.bsfc:
        return engine.bsfc
    breathing = engine.volumetric_efficiency
    pumping = (29.92 - engine.max_map) * PASCALS_PER_INHG * breathing
    losses = _hp(engine, pumping + _friction_pressure(engine, engine.max_rpm), engine.max_rpm)
    intake = 1.1 * engine.displacement * engine.max_rpm * breathing * engine.max_map / 29.92
    return intake / (9411 * (engine.max_hp + losses - engine.static_friction))
