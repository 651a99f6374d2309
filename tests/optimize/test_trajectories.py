import runpy
import sys
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from benchmarks import trajectories
from jaxsim.optimize import Problem, Variable, Verdict, solve
from tests.compare import approx
from tests.optimize import published_problems as published
from tests.optimize.other_units import restated

EXAMPLES = Path(__file__).parents[2] / "examples"


def cart(**rest):
    states = {"x": Variable(initial=0, final=1), "v": Variable(initial=0, final=0)}
    return Problem(lambda p: {"x": p["v"], "v": p["u"]}, **{"states": states} | rest)


def least_effort():
    return cart(duration=1.0, controls={"u": Variable()}, running_cost=lambda p: p["u"] ** 2)


def test_the_brachistochrone_is_its_cycloid():
    problem, best = published.brachistochrone()
    found = solve(problem)
    assert found.converged
    assert found.duration == approx(best, rel=1e-6)
    np.testing.assert_allclose(found["theta"], 3.5083688 / 2 * found["t"] / best, atol=0.02)
    assert (found["x"].dtype, jnp.zeros(()).dtype) == (np.float64, np.float32)


@pytest.mark.slow_except("hypersensitive", "bryson_denham", "goddard_rocket", "moon_lander")
@pytest.mark.parametrize("name", published.NAMES)
def test_a_published_problem_is_solved_to_its_optimum_with_the_defaults(name):
    problem, best = getattr(published, name)()
    found = solve(problem)
    assert found.converged
    assert found.cost == approx(best, rel=2e-4)


@pytest.mark.parametrize("intervals", [3, 10, 17, 20])
def test_converged_means_right_from_any_first_grid(intervals):
    for make in (published.hypersensitive, published.bryson_denham, published.moon_lander):
        problem, best = make()
        found = solve(problem, intervals=intervals)
        assert found.converged
        assert found.cost == approx(best, rel=3e-4)


def test_a_grid_that_may_not_grow_enough_is_called_too_coarse():
    problem, best = published.hypersensitive()
    found = solve(problem, max_intervals=100)
    assert (found.verdict, found.intervals) == (Verdict.INACCURATE, 100)
    assert found.cost > 1.5 * best


def test_a_switch_that_halving_leaves_in_the_same_place_is_still_refined():
    """From 20 intervals to 40, the cost of Fuller's problem moves by a sixth of its error."""
    problem = cart(
        duration=300.0,
        states={"x": Variable(initial=0, final=0), "v": Variable(initial=1, final=0)},
        controls={"u": Variable((-0.01, 0.01))},
        running_cost=lambda p: p["x"] ** 2,
    )
    assert solve(problem, intervals=20).cost == approx(
        solve(problem, intervals=2000).cost, rel=2e-4
    )


def test_every_node_is_a_sample_and_the_flown_error_is_that_of_a_real_flight():
    problem, _ = published.orbit_raising()
    coarse = solve(problem, guess=solve(problem), intervals=7, accuracy=np.inf)
    refined = solve(problem, intervals=5, substeps=1)
    assert refined.intervals == len(refined["t"]) - 1 > 20

    def deviations(found):
        def rates(t, x):
            point = dict(
                zip("ruv", x, strict=True), t=t, angle=np.interp(t, found["t"], found["angle"])
            )
            return list(dynamics(point).values())

        nodes = np.s_[:: (len(found["t"]) - 1) // found.intervals]
        with jax.enable_x64():
            dynamics = jax.jit(lambda p: OrderedDict(problem.dynamics(p)))
            flown = solve_ivp(
                rates,
                (0, 3.32),
                [1, 0, 1],
                t_eval=found["t"][nodes].clip(max=3.32),
                rtol=1e-10,
                atol=1e-12,
            )
        states = np.array([found[name][nodes] for name in "ruv"])
        return abs(flown.y - states).max(axis=1) / np.ptp(states, axis=1)

    assert coarse.error == approx(deviations(coarse).max(), rel=0.1)
    assert deviations(refined).max() < 1e-3 < coarse.error


@pytest.mark.parametrize(
    ("changes", "best"),
    [
        # A control whose size nothing states, in newtons.
        ({"dynamics": lambda p: {"x": p["v"], "v": p["u"] / 2e4}}, 12 * 2e4**2),
        # A function that has no scalar code, so XLA evaluates it.
        ({"dynamics": lambda p: {"x": p["v"], "v": jnp.sort(jnp.array([p["u"], 99.0]))[0]}}, 12.0),
        # A jump in the dynamics, between two nodes.
        (
            {
                "dynamics": lambda p: {"x": p["u"] + jnp.where(p["t"] > 0.337, 2.0, 0.0)},
                "states": {"x": Variable(initial=0, final=0)},
            },
            (2 * 0.663) ** 2,
        ),
        # A kink in the cost: full thrust, a coast, and full braking.
        (
            {
                "duration": 3.0,
                "controls": {"u": Variable((-1, 1))},
                "running_cost": lambda p: abs(p["u"]),
            },
            3 - np.sqrt(5),
        ),
        # A path equality that linear controls can meet only at their nodes.
        (
            {
                "controls": {"u": Variable(), "w": Variable(guess=1.0)},
                "path": {"square": (lambda p: p["w"] - p["u"] ** 2, 0)},
                "running_cost": lambda p: p["w"],
            },
            12.0,
        ),
    ],
)
def test_an_awkward_problem_needs_no_settings(changes, best):
    found = solve(replace(least_effort(), **changes))
    assert found.converged
    assert found.cost == approx(best, rel=5e-4)


@pytest.mark.parametrize("name", ["cubic_hypersensitive", "goddard_rocket", "hanging_chain"])
@pytest.mark.parametrize("seed", range(2))
def test_units_and_origins_do_not_change_the_optimum(name, seed):
    problem, best = getattr(published, name)()
    rng = np.random.default_rng(seed)
    units = {"t": (10 ** rng.uniform(-3, 3), 0.0)}
    for variable in (*problem.states, *problem.controls):
        factor, offset = 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(2, 5)
        units[variable] = (factor, factor * offset * (variable in problem.states))
    found = solve(restated(problem, units, cost_unit := 10 ** rng.uniform(-6, 6)))
    assert found.converged
    assert found.cost / cost_unit == approx(best, rel=5e-4)


@pytest.mark.parametrize(
    "units",
    [
        {"x": (1.0, 6.4e6)},  # a height, measured from the Earth's centre
        {"u": (1e13, 0.0)},
        {"u": (1e-6, 0.0)},
    ],
)
def test_a_scale_that_the_guess_does_not_show_is_no_false_convergence(units):
    problem, best = published.hypersensitive(1000.0)
    found = solve(restated(problem, units))
    assert found.converged
    assert found.cost == approx(best, rel=5e-4)


def test_a_heavy_body_is_solved_in_few_iterations_with_no_guess_at_its_force():
    found = solve(
        Problem(
            lambda p: {"v": p["force"] / 4e5},
            duration=1.0,
            states={"v": Variable(initial=100)},
            controls={"force": Variable()},
            running_cost=lambda p: (p["force"] / 4e5) ** 2 + (p["v"] - 120) ** 2,
        )
    )
    assert found.converged and found.iterations < 50
    assert found.cost == approx(400 * np.tanh(1), rel=1e-5)


@pytest.mark.parametrize("speed", [1e-2, 1e-6])
def test_a_token_initial_speed_is_not_taken_for_the_speeds_scale(speed):
    problem, best = published.brachistochrone()
    found = solve(replace(problem, states=problem.states | {"v": Variable(initial=speed)}))
    assert found.converged
    assert found.cost == approx(best - speed / 9.8, rel=5e-4)


def test_a_small_obstacle_on_a_long_route_is_cleared_between_the_samples():
    def distance(p):
        return jnp.hypot(p["x"] - 4321, p["y"] - 0.5)

    found = solve(
        Problem(
            lambda p: {"x": 50 * jnp.cos(p["heading"]), "y": 50 * jnp.sin(p["heading"])},
            duration=Variable(guess=200.0),
            states={"x": published.ends(0, 10_000), "y": published.ends(0, 0)},
            controls={"heading": Variable((-1.5, 1.5))},
            path={"mast": (distance, (5, None))},
            terminal_cost=published.time,
        )
    )
    times = np.linspace(0, found.duration, 100_000)
    assert found.converged
    assert distance({x: np.interp(times, found["t"], found[x]) for x in "xy"}).min() > 4.95


def test_an_angle_with_no_bounds_does_not_jump_by_a_revolution():
    problem = replace(published.brachistochrone()[0], controls={"theta": Variable()})
    assert abs(np.diff(solve(problem)["theta"])).max() < 0.1


def test_a_members_result_does_not_depend_on_the_others():
    def problem(limit):
        return replace(least_effort(), controls={"u": Variable((-limit, limit))})

    limits = np.array([10.0, 3.0, np.nan, 4.01, -1.0, np.inf])
    found = solve(problem, limits, intervals=10)
    good, bad = Verdict.CONVERGED, Verdict.INFEASIBLE
    assert found.verdict.tolist() == [good, bad, Verdict.NOT_FINITE, good, bad, good]
    assert found.cost[[0, 5]] == approx([12, 12], rel=1e-6)
    assert found.intervals[0] < found.intervals[3]
    for index in (0, 3):
        alone = solve(problem, limits[[index]], intervals=10)
        assert (alone.iterations, alone.intervals) == (
            found.iterations[index],
            found.intervals[index],
        )
        assert alone.cost == approx(found.cost[[index]], rel=1e-9)


def test_a_problem_may_have_tens_of_thousands_of_unknowns():
    found = solve(least_effort(), intervals=5000)
    assert (found.converged, found.intervals) == (True, 10_000)
    np.testing.assert_allclose(found["u"], 6 - 12 * found["t"], atol=1e-4)


def test_a_warm_start_keeps_the_grid_and_the_side_of_an_obstacle():
    def problem(height, guess=None):
        return Problem(
            lambda p: {"x": jnp.cos(p["heading"]), "y": jnp.sin(p["heading"])},
            duration=Variable(guess=11.0),
            states={
                "x": Variable(initial=0, final=10),
                "y": Variable(initial=0, final=0, guess=guess),
            },
            controls={"heading": Variable()},
            path={"hill": (lambda p: jnp.hypot(p["x"] - 5, p["y"] - height), (2, None))},
            terminal_cost=lambda p: p["t"],
        )

    over = solve(problem(0.5, guess=[0, 3, 0]))
    cold, warm = (solve(problem, np.array([0.49, 0.51]), guess=guess) for guess in (None, over))
    assert warm.converged.all()
    assert (cold["y"].max(), warm["y"].max()) == approx((0, 2.51), abs=0.01)
    assert (warm.intervals == over.intervals).all()
    assert (warm.iterations < over.iterations).all()
    with pytest.raises(ValueError, match="batch shape"):
        solve(problem(0.5), guess=warm)


def test_a_guess_that_failed_is_no_obstacle():
    broken = solve(replace(least_effort(), running_cost=lambda p: jnp.log(p["u"] - 1)))
    assert broken.verdict == Verdict.NOT_FINITE
    assert solve(least_effort(), guess=broken).cost == approx(12, rel=1e-6)


def test_a_batch_of_minimax_problems_under_the_callers_vmap_tells_the_infeasible(float64):
    """With a jerk of at most j, the least peak of acceleration is the root of a quadratic."""

    def problem(jerk):
        controls = {"u": Variable(rate=jerk, initial=0, final=0)}
        peak = {"minimax_cost": lambda p: jnp.array([p["u"], -p["u"]])}
        return cart(duration=1.0, controls=controls, **peak)

    jerks = jnp.array([50.0, 200.0, 25.0])
    found = jax.vmap(lambda jerk: solve(problem(jerk), intervals=100, substeps=1))(jerks)
    assert found.verdict.tolist() == [Verdict.CONVERGED, Verdict.CONVERGED, Verdict.INFEASIBLE]
    assert found.cost[:2] == approx(jerks[:2] * (1 - np.sqrt(1 - 32 / jerks[:2])) / 4, rel=2e-3)
    assert found.flown_violations["final x"][2] + found.violations["rate of u"][2] > 0.01


def test_a_waypoint_a_free_start_and_a_running_cost():
    """Through x = 1/4 in a second; the spline of least curvature is that of a free start."""
    states = {"x": Variable(initial=0, final=0), "v": Variable(final=-1)}
    problem = cart(
        duration=1.0,
        states=states,
        controls={"u": Variable()},
        via=[{"t": 0.5, "x": 0.25}],
        running_cost=lambda p: p["u"] ** 2,
    )
    spline = CubicSpline([0, 0.5, 1], [0, 0.25, 0], bc_type=((2, 0.0), (1, -1.0)))
    found = solve(problem, intervals=10)
    np.testing.assert_allclose(found["x"], spline(found["t"]), atol=1e-5)
    problem.via[0]["x"] = np.array(0.5)
    assert solve(problem, intervals=10)["x"][20] == approx(0.5)
    assert found.waypoint_times == approx([0.5])


@pytest.mark.slow
def test_256_waypoint_problems_in_one_call():
    targets, winds = trajectories.cases()
    found = solve(trajectories.problem, targets, winds, intervals=12)
    assert found.converged.all()
    for case in range(4):

        def rates(t, x, case=case):
            controls = (np.interp(t, found["t"][case], found[u][case]) for u in ("bank", "thrust"))
            return trajectories.rates(np, x[2], x[3], *controls, winds[case])

        end = solve_ivp(rates, (0, found.duration[case]), [0, 0, 50, 0], rtol=1e-9).y[:, -1]
        assert end[:2] == approx(targets[case], abs=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "header", "goal", "best", "share"),
    [
        ("hang_glider", "t,x,y,vx,vy,cl", "x", 1248.03, 1e-5),
        ("dynamic_soaring", "t,x,y,h,v,gamma,psi,cl,phi,beta", "beta", 0.063587, 2e-4),
        ("time_to_climb", "t,h,v,gamma,m,alpha", "t", 321.01, 1e-4),
    ],
)
def test_an_example_reaches_its_published_optimum(
    name, header, goal, best, share, tmp_path, monkeypatch
):
    output = tmp_path / "path.csv"
    monkeypatch.setattr(sys, "argv", [name, "-o", str(output)])
    example = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    example["main"]()
    assert output.with_suffix(".png").exists()
    table, problem = np.genfromtxt(output, delimiter=",", names=True), example["problem"]
    assert ",".join(table.dtype.names) == header
    assert table[goal][-1] == approx(best, rel=share)

    def rates(t, x):
        point = {n: np.interp(t, table["t"], table[n]) for n in table.dtype.names}
        found = dynamics(point | dict(zip(problem.states, x, strict=True)))
        return [found[n] for n in problem.states]

    states = np.array([table[n] for n in problem.states])
    with jax.enable_x64():
        dynamics = jax.jit(problem.dynamics)
        end = solve_ivp(rates, (0, table["t"][-1]), states[:, 0], "DOP853", rtol=1e-9, atol=1e-9).y[
            :, -1
        ]
    assert (abs(end - states[:, -1]) < 1e-4 * np.ptp(states, axis=1)).all()
