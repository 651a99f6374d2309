"""The stage that docs/architecture.md shows how to add, and a stage that takes part in trim."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.airframe.load_stage import LoadStage
from jaxsim.core.stage import Stages, TrimUnknown
from jaxsim.graph.vectors import Load, Vector
from jaxsim.model import stages

LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
PAGE = Path(__file__).parents[2] / "docs/architecture.md"


@pytest.fixture
def trainer_with(monkeypatch):
    """Load the trainer as if one line had added the stage to the list."""

    def load(stage):
        external = stages.ExternalLoadsStage
        monkeypatch.setattr(stages, "ExternalLoadsStage", lambda x: Stages(external(x), stage))
        return jaxsim.load("trainer")

    return load


def test_the_manuals_stage_flies_trims_and_differentiates(trainer_with, engine):
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], names)
    aircraft = trainer_with(names["DragChuteStage"]())
    force, record = "forces/fbx-chute-lbs", ["forces/fbx-chute-lbs", "aero/qbar-psf"]

    def fly(start, area):
        inputs = {"chute/area-sqft": area}
        return jaxsim.simulate(
            aircraft, start, seconds=2.0, inputs=inputs, record=record, engine=engine
        )

    def drag_area(flight):
        return -flight[force] / flight["aero/qbar-psf"]

    clean, open_ = aircraft.trim(LEVEL), aircraft.trim(LEVEL | {"chute/area-sqft": 1.0})
    opening = 1 - (1 - aircraft.dt / 0.5) ** np.arange(1, 241)
    np.testing.assert_allclose(drag_area(fly(clean, 3.0)), 3 * opening, rtol=5e-3)
    np.testing.assert_allclose(drag_area(fly(open_, 1.0)), 1.0, rtol=5e-3)
    assert open_["fcs/throttle-cmd-norm"] > clean["fcs/throttle-cmd-norm"] + 0.01
    gradient = jax.grad(lambda area: drag_area(fly(clean, area))[-1])(3.0)
    assert gradient == pytest.approx(opening[-1], rel=0.01)


class Strut(LoadStage):
    """A spring of 1,000 lbf/ft that trim compresses until it carries its setting."""

    kind = "strut"

    def declare(self, layout):
        layout.declare_settings({"strut/load-lbs": 0.0})
        layout.declare_memory("strut", ["compression"])

    def load(self, frame):
        return Load(Vector(z=-1000.0 * frame["strut compression"]))

    def trim_unknowns(self, is_trimmed):
        return [TrimUnknown("strut", "strut compression", 0, 0.5, 0.1, jaxsim.Status.TRIM_LIFT)]

    def trim_residuals(self, frame):
        return {"strut": frame["strut compression"] - frame["strut/load-lbs"] / 1000.0}


def test_trim_solves_for_a_stages_own_unknown(trainer_with):
    aircraft = trainer_with(Strut())
    start = aircraft.trim(LEVEL | {"strut/load-lbs": 300.0})
    record = ["forces/fbz-strut-lbs", "position/h-sl-ft"]
    flight = jaxsim.simulate(aircraft, start, seconds=5.0, record=record)
    np.testing.assert_allclose(flight["forces/fbz-strut-lbs"], -300.0, rtol=1e-4)
    np.testing.assert_allclose(flight["position/h-sl-ft"], 4000.0, atol=0.1)
    with pytest.raises(jaxsim.TrimError) as failure:
        aircraft.trim(LEVEL | {"strut/load-lbs": 600.0})
    assert failure.value.status == jaxsim.Status.TRIM_LIFT
