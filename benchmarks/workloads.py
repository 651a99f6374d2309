"""The timed workloads. Each runs in its own process, and prints JSON."""

import json
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxsim
from benchmarks.flights import (
    BATCHES,
    ENGAGED,
    conditions,
    f16_conditions,
    f16_sticks,
    under_autopilot,
)
from jaxsim.backends.fused.check import working_toolchain

REPEATS = 3


def best_rates(work: Callable[[], Any], steps: int) -> dict[str, float]:
    """Return the steps per CPU-second and per second, as the best of a few runs after a warm-up."""
    times = []
    for _ in range(REPEATS + 1):
        cpu, wall = time.process_time(), time.perf_counter()
        jax.block_until_ready(work())
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = np.min(times[1:], axis=0)
    return {"per_cpu_second": steps / cpu, "per_second": steps / wall}


def jsbsim_loop(name: str, seconds: float) -> dict[str, float]:
    from tests import oracle

    start, inputs = {
        "c172x": (
            conditions(4000, 100),
            ENGAGED | {"ap/altitude_setpoint": 4200, "ap/heading_setpoint": 130},
        ),
        "f16": (f16_conditions(30_000, 280), f16_sticks(1.0)),
    }[name]
    simulators = [oracle.trimmed(name, start) for _ in range(REPEATS + 1)]
    unflown, frames = iter(simulators), round(seconds * 120)

    def flight() -> None:
        run = (fdm := next(unflown)).run
        for key, value in inputs.items():
            fdm[key] = value
        for _ in range(frames):
            run()

    rates = best_rates(flight, frames)
    assert simulators[-1]["position/h-agl-ft"] > 1000
    return rates


def batch(name: str, engine: str, size: int, seconds: float, gradient: bool) -> dict[str, float]:
    """Time a batch of flights or its gradient, excluding compilation."""
    flights = BATCHES[name](engine, size, seconds)
    work = partial(jax.jit(flights.gradient if gradient else flights.fly), *flights.arguments)
    rates, result = best_rates(work, size * round(seconds * 120)), work()
    assert np.isfinite(jax.tree.leaves(result)).all() if gradient else not result.stopped.any()
    return rates | {"peak_megabytes": peak_megabytes()}


def landings(name: str, size: int) -> dict[str, float]:
    """Time braked crosswind landings from 30 ft to a stop, in jaxsim and then in JSBSim.

    jaxsim's have different weights, and only the frames before each one's stop are counted.
    """
    from tests.ground import missions

    warnings.simplefilter("ignore", jaxsim.ModelWarning)
    settings, start, events = missions.landing(name)
    case = jaxsim.Case(missions.load(name), start, 60.0, events=events)
    touch, stop = (round(float(each["time-sec"]) * 120) for each in case.fly().events.values())
    empty = missions.load(name).model.airframe.mass.empty_weight
    pounds = np.random.default_rng(0).uniform(-0.005, 0.005, size).astype(np.float32) * empty

    def land(offset: Any) -> jaxsim.Flight:
        params = {"inertia/empty-weight-offset-lbs": offset}
        return replace(case, seconds=stop / 120, params=params).fly()

    work = partial(jax.jit(jax.vmap(land)), pounds)
    assert not work().stopped.any()
    frames = np.minimum(work().stop_time * 120, stop).sum()
    simulators = [missions.in_jsbsim(name, settings, start) for _ in range(REPEATS + 1)]
    unflown = iter(simulators)

    def in_jsbsim() -> None:
        run = (fdm := next(unflown)).run
        for _ in range(touch - 1):
            run()
        for key, value in events[0].set.items():
            fdm[key] = value
        for _ in range(stop - touch + 1):
            run()

    ours, theirs = best_rates(work, int(frames)), best_rates(in_jsbsim, stop)
    assert simulators[-1]["velocities/vg-fps"] < 2
    return {"jaxsim": ours["per_cpu_second"], "jsbsim": theirs["per_cpu_second"]}


def check() -> dict[str, str]:
    working_toolchain("cpu", np.dtype(np.float32))
    return {"jax": jax.__version__}


def first_flight() -> dict[str, float]:
    aircraft = jaxsim.load("c172x")
    fly = under_autopilot(aircraft, "fused", 60.0)
    return {"cost": float(fly({}, aircraft.trim(conditions(4000, 100)), 200.0).cost)}


def first_states(method: str) -> dict[str, float]:
    """Initialise 512 rigid F-16s with ``trim`` or ``start``."""
    begin = getattr(jaxsim.load("f16", dynamics="rigid-body"), method)
    points = np.random.default_rng(0).uniform((10e3, 250), (30e3, 400), (512, 2))
    states = jax.jit(jax.vmap(lambda point: begin(f16_conditions(*point))))(points)
    assert not np.any(jax.device_get(states).status)
    return {}


def first_environment_step() -> dict[str, float]:
    import gymnasium

    environments = gymnasium.make_vec("jaxsim.envs:jaxsim/HeadingHold-v0", 256)
    environments.reset(seed=0)
    return {"reward": float(environments.step(environments.action_space.sample())[1].mean())}


def first_margins() -> dict[str, float]:
    aircraft, loop = jaxsim.load("c172x", dynamics="rigid-body"), "fcs/altitude-hold-pid"
    start = aircraft.trim(conditions(4000, 100) | ENGAGED)
    jaxsim.linearize(aircraft, start, ["fcs/elevator-pos-rad"])
    return {"gain": float(jaxsim.margins(aircraft, start, loop)[loop].gain)}


def large(components: int, engine: str | None, job: str) -> dict[str, float]:
    """Time a generated aircraft from XML to a first result, or only to a model if no engine."""
    from tests.large import write_aircraft

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path, start = write_aircraft(Path(folder), components), time.perf_counter()
        if job == "replay":
            controls = jaxsim.load_controls(path)
            inputs = {name: np.sin(np.arange(1200) / 30) for name in controls.missing}
            jax.block_until_ready(engine and controls.replay(inputs, engine=engine))
        else:
            aircraft = jaxsim.load(path)
            trim = aircraft.trim({"ic/h-sl-ft": 4000, "ic/vc-kts": 90})
            assert not jaxsim.simulate(aircraft, trim, seconds=10, engine=str(engine)).stopped
    return {"seconds": time.perf_counter() - start, "peak_megabytes": peak_megabytes()}


def peak_megabytes() -> float:
    """Return the peak memory of this process, or of the C compiler if that was higher."""
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(process).ru_maxrss for process in who)
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
