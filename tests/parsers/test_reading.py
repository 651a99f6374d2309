"""Includes, names and declarations are read as in JSBSim, and bad input gives one clear error."""

import shutil

import numpy as np
import pytest

import jaxsim
from jaxsim.loading import locate
from jaxsim.parsers.names import canonical, to_number
from tests import oracle
from tests.controls.samples import TABLE, A, each


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("a[0]/b[0]", "a/b"),
        ("/fdm/jsbsim/a//./b[01]", "a/b[1]"),
        ("/a/b", "/a/b"),
        ("a/x/../b", "a/b"),
        ("a b", None),
        ("1a/b", None),
        ("é/b", None),
        ("", None),
    ],
)
def test_property_spellings(spelling, name):
    assert canonical(spelling) == name


def test_numbers_are_parsed_as_strictly_as_in_jsbsim():
    assert [to_number(text) for text in ("1.", " .5 ", "-2E+1")] == [1, 0.5, -20]
    for text in ("inf", "nan", "0x10", "1d3", "1f", "1_0", "1,5", "1e999", "٣", ""):
        assert to_number(text) is None


def test_includes_overrides_and_order_agree_with_jsbsim(tmp_path, float64):
    folder = shutil.copytree(locate("trainer").parent, tmp_path / "trainer")
    (folder / "Systems").mkdir()

    def digit(n):
        """Return a channel that appends a digit to t/trace, to record the order of execution."""
        function = (
            f"<function><sum><product><p>t/trace</p><v>10</v></product><v>{n}</v></sum></function>"
        )
        return f'<channel name="c"><fcs_function name="t/trace">{function}</fcs_function></channel>'

    (folder / "Systems" / "extra.xml").write_text(
        f"""<system name="extra"><property value="1">t/set</property>
        <property value="2">t/cleared</property>
        <property value="9">gear/gear-cmd-norm</property>{digit(2)}</system>"""
    )
    sections = f"""<system file="extra"><property value="5">t/set</property>
        <property>t/cleared</property>{digit(1)}</system>
        <system name="late"><property value="7">t/set</property>{digit(3)}</system>"""
    text = (folder / "trainer.xml").read_text().replace("</fdm_config>", f"{sections}</fdm_config>")
    (folder / "trainer.xml").write_text(
        text.replace('<channel name="pitch">', f'{digit(4)}<channel name="pitch">')
    )

    record, inputs = (
        ["t/trace", "t/set", "t/cleared", "gear/gear-cmd-norm"],
        {"fcs/flap-cmd-norm": np.zeros(2)},
    )
    fdm = oracle.load(folder)
    fdm["ic/h-sl-ft"] = 1000
    oracle.start_without_controls(fdm)
    jsbsim_result = oracle.run(fdm, inputs, record)
    with pytest.warns(jaxsim.ModelWarning, match="exists already"):
        oracle.assert_agree(jaxsim.load_controls(folder).replay(inputs, record), jsbsim_result)
    assert [jsbsim_result[name][0] for name in record] == [1234, 5, 0, 1]


@pytest.mark.parametrize(
    ("components", "message"),
    [
        (each("switch", '<test value="1">t/a==1</test>'), "dropped, as in JSBSim: 't/a==1'"),
        (each("switch", '<test value="1" logic="or">t/a gt 1</test>'), "logic is 'or'"),
        (each("switch", '<test value="1"><or>t/a gt 1</or></test>'), "contains a <or>"),
        (each("pure_gain", f"{A}<delay>1</delay>"), "<delay> has no effect"),
        (
            each("fcs_function", "<function><sum><p>t/a</p><cube/></sum></function>"),
            "not an operator",
        ),
        ('<sumer name="t/x"/>', "not a component"),
    ],
)
def test_elements_that_jsbsim_drops_are_dropped_with_a_warning(
    components, message, system, float64
):
    path = system(components + each("summer", A))
    with pytest.warns(jaxsim.ModelWarning, match=f"controls.xml:3: .*{message}"):
        jaxsim_result = jaxsim.load_controls(path).replay({"t/a": np.arange(4.0)})
    oracle.assert_agree(
        jaxsim_result, oracle.replay(path, {"t/a": np.arange(4.0)}, list(jaxsim_result))
    )


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ("<summer name='t/x'>", "not well-formed XML"),
        (each("pure_gain", "<gain>1</gain>"), "<pure_gain> needs a <input>"),
        (each("pure_gain", "<input>3</input>"), "expected a property's name in <input>, found '3'"),
        (each("pure_gain", f"{A}<gain>1,5</gain>"), "expected a number or a property in <gain>"),
        (each("sensor", f"{A}<gain>t/b</gain>"), "expected a number in <gain>, found 't/b'"),
        (each("lag_filter", A), "needs a <c1>"),
        (each("scheduled_gain", A + TABLE.replace("\n", " ")), "has 6 numbers; expected 2"),
        (
            each("scheduled_gain", A + TABLE.replace("\n", "&#10;").replace("1.5", "0")),
            "0 follows 0.2",
        ),
        (
            each("fcs_function", "<function><pow><v>1</v></pow></function>"),
            "takes 2 operands, found 1",
        ),
        (
            each("fcs_function", f"<function>{'<abs>' * 120}<v>1</v>{'</abs>' * 120}</function>"),
            "deeper",
        ),
        (
            each("summer", "<input>t/aa</input>"),
            "t/aa is read, but nothing defines it.*nearest are t/a",
        ),
        ('<distributor name="t/x"/>', "type must be inclusive or exclusive"),
        (each("pure_gain", "<imput>t/a</imput>"), "needs a <input>; it has a <imput>"),
        (each("fcs_function", "<function><prodcut/></function>"), "did you mean <product>"),
        (each("fcs_function", '<function name="t/f"><p>t/f</p></function>'), "t/f reads itself"),
    ],
)
def test_an_error_gives_its_file_and_line(components, message, system):
    path = system(components + f'<summer name="t/reader">{A}</summer>')
    with pytest.raises(jaxsim.ModelError, match=rf"controls.xml:[34]: .*{message}"):
        jaxsim.load_controls(path).replay({"t/a": [1.0]})


def test_an_undeclared_xsi_prefix_is_accepted(system):
    path = system(each("summer", A))
    path.write_text(
        path.read_text().replace('name="test"', 'xsi:noNamespaceSchemaLocation="x.xsd"')
    )
    assert jaxsim.load_controls(path).replay({"t/a": [2.0]})["t/summer0"] == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ah1s", r"xml:\d+: <rotor> is not supported"),
        ("weather-balloon", r"xml:\d+: <gas_cell> is not supported"),
        ("c127x", "nearest are c172x"),
        ("nowhere/plane.xml", "there is no file"),
    ],
)
def test_an_unsupported_or_missing_aircraft_is_rejected_with_the_reason(name, message):
    with pytest.raises(jaxsim.ModelError, match=message):
        jaxsim.load(name)


def test_a_control_that_moves_the_aircraft_is_refused(system):
    path = system('<summer name="t/x"><output>position/h-sl-ft</output></summer>')
    with pytest.raises(jaxsim.ModelError, match=r"xml:3: a write to position/h-sl-ft is not supp"):
        jaxsim.load(path)


def test_declaring_a_computed_property_does_not_hide_it(system):
    name = "propulsion/engine/egt-degF"
    aircraft = jaxsim.load(
        system(each("summer", f"<input>{name}</input>"), f"<property>{name}</property>")
    )
    start = aircraft.trim({"ic/h-sl-ft": 4000, "ic/vc-kts": 90})
    flight = jaxsim.simulate(aircraft, start, seconds=0.1, record=["t/summer0", name])
    assert flight["t/summer0"][-1] == flight[name][-2] > 500


def test_every_read_only_property_of_the_c172x_is_modelled(c172x):
    catalogue = oracle.load("c172x").get_property_catalog()
    read_only = {line.split()[0] for line in catalogue if line.endswith("(R)")}
    assert {n for n in read_only - set(c172x.properties) if not n.startswith("ic/")} == set()


def test_replay_warns_of_a_column_that_nothing_reads(system):
    controls = jaxsim.load_controls(system(each("summer", A)))
    with pytest.warns(jaxsim.ModelWarning, match="nothing reads t/A; the nearest are t/a"):
        assert controls.replay({"t/A": [1.0]})["t/summer0"] == 0
