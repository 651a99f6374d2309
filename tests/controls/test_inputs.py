"""Properties that a host such as FlightGear would supply."""

import shutil

import numpy as np
import pytest

import jaxsim
from jaxsim.loading import locate
from jaxsim.scenario import load_scenario
from tests.controls.samples import A, each

HOSTED = each("summer", f"{A}<input>/controls/one</input><input>/controls/two</input>")
TO_RUDDER = HOSTED.replace("</summer>", "<output>ap/rudder_cmd</output></summer>")


def test_missing_inputs_are_named_together(system):
    controls = jaxsim.load_controls(system(HOSTED))
    assert controls.missing == ["/controls/one", "/controls/two"]
    message = "xml:3: /controls/one is read, but .*zero_missing.*1 more are missing: /controls/two"
    with pytest.raises(jaxsim.ModelError, match=message):
        controls.replay({"t/a": [1.0]})


def test_one_setting_holds_them_at_zero_unless_they_are_given(system):
    controls = jaxsim.load_controls(system(HOSTED), zero_missing=True)
    assert controls.replay({"t/a": [1.0], "/controls/two": 4.0})["t/summer0"] == 5


def test_what_a_distributor_may_leave_alone_needs_a_first_value(system):
    case = '<case><test>t/a gt 0</test><property value="t/a">/host/x</property></case>'
    path, inputs = system(each('distributor type="exclusive"', case)), {"t/a": [-1.0, 2.0, -1.0]}
    with pytest.raises(jaxsim.ModelError, match="xml:3: /host/x is read, but nothing defines it"):
        jaxsim.load_controls(path).replay(inputs, ["/host/x"])
    found = jaxsim.load_controls(path).replay(inputs, ["/host/x"], params={"/host/x": 7.0})
    assert found["/host/x"].tolist() == [7, 2, 2]
    found = jaxsim.load_controls(path, zero_missing=True).replay(inputs, ["/host/x"])
    assert found["/host/x"].tolist() == [0, 2, 2]


def test_an_aircraft_flies_with_them_at_zero_and_its_systems_elsewhere(system, tmp_path):
    folder = shutil.copytree(locate("trainer").parent, tmp_path / "trainer")
    (tmp_path / "common").mkdir()
    system(TO_RUDDER).rename(tmp_path / "common" / "hosted.xml")
    main = folder / "trainer.xml"
    main.write_text(main.read_text().replace("<autopilot ", '<system file="hosted"/><autopilot '))
    with pytest.raises(jaxsim.ModelError, match=r"can't find hosted\.xml.*--systems"):
        jaxsim.load(folder)
    path = tmp_path / "scenario.toml"
    path.write_text(
        'aircraft = "trainer"\nsystems = "common"\nzero_missing = true\nseconds = 1\n'
        '[start]\n"ic/h-sl-ft" = 4000\n"ic/vc-kts" = 90'
    )
    scenario = load_scenario(path)
    flight = scenario.fly({}, scenario.sample(0), ["t/summer0"])
    assert not flight.stopped and not np.any(flight["t/summer0"])
    # A saved copy takes the system along, so that JSBSim finds it.
    assert jaxsim.load_controls(scenario.aircraft.save({}, tmp_path / "saved")).missing
