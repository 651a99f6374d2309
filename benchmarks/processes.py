"""Helpers that run each workload in its own process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def measure(workload: str, *arguments: Any, cores: int = 1, **settings: str) -> Any:
    """Run a function of ``workloads`` on the CPU; return its result with ``cpu_seconds`` added."""

    def pin() -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    settings |= {"JAX_PLATFORMS": "cpu", "JAXSIM_THREADS": str(cores)}
    command = [sys.executable, "-m", "benchmarks.workloads", workload, json.dumps(arguments)]
    before = sum(os.times()[2:4])
    output = subprocess.check_output(command, env=os.environ | settings, preexec_fn=pin, text=True)
    return json.loads(output.splitlines()[-1]) | {"cpu_seconds": sum(os.times()[2:4]) - before}


@contextmanager
def checked_cache() -> Iterator[str]:
    """Yield a cache folder that holds only the result of the compiler check."""
    with tempfile.TemporaryDirectory() as cache:
        measure("check", JAXSIM_CACHE=cache)
        assert [file.suffix for file in Path(cache).iterdir()] == [".check"]
        yield cache
