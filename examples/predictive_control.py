"""Flies the trainer through a climbing turn by model-predictive control, wholly under jit.

Five times a second, the controller improves its plan for the next four seconds by a few gradient
steps through the simulator, flies the plan's first action, and keeps the rest as its next guess.
The aircraft that it flies is heavier than its model, and meets turbulence that it can't foresee.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsim

PERIOD, HORIZON, ITERATIONS = 24, 20, 8  # frames, periods, and gradient steps in each period
STICKS = {"fcs/elevator-cmd-norm": 0.3, "fcs/aileron-cmd-norm": 0.5}  # with their limits
FEET, DEGREES, MAX_BANK = 4100.0, 150.0, 25.0
RECORD = ("position/h-sl-ft", "attitude/psi-deg", "attitude/phi-deg")
WEIGHT, ROUGHNESS = "inertia/empty-weight-offset-lbs", "atmosphere/turbulence/sigma-fps"


def cost(p):
    """Penalise the errors that the present rates lead to, which looks beyond the horizon."""
    climb = (p["position/h-sl-ft"] + 4 * p["velocities/h-dot-fps"] - FEET) / 15
    turn = (p["attitude/psi-deg"] + 0.6 * p["attitude/phi-deg"] - DEGREES) / 15
    excess_bank = jnp.maximum(abs(p["attitude/phi-deg"]) - (MAX_BANK - 3), 0.0) / 4
    rates = (p["velocities/q-rad_sec"] / 0.15) ** 2 + (p["velocities/p-rad_sec"] / 0.5) ** 2
    return jnp.sqrt(1 + climb**2) + jnp.sqrt(1 + turn**2) + excess_bank**2 + rates


def sticks(actions):
    """Return each stick's position in each frame, from a row of actions for each period."""
    held = jnp.repeat(actions, PERIOD, axis=0).T
    return {name: limit * x for (name, limit), x in zip(STICKS.items(), held, strict=True)}


def fly(seconds):
    """Return the records of the controlled flight, with a sample for each period."""
    aircraft = jaxsim.load("trainer")
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 95.0, "ic/psi-true-deg": 90.0})
    plant = jaxsim.Case(aircraft, start, PERIOD / 120, key=jax.random.key(0), record=RECORD)
    plant = replace(plant, params={WEIGHT: 150.0, ROUGHNESS: 2.0}, inputs=sticks(np.zeros((1, 2))))
    optimizer = optax.adam(0.03)

    def predicted_cost(plan, state):
        model = jaxsim.Case(aircraft, state, HORIZON * PERIOD / 120, cost=cost, key=plant.key)
        model = replace(model, params={WEIGHT: 0.0, ROUGHNESS: 0.0}, inputs=sticks(plan))
        return model.fly().cost + 0.5 * jnp.square(jnp.diff(plan, axis=0)).sum()

    def period(carry, _):
        state, plan, optimizer_state = carry

        def improve(_, both):
            changes, optimizer_state = optimizer.update(
                jax.grad(predicted_cost)(both[0], state), both[1]
            )
            return jnp.clip(both[0] + changes, -1, 1), optimizer_state

        plan, optimizer_state = jax.lax.fori_loop(0, ITERATIONS, improve, (plan, optimizer_state))
        flight = replace(plant, start=state, inputs=sticks(plan[:1])).fly(every=PERIOD)
        shifted = jnp.concatenate([plan[1:], plan[-1:]])
        return (flight.final, shifted, optimizer_state), {name: flight[name][0] for name in RECORD}

    plan = jnp.zeros((HORIZON, len(STICKS)))
    first = plant.fixed_start(), plan, optimizer.init(plan)
    return jax.jit(lambda x: jax.lax.scan(period, x, length=round(120 * seconds / PERIOD))[1])(
        first
    )


if __name__ == "__main__":
    feet, degrees, bank = map(fly(40.0).get, RECORD)
    print(f"In the last 10 s it stays within {abs(feet[-50:] - FEET).max():.1f} ft", end=" ")
    print(
        f"and {abs(degrees[-50:] - DEGREES).max():.1f}°. Its steepest bank was {bank.max():.1f}°."
    )
