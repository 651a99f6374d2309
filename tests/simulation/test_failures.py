"""A failure never looks like success, and the same question gets the same answer."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import ModelError, simulate
from jaxsim.optimize import Term, mean_squares
from jaxsim.report.files import POSE, save_flights
from jaxsim.scenario import load_scenario
from tests.compare import approx

LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
HEIGHT, SIGMA = "position/h-sl-ft", "atmosphere/turbulence/sigma-fps"


@pytest.fixture(scope="module")
def rigid():
    return jaxsim.load(dynamics="rigid-body")


@pytest.mark.slow
def test_a_flight_that_never_flew_costs_infinity_and_spoils_no_gradient(trainer, engine):
    def cost(shared, knots, kp):
        return simulate(
            trainer,
            trainer.trim(LEVEL | {"ic/vc-kts": knots}),
            seconds=2,
            params={"ap/climb-pid/kp": shared * kp},
            inputs={"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4100.0},
            cost=lambda p: (p[HEIGHT] - 4100) ** 2,
            engine=engine,
        ).cost

    cases = jnp.array([30.0, 90.0, 90.0]), jnp.array([1e-3, jnp.nan, 1e-3])
    costs, gradients = jax.vmap(jax.value_and_grad(cost), (None, 0, 0))(1.0, *cases)
    assert np.isposinf(costs).tolist() == [True, True, False]
    assert gradients[0] == 0 > gradients[2]


def test_a_flight_with_no_trim_records_no_perfect_hold(trainer, engine):
    def fly(knots):
        start = trainer.trim(LEVEL | {"ic/vc-kts": knots})
        return simulate(trainer, start, seconds=1, record=HEIGHT, engine=engine)

    lost, flown = jax.vmap(fly)(np.array([30.0, 90.0]))[HEIGHT]
    assert np.isnan(lost).all() and flown == approx(np.full(120, 4000), abs=0.1)


def test_turbulence_needs_a_key_wherever_it_comes_from(trainer):
    calm, severity = trainer.trim(LEVEL), "atmosphere/turbulence/milspec/severity"
    ways = [
        lambda: simulate(trainer, calm, seconds=1, params={SIGMA: 5.0}),
        lambda: simulate(trainer, calm, seconds=1, inputs={severity: np.linspace(0, 3, 120)}),
        lambda: simulate(trainer, trainer.trim(LEVEL | {SIGMA: 5.0}), seconds=1),
        lambda: simulate(trainer, calm, seconds=1, controller=lambda p: {SIGMA: 4000 - p[HEIGHT]}),
        lambda: jax.vmap(lambda x: simulate(trainer, calm, seconds=1, params={SIGMA: x}))(
            np.ones(2)
        ),
    ]
    for way in ways:
        with pytest.raises(ModelError, match="turbulence needs a key"):
            way()
    assert not simulate(trainer, calm, seconds=1, params={SIGMA: 0.0}).stopped


@pytest.mark.slow
def test_a_flight_resumed_at_every_frame_equals_the_unbroken_one(rigid, engine, float64):
    def law(p):
        push = 1e-3 * (p[HEIGHT] - 4100) + 5e-3 * p.rate(HEIGHT) + 0.05 * p["accelerations/Nz"]
        return {"fcs/elevator-cmd-norm": push}

    def fly(state, frames):
        options = {"controller": law, "cost": lambda p: p.rate("aero/alpha-deg") ** 2}
        return simulate(rigid, state, seconds=frames / 120, record=HEIGHT, engine=engine, **options)

    start, step = rigid.trim(LEVEL), jax.jit(lambda state: fly(state, 1))
    pieces, whole = [step(start)], fly(start, 200)
    while len(pieces) < 200:
        pieces.append(step(pieces[-1].final))
    np.testing.assert_allclose([piece[HEIGHT][0] for piece in pieces], whole[HEIGHT], atol=1e-8)
    assert sum(piece.cost for piece in pieces) == approx(whole.cost, rel=1e-8)


@pytest.mark.parametrize("wrap", [None, 360])
def test_a_rate_goes_the_short_way_round_however_fast_it_is(rigid, wrap):
    start = rigid.start(LEVEL | {"ic/p-rad_sec": 6.0, "ic/phi-deg": 170.0})
    bank = "attitude/phi-deg"
    cost = mean_squares([Term(bank, rate=True, wrap=wrap)], 0.1)
    flight = simulate(rigid, start, seconds=0.1, cost=cost, record=bank)
    assert flight[bank][0] > 170 > -170 > flight[bank].min()
    rates = 120 * np.diff(np.unwrap(flight[bank], period=360))
    assert flight.cost[0] == approx(np.sum(rates**2) / 12, rel=1e-3)


def test_a_heading_error_goes_the_short_way_round_unasked(trainer):
    cost = mean_squares([Term("attitude/psi-deg", target=1.0)], 1.0)
    start = trainer.trim(LEVEL | {"ic/psi-true-deg": 358.0})
    assert simulate(trainer, start, seconds=1, cost=cost).cost[0] == approx(9, rel=0.01)


def test_models_results_and_errors_reach_other_processes(edited_trainer, tmp_path):
    def again(thing):
        return pickle.loads(pickle.dumps(thing))

    aircraft = jaxsim.load(path := edited_trainer(), dynamics="rigid-body", dt=0.01)
    controls, start = jaxsim.load_controls(path), aircraft.trim(LEVEL)
    path.unlink()
    flights = [
        simulate(x, again(start), seconds=1, record=HEIGHT) for x in (aircraft, again(aircraft))
    ]
    np.testing.assert_array_equal(flights[0][HEIGHT], again(flights[1])[HEIGHT])
    assert again(aircraft).save({}, tmp_path / "out").exists()
    assert again(controls).params() == controls.params()
    assert again(load_scenario()).params == load_scenario().params
    with pytest.raises(jaxsim.TrimError) as no_trim:
        aircraft.trim(LEVEL | {"ic/vc-kts": 200.0})
    with pytest.raises(ModelError) as no_file:
        jaxsim.load(Path(__file__))
    for error in (no_trim.value, no_file.value):
        assert (str(again(error)), vars(again(error))) == (str(error), vars(error))


def test_a_replay_removes_an_aircraft_that_has_stopped(trainer, tmp_path):
    def fly(path):
        start, dive = (
            trainer.trim(LEVEL | {"ic/h-sl-ft": 30.0}),
            {"point-mass/flight-path-rad": path},
        )
        return simulate(trainer, start, seconds=2, params=dive, record=POSE, every=30)

    flights = jax.vmap(fly)(jnp.array([0.0, -0.3]))
    save_flights(tmp_path / "both.acmi", flights)
    before, after = (tmp_path / "both.acmi").read_text().split("\n-2\n")
    assert 0 < float(before.rpartition("#")[2].split()[0]) - flights.stop_time[1] <= 0.25
    assert "\n1,T=" in after and "\n2,T=" not in after


def test_the_version_is_the_distributions():
    from importlib.metadata import version

    assert jaxsim.__version__ == version("jaxsim-flight")
