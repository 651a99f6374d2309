"""``jaxsim run``: its files, its notices and its errors."""

import csv
import socket
from pathlib import Path

import pytest

from tests.scripts.writing import CRUISE, event, script_for

HEIGHT = "position/h-sl-ft"


def output(name, inside=f"<property>{HEIGHT}</property>", kind="CSV"):
    return f'<output type="{kind}" name="{name}" rate="10">{inside}</output>'


def table(path):
    return list(csv.reader(Path(path).read_text("utf-8").splitlines()))


def test_record_writes_a_row_for_each_frame_and_prints_notices(jaxsim_command, tmp_path):
    notice = f'<notify><property caption="h">{HEIGHT}</property></notify>'
    notice += "<description>Hello</description>"
    events = [event(0.5, {}, 'name="Half way"', notice)]
    path = script_for(tmp_path / "own", CRUISE, events, 1, dt=0.125, outputs=output("own.csv"))
    printed = jaxsim_command("run", path, "-o", "out.csv", "--record", HEIGHT).out
    header, *rows = table("out.csv")
    assert (header, len(rows), rows[0][0]) == (["time", HEIGHT], 9, "0.125")
    assert (
        f"Half way (Event 0) executed at time: 0.500000\n    Hello\n    h = {float(rows[2][1]):f}"
        in printed
    )
    assert not Path("own.csv").exists()


def test_files_stay_in_the_folder_and_no_socket_opens(jaxsim_command, tmp_path, monkeypatch):
    for method in ("bind", "connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, method, None)
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    captioned = f'<property caption="=1+1, &quot;x&quot;">{HEIGHT}</property>'
    outputs = output("../up.csv") + output(tmp_path / "far.csv") + output("logs/a.csv", captioned)
    outputs += output("up.csv") + output("localhost", kind="SOCKET") + '<input port="1137"/>'
    path = script_for(tmp_path / "own", CRUISE, [], 1, outputs=outputs)
    assert "SOCKET output is skipped" in jaxsim_command("run", path).err
    written = {str(each.relative_to(tmp_path)) for each in tmp_path.rglob("*.csv")}
    assert written == {"work/up.csv", "work/far.csv", "work/logs/a.csv", "work/up-3.csv"}
    assert table("up.csv") == table("far.csv") and len(table("up.csv")) == 12
    assert table("logs/a.csv")[0] == ["Time", '\'=1+1, "x"']

    Path("far.csv").write_text("mine")
    assert "--force" in jaxsim_command("run", path, code=2).err
    assert Path("far.csv").read_text() == "mine"


MISTAKES = {
    "condition": (event("position/h-sl-ft is 5", {}), "4: the condition is invalid"),
    "read": (event("position/h-sl-fts lt 5", {}), "4: there is no property position/h-sl-fts; the"),
    "value": (event(1, {"fcs/flap-cmd-norm": 'value="full"'}), "4: expected a number"),
    "no value": (event(1, {"fcs/flap-cmd-norm": ""}), "4: <set> needs value"),
    "unsupported": (event(1, {"simulation/pause": 1}), "4: a write to simulation/pause is not"),
    "no condition": ("<event/>", "4: <event> needs a <condition>"),
    "syntax": ("<event>", "5: "),
    "set": (event(0, {"fcs/flaps": 1}), "4: there is no property fcs/flaps"),
    "trim": (event(0, {"simulation/do_simple_trim": 1}), "4: the trim at 0.00833333 s fails"),
}


@pytest.mark.slow_except("condition", "read", "value", "unsupported", "syntax")
@pytest.mark.parametrize("name", MISTAKES)
def test_a_bad_event_gets_its_file_line_and_cause(name, jaxsim_command, tmp_path):
    text, message = MISTAKES[name]
    path = script_for(tmp_path, CRUISE, [text], 1, outputs=output("out.csv"))
    error = jaxsim_command("run", path, code=2).err
    assert f"error: {path}:{message}" in error


def test_a_run_warns_of_a_misspelt_action_and_keeps_notices_before_a_failure(
    jaxsim_command, tmp_path
):
    misspelt = {"fcs/flap-cmd-norm": 'value="1" action="FG_RMAP"'}
    events = [event(0.1, misspelt, 'name="First"', "<notify/>"), event(0.5, {"fcs/flaps": 1})]
    printed = jaxsim_command("run", script_for(tmp_path, CRUISE, events, 1), code=2)
    assert "First (Event 0)" in printed.out and "'fg_rmap' is taken as step" in printed.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"trainer"', '"trainee"', "2: there is no aircraft trainee"),
        ('"start"', '"stat"', "2: there is no file stat.xml"),
        ('dt="0.01"', 'dt="0"', "3: dt is 0"),
        ('end="1"', 'end="1e12"', "3: the run exceeds the limit"),
        ('end="1"', "", "3: <run> needs end="),
        ("runscript", "script", "1: expected <runscript>"),
    ],
)
def test_a_bad_script_gets_its_file_line_and_cause(old, new, message, jaxsim_command, tmp_path):
    path = script_for(tmp_path, CRUISE, [], 1, dt=0.01)
    path.write_text(path.read_text().replace(old, new))
    error = jaxsim_command("run", path, code=2).err
    assert f"{path}:{message}" in error
