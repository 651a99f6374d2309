"""The steps of ``python -m benchmarks --gpu``. None needs pydantic, Gymnasium or jsbsim.

A rehearsal runs them on the CPU, with small batches.
"""

import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np

import jaxsim
import jaxsim.envs
from benchmarks.flights import BATCHES, ENGAGED, HEIGHT, conditions
from benchmarks.processes import measure
from benchmarks.workloads import best_rates
from jaxsim.optimize import tune

HAS_JSBSIM = bool(find_spec("jsbsim"))
IS_REHEARSAL = bool(os.environ.get("JAXSIM_REHEARSAL"))
LIGHT_AIRCRAFT = "c172x" if HAS_JSBSIM else "trainer"


def _sizes(*sizes: int) -> list[int]:
    return [8] if IS_REHEARSAL else list(sizes)


def _on_gpu_and_cpu(work: Callable[[], Any]) -> Iterator[Any]:
    for device in (jax.devices()[0], jax.devices("cpu")[0]):
        with jax.default_device(device):
            yield jax.device_get(work())


def agreement() -> None:
    """Compare the trainer's trims, flights and gradient on the GPU with those on the CPU."""
    print(f"{jax.devices()[0].device_kind}, {platform.machine()}, JAX {jax.__version__}.")
    aircraft, (size,) = jaxsim.load(dynamics="rigid-body"), _sizes(1000)

    def trims() -> Any:
        trim = jax.vmap(lambda knots: aircraft.trim(conditions(4000.0, knots)))
        return jax.jit(trim)(np.linspace(75, 105, size))["aero/alpha-rad"]

    def flights(engine: str) -> Any:
        batch = BATCHES["trainer"](engine, size, 10.0)
        flight = jax.jit(batch.fly)(*batch.arguments)
        print(f"Asked for {engine}, got {flight.engine}, as {flight.engine_reason}.")
        assert flight.engine == "fused" or engine == "scan"
        return flight.cost

    def gradient() -> Any:
        batch = BATCHES["trainer"]("auto", size, 10.0)
        return jax.tree.leaves(jax.jit(batch.gradient)(*batch.arguments)[1])

    jobs = {"flights": partial(flights, "auto"), "gradient": gradient, "trims": trims}
    differences = []
    for name, job in (jobs | {"flights on scan": partial(flights, "scan")}).items():
        ours, theirs = map(np.array, _on_gpu_and_cpu(job))
        differences.append(abs(ours - theirs).max() / abs(theirs).max())
        print(f"The {name}: the largest difference is {differences[-1]:.1e} of the largest value.")
    assert np.max(differences) < 2e-3


def _speeds(name: str, engine: str, sizes: list[int], is_gradient: bool = False) -> None:
    seconds = 30.0 if name == "f16" else 60.0
    jsbsim_rate = measure("jsbsim_loop", name, seconds)["per_cpu_second"] if HAS_JSBSIM else None
    for size in sizes:
        # Flights on scan are kept short, because its frames are slow even for a small batch.
        length = 1.0 if IS_REHEARSAL else 5.0 if engine == "scan" else seconds
        batch = BATCHES[name](engine, size, length)
        work = partial(jax.jit(batch.gradient if is_gradient else batch.fly), *batch.arguments)
        rate = best_rates(work, size * round(120 * length))["per_second"]
        ratio = f", {rate / jsbsim_rate:,.0f} times JSBSim on one core" if jsbsim_rate else ""
        what = f"{'The gradient of ' * is_gradient}{size:,} {name} on {engine}"
        print(f"{what}: {rate / 1e6:,.1f} M steps/s{ratio}.")


def fused() -> None:
    _speeds(LIGHT_AIRCRAFT, "fused", _sizes(4096, 262_144, 1, 256, 16_384, 65_536, 1_048_576))
    if HAS_JSBSIM:
        _speeds("f16", "fused", _sizes(4096, 262_144))


def scan() -> None:
    _speeds(LIGHT_AIRCRAFT, "scan", _sizes(4096, 262_144, 256, 65_536))


def gradients() -> None:
    _speeds(LIGHT_AIRCRAFT, "fused", _sizes(4096, 65_536, 64), is_gradient=True)
    if HAS_JSBSIM:
        _speeds("f16", "fused", _sizes(4096), is_gradient=True)
    _speeds(LIGHT_AIRCRAFT, "scan", _sizes(4096), is_gradient=True)


def tuning() -> None:
    """Time the tuning of the trainer's altitude hold on a large batch, including compilation."""
    aircraft, (size,) = jaxsim.load(), _sizes(4096)

    def case(params: dict[str, Any], key: jax.Array) -> jaxsim.Case:
        knots, climb = jax.random.uniform(key, (2,))
        start, target = aircraft.trim(conditions(4000.0, 80 + 25 * knots)), 3800 + 400 * climb
        inputs = ENGAGED | {"ap/altitude_setpoint": target}
        return jaxsim.Case(
            aircraft, start, 30.0, params, inputs, cost=lambda p: ((p[HEIGHT] - target) / 100) ** 2
        )

    def timed() -> None:
        started = time.perf_counter()
        result = tune(case, aircraft.params("ap/climb-pid/*"), steps=20, batch=size)
        device, seconds = jax.numpy.zeros(()).device.device_kind, time.perf_counter() - started
        print(
            f"{device}, {result.engine[0]}: {len(result.history)} steps on {size:,} cases in "
            f"{seconds:.1f} s take the cost from {result.before.cost:.3f} to "
            f"{result.after.cost:.3f}."
        )
        assert result.after.cost < result.before.cost

    list(_on_gpu_and_cpu(timed))


def environment() -> None:
    env, steps = jaxsim.envs.make("HeadingHold"), 200

    def episode(key: jax.Array) -> jax.Array:
        def step(state: Any, key: jax.Array) -> Any:
            return env.step(key, state, env.action_space().sample(key))[1:3]

        return jax.lax.scan(step, env.reset(key)[1], jax.random.split(key, steps))[1].sum()

    for size in _sizes(4096, 65_536):
        work = partial(jax.jit(jax.vmap(episode)), jax.random.split(jax.random.key(0), size))
        rate = best_rates(work, size * steps)["per_second"]
        print(f"{size:,} environments: {rate / 1e6:,.2f} M steps/s, of twelve frames each.")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
