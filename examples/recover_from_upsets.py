"""Teaches a network to recover the F-16 from any attitude, by short-horizon backpropagation.

Each update differentiates a few seconds of flight, and the next goes on from where those ended. So
the gradients stay well behaved, however long an episode is. The policy is then flown in JSBSim, on
starts that it hasn't seen. This needs the jsbsim and gymnasium extras.
"""

import argparse
from dataclasses import replace
from itertools import pairwise

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsim.envs

COUNT, HORIZON = 64, 40  # aircraft, and steps of 0.1 s in one update
TASK = replace(
    jaxsim.envs.TASKS["UpsetRecovery"], params={"severity": 1.0, "feet": 20_000.0, "knots": 320.0}
)


def policy(layers, observation):
    for weights, biases in layers:
        observation = jnp.tanh(observation @ weights + biases)
    return observation


def train(env, updates):
    sizes = list(pairwise((len(TASK.observations), 64, 64, len(TASK.actions))))
    rng = np.random.default_rng(0)
    layers = [(rng.normal(0, m**-0.5 if n > 4 else 0.01, (m, n)), np.zeros(n)) for m, n in sizes]
    rate = optax.cosine_decay_schedule(0.004, updates, alpha=0.05)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate, b1=0.7, b2=0.95))

    def loss(layers, state, key):
        def step(state, _):
            state, reward, _, _ = env.advance(key, state, policy(layers, env.observe(state)))
            return state, reward

        state, rewards = jax.lax.scan(step, state, length=HORIZON)
        return -rewards.mean(), state

    def update(carry, key):
        layers, optimizer_state, states = carry
        keys = jax.random.split(key, COUNT)
        # A third of the aircraft start afresh, so that most are still in their upsets.
        fresh = jax.vmap(env.reset)(keys)[1]
        restarts = (jax.random.uniform(key, (COUNT,)) < 1 / 3) | (states.aircraft.status != 0)
        states = jax.vmap(lambda x, *both: jax.tree.map(lambda *y: jnp.where(x, *y), *both))(
            restarts, fresh, states
        )
        gradient_of = jax.vmap(jax.value_and_grad(loss, has_aux=True), (None, 0, 0))
        (losses, states), gradients = gradient_of(layers, states, keys)
        # One flight near a stall can have a vast gradient, so each flight's is limited.
        sizes = jax.vmap(optax.tree.norm)(gradients)
        shares = jnp.minimum(1, jnp.nanmedian(sizes) / (sizes + 1e-9)) / COUNT
        gradient = jax.tree.map(
            lambda x: jnp.tensordot(*map(jnp.nan_to_num, (shares, x)), 1), gradients
        )
        changes, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(layers, changes), optimizer_state, states), -losses.mean()

    @jax.jit
    def learn(layers, key):
        states = jax.vmap(env.reset)(jax.random.split(key, COUNT))[1]
        carry = layers, optimizer.init(layers), states
        (layers, _, _), rewards = jax.lax.scan(update, carry, jax.random.split(key, updates))
        return layers, rewards

    layers, rewards = learn(layers, jax.random.key(0))
    tenths = (f"{part.mean():.2f}" for part in np.array_split(np.asarray(rewards), 10))
    print("The mean reward of a step, of at most 1, by tenths of the training:", *tenths)
    return layers


def success_rate(env, layers, backend, episodes):
    """Return how many episodes end upright, within 10° of wings level and 5° of level flight."""
    flown, act = (
        gymnasium.make("jaxsim/UpsetRecovery-v0", env=env, backend=backend),
        jax.jit(policy),
    )
    recovered = 0
    for episode in range(episodes):
        observation, _ = flown.reset(seed=1000 + episode)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = flown.step(act(layers, observation))
        bank, path = np.degrees([np.arctan2(*observation[1:3]), 0.5 * observation[3]])
        recovered += not terminated and abs(bank) < 10 and abs(path) < 5
    flown.close()
    return recovered / episodes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=500)
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    env = jaxsim.envs.make(TASK, "f16")
    layers = train(env, options.updates)
    for backend in ("jaxsim", "jsbsim"):
        rate = success_rate(env, layers, backend, options.episodes)
        print(f"In {backend}, it recovers from {100 * rate:.0f} % of the unseen upsets.")
