"""Print a study's speed against the bare kernel's: ``python -m benchmarks.studies [CASES]``.

The bare kernel flies the same cases from ready trims and inputs. It computes the scenario's cost
and the signals that its goals read, but keeps only their last values.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from benchmarks.workloads import best_rates
from jaxsim.report.study_files import write_cases, write_summary
from jaxsim.scenario import load_scenario
from jaxsim.study import run_study

EXAMPLES = Path(__file__).parents[1] / "examples"
SCENARIOS = ("autoland", "c172x", "gust")
PART = 1024


def bare_rate(path: Path) -> float:
    """Return the bare kernel's flights a CPU-second."""
    scenario = load_scenario(path)
    signals = scenario.judging().meter.signals

    def ready(number: jax.Array) -> object:
        case = scenario.case({}, scenario.sample(number))
        return replace(case, record=signals, every=scenario.frames).as_arrays()

    cases = jax.jit(jax.vmap(ready))(np.arange(PART))
    fly = jax.jit(jax.vmap(lambda case: ((flight := case.fly()).cost, flight.records)))
    return best_rates(lambda: fly(cases), PART)["per_cpu_second"]


def study_times(path: Path, cases: int) -> dict[str, float]:
    """Return a study's flights a CPU-second once it has compiled, without and with its files."""
    marks = {}

    def mark(stage: str, done: int, total: int | None) -> None:
        marks[done] = time.process_time()

    with tempfile.TemporaryDirectory() as folder:
        study = run_study(load_scenario(path), cases, checkpoint=Path(folder, "c"), progress=mark)
        begun = time.process_time()
        write_cases(study, Path(folder, "cases.csv"))
        write_summary(study, Path(folder, "study.json"))
    flying, writing = (marks[cases] - marks[PART]) / (cases - PART), time.process_time() - begun
    return {"flying": 1 / flying, "written": 1 / (flying + writing / cases)}


def whole_command(path: Path, cases: int) -> tuple[float, float]:
    """Return the CPU-seconds and the megabytes of ``jaxsim study``, from starting Python."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxsim", "study", path, "-n", str(cases), "-o", folder]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        (summary,) = Path(folder).glob("*.json")
        assert json.loads(summary.read_text(encoding="utf-8"))["cases"] == cases
    return sum(after[:2]) - sum(before[:2]), after.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main(cases: int = 0) -> None:
    print("| flights a CPU-second | bare kernel | study | with its files |\n" + "| --- " * 4 + "|")
    for name in SCENARIOS:
        bare = bare_rate(path := EXAMPLES / f"{name}.toml")
        cells = (
            f"{x:,.0f}, **{100 * x / bare:.0f} %**" for x in study_times(path, 16 * PART).values()
        )
        print(f"| {name} | {bare:,.0f} | {' | '.join(cells)} |", flush=True)
        if cases:
            seconds, megabytes = whole_command(path, cases)
            share = 100 * cases / seconds / bare
            print(
                f"{cases:,} cases in all: {seconds:.0f} CPU-s, {share:.0f} %, {megabytes:.0f} MB."
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
