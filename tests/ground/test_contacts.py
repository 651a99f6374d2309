"""Each kind of contact against JSBSim, frame by frame in float64, and starts on the ground."""

import re

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxsim
from jaxsim import Status
from jaxsim.export import export_c
from tests import oracle, stock
from tests.compare import approx
from tests.export.test_export import replay
from tests.ground import missions
from tests.scripts.writing import both, event, script_for

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
NOSE = '<max_steer unit="DEG"> 15 </max_steer>'
DAMPER = '<damping_coeff unit="LBS/FT/SEC"> 600 </damping_coeff>'
SKID = """<contact type="STRUCTURE" name="belly"><location><x>{}</x><y>{}</y><z>-20</z></location>
    <spring_coeff unit="N/M">60000</spring_coeff><damping_coeff>400</damping_coeff>
    <static_friction>0.6</static_friction><dynamic_friction>0.4</dynamic_friction></contact>"""
SKIDS = "".join(SKID.format(*place) for place in ((40, 0), (110, -30), (110, 30)))
FEET = ((-150, -100), (150, -100), (0, 200))
STRUT = """<strut_force><function><product><value>-9000</value>
    <property>gear/unit/compression-ft</property></product></function></strut_force>"""
TABLE = """<table name="CORNERING_COEFF" type="internal"><tableData>
    -20 -0.7\n 0 0\n 20 0.7</tableData></table>"""
# Each gear is the trainer's, with the first text replaced by the second.
GEARS = {
    "steered": (NOSE, NOSE),
    "castered": (NOSE, "<max_steer>360</max_steer>"),
    "raked": (NOSE, NOSE + '<orientation unit="DEG"><pitch>12</pitch><roll>4</roll></orientation>'),
    "strut function": (NOSE, NOSE + STRUT),
    "cornering table": (DAMPER, DAMPER + TABLE),
    "square damping": (
        DAMPER,
        '<damping_coeff type="SQUARE" unit="LBS/FT2/SEC2">90</damping_coeff>'
        "<damping_coeff_rebound>900</damping_coeff_rebound>",
    ),
    "retracted onto skids": (DAMPER, DAMPER + "<retractable>1</retractable>"),
}
DROP = "<altitude>4.5</altitude><ubody>50</ubody><vbody>2</vbody><phi>0.03</phi><psi>1</psi>"
POSE = ["position/h-agl-ft", "attitude/phi-deg", "attitude/theta-deg", "attitude/psi-deg"]


@pytest.mark.slow
@pytest.mark.parametrize("gear", GEARS)
def test_a_gear_lands_steers_and_brakes_as_in_jsbsim(gear, tmp_path):
    def edit(text):
        return text.replace(*GEARS[gear]).replace(
            "</ground_reactions>", SKIDS + "</ground_reactions>"
        )

    events = [
        event(1, {"fcs/steer-cmd-norm": 0.2, "ground/static-friction-factor": 0.8}),
        event(2, {"fcs/left-brake-cmd-norm": 0.2, "gear/gear-pos-norm": 0}),
        event(3, {"inertia/pointmass-weight-lbs[1]": 120}),
    ]
    record = [*POSE, "velocities/u-fps", "gear/unit[1]/compression-ft", "gear/unit/wheel-speed-fps"]
    ours, theirs = both(script_for(tmp_path, DROP, events, end=4, edit=edit), record, tmp_path)
    for name in record:
        np.testing.assert_allclose(ours[name], theirs.records[name], atol=0.02, err_msg=name)


@pytest.mark.parametrize("name", ["737", pytest.param("c172x", marks=pytest.mark.slow)])
def test_a_trim_on_the_ground_finds_jsbsims_stance(name):
    fdm = oracle.load(name)
    fdm["ic/lat-geod-deg"], fdm["ic/h-agl-ft"] = 47.0, 30.0
    fdm.run_ic()
    fdm.do_trim(2)
    stopped = {"propulsion/magneto_cmd": 0} if name == "c172x" else {}
    aircraft = jaxsim.load(name)
    case = jaxsim.Case(aircraft, aircraft.trim(missions.PLACE | stopped), 1.0)
    for each, value in case.at_rest(POSE[:3]).items():
        assert value == approx(fdm[each], abs=2e-3), each


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["787-8", "B747", "f16", "c182", "Camel", "J3Cub", "pa28", "sgs233"]
)
def test_a_stock_aircraft_stays_as_it_is_trimmed_on_its_brakes(name):
    aircraft = stock.load(name)
    start = aircraft.trim(
        missions.brakes(1.0) | {"propulsion/cutoff_cmd": 1, "propulsion/magneto_cmd": 0}
    )
    flight = jaxsim.simulate(aircraft, start, seconds=3, record=POSE[:3], engine="fused")
    assert not flight.stopped and all(np.ptp(flight[each]) < 0.02 for each in POSE[:3])


@settings(max_examples=10)
@given(st.floats(0, 150), st.floats(-3, 3), st.floats(0, 9000))
def test_the_springs_bear_the_weight(trainer, baggage, aft, elevation):
    conditions = {"inertia/pointmass-weight-lbs[1]": baggage, "inertia/cg-x-offset-in": aft}
    start = trainer.trim(conditions | {"ic/terrain-elevation-ft": elevation})
    strokes = [f"gear/unit[{index}]/compression-ft".replace("[0]", "") for index in range(3)]
    found = jaxsim.Case(trainer, start, 1.0).at_rest([*strokes, "inertia/weight-lbs"])
    apparent = found["inertia/weight-lbs"] * 32.088 / 32.174  # at the equator
    assert 3000 * sum(found[name] for name in strokes) == approx(apparent, rel=3e-3)


def test_ground_contact_is_on_only_if_asked_for_or_started_on(trainer, engine):
    glide = trainer.trim({"ic/h-agl-ft": 20.0, "ic/vc-kts": 62.0, "ic/gamma-deg": -2.0})
    assert not glide.has_ground and trainer.trim({}).has_ground
    options = {"seconds": 10, "record": ["gear/wow", "position/h-agl-ft"], "engine": engine}
    stops, lands = (jaxsim.simulate(trainer, glide, ground=x, **options) for x in (False, True))
    assert stops.status == Status.GROUND and lands.status == Status.FLYING
    assert lands["gear/wow"].max() == 1 and lands["position/h-agl-ft"].min() > 3
    # The point mass's state became a rigid body's that carries on along the same path.
    heights = (flight["position/h-agl-ft"][:240] for flight in (stops, lands))
    np.testing.assert_allclose(*heights, atol=0.05)


def test_a_point_mass_that_was_asked_for_refuses_the_ground():
    aircraft = jaxsim.load("trainer", dynamics="point-mass")
    start = aircraft.trim({"ic/h-agl-ft": 20.0, "ic/vc-kts": 62.0})
    with pytest.raises(jaxsim.ModelError, match="needs a rigid body"):
        jaxsim.simulate(aircraft, start, seconds=1, ground=True)


@pytest.mark.slow
def test_an_aircraft_with_nothing_to_stand_on_stops_or_has_no_trim(edited_trainer):
    path = edited_trainer()
    path.write_text(re.sub("<spring_coeff.*|<damping_coeff.*", "", path.read_text()))
    aircraft = jaxsim.load(path)
    with pytest.raises(jaxsim.TrimError, match="rests on its contacts"):
        aircraft.trim({})
    flight = jaxsim.simulate(aircraft, aircraft.start({"ic/h-agl-ft": 4.0}), seconds=2)
    assert flight.status == Status.GROUND


@pytest.mark.slow
def test_hold_down_fixes_the_aircraft_until_it_is_released(trainer):
    start = trainer.trim({"fcs/throttle-cmd-norm": 1.0})
    inputs = {"forces/hold-down": np.arange(480) < 240}
    record = [missions.NORTH, "accelerations/udot-ft_sec2"]
    flight = jaxsim.simulate(trainer, start, seconds=4, inputs=inputs, record=record)
    free = jaxsim.simulate(trainer, start, seconds=2, record=record)
    assert abs(flight[missions.NORTH][:240]).max() < 1e-4  # the CG moves as fuel burns
    assert flight[missions.NORTH][-1] == approx(free[missions.NORTH][-1], rel=2e-3)


@pytest.mark.slow
def test_a_batch_of_trims_on_the_ground_has_the_springs_gradient(trainer):
    def height(pounds):
        return trainer.trim({"inertia/empty-weight-offset-lbs": pounds})["rigid-body/altitude-ft"]

    pounds = np.array([-100.0, 0.0, 100.0])
    heights, slopes = jax.vmap(jax.value_and_grad(height))(pounds)
    assert slopes[1] == approx((heights[2] - heights[0]) / 200, rel=0.01)


@pytest.mark.slow
def test_exported_c_takes_off_as_jaxsim_does(trainer, tmp_path, float64):
    conditions = {"fcs/throttle-cmd-norm": 1.0}
    export_c(trainer, tmp_path, conditions=conditions, record=[*POSE, "gear/wow"])
    inputs = {"fcs/elevator-cmd-norm": np.linspace(0, -0.3, 2400)}
    ours = replay(tmp_path, inputs)
    flight = jaxsim.simulate(
        trainer, trainer.trim(conditions), seconds=20, inputs=inputs, record=ours
    )
    assert ours["gear/wow"][0] == 1 and ours["gear/wow"][-1] == 0
    oracle.assert_agree(ours, flight.records, 1e-6)


@pytest.mark.slow
def test_a_body_stands_upright_on_points_of_its_structure(edited_trainer):
    feet = "".join(SKID.replace("<z>-20", "<z>{}").format(300, *x) for x in FEET)
    path = edited_trainer()
    path.write_text(path.read_text().replace("</ground_reactions>", f"{feet}</ground_reactions>"))
    aircraft = jaxsim.load(path)
    stopped = {"ic/h-agl-ft": 18.4, "ic/theta-deg": 90.0, "propulsion/magneto_cmd": 0}
    flight = jaxsim.simulate(aircraft, aircraft.start(stopped), seconds=3, record=POSE, ground=True)
    assert not flight.stopped and flight["attitude/theta-deg"].min() > 85


@pytest.mark.slow
def test_a_cold_twin_with_one_tank_low_leans_and_has_that_gradient():
    def bank(pounds):
        conditions = {"propulsion/magneto_cmd": 0, "propulsion/tank/contents-lbs": pounds}
        return jaxsim.load("c310").trim(conditions)["attitude/phi-rad"]

    banks, slopes = jax.vmap(jax.value_and_grad(bank))(np.array([10.0, 50.0, 90.0]))
    assert np.degrees(banks[1]) == approx(0.48, abs=0.01)  # where JSBSim comes to rest
    assert slopes[1] == approx((banks[2] - banks[0]) / 80, rel=0.02)


@pytest.mark.slow
def test_a_failed_trim_under_grad_raises_its_cause(trainer):
    def height(knots):
        return trainer.trim({"ic/h-sl-ft": 1000.0, "ic/vc-kts": knots})["point-mass/altitude-ft"]

    with pytest.raises(jaxsim.TrimError, match="no trim"):
        jax.grad(height)(300.0)
