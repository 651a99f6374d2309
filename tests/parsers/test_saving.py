"""``params`` and ``save`` change only the tuned values, and never overwrite files by accident."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsim
from jaxsim.loading import locate
from tests import oracle
from tests.controls.samples import A, each

TEMPLATE = """{mark}<?xml version="1.0" encoding="{declared}"?>
<!DOCTYPE autopilot [<!-- > --><!ELEMENT kp ANY>]>
<!-- Réglé à 25 °C: <kp> 1 </kp> -->
<autopilot name='a > b'>
\t<property   value = ' {ki}' >ap/ki</property>
  <property{kd}>ap/kd</property><property>t/a</property>
  <channel name="c"><description><![CDATA[<kp>3</kp>]]></description>
    <pid name="t/hold[1]"><input>t/a</input><?keep <this>?>
      <kp unit="x">  <!-- was 9 -->  {kp}\t</kp>
      <ki>-ap/ki</ki><kd>ap/kd</kd>
    </pid>
    <pure_gain name="t/other"><input>t/a</input><gain>1.50E0</gain></pure_gain>
  </channel>
</autopilot>"""


@pytest.mark.parametrize(
    ("codec", "declared", "mark"),
    [
        ("utf-8", "UTF-8", ""),
        ("utf-8", "UTF-8", "\ufeff"),
        ("latin-1", "ISO-8859-1", ""),
        ("utf-16-le", "UTF-16", "\ufeff"),
        ("utf-16-be", "UTF-16", "\ufeff"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_tuned_values_change(codec, declared, mark, line_end, tmp_path):
    def content(**numbers):
        return (
            TEMPLATE.format(mark=mark, declared=declared, **numbers)
            .replace("\n", line_end)
            .encode(codec)
        )

    path = tmp_path / "ap.xml"
    path.write_bytes(content(kp="0.10", ki="2", kd=""))
    controls = jaxsim.load_controls(path)
    assert controls.params("t/hold[1]/k?") == {
        "t/hold[1]/kp": 0.1,
        "t/hold[1]/ki": -2,
        "t/hold[1]/kd": 0,
    }
    tuned = {
        "t/hold[1]/kp": np.float32(0.3),
        "t/hold[1]/ki": -1e-5,
        "t/hold[1]/kd": 4,
        "t/other/gain": 1.5,
    }
    saved = controls.save(tuned, tmp_path / "out")
    assert saved.read_bytes() == content(kp="0.3", ki="1e-05", kd=' value="4.0"')
    assert path.read_bytes() == content(kp="0.10", ki="2", kd="")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_finite_value_round_trips_exactly(system, tmp_path, value):
    controls = jaxsim.load_controls(system(each("pure_gain", f"{A}<gain>1<!-- -->2</gain>")))
    saved = controls.save({"t/pure_gain0/gain": value}, tmp_path / "out", overwrite=True)
    assert jaxsim.load_controls(saved).params("*/gain") == {"t/pure_gain0/gain": value}


def test_jsbsim_uses_the_saved_parameters(c172x, tmp_path, float64):
    """Save a literal, a declared property, a shared system's parameter and an override of one."""
    params = {
        "fcs/altitude-hold-pid/kp": 0.02,
        "fcs/roll-ap-error-pid/kp": 20.0,
        "ap/roll-command-pid-control/kp": 1.5,
        "guidance/roll-rate-limit": 0.1,
    }
    saved = c172x.save(params, tmp_path)
    stock = locate("c172x").parent
    changed = {
        str(path.relative_to(saved.parent))
        for path in saved.parent.rglob("*.xml")
        if not (original := stock / path.name).exists()
        or original.read_bytes() != path.read_bytes()
    }
    assert changed == {"c172x.xml", "c172ap.xml", "Systems/Autopilot.xml"}
    assert (saved.parent / "reset00.xml").exists()
    assert jaxsim.load(saved).params(*params) == params

    fdm = oracle.trimmed(saved, {"ic/h-sl-ft": 4000, "ic/vc-kts": 100})
    assert (fdm["ap/roll-pid-kp"], fdm["guidance/roll-rate-limit"]) == (20, 0.1)
    names = ["ap/roll-command-pid-control", "ap/limited-roll-rate-error"]
    output, error = oracle.run(fdm, {"fcs/aileron-cmd-norm": 0.3}, names, 30).values()
    np.testing.assert_allclose(output, 1.5 * error)


def test_a_one_sided_clip_is_saved_so_that_jsbsim_clips_too(system, tmp_path, float64):
    with pytest.warns(jaxsim.ModelWarning, match="one bound"):
        controls = jaxsim.load_controls(system(each("summer", f"{A}<clipto><max>1</max></clipto>")))
    inputs = {"t/a": np.array([-5.0, 5.0])}
    jsbsim_result = oracle.replay(controls.save({}, tmp_path / "out"), inputs, ["t/summer0"])
    assert (
        controls.replay(inputs)["t/summer0"].tolist()
        == jsbsim_result["t/summer0"].tolist()
        == [-5, 1]
    )


def test_a_property_that_components_share_is_one_parameter(system, tmp_path):
    path = system(
        each("pure_gain", *[f"{A}<gain>t/c</gain>"] * 2) + each("pure_gain", f"{A}<gain>3</gain>")
    )
    controls = jaxsim.load_controls(path)
    assert controls.params("*/gain") == {"t/pure_gain0/gain": 0, "t/pure_gain0#2/gain": 3}
    with pytest.raises(jaxsim.ModelError, match="name the same value"):
        controls.save({"t/pure_gain0/gain": 1, "t/pure_gain1/gain": 2}, tmp_path / "out")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ap/climb-pid/kq": 1}, "nearest are ap/climb-pid/k"),
        ({"ap/climb-pid/kp": np.nan}, "finite"),
    ],
)
def test_saving_invalid_parameters_writes_nothing(params, message, trainer, tmp_path):
    with pytest.raises(jaxsim.ModelError, match=message):
        trainer.save(params, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_pattern_that_matches_nothing_suggests_names(trainer):
    with pytest.raises(jaxsim.ModelError, match="nearest are ap/climb-pid/k"):
        trainer.params("ap/climb_pid/*")


def test_source_and_edited_files_are_replaced_only_with_overwrite(tmp_path):
    folder = shutil.copytree(locate("trainer").parent, tmp_path / "trainer")
    aircraft, key = jaxsim.load(folder), "ap/climb-pid/kp"
    (tmp_path / "link").symlink_to(tmp_path)
    for same in (tmp_path, tmp_path / "link"):
        with pytest.raises(jaxsim.ModelError, match="one of the model's own files"):
            aircraft.save({key: 1}, same)

    aircraft.save({key: 1}, folder / "out")
    saved = aircraft.save({key: 2e-7}, folder / "out")  # an earlier save may be replaced
    assert not (saved.parent / "out").exists()
    edited = saved.with_name("autopilot.xml")
    edited.write_text(edited.read_text().replace("0.45", "0.5"))
    with pytest.raises(jaxsim.ModelError, match="not as jaxsim left it"):
        aircraft.save({key: 3}, folder / "out")
    assert jaxsim.load(saved).params(key) == {key: 2e-7}
    assert jaxsim.load(aircraft.save({key: 3}, tmp_path, overwrite=True)).params(key) == {key: 3}


NESTED_PARAMETERS = """
<switch name="t/s"><default value="0.5"/>
  <test value=' 2 ' logic="OR"> t/a &gt; 0.<!-- cut -->3 <test>t/b lt t/c
    t/b ge -0.7</test>
    t/c lt -0.9</test></switch>
<fcs_function name="t/f"><function><sum><value>1.5</value>
  <table><independentVar>t/a</independentVar><independentVar lookup="column">t/b</independentVar>
    <independentVar lookup="table">t/c</independentVar>
    <tableData breakPoint="-1"> -1 0 1 <!-- 7 7 -->
      -1 1 2 3
      0.5 4 5 6</tableData>
    <tableData breakPoint="1"> -1 0 1
      -1 7 8 9
      0.5 10 11 12</tableData></table></sum></function>
  <clipto><min>3</min><max>11</max></clipto></fcs_function>
<scheduled_gain name="t/g"><input>t/b</input><table><independentVar>t/a</independentVar>
  <tableData>-0.5 1\n0 2\n0.25 3</tableData></table></scheduled_gain>
<aerosurface_scale name="t/r"><input>t/a</input><range><min>-2</min><max>3</max></range>
</aerosurface_scale>
<kinematic name="t/k"><input>t/a</input><traverse>
  <setting><position>-1</position><time>0</time></setting>
  <setting><position>0</position><time>0.5</time></setting>
  <setting><position>1</position><time>0.2</time></setting></traverse></kinematic>
"""


def test_tuned_limits_thresholds_values_and_cells_match_jsbsim_after_saving(
    system, tmp_path, float64
):
    controls = jaxsim.load_controls(system(NESTED_PARAMETERS))
    params = controls.params("*:*")
    assert len(params) == 5 + 15 + 3 + 2 + 2
    assert (params["t/f:table(0.5,-1,1)"], params["t/s:threshold#2"]) == (10, -0.9)
    assert not any(":" in key for key in controls.params("*"))
    rng = np.random.default_rng(0)
    params = {key: x * rng.uniform(0.7, 1.3) for key, x in params.items()}
    saved = controls.save(params, tmp_path / "out")
    assert jaxsim.load_controls(saved).params("*:*") == params
    inputs = {f"t/{name}": rng.uniform(-1.2, 1.2, 100).repeat(5) for name in "abc"}
    jaxsim_result = controls.replay(inputs, params=params)
    oracle.assert_agree(jaxsim_result, oracle.replay(saved, inputs, list(jaxsim_result)))
