"""Tuning a jaxsim.Case, where the answer is known or python-control can judge it."""

import re
from pathlib import Path

import control
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lxml import html

import jaxsim
from jaxsim.cli.console import Steps
from jaxsim.optimize import (
    DelayMargin,
    DiskMargin,
    Effort,
    Oscillation,
    Overshoot,
    PhaseMargin,
    Rejection,
    Settling,
    Tracking,
    tune,
)
from jaxsim.optimize.goals.goal import Traces
from jaxsim.optimize.goals.oscillation import lasting_oscillations
from jaxsim.optimize.tuning.robustness import Stop
from jaxsim.report import findings
from jaxsim.verify import crosscheck
from tests.compare import approx
from tests.optimize.plant import CRUISE, loop, open_loop


@pytest.mark.slow
def test_from_an_unstable_start_to_hard_goals_that_python_control_confirms(system):
    aircraft = jaxsim.load(system(loop(kp=60, ki=0)))
    start = aircraft.trim(CRUISE)

    def case(params, key):
        step = jax.random.uniform(key, minval=0.5, maxval=2)
        inputs = {"t/a": step, "t/b": 0.3 * (np.arange(1200) > 720)}
        return jaxsim.Case(aircraft, start, 10.0, params, inputs)

    goals = [
        Tracking("t/y", "t/a", at_most=0.2),
        Rejection("t/y", "t/a", at_most=0.2, after=6),
        Overshoot("t/y", "t/a", at_most=10, until=6, hard=True),
        Settling("t/y", "t/a", at_most=4, until=6, hard=True),
        DelayMargin(at_least=0.45, hard=True),
    ]
    params = aircraft.params("t/pi/*", "t/unused/gain")
    result = tune(case, params, goals=goals, gain_spread=1.3, loops=["t/pi"])
    assert (len(result.before.failed), result.failed) == (3, [])
    assert result.idle == ("t/unused/gain",)
    assert result.params["t/unused/gain"] == 3
    tuned = open_loop(result.params["t/pi/kp"], result.params["t/pi/ki"])
    _, phase, _, crossover = control.margin(tuned)
    assert 0.45 <= np.radians(phase) / crossover == approx(result.after.goals[-1].reading, rel=0.01)
    for gain in (1 / 1.3, 1.3):
        found = control.step_info(control.feedback(gain * tuned), SettlingTimeThreshold=0.05)
        assert (found["Overshoot"] <= 10, found["SettlingTime"] <= 4) == (True, True)
    assert max(each.value for each in result.after.goals[2:]) > 0.75  # and it is no more timid


@pytest.mark.slow
def test_cells_thresholds_limits_bounds_and_late_trouble(system):
    rows = "\n".join(f"{key} 1" for key in range(6))
    components = f"""
    <scheduled_gain name="t/gain"><input>t/flag</input>
      <table><independentVar>t/a</independentVar><tableData>{rows}</tableData></table>
    </scheduled_gain>
    <switch name="t/on"><default value="0"/><test value="1">t/a gt 1</test></switch>
    <pure_gain name="t/clipped"><input>t/flag</input><gain>99</gain>
      <clipto><min>0</min><max>1</max></clipto></pure_gain>
    <pure_gain name="t/bounded"><input>t/flag</input><gain>1</gain></pure_gain>
    <pure_gain name="t/flipped"><input>t/flag</input><gain>1</gain></pure_gain>
    <pure_gain name="t/late"><input>t/flag</input><gain>1</gain></pure_gain>"""
    aircraft = jaxsim.load(system(components))
    start = aircraft.trim(CRUISE)

    def cost(p):
        is_late = p["simulation/sim-time-sec"] > 0.21
        errors = [
            jnp.log(p["t/gain"] / (1 + p["t/a"] / 2)),
            p["t/on"] - (p["t/a"] > 2.5),
            p["t/clipped"] - 2,
            (p["t/bounded"] - 2) / 3,
            p["t/flipped"] + 1,
            jnp.where(is_late, 3 * (p["t/late"] - 0.5), (p["t/late"] - 2) / 10),
        ]
        return jnp.square(jnp.array(errors))

    def case(params, key):
        inputs = {"t/a": jax.random.uniform(key, maxval=4), "t/flag": 1.0}
        return jaxsim.Case(aircraft, start, 0.2, params, inputs, cost)

    gains = ["t/bounded/gain", "t/flipped/gain", "t/late/gain"]
    params = aircraft.params("t/gain:table*", "t/on:threshold", "t/clipped:max", *gains)
    bounds = {"t/bounded/*": (0.5, 1.5), "t/flipped/gain": (-5, 5)}
    result = tune(case, params, bounds=bounds, steps=150, batch=256, smoothness=0.01)
    assert (result.idle, result.smoothed) == (("t/gain:table(5)",), ("t/on:threshold",))
    assert result.took_long_steps
    expected = [2.5, 2, 1, 1.5, 2, 2.5, 3, 1, 1.5, -1, 0.5]
    keys = ["t/on:threshold", "t/clipped:max", *(f"t/gain:table({i})" for i in range(6)), *gains]
    assert [result.params[key] for key in keys] == approx(expected, rel=0.08)


def stepping(aircraft, seconds=6.0):
    start = aircraft.trim(CRUISE)

    def case(params, key):
        step = jax.random.uniform(key, minval=0.5, maxval=2)
        return jaxsim.Case(aircraft, start, seconds, params, {"t/a": step})

    return case


TRACKING = Tracking("t/y", "t/a", at_most=0.2)


@pytest.mark.parametrize(
    "goal",
    [PhaseMargin(at_least=70, hard=True), DiskMargin(at_least=1.2, hard=True)],
    ids=["phase", "disk"],
)
@pytest.mark.slow_except("phase")
def test_a_binding_margin_is_met_exactly_and_in_few_steps(goal, system):
    aircraft = jaxsim.load(system(loop(0.2, 0.2)))
    result = tune(stepping(aircraft), aircraft.params("t/pi/k?"), goals=[TRACKING, goal], stretch=1)
    tuned = open_loop(result.params["t/pi/kp"], result.params["t/pi/ki"])
    response = tuned(1j * np.geomspace(0.01, 100, 5000))
    found = (
        control.margin(tuned)[1]
        if goal.kind == "phase"
        else 1 / abs(1 / (1 + response) - 0.5).max()
    )
    assert goal.at_least <= found < 1.04 * goal.at_least
    assert result.after.goals[1].reading == approx(found, rel=0.003)
    assert len(result.history) < 25 and not result.spread_loops


@pytest.mark.slow
@pytest.mark.parametrize("over", ["mean", "tail", "worst"])
def test_a_hard_goal_holds_on_cases_that_the_steps_never_flew(over, system):
    aircraft = jaxsim.load(system(loop(0.2, 0.2)))
    goals = [TRACKING, Effort("t/pi", at_most=1.7 if over != "mean" else 1.1, over=over, hard=True)]
    params = aircraft.params("t/pi/k?")
    result = tune(stepping(aircraft), params, goals=goals, batch=2, stretch=1)
    assert not result.failed and 0.9 < result.after.goals[1].value <= 1


@pytest.mark.slow
def test_with_no_margin_goal_the_usual_margins_hold(system):
    aircraft = jaxsim.load(system(loop(0.2, 0.2)))
    result = tune(stepping(aircraft), aircraft.params("t/pi/k?"), goals=[TRACKING], stretch=1)
    gain, phase, *_ = control.margin(open_loop(result.params["t/pi/kp"], result.params["t/pi/ki"]))
    assert gain >= 2 and 45 <= phase < 48


@pytest.mark.slow
def test_a_goal_out_of_reach_costs_nothing_else(system):
    aircraft = jaxsim.load(system(loop(1, 1)))
    goals = [
        TRACKING,
        Overshoot("t/y", "t/a", at_most=10, hard=True),
        DelayMargin(at_least=50, hard=True),
    ]
    bounds = {"t/pi/*": (0.05, 9)}
    result = tune(
        stepping(aircraft),
        aircraft.params("t/pi/kp", "t/pi/ki"),
        goals=goals,
        bounds=bounds,
        stretch=1,
    )
    assert [each.goal for each in result.failed] == goals[2:]
    assert result.after.cost <= result.before.cost
    assert result.before.goals[2].reading <= result.after.goals[2].reading
    _, phase, _, crossover = control.margin(open_loop(0.05, 0.05))
    assert result.closest.goals[2].reading > 0.9 * np.radians(phase) / crossover
    assert "delay margin of each loop binds in case" in findings.verdict(result)


@pytest.mark.slow
def test_an_integrator_that_no_case_needs_is_kept(system):
    integrating = loop(1, 0.5).replace('<lag_filter name="t/y">', '<integrator name="t/y">')
    aircraft = jaxsim.load(
        system(integrating.replace("2</c1></lag_filter>", "1</c1></integrator>"))
    )
    goals = [Overshoot("t/y", "t/a", at_most=1)]
    result = tune(stepping(aircraft, 20.0), aircraft.params("t/pi/kp", "t/pi/ki"), goals=goals)
    assert result.params["t/pi/ki"] / result.params["t/pi/kp"] == approx(2 / 20, rel=0.02)


@pytest.mark.slow
def test_no_case_is_driven_against_a_stop(system):
    limits = "<clipto><min>-1.5</min><max>1.5</max></clipto>"
    limited = f'<pure_gain name="t/pi"><input>t/error</input><gain>0.5</gain>{limits}</pure_gain>'
    text = re.sub("<pid.*</pid>", limited, loop(1, 1), flags=re.DOTALL)
    flaps = "<gain>1e-3</gain><output>fcs/flap-cmd-norm</output>"
    aircraft = jaxsim.load(system(text.replace("<gain>3</gain>", flaps)))
    goals = [TRACKING, PhaseMargin(at_least=10, hard=True)]
    result = tune(stepping(aircraft), aircraft.params("t/pi/gain"), goals=goals)
    # The command settles at step·k/(1 + k), and the largest step is nearly 2.
    command = 2 * result.params["t/pi/gain"] / (1 + result.params["t/pi/gain"])
    assert 0.85 * 1.5 < command < 1.5 and not result.after.lost
    assert any("they lose case" in caution for caution in findings.cautions(result, [], None))


def test_only_an_oscillation_that_lasts_is_found_and_measured():
    time, noise = np.arange(1, 1801) / 10, np.random.default_rng(0).normal(size=1800)
    wave = np.sin(2 * np.pi * time / 7)
    rows = np.array(
        [wave * np.exp(-time / 30), 0.2 * wave + time / 50, 0.3 * noise, np.exp(-time / 60)]
    )
    traces = Traces({"t/y": rows}, {}, np.ones(4, bool), 0.1, 60.0)
    ((signal, size, period, case, cases),) = lasting_oscillations(traces)
    assert (signal, case, cases) == ("t/y", 1, 1)
    assert (size, period) == approx((0.4, 7), rel=0.07)
    assert not lasting_oscillations(traces, is_turbulent=True)
    assert Oscillation("t/y", at_most=0.2).measure(traces).value[1] == approx(2, rel=0.07)


@pytest.mark.slow
def test_no_aircraft_is_written_if_jsbsim_finds_it_worse(system, jaxsim_command, monkeypatch):
    def slower_in_jsbsim(scenario, cases, engine, params):
        found = compare(scenario, cases, engine, params)
        found.theirs["t/y"] = found.theirs["t/y"] * (1 if params == scenario.params else 0.1)
        return found

    compare = crosscheck.compare
    monkeypatch.setattr(crosscheck, "compare", slower_in_jsbsim)
    system(loop(0.1, 0.1))
    Path("run.toml").write_text(SCENARIO.rpartition("[[goal]]")[0])
    assert "so no aircraft is saved" in jaxsim_command("tune", "run.toml", code=1).out
    assert {path.suffix for path in Path("tuned").iterdir()} == {".html", ".png"}


SCENARIO = """
aircraft = "controls.xml"
seconds = 5
start = { "ic/h-sl-ft" = 4000, "ic/vc-kts" = 90 }
inputs = { "t/a" = { uniform = [1, 2] } }
tune = { params = ["t/pi/*"], steps = 24, bounds = { "t/pi/kp" = [0.05, 2] } }

[[goal]]
kind = "Tracking"
signal = "t/y"
target = "t/a"
at_most = 0.2

[[goal]]
name = "<script>alert(1)</script> at once"
kind = "settling"
signal = "t/y"
target = "t/a"
at_most = 0.05
hard = true
"""


@pytest.mark.slow
def test_a_run_resumes_to_the_same_result_and_reports_a_goal_that_it_cannot_meet(
    system, jaxsim_command, monkeypatch
):
    system(f"<!-- </pre><script> -->{loop(0.1, 0.1)}")
    Path("run.toml").write_text(SCENARIO)
    printed = jaxsim_command("tune", "run.toml", "-o", "whole", code=1)
    assert "Hard goals not met: <script>" in printed.out
    assert "at once binds in case " in printed.out
    page = html.parse("whole/controls-tuning.html")
    assert not page.xpath("//script | //*[@href] | //*[@src][not(starts-with(@src, 'data:'))]")
    assert page.xpath("//td[.='FAILS']/../td/text()")[0] == "<script>alert(1)</script> at once"

    def interrupt(_, step, note):
        if step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Steps, "reach", interrupt)
        jaxsim_command("tune", "run.toml", code=130)
    (checkpoint,) = Path("tuned").glob("*.json")
    assert jaxsim.load_controls("tuned/controls.xml").params("t/pi/ki")["t/pi/ki"] > 0.1
    assert "Resuming from" in jaxsim_command("tune", "run.toml", code=1).out
    assert Path("tuned/controls.xml").read_text() == Path("whole/controls.xml").read_text()
    assert not checkpoint.exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"Tracking"', '"trackin"', ":9: goal[1].kind: expected one of tracking"),
        ("at_most = 0.2", "", ":8: goal[1].at_most: this key is missing"),
        (
            "at_most = 0.2",
            "at_most = 0.2\nband = 1",
            ":13: goal[1].band: a goal of this kind takes",
        ),
        ("at_most = 0.2", "at_most = -1", ":8: goal[1]: at_most must be above zero"),
        ("at_most = 0.05", "at_most = 9", ":14: goal[2]: the flight, or until, ends too soon"),
        ("[0.05, 2]", "[1, 2]", ':6: tune.bounds."t/pi/kp": t/pi/kp starts at 0.1, outside'),
        ("steps = 24", 'loops = "t/pid"', ":6: tune.loops: there is no component t/pid"),
    ],
)
def test_a_mistake_in_a_goal_is_named_with_its_line(system, jaxsim_command, old, new, cause):
    system(loop(0.1, 0.1))
    Path("run.toml").write_text(SCENARIO.replace(old, new))
    assert f"run.toml{cause}" in jaxsim_command("tune", "run.toml", code=2).err


@pytest.mark.slow
def test_a_hard_goal_that_only_jsbsim_misses_is_reported(jaxsim_command):
    Path("run.toml").write_text("""
        seconds = 4
        dynamics = "point-mass"
        start = { "ic/h-sl-ft" = 4000, "ic/vc-kts" = 90 }
        inputs = { "ap/heading_hold" = 1, "ap/heading_setpoint" = 70 }
        goal = { kind = "rejection", signal = "aero/beta-deg", at_most = 0.1, hard = true }
        tune = { params = "ap/bank-pid/kp", steps = 1 }
        """)
    assert "not met in JSBSim: peak upset" in jaxsim_command("tune", "run.toml", code=1).out


def test_a_control_that_is_running_towards_its_stop_counts_as_there():
    time, noise = np.linspace(0, 1, 1000), np.random.default_rng(0).normal(size=1000)
    rows = np.array(
        [0.7 * time, 0.7 * (1 - np.exp(-9 * time)), time**2 * np.sin(300 * time), 0.5 + 0.1 * noise]
    )
    travel = Stop("t/y", -1, 1).late_travel(Traces({"t/y": rows}, {}, np.ones(4, bool), 0.1, 30.0))
    assert (travel > 0.9).tolist() == [True, False, True, False]
