"""Every stock script that JSBSim finishes, and that needs no rotor or gas cell."""

import re
from pathlib import Path

import pytest

from tests.scripts import stock_scripts

TABLE = (Path(__file__).parents[2] / "docs/scripts.md").read_text("utf-8")
VERDICTS = dict(re.findall(r"^\| (\S+) \|.*\| (yes|no)\b[^|]*\|$", TABLE, re.MULTILINE))


def test_the_manual_lists_every_script():
    assert VERDICTS.keys() == stock_scripts.SCRIPTS.keys()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
@pytest.mark.parametrize("name", [name for name, verdict in VERDICTS.items() if verdict == "yes"])
def test_a_stock_script_follows_jsbsim(name, tmp_path):
    script = stock_scripts.load(name)
    ours, theirs = script.run([stock_scripts.ALTITUDE]), stock_scripts.in_jsbsim(script, tmp_path)
    parity = stock_scripts.parity(name, script, ours, theirs)
    assert parity.follows, parity
