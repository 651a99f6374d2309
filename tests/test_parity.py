"""What the parity table says of each stock aircraft is so."""

import re
from pathlib import Path

import pytest

import jaxsim
from jaxsim.scenario import load_scenario
from jaxsim.verify import compare
from tests import oracle, stock

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")

PAGE = (Path(__file__).parents[1] / "docs/parity.md").read_text(encoding="utf-8")
ROWS = [
    (name, flies, note)
    for names, flies, note in re.findall(r"\| (`.*) \| (.*) \| (.*) \|", PAGE.split("## Stock")[1])
    for name in re.findall("`(.*?)`", names)
]
KNOTS = dict.fromkeys(("f104", "f22", "X15", "x24b", "Shuttle"), 450)
KNOTS |= dict.fromkeys(("minisgs", "F450", "paraglider"), 15)
KNOTS |= dict.fromkeys(("SGS", "sgs126", "sgs233"), 50) | {"wrightFlyer1903": 28, "Pterosaur": 25}
KNOTS |= {"dr1": 80, "L17": 100, "DHC6": 120}


def named(*verdicts):
    return [row for row in ROWS if row[1] in verdicts and row[0] not in stock.TRIMS]


def conditions(name):
    return {
        "ic/h-sl-ft": 3000,
        "ic/vc-kts": KNOTS.get(name, 150),
        "ic/psi-true-deg": 70,
        "gear/gear-cmd-norm": 0,
        **stock.on_each_engine(name, throttle=0.6, advance=1, mixture=0.9),
    }


def test_it_names_all_60_once():
    folders = sorted(folder.name for folder in (oracle.STOCK / "aircraft").glob("*/"))
    assert sorted(name for name, _, _ in ROWS) == folders
    assert len(folders) == 60
    assert {name for name, _, note in ROWS if "The 26" in note} == stock.TRIMS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("row", named("Yes"), ids=lambda row: row[0])
def test_those_that_fly_follow_jsbsim(row, tmp_path):
    name, _, note = row
    record = ["aero/alpha-deg", "velocities/vt-fps", "position/h-sl-ft"]
    (tmp_path / "flight.toml").write_text(
        f'aircraft = "{name}"\ndynamics = "rigid-body"\ntrim = false\nseconds = 3\n'
        f"zero_missing = true\nrecord = {record}\n[start]\n"
        + "".join(f'"{key}" = {value}\n' for key, value in conditions(name).items())
    )
    scenario = load_scenario(tmp_path / "flight.toml")
    found = compare(scenario, 1)
    assert max(found.largest(signal)[1] for signal in record) < 0.005
    if "`start`" not in note:
        assert scenario.aircraft.trim(conditions(name)).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("row", named("Yes, unchecked", "No"), ids=lambda row: row[0])
def test_the_others_fly_on_or_diverge(row):
    name, flies, _ = row
    aircraft = stock.load(name)
    status = jaxsim.simulate(aircraft, aircraft.start(conditions(name)), seconds=10).status
    assert status == (jaxsim.Status.RUNAWAY if flies == "No" else 0)


@pytest.mark.parametrize("row", named("Refused"), ids=lambda row: row[0])
def test_a_refusal_names_its_cause(row):
    name, _, note = row
    with pytest.raises(jaxsim.ModelError, match=note.strip("`") if "`" in note else "FDM_CONFIG"):
        jaxsim.load(name, dynamics="rigid-body")
