"""Trains a wingman to hold station, by backpropagation through short stretches of flight.

It prints the distance from the station on unseen starts, before and after, and writes a Tacview
replay of one of them.
"""

import argparse

import jax
import jax.numpy as jnp
import optax

from jaxsim.envs import multi
from jaxsim.report.multi_replay import save_episode

STATION = (-120.0, 120.0, 0.0)  # feet ahead of, right of and below the leader
BATCH, HORIZON, HIDDEN = 32, 40, 32  # a step is 0.2 s, so gradients reach back 8 s
# Within a surface's free play, such as that of the c172x's elevator, the gradient is zero.
# Noise on the actions takes the surface out of it.
NOISE = 0.2


def make(leader, wingman, seed):
    task = multi.formation({"wingman": STATION})
    aircraft = {"leader": leader, "wingman": wingman}
    return multi.make(task, aircraft, repeat=24, starts=256, seed=seed)


def new_policy(env, key):
    """Return the weights. With zero output weights, the first flights leave the stick alone."""
    (inputs,), (outputs,) = (
        env.observation_space("wingman").shape,
        env.action_space("wingman").shape,
    )
    return {
        "hidden": jax.random.normal(key, (HIDDEN, inputs)) / inputs**0.5,
        "output": jnp.zeros((outputs, HIDDEN + inputs)),
        "bias": jnp.zeros(outputs),
    }


def act(policy, observation):
    features = jnp.append(jnp.tanh(policy["hidden"] @ observation), observation)
    return jnp.tanh(policy["output"] @ features + policy["bias"])


def fly(env, policy, state, key, steps, noise=0.0):
    """Return the last state, and the history of states."""

    def step(state, key):
        key, noise_key = jax.random.split(key)
        action = act(policy, env.observe(state)["wingman"])
        action += noise * jax.random.normal(noise_key, action.shape)
        state, *_ = env.advance(key, state, {"wingman": action})
        return state, state

    return jax.lax.scan(step, state, jax.random.split(key, steps))


def station_error(env, states, lead_seconds=0.0):
    """Return the distance from the station, now or after drifting for ``lead_seconds``."""
    p = env.view(states, "leader")
    errors = [
        p[f"wingman:relative/path-{x}-ft"] + lead_seconds * p[f"wingman:relative/path-v{x}-fps"] - d
        for x, d in zip("xyz", STATION, strict=True)
    ]
    return jnp.sqrt(sum(error**2 for error in errors) + 1e-6)


def cost(env, states):
    """Look 2 s ahead, which stands in for what follows the horizon, and ask for gentle rates."""
    p = env.view(states, "wingman")
    rates = (p["velocities/p-rad_sec"] / 0.3) ** 2 + (p["velocities/q-rad_sec"] / 0.1) ** 2
    return (jnp.hypot(station_error(env, states, 2.0) / 10, 0.3) + 0.3 * rates).mean()


def train(env, policy, updates, key):
    schedule = optax.cosine_decay_schedule(0.01, updates, 0.05)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule, b2=0.95))

    def loss(policy, state, key):
        state, history = fly(env, policy, state, key, HORIZON, NOISE)
        return cost(env, history), state

    def stretch(policy, state, key):
        """Fly on from where the last update stopped, or begin again if that episode is over."""
        key, reset_key, chance_key = jax.random.split(key, 3)
        is_over = ~state.active["wingman"] | (station_error(env, state) > 200)
        is_over |= jax.random.uniform(chance_key) < 0.25  # this keeps the episodes out of step
        fresh = env.reset(reset_key)[1]
        state = jax.tree.map(lambda a, b: jnp.where(is_over, a, b), fresh, state)
        gradients, state = jax.grad(loss, has_aux=True)(policy, state, key)
        # Each flight's gradient is limited, so that one wild flight can't outvote the batch.
        size = jnp.sqrt(sum((x**2).sum() for x in gradients.values()))
        return jax.tree.map(lambda x: jnp.nan_to_num(x / jnp.maximum(size, 10.0)), gradients), state

    def update(carry, key):
        policy, optimizer_state, states = carry
        keys = jax.random.split(key, BATCH)
        gradients, states = jax.vmap(stretch, (None, 0, 0))(policy, states, keys)
        gradients = jax.tree.map(lambda x: x.mean(axis=0), gradients)
        changes, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(policy, changes), optimizer_state, states), None

    @jax.jit
    def run(policy, key):
        first, key = jax.random.split(key)
        _, states = jax.vmap(env.reset)(jax.random.split(first, BATCH))
        carry = policy, optimizer.init(policy), states
        return jax.lax.scan(update, carry, jax.random.split(key, updates))[0][0]

    return run(policy, key)


def main(leader="trainer", wingman="trainer", updates=400, path="formation.acmi"):
    """Train. Return the mean distance from the station in the last 30 s, before and after."""
    env, unseen = make(leader, wingman, seed=0), make(leader, wingman, seed=1)

    @jax.jit
    def trial(policy):
        def episode(key):
            return fly(unseen, policy, unseen.reset(key)[1], key, unseen.max_steps)[1]

        history = jax.vmap(episode)(jax.random.split(jax.random.key(2), 128))
        # A wingman that is lost keeps the distance at which it left the episode.
        flown = history.active["wingman"].sum(axis=1, keepdims=True)
        late = jnp.minimum(jnp.arange(unseen.max_steps // 2, unseen.max_steps), flown)
        errors = jnp.take_along_axis(station_error(unseen, history), late, axis=1)
        lost = (flown < unseen.max_steps).sum()
        return errors.mean(), errors.max(), lost, jax.tree.map(lambda x: x[0], history)

    def report(label, policy):
        mean, worst, lost, history = trial(policy)
        print(f"{label}: {mean:.1f} ft from station, {worst:.1f} at worst; {lost} of 128 lost")
        return float(mean), history

    policy = new_policy(env, jax.random.key(0))
    before, _ = report("Before", policy)
    after, history = report("After", train(env, policy, updates, jax.random.key(1)))
    save_episode(path, unseen, history)
    return before, after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leader", default="trainer")
    parser.add_argument("--wingman", default="trainer")
    parser.add_argument("--updates", type=int, default=400)
    parser.add_argument("--path", default="formation.acmi")
    main(**vars(parser.parse_args()))
