"""A turbine engine and its afterburner. It can't be restarted after a flame-out."""

from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, clamp, indicator, negate, nonzero, sqrt, where
from jaxsim.parsers.engines import Spool, Turbine
from jaxsim.propulsion.engine_run import Output, Running

CUTOFF = "propulsion/cutoff_cmd"
TURBINE_SLOTS = ("out", "fuel-flow", "lit")


def turbine(engine: Turbine, run: Running) -> Output:
    memory, lever, is_seized = run.memory, run.lever("throttle"), nonzero(run["seized"])
    throttle, is_running = at_most(lever, 1.0), keeps_running(run, is_seized)
    core = engine.spools[1]
    lag = 1.0 - at_most(_normalised_speed(core, run["n2"]) + 0.1, 1.0)
    rate = (
        90
        / (engine.bypass_ratio + 3)
        / (2.0 + 3.0 * lag * lag * lag - run.frame["atmosphere/sigma"])
    )
    qbar = run.frame["aero/qbar-psf"]
    for name, spool, falling, drag in zip(
        ("n1", "n2"), engine.spools, (2.4, 3), (10, 15), strict=True
    ):
        up = run.evaluate(spool.up) if spool.up else rate
        down = run.evaluate(spool.down) if spool.down else rate * falling
        target = spool.idle + throttle * (spool.maximum - spool.idle)
        turning = _slew(run[name], target, up, down, run)
        windmilling = _slew(run[name], qbar / drag, run[name] * 0.5, run[name] * 0.5, run)
        run[name] = where(is_running, turning, where(is_seized & (name == "n2"), 0.0, windmilling))

    progress, idle = _normalised_speed(core, run["n2"]), run.evaluate(engine.idle_fraction)
    gross = idle + (1.0 - idle) * run.evaluate(engine.military_fraction) * progress * progress
    gross *= engine.military_thrust
    tsfc = run.evaluate(engine.tsfc)
    if engine.corrects_tsfc:
        tsfc *= sqrt(run.air.temperature / 389.7) * (0.84 + (1.0 - progress) * (1.0 - progress))
    flow = _slew(memory["fuel-flow"], gross * tsfc, 1000.0, 10_000.0, run)  # lb/h
    flow = at_least(flow, 107 * engine.military_thrust**0.2)
    thrust = gross * (1.0 - run["bleed-factor"])
    if engine.max_fraction:
        is_lit = lever > 1.0 if engine.augmentation == 2 else (lever > 0.99) & (run["n2"] > 97.0)
        was_lit = nonzero(memory.exchange("lit", indicator(is_lit)))
        thrust, flow = where(was_lit, gross, thrust), where(was_lit, memory["fuel-flow"], flow)
        fraction = at_most(lever - 1.0, 1.0) if engine.augmentation == 2 else 1.0
        max_thrust = run.evaluate(engine.max_fraction) * engine.max_thrust
        thrust = where(is_lit, thrust + (max_thrust - thrust) * fraction, thrust)
        target_flow = thrust * run.evaluate(engine.augmented_tsfc)
        flow = where(is_lit, _slew(flow, target_flow, 5000.0, 10_000.0, run), flow)
    memory["fuel-flow"] = where(is_running, flow, 0.0)
    return Output(where(is_running, thrust, 0.0), memory["fuel-flow"] / 3600.0)


def keeps_running(run: Running, has_failed: Value = False) -> Value:
    """Latch any flame-out, and return whether the engine is still running."""
    stops = negate(run.is_fed) | has_failed | nonzero(run.frame[CUTOFF])
    run.memory["out"] = where(stops, 1.0, 0.0 if run.frame.in_trim else run.memory["out"])
    run["set-running"] = 1.0 - run.memory["out"]
    return run.memory["out"] <= 0.0


def _normalised_speed(spool: Spool, percent: Value) -> Value:
    return (percent - spool.idle) / (spool.maximum - spool.idle)


def _slew(value: Value, target: Value, up: Value, down: Value, run: Running) -> Value:
    if run.frame.in_trim:
        return target
    return clamp(target, value - down * run.frame.dt, value + up * run.frame.dt)
