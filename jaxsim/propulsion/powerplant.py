"""The propulsion stage, which runs one frame of every engine in JSBSim's order."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.load_stage import LoadStage
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.controls.built_ins import set_flag
from jaxsim.controls.functions import declare_functions, latch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import MOVE_ERROR, Memory
from jaxsim.core.slots import BALANCED, slot_name
from jaxsim.core.stage import TrimUnknown
from jaxsim.core.status import Status
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, equal, indicator, negate, nonzero, times, where
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers import engines as e
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.names import indexed, tank_name
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion import blades, electric, rocket
from jaxsim.propulsion.blades import BALANCE, first_balance
from jaxsim.propulsion.engine_run import SPEED, Output, Running, gauges_of
from jaxsim.propulsion.ignition import declare_switches
from jaxsim.propulsion.piston import (
    INTAKE,
    PISTON_SLOTS,
    piston,
    piston_settings,
)
from jaxsim.propulsion.piston_temperatures import TEMPERATURE_SLOTS
from jaxsim.propulsion.propeller import ACCELERATION, PROPELLER_SLOTS
from jaxsim.propulsion.tanks import Fuel, declare_tanks
from jaxsim.propulsion.thrusters import thruster_load, thruster_settings
from jaxsim.propulsion.turbine import FLAGS, TURBINE_SLOTS, turbine, turbine_settings
from jaxsim.propulsion.turboprop import LIMITED, TURBOPROP_SLOTS, turboprop

_DEFAULT_FUEL_DENSITY = 6.0  # lb/gal
_IMPULSES = {"total-impulse": "thrust-lbs", "total-vac-impulse": "vacuum-thrust_lbs"}
_MIN_BALANCE = 0.025  # a propeller counts as turning from this value of its trim unknown


class ThrusterLoads(NamedTuple):
    each: list[Load]


class _EngineRule(NamedTuple):
    update: Callable[[Any, Running], Output]
    slots: Sequence[str] = ()  # the memory that the update uses
    settings: Callable[[Any], dict[str, float]] = lambda _: {}  # what a user may set, with defaults


_RULES: dict[type, _EngineRule] = {
    e.Piston: _EngineRule(piston, PISTON_SLOTS, piston_settings),
    e.Turbine: _EngineRule(turbine, TURBINE_SLOTS, turbine_settings),
    e.Turboprop: _EngineRule(turboprop, TURBOPROP_SLOTS, lambda _: {"reverser": 0.0}),
    e.Electric: _EngineRule(electric.electric),
    e.Brushless: _EngineRule(electric.brushless),
    e.LiquidRocket: _EngineRule(rocket.liquid, rocket.LIQUID_SLOTS, rocket.rocket_settings),
    e.SolidRocket: _EngineRule(rocket.solid, rocket.SOLID_SLOTS, rocket.rocket_settings),
}


@dataclass(frozen=True)
class PropulsionStage(LoadStage):
    """The stage that runs the engines, adds their thrusters' loads, and burns fuel."""

    airframe: Airframe

    kind = "prop"

    def declare(self, layout: Layout) -> None:
        declare_tanks(self.airframe.equipment.tanks, layout)
        declare_switches(self.airframe.engines, layout)
        for engine in self.airframe.engines:
            _declare_engine(engine, layout)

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
                # In fast flight, a fixed-pitch propeller at the first guess is beyond its tables.
                second_guess=None if engine.propeller.blades.is_variable else 0.7,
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
            is_stopped = 1.0 - frame[f"{engine.name}/set-running"] if can_stop(engine) else 0.0
            residuals["stopped engines"] += where(has_failed, 0.0, is_stopped)
            residuals["torque"] += frame.values.get(f"{engine.name}/{LIMITED}", 0.0)
            if engine.propeller:  # a failed engine's propeller may windmill, or come to rest
                memory = Memory(frame, engine.name)
                acceleration, at_rest = memory[ACCELERATION] / 10.0, _MIN_BALANCE - memory[BALANCE]
                residuals[engine.name] = where(
                    has_failed, at_least(acceleration, at_rest), acceleration
                )
        # Trim reads the throttles' effect from the first propeller's residual, so that is the sum.
        if frame[BALANCED] and (names := [engine.name for engine in engines if engine.propeller]):
            residuals[names[0]] = sum(residuals[name] for name in names)
        return residuals


def can_stop(engine: Engine) -> bool:
    """Return whether the engine is of a kind that must be started, and reports that it runs."""
    return isinstance(engine.core, e.Piston | e.Turbine | e.Turboprop)


def _declare_engine(engine: Engine, layout: Layout) -> None:
    rule, name = _RULES[type(engine.core)], engine.name
    declare_functions((*engine.functions.pre, *engine.functions.post), layout)
    settings = rule.settings(engine.core) | thruster_settings(engine)
    layout.declare_settings({f"{name}/{leaf}": value for leaf, value in settings.items()})
    layout.declare_constants(Vector(*engine.location).named(f"{name}/{{}}-reference-position"))
    for flag in settings.keys() & {*FLAGS, "reverser"}:
        layout.setters[f"{name}/{flag}"] = partial(set_flag, f"{name}/{flag}")
    layout.declare_memory(name, ("fed", *rule.slots))
    layout.declare_memory(name, PROPELLER_SLOTS if engine.propeller else ())
    layout.declare_memory(gauges_of(engine), TEMPERATURE_SLOTS)
    for total in ("fuel-used-lbs", *_IMPULSES):
        layout.declare_memory(f"{name}/{total}", [MOVE_ERROR])


def lagging_states(engine: Engine) -> dict[str, str]:
    """Return the states that lag the throttle, as a map from display name to storage name."""
    states = {}
    if isinstance(engine.core, e.Piston):
        states["map-pa"] = slot_name(engine.name, INTAKE)
    elif isinstance(engine.core, e.Turboprop):
        states["n1"] = f"{engine.name}/n1"
    if engine.propeller:
        states["propeller-rps"] = slot_name(engine.name, SPEED)
        if engine.propeller.blades.is_variable and engine.propeller.blades.is_governed:
            states["blade-angle"] = f"{engine.name}/blade-angle"
    return {f"{engine.name}/{leaf}": stored for leaf, stored in states.items()}


def _propulsive_load(
    airframe: Airframe, motion: Motion, air: Air, mass: Mass, frame: Frame
) -> Load:
    loads, fuel = [], Fuel(airframe, frame)
    # As in JSBSim, the last fuel tank gives the density for every engine.
    densities = [tank.density for tank in airframe.equipment.tanks if not tank.holds_oxidiser]
    density = densities[-1] if densities else _DEFAULT_FUEL_DENSITY
    for index, engine in enumerate(airframe.engines):
        is_rocket = isinstance(engine.core, e.LiquidRocket | e.SolidRocket)
        supply = fuel.supply(engine.feeds, oxidiser=False, in_turn=is_rocket)
        oxidiser = fuel.supply(engine.feeds, oxidiser=True, in_turn=True) if is_rocket else {}
        # As in JSBSim, a rocket whose oxidiser tanks are all deselected burns without them.
        selected = {tank: nonzero(frame[f"{tank_name(tank)}/priority"]) for tank in oxidiser}
        has_supply = _any(supply) & (_any(oxidiser) | negate(_any(selected)))
        # The engine learns of empty tanks a frame late.
        is_fed = Memory(frame, engine.name).exchange("fed", indicator(has_supply)) > 0.0
        run = Running(engine, index, frame, air, is_fed, fuel.may_return(engine.feeds))
        if engine.propeller and frame.in_trim:
            blades.settle(engine.propeller, run)
        latch(engine.functions.pre, frame, finite=True)
        if not can_stop(engine):
            run["set-running"] = run["set-running"]  # a motor or a rocket keeps what was written
        output = _RULES[type(engine.core)].update(engine.core, run)
        loads.append(thruster_load(output.effort, motion, mass, run))
        for total, rate in _IMPULSES.items() if is_rocket else ():
            _accumulate(total, times(run[rate], frame.elapsed), run)
        latch(engine.functions.post, frame, finite=True)

        flow = run["fuel-flow-rate-pps"] = where(has_supply, output.fuel_flow, 0.0)
        fuel.draw(engine.feeds, supply, flow)
        fuel.draw(engine.feeds, oxidiser, where(has_supply, output.oxidiser_flow, 0.0))
        run["fuel-flow-rate-gph"] = flow * (3600 / density)
        _accumulate("fuel-used-lbs", 0.0 if is_rocket else times(flow, fuel.seconds), run)
    fuel.burn()
    frame.provide(ThrusterLoads, ThrusterLoads(loads))
    return sum(loads, Load())


def _any(supply: dict[int, Value]) -> Value:
    return reduce(operator.or_, supply.values(), False)


def _accumulate(leaf: str, amount: Value, run: Running) -> None:
    name = f"{run.engine.name}/{leaf}"
    Memory(run.frame, name).move(name, amount)
