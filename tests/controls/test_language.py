"""Reported faults, findings of the random files, and built-in properties."""

import re
import shutil
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import jaxsim
from jaxsim.controls import catalogue
from jaxsim.loading import locate
from tests import oracle
from tests.controls.samples import A, each, signals

CASES = sorted(Path(__file__).with_name("cases").glob("*.xml"))
B = "<input>t/b</input>"
NAN, INF = "<asin><p>t/b</p></asin>", "<quotient><v>1</v><p>t/flag</p></quotient>"
TWO = '<function name="twice" type="template"><product><p>#</p><v>2</v></product></function>'

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")


def function(body, name="t/f", attributes=""):
    return f'<fcs_function name="{name}"><function {attributes}>{body}</function></fcs_function>'


def traverse(*settings):
    text = (f"<setting><position>{p}</position><time>{t}</time></setting>" for p, t in settings)
    return f"<traverse>{''.join(text)}</traverse>"


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_reported_cases_agree_with_jsbsim_or_are_refused_by_both(path, engine, float64):
    rng = np.random.default_rng(0)
    values = np.array([-400, -3, -1, 0, 0, 0, 0.5, 1, 1, 2, 360, 750.5])
    names = sorted(set(re.findall(r"test/in-\w+", path.read_text())))
    inputs = {name: rng.choice(values, 300)[np.arange(300) // rng.integers(2, 9)] for name in names}
    try:
        ours = jaxsim.load_controls(path, dt=0.1).replay(inputs, engine=engine)
    except jaxsim.ModelError as error:
        assert error.source.line
        with pytest.raises(Exception, match=r"could not load|numeric|increasing"):
            oracle.replay(path, inputs, [], 0.1)
        return
    theirs = oracle.replay(path, inputs, list(ours), 0.1)
    if "test/one-sided" in theirs:  # the one deliberate difference
        theirs["test/one-sided"] = np.minimum(theirs["test/one-sided"], 100)
    oracle.assert_agree(ours, theirs)


CORNERS = {
    "empty and long names": each("summer", "<input>t/a\nt/b</input><input/><output/>")
    + each("pid", "<input>t/a[]</input><ki>1</ki><trigger/>")
    + f'<summer>{A}</summer><summer name="t/n"><input>fcs</input><input>t</input></summer>',
    "delays": each("actuator", f"{A}<delay>-1</delay>", f"{A}<delay/>", f"{A}<delay>9</delay>"),
    "shared names": f'<actuator name="t/x">{A}<clipto><min>-1</min><max>1</max></clipto></actuator>'
    f'<actuator name="t/x">{B}</actuator><pid name="t/p">{A}<ki>1</ki><output>t/first</output>'
    f'</pid><pid name="t/p">{B}<ki>1</ki></pid><summer name="t/s"><input>t/x/saturated</input>'
    "<input>t/first</input></summer><summer name='t/w'><input>t/flag</input>"
    "<output>t/x/malfunction/fail_zero</output><output>t/x/saturated</output>"
    "<output>t/p/initial-integrator-value</output></summer>",
    "a sensor fails only above zero": each("sensor", A)
    + each("summer", "<input>t/flag</input><output>t/sensor0/malfunction/fail_high</output>"),
    "negative hysteresis": each("actuator", f"{A}<hysteresis_width>-0.5</hysteresis_width>"),
    "settings out of order": each(
        "kinematic", B + traverse((0, 0), (2, 0.053), (1, 0.041), (3, 0.107))
    ),
    "NaN": function(NAN)
    + each("kinematic", "<input>t/f</input>" + traverse((0, 0), (1, 0.1), (2, 0.1)))
    + each("summer", f'{A}<clipto type="cyclic"><min>0</min><max>t/f</max></clipto>')
    + each("pid", f"{A}<ki>t/f</ki><trigger>t/c</trigger>")
    + each("actuator", "<input>t/f</input><hysteresis_width>0.2</hysteresis_width>")
    + each(
        "scheduled_gain",
        f"{A}<table><independentVar>t/f</independentVar><tableData>0 5</tableData></table>",
    )
    + function(f"<rotation_bf_to_wf>{'<v>0</v>' * 5}{NAN}<v>1</v></rotation_bf_to_wf>", "t/r"),
    "inf": function(INF)
    + each(
        "second_order_filter",
        "<input>t/f</input>" + "".join(f"<c{i}>{i}</c{i}>" for i in range(1, 7)),
    ),
    "whole logarithms": function(
        "<floor><log10><product><p>t/flag</p><v>1000</v></product></log10></floor>"
    ),
    "mod gives no minus zero": function("<atan2><mod><p>t/b</p><v>1</v></mod><v>-1</v></atan2>"),
    "keys out of order": function(
        "<interpolate1d><p>t/flag</p>"
        + "".join(f"<v>{x}</v>" for x in (-2, 1, 4, 5, 0, 2, 0, 3, 0.5, 7))
        + "</interpolate1d>"
    ),
    "a named sum of one": function('<sum name="t/lone"><p>t/a</p></sum>')
    + each("summer", "<input>t/lone</input>"),
    "sideways": "".join(
        function(
            f"<rotation_{angle}_local><p>t/a</p><v>{beta}</v><p>t/b</p>{'<v>0</v>' * 3}"
            f"</rotation_{angle}_local>",
            f"t/{angle}{beta}",
        )
        for angle in ("alpha", "beta")
        for beta in (90, -90)
    ),
    "a quantiser with no range": each(
        "sensor", f"{A}<quantization><bits>4</bits><min>1</min><max>1</max></quantization>"
    ),
    "held edges are exact": function(
        '<table><independentVar>t/c</independentVar><independentVar lookup="column">t/b'
        "</independentVar><tableData>0 1 2\n0.3 1 1 1\n0.7 0 0 0</tableData></table>"
    )
    + each("summer", "<input>t/c</input><bias>49</bias><clipto><min>0</min><max>49</max></clipto>")
    + each(
        "aerosurface_scale",
        "<input>t/summer0</input><domain><min>-49</min><max>49</max></domain>"
        "<range><min>-1</min><max>1</max></range>",
    )
    + each(
        "switch",
        '<test value="1">t/f gt 0</test>',
        '<test value="1">t/aerosurface_scale0 eq 1</test>',
    ),
    "a sum is never minus zero": each("summer", "<input>-t/flag</input>")
    + function("<atan2><p>t/summer0</p><v>-1</v></atan2>"),
    "templates": function('<sum><p apply="twice">-t/a</p><p apply="none">t/b</p><v>1</v></sum>'),
    "copyto": function("<p>t/a</p>", attributes='copyto="t/c"')
    + function("<p>t/b</p>", "t/g", 'copyto="t/later"')
    + '<summer name="t/later"><input>t/later</input><input>t/c</input></summer>',
    "typed built-ins": each(
        "summer",
        f"{B}<output>ground/solid</output><output>atmosphere/turb-type</output>"
        "<output>simulation/dt</output><output>atmosphere/cosine-gust/magnitude-ft_sec</output>",
        *(
            f"<input>{name}</input>"
            for name in (
                "ground/solid",
                "atmosphere/turb-type",
                "simulation/dt",
                "simulation/frame",
            )
        ),
        "<input>atmosphere/cosine-gust/magnitude-ft_sec</input>",
    ),
}


@pytest.mark.parametrize("corner", CORNERS)
def test_corners_agree_with_jsbsim(corner, system, float64):
    path = system(CORNERS[corner], TWO)
    ours = jaxsim.load_controls(path).replay(signals())
    oracle.assert_agree(ours, oracle.replay(path, signals(), list(ours)))


def test_a_declaration_of_what_exists_is_ignored(system, float64):
    declared = """<property value="1">t/x/y</property><property value="2">t/x</property>
        <property value="1">t/actuator0/malfunction/fail_zero</property>"""
    path = system(each("summer", "<input>t/x</input>") + each("actuator", A), declared)
    ours = jaxsim.load_controls(path).replay(signals())
    oracle.assert_agree(ours, oracle.replay(path, signals(), list(ours)))


def test_waypoints_agree_near_by_far_off_and_at_the_antipode(system, engine, float64):
    ends = "".join(
        f"<{end}>t/{name}</{end}>"
        for end, name in zip(
            ("source_latitude", "source_longitude", "target_latitude", "target_longitude"),
            ("a", "b", "c", "flag"),
            strict=True,
        )
    )
    path = system(each("waypoint_heading", ends) + each("waypoint_distance", ends))
    lat, lon, u, v = np.random.default_rng(0).uniform(-1.4, 1.4, (4, 300))
    targets = [
        (u, 2 * v),
        (lat + 1e-4 * u, lon + 1e-4 * v),
        (0.01 * u - lat, lon + np.pi + 0.01 * v),
    ]
    columns = np.concatenate([(lat, lon, *target) for target in targets], axis=1)
    columns[:, 0] = 0  # from a place to itself
    inputs = dict(zip(("t/a", "t/b", "t/c", "t/flag"), columns, strict=True))
    ours = jaxsim.load_controls(path).replay(inputs, engine=engine)
    oracle.assert_agree(ours, oracle.replay(path, inputs, list(ours)))


def test_mounted_sensors_agree_with_jsbsim_in_flight(tmp_path, engine, float64):
    folder = shutil.copytree(locate("trainer").parent, tmp_path / "trainer")
    mount = """<location unit="M"><x>1</x><y>0.4</y><z>-0.2</z></location>
        <orientation unit="DEG"><roll>20</roll><pitch>-35</pitch><yaw>110</yaw></orientation>"""
    sensors = "".join(
        each(kind, *(f"<axis>{axis}</axis>{mount}<lag>30</lag>" for axis in "XyZ"))
        for kind in ("gyro", "accelerometer", "magnetometer")
    )
    # Three more, along the body's axes, tell the field that JSBSim takes from today's date.
    compass = "".join(
        f'<magnetometer name="t/{a}"><axis>{a}</axis><location/></magnetometer>' for a in "xyz"
    )
    main = folder / "trainer.xml"
    added = f'<system name="imu"><channel name="c">{sensors}{compass}</channel></system>'
    main.write_text(main.read_text().replace("<autopilot ", f"{added}<autopilot "))
    controls = jaxsim.load_controls(main)
    sensed = [name for name in controls.missing if not name.startswith("magnetic-field/")]
    names = [name for name in controls.model.outputs if name.startswith("t/")]

    fdm = oracle.load(main, change=oracle.tapping(main, sensed))
    fdm["ic/h-sl-ft"], fdm["ic/vc-kts"], fdm["ic/lat-geod-deg"] = 5000, 100, 40
    oracle.start_without_controls(fdm)
    stick = {f"fcs/{axis}-cmd-norm": signals()["t/a"] / 2 for axis in ("aileron", "elevator")}
    theirs = oracle.run(fdm, stick, [*names, *(f"tap/n{i}" for i in range(len(sensed)))])
    inputs = {name: theirs.pop(f"tap/n{i}") for i, name in enumerate(sensed)}
    attitude = [inputs[f"attitude/{angle}-rad"][0] for angle in ("psi", "theta", "phi")]
    field = Rotation.from_euler("ZYX", attitude).apply([theirs[f"t/{axis}"][0] for axis in "xyz"])
    for direction, strength in zip(("north", "east", "down"), field, strict=True):
        inputs[f"magnetic-field/{direction}-nT"] = strength
    oracle.assert_agree(controls.replay(inputs, names, engine=engine), theirs)
    assert min(np.ptp(values) for values in theirs.values()) > 0.1


def test_a_magnetometers_reading_may_be_given(system):
    path = system(
        each("magnetometer", "<location/>") + each("summer", "<input>t/magnetometer0</input>")
    )
    controls = jaxsim.load_controls(path)
    assert controls.replay({"t/magnetometer0": [4.0]})["t/summer0"] == 4
    with pytest.raises(jaxsim.ModelError, match="magnetic-field/north-nT"):
        controls.replay({"t/a": [4.0]})


def test_an_aircrafts_coupled_properties_agree_with_jsbsim(tmp_path, float64):
    written = """fcs/feather-cmd-norm fcs/steer-cmd-norm gear/unit[1]/WOW propulsion/tank/priority
        propulsion/tank/contents-lbs propulsion/magneto_cmd"""
    read = [*written.split(), "fcs/steer-pos-deg"]
    outputs = "".join(f"<output>{name}</output>" for name in written.split())
    channel = each("pure_gain", f"<input>fcs/flap-cmd-norm</input><gain>150</gain>{outputs}")
    channel += each("summer", *(f"<input>{name}</input>" for name in read))
    main = shutil.copytree(locate("c172p").parent, tmp_path / "c172p") / "c172p.xml"
    added = f'<system name="s"><channel name="c">{channel}</channel></system><flight_control '
    main.write_text(main.read_text().replace("<flight_control ", added))
    fdm = oracle.load(main)
    fdm["ic/h-sl-ft"] = 5000
    oracle.start_without_controls(fdm)
    inputs, names = {"fcs/flap-cmd-norm": abs(signals()["t/b"])}, [f"t/summer{i}" for i in range(7)]
    theirs = oracle.run(fdm, inputs, names)
    oracle.assert_agree(jaxsim.load_controls(main).replay(inputs, names), theirs)


def test_the_catalogue_is_jsbsims():
    fdm, layout = oracle.load("c172p"), jaxsim.load_controls("c172p").model.layout
    access = dict(line.split() for line in fdm.get_property_catalog())
    for names, mode in ((layout.read_only, "(R)"), (layout.write_only, "(W)")):
        assert {access.get(name, mode) for name in names} == {mode}
    theirs = {n for n, mode in access.items() if mode == "(R)" and n.count("/") == 1}
    ours = {*catalogue.expand(f"{catalogue.READ_ONLY} {catalogue.PROPULSION_READ_ONLY}")}
    assert theirs - ours - layout.derived.keys() <= {n for n in theirs if n.startswith("aero/")}
    assert ours <= theirs


def test_inputs_are_set_in_their_order_and_a_property_wins_over_a_key(system):
    path = system(
        each("pure_gain", "<input>fcs/flap-pos-deg</input><gain>2</gain>")
        + each("summer", "<input>t/pure_gain0/gain</input>")
    )
    inputs = {"fcs/flap-pos-rad": [1.0], "fcs/flap-pos-deg": 3.0, "t/pure_gain0/gain": 5.0}
    assert jaxsim.load_controls(path).replay(inputs) == {"t/pure_gain0": 6, "t/summer0": 5}


def test_a_file_of_functions_alone_is_replayed(system):
    controls = jaxsim.load_controls(system("", '<function name="t/f"><p>t/a</p></function>'))
    assert controls.replay({"t/a": [2.0]}) == {"t/f": 2}
    assert controls.replay({"t/a": [2.0]}, record=[]) == {}


def test_an_input_that_is_not_finite_leaves_a_clipped_gains_gradient_finite(system, engine):
    path = system(each("pure_gain", f"{A}<gain>2</gain><clipto><min>0</min><max>9</max></clipto>"))

    def total(gain):
        inputs, params = {"t/a": [np.inf, 3.0]}, {"t/pure_gain0/gain": gain}
        return (
            jaxsim.load_controls(path)
            .replay(inputs, params=params, engine=engine)["t/pure_gain0"]
            .sum()
        )

    assert jax.grad(total)(2.0) == 3


def test_a_batch_sweeps_failures(system, engine):
    controls = jaxsim.load_controls(system(each("actuator", A)))

    def run(failed):
        inputs = {"t/a": np.arange(3.0), "t/actuator0/malfunction/fail_stuck": failed}
        return controls.replay(inputs, engine=engine)["t/actuator0"]

    assert jax.vmap(run)(np.array([[0, 0, 0], [0, 0, 1.0]])).tolist() == [[0, 1, 2], [0, 1, 1]]


def test_the_manuals_switch_and_summer_are_read(tmp_path):
    path = tmp_path / "manual.xml"
    path.write_text(
        """<autopilot name="manual"><channel name="roll">
        <switch name="Roll A/P Autoswitch"><default value="0.0"/>
          <test value="fcs/roll-ap-error-summer"> ap/attitude_hold == 1 </test></switch>
        <summer name="Roll A/P Error summer"><input>velocities/p-rad_sec</input>
          <input>-ap/roll-ap-autoswitch</input><clipto><min>-1</min><max>1</max></clipto></summer>
        </channel></autopilot>"""
    )
    with warnings.catch_warnings(record=True, action="always") as caught:
        controls = jaxsim.load_controls(path)
    assert "it is read as ap/roll-ap-autoswitch" in str(caught[0].message)
    given = {"ap/attitude_hold": [0, 1], "fcs/roll-ap-error-summer": 2, "velocities/p-rad_sec": 0.5}
    assert {name: x.tolist() for name, x in controls.replay(given).items()} == {
        "ap/roll-ap-autoswitch": [0, 2],
        "ap/roll-ap-error-summer": [0.5, -1],
    }


def test_a_template_keeps_its_argument_while_that_applies_it_too(system, engine):
    square = '<function name="sq" type="template"><product><p>#</p><p>#</p></product></function>'
    inner = '<function name="t/inner"><p apply="sq">t/a</p></function>'
    outer = '<function><p apply="sq">t/inner</p></function>'
    controls = jaxsim.load_controls(system(each("fcs_function", inner, outer), square))
    assert controls.replay({"t/a": [3.0]}, engine=engine)["t/fcs_function1"] == 81


def test_a_function_that_reads_its_own_copy_steps_once_a_frame(system, engine):
    count = '<function name="t/count" copyto="t/b"><sum><p>t/b</p><p>t/a</p></sum></function>'
    controls = jaxsim.load_controls(system(each("summer", B), count))
    assert controls.replay({"t/a": np.ones(3)}, engine=engine)["t/summer0"].tolist() == [1, 2, 3]
