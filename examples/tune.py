"""Tunes the trainer's altitude hold over speeds and step sizes, and saves it to tuned/trainer."""

import jax

import jaxsim
from jaxsim.optimize import tune

aircraft = jaxsim.load("trainer")


def case(params, key):
    speed, step = jax.random.uniform(key, (2,), minval=-1.0)
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90 + 15 * speed})
    target = 4000 + 150 * step

    def cost(p):
        return ((p["position/h-sl-ft"] - target) / 100) ** 2 + 40 * p.rate(
            "fcs/elevator-pos-rad"
        ) ** 2

    inputs = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0, "ap/altitude_setpoint": target}
    return jaxsim.Case(aircraft, start, seconds=40.0, params=params, inputs=inputs, cost=cost)


result = tune(case, aircraft.params("ap/climb-pid/*"))
print(f"The cost went from {result.before.cost:.2f} to {result.after.cost:.2f}: {result.params}")
print("Wrote", aircraft.save(result.params, "tuned"))
