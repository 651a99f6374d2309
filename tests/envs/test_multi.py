"""Several aircraft in one episode."""

import pickle
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import jaxsim
from jaxsim.core.earth import ECCENTRICITY_SQUARED, EQUATORIAL_RADIUS
from jaxsim.envs import Task, multi
from jaxsim.envs.multi.relative_geometry import LocalPose, relative
from jaxsim.graph.vectors import Vector
from jaxsim.report.multi_replay import save_episode

KEY = jax.random.key(0)
HEIGHT, HEADING, AXES = "position/h-sl-ft", "attitude/psi-deg", ("north", "east", "down")
CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
PASSIVE = Task({}, {}, lambda p: 0.0, start=lambda key: CRUISE)
PILOT = replace(PASSIVE, observations={HEIGHT: 1e3}, actions={"fcs/elevator-cmd-norm": (-1, 1)})


def pose(position, velocity, euler):
    return LocalPose(*(Vector(*jnp.asarray(x, float)) for x in (position, velocity, euler)))


def history(env, state, actions, steps):
    """Return the states, rewards, terminations and truncations of steps with no reset."""

    def step(state, _):
        found = env.advance(KEY, state, actions)
        return found[0], found

    return jax.lax.scan(step, state, length=steps)[1]


def vector(p, pattern, parts="xyz"):
    return np.stack([p[pattern.format(part)] for part in parts], axis=-1).astype(float)


def test_geometry_matches_a_closed_form():
    # Heading east and banked 90° right. The other is ahead, right and above, and flies south.
    own = pose((10, 20, -1000), (0, 100, 0), (np.pi / 2, 0, np.pi / 2))
    found = relative(own, pose((-20, 60, -1120), (-50, 0, 0), (0, 0, np.pi)))
    expected = {
        "range-ft": 130,
        "range-rate-fps": (30 * 50 - 40 * 100) / 130,
        **{"north-ft": -30, "east-ft": 40, "down-ft": -120},
        **{"v-north-fps": -50, "v-east-fps": -100, "v-down-fps": 0},
        **{"path-x-ft": 40, "path-y-ft": 30, "path-z-ft": -120},
        **{"path-vx-fps": -100, "path-vy-fps": 50, "path-vz-fps": 0},
        **{"body-x-ft": 40, "body-y-ft": -120, "body-z-ft": -30},
        **{"body-vx-fps": -100, "body-vy-fps": 0, "body-vz-fps": -50},
    }
    angles = {"bearing": np.arctan(3 / 4), "elevation": np.arctan(12 / 5)}
    angles |= {"off-nose": np.arccos(4 / 13), "aspect": np.arccos(3 / 13)}
    expected |= {f"{name}-rad": x for name, x in angles.items()}
    expected |= {f"{name}-deg": np.degrees(x) for name, x in angles.items()}
    found = {name.removeprefix("relative/"): float(x) for name, x in found.items()}
    assert found == pytest.approx(expected, abs=3e-5)


@pytest.mark.slow
def test_axes_match_scipys_rotations(float64):
    own, other = np.random.default_rng(0).normal(size=(2, 3, 3))
    found, (line, drift, _) = relative(pose(*own), pose(*other)), other - own
    north, east, down = own[1]
    track = np.arctan2(east, north), np.arctan2(-down, np.hypot(north, east)), 0
    for axes, angles in (("body", own[2, ::-1]), ("path", track)):
        expected = Rotation.from_euler("ZYX", angles).inv().apply([line, drift])
        got = [vector(found, f"relative/{axes}-{x}") for x in ("{}-ft", "v{}-fps")]
        np.testing.assert_allclose(got, expected, atol=1e-12)


@pytest.mark.slow
def test_gradients_are_finite_where_angles_are_undefined():
    def total(own, other):
        return sum(relative(pose(*own), pose(*other)).values())

    gradient, own = jax.jit(jax.grad(total, (0, 1))), np.zeros((3, 3))
    for place in ((0, 0, 0), (100, 0, 0), (0, 0, -100)):
        assert np.isfinite(gradient(own, np.array([place, *own[1:]]))).all()


def pair(trainer):
    """Fly a point mass and a rigid body for 60 s, far from latitude and longitude 0."""
    where = {"ic/lat-geod-deg": 47.0, "ic/long-gc-deg": 122.0, "ic/vc-kts": 90.0}
    starts = {
        "a": where | {"ic/h-sl-ft": 4000.0, "ic/psi-true-deg": 40.0},
        "b": where | {"ic/h-sl-ft": 4300.0, "ic/psi-true-deg": 42.0},
    }
    holds = {"ap/heading_hold": 1.0, "ap/heading_setpoint": 41.0}
    roles = {"a": replace(PILOT, inputs=holds), "b": replace(PASSIVE, inputs=holds)}
    task = multi.MultiTask(roles, lambda key: starts, lambda key, p: {"b": (-100.0, 50.0)})
    env = multi.make(
        task, {"a": trainer, "b": jaxsim.load("trainer", dynamics="rigid-body")}, starts=1
    )

    @jax.jit
    def fly():
        first = env.reset(KEY)[1]
        return first, history(env, first, {"a": jnp.zeros(1)}, 600)[0]

    return [env.view(states, "a") for states in jax.device_get(fly())]


@pytest.mark.slow
def test_the_local_frame_keeps_its_precision_in_float32(trainer):
    start, p = pair(trainer)
    np.testing.assert_allclose(vector(start, "b:relative/{}-ft", AXES), [-100, 50, -300], atol=1e-3)
    single = vector(p, "b:relative/{}-ft", AXES)
    with jax.enable_x64():
        _, p = pair(trainer)
        double, drift = (vector(p, f"b:relative/{x}", AXES) for x in ("{}-ft", "v-{}-fps"))
        north, east, _ = vector(p, "local/{}-ft", AXES)[-1]
    assert abs(single - double).max() < 0.01  # longitude moves in steps of over 1 ft here
    # The rigid body's north turns with its meridian, and the point mass's doesn't.
    turn = east * np.tan(np.radians(47)) / EQUATORIAL_RADIUS
    moved = (drift[1:] + drift[:-1]).sum(axis=0) * 0.05 + np.array([east, -north, 0]) * turn / 2
    np.testing.assert_allclose(double[-1] - double[0], moved, atol=0.1)


@pytest.fixture(scope="module")
def mixed(trainer, c172x):
    """A trainer leads a c172x and a trainer, which is free to dive out of the episode."""
    task = multi.formation({"right": (-120, 120, 0), "left": (-120, -120, 200)})
    fleet = {"leader": trainer, "right": c172x, "left": trainer}
    return multi.make(replace(task, seconds=6.0), fleet, starts=16, record=[HEADING])


@pytest.fixture(scope="module")
def rolled(mixed):
    """One wingman rolls until it leaves the episode."""
    actions = {"right": jnp.zeros(3), "left": jnp.array([-1.0, 0.0, 0.0])}
    return jax.jit(lambda: history(mixed, mixed.reset(KEY)[1], actions, 60))()


@pytest.mark.slow
def test_starts_that_were_drawn_together_stay_together(mixed):
    observations, states = jax.jit(jax.vmap(mixed.reset))(jax.random.split(KEY, 64))
    p = mixed.view(states, "leader")
    assert mixed.agents == ["right", "left"] and np.ptp(p[HEIGHT]) > 1000
    for name, station in (("right", (-120, 120, 0)), ("left", (-120, -120, 200))):
        errors = vector(p, name + ":relative/path-{}-ft") - station
        assert 25 < abs(errors).max() < 51
        np.testing.assert_allclose(observations[name][:, :3], errors / 50, atol=1e-4)
        assert abs((p[f"{name}:{HEADING}"] - p[HEADING] + 180) % 360 - 180).max() < 3.5


@pytest.mark.slow
def test_an_agent_that_leaves_is_held_while_the_others_fly_on(mixed, rolled):
    states, rewards, terminated, truncated = rolled
    p = mixed.view(states, "left")
    last = int(np.argmax(abs(p["attitude/phi-rad"]) > 1.4))
    assert 0 < last < 58
    np.testing.assert_array_equal(terminated["left"], np.arange(60) >= last)
    np.testing.assert_array_equal(rewards["left"] > 0, np.arange(60) <= last)
    assert np.ptp(p["local/north-ft"][last:]) == 0 < np.ptp(p["right:local/north-ft"][last:])
    assert np.flatnonzero(truncated["right"]).tolist() == [59] and not truncated["left"].any()


@pytest.mark.slow
def test_a_replay_shows_the_aircraft_where_the_frame_has_them(mixed, rolled, tmp_path):
    states, _, terminated, _ = rolled
    save_episode(path := tmp_path / "three.acmi", mixed, states, origin=(47.0, 122.0))
    _, *frames = (text.splitlines() for text in path.read_text().split("\n#"))
    assert [float(frame[0]) for frame in frames] == pytest.approx(0.1 * np.arange(1, 61))
    assert "Name=c172x,Pilot=right" in frames[0][2]
    assert [n for n, x in enumerate(frames) if "-3" in x] == [np.argmax(terminated["left"]) + 1]

    def earth_centred(line):
        east, north, metres = map(float, line.partition("T=")[2].split("|")[:3])
        (east, north), feet = np.radians([east, north]), metres / 0.3048
        radius = EQUATORIAL_RADIUS / np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(north) ** 2)
        out = (radius + feet) * np.cos(north)
        up = (radius * (1 - ECCENTRICITY_SQUARED) + feet) * np.sin(north)
        return np.array([out * np.cos(east), out * np.sin(east), up])

    lines = np.array([earth_centred(x[2]) - earth_centred(x[1]) for x in frames])
    shown = Rotation.from_euler("ZY", [122, -90 - 47], degrees=True).inv().apply(lines)
    expected = vector(mixed.view(states, "leader"), "right:relative/{}-ft", AXES)
    np.testing.assert_allclose(shown, expected, atol=0.06)  # the file has steps of 0.037 ft

    listed = [jax.tree.map(lambda x, n=n: np.asarray(x)[n], states) for n in (0, 1, 2, 0, 1)]
    save_episode(path, mixed, listed)
    assert path.read_text().count("\n#") == 3  # a second episode is left out
    with pytest.raises(ValueError, match="one episode's history"):
        save_episode(path, mixed, listed[0])
    with pytest.raises(jaxsim.ModelError, match=r"ends in \.acmi"):
        save_episode(tmp_path / "three.csv", mixed, states)


@pytest.mark.slow
def test_a_case_flies_as_it_does_alone(trainer):
    """The second has half the time step, a schedule of inputs, and a start that was flown to."""
    fine = jaxsim.load("trainer", dt=1 / 240)
    flown = jaxsim.simulate(fine, fine.trim(CRUISE), seconds=2.0, keep_all=True).final
    case = jaxsim.Case(fine, flown, 1.0, inputs={"fcs/elevator-cmd-norm": np.linspace(0, -1, 240)})
    task = multi.MultiTask({"a": PILOT, "b": PASSIVE}, place=lambda key, p: {"b": (0.0, 80.0)})
    env = multi.make(task, {"a": trainer, "b": case}, starts=2)
    first, push = jax.jit(env.reset)(KEY)[1], jnp.array([0.2])
    assert env.max_steps == 10
    assert vector(env.view(first, "b"), "local/{}-ft", AXES[:2]).tolist() == [0, 80]
    p = env.view(history(env, first, {"a": push}, 10)[0], "a")
    np.testing.assert_allclose(p[f"b:{HEIGHT}"], case.fly([HEIGHT], 24)[HEIGHT], atol=1e-3)
    with pytest.raises(jaxsim.ModelError, match="name it in record="):
        p["velocities/mach"]
    with pytest.raises(ValueError, match=r"0\.5 frames of a"):
        multi.make(
            replace(task, roles={"b": PASSIVE, "a": PILOT}),
            {"a": trainer, "b": case},
            repeat=1,
            starts=2,
        )


@pytest.mark.slow
def test_an_aircraft_that_stops_is_paid_once_and_seen_to_leave(trainer):
    dive = CRUISE | {"ic/h-sl-ft": 40.0, "ic/theta-deg": -30.0}  # it has no trim
    diver = replace(PILOT, start=lambda key: dive, trim=False, stop_reward=-7.0)
    watcher = replace(
        PILOT, params={"prize": 3.0}, reward=lambda p: p["prize"] * p["a:local/active"]
    )
    env = multi.make(multi.MultiTask({"a": diver, "b": watcher}), trainer, starts=1)
    actions = dict.fromkeys("ab", jnp.zeros(1))
    states, rewards, terminated, _ = history(env, jax.jit(env.reset)(KEY)[1], actions, 12)
    has_hit = np.asarray(states.aircraft["a"].aircraft.status == jaxsim.Status.GROUND.value)
    assert has_hit[-2] and not has_hit[0] and not terminated["b"].any()
    np.testing.assert_array_equal(terminated["a"], has_hit)
    np.testing.assert_array_equal(rewards["a"], -7.0 * (np.arange(12) == has_hit.argmax()))
    np.testing.assert_array_equal(rewards["b"], 3.0 * ~has_hit)


@pytest.mark.slow
def test_a_start_with_no_trim_is_dropped_for_every_aircraft(trainer):
    def start(key):
        draw = jax.random.uniform(key)
        feet = {"ic/h-sl-ft": 3000 + 2000 * draw}
        return {"a": feet, "b": feet | {"ic/vc-kts": jnp.where(draw < 0.02, 200.0, 90.0)}}

    task = multi.MultiTask({"a": PILOT, "b": PILOT}, start)
    env = multi.make(task, trainer, starts=256)
    p = env.view(jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 512))[1], "a")
    assert env.unflown_starts > 0 and p[HEIGHT].min() >= 3040
    np.testing.assert_array_equal(p["b:relative/down-ft"], 0)
    with pytest.raises(jaxsim.ModelError, match=r"most often by b \(trainer\)"):
        multi.make(replace(task, start=lambda key: {"b": {"ic/vc-kts": 200.0}}), trainer, starts=2)


@pytest.mark.slow
def test_the_gradient_through_another_aircraft_matches_differences(trainer, float64):
    env = multi.make("Pursuit", trainer, starts=2)
    state = jax.jit(env.reset)(KEY)[1]

    @jax.jit
    @jax.value_and_grad
    def reward(action):
        actions = {"pursuer": jnp.zeros(3), "evader": action}
        return history(env, state, actions, 20)[1]["pursuer"].sum()

    at = jnp.array([0.2, -0.1, 0.3])
    differences = [(reward(at + h)[0] - reward(at - h)[0]) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert np.abs(differences).min() > 1e-4
    np.testing.assert_allclose(reward(at)[1], differences, rtol=1e-5)


@pytest.fixture(scope="module")
def chase(trainer):
    return multi.make(replace(multi.pursuit(), seconds=8.0), trainer, starts=4)


@pytest.mark.slow
def test_a_capture_or_a_forfeit_ends_the_episode_and_pays_the_winner(chase):
    step, (_, state) = jax.jit(chase.step), jax.jit(chase.reset)(KEY)
    still = dict.fromkeys(chase.agents, jnp.zeros(3))
    _, after, rewards, dones, _ = step(KEY, state, still)
    feet = chase.view(after, "evader")["pursuer:relative/range-ft"]
    assert rewards["pursuer"] == pytest.approx(1 / (1 + (feet / 500) ** 2))
    assert sum(rewards.values()) == pytest.approx(1) and not any(dones.values())

    near = state._replace(offsets=dict.fromkeys(chase.agents, jnp.zeros(2)))
    _, after, rewards, dones, info = step(KEY, near, still)
    assert rewards["pursuer"] > 900 > 1 > rewards["evader"]
    assert all(dones.values()) and all(info["terminated"].values())
    assert after.steps == 0 and all(after.active.values())
    assert abs(info["final_observation"]["pursuer"][0]) < 0.1

    for loser, winner in (chase.agents, chase.agents[::-1]):
        now, dones = state, {"__all__": False}
        while not any(dones.values()):
            _, now, rewards, dones, _ = step(KEY, now, still | {loser: jnp.array([1.0, 0, 0])})
        assert rewards[winner] > 900 > 1 > rewards[loser] and all(dones.values())


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["mixed", "chase"])
def test_pettingzoos_own_test_passes(name, request):
    tests = pytest.importorskip("pettingzoo.test")
    env = multi.parallel_env(request.getfixturevalue(name))
    tests.parallel_api_test(env)
    first, again, other = (env.reset(seed=seed) and env.state() for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any() and first in env.state_space
    actions = dict.fromkeys(env.agents, np.zeros(3))
    for wrong, cause in (
        ({}, "expected actions"),
        (actions | {env.agents[0]: np.full(3, np.nan)}, "NaN"),
        (actions | {env.agents[0]: np.zeros(2)}, "has the shape"),
    ):
        with pytest.raises(ValueError, match=cause):
            env.step(wrong)
    while env.agents:
        env.step(actions | {env.possible_agents[-1]: np.array([-1.0, 0, 0])})
    with pytest.raises(Exception, match="call reset"):
        env.step(actions)
    assert pickle.loads(pickle.dumps(env)).possible_agents == env.possible_agents


@pytest.mark.slow
def test_only_the_parallel_interface_needs_pettingzoo():
    code = "import jaxsim.envs.multi, sys; assert 'pettingzoo' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("c:relative/range-ft", "no aircraft c, only a, b"),
        ("b:relative/rang-ft", "nearest are relative/range-ft"),
        ("relative/range-ft", "needs the other aircraft's name"),
        ("local/up-ft", "no property local/up-ft"),
    ],
)
@pytest.mark.slow
def test_a_wrong_name_is_explained(trainer, name, cause):
    task = multi.MultiTask({"a": replace(PILOT, observations={name: 1.0}), "b": PASSIVE})
    with pytest.raises(jaxsim.ModelError, match=cause):
        multi.make(task, trainer)


def test_roles_and_aircraft_must_match(trainer):
    with pytest.raises(ValueError, match="no agent"):
        multi.MultiTask({"a": PASSIVE})
    with pytest.raises(ValueError, match="can't be named 'a:b'"):
        multi.MultiTask({"a:b": PILOT})
    with pytest.raises(ValueError, match="no aircraft is given for evader"):
        multi.make("Pursuit", {"pursuer": trainer})
    with pytest.raises(ValueError, match="names leader, but the aircraft are pursuer, evader"):
        multi.make("Pursuit", {"leader": trainer})


@pytest.mark.slow
def test_a_formation_policy_learns_to_hold_station(tmp_path):
    example = runpy.run_path(f"{Path(__file__).parents[2]}/examples/formation.py")
    before, after = example["main"](updates=60, path=tmp_path / "formation.acmi")
    assert after < 15 and before > 300
    assert (tmp_path / "formation.acmi").read_text().count("\n2,T=") == 300


def test_a_role_that_needs_an_autopilot_refuses_an_aircraft_without_one():
    with pytest.raises(jaxsim.ModelError, match=r"leader needs .* no property ap/altitude_hold"):
        multi.parallel_env("Formation", "c172p", starts=2)
