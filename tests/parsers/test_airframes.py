"""Airframes as other people lay them out and write them, and FlightGear's set files."""

import shutil

import pytest

import jaxsim
from jaxsim.loading import locate
from jaxsim.scenario import load_scenario
from jaxsim.verify import compare

LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
SET_FILE = """<PropertyList include="Aircraft/plane/base.xml">
  <sim><flight-model>jsb</flight-model><aero>FDM/model</aero></sim>
  <tuning><drag>0.01</drag><same alias="../drag"/></tuning>
  <switches><switch>0</switch><switch type="bool">true</switch></switches>
  <consumables><fuel><tank n="0"><level-gal_us>10</level-gal_us></tank></fuel></consumables>
</PropertyList>"""
BASE = """<PropertyList include="Aircraft/Generic/absent.xml">
  <tuning><drag>5</drag></tuning><fdm><jsbsim><own>3</own></jsbsim></fdm>
</PropertyList>"""
DRAG = """<axis name="DRAG"><function name="aero/drag/tuned"><product><p>aero/qbar-area</p>
  <p>/tuning/same</p><p>/switches/switch[1]</p><p>own</p></product></function>"""


@pytest.fixture
def plane(tmp_path):
    """The trainer in FlightGear's layout, with its main file in a subfolder."""
    folder = shutil.copytree(locate("trainer").parent, tmp_path / "plane")
    (folder / "FDM").mkdir()
    main = (folder / "trainer.xml").rename(folder / "FDM/model.xml")
    main.write_text(main.read_text().replace('<axis name="DRAG">', DRAG))
    (folder / "plane-set.xml").write_text(SET_FILE)
    (folder / "base.xml").write_text(BASE)
    return folder


def recorded(aircraft, *names):
    flight = jaxsim.simulate(aircraft, aircraft.trim(LEVEL), seconds=1 / 120, record=names)
    return [float(flight[name][0]) for name in names]


@pytest.mark.parametrize("entry", ["plane-set.xml", "."])
def test_a_set_file_gives_the_model_and_its_hosts_values(entry, plane):
    names = "aero/drag/tuned aero/qbar-area propulsion/total-fuel-lbs fcs/advance-cmd-norm"
    drag, area, fuel, lever = recorded(jaxsim.load(plane / entry), *names.split())
    assert (drag / area, fuel, lever) == pytest.approx((0.01 * 3, 10 * 6.6, 1), rel=1e-4)


def test_jsbsim_gets_the_same_host_values(plane):
    (plane / "flight.toml").write_text(
        'aircraft = "plane-set.xml"\nseconds = 2\n'
        'record = ["inertia/weight-lbs", "aero/drag/tuned"]\n'
        'start = { "ic/h-sl-ft" = 4000, "ic/vc-kts" = 80 }'
    )
    found = compare(load_scenario(plane / "flight.toml"), 1)
    for name in found.ours:
        assert found.ours[name] == pytest.approx(found.theirs[name], rel=1e-3)


def test_a_main_file_in_a_subfolder_finds_its_includes(plane):
    assert jaxsim.load(plane / "FDM/model.xml").missing == [
        "/switches/switch[1]",
        "/tuning/same",
        "own",
    ]


def test_a_saved_aircraft_keeps_its_set_file(plane, tmp_path):
    aircraft = jaxsim.load(plane / "plane-set.xml")
    saved = jaxsim.load(aircraft.save({"ap/climb-pid/kp": 0.5}, tmp_path / "saved"))
    assert saved.params("ap/climb-pid/kp") == {"ap/climb-pid/kp": 0.5}
    assert recorded(saved, "aero/drag/tuned") == recorded(aircraft, "aero/drag/tuned")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (">jsb<", ">yasim<", "set.xml:2: the flight model is 'yasim'"),
        ("FDM/model", "other", "set.xml:2: can't find the model"),
        ("base.xml", "plane-set.xml", "set.xml:1: .* includes itself"),
    ],
)
def test_a_set_file_with_no_usable_model_is_refused(old, new, message, plane):
    (plane / "plane-set.xml").write_text(SET_FILE.replace(old, new))
    with pytest.raises(jaxsim.ModelError, match=message):
        jaxsim.load(plane / "plane-set.xml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<metrics>", "<metrics><htailarem>3</htailarem>", "xml:4: <htailarem> has no effect"),
        ("<emptywt", "<emptywt>1</emptywt><emptywt", "xml:17: .*only the first <emptywt>"),
        ("<capacity", "<unusable>2</unusable><capacity", "<unusable-volume>"),
        ("<sense>", "<pfactor>2</pfactor><sense>", "did you mean <p_factor>"),
        ('<axis name="SIDE">', '<axis name="SIDE"><table/>', "put it in a <function>"),
    ],
)
def test_the_linter_reports_what_jsbsim_ignores_in_an_airframe(old, new, message, edited_trainer):
    with pytest.warns(jaxsim.ModelWarning, match=message):
        assert len(jaxsim.load(edited_trainer((old, new))).problems) == 1


def test_one_error_lists_every_obstacle(edited_trainer):
    path = edited_trainer(
        ("<metrics>", "<planet/><child/><buoyant_forces><gas_cell/></buoyant_forces><metrics>"),
        ('file="trainer_propeller"', 'file="absent"'),
        ("fcs/flap-pos-deg", "position/h-sl-ft"),
    )
    with pytest.raises(jaxsim.ModelError) as caught:
        jaxsim.load(path)
    for obstacle in ("<planet>", "<child>", "<gas_cell>", "absent", "position/h-sl-ft"):
        assert obstacle in str(caught.value)


def test_a_chord_of_zero_flies_as_in_jsbsim(edited_trainer):
    path = edited_trainer(("> 4.4 <", "> 0 <"))
    (path.parent / "flight.toml").write_text(
        'aircraft = "trainer.xml"\ndynamics = "rigid-body"\ntrim = false\nseconds = 2\n'
        'start = { "ic/h-sl-ft" = 4000, "ic/vc-kts" = 80 }'
    )
    found = compare(load_scenario(path.parent / "flight.toml"), 1)
    assert found.largest("position/h-sl-ft")[1] < 0.002


def test_a_folder_offers_only_its_jsbsim_set_files(plane):
    (plane / "other-set.xml").write_text(SET_FILE.replace(">jsb<", ">yasim<"))
    assert locate(plane).name == "plane-set.xml"
    (plane / "twin-set.xml").write_text(SET_FILE)
    with pytest.raises(jaxsim.ModelError, match=r"name one of plane-set.xml, twin-set.xml$"):
        locate(plane)


def test_an_index_ends_its_segment_as_in_jsbsim(plane):
    main = plane / "FDM/model.xml"
    main.write_text(main.read_text().replace("<p>own</p>", "<p>/bays/bay[2]count</p>"))
    assert "/bays/bay[2]/count" in jaxsim.load(main).missing


def test_a_limit_in_property_tags_is_refused_with_the_remedy(system):
    limits = "<clipto><min><property>t/low</property></min><max>1</max></clipto>"
    path = system(f'<summer name="t/y"><input>t/a</input>{limits}</summer>')
    with pytest.raises(jaxsim.ModelError, match="remove the <property> tags: <min> t/low </min>"):
        jaxsim.load_controls(path)
