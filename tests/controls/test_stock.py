"""The controls of every aircraft that JSBSim ships, on the inputs that they had in its flights."""

import os
import re
import shutil

import numpy as np
import pytest
from scipy import stats

import jaxsim
from tests import oracle
from tests.controls.recording import record

AIRCRAFT = sorted(p.name for p in (oracle.STOCK / "aircraft").glob("*/") if p.name != "blank")
_BOTH_ENGINES = AIRCRAFT if "JAXSIM_EXAMPLES" in os.environ else ("c172x", "F450", "f16", "p51d")

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    """A copy of JSBSim's data without noise."""
    root = tmp_path_factory.mktemp("quiet")
    for part in ("aircraft", "systems"):
        shutil.copytree(oracle.STOCK / part, root / part)
    for path in root.rglob("*.xml"):
        path.write_bytes(re.sub(rb"(<noise[^>]*>)[^<]*", rb"\g<1>0", path.read_bytes()))
    for folder in (root / "aircraft").glob("*/"):
        shutil.copytree(
            root / "systems", folder / "systems", dirs_exist_ok=True, copy_function=_new
        )
    return root / "aircraft"


def _new(source, target):
    if not os.path.exists(target):
        shutil.copy(source, target)


def replayed(path, flight, engine):
    inputs = flight.inputs | {"fcs/flap-cmd-norm": flight.inputs.get("fcs/flap-cmd-norm", 0.0)}
    return jaxsim.load_controls(path).replay(inputs, list(flight.outputs), engine=engine)


def test_there_are_59():
    assert len(AIRCRAFT) == 59


@pytest.mark.slow_except("c172x")
@pytest.mark.parametrize(
    ("name", "engine"),
    [(name, "scan") for name in AIRCRAFT if name != "mk82"]  # it has no controls
    + [(name, "fused") for name in _BOTH_ENGINES if name != "mk82"],
)
def test_stock_controls_agree_with_jsbsim(name, engine, quiet, float64):
    path = quiet / name / f"{name}.xml"
    flight = record(path, seconds=12, seed=1)
    assert min(map(len, flight.outputs.values())) > 100
    oracle.assert_agree(replayed(path, flight, engine), flight.outputs)


@pytest.mark.parametrize("name", ["c172x", "global5000"])
def test_stock_noise_has_jsbsims_distribution(name, quiet, float64):
    path, sensor = oracle.STOCK / "aircraft" / name / f"{name}.xml", "fcs/attitude/sensor/phi-rad"
    flight = record(path, seconds=20, seed=1)
    flight.outputs = {sensor: flight.outputs[sensor]}
    clean, ours = (replayed(p, flight, "auto")[sensor] for p in (quiet / name / path.name, path))
    assert np.std(ours - clean) > 1e-4
    assert stats.ks_2samp(ours - clean, flight.outputs[sensor] - clean).pvalue > 1e-3
