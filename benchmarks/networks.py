"""Time the gradient of 256 rigid F-16s by a network: ``python -m benchmarks.networks``.

The network has layers of 8, 64, 64 and 2. The baseline is the gradient of the same flights by the
two stick positions, which are then constant.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxsim
from benchmarks.cores import use_one_core
from benchmarks.flights import f16_conditions
from benchmarks.workloads import best_rates

COUNT, SECONDS = 256, 10
STICKS = ("fcs/elevator-cmd-norm", "fcs/aileron-cmd-norm")
SENSED = {
    "aero/alpha-rad": 0.2,
    "aero/beta-rad": 0.1,
    "attitude/phi-rad": 1.0,
    "attitude/theta-rad": 0.5,
    "velocities/p-rad_sec": 1.0,
    "velocities/q-rad_sec": 0.3,
    "velocities/r-rad_sec": 0.3,
    "velocities/vt-fps": 800.0,
}


def network(layers: list[Any], p: jaxsim.Properties) -> dict[str, jax.Array]:
    x = jnp.array([p[name] / scale for name, scale in SENSED.items()])
    for weights, biases in layers:
        x = jnp.tanh(x @ weights + biases)
    return dict(zip(STICKS, 0.01 * x, strict=True))


def gradient_rate(every: int | None) -> float:
    """Return the aircraft-steps a CPU-second, with the network called once in ``every`` frames."""
    aircraft, rng = jaxsim.load("f16", dynamics="rigid-body"), np.random.default_rng(0)
    points = rng.uniform((28e3, 250), (34e3, 310), (4, 2))
    trims = [aircraft.trim(f16_conditions(*point)) for point in points]
    starts = jax.tree.map(lambda *x: np.resize(np.array(x), COUNT), *trims)
    sizes = pairwise((len(SENSED), 64, 64, len(STICKS)))
    layers = [(rng.normal(0, m**-0.5, (m, n)), np.zeros(n)) for m, n in sizes]

    def cost(weights: Any, start: jaxsim.State) -> jax.Array:
        steering = {"inputs": weights}
        if every:
            steering = {"controller": partial(network, weights), "controller_every": every}
        return jaxsim.simulate(
            aircraft,
            start,
            seconds=SECONDS,
            cost=lambda p: (p["accelerations/Nz"] - 1) ** 2 + p["attitude/phi-rad"] ** 2,
            engine="fused",
            **steering,
        ).cost

    gradient = jax.jit(jax.grad(lambda *x: jax.vmap(cost, (None, 0))(*x).mean()))
    work = partial(
        gradient, *jax.device_put((layers if every else dict.fromkeys(STICKS, 0.001), starts))
    )
    assert all(np.isfinite(x).all() and np.any(x) for x in jax.tree.leaves(work()))
    return best_rates(work, COUNT * SECONDS * 120)["per_cpu_second"]


if __name__ == "__main__":
    use_one_core()
    print(f"With no network: {(baseline := gradient_rate(None)) / 1e6:.2f} M steps a CPU-second")
    for every in (12, 1):
        rate = gradient_rate(every)
        print(f"Called once in {every} frames: {rate / 1e6:.2f} M, {rate / baseline:.2f} of that")
