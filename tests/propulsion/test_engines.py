"""Each kind of engine through steps of its throttle, and the fuel that it burns."""

import json
import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lxml import etree

import jaxsim
from jaxsim.loading import locate
from jaxsim.scenario import load_scenario
from jaxsim.verify import compare
from tests import oracle, stock
from tests.airframe.shadow import Shadow
from tests.compare import approx

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")

THRUST, FUEL = "propulsion/engine/thrust-lbs", "propulsion/engine/fuel-flow-rate-pps"
TANKS = [f"propulsion/tank[{index}]/contents-lbs" for index in range(3)]
LEVEL = {"ic/h-sl-ft": 6000.0, "ic/vc-kts": 90.0}


def assert_step_agrees(aircraft, start, low, high, folder, engine):
    """Both fly freely, so nothing of JSBSim's engine reaches ours."""
    start = start | stock.on_each_engine(aircraft, throttle=low, advance=0.8, mixture=0.85)
    steps = f"{{ steps = [[0.5, {high}], [4, {low}]] }}"
    lines = [
        f"aircraft = {json.dumps(str(aircraft))}",
        'dynamics = "rigid-body"\ntrim = false\nzero_missing = true',
        f'seconds = 6\nsample_seconds = 0.025\nrecord = ["{THRUST}", "{FUEL}"]',
        "[start]",
        *(f'"{name}" = {value}' for name, value in (start | {"ic/alpha-deg": 2}).items()),
        "[inputs]",
        *(f'"{lever}" = {steps}' for lever in stock.on_each_engine(aircraft, throttle=0)),
    ]
    (folder / "step.toml").write_text("\n".join(lines))
    found = compare(load_scenario(folder / "step.toml"), 1, engine)
    assert np.ptp(found.theirs[THRUST]) > 0.1 * abs(found.theirs[THRUST]).max()
    assert found.largest(THRUST)[1] < 0.002
    assert found.largest(FUEL)[1] < 0.005


@pytest.mark.slow_except("c172")
@pytest.mark.parametrize(
    ("name", "knots", "low", "high"),
    [
        pytest.param("DHC6", 130, 0.5, 1, id="turboprop"),
        pytest.param("C130", 200, 0.5, 1, id="turbine with a propeller"),
        pytest.param("f16", 350, 0.3, 1, id="afterburner by lever"),
        pytest.param("F4N", 350, 0.6, 1, id="afterburner at full throttle"),
        pytest.param("B17", 150, 0.6, 1, id="supercharger"),
        pytest.param("Short_S23", 120, 0.6, 1, id="supercharger with takeoff boost"),
        pytest.param("F450", 10, 0.4, 0.6, id="brushless"),
        pytest.param("X15", 500, 0.5, 1, id="liquid rocket"),
    ],
)
def test_a_stock_throttle_step_agrees_with_jsbsim(name, knots, low, high, tmp_path):
    fuel = dict.fromkeys(TANKS[:2], 5000) if name == "X15" else {}
    assert_step_agrees(name, LEVEL | fuel | {"ic/vc-kts": knots}, low, high, tmp_path, "auto")


def refitted(folder, core=None, thruster=None, tanks=(), feeds=(0,)):
    """The trainer, with other tanks, or another engine or thruster: its XML, or JSBSim's name."""
    path = shutil.copytree(locate("trainer").parent, folder / "trainer") / "trainer.xml"
    tree = etree.parse(path)
    propulsion, engine = tree.find("propulsion"), tree.find("propulsion/engine")
    for element, file in ((engine, core), (engine.find("thruster"), thruster)):
        if file and file.startswith("<"):
            (path.parent / "Engines" / f"{element.get('file')}.xml").write_text(file)
        elif file:
            shutil.copy(oracle.STOCK / "engine" / f"{file}.xml", path.parent / "Engines")
            element.set("file", file)
    engine.remove(engine.find("feed"))
    engine.extend(etree.fromstring(f"<feed>{feed}</feed>") for feed in feeds)
    if tanks:
        propulsion.remove(propulsion.find("tank"))
    place = '<location unit="IN"><x>80</x><y>10</y><z>0</z></location>'
    propulsion.extend(etree.fromstring(f'<tank type="FUEL">{place}{tank}</tank>') for tank in tanks)
    tree.write(path)
    return path


def tank(pounds, more=""):
    return f"<capacity>{pounds}</capacity><contents>{pounds}</contents>{more}"


BOOSTER = """<rocket_engine><isp>200</isp><builduptime>0.3</builduptime>
    <thrust_table name="thrust" type="internal"><tableData>
    0 300 \n 2 900 \n 6 500 \n 12 0</tableData></thrust_table></rocket_engine>"""
GRAIN = """<radius>3</radius><grain_config type="CYLINDRICAL"><length>20</length>
    <bore_diameter>1</bore_diameter></grain_config>"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("core", "thruster", "tanks"),
    [
        pytest.param("electric147kW", None, (), id="electric"),
        pytest.param("electric147kW", "prop_81in2v", (), id="electric with a governor"),
        pytest.param(BOOSTER, "direct", [tank(12, GRAIN)], id="solid rocket"),
    ],
)
def test_a_refitted_throttle_step_agrees_with_jsbsim(core, thruster, tanks, tmp_path, engine):
    assert_step_agrees(refitted(tmp_path, core, thruster, tanks), LEVEL, 0.5, 1, tmp_path, engine)


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
def test_tanks_empty_by_priority_and_the_engine_then_stops(dynamics, tmp_path, engine):
    tanks = [tank(0.1, "<priority>2</priority>"), tank(0.05), tank(0.08)]
    path = refitted(tmp_path, tanks=tanks, feeds=(0, 1, 2, 2))
    aircraft, record = jaxsim.load(path, dynamics=dynamics), [*TANKS, THRUST]
    theirs = oracle.run(oracle.trimmed(path, LEVEL), {}, record, 3600, every=30)
    ours = jaxsim.simulate(
        aircraft, aircraft.trim(LEVEL), seconds=30, record=record, every=30, engine=engine
    )
    assert theirs[THRUST][-1] < 0 < theirs[THRUST][0]
    assert ours[THRUST][-1] == approx(theirs[THRUST][-1], abs=1)
    for name in TANKS:
        np.testing.assert_allclose(ours[name], theirs[name], atol=0.01 * np.ptp(theirs[name]))


def test_a_batch_may_fail_one_engine_of_a_twin(engine):
    aircraft, conditions = stock.load("737"), stock.cruise("737")
    start, record = aircraft.trim(conditions), ["propulsion/engine[1]/thrust-lbs", "aero/beta-deg"]

    def fly(is_seized):
        inputs = {"propulsion/engine[1]/seized": is_seized}
        return jaxsim.simulate(
            aircraft, start, seconds=4, inputs=inputs, record=record, engine=engine
        )

    flights = jax.vmap(fly)(jnp.array([0.0, 1.0]))
    theirs = oracle.run(
        oracle.trimmed("737", conditions), {"propulsion/engine[1]/seized": 1}, record, 480
    )
    assert flights[record[0]][0, -1] > 1000
    assert flights[record[0]][1, -1] == 0
    np.testing.assert_allclose(flights[record[1]][1], theirs[record[1]], atol=0.01)
    assert abs(flights[record[1]][0]).max() < 0.01 < 0.1 < abs(theirs[record[1]]).max()


def test_a_rolled_thruster_a_fuels_type_and_a_tsfc_function_agree_with_jsbsim(tmp_path):
    path = refitted(tmp_path / "piston", tanks=[tank(100, "<type>RP-1</type>")])
    mount = '<orient unit="DEG"><roll>30</roll></orient><p_factor>60</p_factor><sense>'
    path.write_text(path.read_text().replace("<sense>", mount))
    turbine = (oracle.STOCK / "engine/J69-T25.xml").read_text()
    turbine = re.sub("<tsfc>.*</tsfc>", "<tsfc><value>0.5</value></tsfc>", turbine)
    jet = refitted(tmp_path / "jet", turbine[turbine.index("<turbine_engine") :], "direct")
    for aircraft in (path, jet):
        fdm = oracle.trimmed(aircraft, LEVEL)
        oracle.run(fdm, {"fcs/rudder-cmd-norm": 0.3}, [], 60)
        shadow = Shadow(jaxsim.load(aircraft, dynamics="rigid-body"), fdm)
        assert max(shadow.differences({}, 5).values()) < 1e-6
