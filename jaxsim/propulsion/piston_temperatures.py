"""A piston engine's exhaust, cylinder-head and oil temperatures, and its oil pressure, in SI units.

None of them changes the engine's power, but an aircraft's systems may read them.
"""

import numpy as np

from jaxsim.airframe.constants import PASCALS_PER_PSF
from jaxsim.core.slots import compensated
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, where
from jaxsim.parsers.engines import Piston
from jaxsim.parsers.grids import Grid
from jaxsim.propulsion.engine_run import Running

TEMPERATURE_SLOTS = (*compensated("exhaust"), *compensated("head"), *compensated("oil"))
GAS_CONSTANT = 287.3  # J/(kg·K)
STOICHIOMETRIC_RATIO = 14.7

_HEAT_OF_COMBUSTION = 47.3e6  # J/kg
_EXHAUST_FRACTION, _HEAD_FRACTION = 0.30, 0.33  # of that heat
_AIR_HEAT, _FUEL_HEAT, _HEAD_HEAT = 1005.0, 1700.0, 800.0  # specific heats, J/(kg·K)
_EFFICIENCY_BY_EQUIVALENCE_RATIO = Grid(
    (np.array([0.9, 1.0, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.6, 2.0]),),
    np.array([0.98, 0.97, 0.95, 0.9, 0.85, 0.79, 0.7, 0.63, 0.57, 0.525, 0.345]),
)


def update_temperatures(
    engine: Piston, fuel_air: Value, fuel_flow: Value, is_running: Value, run: Running
) -> None:
    """Publish the temperatures and the oil pressure. ``fuel_flow`` is in kg/s."""
    cooling, ambient, rpm = engine.cooling, run.air.temperature / 1.8, run.rpm
    memory = run.gauges

    def relax(slot: str, target: Value, rate: Value) -> Value:
        if run.frame.in_trim:
            memory.reset(slot, target)
            return target
        return memory.add(slot, (target - memory[slot]) * rate * run.frame.dt)

    table = cooling.combustion_efficiency or _EFFICIENCY_BY_EQUIVALENCE_RATIO
    heat = interpolate(table, fuel_air * STOICHIOMETRIC_RATIO) * _HEAT_OF_COMBUSTION
    rise = fuel_air * heat * _EXHAUST_FRACTION / (_AIR_HEAT + _FUEL_HEAT * fuel_air)
    relax("exhaust", ambient, 0.01)
    memory.reset("exhaust", ambient + rise, when=is_running)

    area, density = engine.displacement / 360, run.air.pressure * PASCALS_PER_PSF / GAS_CONSTANT
    air_flow = run.frame["velocities/vc-kts"] * run["cooling-factor"] * density / ambient * area
    conductance = 95.0 * area + 3.95 * air_flow + rpm * (140.0 / engine.max_rpm)  # W/K
    heating = where(is_running, fuel_flow * heat * _HEAD_FRACTION, 0.0)
    rate = conductance / (_HEAD_HEAT * cooling.head_mass)
    head = relax("head", ambient + heating / conductance, rate)

    previous = run["oil-pressure-psi"]
    oil = relax("oil", head + 0.667 * (ambient - head), where(previous > 5.0, previous, 5.0) / 5000)
    pumped = at_most(rpm / cooling.relief_rpm, 1.0)
    cold = (cooling.design_oil_temperature - oil) * cooling.viscosity_index
    run["oil-pressure-psi"] = pumped * (cooling.relief_pressure + cold)
    for name, kelvins in (("egt", memory["exhaust"]), ("cht", head), ("oil-temperature", oil)):
        run[f"{name}-degF"] = 1.8 * kelvins - 459.4  # JSBSim's rounding of the offset
