"""Measure a GPU within eight minutes: ``python -m benchmarks --gpu``.

The most important steps come first. Each is a process with a time limit, and prints each figure as
it is measured, so a failure loses nothing else. A step's unused time goes to the next.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

_STEP_COMMAND = (sys.executable, "-m", "benchmarks.gpu_steps")
_TESTS = (sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "8")
_TARGETS = "tests/backends/test_targets.py"
# Each step's time limit in seconds, and its command. Only the tests need optional packages.
STEPS: dict[str, tuple[float, Sequence[str]]] = {
    "agreement": (70, (*_STEP_COMMAND, "agreement")),
    "fused": (45, (*_STEP_COMMAND, "fused")),
    "scan": (50, (*_STEP_COMMAND, "scan")),
    "gradients": (60, (*_STEP_COMMAND, "gradients")),
    "tuning": (70, (*_STEP_COMMAND, "tuning")),
    "environment": (25, (*_STEP_COMMAND, "environment")),
    "gpu-tests": (75, (*_TESTS, "-m", "gpu", "tests/backends")),
    "cpu-tests": (75, (*_TESTS, "-m", "not gpu", _TARGETS, "tests/backends/test_check.py")),
}


def run_steps(steps: Mapping[str, tuple[float, Sequence[str]]], **settings: str) -> list[str]:
    """Run the steps, and return the names of those that failed or ran out of time."""
    failed, deadline = [], time.monotonic()
    for name, (seconds, command) in steps.items():
        print(f"\n## {name}\n", flush=True)
        started, deadline = time.monotonic(), deadline + seconds
        environment = os.environ | {"PYTHONUNBUFFERED": "1"} | settings
        root = Path(__file__).parents[1]
        with subprocess.Popen(command, env=environment, cwd=root, start_new_session=True) as step:
            try:
                outcome = "failed" if step.wait(deadline - started) else "passed"
            except subprocess.TimeoutExpired:
                outcome = "ran out of time"
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(step.pid, signal.SIGKILL)  # also ends its compilers and workers
        print(f"\nThe step {name} {outcome} after {time.monotonic() - started:.0f} s.", flush=True)
        failed += [name] * (outcome != "passed")
    return failed


def main(names: Sequence[str], is_rehearsal: bool) -> None:
    """Run the named steps, or all of them. The steps that run share the whole eight minutes."""
    gpu_check = "import jax, sys; sys.exit(jax.default_backend() != 'gpu')"
    if not is_rehearsal and subprocess.run([sys.executable, "-c", gpu_check]).returncode:
        sys.exit("JAX sees no GPU; install the cuda extra, or try the steps with --rehearse")
    chosen = {name: STEPS[name] for name in names or STEPS}
    stretch = sum(s for s, _ in STEPS.values()) / sum(s for s, _ in chosen.values())
    chosen = {name: (stretch * seconds, command) for name, (seconds, command) in chosen.items()}
    if not find_spec("jsbsim"):
        print("There is no jsbsim package, so the trainer flies in the c172x's place.")
    if failed := run_steps(chosen, JAXSIM_REHEARSAL="1" * is_rehearsal):
        sys.exit(f"\nThese steps did not pass: {', '.join(failed)}. Run one again with --gpu STEP.")
