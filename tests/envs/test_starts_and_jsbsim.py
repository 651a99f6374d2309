"""Untrimmed starts, a task's parameters, starts on the ground, and the same episodes in JSBSim."""

import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.envs import TASKS, Task, make

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
TAKE_OFF = Task(
    observations={"velocities/vg-fps": 100.0, "gear/wow": 1.0},
    actions={"fcs/throttle-cmd-norm": (0.0, 1.0)},
    reward=lambda p: p["velocities/vg-fps"] * p["pay"],
    start=lambda key: {"ic/h-agl-ft": 0.0, "ic/psi-true-deg": 360 * jax.random.uniform(key)},
    params={"pay": 1.0},
)


def test_upsets_are_drawn_afresh_and_a_curriculum_needs_no_new_compilation():
    env, keys = make("UpsetRecovery", starts=4), jax.random.split(jax.random.key(0), 512)
    traces = []

    @jax.jit
    def uprightness(severity):
        traces.append(severity)
        return jax.vmap(env.reset, (0, None))(keys, {"severity": severity})[0][:, 2]

    wild, mild = uprightness(1.0), uprightness(0.1)
    assert len(traces) == 1 and len(np.unique(wild)) == 512
    # Gravity points anywhere with equal likelihood, so its component is uniform on −1 to 1.
    np.testing.assert_allclose(np.sort(wild), np.linspace(-1, 1, 512), atol=0.12)
    assert mild.min() > np.cos(0.1 * np.pi) * np.cos(0.05 * np.pi)
    with pytest.raises(ValueError, match="no parameter severty; the nearest are severity"):
        env.reset(keys[0], {"severty": 1.0})


def test_a_draw_that_cannot_be_flown_is_replaced_from_the_pool():
    def start(key, params):
        return {"ic/h-sl-ft": params["feet"] + jax.random.uniform(key), "ic/vc-kts": 90.0}

    heights = {"position/h-sl-ft": 1000.0}
    task = replace(TAKE_OFF, observations=heights, reward=lambda p: 0.0, start=start, trim=False)
    reset = jax.jit(make(replace(task, params={"feet": 3000.0}), starts=4).reset)
    found = [float(reset(jax.random.key(0), {"feet": x})[0][0]) for x in (5000.0, -5000.0)]
    assert found == pytest.approx([5, 3], abs=0.002)


@pytest.mark.parametrize(
    ("task", "action", "steps"),
    [
        ("HeadingHold", [0.1, -0.1], 50),
        ("UpsetRecovery", [0.2, -0.1, 0.1, 0.0], 30),
        ("Landing", [0.0, 0.0, 0.0, -0.7], 400),
        (TAKE_OFF, [1.0], 50),
    ],
    ids=["trimmed", "upset", "landing", "runway"],
)
def test_jsbsim_flies_the_same_episodes(task, action, steps):
    env, found = make(task, jaxsim.load(dynamics="rigid-body"), starts=4), []
    for backend in ("jaxsim", "jsbsim"):
        flown, rows = gymnasium.make("jaxsim/Landing-v0", env=env, backend=backend), []
        options = {"params": {"pay": 0.01}} if task is TAKE_OFF else None
        for seed in (3, None):
            rows.append([*flown.reset(seed=seed, options=options)[0], 0, 0])
            for _ in range(steps):
                observation, reward, terminated, _, _ = flown.step(action)
                rows.append([*observation, reward / (100 if terminated else 1), terminated])
                if terminated:
                    break
        flown.close()
        found.append(np.array(rows))
    np.testing.assert_allclose(*found, atol=0.02)
    assert np.ptp(found[0][:, 0]) > 0.2 and found[0][:, -1].sum() == 2 * (task == "Landing")


def test_what_jsbsim_cannot_fly_is_refused_by_name(trainer):
    def reset(**changes):
        task = replace(TASKS["HeadingHold"], **changes)
        gymnasium.make("jaxsim/Landing-v0", env=task, backend="jsbsim", starts=2).reset()

    with pytest.raises(jaxsim.ModelError, match="no property point-mass/bank-rad to observe"):
        reset(observations={"point-mass/bank-rad": 1.0})
    with pytest.raises(jaxsim.ModelError, match="not atmosphere/gust-down-fps"):
        reset(inputs={"atmosphere/gust-down-fps": 3.0})
    case = jaxsim.Case(trainer, trainer.trim({"ic/h-sl-ft": 4000, "ic/vc-kts": 90}), 5.0)
    with pytest.raises(jaxsim.ModelError, match="not that of a Case"):
        gymnasium.make("jaxsim/HeadingHold-v0", aircraft=case, backend="jsbsim")
    remembers = jaxsim.Policy(lambda p, memory, key: ({}, memory), jnp.zeros(2))
    with pytest.raises(ValueError, match="can't have memory"):
        make("HeadingHold", replace(case, controller=remembers))


def test_the_f16_learns_to_recover_and_does_so_in_jsbsim():
    example = runpy.run_path(str(EXAMPLES / "recover_from_upsets.py"))
    env = make(example["TASK"], "f16", starts=8)
    layers = example["train"](env, 100)
    assert example["success_rate"](env, layers, "jsbsim", 10) >= 0.9
    assert example["success_rate"](env, jax.tree.map(np.zeros_like, layers), "jsbsim", 5) < 0.5


def test_ppo_learns_the_heading_hold():
    _, rewards = runpy.run_path(str(EXAMPLES / "ppo.py"))["train"](make("HeadingHold"), 40)
    assert rewards[-10:].mean() > 0.8 > 0.5 > rewards[:5].mean()
