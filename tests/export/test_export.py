"""Exported C builds strictly, and gives what JSBSim and jaxsim give."""

import io
import subprocess

import numpy as np
import pytest

import jaxsim
from jaxsim.export import export_c
from tests import oracle
from tests.controls.samples import COMPONENTS, A, each, signals


def build(folder):
    sources = [str(path) for path in folder.glob("*.c")]
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Werror", "-pedantic", *sources, "-lm", "-o", folder / "a"],
        check=True,
    )

    def run(text):
        return subprocess.run(
            [folder / "a"], input=text, capture_output=True, text=True, check=False
        )

    return run


def replay(folder, inputs):
    table = io.StringIO()
    np.savetxt(
        table,
        np.array(list(inputs.values())).T,
        delimiter=",",
        header=",".join(inputs),
        comments="",
    )
    result = build(folder)(table.getvalue())
    header, *rows = (line.split(",") for line in result.stdout.splitlines())
    return dict(zip(header, np.array(rows, float).T, strict=True))


@pytest.mark.parametrize("kind", COMPONENTS)
def test_every_component_replays_as_jsbsim_does(kind, system, tmp_path):
    path = system(COMPONENTS[kind])
    export_c(jaxsim.load_controls(path), tmp_path / "c")
    ours = replay(tmp_path / "c", signals())
    oracle.assert_agree(ours, oracle.replay(path, signals(), list(ours)))


def test_the_c172xs_controls_with_noise_and_a_changed_gain(tmp_path, float64):
    controls, rng = jaxsim.load_controls("c172x"), np.random.default_rng(0)
    export_c(controls, tmp_path)
    sensed = controls.missing
    inputs = {name: rng.normal(size=400).cumsum() / 30 * ("WOW" not in name) for name in sensed}
    inputs |= {"ap/heading_hold": np.ones(400), "fcs/heading-pi-controller/kp": np.full(400, 2.0)}
    ours = replay(tmp_path, inputs)
    oracle.assert_agree(ours, controls.replay(inputs, list(ours)))
    assert "fcs/attitude/sensor/phi-rad" in ours
    assert "a column is missing" in build(tmp_path)("ap/heading_hold\n1\n").stderr


@pytest.mark.slow_except("trainer")
@pytest.mark.parametrize(
    ("name", "dynamics"),
    [("trainer", "point-mass"), ("c172x", "point-mass"), ("trainer", "rigid-body")],
)
def test_a_whole_aircraft_flies_as_in_jaxsim_until_it_stops(name, dynamics, tmp_path, float64):
    aircraft = jaxsim.load(name, dynamics=dynamics)
    conditions = {"ic/h-sl-ft": 300.0, "ic/vc-kts": 90.0, "ic/psi-true-deg": 100.0}
    export_c(aircraft, tmp_path, conditions=conditions)
    inputs = {
        "fcs/elevator-cmd-norm": np.linspace(0, 0.9, 2400),
        "fcs/flap-cmd-norm": np.full(2400, 0.3),
    }
    ours = replay(tmp_path, inputs)
    flight = jaxsim.simulate(
        aircraft, aircraft.trim(conditions), seconds=20, inputs=inputs, record=list(ours)
    )
    frames = round(float(flight.stop_time) * 120)
    oracle.assert_agree(ours, {name: flight[name][:frames] for name in ours})


def test_main_reads_tables_as_people_save_them(system, tmp_path):
    export_c(jaxsim.load_controls(system(each("summer", A + "<input>t/b</input>"))), tmp_path)
    run = build(tmp_path)
    for text in (
        'x,y,t/a,t/b,z\n"a,b",7,1.5,2\n',
        '\ufeffMy run\r\n\r\n"T/A"; x; /fdm/jsbsim/t/b[0];\r\n1.5;y;2;\r\n;;\r\n',
    ):
        assert run(text).stdout == "t/summer0\n3.5\n"
    for text in ("t/a;t/b\n1,5;2\n", "t/a,t/b\n1\n", "t/a,t/b\n1,5,2\n"):
        assert (run(text).returncode, run(text).stderr[:7]) == (2, "line 2:")


def test_main_refuses_times_that_contradict_the_step(system, tmp_path):
    export_c(jaxsim.load_controls(system(each("summer", A))), tmp_path)
    run = build(tmp_path)

    def at_intervals(step):
        return run("Time (s),t/a\n" + "".join(f"{5 + i * step:.3f},1\n" for i in range(200)))

    for result in map(at_intervals, (1 / 120, 1)):  # rounded times, and a count of the rows
        assert (result.returncode, result.stderr) == (0, "")
    for result in map(at_intervals, (1 / 100, 1 / 240, 0)):
        assert (result.returncode, "times contradict" in result.stderr) == (2, True)


def test_a_models_text_stays_text(tmp_path):
    path = tmp_path / '9 "main" * #error.xml'
    names = ["double", "NAN", "a/b-c", "a/b_c", "/a/b.c", "math/errhandling"]
    path.write_text(
        "<system name='*/ #error'>"
        + "".join(f"<property>{name}</property>" for name in names)
        + "<channel name='*/ #error'><summer name='t/sum'>"
        + "".join(f"<input>{name}</input>" for name in names)
        + "</summer></channel></system>"
    )
    export_c(jaxsim.load_controls(path), tmp_path / "c")
    assert replay(tmp_path / "c", {name: [2.0**i] for i, name in enumerate(names)}) == {"t/sum": 63}


def test_a_file_that_somebody_edited_is_kept(system, tmp_path):
    controls = jaxsim.load_controls(system(each("summer", A)))
    export_c(controls, tmp_path)
    main = export_c(controls, tmp_path)[-1]
    main.write_text(main.read_text() + "/* mine */")
    with pytest.raises(jaxsim.ModelError, match="not as jaxsim left it"):
        export_c(controls, tmp_path)
    assert main.read_text().endswith("/* mine */")


def test_a_lone_file_with_something_unsupported_is_refused(system, tmp_path):
    path = system(
        '<fcs_function name="t/x"><function name="t/f"><p>t/f</p></function></fcs_function>'
    )
    with pytest.raises(jaxsim.ModelError, match="t/f reads itself"):
        export_c(jaxsim.load_controls(path), tmp_path)
