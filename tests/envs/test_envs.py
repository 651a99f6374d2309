import pickle
from dataclasses import replace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics

from jaxsim import Case, Event, ModelError, Status
from jaxsim.envs import TASKS, Env, Task, make
from jaxsim.envs.gym import GymEnv, VectorEnv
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


def test_an_event_ends_an_episode_without_the_reward_for_stopping(trainer):
    start = trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
    done = Event("done", "simulation/sim-time-sec > 0.05", ends=True)
    stick = {"fcs/elevator-cmd-norm": (-1.0, 1.0)}
    task = Task({"position/h-sl-ft": 1000.0}, stick, reward=lambda p: 1.0, stop_reward=-100.0)
    env, key = Env(Case(trainer, start, 5.0, events=[done]), task), jax.random.key(0)
    *_, reward, _, info = jax.jit(env.step)(key, env.reset(key)[1], jnp.zeros(1))
    assert (reward, info["terminated"], info["status"]) == (1, True, Status.ENDED)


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


def test_nan_is_never_turned_into_zero():
    def broken(p):
        return jnp.sqrt(-p["velocities/vc-kts"])

    task = replace(steady(TASKS["HeadingHold"]), reward=broken, observations={"x": broken})
    env, key = make(task, starts=1), jax.random.key(0)
    observation, _, reward, *_ = env.step(key, env.reset(key)[1], jnp.zeros(2))
    assert np.isnan([*observation, reward]).all()
    env = make(steady(TASKS["HeadingHold"]), starts=1)
    _, _, reward, done, _ = env.step(key, env.reset(key)[1], jnp.array([jnp.nan, 0]))
    assert np.isnan(reward) and done


@pytest.mark.parametrize(("share", "is_refused"), [(0.02, False), (0.1, True)])
def test_a_task_may_lose_few_of_its_starts(share, is_refused):
    def start(key):
        return {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90 + 90 * jax.random.bernoulli(key, share)}

    task = replace(TASKS["HeadingHold"], start=start)
    if is_refused:
        with pytest.raises(
            ModelError, match=r"of the task's 1,100 starts .* no trim: full throttle"
        ):
            make(task, starts=1100)
    else:
        assert make(task, starts=1100).unflown_starts == approx(22, abs=15)


@pytest.fixture(scope="module")
def brief():
    return make(replace(TASKS["HeadingHold"], seconds=0.3), starts=8)


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_vector_environment_does_as_gymnasiums_own_does(brief, mode):
    ours = VectorEnv(3, brief, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: GymEnv(brief)] * 3, autoreset_mode=mode)
    actions, mask, histories = np.full((3, 2), 0.5), np.array([True, False, False]), []
    for envs in (ours, theirs):
        history = [envs.reset(seed=[5, 6, 7])[0], *envs.step(actions)[:4]]
        history.append(envs.reset(options={"reset_mask": mask})[0])
        for _ in range(7):
            *results, info = envs.step(actions)
            history += [*results, np.array("final_obs" in info)]
            if mode == AutoresetMode.DISABLED and results[3].any():
                history.append(envs.reset(options={"reset_mask": results[3]})[0])
        histories.append(history)
    for a, b in zip(*histories, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_vector_wrappers_work_and_mistakes_raise(brief):
    envs = gymnasium.make_vec("jaxsim/HeadingHold-v0", 2, env=brief, autoreset_mode="NextStep")
    wrapped = RecordEpisodeStatistics(NormalizeObservation(envs))
    wrapped.reset(seed=1)
    infos = [wrapped.step(np.zeros((2, 2)))[4] for _ in range(3)]
    assert infos[-1]["episode"]["l"].tolist() == [3, 3]
    for mistake in (
        lambda: envs.reset(options={"mask": [True, False]}),
        lambda: envs.reset(seed=[1]),
        lambda: envs.step(np.full((2, 2), np.nan)),
        lambda: GymEnv(brief).reset(options={"height": 1}),
        lambda: GymEnv(brief, repeat=3),
        lambda: gymnasium.make_vec("jaxsim/HeadingHold-v0", 2, repaet=3),
    ):
        with pytest.raises((ValueError, TypeError)):
            mistake()


def test_an_environment_pickles_in_mid_episode():
    env = gymnasium.make("jaxsim/Waypoint-v0", starts=4)
    env.reset(seed=0), env.step(np.ones(2))
    ours, copied = (each.step(np.ones(2)) for each in (pickle.loads(pickle.dumps(env)), env))
    np.testing.assert_array_equal(ours[0], copied[0])
