"""What is timed. Each workload runs in a process of its own, and prints JSON.

The stock c172x flies under its autopilot, climbing and turning, at 120 frames a second.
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


def jsbsim_loop() -> dict[str, float]:
    from tests import oracle

    fdm = oracle.trimmed("c172x", conditions(4000, 100))
    for name, value in (
        ENGAGED | {"ap/altitude_setpoint": 4200, "ap/heading_setpoint": 130}
    ).items():
        fdm[name] = value

    def minute(run: Callable[[], bool] = fdm.run) -> None:
        for _ in range(7200):
            run()

    return best_rates(minute, 7200)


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


def batch(engine: str, size: int, seconds: float, gradient: bool = False) -> dict[str, float]:
    """Eight trims serve the batch, and each aircraft has its own steps. Compiling isn't timed."""
    aircraft, rng = jaxsim.load("c172x"), np.random.default_rng(0)
    params = aircraft.params("fcs/altitude-hold-pid/*", "fcs/heading-pi-controller/*")
    kinds = [aircraft.trim(conditions(h, v)) for h, v in rng.uniform((2e3, 80), (7e3, 105), (8, 2))]
    starts = jax.tree.map(lambda *values: np.resize(np.array(values), size), *kinds)
    arguments = jax.device_put((params, starts, rng.uniform(-300, 300, size).astype(np.float32)))
    flights = jax.vmap(flight_of(aircraft, engine, seconds), (None, 0, 0))
    work = jax.jit(jax.value_and_grad(lambda *a: flights(*a).cost.mean()) if gradient else flights)
    rates = best_rates(lambda: work(*arguments), size * round(seconds * 120))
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
