"""Trajectories of an aircraft through its autopilot, and the ``plan`` command."""

from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.optimize import Flown, Problem, Variable, solve
from jaxsim.scenario.route.initial_guess import guess_route
from tests import oracle
from tests.compare import approx

EXAMPLES = Path(__file__).parents[2] / "examples"
TURN = """
aircraft = "trainer"
seconds = 45
[start]
"ic/h-sl-ft" = 4000
"ic/vc-kts" = 90
"ap/altitude_setpoint" = 4000
[inputs]
"ap/altitude_hold" = 1
"ap/heading_hold" = 1
[plan]
heading = "ap/heading_setpoint"
waypoints = [{ north = 4500, east = 2500 }]
params = ["ap/bank-demand/gain", "ap/bank-pid/kp", "ap/airspeed-pid/kp"]
intervals = 4
"""


def table_of(path):
    return np.genfromtxt(path, delimiter=",", names=True, deletechars="")


@pytest.mark.slow
def test_a_planned_route_stays_clear_of_the_zone_in_jsbsim(jaxsim_command):
    jaxsim_command("plan", EXAMPLES / "c172x-route.toml", "-o", "route.csv")
    table = table_of("route.csv")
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
def test_with_no_autopilot_the_least_time_is_fast_and_the_least_fuel_is_slow(jaxsim_command):
    text = (EXAMPLES / "f16-route.toml").read_text()
    text = text.replace("east = 7000, radius = 4000", "east = 4000, radius = 400")
    tables = {}
    for aim in ("time", "fuel"):
        Path("run.toml").write_text(text.replace('"fuel"', f'"{aim}"') + "intervals = 6\n")
        printed = jaxsim_command("plan", "run.toml", "-o", f"{aim}.csv").out
        tables[aim] = table = table_of(f"{aim}.csv")
        north, east = (table[f"position/from-start-neu-{axis}-ft"] for axis in "ne")
        assert [north[-1], east[-1]] == approx([60_000, 45_000], abs=10)
        assert np.hypot(north - 20_000, east - 4000).min() > 450
        assert Path(f"{aim}.png").exists()
    quick, frugal = (np.ptp(each["propulsion/total-fuel-lbs"]) for each in tables.values())
    assert float(printed.split("a cost of ")[1].split()[0]) == approx(frugal, rel=1e-3)
    assert frugal < 0.7 * quick
    assert tables["fuel"]["t"][-1] > 1.1 * tables["time"]["t"][-1]
    assert tables["time"]["velocities/vc-kts"].max() == approx(375, rel=0.01)


@pytest.mark.slow
def test_planned_gains_are_saved_with_their_margins_and_fly_the_route_in_jsbsim(
    jaxsim_command, trainer
):
    Path("run.toml").write_text(TURN)
    printed = jaxsim_command("plan", "run.toml")
    assert "ap/airspeed-pid/kp was not planned" in printed.err
    assert "too little margin" in printed.err
    saved = jaxsim.load("trainer-plan/trainer/trainer.xml")
    assert saved.params("ap/airspeed-pid/kp") == trainer.params("ap/airspeed-pid/kp")
    assert 0.025 < saved.params("ap/bank-demand/gain")["ap/bank-demand/gain"] < 0.055

    level = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0, "ap/altitude_setpoint": 4000.0}
    holds, loops = (
        {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0},
        ["ap/bank-demand", "ap/bank-pid"],
    )
    old, new = (jaxsim.margins(x, x.trim(level | holds), loops) for x in (trainer, saved))
    for loop in loops:
        assert new[loop].gain > 6
        assert new[loop].phase > min(45, old[loop].phase) - 0.1

    table = table_of("trainer-plan.csv")
    time = np.arange(0, table["t"][-1], 1 / 120)
    inputs = holds | {
        "ap/heading_setpoint": np.interp(time, table["t"], table["ap/heading_setpoint"])
    }
    names = [f"position/from-start-neu-{axis}-ft" for axis in "ne"]
    flown = oracle.run(oracle.trimmed("trainer-plan/trainer", level), inputs, names)
    assert [flown[name][-1] for name in names] == approx([4500, 2500], abs=150)


@pytest.mark.slow
def test_an_aircrafts_solution_has_the_gradient_of_its_re_solves(trainer, float64):
    start = trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})

    def results(height):
        problem = Problem(
            Flown(trainer, start, {"ap/altitude_hold": 1.0}),
            duration=10.0,
            controls={"ap/altitude_setpoint": Variable((3900, 4100))},
            running_cost=lambda p: (
                (p["position/h-sl-ft"] - height) ** 2
                + 0.01 * (p["ap/altitude_setpoint"] - 4000) ** 2
            ),
        )
        found = solve(problem, intervals=2, accuracy=np.inf, tolerance=1e-7)
        return found.cost, found["position/h-sl-ft"][-1]

    slopes = jax.jacfwd(results)(4003.0)
    assert slopes == approx(np.subtract(results(4003.5), results(4002.5)), rel=0.01)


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


@pytest.mark.parametrize("right", [1, -1])
def test_a_zone_dead_ahead_is_passed_on_the_outside_of_the_next_turn(right):
    zone = SimpleNamespace(north=4000, east=0, radius=1000)
    guess = guess_route([8000, 8000 + 9000j * right], [zone], 180.0, 0.0, 0.1)
    assert guess.headings[10] * right < -0.1
