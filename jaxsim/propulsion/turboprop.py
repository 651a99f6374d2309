"""A turboprop, with its torque limiter, its reverse range and its temperatures."""

import math
from dataclasses import replace

import numpy as np

from jaxsim.airframe.constants import FOOT_POUNDS_PER_HP
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, indicator, negate, nonzero, where
from jaxsim.parsers.engines import Turboprop
from jaxsim.parsers.grids import Grid
from jaxsim.propulsion.blades import is_reversed
from jaxsim.propulsion.engine_run import Output, Running
from jaxsim.propulsion.ignition import STARTER
from jaxsim.propulsion.starting import IGNITION_SPEED, PHASE_SLOTS, Phase, current_phase, end_phase
from jaxsim.propulsion.turbine import slew

LIMITED = "ielu_intervent"
TURBOPROP_SLOTS = (*PHASE_SLOTS, "throttle", "fuel-flow", "cranked")
_DRAG_HP = 0.012  # of a stopped engine that windmills
_EFFICIENCY_BY_N1 = Grid(
    (np.array([60.0, 82, 96, 100, 104, 110]),), np.array([12 / 52, 12 / 30, 12 / 16, 1, 1.5, 6])
)


def turboprop(engine: Turboprop, run: Running) -> Output:
    phase = current_phase(run, can_light=run["n1"] > IGNITION_SPEED)
    before, lag = where(phase.resumes, engine.idle_n1, run["n1"]), engine.lag
    end_phase(run, phase, before, engine.idle_n1, _has_time_to_crank(engine, phase, run), True)
    run.set_switch(STARTER, 0.0, when=phase.runs)
    is_lighting = phase.starts & (before < engine.idle_n1)
    burns = phase.runs | is_lighting

    target = engine.idle_n1 + _limited_throttle(engine, run) * (engine.max_n1 - engine.idle_n1)
    n1 = _relaxed(before, run.frame["aero/qbar-psf"] / 15.0, 2.5 * lag, 5 * lag, run)
    n1 = where(phase.starts, before, n1)
    for applies, aim, rising in (
        (phase.spins_up, engine.starter_n1, 6),
        (is_lighting, 1.1 * engine.idle_n1, 4),
        (phase.runs, target, 1),
    ):
        n1 = where(applies, _relaxed(before, aim, rising * lag, 2.4 * lag, run), n1)
    run["n1"] = n1

    hp = interpolate(engine.power, run.rpm, where(is_lighting, before, n1))
    hp = at_most(hp * run.evaluate(engine.power_factor), engine.max_hp)
    drag = where((run.rpm > 5.0) & negate(phase.starts), -_DRAG_HP, 0.0)
    run["power-hp"] = where(burns | phase.spins_up, hp, drag)
    efficiency = interpolate(engine.efficiency or _EFFICIENCY_BY_N1, n1)
    run["combustion_efficiency"] = where(burns, efficiency, run["combustion_efficiency"])
    dying = slew(run.memory["fuel-flow"], 0.0, 0.0, 800.0, run)
    dying = where(phase.spins_up | phase.starts, 0.0, dying)
    run.memory["fuel-flow"] = where(burns, hp / efficiency * engine.psfc, dying)  # lb/h
    if engine.turbine_temperature:  # as in JSBSim, the frame that ends a start changes none
        heating = replace(run, frame=run.frame.branch())
        _update_temperatures(engine, engine.turbine_temperature, burns, before, heating)
        run.frame.merge(negate(phase.starts) | is_lighting, heating.frame)
    return Output(run["power-hp"] * FOOT_POUNDS_PER_HP, run.memory["fuel-flow"] / 3600)


def _has_time_to_crank(engine: Turboprop, phase: Phase, run: Running) -> Value:
    if engine.max_starting_time <= 0:
        return True
    seconds = where(phase.spins_up, run.memory["cranked"] + run.frame.elapsed, 0.0)
    has_time = seconds <= engine.max_starting_time
    run.memory["cranked"] = where(has_time, seconds, 0.0)
    return has_time


def _relaxed(value: Value, target: Value, rising: float, falling: float, run: Running) -> Value:
    """Move a value towards its target, with one time constant for rising and one for falling."""
    if run.frame.in_trim:
        return target
    up, down = (1 - math.exp(-run.frame.dt / seconds) for seconds in (rising, falling))
    # At equilibrium the derivative uses the slower rate, so that a linear model errs towards lag.
    return value + (target - value) * where(target > value, up, down)


def _update_temperatures(
    engine: Turboprop, table: Grid, is_running: Value, previous_n1: Value, run: Running
) -> None:
    """Update the inter-turbine temperature, which rises as N1 accelerates, and the casing's."""
    n1, outside = run["n1"], run.frame["propulsion/tat-c"]
    lead = 0.0 if run.frame.in_trim else 300.0 * (n1 - previous_n1)
    burning = interpolate(table, n1 + lead, 1.0)
    inside = burning if run.frame.in_trim else run["itt-c"]
    run["engtemp-c"] = _relaxed(run["engtemp-c"], where(is_running, inside, outside), 300, 400, run)
    soaking = interpolate(table, n1, 0.1) + at_least(1.0 - n1 / 20, 0.0) * run["engtemp-c"]
    lag = engine.temperature_lag
    run["itt-c"] = _relaxed(run["itt-c"], where(is_running, burning, soaking), lag, 1.2 * lag, run)


def _limited_throttle(engine: Turboprop, run: Running) -> Value:
    """Return the limited throttle. Excess torque ramps it down, and it then ramps back up."""
    throttle, dt = run.lever("throttle"), run.frame.dt
    if run.engine.propeller:
        beyond_beta = at_least(throttle - engine.beta_range_end, 0.0) / (1 - engine.beta_range_end)
        throttle = where(is_reversed(run), beyond_beta * engine.reverse_power, throttle)
    if engine.max_torque <= 0 or not run.engine.propeller:
        run[LIMITED] = run[LIMITED]  # with no limiter, it keeps whatever was written to it
        return throttle
    is_over = abs(run["propeller-torque-ftlb"]) > engine.max_torque
    if run.frame.in_trim:
        run.memory["throttle"], run[LIMITED] = throttle, indicator(is_over)
        return throttle
    before = run.memory["throttle"]
    limits = (throttle >= before) & (is_over | nonzero(run[LIMITED]))
    run.memory["throttle"] = where(limits, before + where(is_over, -0.1 * dt, 0.05 * dt), throttle)
    run[LIMITED] = indicator(limits)
    return run.memory["throttle"]
