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
from jaxsim import Status
from jaxsim.envs import TASKS, Task, make
from jaxsim.montecarlo import Dispersions, Uniform

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
THROTTLE = "fcs/throttle-cmd-norm"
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


def test_a_draw_that_cannot_be_flown_is_replaced_from_the_pool_only_under_its_params():
    def start(key, params):
        draw = jax.random.uniform(key)
        return {"ic/h-sl-ft": jnp.where(draw < 0.03, -5000, params["feet"] + draw), "ic/vc-kts": 90}

    heights = {"position/h-sl-ft": 1000.0}
    task = replace(TAKE_OFF, observations=heights, reward=lambda p: 0.0, start=start, trim=False)
    env = make(replace(task, params={"feet": 0.0}), params={"feet": 3000.0}, starts=256)
    reset, keys = jax.jit(jax.vmap(env.reset, (0, None))), jax.random.split(jax.random.key(0), 256)
    for feet, expected in ((3000.0, 3), (5000.0, 5)):
        found, states = reset(keys, {"feet": feet})
        is_lost = np.asarray(states.aircraft.status != 0)
        assert found[~is_lost, 0] == pytest.approx(expected, abs=0.002)
        # The pool's starts are not what other params ask for, so they must not be flown.
        assert is_lost.any() == (feet != 3000) and is_lost.mean() < 0.1
    lost = jax.tree.map(lambda x: x[is_lost.argmax()], states)
    observation, _, _, done, info = env.step(keys[0], lost, [0.0], {"feet": feet})
    assert done and Status(int(info["status"])).is_trim_failure and np.isfinite(observation).all()
    with pytest.raises(ValueError, match=r"feet has the shape \(\), not \(2,\)"):
        env.reset(keys[0], {"feet": np.ones(2)})


@pytest.mark.parametrize(
    ("action", "failure", "second"),
    [(THROTTLE, {}, 1.0), (f"{THROTTLE}[0]", {}, 0.0), (THROTTLE, {f"{THROTTLE}[1]": 0.25}, 0.25)],
)
def test_the_throttle_moves_every_engine_that_nothing_else_sets(action, failure, second):
    task = Task(
        observations=dict.fromkeys([THROTTLE, f"{THROTTLE}[1]"], 1.0),
        actions={action: (0.0, 1.0)},
        reward=lambda p: 0.0,
        start=lambda key: {"ic/h-sl-ft": 8000.0, "ic/vc-kts": 250.0, **failure},
        trim=False,
    )
    env, key = make(task, "T38", starts=2), jax.random.key(0)
    assert env.step(key, env.reset(key)[1], [1.0])[0].tolist() == [1.0, second]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["J3Cub", "c310", "T38"])
def test_the_manoeuvres_start_at_the_aircrafts_own_speed(name):
    key = jax.random.key(0)
    upset, landing = (make(task, name, starts=64) for task in ("UpsetRecovery", "Landing"))
    slowest = {"ic/h-sl-ft": 8000.0, "ic/vc-kts": 0.75 * upset.default_params["knots"]}
    assert upset.aircraft.trim(slowest | {"gear/gear-cmd-norm": 0.0}).status == 0
    assert upset.unflown_starts == landing.unflown_starts == 0
    assert landing.reset(key)[0][list(landing.task.observations).index("speed error")] == 0


def test_a_refused_task_explains_one_of_its_starts():
    start = Dispersions({"ic/h-sl-ft": Uniform(3000, 4000), "ic/vc-kts": Uniform(190, 200)})
    with pytest.raises(jaxsim.ModelError, match=r"(?s)For example, trainer at .*Out of balance"):
        make(replace(TASKS["HeadingHold"], start=start), starts=4)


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
    pushed = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0, "forces/fbx-extra-lbs": 50.0}
    with pytest.raises(jaxsim.ModelError, match="no property forces/fbx-extra-lbs to set at the"):
        reset(start=lambda key: pushed)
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
