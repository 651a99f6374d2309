"""A turbine engine, with afterburner and water injection."""

from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import (
    at_least,
    at_most,
    clamp,
    indicator,
    negate,
    nonzero,
    sqrt,
    times,
    where,
)
from jaxsim.parsers.engines import Turbine
from jaxsim.propulsion.engine_run import Output, Running
from jaxsim.propulsion.ignition import CUTOFF, STARTER
from jaxsim.propulsion.starting import IGNITION_SPEED, PHASE_SLOTS, Phase, current_phase, end_phase

TURBINE_SLOTS = (*PHASE_SLOTS, "fuel-flow", "lit", "progress")
FLAGS = ("seized", "stalled", "injection_cmd")
_WINDMILL_START_QBAR = 30.0  # psf; from here on, the airflow does the starter's work


def turbine(engine: Turbine, run: Running) -> Output:
    memory, lever, is_seized = run.memory, run.lever("throttle"), nonzero(run["seized"])
    is_stalled = nonzero(run["stalled"]) & negate(is_seized)
    n2, idle_n2 = run["n2"], engine.spools[1].idle
    has_starter = nonzero(run.switch(STARTER))
    is_driven = has_starter | (run.frame["aero/qbar-psf"] > _WINDMILL_START_QBAR)
    phase = current_phase(run, is_driven & (n2 > IGNITION_SPEED), is_seized | is_stalled)
    # A stalled engine counts as running, so it recovers as soon as the stall clears.
    end_phase(
        run, phase._replace(runs=phase.runs | is_stalled), n2, idle_n2, has_starter, is_driven
    )
    is_running = phase.runs
    is_injecting = nonzero(run["injection_cmd"]) & (run["InjWaterNorm"] > 0.0)
    is_injecting = is_injecting & is_running if engine.injection else False
    progress = _spool(engine, phase, is_stalled, is_injecting, run)
    run["stalled"] = where(is_stalled & (lever < 0.01), 0.0, run["stalled"])

    idle = run.evaluate(engine.idle_fraction)
    gross = idle + (1.0 - idle) * run.evaluate(engine.military_fraction) * progress * progress
    gross *= engine.military_thrust
    tsfc, idle_flow = run.evaluate(engine.tsfc), 107 * engine.military_thrust**0.2  # lb/h
    if engine.corrects_tsfc:
        tsfc *= sqrt(run.air.temperature / 389.7) * (0.84 + (1.0 - progress) * (1.0 - progress))
    flow = at_least(slew(memory["fuel-flow"], gross * tsfc, 1000.0, 10_000.0, run), idle_flow)
    thrust, is_dry = gross * (1.0 - run["bleed-factor"]), is_running
    run["atsfc"] = run.evaluate(engine.augmented_tsfc)
    if engine.augmentation:
        is_lit = lever > 1.0 if engine.augmentation == 2 else (lever > 0.99) & (run["n2"] > 97.0)
        was_lit = nonzero(memory.exchange("lit", indicator(is_lit & is_running)))
        thrust, flow = where(was_lit, gross, thrust), where(was_lit, memory["fuel-flow"], flow)
        is_dry = is_dry & (negate(was_lit) | run.frame.in_trim)
    if engine.max_fraction:
        fraction = at_most(lever - 1.0, 1.0) if engine.augmentation == 2 else 1.0
        max_thrust = run.evaluate(engine.max_fraction) * engine.max_thrust
        thrust = where(is_lit, thrust + (max_thrust - thrust) * fraction, thrust)
        flow = where(is_lit, slew(flow, thrust * run["atsfc"], 5000.0, 10_000.0, run), flow)
    run["tsfc"] = where(is_dry, tsfc, run["tsfc"])
    thrust *= _injection_factor(engine, is_injecting, run)

    still_fuelled = is_stalled | (is_seized & negate(nonzero(run.switch(CUTOFF))))
    stopped = where(still_fuelled, idle_flow, slew(memory["fuel-flow"], 0.0, 0.0, 10_000.0, run))
    lighting = where(n2 < idle_n2, run["n2"] * (idle_flow / idle_n2), memory["fuel-flow"])
    stopped = where(phase.starts, lighting, stopped)
    memory["fuel-flow"] = where(is_running, flow, where(phase.spins_up, 0.0, stopped))
    return Output(where(is_running, thrust, 0.0), memory["fuel-flow"] / 3600.0)


def turbine_settings(engine: Turbine) -> dict[str, float]:
    settings = dict.fromkeys((*FLAGS, "InjectionTimer"), 0.0)
    for n, spool in enumerate(engine.spools, start=1):
        settings |= {f"MaxN{n}": spool.maximum, f"InjN{n}increment": spool.injection_increment}
    return settings | {"bleed-factor": engine.bleed, "InjWaterNorm": float(engine.has_water)}


def slew(value: Value, target: Value, up: Value, down: Value, run: Running) -> Value:
    """Move a value towards its target, at no more than these rates."""
    if run.frame.in_trim:
        return target
    return clamp(target, value - down * run.frame.dt, value + up * run.frame.dt)


def _spool(
    engine: Turbine, phase: Phase, is_stalled: Value, is_injecting: Value, run: Running
) -> Value:
    """Update N1 and N2, and return N2 as a fraction of its range from idle to maximum."""
    lag = 1.0 - at_most(run.memory["progress"] + 0.1, 1.0)
    rate = 90 / (engine.bypass_ratio + 3)
    rate /= 2.0 + 3.0 * lag * lag * lag - run.frame["atmosphere/sigma"]
    throttle, qbar = at_most(run.lever("throttle"), 1.0), run.frame["aero/qbar-psf"]
    is_at_idle = run["n2"] >= engine.spools[1].idle
    for n, spool, falling, drag in zip((1, 2), engine.spools, (2.4, 3), (10, 15), strict=True):
        span = run[f"MaxN{n}"] - spool.idle
        speed = where(phase.resumes, spool.idle + throttle * span, run[f"n{n}"])
        span += where(is_injecting, run[f"InjN{n}increment"], 0.0)
        up = run.evaluate(spool.up) if spool.up else rate
        down = run.evaluate(spool.down) if spool.down else rate * falling
        turning = slew(speed, spool.idle + throttle * span, up, down, run)
        windmill = qbar / drag
        coasting = slew(
            speed, times(windmill, engine.windmills), speed / 2 + 0.1, speed / spool.spin_down, run
        )
        coasting = where(is_stalled, slew(speed, windmill, 0.0, speed / 10, run), coasting)
        cranked = slew(speed, spool.ignition, spool.spin_up, speed / 2, run)
        lit = where(is_at_idle, speed, slew(speed, spool.idle, spool.start_rate, speed / 2, run))
        coasting = where(phase.starts, lit, where(phase.spins_up, cranked, coasting))
        seized = slew(speed, qbar / 20, 0.0, speed / 15, run) if n == 1 else 0.0
        run[f"n{n}"] = where(phase.runs, turning, where(nonzero(run["seized"]), seized, coasting))
    progress = (run["n2"] - spool.idle) / span
    run.memory["progress"] = where(phase.runs, progress, run.memory["progress"])
    return progress


def _injection_factor(engine: Turbine, is_injecting: Value, run: Running) -> Value:
    """Use up one frame's water, and return the factor on the thrust."""
    if not engine.injection:
        return 1.0
    run["InjectionTimer"] += where(is_injecting, run.frame.elapsed, 0.0)
    left = 1.0 - run["InjectionTimer"] / max(engine.injection.seconds, 1e-9)
    run["InjWaterNorm"] = where(is_injecting, at_least(left, 0.0), run["InjWaterNorm"])
    run["injection_cmd"] = where(is_injecting & (left <= 0.0), 0.0, run["injection_cmd"])
    return where(is_injecting & (left > 0.0), run.evaluate(engine.injection.factor), 1.0)
