"""What is timed. Each workload runs in a process of its own, and prints JSON.

The stock c172x flies under its autopilot, climbing and turning, and the stock F-16 rolls and
pulls through its fly-by-wire, both at 120 frames a second.
"""

import json
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxsim

ENGAGED = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}
REPEATS = 3


def conditions(feet: Any, knots: Any) -> dict[str, Any]:
    held = {"ap/altitude_setpoint": feet, "ap/heading_setpoint": 90.0}
    return {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "ic/psi-true-deg": 90.0} | held


def best_rates(work: Callable[[], Any], steps: int) -> dict[str, float]:
    """Steps a CPU-second and a second, at the best of a few runs after one to warm up."""
    times = []
    for _ in range(REPEATS + 1):
        cpu, wall = time.process_time(), time.perf_counter()
        jax.block_until_ready(work())
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    cpu, wall = np.min(times[1:], axis=0)
    return {"per_cpu_second": steps / cpu, "per_second": steps / wall}


def f16_conditions(feet: Any, knots: Any) -> dict[str, Any]:
    return {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "gear/gear-cmd-norm": 0.0}


def f16_sticks(share: Any) -> dict[str, Any]:
    """Every axis and the throttle are inputs, so that nothing of the controls folds away."""
    sizes = {"elevator": -0.01, "aileron": 0.001, "rudder": 0.001, "throttle": 0.4}
    return {f"fcs/{lever}-cmd-norm": size * share for lever, size in sizes.items()}


def jsbsim_loop(name: str, seconds: float) -> dict[str, float]:
    from tests import oracle

    start, inputs = {
        "c172x": (
            conditions(4000, 100),
            ENGAGED | {"ap/altitude_setpoint": 4200, "ap/heading_setpoint": 130},
        ),
        "f16": (f16_conditions(30_000, 280), f16_sticks(1.0)),
    }[name]
    peers = [oracle.trimmed(name, start) for _ in range(REPEATS + 1)]
    unflown, frames = iter(peers), round(seconds * 120)

    def flight() -> None:
        run = (fdm := next(unflown)).run
        for key, value in inputs.items():
            fdm[key] = value
        for _ in range(frames):
            run()

    rates = best_rates(flight, frames)
    assert peers[-1]["position/h-agl-ft"] > 1000
    return rates


def flight_of(
    aircraft: jaxsim.Aircraft, engine: str, seconds: float
) -> Callable[..., jaxsim.Flight]:
    def fly(params: dict[str, float], start: jaxsim.State, climb: Any) -> jaxsim.Flight:
        target = start["ap/altitude_setpoint"] + climb
        return jaxsim.simulate(
            aircraft,
            start,
            seconds=seconds,
            params=params,
            inputs=ENGAGED
            | {"ap/altitude_setpoint": target, "ap/heading_setpoint": 90 + climb / 5},
            record=["position/h-sl-ft"],
            every=120,
            cost=lambda p: ((p["position/h-sl-ft"] - target) / 200) ** 2,
            engine=engine,
        )

    return fly


def c172x_batch(engine: str, size: int, seconds: float, gradient: bool = False) -> dict[str, float]:
    """As a point mass. Each aircraft has its own steps."""
    aircraft, rng = jaxsim.load("c172x"), np.random.default_rng(0)
    params = aircraft.params("fcs/altitude-hold-pid/*", "fcs/heading-pi-controller/*")
    kinds = [aircraft.trim(conditions(h, v)) for h, v in rng.uniform((2e3, 80), (7e3, 105), (8, 2))]
    fly = flight_of(aircraft, engine, seconds)
    return time_batch(fly, params, kinds, rng.uniform(-300, 300, size), seconds, gradient)


def f16_batch(engine: str, size: int, seconds: float, gradient: bool = False) -> dict[str, float]:
    """As a rigid body. Each has its own stick; the gradient is by the pitch and roll gains."""
    aircraft, rng = jaxsim.load("f16", dynamics="rigid-body"), np.random.default_rng(0)
    params = aircraft.params("fcs/g-load-pid/*", "fcs/roll-rate-pid/*")
    points = rng.uniform((28e3, 250), (34e3, 310), (8, 2))

    def fly(params: dict[str, float], start: jaxsim.State, share: Any) -> jaxsim.Flight:
        return jaxsim.simulate(
            aircraft,
            start,
            seconds=seconds,
            params=params,
            inputs=f16_sticks(share),
            record=["position/h-sl-ft"],
            every=120,
            cost=lambda p: (p["accelerations/Nz"] - 1) ** 2,
            engine=engine,
        )

    kinds = [aircraft.trim(f16_conditions(*point)) for point in points]
    return time_batch(fly, params, kinds, rng.uniform(0.5, 1.2, size), seconds, gradient)


def time_batch(
    fly: Callable[..., jaxsim.Flight],
    params: dict[str, float],
    kinds: list[jaxsim.State],
    cases: np.ndarray,
    seconds: float,
    gradient: bool,
) -> dict[str, float]:
    """A few trims serve the batch. Compiling isn't timed."""
    starts = jax.tree.map(lambda *values: np.resize(np.array(values), len(cases)), *kinds)
    arguments = jax.device_put((params, starts, cases.astype(np.float32)))
    flights = jax.vmap(fly, (None, 0, 0))
    work = jax.jit(jax.value_and_grad(lambda *a: flights(*a).cost.mean()) if gradient else flights)
    rates = best_rates(lambda: work(*arguments), len(cases) * round(seconds * 120))
    result = work(*arguments)
    assert np.isfinite(jax.tree.leaves(result)).all() if gradient else not result.stopped.any()
    return rates | {"peak_megabytes": peak_megabytes()}


def first_result() -> dict[str, float]:
    aircraft = jaxsim.load("c172x")
    flight = flight_of(aircraft, "fused", 60.0)({}, aircraft.trim(conditions(4000, 100)), 200.0)
    return {"cost": float(flight.cost)}


def large(components: int, engine: str | None, job: str) -> dict[str, float]:
    """From the XML of a generated aircraft to a first result; with no engine, only to a model."""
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
    """Of this process, or of the C compiler if that took more."""
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    most = max(resource.getrusage(process).ru_maxrss for process in who)
    return most / (1e6 if sys.platform == "darwin" else 1e3)


def device() -> dict[str, str]:
    return {
        "platform": jax.default_backend(),
        "kind": jax.devices()[0].device_kind,
        "jax": jax.__version__,
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
