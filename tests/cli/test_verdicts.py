"""Commands that judge exit with 1 when they should, and limits hold."""

import os
import re
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.peer import peer_process
from jaxsim.scenario import columns
from jaxsim.verify import Comparison
from tests.controls.samples import A, each

START = '[start]\n"ic/h-sl-ft" = 4000\n"ic/vc-kts" = 90\n'
HEIGHT = "position/h-sl-ft"


def limit(signal, demand, hard="true"):
    return f'[[goal]]\nkind = "limit"\nsignal = "{signal}"\n{demand}\nhard = {hard}\n'


@pytest.mark.parametrize(
    ("goal", "code", "word"),
    [
        (limit("velocities/vc-kts", "at_least = 80"), 0, "passes"),
        (limit("velocities/vc-kts", "at_least = 100"), 1, "FAILS"),
        (limit("velocities/vc-kts", "at_least = 100", "false"), 0, "misses"),
        (limit("atmosphere/gust-down-fps", "at_most = 1"), 1, "FAILS"),  # between two samples
        (
            '[[goal]]\nkind = "gain-margin"\nloop = "ap/bank-pid"\nat_least = 90\nhard = true',
            1,
            "dB",
        ),
    ],
)
def test_fly_judges_its_goals(jaxsim_command, goal, code, word):
    gust = '"atmosphere/gust-down-fps" = { steps = [[0.52, 2], [0.55, 0]] }'
    inputs = f'[inputs]\n"ap/heading_hold" = 1\n{gust}\n'
    Path("s.toml").write_text(f"seconds = 2\ncases = 3\n{START}{inputs}{goal}")
    printed = jaxsim_command("fly", "s.toml", "-o", "out.csv", code=code).out
    assert word in printed and "Dynamics: point mass, as nothing needs sideslip." in printed
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 3 * 20


def test_no_hard_goal_passes_on_the_few_cases_that_have_a_trim(jaxsim_command):
    start = START.replace("90", "{ uniform = [20, 90] }")
    Path("s.toml").write_text(f"seconds = 1\ncases = 20\n{start}{limit(HEIGHT, 'at_most = 5000')}")
    assert "of 20 cases failed to trim" in jaxsim_command("fly", "s.toml", code=1).out


def test_a_bare_fly_and_a_bare_verify_pass(jaxsim_command):
    assert "Back end: fused" in jaxsim_command("fly", "-n", 8).out
    jaxsim_command("verify", "-n", 2)


def test_verify_fails_when_the_two_plainly_part(jaxsim_command):
    gust = '[inputs]\n"atmosphere/wind-east-fps" = 40\n'
    head = 'dynamics = "point-mass"\nseconds = 3\nrecord = ["aero/beta-deg"]\n'
    Path("s.toml").write_text(head + START + gust)
    printed = jaxsim_command("verify", "s.toml", "-n", 1, code=1).out
    assert "disagree in aero/beta-deg" in printed and 'Try dynamics = "rigid-body"' in printed


def test_a_flat_signal_is_judged_against_a_range_that_suits_its_unit():
    name, flat = "attitude/phi-deg", np.zeros((1, 2))
    found = Comparison(np.arange(2), {name: flat + 3e-5}, {name: flat}, {}, [], True, False)
    assert found.largest(name) == pytest.approx((3e-5, 0.001))


@pytest.mark.parametrize("place", ["mass.xml", "../../common/mass.xml", "{folder}/mass.xml"])
def test_verify_disperses_an_included_mass(jaxsim_command, edited_trainer, tmp_path, place):
    path, place = edited_trainer(), place.format(folder=tmp_path)
    mass = re.search("<mass_balance.*</mass_balance>", path.read_text(), re.S)[0]
    path.write_text(path.read_text().replace(mass, f'<mass_balance file="{place}"/>'))
    Path("deep").mkdir()
    (included := path.parent.rename("deep/trainer") / place).parent.mkdir(exist_ok=True)
    included.write_text(mass)
    head = (
        f'aircraft = "deep/trainer"\ndynamics = "rigid-body"\nseconds = 3\nrecord = ["{HEIGHT}"]\n'
    )
    more = '"inertia/empty-weight-offset-lbs" = 150\n[inputs]\n"fcs/elevator-cmd-norm" = -0.1\n'
    Path("s.toml").write_text(head + START + more)
    jaxsim_command("verify", "s.toml", "-n", 1, "--tolerance", 1)


def test_verify_gives_jsbsim_the_hosts_inputs(jaxsim_command, edited_trainer):
    term = (
        "<function name='aero/x'><product><p>aero/qbar-psf</p><p>/host/k</p></product></function>"
    )
    term += "<function name='aero/y'><product><v>0</v><p>host/unused</p></product></function>"
    summer = '<summer name="s/x"><input>aero/alpha-rad</input></summer>'
    gated = f'<system name="s"><channel name="c" execute="host/on">{summer}</channel></system>'
    drag, end = '<axis name="DRAG">', "</fdm_config>"
    edited_trainer((drag, drag + term), (end, gated + end))
    head = 'aircraft = "trainer/trainer.xml"\ndynamics = "rigid-body"\nzero_missing = true\n'
    head += 'seconds = 2\nrecord = ["velocities/vc-kts"]\n'
    Path("s.toml").write_text(f'{head}{START}[inputs]\n"/host/k" = 10')
    jaxsim_command("verify", "s.toml", "-n", 1, "--tolerance", 1)


def test_a_crash_of_jsbsim_is_one_error(jaxsim_command, tmp_path, monkeypatch):
    (tmp_path / "peer.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGKILL)")
    monkeypatch.setattr(peer_process, "__file__", str(tmp_path / "peer_process.py"))
    Path("s.toml").write_text(f"seconds = 1\n{START}")
    assert "JSBSim crashed on this aircraft" in jaxsim_command("verify", "s.toml", code=2).err


def command(*words, **options):
    capped = (
        "import resource, signal; resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30,) * 2)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler); import jaxsim.__main__"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "MALLOC_ARENA_MAX": "2"} | options
    return subprocess.Popen([sys.executable, "-c", capped, *words], env=settings, **pipes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", [["tune"], ["fly", "-n", "10000000", "-o", "out.npz"], ["verify", "-n", "1000"]]
)
def test_work_too_large_for_memory_is_refused(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    tuning = f'[[cost]]\nsignal = "{HEIGHT}"\n[tune]\nparams = ["ap/climb-pid/kp"]\nbatch = 1000000'
    Path("s.toml").write_text(f"seconds = 60000\n{START}{tuning}")
    process = command(words[0], "s.toml", *words[1:])
    assert b"GB of memory" in process.communicate(timeout=120)[1] and process.returncode == 2


def test_records_too_large_for_memory_are_refused(trainer, engine):
    start = trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})

    def fly(stick):
        inputs = {"fcs/elevator-cmd-norm": stick}
        return jaxsim.simulate(
            trainer, start, seconds=1e5, inputs=inputs, record=HEIGHT, engine=engine
        )

    with jax.default_device(jax.devices("cpu")[0]), pytest.raises(MemoryError, match="every="):
        jax.vmap(fly)(np.zeros(200_000))


@pytest.mark.slow
def test_ctrl_c_ends_a_command_within_a_long_kernel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    head = "seconds = 80000\nsample_seconds = 80000\ncases = 8000\n"
    spread = '"ic/psi-true-deg" = { uniform = [0, 10] }\n'  # or one flight would serve for all
    level = {"ap/altitude_hold": 1, "ap/altitude_setpoint": 4000, "ap/heading_hold": 1}
    level |= {"ap/climb-pid/kp": 0.01, "ap/bank-pid/kp": 0.8, "propulsion/fuel_freeze": 1}
    params = "".join(f'"{name}" = {value}\n' for name, value in level.items())
    Path("s.toml").write_text(f"{head}{START}{spread}[params]\n{params}")
    process = command("fly", "s.toml", "-o", "out.csv")
    try:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(12)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    finally:
        process.kill()
    assert [path.name for path in Path().iterdir()] == ["s.toml"]


def test_output_survives_a_windows_code_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    goal = limit(HEIGHT, 'at_most = 5000\nname = "高度"')
    Path("s.toml").write_text(f"seconds = 1\ncases = 1\n{START}{goal}", encoding="utf-8")
    printed, _ = (process := command("fly", "s.toml", PYTHONIOENCODING="cp1252")).communicate()
    assert process.returncode == 0 and re.search("高度 +≤ 5000", printed.decode())


def test_a_replay_in_parts_is_the_same_and_holds_only_a_part(jaxsim_command, system, monkeypatch):
    noisy = each("sensor", f"{A}<noise>0.1</noise><delay>0.1</delay>")
    path = system(each("pid", f"{A}<kp>1</kp><ki>2</ki><kd>0.1</kd>") + noisy)
    values = np.random.default_rng(0).normal(size=60_000)
    np.savetxt("in.csv", values, header="t/a", comments="")
    monkeypatch.setattr(columns, "_CELLS_PER_PART", 499)
    line = ("replay", path, "--inputs", "in.csv", "-o", "out.csv")
    assert "replaying 60000/60000" in jaxsim_command(*line).err
    with jax.enable_x64():
        whole = jaxsim.load_controls(path).replay({"t/a": values})
    found = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(found.T, [*whole.values()], rtol=1e-12, atol=1e-12)

    tracemalloc.start()
    assert sum(len(part.lines) for part in columns.read_parts(Path("in.csv"), ["t/a"])) == 60_000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < Path("in.csv").stat().st_size


@pytest.mark.parametrize(("rate", "digits"), [(50, 2), (120, 3), (7.5, 6)])
def test_a_replay_takes_its_step_from_the_times(jaxsim_command, system, monkeypatch, rate, digits):
    monkeypatch.setattr(columns, "_CELLS_PER_PART", 40)
    rows = [f"{100 + row / rate:.{digits}f};1".replace(".", ",") for row in range(90)]
    Path("in.csv").write_text("\n".join(["Time;t/a", *rows]))
    path = system(f'<pid name="t/sum">{A}<ki type="rect">1</ki></pid>')
    printed = jaxsim_command("replay", path, "--inputs", "in.csv")
    assert float(printed.out.split()[-1]) == pytest.approx(90 / rate, rel=1e-7)
    assert "warning" not in printed.err

    del rows[40]
    Path("in.csv").write_text("\n".join(["Time;t/a", *rows]))
    line = ("replay", path, "--inputs", "in.csv")
    assert "in.csv:42: the times are not evenly spaced" in jaxsim_command(*line, code=2).err
    assert jaxsim_command(*line, "--dt", 1).out.split()[-1] == "89.0"


def test_times_that_are_no_seconds_set_no_step(jaxsim_command, system):
    line = ("replay", system(each("lag_filter", f"{A}<c1>1</c1>")), "--inputs", "in.csv")
    for times in ((0, 1, 2), (0, 0.008, 0.017), ("noon", "noon", "later")):
        Path("in.csv").write_text("time,t/a\n" + "".join(f"{time},1\n" for time in times))
        assert "steps of 0.008333 s" in jaxsim_command(*line).err
    Path("in.csv").write_text("time,t/a\n0,1\n20,1\n40,1")
    assert "in.csv:3: the times are 20 apart" in jaxsim_command(*line, code=2).err
