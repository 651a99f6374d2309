"""The stock jets' examples, judged by JSBSim alone on cases of these tests' own."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests import oracle

EXAMPLES = Path(__file__).parents[2] / "examples"


def tuned(jaxsim_command, example, steps):
    text = re.sub(r"steps = \d+", f"steps = {steps}", (EXAMPLES / example).read_text())
    Path("run.toml").write_text(text)
    assert "Every hard goal is met" in jaxsim_command("tune", "run.toml", "--no-cross-check").out


@pytest.mark.slow
def test_the_f16s_schedule_evens_out_its_pull(jaxsim_command):
    tuned(jaxsim_command, "f16-schedule.toml", 60)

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
    tuned(jaxsim_command, "737-yaw-damper.toml", 10)

    def ringing(aircraft, feet, knots):
        fdm = oracle.trimmed(aircraft, {"ic/h-sl-ft": feet, "ic/vc-kts": knots})
        gust = {
            "atmosphere/gust-east-fps": np.interp(np.arange(2400) / 120, [1, 2, 3], [0, -35, 0])
        }
        return oracle.run(fdm, gust, ["aero/beta-deg"])["aero/beta-deg"][480:].std()

    for case in [(8000, 240), (22_000, 290)]:
        assert ringing("tuned/737", *case) < 0.5 * ringing("737", *case)
