"""The jets' examples and an ordinary autopilot, judged by JSBSim on these tests' own cases."""

from pathlib import Path

import numpy as np
import pytest

from tests import oracle
from tests.optimize import cascade

EXAMPLES = Path(__file__).parents[2] / "examples"


def tuned(jaxsim_command, example):
    printed = jaxsim_command("tune", EXAMPLES / example, "--no-cross-check")
    assert "Every hard goal is met" in printed.out


@pytest.mark.slow
def test_the_f16s_schedule_evens_out_its_pull(jaxsim_command):
    tuned(jaxsim_command, "f16-schedule.toml")

    def spread(aircraft):
        pulls = []
        for feet, knots in [(6000, 410), (12_000, 330), (24_000, 270), (22_000, 400)]:
            start = {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "gear/gear-cmd-norm": 0}
            fdm = oracle.trimmed(aircraft, start)
            log = oracle.run(fdm, {"fcs/elevator-cmd-norm": -0.15}, ["accelerations/Nz"], 360)
            pulls.append(log["accelerations/Nz"][180:].mean())
        return np.ptp(pulls), abs(np.array(pulls) - 2).max()

    assert (np.array(spread("tuned/f16")) < 0.85 * np.array(spread("f16"))).all()


@pytest.mark.slow
def test_the_737s_yaw_damper_stills_the_dutch_roll(jaxsim_command):
    tuned(jaxsim_command, "737-yaw-damper.toml")

    def ringing(aircraft, feet, knots):
        fdm = oracle.trimmed(aircraft, {"ic/h-sl-ft": feet, "ic/vc-kts": knots})
        gust = {
            "atmosphere/gust-east-fps": np.interp(np.arange(2400) / 120, [1, 2, 3], [0, -35, 0])
        }
        return oracle.run(fdm, gust, ["aero/beta-deg"])["aero/beta-deg"][480:].std()

    for case in [(8000, 240), (22_000, 290)]:
        assert ringing("tuned/737", *case) < 0.5 * ringing("737", *case)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
@pytest.mark.parametrize(("name", "by_cma_es"), [("J3Cub", 1.73), ("737", 2.16)])
def test_a_cascade_is_tuned_as_well_as_by_cma_es(name, by_cma_es, jaxsim_command):
    scenario = cascade.write_problem(name, Path.cwd())
    assert "Every hard goal is met" in jaxsim_command("tune", scenario, "--no-cross-check").out
    assert cascade.score(Path("tuned", name, f"{name}.xml")) < 1.06 * by_cma_es
