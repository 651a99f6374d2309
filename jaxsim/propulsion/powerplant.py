"""One frame of every engine, in JSBSim's order."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.controls.functions import latch
from jaxsim.core.frame import Frame, memory_name
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, cos
from jaxsim.graph.vectors import Axes, Load
from jaxsim.parsers import engines as e
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.mass import AVGAS
from jaxsim.parsers.names import tank_name
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion import electric, propeller, rocket
from jaxsim.propulsion.engine_run import SPEED, Output, Running
from jaxsim.propulsion.piston import INTAKE, MAGNETOS, piston, piston_settings
from jaxsim.propulsion.tanks import FREEZE, Fuel
from jaxsim.propulsion.turbine import CUTOFF, turbine
from jaxsim.propulsion.turboprop import turboprop

_RULES: dict[type, Callable[[Any, Running], Output]] = {
    e.Piston: piston,
    e.Turbine: turbine,
    e.Turboprop: turboprop,
    e.Electric: electric.electric,
    e.Brushless: electric.brushless,
    e.LiquidRocket: rocket.liquid,
    e.SolidRocket: rocket.solid,
}


def propulsion_settings(airframe: Airframe) -> dict[str, float]:
    settings = {MAGNETOS: 3.0, CUTOFF: 0.0, FREEZE: 0.0}
    for index in range(len(airframe.equipment.tanks)):
        settings[f"{tank_name(index)}/external-flow-rate-pps"] = 0.0
    for engine in airframe.engines:
        core, own = engine.core, {"pitch-angle-rad": engine.pitch, "yaw-angle-rad": engine.yaw}
        if isinstance(core, e.Piston):
            own |= piston_settings(core)
        elif isinstance(core, e.Turbine):
            own |= {"seized": 0.0, "bleed-factor": core.bleed}
        elif isinstance(core, e.LiquidRocket):
            own["mixture-ratio"] = core.mixture_ratio
        if engine.propeller and engine.propeller.blades:
            own["blade-angle"] = engine.propeller.blades.pitch[0]
        elif not engine.propeller and engine.nozzle_area is None:
            own["reverser-angle-rad"] = 0.0
        settings |= {f"{engine.name}/{leaf}": value for leaf, value in own.items()}
    return settings


def lagging_states(engine: Engine) -> dict[str, str]:
    """What follows the throttle through a lag: its name for users, and where it is kept."""
    states = {}
    if isinstance(engine.core, e.Piston):
        states["map-pa"] = memory_name(engine.name, INTAKE)
    elif isinstance(engine.core, e.Turboprop):
        states["n1"] = f"{engine.name}/n1"
    if engine.propeller:
        states["propeller-rps"] = memory_name(engine.name, SPEED)
        if engine.propeller.blades and engine.propeller.blades.governed_rpm:
            states["blade-angle"] = f"{engine.name}/blade-angle"
    return {f"{engine.name}/{leaf}": kept for leaf, kept in states.items()}


def propulsive_load(airframe: Airframe, motion: Motion, air: Air, mass: Mass, frame: Frame) -> Load:
    latch(airframe.functions["propulsion"], frame, finite=True)
    load, fuel = Load(), Fuel(airframe.equipment.tanks, frame)
    for index, engine in enumerate(airframe.engines):
        supply, oxidiser = (fuel.supply(engine.feeds, kind) for kind in (False, True))
        is_fed = _any(supply) & (_any(oxidiser) if oxidiser else True)
        run = Running(engine, index, frame, air, is_fed)
        if engine.propeller and frame.settling:
            fastest = engine.core.max_rpm if isinstance(engine.core, e.Piston) else None
            propeller.settle(engine.propeller, fastest, run)
        run["set-running"] = 1.0
        latch(engine.functions, frame, finite=True)
        output = _RULES[type(engine.core)](engine.core, run)
        load += _thruster_load(output.effort, motion, mass, run)
        fuel.draw(engine.feeds, supply, output.fuel_flow)
        fuel.draw(engine.feeds, oxidiser, output.oxidiser_flow)
        density = airframe.equipment.tanks[next(iter(supply))].density if supply else AVGAS
        run["fuel-flow-rate-pps"] = output.fuel_flow
        run["fuel-flow-rate-gph"] = output.fuel_flow * (3600 / density)
    fuel.burn()
    return load


def _any(supply: dict[int, Value]) -> Value:
    return reduce(operator.or_, supply.values(), False)


def _thruster_load(effort: Value, motion: Motion, mass: Mass, run: Running) -> Load:
    engine = run.engine
    axes = Axes.turned(engine.roll, run["pitch-angle-rad"], run["yaw-angle-rad"])
    arm = mass.arm(engine.location)
    if engine.propeller:
        return propeller.propeller_load(engine.propeller, effort, axes, arm, motion, run)
    if engine.nozzle_area is None:
        run["thrust-lbs"] = effort * cos(run["reverser-angle-rad"])
    else:
        run["thrust-lbs"] = at_least(effort - run.air.pressure * engine.nozzle_area, 0.0)
    force = axes.x * run["thrust-lbs"]
    return Load(force, arm.cross(force))
