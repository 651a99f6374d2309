"""One ``Case`` describes a flight to ``lax.scan``, the tuner, trajectories and environments."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import envs, optimize

LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
BANK, HEIGHT, AILERON = "attitude/phi-rad", "position/h-sl-ft", "fcs/aileron-cmd-norm"
UPSET = {"point-mass/bank-rad": 0.4}


def leveller(gain):
    return lambda p: {AILERON: -gain * p[BANK] - 0.05 * p.rate(BANK)}


@pytest.fixture(scope="module")
def start(trainer):
    return trainer.trim(LEVEL)


CASES = {
    "bare": {},
    "inputs": {"inputs": {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4100.0}},
    "everything": {
        "params": {"ap/climb-pid/kp": 0.001},
        "inputs": {"atmosphere/turbulence/sigma-fps": 3.0, "ap/altitude_hold": 1.0},
        "controller": leveller(1.0),
        "cost": lambda p: p.rate(BANK) ** 2 + p.rate(HEIGHT) ** 2,
        "key": jax.random.key(1),
    },
}


@pytest.mark.parametrize("options", CASES.values(), ids=CASES)
def test_a_scan_from_a_fixed_start_is_the_unbroken_flight(trainer, start, options):
    case = jaxsim.Case(trainer, start, 0.5, record=[HEIGHT, BANK], every=60, **options)

    def piece(state, _):
        flight = replace(case, start=state).fly()
        return flight.final, (flight.cost, flight[HEIGHT][0], flight[BANK][0])

    _, (costs, heights, banks) = jax.lax.scan(piece, case.fixed_start(), length=4)
    whole = replace(case, seconds=2.0).fly()
    np.testing.assert_allclose(costs.sum(), whole.cost, rtol=1e-5)
    np.testing.assert_array_equal(heights, whole[HEIGHT])
    np.testing.assert_allclose(banks, whole[BANK], atol=1e-7)


def test_a_fixed_start_of_a_stock_aircraft_keeps_its_values_and_takes_a_batch():
    aircraft = jaxsim.load("f16")
    start = aircraft.trim({"ic/h-sl-ft": 10_000.0, "ic/vc-kts": 350.0})
    case = jaxsim.Case(aircraft, start, 0.1, inputs={"fcs/throttle-cmd-norm": 1.0})
    fixed = case.fixed_start()
    assert fixed["fcs/throttle-cmd-norm"] == start["fcs/throttle-cmd-norm"]
    assert not fixed.has_structure_of(start)

    def scanned(state):
        own = replace(case, start=state, engine="scan")
        step = lambda state, _: (replace(own, start=state).fly().final, None)  # noqa: E731
        return jax.lax.scan(step, own.fixed_start(), length=2)[0]

    batch = jax.tree.map(lambda x: jnp.stack([x] * 3), start)
    assert jax.eval_shape(jax.vmap(scanned), batch).values["rigid-body/q0"].shape == (3,)


def test_simulate_is_a_cases_short_form_and_jit_can_return_one(trainer, start):
    def make(gain):
        return jaxsim.Case(trainer, start, 3.0, UPSET, controller=leveller(gain), record=BANK)

    options = {"params": UPSET, "controller": leveller(0.7), "record": [BANK]}
    short = jaxsim.simulate(trainer, start, seconds=3.0, **options)
    returned = jax.jit(lambda gain: make(gain).as_arrays())(0.7)
    np.testing.assert_array_equal(make(0.7).fly()[BANK], short[BANK])
    np.testing.assert_allclose(returned.fly()[BANK], short[BANK], atol=1e-6)
    assert abs(short[BANK][-1]) < 0.1


def test_the_tuner_tunes_a_cases_controller(trainer, start):
    def cost(p):
        return p[BANK] ** 2 + 4 * p[AILERON] ** 2

    def case(params, key):
        controller = leveller(params["gain"])
        return jaxsim.Case(trainer, start, 8.0, UPSET, cost=cost, controller=controller)

    options = {"steps": 25, "batch": 8, "starts": 1, "stretch": 1.0}
    result = optimize.tune(case, {"gain": 0.05}, **options)
    gains = jnp.geomspace(0.05, 3.0, 64)
    costs = jax.vmap(lambda gain: case({"gain": gain}, None).fly().cost)(gains)
    assert result.after.cost == pytest.approx(float(costs.min()), rel=0.02)
    assert result.before.cost > 2 * result.after.cost


def test_an_environment_flies_a_case(trainer, start):
    """Its steps add up to the case's own flight, with the action as one more input."""
    wind = {"atmosphere/wind-down-fps": np.linspace(0.0, 8.0, 120)}
    case = jaxsim.Case(trainer, start, 1.0, UPSET, wind, controller=leveller(1.0))
    task = envs.Task({BANK: 1.0}, {"fcs/elevator-cmd-norm": (-0.2, 0.2)}, lambda p: p[HEIGHT])
    env, key = envs.make(task, case), jax.random.key(0)

    def step(state, _):
        state, reward, _, truncated = env.advance(key, state, jnp.array([-0.5]))
        return state, (env.observe(state)[0], reward, truncated)

    _, (banks, heights, truncated) = jax.lax.scan(step, env.reset(key)[1], length=10)
    whole = replace(case, inputs=wind | {"fcs/elevator-cmd-norm": -0.1}).fly([BANK, HEIGHT], 12)
    np.testing.assert_allclose(banks, whole[BANK], atol=1e-5)
    np.testing.assert_allclose(heights, whole[HEIGHT], atol=1e-3)
    assert truncated.tolist() == [False] * 9 + [True]
    with pytest.raises(ValueError, match="no start"):
        envs.make(task, trainer)
    with pytest.raises(ValueError, match="give the case one value"):
        envs.make(task, replace(case, params={"atmosphere/delta-T": np.zeros(3)}))


@pytest.mark.slow
def test_a_trajectory_flies_a_case(trainer, start):
    case = jaxsim.Case(trainer, start, 30.0, UPSET, controller=leveller(1.0), record=[BANK])
    stick = "fcs/elevator-cmd-norm"
    options = {
        "duration": optimize.Variable(guess=15.0),
        "controls": {stick: optimize.Variable((-0.05, 0.05), guess=-0.02)},
        "boundary": {HEIGHT: 4060.0},
        "terminal_cost": lambda p: p["t"],
    }
    solution = optimize.solve(optimize.Problem(case, **options), intervals=4)
    assert solution.converged
    # The quickest climb holds the stick fully back.
    pulled = replace(case, inputs={stick: -0.05}).fly([HEIGHT])
    arrival = float(pulled.time[pulled[HEIGHT] >= 4060][0])
    assert solution.duration == pytest.approx(arrival, abs=0.1)
    assert solution[BANK][0] > 0.39 > 0.05 > abs(solution[BANK][-1])
    with pytest.raises(ValueError, match="running_cost"):
        optimize.Problem(replace(case, cost=lambda p: p[BANK]), **options)
    with pytest.raises(ValueError, match="ic/vc-kts can't move a fixed start"):
        speed = {"ic/vc-kts": optimize.Variable((80.0, 100.0))}
        optimize.solve(optimize.Problem(case, parameters=speed, **options))
