"""``jaxsim init`` writes a scenario that loads, trims and flies as it is."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from jaxsim.loading import locate
from jaxsim.model.trim.equations import steady_states
from jaxsim.scenario import load_scenario
from jaxsim.scenario.starter import toml_text
from tests.compare import approx

# Nothing here has a telling name. The height is in metres, and its mode needs the master switch.
AUTOPILOT = """<autopilot name="test">
  <property>x/master</property> <property>x/mode</property> <property>x/yaw</property>
  <property value="100">x/a</property> <property>x/b</property> <property>x/spare</property>
  <property value="-0.002">x/k</property>
  <channel name="pitch" execute="x/master">
    <lag_filter name="x/smooth"><input>x/a</input><c1>2</c1></lag_filter>
    <pure_gain name="x/feet"><input>x/smooth</input><gain>3.2808</gain></pure_gain>
    <summer name="x/e"><input>x/feet</input><input>-position/h-sl-ft</input>
      <clipto><min>-50</min><max>50</max></clipto></summer>
    <fcs_function name="x/outer"><function>
      <product><property>x/k</property><property>x/e</property></product></function></fcs_function>
    <summer name="x/f"><input>attitude/theta-rad</input><input>-x/b</input></summer>
    <pid name="x/inner"><input>x/f</input><kp>1.5</kp></pid>
    <switch name="x/out"><default value="0"/>
      <test value="x/inner">x/mode eq 1</test><test value="x/outer">x/mode eq 2</test>
      <output>fcs/elevator-cmd-norm</output></switch>
  </channel>
  <channel name="yaw">
    <washout_filter name="x/w"><input>velocities/r-rad_sec</input><c1>1</c1></washout_filter>
    <pure_gain name="x/damper"><input>x/w</input><gain>0.7</gain></pure_gain>
    <pure_gain name="x/gate"><input>x/damper</input><gain>x/yaw</gain>
      <output>fcs/yaw-trim-cmd-norm</output></pure_gain>
  </channel>
</autopilot>"""


def read(path):
    text = Path(path).read_text(encoding="utf-8")
    return text, tomllib.loads(text)


def test_the_trainers_holds_are_engaged_and_its_corners_trim(jaxsim_command):
    assert "jaxsim tune trainer.toml" in jaxsim_command("init", "trainer").out
    _, file = read("trainer.toml")
    assert file["aircraft"] == "trainer"
    for hold, condition in {"altitude": "h-sl-ft", "heading": "psi-true-deg"}.items():
        assert file["inputs"][f"ap/{hold}_hold"] == 1
        assert file["inputs"][f"ap/{hold}_setpoint"]["from"] == f"ic/{condition}"
        assert file["start"][f"ap/{hold}_setpoint"] == {"from": f"ic/{condition}"}
    margins = {goal["kind"]: goal["at_least"] for goal in file["goal"] if goal.get("hard")}
    assert margins == {"gain-margin": 6, "phase-margin": 45}
    scenario = load_scenario("trainer.toml")
    assert {"ap/climb-pid/kd", "ap/bank-demand/gain", "ap/airspeed-pid/ki"} <= {*scenario.params}
    assert all(key.startswith("ap/") for key in scenario.params)
    feet, knots = np.meshgrid(*(file["start"][n]["uniform"] for n in ("ic/h-sl-ft", "ic/vc-kts")))
    climbing = {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "ic/roc-fpm": 100.0}
    assert not steady_states(scenario.aircraft.model, climbing).status.any()


def test_modes_and_units_are_found_without_names(jaxsim_command):
    Path("mine.xml").write_text(AUTOPILOT)
    jaxsim_command("init", "mine.xml", "-o", "runs/first.toml")
    text, file = read("runs/first.toml")
    assert file["aircraft"] == "../mine.xml"
    low, high = file["inputs"].pop("x/a")["uniform"]
    assert "ramps" in file["inputs"].pop("atmosphere/gust-north-fps")
    assert file["inputs"] == {"x/master": 1, "x/mode": 2, "x/yaw": 1}
    assert (low + high) / 2 == approx(0.3048 * file["start"]["ic/h-sl-ft"], abs=0.1)
    assert file["start"]["x/a"] == approx((low + high) / 2, abs=0.01)
    assert '# "x/mode" = 1' in text
    assert '# "x/b" = ' in text
    assert (file["goal"][0]["signal"], file["goal"][0]["target"]) == ("position/h-sl-meters", "x/a")
    assert load_scenario("runs/first.toml").params.keys() == {"x/k", "x/damper/gain"}


def test_an_aircraft_with_no_loops_gets_a_gust_and_keeps_its_odd_path(jaxsim_command):
    home = shutil.copytree(locate("trainer").parent, Path('a "b"\n# \\é'))
    declared = "".join(
        f"<property>ap/{x}_cmd</property>" for x in ("elevator", "aileron", "throttle")
    )
    (home / "autopilot.xml").write_text(f'<autopilot name="none">{declared}</autopilot>')
    assert "jaxsim tune" not in jaxsim_command("init", home / "trainer.xml").out
    _, file = read("trainer.toml")
    assert file["aircraft"] == f"{home}/trainer.xml"
    assert file.keys().isdisjoint({"tune", "goal"})
    assert "atmosphere/gust-down-fps" in load_scenario("trainer.toml").file.inputs


def test_with_no_trim_the_file_says_why(jaxsim_command, edited_trainer):
    path = edited_trainer()
    dry = '<system name="dry"><channel name="dry"><pure_gain name="x/dry"><input>x/cock</input>'
    dry += "<output>propulsion/tank/contents-lbs</output><output>propulsion/tank[1]/contents-lbs"
    dry += "</output></pure_gain></channel></system><autopilot"
    path.write_text(path.read_text().replace("<autopilot", dry, 1))
    assert "an engine doesn't run" in jaxsim_command("init", path, code=1).err
    text, file = read("trainer.toml")
    assert "x/cock" in text
    assert file["zero_missing"] is True


def test_an_autopilot_that_is_always_on_is_given_its_setpoint(jaxsim_command, system):
    path = system(
        '<summer name="t/e"><input>position/h-sl-ft</input><input>-t/a</input></summer>'
        '<pid name="t/pid"><input>t/e</input><kp>0.01</kp>'
        "<output>fcs/elevator-cmd-norm</output></pid>"
    )
    jaxsim_command("init", path)
    scenario = load_scenario("controls.toml")
    assert scenario.start["t/a"].base == "ic/h-sl-ft"
    assert scenario.case({}, scenario.sample(0)).start.status == 0


def test_a_quick_airframe_gets_a_shorter_step_and_its_systems(jaxsim_command, edited_trainer):
    path = edited_trainer(("<v>-11</v>", "<v>-1500</v>"))  # the pitch damping
    Path("parts").mkdir()
    path.with_name("autopilot.xml").rename("parts/autopilot.xml")
    path.write_text(path.read_text().replace("<autopilot", "<system"))
    Path("parts/autopilot.xml").write_text(
        Path("parts/autopilot.xml").read_text().replace("autopilot", "system")
    )
    jaxsim_command("init", path, "--systems", "parts", "-o", "runs/quick.toml")
    scenario = load_scenario("runs/quick.toml")
    assert scenario.file.systems == ["../parts"]
    assert scenario.file.dt < 1 / 120
    assert scenario.case({}, scenario.sample(0)).start.status == 0


def test_a_users_file_is_kept(jaxsim_command):
    Path("trainer.toml").write_text("mine")
    assert "--force" in jaxsim_command("init", "trainer", code=2).err
    assert ".toml" in jaxsim_command("init", "trainer", "-o", "trainer.xml", code=2).err
    assert Path("trainer.toml").read_text() == "mine"


def test_text_stays_in_its_string_or_comment():
    text = 'a"\\\n\r\x7f\x00seconds = 1 # é'
    lines = [toml_text.entry(text, [text, {"from": text}], text), *toml_text.comment(text)]
    assert tomllib.loads("\n".join(lines)) == {text: [text, {"from": text}]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["c172x", "f16", "737", "SGS"])
def test_a_stock_aircrafts_scenario_flies_and_agrees_with_jsbsim(jaxsim_command, name):
    jaxsim_command("init", name)
    scenario = load_scenario(f"{name}.toml")
    (flights,) = scenario.batches(16)
    assert not flights.status.any()
    assert bool(scenario.params) == (name != "SGS")
    assert ("ap/heading_hold" in scenario.file.inputs) == (name == "c172x")
    assert "ap/attitude_hold" not in scenario.file.inputs
    jaxsim_command("verify", f"{name}.toml", "-n", 1)
