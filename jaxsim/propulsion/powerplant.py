"""The propulsion stage, which runs one frame of every engine in JSBSim's order."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.load_stage import LoadStage
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.controls.functions import declare_functions, latch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.slots import slot_name
from jaxsim.core.stage import TrimUnknown
from jaxsim.core.status import Status
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, cos, equal, nonzero, where
from jaxsim.graph.vectors import Axes, Load
from jaxsim.parsers import engines as e
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.mass import AVGAS
from jaxsim.parsers.names import indexed
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion import electric, propeller, rocket
from jaxsim.propulsion.engine_run import SPEED, Output, Running
from jaxsim.propulsion.piston import INTAKE, MAGNETOS, PISTON_SLOTS, piston, piston_settings
from jaxsim.propulsion.propeller import ACCELERATION, BALANCE, PROPELLER_SLOTS, first_balance
from jaxsim.propulsion.tanks import Fuel, declare_tanks
from jaxsim.propulsion.turbine import CUTOFF, TURBINE_SLOTS, turbine
from jaxsim.propulsion.turboprop import LIMITED, TURBOPROP_SLOTS, turboprop

_MIN_BALANCE = 0.025  # a propeller counts as turning from this value of its trim unknown


class _EngineRule(NamedTuple):
    update: Callable[[Any, Running], Output]
    slots: Sequence[str] = ()  # the memory that the update uses


_RULES: dict[type, _EngineRule] = {
    e.Piston: _EngineRule(piston, PISTON_SLOTS),
    e.Turbine: _EngineRule(turbine, TURBINE_SLOTS),
    e.Turboprop: _EngineRule(turboprop, TURBOPROP_SLOTS),
    e.Electric: _EngineRule(electric.electric),
    e.Brushless: _EngineRule(electric.brushless),
    e.LiquidRocket: _EngineRule(rocket.liquid, rocket.LIQUID_SLOTS),
    e.SolidRocket: _EngineRule(rocket.solid, rocket.SOLID_SLOTS),
}


@dataclass(frozen=True)
class PropulsionStage(LoadStage):
    """The stage that runs the engines, adds their thrusters' loads, and burns fuel."""

    airframe: Airframe

    kind = "prop"

    def declare(self, layout: Layout) -> None:
        declare_functions(self.airframe.functions["propulsion"], layout)
        declare_tanks(self.airframe.equipment.tanks, layout)
        layout.declare_settings({MAGNETOS: 3.0, CUTOFF: 0.0})
        for engine in self.airframe.engines:
            declare_functions(engine.functions, layout)
            layout.declare_settings({f"{engine.name}/{n}": x for n, x in _settings(engine).items()})
            layout.declare_memory(engine.name, _RULES[type(engine.core)].slots)
            layout.declare_memory(engine.name, PROPELLER_SLOTS if engine.propeller else ())

    def load(self, frame: Frame) -> Load:
        motion, air, mass = frame.require(Motion), frame.require(Air), frame.require(Mass)
        return _propulsive_load(self.airframe, motion, air, mass, frame)

    def begin_trim(self, frame: Frame) -> None:
        for index in range(len(self.airframe.engines)):
            frame[indexed("fcs/mixture-cmd-norm", index)] = 1.0

    def trim_unknowns(self, is_trimmed: bool) -> list[TrimUnknown]:
        """Return one unknown for each propeller, which sets its speed and blade angle."""
        return [
            TrimUnknown(
                equation=engine.name,
                slot=slot_name(engine.name, BALANCE),
                low=_MIN_BALANCE if is_trimmed else 0.0,
                high=1.0,
                guess=first_balance(engine.propeller),
                failure=Status.TRIM_ENGINE,
                follows_throttle=True,
            )
            for engine in self.airframe.engines
            if engine.propeller
        ]

    def trim_residuals(self, frame: Frame) -> dict[str, Value]:
        engines = self.airframe.engines
        residuals: dict[str, Value] = {"torque": 0.0, "stopped engines": 0.0}
        for index, engine in enumerate(engines):
            # A deliberately failed engine doesn't fail the trim, if the aircraft has another.
            is_cut = equal(frame[indexed("fcs/mixture-cmd-norm", index)], 0.0)
            is_seized = nonzero(frame.values.get(f"{engine.name}/seized", 0.0))
            has_failed = (is_cut | is_seized) & (len(engines) > 1)
            is_stopped = 1.0 - frame[f"{engine.name}/set-running"]
            residuals["stopped engines"] += where(has_failed, 0.0, is_stopped)
            residuals["torque"] += frame.values.get(f"{engine.name}/{LIMITED}", 0.0)
            if engine.propeller:  # a failed engine's propeller may windmill, or come to rest
                memory = Memory(frame, engine.name)
                acceleration, at_rest = memory[ACCELERATION] / 10.0, _MIN_BALANCE - memory[BALANCE]
                residuals[engine.name] = where(
                    has_failed, at_least(acceleration, at_rest), acceleration
                )
        # Trim reads the throttles' effect from the first propeller's residual, so that is the sum.
        if names := [engine.name for engine in engines if engine.propeller]:
            residuals[names[0]] = sum(residuals[name] for name in names)
        return residuals


def _settings(engine: Engine) -> dict[str, float]:
    """Return the engine's own properties that a user may set, with their defaults."""
    core, settings = engine.core, {"pitch-angle-rad": engine.pitch, "yaw-angle-rad": engine.yaw}
    if isinstance(core, e.Piston):
        settings |= piston_settings(core)
    elif isinstance(core, e.Turbine):
        settings |= {"seized": 0.0, "bleed-factor": core.bleed}
    elif isinstance(core, e.LiquidRocket):
        settings["mixture-ratio"] = core.mixture_ratio
    if engine.propeller and engine.propeller.blades:
        settings["blade-angle"] = engine.propeller.blades.pitch[0]
    elif not engine.propeller and engine.nozzle_area is None:
        settings["reverser-angle-rad"] = 0.0
    return settings


def lagging_states(engine: Engine) -> dict[str, str]:
    """Return the states that lag the throttle, as a map from display name to storage name."""
    states = {}
    if isinstance(engine.core, e.Piston):
        states["map-pa"] = slot_name(engine.name, INTAKE)
    elif isinstance(engine.core, e.Turboprop):
        states["n1"] = f"{engine.name}/n1"
    if engine.propeller:
        states["propeller-rps"] = slot_name(engine.name, SPEED)
        if engine.propeller.blades and engine.propeller.blades.governed_rpm:
            states["blade-angle"] = f"{engine.name}/blade-angle"
    return {f"{engine.name}/{leaf}": stored for leaf, stored in states.items()}


def _propulsive_load(
    airframe: Airframe, motion: Motion, air: Air, mass: Mass, frame: Frame
) -> Load:
    latch(airframe.functions["propulsion"], frame, finite=True)
    load, fuel = Load(), Fuel(airframe.equipment.tanks, frame)
    for index, engine in enumerate(airframe.engines):
        supply, oxidiser = (fuel.supply(engine.feeds, kind) for kind in (False, True))
        is_fed = _any(supply) & (_any(oxidiser) if oxidiser else True)
        run = Running(engine, index, frame, air, is_fed)
        if engine.propeller and frame.in_trim:
            fastest = engine.core.max_rpm if isinstance(engine.core, e.Piston) else None
            propeller.settle(engine.propeller, fastest, run)
        run["set-running"] = 1.0
        latch(engine.functions, frame, finite=True)
        output = _RULES[type(engine.core)].update(engine.core, run)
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
