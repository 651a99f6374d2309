"""The derivatives of a solution, against closed forms and against re-solves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import trajectories
from jaxsim.optimize import Problem, Variable, solve
from tests.compare import approx
from tests.optimize import published_problems as published
from tests.optimize.published_problems import ends


def to_target(x):
    found = solve(trajectories.problem(x[:2], x[2:]))
    return jnp.array([found.duration, found["heading"][-1], found["x"][len(found["t"]) // 3]])


def there_and_back(x):
    """The arguments are a waypoint, a control's bounds, a parameter's bound and a cost's weight."""
    problem = Problem(
        lambda p: {"x": p["v"], "v": p["u"] - p["drag"] * p["v"]},
        duration=Variable((0.1, 9)),
        states={"x": ends(0, 0), "v": ends(0, 0)},
        controls={"u": Variable((-x[1], x[1]))},
        parameters={"drag": Variable((x[2], 5))},
        via=[{"x": x[0]}],
        running_cost=lambda p: 1 + x[3] * p["u"] ** 2,
    )
    found = solve(problem)
    return jnp.array([found.cost, found.duration, found.waypoint_times[0], found["drag"]])


@pytest.mark.parametrize(
    ("results", "point"), [(to_target, [2000, 1500, 3, -4]), (there_and_back, [1, 1.5, 0.6, 0.3])]
)
def test_the_gradient_is_that_of_re_solves(results, point, float64):
    point = np.array(point, float)
    steps = np.diag(1e-3 * point)
    differences = np.array([results(point + step) - results(point - step) for step in steps]).T / 2
    for found, wanted in zip(jax.jacrev(results)(point) @ steps, differences, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * abs(wanted).max())


def test_an_active_state_constraint_has_its_closed_form_price():
    price = jax.grad(lambda limit: solve(published.bryson_denham(limit)[0]).cost)(0.1)
    assert price == approx(-4 / (9 * 0.1**2), rel=2e-4)


def test_the_boundary_layers_have_their_closed_form_gradient():
    found = jax.grad(lambda x: solve(published.hypersensitive(1000.0, *x)[0]).cost)((1.5, 1.0))
    assert found == approx((1.5 * (2**0.5 - 1), 2**0.5 + 1), rel=1e-4)


def effort(distance, mass=1.0, limit=np.inf):
    """The least effort is 12 (mass × distance)², with the force falling linearly."""
    return Problem(
        lambda p: {"x": p["v"], "v": p["u"] / mass},
        duration=1.0,
        states={"x": ends(0, distance), "v": ends(0, 0)},
        controls={"u": Variable((-limit, limit))},
        running_cost=lambda p: p["u"] ** 2,
    )


@pytest.mark.filterwarnings("error")
def test_solve_composes_with_jaxs_transforms_in_float32():
    def cost(distance, mass):
        return solve(effort(distance, mass), intervals=4).cost

    distances = jnp.array([1.0, 2.0])
    slopes = jax.jit(jax.vmap(jax.grad(cost, (0, 1)), (0, None)))(distances, 3.0)
    assert slopes[0].dtype == np.float32
    np.testing.assert_allclose(slopes, [24 * 9 * distances, 24 * 3 * distances**2], rtol=1e-5)
    force = jax.jit(jax.jacfwd(lambda x: solve(effort, x, intervals=4)["u"][:, 0]))(distances)
    np.testing.assert_allclose(force, 6 * np.eye(2), atol=1e-4)
    assert jax.jit(lambda: cost(1.0, 1.0))() == approx(12, rel=1e-6)


def test_a_design_loop_carries_its_guess_through_scan():
    def step(carry, _):
        def loss(mass):
            found = solve(effort(1.0, mass), guess=carry[1], intervals=4)
            return found.cost + 24 / mass, found

        slope, found = jax.grad(loss, has_aux=True)(carry[0])
        return (carry[0] - 0.012 * slope, found), None

    first = jax.jit(lambda mass: solve(effort(1.0, mass), intervals=4))(2.0)
    (mass, _), _ = jax.lax.scan(step, (2.0, first), length=8)
    assert mass == approx(1, rel=1e-4)


def test_a_member_that_fails_has_a_zero_gradient_and_spoils_no_other():
    def costs(distances):
        return solve(lambda x: effort(x, limit=8.0), distances, intervals=4).cost.sum()

    assert jax.grad(costs)(jnp.array([1.0, 5.0, np.nan])) == approx([24, 0, 0], rel=1e-5)


@pytest.mark.slow
def test_a_network_in_the_dynamics_is_differentiated_under_jit(float64):
    def cost(weights):
        def dynamics(p):
            hidden = jnp.tanh(jnp.array([p["x"], p["v"]]) @ weights)
            return {"x": p["v"], "v": p["u"] + hidden.mean()}

        return solve(Problem(dynamics, **rest), intervals=10).cost

    rest = {x: getattr(effort(1.0), x) for x in ("duration", "states", "controls", "running_cost")}
    weights, direction = np.random.default_rng(0).normal(size=(2, 2, 200))
    difference = (cost(weights + 1e-3 * direction) - cost(weights - 1e-3 * direction)) / 2e-3
    assert (jax.jit(jax.grad(cost))(weights) * direction).sum() == approx(difference, rel=1e-4)
