"""Tuning a jaxsim.Case, where the answer is known or python-control can judge it."""

import json
from pathlib import Path

import control
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lxml import html

import jaxsim
from jaxsim.cli.console import Steps
from jaxsim.optimize import DelayMargin, Overshoot, Rejection, Settling, Tracking, tune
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
    assert "JSBSim flies only a whole aircraft" in printed.err
    page = html.parse("whole/controls-tuning.html")
    assert not page.xpath("//script | //*[@href] | //*[@src][not(starts-with(@src, 'data:'))]")
    assert page.xpath("//td[.='FAILS']/../td/text()")[0] == "<script>alert(1)</script> at once"

    def interrupt(_, step, note):
        if step == 13:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Steps, "reach", interrupt)
        jaxsim_command("tune", "run.toml", code=130)
    (checkpoint,) = Path("tuned").glob("*.json")
    best = json.loads(checkpoint.read_text())["best"]
    assert jaxsim.load_controls("tuned/controls.xml").params("t/pi/*") == best != {}
    assert best["t/pi/ki"] > 0.1
    assert "tuning 10/" not in jaxsim_command("tune", "run.toml", code=1).err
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
