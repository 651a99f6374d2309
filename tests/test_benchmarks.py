"""The GPU's benchmark is seldom run, so it must not break unseen. Nothing here is timed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import gpu


def test_a_step_that_fails_or_hangs_loses_no_other(capfd):
    programs = {
        "hangs": "import time; print('first figure'); time.sleep(600)",
        "fails": "raise SystemExit(1)",
        "works": "print('last figure')",
    }
    steps = {name: (3, [sys.executable, "-c", text]) for name, text in programs.items()}
    assert gpu.run_steps(steps) == ["hangs", "fails"]
    printed = capfd.readouterr().out
    assert "first figure" in printed and "last figure" in printed
    assert sum(seconds for seconds, _ in gpu.STEPS.values()) < 8 * 60


@pytest.mark.slow
def test_the_gpus_steps_run_fused_with_no_optional_package(tmp_path):
    absent = "import sys; sys.modules.update(jsbsim=None, pydantic=None, gymnasium=None)"
    (tmp_path / "sitecustomize.py").write_text(absent)
    steps = ["agreement", "fused", "tuning", "environment"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", "--rehearse", "--gpu", *steps],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        cwd=Path(__file__).parents[1],
        text=True,
    )
    assert "8 trainer on fused" in printed and printed.count(" passed after ") == len(steps)
