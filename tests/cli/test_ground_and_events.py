"""``fly``, ``verify`` and ``tune`` on scenarios with ground contact and events."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import jsbsim
import numpy as np
import pytest

from jaxsim import Event
from jaxsim.loading import locate
from jaxsim.peer.peer import PeerEvent
from jaxsim.peer.peer_events import plain_event
from jaxsim.scenario import load_scenario
from jaxsim.verify import Comparison, compare

EXAMPLE = Path(__file__).parents[2] / "examples/autoland.toml"
NORTH = "position/from-start-neu-n-ft"
TAKE_OFF = f"""seconds = 30
record = ["velocities/vc-kts", "propulsion/engine/propeller-rpm", "gear/wow"]

[start]
"propulsion/magneto_cmd" = 0

[[event]]
name = "start <&> go"
when = "simulation/sim-time-sec >= 1"
delay = {{ uniform = [0, 1] }}
set = {{ "propulsion/magneto_cmd" = 3, "propulsion/starter_cmd" = 1, "fcs/throttle-cmd-norm" = 1 }}

[[event]]
name = "rotate"
when = "velocities/vc-kts >= 55"
set = {{ "fcs/elevator-cmd-norm" = -0.3 }}
ramp = 1

[[event]]
name = "airborne"
when = "gear/wow == 0 and event/rotate/count > 0"
record = "{NORTH}"
ends = true
"""
DESCENT = """seconds = 6

[start]
"ic/h-sl-ft" = { uniform = [1020, 1050] }
"ic/vc-kts" = 80
"ic/roc-fps" = -10

[[event]]
name = "gate"
when = "position/h-sl-ft < 1000"
ends = true

[[cost]]
signal = "velocities/vc-kts"
scale = 800

[[goal]]
kind = "event"
event = "gate"
"""


def written(text):
    Path("run.toml").write_text(text)
    return "run.toml"


def test_fly_reports_the_events_and_an_end_is_no_failure(jaxsim_command):
    goal = 'signal = "time-sec"\nat_most = 6\nhard = true\n'
    goal += '[[goal]]\nkind = "event"\nevent = "gate"\nsignal = "time-sec"\nat_most = 6\nuntil = 4'
    out = jaxsim_command("fly", written(DESCENT + goal), "-n", 200, "-o", "out.npz").out
    times = np.load("out.npz")["events/gate/time-sec"]
    printed = re.search(r"gate +200 +time-sec(.*)", out)[1].split()
    expected = times.min(), times.mean(), times.max(), times.std()
    assert list(map(float, printed)) == pytest.approx(expected, rel=1e-4)
    assert expected == pytest.approx((2, 3.5, 5, 3 / 12**0.5), abs=0.15)  # 20 to 50 ft at 10 ft/s
    assert re.search(r"at the end.*\nvelocities/vc-kts +(79\.9|80)", out)
    assert f"gate doesn't fire in {(times > 4.001).sum()} of 200 flights" in out


def test_tune_prints_an_events_parameter_and_jsbsim_confirms_it(jaxsim_command):
    tuning = '[tune]\nparams = "gate:threshold"\nbounds = { "gate:threshold" = { scale = 20 } }\n'
    goal = 'signal = "time-sec"\ntarget = 2.5\nat_most = 1\n'
    printed = jaxsim_command("tune", written(DESCENT + goal + tuning))
    threshold = re.search(r"event's parameter +tuned\ngate:threshold +(\S+)", printed.out)[1]
    assert float(threshold) == pytest.approx(1035 - 10 * 2.5, abs=3)
    assert "Copy them into" in Path("tuned/trainer-tuning.html").read_text("utf-8")
    costs = np.array(re.findall(r"\ncost +([\d. ]+)\n", printed.out)[-1].split(), float)
    assert costs[1::2] == pytest.approx(costs[::2], rel=0.03)
    assert "warning" not in printed.err


def test_jsbsim_takes_off_from_a_cold_start_by_its_own_events(tmp_path):
    (tmp_path / "run.toml").write_text(TAKE_OFF)
    found = compare(load_scenario(tmp_path / "run.toml"), cases=2)
    assert (found.parted, found.has_diverged, np.isfinite(found.ends).all()) == ([], False, True)
    assert not found.theirs["propulsion/engine/propeller-rpm"][:, :9].any()
    for name in ("event/start-go/time-sec", "event/rotate/time-sec", f"event/airborne/{NORTH}"):
        assert found.ours[name][:, -1] == pytest.approx(found.theirs[name][:, -1], rel=0.01)


@pytest.mark.slow
def test_a_take_off_is_tuned_without_margins_from_the_runway(jaxsim_command):
    goal = f'[[goal]]\nkind = "event"\nevent = "airborne"\nsignal = "{NORTH}"\nat_most = 500\n'
    tuning = (
        '[inputs]\n"ap/heading_hold" = 1\n[tune]\nparams = ["rotate:delay", "ap/bank-pid/kp"]\n'
    )
    printed = jaxsim_command("tune", written(TAKE_OFF + goal + tuning), "--no-cross-check")
    assert "no steady flight to linearise" in printed.out and "unstable" not in printed.err


def test_an_event_may_come_a_sample_apart_but_must_come_in_both():
    def parted(ours, theirs):
        steps = (1.0 * (np.arange(9) >= sample)[None] for sample in (ours, theirs))
        traces = (dict.fromkeys(("event/e/count", "gear/wow"), step) for step in steps)
        return Comparison(np.arange(9), *traces, {}, [], True, False).parted

    assert (parted(3, 4), parted(3, 99)) == ([], ["event/e/count", "gear/wow"])


SCRIPT = """<runscript><use aircraft="trainer" initialize="start"/>
<run end="99" dt="0.0078125">
  <event persistent="true">
    <condition logic="OR">
      velocities/q-rad_sec gt 0.02
      velocities/vc-kts lt 10
    </condition>
    <delay>0.1</delay>
    <set name="fcs/elevator-cmd-norm" value="0.2" action="ramp" tc="0.05"/>
  </event>
  <event persistent="true">
    <condition>
      velocities/q-rad_sec lt 0.01
      simulation/sim-time-sec ge 0.5
    </condition>
    <set name="fcs/elevator-cmd-norm" value="-0.3"/>
    <set name="fcs/flap-cmd-norm"><function><p>-velocities/q-rad_sec</p></function></set>
  </event>
</run></runscript>"""


def test_the_peers_events_fire_as_those_of_jsbsims_scripts(tmp_path):
    folder = shutil.copytree(locate("trainer").parent, tmp_path / "aircraft/trainer")
    start = '<ubody unit="FT/SEC">150</ubody><altitude unit="FT">3000</altitude>'
    (folder / "start.xml").write_text(f"<initialize>{start}</initialize>")

    def fly(script, events=()):
        (tmp_path / "script.xml").write_text(script)
        jsbsim.FGJSBBase().debug_lvl = 0
        fdm, log = jsbsim.FGFDMExec(str(tmp_path)), []
        assert fdm.load_script(str(tmp_path / "script.xml")) and fdm.run_ic()
        fired = [PeerEvent(fdm, plain_event(event.rule(), {}, ())) for event in events]
        for frame in range(1, 600):
            for event in fired:
                event.run(frame / 128)
            fdm.run()
            log.append([fdm["fcs/elevator-cmd-norm"], fdm["fcs/flap-cmd-norm"]])
        return np.array(log), fdm["event/pull/count"] if events else None

    rate, stick = "velocities/q-rad_sec", "fcs/elevator-cmd-norm"
    push = Event("push", f"{rate} > 0.02 or velocities/vc-kts < 10", set={stick: 0.2}, repeat=True)
    pull = Event("pull", [f"{rate} < 0.01", "simulation/sim-time-sec >= 0.5"], repeat=True)
    pull = replace(pull, set={stick: -0.3, "fcs/flap-cmd-norm": f"-{rate}"})
    eventless = re.sub("<event.*</event>", "", SCRIPT, flags=re.DOTALL)
    log, count = fly(eventless, [replace(push, delay=0.1, ramp=0.05), pull])
    assert count > 3
    np.testing.assert_allclose(log, fly(SCRIPT)[0], atol=1e-9)


@pytest.mark.slow
def test_the_tuned_autoland_halves_its_spread_in_both_simulators(jaxsim_command):
    assert "Every hard goal is met" in jaxsim_command("tune", EXAMPLE, "--no-cross-check").out
    before = load_scenario(EXAMPLE)
    after = load_scenario(shutil.copy(EXAMPLE, "tuned"))  # beside the tuned XML
    fresh = range(1000, 1064)
    flown = [compare(replace(each, record=[]), fresh) for each in (before, after)]
    for old, new in ([each.ours for each in flown], [each.theirs for each in flown]):
        along, across, sink = (
            [each[f"event/touch-down/{name}"][:, -1] for each in (old, new)]
            for name in (
                "runway/past-threshold-ft",
                "runway/right-of-centre-ft",
                "velocities/v-down-fps",
            )
        )
        assert along[1].std() < 0.5 * along[0].std()
        assert sink[1].mean() < 3.5 and sink[1].max() < 7
        assert abs(across[1]).max() < 25  # the wheels are on a runway 60 ft wide
        assert abs(new["event/stop/runway/right-of-centre-ft"][:, -1]).max() < 25
        assert new["event/stop/count"][:, -1].all()
