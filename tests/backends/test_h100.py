"""Tests of the code that XLA and nvcc generate for an H100.

`.ci/run` shows how to install the plugin that they need.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PLUGIN = Path(sys.prefix, "h100")
BATCH_SIZE = 4096
BLOCK_SIZE = 85  # steps between two checkpoints, in a minute's flight

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="needs XLA's CUDA plugin, and nvcc")


@pytest.fixture
def compiled(tmp_path):
    def run(job, *arguments):
        settings = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": PLUGIN, "JAXSIM_CACHE": tmp_path}
        printed = subprocess.check_output(
            [sys.executable, "-m", "tests.backends.h100", job, json.dumps(arguments)],
            env=os.environ | settings | {"XLA_FLAGS": ""},
            cwd=Path(__file__).parents[2],
        )
        return json.loads(printed.splitlines()[-1])

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "registers", "spills", "carry"),
    [("c172x", 176, (0, 200), 66), ("f16", 255, (32, 900), 90)],
)
def test_a_flight_is_one_launch_on_each_of_four_gpus(compiled, name, registers, spills, carry):
    flight, gradient = compiled("flights", name, "auto", 4)
    for stats, calls in ((flight, 1), (gradient, 2)):
        assert (stats["calls"], stats["launches_in_loops"]) == (calls, [])
        assert (stats["syncs"], stats["gathers"], stats["reductions"]) == (0, 0, calls - 1)
    (forward,), (_, backward) = flight["kernels"], gradient["kernels"]
    assert forward["registers"] <= registers
    assert forward["spills"] <= spills[0] and backward["spills"] <= spills[1]
    # Each GPU holds its own aircraft's state and, for a gradient, their checkpoints and tape.
    state = 4 * carry * BATCH_SIZE / 4
    assert flight["scratch"] < 2 * state
    assert BLOCK_SIZE * state < gradient["scratch"] < 2 * BLOCK_SIZE * state


@pytest.mark.slow
def test_float64_kernels_build(compiled):
    assert [stats["calls"] for stats in compiled("flights", "trainer", "fused", 1, True)] == [1, 2]


@pytest.mark.slow
def test_scan_launches_few_kernels_a_frame_and_never_waits_for_the_host(compiled):
    flight, gradient = compiled("flights", "c172x", "scan")
    assert max(flight["launches_in_loops"]) <= 30 and max(gradient["launches_in_loops"]) <= 140
    assert flight["syncs"] == gradient["syncs"] == 0


@pytest.mark.slow
def test_batched_trims_stay_on_their_gpus(compiled):
    stats = compiled("trims")
    assert (stats["calls"], stats["gathers"]) == (2, 0)


@pytest.mark.slow
def test_a_large_kernel_keeps_nothing_on_the_stack(compiled):
    stats = compiled("large", "fused")
    assert (stats["calls"], stats["syncs"]) == (2, 0)
    assert max(kernel["stack"] for kernel in stats["kernels"]) <= 64


@pytest.mark.slow
def test_a_large_step_on_scan_never_waits_for_the_host(compiled):
    stats = compiled("large", "scan")
    assert stats["syncs"] == 0 and max(stats["launches_in_loops"]) <= 6
