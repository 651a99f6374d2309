"""Flies 4,096 trainers through a climbing turn, each with its own speed and baggage."""

import jax
import jax.numpy as jnp

import jaxsim

aircraft = jaxsim.load("trainer")


def fly(knots, baggage):
    start = aircraft.trim(
        {"ic/h-sl-ft": 4000.0, "ic/vc-kts": knots, "inertia/pointmass-weight-lbs[1]": baggage}
    )
    inputs = {
        "ap/altitude_hold": 1.0,
        "ap/altitude_setpoint": 4200.0,
        "ap/heading_hold": 1.0,
        "ap/heading_setpoint": 40.0,
    }
    return jaxsim.simulate(
        aircraft, start, seconds=60.0, inputs=inputs, record=["position/h-sl-ft"], every=120
    )


knots, baggage = jax.random.uniform(jax.random.key(0), (2, 4096))
flights = jax.jit(jax.vmap(fly))(75 + 30 * knots, 100 * baggage)

low, high = jnp.percentile(flights["position/h-sl-ft"].min(axis=1), jnp.array([5, 95]))
print(f"{flights.stopped.sum()} aircraft stopped; the back end was {flights.engine}.")
print(f"Nine in ten sank to between {low:.0f} and {high:.0f} ft before they climbed.")
