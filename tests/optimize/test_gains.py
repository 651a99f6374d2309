from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsim
from jaxsim.optimize import Term, mean_squares, tune, tuning_costs
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.gradients import blend_gradients, zeroth_order_gradients
from jaxsim.optimize.tuning.rollouts import Robustness, Rollouts
from jaxsim.optimize.tuning.screening import Screening, escape_plateau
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
    space, keys = Space.of(dict([*params.items()][:1]), {}), jax.random.split(jax.random.key(0), 4)

    def flat_below_one(params, key):
        (gain,) = params.values()
        return replace(fly({}, key), cost=1 + jnp.maximum(gain - 1, 0))

    rollouts = Rollouts(flat_below_one, space, [], Robustness(1, 0, 1, None), keys)
    found = Screening(space, np.ones(1, bool), np.zeros(1, bool), np.zeros((1, 1)))
    assert space.values(escape_plateau(rollouts, found, np.log([1e-3]), keys[0])) == approx([0.512])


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
    x = np.outer([1, -1], rng.normal(0, 0.2, 256)).reshape(-1, 1)
    ripple = np.tile(rng.random(256) < 0.1, 2)[:, None] * 0.01
    costs, slopes = 2 * x + ripple * np.sin(1e9 * x), 2 + ripple * 1e9 * np.cos(1e9 * x)
    assert abs(slopes.mean()) > 1000
    assert blend_gradients(slopes, zeroth_order_gradients(costs, x, 0.2)) == approx([2], rel=0.25)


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
