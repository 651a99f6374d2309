"""The commands, as a user runs them. The tuned aircraft are judged in JSBSim."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from lxml import etree, html

from jaxsim import ModelError
from jaxsim.loading import locate
from jaxsim.verify import comparison
from tests import oracle
from tests.compare import approx
from tests.controls.samples import COMPONENTS, signals
from tests.score import LOGGED, score

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = 'seconds = 2\nsample_seconds = 0.5\n[start]\n"ic/h-sl-ft" = 40\n"ic/vc-kts" = {}\n'


@pytest.mark.slow
def test_the_tuned_c172x_flies_better_in_jsbsim(jaxsim_command):
    printed = jaxsim_command("tune", EXAMPLES / "c172x.toml", "-o", "better", "--no-cross-check")
    assert "fcs/altitude-hold-pid/kp" in printed.out
    assert "/80 cost" in printed.err
    stock = locate("c172x").parent
    changed = [
        p.name
        for p in Path("better/c172x").iterdir()
        if p.read_bytes() != (stock / p.name).read_bytes()
    ]
    assert changed == ["c172ap.xml"]
    assert score("c172x") == approx(0.330, abs=0.001)
    assert score("better/c172x") <= 0.070
    assert score("better/c172x", factor=2) <= 0.080
    assert score("better/c172x", factor=0.5) <= 0.080
    elsewhere = {
        "conditions": [(65, 2500), (115, 1000), (90, 10_000)],
        "steps": [(50, 10), (-150, -90)],
    }
    assert score("better/c172x", **elsewhere) < 0.7 * score("c172x", **elsewhere)


@pytest.mark.slow
def test_a_bare_tune_improves_the_built_in_aircraft_in_jsbsim(jaxsim_command):
    assert "Device: " in jaxsim_command("tune").out
    page = html.parse("tuned/trainer-tuning.html")
    assert [h.text for h in page.iter("h2")] == [
        "Parameters",
        "Goals",
        "Cost",
        "Margins",
        "In JSBSim",
        "Responses and convergence",
        "Frequency responses",
        "Changes to the XML",
    ]
    ours, theirs, *after = map(float, page.xpath("//td[.='cost']/../td/text()")[1:])
    assert [ours, after[0]] == approx([theirs, after[1]], rel=0.1)
    assert after[1] < 0.3 * theirs
    assert "<kp> 0.0006 </kp>" in "".join(page.xpath("//del/text()"))
    assert Path("tuned/trainer-tuning.png").read_bytes().startswith(b"\x89PNG")
    cases = {
        "conditions": [(80, 3000), (100, 6000)],
        "logged": [*LOGGED[:3], "fcs/left-aileron-pos-rad"],
    }
    assert score("tuned/trainer", **cases) < 0.25 * score("trainer", **cases)


def test_tune_refuses_before_it_works_if_it_could_not_save(jaxsim_command):
    Path("tuned/trainer").mkdir(parents=True)
    Path("tuned/trainer/trainer.xml").write_text("mine")
    printed = jaxsim_command("tune", code=2)
    assert (printed.out, "--force" in printed.err) == ("", True)
    assert Path("tuned/trainer/trainer.xml").read_text() == "mine"


def test_fly_writes_a_table_that_says_who_stopped(jaxsim_command):
    dive = '[params]\n"point-mass/flight-path-rad" = { choice = [0, -0.3] }\n'
    Path("run.toml").write_text(SHORT.format("{ choice = [90, 90, 20] }") + dive)
    printed = jaxsim_command("fly", "run.toml", "-n", 30, "-o", "out/run.csv")
    rows = list(csv.DictReader(io.StringIO(Path("out/run.csv").read_text())))
    assert [(int(r["aircraft"]), float(r["time"])) for r in rows] == [
        (i, t / 2) for i in range(30) for t in (1, 2, 3, 4)
    ]
    assert {row["status"] for row in rows} == {"FLYING", "GROUND", "TRIM_LIFT"}
    assert all((row["status"] == "GROUND") == (float(row["position/h-sl-ft"]) <= 0) for row in rows)
    assert "reached the ground" in printed.out
    jaxsim_command("fly", "run.toml", "-n", 30, "-o", "run.svg")
    assert "<svg" in Path("run.svg").read_text()


def test_a_run_that_fails_leaves_an_earlier_table_whole(jaxsim_command):
    Path("run.toml").write_text(SHORT.format(20))
    Path("run.csv").write_text("earlier")
    assert (
        "start: no case can be flown: no trim: too slow"
        in jaxsim_command("fly", "run.toml", "-o", "run.csv", "--force", code=2).err
    )
    assert sorted(p.name for p in Path().iterdir()) == ["run.csv", "run.toml"]
    assert Path("run.csv").read_text() == "earlier"


def test_replay_agrees_with_jsbsim(jaxsim_command, system):
    path, inputs = system(COMPONENTS["pid"]), signals(50)
    table = np.array([np.arange(50), *inputs.values()]).T
    np.savetxt("in.csv", table, delimiter=",", header=",".join(["time", *inputs]), comments="")
    printed = jaxsim_command("replay", path, "--inputs", "in.csv", "--dt", "1/50")
    header, *rows = csv.reader(io.StringIO(printed.out))
    oracle.assert_agree(
        dict(zip(header, np.array(rows, float).T, strict=True)),
        oracle.replay(path, inputs, header, 0.02),
    )
    assert (len(header), "nothing reads time" in printed.err) == (11, True)

    jaxsim_command("replay", path, "--inputs", "in.csv", "--record", "t/s", "-o", "out.csv")
    np.testing.assert_array_equal(np.loadtxt("out.csv", skiprows=1), inputs["t/b"])
    assert (
        "being read"
        in jaxsim_command("replay", path, "--inputs", "in.csv", "-o", "in.csv", code=2).err
    )


def test_inspect(jaxsim_command):
    printed = " ".join(jaxsim_command("inspect", "c172x").out.split())
    for expected in (
        "channel 'Pitch altitude hold' summer fcs/altitude-error",
        "ap/altitude_hold 0 unless it is set",
        "fcs/roll-ap-error-pid/kp 50",
        "Problems: none",
    ):
        assert expected in printed
    assert "model can't be flown: <rotor>" in jaxsim_command("inspect", "ah1s").out
    assert "aero/alpha-deg" in jaxsim_command("inspect", "trainer", "--properties").out.split()


def test_inspect_lists_host_inputs_and_problems_and_draws(jaxsim_command, system, tmp_path):
    path = system(
        '<switch name="t/x"><defualt value="1"/><test value="/controls/x">t/a gt 0</test></switch>'
        '<summer name="t/y"><input>aero/qbar-psF</input></summer>'
    )
    printed = " ".join(
        jaxsim_command("inspect", path, "--diagram", tmp_path / "flow.svg").out.split()
    )
    assert "/controls/x undefined, so it must be given" in printed
    assert "must be given; did you mean aero/qbar-psf?" in printed
    assert printed.rindex("tunable") < printed.index("undefined input") < printed.index("Problems")
    assert "controls.xml:3: <defualt> has no effect in <switch>; did you mean <default>?" in printed
    assert "/controls/x" in (tmp_path / "flow.svg").read_text()
    (tmp_path / "in.csv").write_text("t/a\n1\n")
    replayed = jaxsim_command("replay", path, "--inputs", tmp_path / "in.csv", "--zero-missing")
    assert replayed.out.split() == ["t/x,t/y", "0.0,0.0"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect", "bad.xml"],
        ["fly", "bad.xml"],
        ["tune", "none.toml"],
        ["fly", "-o", "x.xls"],
        ["export", "bad.xml", "-o", "c"],
    ],
)
def test_a_problem_is_one_line_and_exit_code_two(arguments, jaxsim_command):
    Path("bad.xml").write_text("<system>\n<channel>")
    (line,) = jaxsim_command(*arguments, code=2).err.splitlines()
    assert line.startswith("error: ")


def differences(printed):
    rows = (line.split() for line in printed.splitlines())
    return {row[0]: float(row[2]) for row in rows if len(row) == 3 and "/" in row[0]}


def test_verify_finds_the_dispersed_f16_as_in_jsbsim(jaxsim_command):
    printed = jaxsim_command("verify", EXAMPLES / "f16.toml", "-n", 2, "--tolerance", 1).out
    assert len(differences(printed)) == 5
    assert 0 < max(differences(printed).values()) < 1
    assert "Note" not in printed  # JSBSim made its own trim
    assert Path("f16-verify.png").read_bytes().startswith(b"\x89PNG")


def test_verify_spools_a_turbine_up_from_the_first_frame(jaxsim_command):
    Path("step.toml").write_text(
        'aircraft = "f16"\ndynamics = "rigid-body"\nrecord = ["propulsion/engine/n2"]\n'
        + SHORT.format(300)
        + '[inputs]\n"fcs/throttle-cmd-norm" = 0.5'
    )
    printed = jaxsim_command("verify", "step.toml", "-n", 1).out
    assert differences(printed)["propulsion/engine/n2"] < 0.1


def test_verify_shows_what_a_point_mass_leaves_out(jaxsim_command):
    kick = '[inputs]\n"fcs/aileron-cmd-norm" = 0.3\n'
    scenario = 'record = ["aero/beta-deg"]\n' + SHORT.format(90) + kick
    for dynamics, code in (("rigid-body", 0), ("point-mass", 1)):
        Path("kick.toml").write_text(f'dynamics = "{dynamics}"\n{scenario}')
        printed = jaxsim_command("verify", "kick.toml", "-n", 1, "--tolerance", 2, code=code).out
    assert differences(printed)["aero/beta-deg"] == 100


def test_verify_never_gives_jsbsim_an_input_or_an_output(jaxsim_command, monkeypatch):
    loaded = []

    def stop(aircraft, job):
        loaded.append(etree.parse(job.copy))
        raise ModelError("far enough")

    monkeypatch.setattr(comparison, "fly_in_jsbsim", stop)
    Path("c172x.toml").write_text('aircraft = "c172x"\n' + SHORT.format(90))
    assert "far enough" in jaxsim_command("verify", "c172x.toml", code=2).err
    assert etree.parse(locate("c172x")).xpath("/*/input | /*/output")
    assert not loaded[0].xpath("/*/input | /*/output")


@pytest.mark.parametrize(
    "more",
    [
        '[params]\n"inertia/cg-x-offset-in" = 2',
        '"inertia/cg-x-offset-in" = 3\n"inertia/pointmass-location-X-inches" = 60',
        '"atmosphere/turbulence/sigma-fps" = 5',
    ],
)
def test_verify_gives_jsbsim_the_same_dispersions(more, jaxsim_command):
    stick = '\n[inputs]\n"fcs/elevator-cmd-norm" = -0.1'
    Path("case.toml").write_text(
        'dynamics = "rigid-body"\nrecord = ["attitude/theta-deg"]\n'
        + SHORT.format(90)
        + more
        + stick
    )
    printed = jaxsim_command("verify", "case.toml", "-n", 1).out
    assert differences(printed)["attitude/theta-deg"] < 0.5


def test_verify_fails_a_tolerance_if_a_case_is_left_out(jaxsim_command):
    Path("case.toml").write_text(SHORT.format("{ choice = [90, 300] }"))
    printed = jaxsim_command("verify", "case.toml", "--tolerance", 100, code=1).out
    assert "is left out: no trim" in printed
    assert "Not everything could be compared" in printed
