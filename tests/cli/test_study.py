"""``jaxsim study``, on scenarios whose probabilities have closed forms."""

import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import lxml.html
import numpy as np
import pandas
import pytest
from scipy import stats

import jaxsim
from jaxsim.scenario import load_scenario
from jaxsim.study import run_study

pytestmark = pytest.mark.slow

HEIGHT = "position/h-sl-ft"
LEVEL = """seconds = 0.5
[start]
"ic/h-sl-ft" = { normal = [4000, 100] }
"ic/vc-kts" = { uniform = [80, 100] }
"""
STEP = """seconds = 12
cases = 100
sampling = "sobol"
[start]
"ic/h-sl-ft" = { uniform = [2000, 3000] }
"ic/vc-kts" = { uniform = [80, 100] }
[params]
"atmosphere/turbulence/sigma-fps" = 2
[inputs]
"ap/altitude_hold" = 1
"ap/altitude_setpoint" = { from = "ic/h-sl-ft", steps = [[0, 0], [1, { uniform = [-30, 30] }]] }
[[goal]]
name = "overshoot"
kind = "overshoot"
signal = "position/h-sl-ft"
target = "ap/altitude_setpoint"
at_most = 40
after = 1
[[measure]]
kind = "rms"
signal = "velocities/h-dot-fps"
"""


def limit(name, signal, **keys):
    lines = (f"{key} = {json.dumps(x)}\n" for key, x in {"name": name, **keys}.items())
    return f'[[goal]]\nkind = "limit"\nsignal = "{signal}"\n{"".join(lines)}'


@pytest.fixture
def study(jaxsim_command):
    def run(text, *options, code=0):
        Path("run.toml").write_text(text, encoding="utf-8")
        printed = jaxsim_command("study", "run.toml", *options, code=code).out
        summary = json.loads(Path("study/trainer-study.json").read_text(encoding="utf-8"))
        return printed, summary, {goal["name"]: goal for goal in summary["goals"]}

    return run


def test_the_files_and_any_case_again(study, jaxsim_command):
    name = "=1+1 <b>low</b> $x^$ [/red]"
    goals = limit(name, HEIGHT, at_least=3800, hard=True) + 2 * limit("a", HEIGHT, at_most=4100)
    printed, summary, found = study(LEVEL + goals, "-n", 3000, "--sobol", "--worst", code=1)
    assert sorted(x.name for x in Path("study").iterdir()) == [
        f"trainer-{end}" for end in ("cases.csv", "study.html", "study.json")
    ]
    cases = pandas.read_csv("study/trainer-cases.csv", index_col="case")
    assert list(cases.index) == list(range(3000)) and set(cases["status"]) == {"FLYING"}
    np.testing.assert_allclose(cases[f"'{name}"], cases["ic/h-sl-ft"], atol=0.01)
    np.testing.assert_allclose(cases["a"], cases["a (2)"])
    for label, misses, p in (
        (name, cases[f"'{name}"] < 3800, stats.norm.sf(2)),
        ("a", cases["a missed"], stats.norm.sf(1)),
    ):
        assert found[label]["probability"] == misses.mean()
        assert found[label]["low"] < p < found[label]["high"]
    low = found[name]
    worst = cases["ic/h-sl-ft"].idxmin()
    assert low["worst_cases"][0] == worst
    assert low["rank_correlations"]["ic/h-sl-ft"] > 0.999 and not summary["passes"]
    assert low["sobol"]["ic/h-sl-ft"]["first"] == pytest.approx(1, abs=0.01)
    assert low["search"]["reading"] == pytest.approx(min(3700, cases["ic/h-sl-ft"][worst]))
    assert f"Hard goals not met: {name}." in printed
    page = lxml.html.parse("study/trainer-study.html")
    assert name in page.xpath("//td/text()") and not page.xpath("//b | //script | //link")
    assert {source[:15] for source in page.xpath("//@src")} == {"data:image/png;"}

    printed = jaxsim_command("fly", "run.toml", "--case", worst, "-o", "one.csv", code=1).out
    assert f"{cases['ic/h-sl-ft'][worst]:.5g}" in printed
    one = pandas.read_csv("one.csv")
    assert set(one["aircraft"]) == {worst}
    assert one[HEIGHT][0] == pytest.approx(cases["ic/h-sl-ft"][worst], abs=0.01)
    assert (
        f"{cases['ic/vc-kts'][worst]:.5g}"
        in jaxsim_command("verify", "run.toml", "--case", worst).out
    )
    assert "either -n or --case" in jaxsim_command("fly", "-n", 2, "--case", 1, code=2).err


def test_stops_miss_every_goal_and_cases_with_no_trim_are_counted_apart(study):
    text = """seconds = 4
        cases = 60
        [start]
        "ic/h-sl-ft" = { grid = [15, 3000, 3000] }
        "ic/vc-kts" = { grid = [90, 90, 90, 200] }
        "ic/gamma-deg" = -3
        [[measure]]
        kind = "time-beyond"
        signal = "position/h-sl-ft"
        at_least = 2990
        name = "low"
        """
    goal = limit("speed", "velocities/vc-kts", at_most=120, hard=True, risk=0.9)
    printed, summary, found = study(text + goal, "--parquet", code=1)
    assert summary["outcomes"] == {"FLYING": 30, "GROUND": 15, "TRIM_THRUST": 15}
    assert found["speed"]["probability"] == 15 / 45 and not found["speed"]["passes"]
    assert found["speed"]["high"] == 15 / 45  # a whole grid leaves nothing to chance
    assert found["speed"]["miss_correlations"]["ic/h-sl-ft"] == pytest.approx(-1)
    assert "15 of 60 cases have no trim" in printed and "15 of 60 flights stop" in printed
    assert "15 of 60 cases have no trim" in Path("study/trainer-study.html").read_text("utf-8")
    cases = pandas.read_parquet("study/trainer-cases.parquet").groupby("status")
    sink = 90 * 1.688 * 1.045 * np.sin(np.radians(3))
    assert cases["low"].mean()["FLYING"] == pytest.approx(4 - 10 / sink, abs=0.03)
    assert cases["speed missed"].count()["TRIM_THRUST"] == 0


def test_rare_misses_by_a_draw_and_by_turbulence(study):
    """The gust along the path is normal, and is fully built up after five scale lengths."""
    rough = """[params]
        "atmosphere/turbulence/sigma-fps" = 0.5
        "atmosphere/turbulence/scale-ft" = 15
        [[event]]
        name = "end"
        when = "simulation/sim-time-sec > 0.48"
        [[goal]]
        name = "gust"
        kind = "event"
        event = "end"
        signal = "atmosphere/turb-north-fps"
        hard = true
        risk = 1e-5
        """
    rough += f"at_most = {0.5 * stats.norm.isf(1e-6)}\n"
    goals = limit("high", HEIGHT, at_most=4000 + 100 * stats.norm.isf(1e-7))
    goals += limit("fast", "velocities/vc-kts", at_most=150, hard=True)
    _, _, found = study(LEVEL + rough + goals, "--rare")
    for name, p in (("gust", 1e-6), ("high", 1e-7)):
        assert found[name]["method"] == "subset simulation"
        assert p / 2 < found[name]["low"] * 1.6 and found[name]["high"] / 1.6 < 2 * p
        assert p / 2 < found[name]["probability"] < 2 * p
    assert found["fast"]["probability"] == 0 < found["fast"]["high"] < 1e-8
    printed, _, found = study(LEVEL + rough + goals, code=1)  # the batch alone can't show that risk
    assert found["gust"]["probability"] == 0 and "add --rare" in printed


def test_an_interrupted_study_resumes_with_the_same_answer(tmp_path, monkeypatch):
    (tmp_path / "run.toml").write_text(LEVEL + limit("high", HEIGHT, at_most=4300))
    scenario, checkpoint = load_scenario(tmp_path / "run.toml"), tmp_path / "checkpoint"
    options = {"cases": 300, "rare": True, "level_cases": 1024}

    def interrupt(stage, done, total):
        if stage != "flying" and done > 1500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(scenario, checkpoint=checkpoint, progress=interrupt, **options)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-10])  # as if it were killed in a write
    stored, appended = checkpoint.read_bytes(), []
    with pytest.raises(jaxsim.ModelError, match="not this study's checkpoint"):
        run_study(scenario, 301, checkpoint=checkpoint)
    assert checkpoint.read_bytes() == stored

    whole = run_study(scenario, **options)
    monkeypatch.setattr(
        "jaxsim.study.journal.Journal._append", lambda _, x: appended.append(len(x))
    )
    resumed = run_study(scenario, checkpoint=checkpoint, **options)
    assert sum(appended) == whole.flights - 300 - 1408
    assert resumed.goals[0].rare.high == whole.goals[0].rare.high
    assert resumed.goals[0].probability.estimate == whole.goals[0].probability.estimate > 0
    assert resumed.to_pandas().equals(whole.to_pandas())


def test_the_answer_is_the_same_however_the_work_is_split(study):
    def cases(folder):
        with Path(folder, "trainer-cases.csv").open() as file:
            return list(csv.reader(file))

    study(STEP, "-n", 1500)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    job |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3", "SLURM_LOCALID": "0"}
    job |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    job |= {"SLURM_JOB_ID": "1", "SLURM_NTASKS": "2", "SLURM_STEP_NODELIST": "127.0.0.1"}
    job |= {"SLURM_STEP_NUM_NODES": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "jaxsim", "study", "run.toml", "--distributed", "-o"]
    processes = [
        subprocess.Popen([*command, f"host{i}"], env=job | {"SLURM_PROCID": str(i)}) for i in (0, 1)
    ]
    try:
        assert [process.wait(timeout=120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert cases("host0") == cases("study")[:101] and not Path("host1").exists()


def test_margins_and_a_scenario_with_no_goal(study, jaxsim_command):
    jaxsim_command("study", "-n", 20, code=1)
    (margin,) = json.loads(Path("study/trainer-study.json").read_text("utf-8"))["goals"]
    degrees = pandas.read_csv("study/trainer-cases.csv")[margin["name"]]
    assert margin["probability"] == (degrees < 35).mean() > 0
    printed, summary, _ = study(LEVEL, "-n", 1)
    assert f"time of minimum of {HEIGHT}" in printed and summary["passes"]


def test_a_users_file_is_not_replaced(jaxsim_command):
    Path("trainer-study.json").write_text("mine")
    assert "not as jaxsim left it" in jaxsim_command("study", "-o", ".", code=2).err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_headings_either_side_of_north_and_whole_grids(study, jaxsim_command):
    north = LEVEL + '"ic/psi-true-deg" = { grid = [-30, -3, 3, 30] }\n'
    north += '[[measure]]\nkind = "mean"\nsignal = "attitude/psi-deg"\nname = "mean"\n'
    _, summary, found = study(
        north + limit("a", "attitude/psi-deg", at_least=-20, at_most=20), "-n", 6
    )
    assert summary["cases"] == 8 and found["a"]["probability"] == 0.5
    means = pandas.read_csv("study/trainer-cases.csv")["mean"]
    np.testing.assert_allclose(means, [-30, -3, 3, 30] * 2, atol=0.01)
    assert "at least 4 cases" in jaxsim_command("study", "run.toml", "-n", 3, code=2).err
    assert "need a [[goal]]" in jaxsim_command("study", "--rare", code=2).err
