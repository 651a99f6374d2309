from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import jaxsim
from jaxsim.optimize import Term, mean_squares, tune, tuning_costs
from jaxsim.optimize.tuning.gradients import PERTURBATION, blended, central_differences
from jaxsim.optimize.tuning.sampling import representative
from jaxsim.optimize.tuning.trust_region import _quadratic_programme
from tests.compare import approx
from tests.controls.samples import A, each

CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}


@pytest.fixture
def two_gains(system):
    """A cost whose least is at gains of 3 and −0.5, for any case."""
    aircraft = jaxsim.load(
        system(each("pure_gain", f"{A}<gain>1</gain>", f"{A}<gain>-2</gain>", f"{A}<gain>0</gain>"))
    )
    start = aircraft.trim(CRUISE)

    def fly(params, key):
        def cost(p):
            return (
                jnp.log(p["t/pure_gain0"] / p["t/a"] / 3) ** 2
                + jnp.log(p["t/pure_gain1"] / p["t/a"] / -0.5) ** 2
            )

        inputs = {"t/a": jax.random.uniform(key, minval=1, maxval=2)}
        return jaxsim.simulate(
            aircraft, start, seconds=0.1, params=params, inputs=inputs, cost=cost
        )

    return fly, aircraft.params("t/pure_gain*")


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer", [None, optax.sgd(0.4), optax.lbfgs()], ids=["default", "sgd", "lbfgs"]
)
def test_any_optimiser_finds_a_known_optimum(optimizer, two_gains):
    result = tune(*two_gains, optimizer=optimizer, steps=60, starts=1, gain_spread=1)
    assert list(result.params.values()) == approx([3, -0.5, 0], rel=0.03)
    assert result.before.cost == approx(0.1 * (np.log(3) ** 2 + np.log(4) ** 2), rel=1e-4)
    assert result.after.cost < 1e-3 * result.before.cost


def test_a_gain_that_has_sunk_out_of_reach_is_lifted_to_where_it_matters(two_gains):
    fly, params = two_gains
    name = next(iter(params))

    def dip_at_50(params, key):
        distance = jnp.log(params[name] / 50) ** 2
        return replace(
            fly({}, key), cost=jnp.minimum(distance, 1.0) + 0.01 * jnp.log(params[name]) ** 2
        )

    found = tune(dip_at_50, {name: 1.0}, gain_spread=1).params[name]
    assert found == approx(50 ** (1 / 1.01), rel=0.03)


def test_it_keeps_the_original_gains_if_it_finds_none_better(two_gains):
    result = tune(*two_gains, optimizer=optax.sgd(-0.1), steps=5, starts=1, gain_spread=1)
    assert (result.params, result.after) == (two_gains[1], result.before)


def test_a_flight_that_stops_costs_more_than_any_that_flies_on(trainer):
    start = trainer.trim(CRUISE | {"ic/h-sl-ft": 200.0})

    def fly(stick):
        inputs = {"fcs/elevator-cmd-norm": stick}
        return jaxsim.simulate(
            trainer, start, seconds=10, inputs=inputs, cost=lambda p: p["position/h-sl-ft"] - 150
        )

    flights = jax.vmap(fly)(jnp.array([0.0, -0.05, 0.3, np.nan]))
    assert flights.stopped.tolist() == [False, False, True, True]
    assert flights.cost[2] < flights.cost[:2].min()  # this cost would reward a crash
    costs = tuning_costs(flights)
    assert costs[2:].min() > costs[:2].max()
    np.testing.assert_array_equal(costs[:2], flights.cost[:2])


def test_chaotic_flights_do_not_turn_the_gradient():
    rng = np.random.default_rng(0)
    perturbations = rng.normal(0, PERTURBATION, (256, 1))
    x = np.concatenate([perturbations, -perturbations])
    ripple = np.tile(rng.random(256) < 0.1, 2)[:, None] * 0.01
    costs, slopes = 2 * x + ripple * np.sin(1e9 * x), 2 + ripple * 1e9 * np.cos(1e9 * x)
    assert abs(slopes.mean()) > 1000
    assert blended(costs, slopes[..., None], perturbations).mean() == approx(2, rel=0.25)


def test_differences_are_one_sided_at_a_bound_and_beside_a_failed_flight():
    def results(points):
        found = (points**2 @ [1.0, 3.0, 5.0])[:, None, None]
        return np.where(points[:, 2, None, None] > 1.05, np.nan, found)

    x, ends = np.ones(3), np.array([[0.9, 1.0, 0.9], [1.1, 1.1, 1.1]])
    first, second = central_differences(results, x, results(x[None])[0], ends, np.arange(3))
    assert (first[0, 0], second[0, 0]) == (approx([2, 3 * 2.1, 5 * 1.9]), approx([2, 0, 0]))


@given(st.integers(0, 2**31))
def test_a_steps_quadratic_programme_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    root, linear, matrix = (
        rng.normal(size=(5, 5)),
        30 * rng.normal(size=5),
        rng.normal(size=(12, 5)),
    )
    hessian, lowest = root @ root.T + 0.01 * np.eye(5), -rng.random(12)

    def cost(v):
        return v @ hessian @ v / 2 + linear @ v

    limits = {"type": "ineq", "fun": lambda v: matrix @ v - lowest}
    expected = minimize(cost, np.zeros(5), method="SLSQP", constraints=limits, tol=1e-10)
    found = _quadratic_programme(hessian, linear, matrix, lowest)
    assert (matrix @ found - lowest).min() > -1e-8
    assert cost(found) == approx(expected.fun, rel=1e-4)


def test_the_chosen_cases_give_a_mean_better_than_random_ones():
    draws = np.random.default_rng(0).normal(size=(40, 128, 2))
    costs = (draws**2).sum(axis=2) + draws[..., 0]
    chosen = np.array(
        [cost[representative(x, 16)].mean() for x, cost in zip(draws, costs, strict=True)]
    )
    errors = (found - costs.mean(axis=1) for found in (chosen, costs[:, :16].mean(axis=1)))
    herded, random = map(np.std, errors)
    assert herded < 0.4 * random


@pytest.mark.slow
def test_many_parameters_are_tuned_by_exact_gradients(trainer):
    start, targets = trainer.trim(CRUISE), np.linspace(0.5, 2, 40)

    def case(params, key):
        weights = jnp.stack([params[f"w{i}"] for i in range(40)])
        misfit = jnp.square(jnp.log(weights / targets)).sum()
        return jaxsim.Case(trainer, start, 0.1, cost=lambda p: misfit * p["velocities/vc-kts"])

    result = tune(case, {f"w{i}": 1.0 for i in range(40)}, steps=40, stretch=1)
    assert [*result.params.values()] == approx(targets, rel=0.05)


def test_terms_are_means_of_weighted_squares(trainer, engine):
    terms = [
        Term("ap/heading_setpoint", target=350.0, wrap=360, scale=10, weight=3),
        Term("ap/altitude_setpoint", target="ap/airspeed_setpoint", late=True),
        Term("ap/altitude_setpoint", rate=True, scale=2),
    ]
    time = np.arange(1, 1201) / 120
    inputs = {
        "ap/heading_setpoint": 10,
        "ap/altitude_setpoint": 4 * time + 7,
        "ap/airspeed_setpoint": 7,
    }
    flight = jaxsim.simulate(
        trainer,
        trainer.trim(CRUISE),
        seconds=10,
        inputs=inputs,
        cost=mean_squares(terms, 10),
        engine=engine,
    )
    np.testing.assert_allclose(flight.cost, [3 * 2**2, 16 * 10**2 / 2, 2**2], rtol=2e-3)
