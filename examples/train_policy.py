"""Trains a network to climb and turn the trainer, by backpropagation through the simulator.

It is then compared with the built-in PID autopilot, on cases that it has not seen. Needs equinox.
"""

import argparse

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

import jaxsim

SECONDS, BATCH = 30.0, 64
aircraft = jaxsim.load("trainer")


def errors(p):
    turn = (p["ap/heading_setpoint"] - p["attitude/psi-deg"] + 180) % 360 - 180
    return jnp.array([(p["ap/altitude_setpoint"] - p["position/h-sl-ft"]) / 100, turn / 30])


def cost(p):
    effort = (p["velocities/q-rad_sec"] / 0.1) ** 2 + (p["velocities/p-rad_sec"] / 0.3) ** 2
    return ((errors(p) ** 2).sum() + effort + (p["attitude/phi-rad"] / 0.7) ** 4) / SECONDS


def draw(key):
    speed, height, climb, turn = jax.random.uniform(key, (4,), minval=-1.0)
    feet = 4000 + 1500 * height
    start = aircraft.trim({"ic/h-sl-ft": feet, "ic/vc-kts": 92 + 12 * speed})
    return start, {"ap/altitude_setpoint": feet + 150 * climb, "ap/heading_setpoint": 60 * turn}


def network_cost(network, start, targets):
    def controller(p):
        motion = [p["velocities/h-dot-fps"] / 10, p["velocities/q-rad_sec"] / 0.1]
        motion += [p["attitude/phi-rad"] / 0.5, p["velocities/p-rad_sec"] / 0.5]
        elevator, aileron = network(jnp.append(errors(p), jnp.array(motion)))
        return {"ap/elevator_cmd": 0.1 * elevator, "ap/aileron_cmd": 0.3 * aileron}

    return jaxsim.simulate(
        aircraft, start, seconds=SECONDS, inputs=targets, controller=controller, cost=cost
    ).cost


def pid_cost(start, targets):
    inputs = targets | {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}
    return jaxsim.simulate(aircraft, start, seconds=SECONDS, inputs=inputs, cost=cost).cost


def train(steps):
    """Train the network. Return its mean cost and the autopilot's, on unseen cases."""
    network = eqx.nn.MLP(6, 2, 12, 1, jax.nn.soft_sign, key=jax.random.key(0))
    # With a zero last layer the first flights stay in trim, where the gradients are well behaved.
    last = network.layers[-1]
    network = eqx.tree_at(lambda n: n.layers[-1], network, jax.tree.map(jnp.zeros_like, last))
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adam(optax.cosine_decay_schedule(0.02, steps))
    )
    optimizer_state = optimizer.init(eqx.filter(network, eqx.is_array))
    cases = jax.jit(lambda n: jax.vmap(draw)(jax.random.split(jax.random.key(n), BATCH)))

    @eqx.filter_jit
    def improve(network, optimizer_state, batch):
        def mean_cost(network):
            return jax.vmap(lambda *case: network_cost(network, *case))(*batch).mean()

        value, gradients = eqx.filter_value_and_grad(mean_cost)(network)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return eqx.apply_updates(network, updates), optimizer_state, value

    for step in range(steps):
        network, optimizer_state, value = improve(network, optimizer_state, cases(step))
        if step % 50 == 0:
            print(f"step {step}: {value:.3f}", flush=True)
    unseen = [cases(steps + n) for n in range(4)]
    ours = jnp.array([improve(network, optimizer_state, batch)[2] for batch in unseen]).mean()
    autopilot = jax.jit(jax.vmap(pid_cost))
    return float(ours), float(jnp.array([autopilot(*batch) for batch in unseen]).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    ours, theirs = train(parser.parse_args().steps)
    print(f"On unseen cases the network costs {ours:.3f}, and the PID autopilot {theirs:.3f}.")
