from dataclasses import replace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from jaxsim import ModelError
from jaxsim.envs import TASKS, Task, make
from tests import oracle
from tests.compare import approx


def steady(task):
    """Plain numbers trim with nothing to compile."""
    return replace(task, start=lambda key: {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})


def test_gymnasiums_own_check_passes():
    check_env(gymnasium.make("jaxsim/HeadingHold-v0", starts=8).unwrapped, skip_render_check=True)


def test_the_vector_entry_point_tells_termination_from_truncation():
    task = replace(steady(TASKS["AltitudeHold"]), seconds=8.0)
    envs = gymnasium.make_vec("jaxsim/AltitudeHold-v0", 2, env=task)
    first, _ = envs.reset(seed=0)
    steps = [envs.step(np.array([[0.0, 0.0], [1.0, 0.0]])) for _ in range(80)]
    terminated, truncated = (np.array([step[i] for step in steps]) for i in (2, 3))
    assert (terminated[:, 0].any(), np.flatnonzero(truncated[:, 0]).tolist()) == (False, [79])
    assert (terminated[:, 1].any(), truncated[:, 1].any()) == (True, False)
    observation, *_, info = steps[terminated[:, 1].argmax()]
    assert info["_final_obs"].tolist() == [False, True]
    assert (info["final_obs"][1, 5] * 0.5 > 1.4, observation[1, 5]) == (True, approx(0, abs=0.01))
    assert observation[1, 1] != first[1, 1]  # a new target


def test_a_simple_pilot_reaches_every_waypoint_within_a_scan():
    env = make(steady(TASKS["Waypoint"]))

    def episode(key):
        def step(carry, key):
            bearing, _, height, climb, _, _, bank, _, pitch_rate = carry[0]
            aileron = 0.8 * (jnp.clip(bearing, -1, 1) - bank)
            elevator = 0.1 * (climb - height) + 0.3 * pitch_rate
            *carry, reward, _, _ = env.step(key, carry[1], jnp.array([aileron, elevator]))
            return tuple(carry), reward

        return jax.lax.scan(step, env.reset(key), jax.random.split(key, 900))[1].max()

    assert (jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), 8)) > 900).all()


def test_a_task_that_commands_the_xml_autopilot_flies_as_in_jsbsim(c172x):
    cruise = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0, "ap/altitude_setpoint": 4000.0}
    task = Task(
        observations={"position/h-sl-ft": 1000.0},
        actions={"ap/altitude_setpoint": (3800.0, 4200.0)},
        reward=lambda p: p["attitude/psi-deg"],
        start=lambda key: cruise,
        targets=lambda key, p: {"ap/heading_setpoint": 40.0},
        inputs={"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0},
    )
    env, key = make(task, c172x, repeat=1200), jax.random.key(0)
    step, (observation, state) = jax.jit(env.step), env.reset(key)
    assert observation == approx([4.0])
    for _ in range(3):
        observation, state, reward, *_ = step(key, state, jnp.array([0.5]))
    inputs = task.inputs | {"ap/altitude_setpoint": 4100, "ap/heading_setpoint": 40}
    theirs = oracle.run(
        oracle.trimmed("c172x", cruise), inputs, ["position/h-sl-ft", "attitude/psi-deg"], 3600
    )
    assert 1000 * observation[0] == approx(theirs["position/h-sl-ft"][-1], abs=8)
    assert reward == approx(theirs["attitude/psi-deg"][-1], abs=1)
    with pytest.raises(ModelError, match="no property position/h-ft"):
        make(replace(task, observations={"position/h-ft": 1.0}), c172x)
