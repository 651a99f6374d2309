"""Trains the trainer's heading hold by proximal policy optimisation, wholly under jit.

PPO (Schulman et al., 2017) uses no gradient of the simulator, so it suits any reward.
"""

import argparse
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsim.envs

COUNT, STEPS, MINIBATCHES, EPOCHS = 256, 64, 8, 3
DISCOUNT, SMOOTHING, CLIP = 0.99, 0.95, 0.2


def new_network(key, sizes):
    pairs = zip(jax.random.split(key, len(sizes) - 1), pairwise(sizes), strict=True)
    return [
        (jax.random.normal(k, (m, n)) * m**-0.5 * min(n / 32, 1), jnp.zeros(n))
        for k, (m, n) in pairs
    ]


def apply(layers, x):
    for weights, biases in layers[:-1]:
        x = jnp.tanh(x @ weights + biases)
    return x @ layers[-1][0] + layers[-1][1]


def value_of(agent, observations):
    return apply(agent["critic"], observations)[..., 0] / (1 - DISCOUNT) ** 0.5


def log_likelihood(agent, observations, actions):
    mean, deviation = apply(agent["actor"], observations), jnp.exp(agent["log deviation"])
    return jax.scipy.stats.norm.logpdf(actions, mean, deviation).sum(axis=-1)


def loss(agent, observations, actions, old_likelihood, advantages, returns):
    ratio = jnp.exp(log_likelihood(agent, observations, actions) - old_likelihood)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantages)
    return (1 - DISCOUNT) * jnp.square(value_of(agent, observations) - returns).mean() - gain.mean()


def train(env, updates):
    """Return the agent, and the mean reward of each update's steps."""
    inputs, outputs = env.observation_space().shape[0], env.action_space().shape[0]
    rate = optax.linear_schedule(3e-3, 0.0, updates * EPOCHS * MINIBATCHES)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    def collect(agent, episodes, key):
        def step(episodes, key):
            (seen, states), (noise, keys) = episodes, jax.random.split(key)
            scatter = jnp.exp(agent["log deviation"]) * jax.random.normal(noise, (COUNT, outputs))
            actions = apply(agent["actor"], seen) + scatter
            keys = jax.random.split(keys, COUNT)
            *episodes, rewards, done, info = jax.vmap(env.step)(keys, states, actions)
            future = jnp.where(info["terminated"], 0.0, value_of(agent, info["final_observation"]))
            return tuple(episodes), (seen, actions, rewards, done, future)

        def look_back(later, now):  # generalised advantage estimation
            advantage = now[0] + DISCOUNT * SMOOTHING * jnp.where(now[1], 0.0, later)
            return advantage, advantage

        episodes, flown = jax.lax.scan(step, episodes, jax.random.split(key, STEPS))
        seen, actions, rewards, done, future = flown
        values = value_of(agent, seen)
        surprises = rewards + DISCOUNT * future - values
        _, advantages = jax.lax.scan(look_back, jnp.zeros(COUNT), (surprises, done), reverse=True)
        batch = seen, actions, log_likelihood(agent, seen, actions), advantages, advantages + values
        return episodes, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), batch), rewards.mean()

    def update(carry, key):
        (learner, episodes), (flying, shuffling) = carry, jax.random.split(key)
        episodes, batch, reward = collect(learner[0], episodes, flying)

        def descend(learner, rows):
            gradient = jax.grad(loss)(learner[0], *(x[rows] for x in batch))
            changes, optimizer_state = optimizer.update(gradient, learner[1])
            return (optax.apply_updates(learner[0], changes), optimizer_state), None

        order = jax.random.permutation(shuffling, COUNT * STEPS).reshape(MINIBATCHES, -1)
        learner, _ = jax.lax.scan(descend, learner, jnp.tile(order, (EPOCHS, 1)))
        return (learner, episodes), reward

    @jax.jit
    def learn(key):
        actor, critic, starting, key = jax.random.split(key, 4)
        agent = {
            "actor": new_network(actor, (inputs, 32, 32, outputs)),
            "critic": new_network(critic, (inputs, 32, 32, 1)),
            "log deviation": jnp.full(outputs, -1.0),
        }
        episodes = jax.vmap(env.reset)(jax.random.split(starting, COUNT))
        carry = (agent, optimizer.init(agent)), episodes
        ((agent, _), _), rewards = jax.lax.scan(update, carry, jax.random.split(key, updates))
        return agent, rewards

    return learn(jax.random.key(0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=100)
    _, rewards = train(jaxsim.envs.make("HeadingHold"), parser.parse_args().updates)
    tenths = (f"{part.mean():.2f}" for part in np.array_split(np.asarray(rewards), 10))
    print("The mean reward of a step, of at most 1, by tenths of the training:", *tenths)
