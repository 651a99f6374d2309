"""One rule for every file that is written."""

import os
import signal
from pathlib import Path

import pytest

import jaxsim
from jaxsim.optimize.tuning import descent
from jaxsim.parsers import writing

KP = "ap/climb-pid/kp"
SHORT = 'seconds = 2\ncases = 2\n[start]\n"ic/h-sl-ft" = 4000\n"ic/vc-kts" = 90\n'
TUNING = f"""[inputs]
"ap/altitude_hold" = 1
"ap/altitude_setpoint" = 4050
[[cost]]
signal = "position/h-sl-ft"
target = 4050
[tune]
params = ["{KP}"]
steps = 24
batch = 4
starts = 1
"""
WRITERS = {
    "fly s.toml -o out.csv": "out.csv",
    "fly s.toml -o out.png": "out.png",
    "verify s.toml -n 1": "trainer-verify.png",
    "replay trainer --inputs in.csv --zero-missing -o out.csv": "out.csv",
    "inspect trainer --diagram out.svg": "out.svg",
    "export trainer --zero-missing -o .": "main.c",
}
SLOW_WRITERS = {
    "tune s.toml": "tuned/trainer-tuning.png",
    "plan s.toml": "trainer-plan.csv",
    f"fit trainer --log in.csv --param {KP}": "fitted/trainer-fit.png",
}


@pytest.fixture
def run(jaxsim_command):
    Path("s.toml").write_text(SHORT + TUNING)
    Path("in.csv").write_text("fcs/elevator-cmd-norm\n0.1\n")
    return lambda line, **options: jaxsim_command(*line.split(), **options)


@pytest.mark.parametrize(("line", "name"), (WRITERS | SLOW_WRITERS).items())
def test_somebody_elses_file_stops_a_command_before_its_work(run, line, name):
    (path := Path(name)).parent.mkdir(exist_ok=True)
    path.write_text("mine")
    printed = run(line, code=2)
    assert (printed.out, path.read_text()) == ("", "mine")
    assert printed.err.startswith(f"error: {name}: ") and "--force" in printed.err


@pytest.mark.slow
@pytest.mark.parametrize(("line", "name"), WRITERS.items())
def test_our_own_file_is_replaced_until_somebody_edits_it(run, line, name):
    run(line), run(line)
    edited = Path(name).read_bytes() + b"\nmine"
    Path(name).write_bytes(edited)
    run(line, code=2)
    assert Path(name).read_bytes() == edited
    run(f"{line} --force")
    assert not Path(name).read_bytes().endswith(b"mine")


@pytest.mark.parametrize("line", ["fly s.toml -o in.csv/out.csv", "tune s.toml -o in.csv/out"])
def test_a_target_that_cannot_be_written_is_named_before_the_work(run, line):
    printed = run(line, code=2)
    assert printed.out == "" and printed.err.startswith("error: in.csv/out")
    assert "can't be written" in printed.err


def test_links_and_modes_survive_a_save_in_place(edited_trainer, tmp_path):
    autopilot, kept = edited_trainer().with_name("autopilot.xml"), tmp_path / "kept.xml"
    autopilot.rename(kept)
    autopilot.symlink_to(kept)
    kept.chmod(0o640)
    for value in (0.01, 0.02):
        jaxsim.load(autopilot.parent).save({KP: value}, tmp_path, overwrite=True)
        assert autopilot.is_symlink() and kept.stat().st_mode & 0o777 == 0o640
        assert f"<kp> {value} </kp>" in kept.read_text()
        if value == 0.01:
            os.link(kept, tmp_path / "hard.xml")
    assert kept.samefile(tmp_path / "hard.xml")


def test_a_save_in_place_keeps_edits_made_since_loading(edited_trainer, tmp_path):
    aircraft = jaxsim.load(path := edited_trainer())
    autopilot = path.with_name("autopilot.xml")
    path.write_text(path.read_text() + "<!-- later -->")
    new = '<channel name="new"><summer name="t/x"><input>ap/rudder_cmd</input></summer></channel>'
    autopilot.write_text(edited := autopilot.read_text().replace("<channel", f"{new}<channel", 1))
    aircraft.save({KP: 0.01}, tmp_path, overwrite=True)
    assert path.read_text().endswith("<!-- later -->")
    assert autopilot.read_text() == edited.replace("<kp> 0.0006 <", "<kp> 0.01 <")


def test_a_copy_keeps_links_and_modes_and_nests_no_earlier_save(edited_trainer, monkeypatch):
    folder = edited_trainer().parent
    (folder / "run.sh").write_text("#!/bin/sh")
    (folder / "run.sh").chmod(0o755)
    (folder / "again.sh").symlink_to("run.sh")
    aircraft, read_bytes = jaxsim.load(folder), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: p.suffix == ".sh" or read_bytes(p))
    for name in ("first", "second", "second"):
        copy = aircraft.save({KP: 0.01}, folder / name).parent
    assert len(list(copy.rglob("trainer.xml"))) == 1
    assert (copy / "again.sh").readlink() == Path("run.sh") and os.access(copy / "run.sh", os.X_OK)
    assert (copy / "run.sh").read_text() == "#!/bin/sh"


def test_ctrl_c_never_leaves_some_files_replaced_and_others_not(tmp_path, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    paths, replace = [tmp_path / "a", tmp_path / "b"], writing._replace
    monkeypatch.setattr(
        writing, "_replace", lambda *both: (replace(*both), signal.raise_signal(signal.SIGINT))
    )
    with pytest.raises(KeyboardInterrupt), writing.writing_all(paths, False) as partials:
        for partial in partials:
            partial.write_text("new")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["new", "new"]


@pytest.mark.slow
def test_ctrl_c_leaves_the_source_as_it_was_and_resumes(run, edited_trainer, monkeypatch):
    autopilot, step, calls = edited_trainer().with_name("autopilot.xml"), descent.Descent.step, []
    original, line = autopilot.read_bytes(), "tune s.toml --no-cross-check --force -o"
    run(f"{line} unbroken")

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(descent.Descent, "step", interrupted)
    run(f"{line} .", code=130)
    assert autopilot.read_bytes() == original
    assert "Resuming from" in run(f"{line} .").out
    assert original != autopilot.read_bytes() == Path("unbroken/trainer/autopilot.xml").read_bytes()
