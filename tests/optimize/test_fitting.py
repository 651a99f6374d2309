"""Logs come from JSBSim, flying a copy of the c172x whose numbers were changed by other means."""

from pathlib import Path

import numpy as np
import pytest
from lxml import etree

import jaxsim
from jaxsim.optimize import fit
from tests import oracle
from tests.compare import approx

FACTORS = {"Cmq": 1.3, "Cmalpha": 0.8, "Clp": 1.25}
KEYS = [f"aero/coefficient/{name}:value" for name in FACTORS]
NOISE = {
    "position/h-sl-ft": 2.0,
    "velocities/vc-kts": 0.3,
    "aero/alpha-deg": 0.1,
    "attitude/phi-deg": 0.2,
    "attitude/theta-deg": 0.1,
    "attitude/psi-deg": 0.3,
    "velocities/p-rad_sec": 0.002,
    "velocities/q-rad_sec": 0.002,
}
SURFACES = [f"fcs/{n}-pos-rad" for n in ("elevator", "left-aileron", "right-aileron", "rudder")]


def logged_flight(every=2, lag=None):
    def change(folder):
        tree = etree.parse(folder / "c172x.xml")
        for name, factor in FACTORS.items():
            (value,) = tree.xpath(f"//function[@name='aero/coefficient/{name}']//value")
            value.text = repr(float(value.text) * factor)
        for element in tree.xpath("//actuator/lag") if lag else ():
            element.text = repr(lag)
        tree.write(folder / "c172x.xml")

    time = np.arange(1, 30 * 120 + 1) / 120

    def multistep(start, size):
        return size * np.select(
            [time < start + t for t in (0, 1.5, 2.5, 3, 3.5)], [0, 1, -1, 1, -1]
        )

    inputs = {"fcs/elevator-cmd-norm": multistep(1.01, 0.2) - multistep(18.02, 0.25)}
    fdm = oracle.trimmed("c172x", {"ic/h-sl-ft": 4000, "ic/vc-kts": 100}, change=change)
    inputs["fcs/aileron-cmd-norm"] = fdm["fcs/aileron-cmd-norm"] + multistep(9, 0.3)
    log = oracle.run(
        fdm, inputs, [*NOISE, *SURFACES, *inputs, "fcs/throttle-cmd-norm"], every=every
    )
    rng = np.random.default_rng(0)
    noisy = {name: x + NOISE.get(name, 0) * rng.normal(size=len(x)) for name, x in log.items()}
    return time[every - 1 :: every], noisy


@pytest.fixture(scope="module")
def rigid():
    return jaxsim.load("c172x", dynamics="rigid-body")


def test_the_command_finds_three_coefficients_and_an_actuators_lag(jaxsim_command, rigid):
    time, log = logged_flight(lag=8.0)
    log = {name: x for name, x in log.items() if name not in SURFACES}
    rows = np.column_stack([time, *log.values()])
    units = ";".join(["s", "[ft]", "kt", "deg", *["-"] * (len(log) - 3)])
    rows[300], rows[500, 1], rows[700:720, 3], rows[900:903, -2] = -9999, 0, -9999, np.nan
    header = f"{';'.join(['Time (s)', *log])}\n{units}"
    np.savetxt("log.csv", rows, "%.7g", ";", header=header, comments="")
    Path("log.csv").write_text(Path("log.csv").read_text().replace("nan", ""))
    keys = [*KEYS, "fcs/elevator-actuator/lag", "fcs/roll-ap-error-pid/kp"]
    printed = jaxsim_command(
        "fit", "c172x", "--log", "log.csv", *(f"--param={key}" for key in keys)
    )
    old, new = rigid.params(*keys), jaxsim.load("fitted/c172x").params(*keys)
    assert [new[key] / old[key] for key in KEYS] == approx(list(FACTORS.values()), rel=0.02)
    assert new[keys[3]] == approx(8.0, rel=0.05)
    assert new[keys[4]] == old[keys[4]]
    assert f"unchanged: {keys[4]}" in printed.err
    assert [line for line in printed.err.splitlines() if "dropout" in line] == [
        "warning: log.csv:303: a dropout of time was ignored",
        "warning: log.csv:503: a dropout of position/h-sl-ft was ignored",
        "warning: log.csv:703: a dropout of aero/alpha-deg was ignored, and on 19 more lines up "
        "to 722",
    ]
    assert "fitting, step 2" in printed.err
    assert Path("fitted/c172x-fit.png").stat().st_size > 10_000


def test_a_log_of_surfaces_that_starts_within_a_manoeuvre(rigid):
    time, log = logged_flight(every=1)
    log = {
        name: x[260:]
        for name, x in log.items()
        if not name.endswith(("or-cmd-norm", "on-cmd-norm"))
    }
    keys = [key.replace(":value", ":scale") for key in KEYS]
    found = fit(rigid, time[260:], log, rigid.params(*keys), trim=False)
    assert set(SURFACES) <= found.log.inputs.keys()
    assert [found.params[key] for key in keys] == approx(list(FACTORS.values()), rel=0.02)
    assert found.rms("aero/alpha-deg")[1] == approx(NOISE["aero/alpha-deg"], rel=0.1)
    assert found.unexplained == []
    found.log.outputs["velocities/q-rad_sec"] *= 57.3
    assert found.unexplained == ["velocities/q-rad_sec"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,aero/alpha-deg\n0,1\n\n1,1\n1,2\n", "log.csv:5: the times must ascend"),
        ("aero/alpha-deg\n1\n2\n", "no column of seconds"),
        ("t,fcs/elevator-cmd-norm\n0,0\n1,1\n", "no signal to match"),
        ("t,aero/alpha-deg\n0,1\n1,1\n", "no position/h-sl-ft to start from"),
        ("t,aero/alpha-deg\n0,1\n1e9,1\n", "longer than 500,000 frames"),
        ("t,aero/alpha-deg,fcs/flap-cmd-norm\n0,1,nan\n1,1,\n", "no reading of the input"),
        ("t,aero/alpha-rad\ns,deg\n0,1\n1,1\n", "log.csv:2: aero/alpha-rad is in rad, but"),
        ("t,aero/alpha-rad\nms,rad\n0,1\n1,1\n", "log.csv:2: t is in s, but its column is in ms"),
    ],
)
def test_a_bad_log_gets_one_message(jaxsim_command, text, cause):
    Path("log.csv").write_text(text)
    printed = jaxsim_command(
        "fit", "trainer", "--log", "log.csv", "--param", "aero/*:scale", code=2
    )
    assert cause in printed.err
    assert not Path("fitted").exists()
