import runpy
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

import jaxsim
from benchmarks import trajectories
from jaxsim.optimize import Flown, Problem, Variable, Verdict, solve
from tests import oracle
from tests.compare import approx

EXAMPLES = Path(__file__).parents[2] / "examples"


def cart(**rest):
    states = {"x": Variable(initial=0, final=1), "v": Variable(initial=0, final=0)}
    return Problem(lambda p: {"x": p["v"], "v": p["u"]}, **{"states": states} | rest)


def test_the_brachistochrone_is_its_cycloid():
    def bead(p):
        sine, cosine = jnp.sin(p["theta"]), jnp.cos(p["theta"])
        return {"x": p["v"] * sine, "y": -p["v"] * cosine, "v": 9.80665 * cosine}

    states = {"x": Variable(initial=0, final=10), "y": Variable(initial=10, final=5)}
    problem = Problem(
        bead,
        duration=Variable(guess=5),
        states=states | {"v": Variable(initial=0)},
        controls={"theta": Variable((0, np.pi))},
        terminal_cost=lambda p: p["t"],
    )
    found, roll = solve(problem), 3.5083688
    assert found.converged
    assert found.duration == approx(roll * np.sqrt(5 / (1 - np.cos(roll)) / 9.80665), rel=1e-6)
    np.testing.assert_allclose(found["theta"], roll / 2 * found["t"] / found.duration, atol=0.02)
    assert (found["x"].dtype, jnp.zeros(()).dtype) == (np.float64, np.float32)
    with pytest.raises(TypeError, match="jax_enable_x64"):
        jax.jit(lambda: solve(problem).cost)()


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_256_waypoint_problems_in_one_call():
    targets, winds = trajectories.cases()
    found = solve(trajectories.problem, targets, winds, intervals=12)
    assert found.converged.mean() >= 0.95
    for case in np.flatnonzero(found.converged)[:4]:

        def rates(t, x, case=case):
            controls = (np.interp(t, found["t"][case], found[u][case]) for u in ("bank", "thrust"))
            return trajectories.rates(np, x[2], x[3], *controls, winds[case])

        end = solve_ivp(rates, (0, found.duration[case]), [0, 0, 50, 0], rtol=1e-9).y[:, -1]
        assert end[:2] == approx(targets[case], abs=5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "header", "goal", "best", "share"),
    [
        ("hang_glider", "t,x,y,vx,vy,cl", "x", 1248.03, 1e-3),
        ("dynamic_soaring", "t,x,y,h,v,gamma,psi,cl,phi,beta", "beta", 0.063587, 1e-3),
        ("time_to_climb", "t,h,v,gamma,m,alpha", "t", 321.01, 3e-3),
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


@pytest.mark.slow
def test_a_planned_route_stays_clear_of_the_zone_in_jsbsim(jaxsim_command):
    jaxsim_command("plan", EXAMPLES / "c172x-route.toml", "-o", "route.csv")
    table = np.genfromtxt("route.csv", delimiter=",", names=True, deletechars="")
    assert table["t"][-1] < 106  # the tangents to the zone take 103 s
    fdm = oracle.trimmed(
        "c172x", {"ic/h-sl-ft": 4000, "ic/vc-kts": 100, "ap/altitude_setpoint": 4000}
    )
    time = np.arange(0, table["t"][-1], 1 / 120)
    inputs = {"ap/altitude_hold": 1, "ap/heading_hold": 1}
    inputs["ap/heading_setpoint"] = np.interp(time, table["t"], table["ap/heading_setpoint"])
    flown = oracle.run(fdm, inputs, [f"position/from-start-neu-{axis}-ft" for axis in "ne"])
    north, east = flown.values()
    for wind in (-11, -9):  # a steady wind only carries the air along
        assert 3000 < np.hypot(north - 9000, east + wind * time - 300).min() < 3400
        assert np.hypot(north[-1] - 18_000, east[-1] + wind * time[-1]) < 700


@pytest.mark.slow
def test_a_plan_for_an_aircraft_with_no_autopilot(jaxsim_command):
    text = (EXAMPLES / "f16-route.toml").read_text().replace('"fuel"', '"time"')
    text = text.replace("east = 7000, radius = 4000", "east = 4000, radius = 400")
    Path("run.toml").write_text(f"{text}intervals = 6\n")
    jaxsim_command("plan", "run.toml")
    table = np.genfromtxt("f16-plan.csv", delimiter=",", names=True, deletechars="")
    north, east = (table[f"position/from-start-neu-{axis}-ft"] for axis in "ne")
    assert [north[-1], east[-1]] == approx([60_000, 45_000], abs=10)
    assert np.hypot(north - 20_000, east - 4000).min() > 450
    assert table["velocities/vc-kts"].max() == approx(375, rel=0.01)
    assert Path("f16-plan.png").exists()


@pytest.mark.slow
def test_setpoints_and_a_gain_together(trainer):
    start = trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
    problem = Problem(
        Flown(trainer, start, {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}),
        duration=Variable((5, 40), guess=30),
        controls={"ap/altitude_setpoint": Variable((3900, 4300), guess=4100)},
        parameters={"ap/climb-pid/kp": Variable((3e-4, 3e-3), guess=6e-4)},
        boundary={"position/h-sl-ft": 4100, "velocities/h-dot-fps": 0},
        terminal_cost=lambda p: p["t"],
    )
    found = solve(problem, intervals=4)
    assert found.converged
    assert found["ap/climb-pid/kp"] == approx(3e-3, rel=0.05)
    time = np.arange(0.5, round(found.duration * 120)) / 120
    inputs = {"ap/altitude_setpoint": np.interp(time, found["t"], found["ap/altitude_setpoint"])}
    case = jaxsim.Case(
        trainer, start, len(time) / 120, found.parameters, inputs | problem.dynamics.inputs
    )
    assert case.fly(["position/h-sl-ft"])["position/h-sl-ft"][-1] == approx(4100, abs=0.5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "north = 9000",
            "north = 18000",
            ":19: plan.avoid[1]: the point at north 18000, east 0 lies",
        ),
        ('"ap/heading_setpoint"', '"ap/heading"', ":17: plan.heading: c172x has no property"),
        (", within = 500", "", "plan.waypoints[1]: several cases can't all meet one point"),
        ("seconds = 150", "seconds = 15", ":4: seconds: the time is far too short"),
        ('hold" = 1', 'hold" = { steps = [[1, 1]] }', "a plan takes only constant inputs"),
    ],
)
def test_a_mistake_in_a_plan_is_named(jaxsim_command, old, new, cause):
    Path("run.toml").write_text((EXAMPLES / "c172x-route.toml").read_text().replace(old, new))
    assert cause in jaxsim_command("plan", "run.toml", code=2).err
