"""A piston engine. As in JSBSim, this model works in SI units."""

import math

import numpy as np

from jaxsim.airframe.constants import (
    FOOT_POUNDS_PER_HP,
    METRES_PER_FOOT,
    PASCALS_PER_INHG,
    PASCALS_PER_PSF,
)
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import at_least, at_most, divide, indicator, negate, nonzero, where
from jaxsim.parsers.engines import Piston
from jaxsim.parsers.grids import Grid
from jaxsim.propulsion.engine_run import Output, Running
from jaxsim.propulsion.ignition import MAGNETOS, STARTER
from jaxsim.propulsion.piston_temperatures import (
    GAS_CONSTANT,
    STOICHIOMETRIC_RATIO,
    update_temperatures,
)
from jaxsim.propulsion.supercharger import STANDARD_PRESSURE, boosted, driving_hp

INTAKE = "manifold-pressure"  # upstream of any supercharger
PISTON_SLOTS = (INTAKE, "fuel-flow", "volume-flow")

_CUBIC_METRES_PER_CUBIC_INCH = 1.638706e-5
_POUNDS_PER_KG = 2.2046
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


def piston(engine: Piston, run: Running) -> Output:
    """Update a piston engine. Below idle, or without spark or fuel, it produces only losses."""
    rpm, ambient, charger = run.rpm, run.air.pressure * PASCALS_PER_PSF, engine.supercharger
    intake = _intake_pressure(engine, ambient, run)
    manifold = boosted(charger, intake, ambient, run) if charger else intake

    ratio, volumetric = engine.compression_ratio, run["volumetric-efficiency"]
    filling = 0.3 / 1.3 + (ratio - at_most(ambient / manifold, ratio)) / (1.3 * (ratio - 1))
    volume_flow = rpm * filling * (volumetric * (_volume(engine) / 120))  # m³/s
    air_flow = volume_flow * manifold / run.air.temperature * (1.8 / GAS_CONSTANT)
    fuel_air = run.lever("mixture") / ambient * (1.3 * 101325 / STOICHIOMETRIC_RATIO)
    fuel_flow = where(run.is_fed, _POUNDS_PER_KG * air_flow * fuel_air, 0.0)  # lb/s

    magnetos, had_fuel = run.switch(MAGNETOS), run.memory.exchange("fuel-flow", fuel_flow) > 0.0
    fires = had_fuel & (magnetos >= 1.0) & (rpm >= 0.8 * engine.idle_rpm)
    efficiency = interpolate(engine.mixture_efficiency or _MIXTURE_EFFICIENCY, fuel_air)
    spark = where((magnetos < 3.0) | (magnetos >= 4.0), 1.0 - engine.spark_fail_drop, 1.0)
    indicated = where(fires, fuel_flow * efficiency * (spark * 3600.0 / run["bsfc-lbs_hphr"]), 0.0)
    pumping = (intake - ambient) * volumetric
    losses = _hp(engine, pumping - where(fires, _friction_pressure(engine, rpm), 0.0), rpm)
    is_cranking = nonzero(run.switch(STARTER)) & negate(fires)
    power = where(is_cranking, _starter_hp(engine, run), indicated - run["friction-hp"])
    is_running = fires & (power >= 0.125)
    power += losses
    if charger and charger.loss_factor > 0:
        previous_flow = run.memory.exchange("volume-flow", volume_flow)
        run["boostloss-hp"] = driving_hp(intake, manifold, previous_flow) * run["boostloss-factor"]
        power -= run["boostloss-hp"]

    run["power-hp"], run["map-pa"], run["map-inhg"] = power, manifold, manifold / PASCALS_PER_INHG
    run["set-running"] = indicator(is_running)
    run["AFR"] = where(fuel_flow > 0.0, divide(1.0, fuel_air), math.inf)
    update_temperatures(engine, fuel_air, fuel_flow / _POUNDS_PER_KG, is_running, run)
    return Output(power * FOOT_POUNDS_PER_HP, fuel_flow)


def piston_settings(engine: Piston) -> dict[str, float]:
    loss_factor = engine.supercharger.loss_factor if engine.supercharger else 0.0
    return {
        "volumetric-efficiency": engine.volumetric_efficiency,
        "bsfc-lbs_hphr": _bsfc(engine),
        "friction-hp": engine.static_friction,
        "air-intake-impedance-factor": _intake_impedance(engine),
        "ram-air-factor": engine.ram_air_factor,
        "cooling-factor": engine.cooling.cooling_factor,
        "starter-norm": 1.0,
        "boost-speed": 0.0,
        **({"boostloss-factor": loss_factor} if loss_factor > 0 else {}),
    }


def _starter_hp(engine: Piston, run: Running) -> Value:
    torque = at_least(1.0 - run.rpm / engine.starter_rpm, 0.0) * run["starter-norm"]
    return torque * at_least(run.rpm, 1.0) * (engine.starter_torque / 5252)


def _impedance_for(engine: Piston, inches: float, rpm: float) -> float:
    """Return the impedance upstream of the engine that gives this manifold pressure."""
    drop = STANDARD_PRESSURE / (inches * PASCALS_PER_INHG) - 1
    return drop * engine.peak_piston_speed / _piston_speed(engine, rpm)


def _intake_impedance(engine: Piston) -> float:
    if engine.intake_impedance is not None:
        return engine.intake_impedance
    return _impedance_for(engine, min(engine.max_map, 29.9), engine.max_rpm)


def _intake_pressure(engine: Piston, ambient: Value, run: Running) -> Value:
    """Return the lagged pressure behind the throttle, in Pa.

    The intake, the throttle and the engine divide the ram pressure like three impedances in series.
    """
    frame, rpm = run.frame, run.rpm
    throttle = _impedance_for(engine, engine.min_map, engine.idle_rpm) - _intake_impedance(engine)
    closed = 1.0 - run.lever("throttle")
    upstream = run["air-intake-impedance-factor"] + closed * closed * throttle
    total, factor = frame["propulsion/pt-lbs_sqft"] * PASCALS_PER_PSF, run["ram-air-factor"]
    ram = total if is_exactly(factor, 1.0) else ambient + factor * (total - ambient)
    steady = ram / (1.0 + upstream * rpm * (_piston_speed(engine, 1.0) / engine.peak_piston_speed))

    memory = run.memory
    previous = memory.exchange(INTAKE, steady)
    fraction = frame.dt / max(engine.map_lag, frame.dt)
    memory[INTAKE] = at_least(previous + fraction * (steady - previous), 1.0)
    return memory[INTAKE]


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
    """Return the brake specific fuel consumption. Its default lets the engine reach ``maxhp``."""
    if engine.bsfc:
        return engine.bsfc
    volumetric = engine.volumetric_efficiency
    pumping = (29.92 - engine.max_map) * PASCALS_PER_INHG * volumetric
    losses = _hp(engine, pumping + _friction_pressure(engine, engine.max_rpm), engine.max_rpm)
    intake = 1.1 * engine.displacement * engine.max_rpm * volumetric * engine.max_map / 29.92
    return intake / (9411 * (engine.max_hp + losses - engine.static_friction))
