"""Plot the c172x's score in JSBSim against CPU time, for ``jaxsim tune`` and SciPy's Nelder-Mead.

    python -m benchmarks.tuning [--seconds 400] [--plot FILE]

The score is the mean of ``tests.score`` with the gains as written, halved and doubled. Nelder-Mead
minimises that score directly, while jaxsim never sees it. Scoring jaxsim's results is not timed.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import jaxsim
from tests.score import score

SCENARIO = Path(__file__).parents[1] / "examples" / "c172x.toml"
AIRCRAFT = jaxsim.load("c172x")
STOCK = AIRCRAFT.params("fcs/altitude-hold-pid/*", "fcs/heading-pi-controller/*")

# This program runs the command. At each checkpoint it records the best gains and the CPU time,
# including that of compilers.
_INSTRUMENTED = """
import atexit, json, os, sys
from jaxsim.cli import main
from jaxsim.optimize.tuning.checkpoint import Checkpoint
notes, write = [], Checkpoint.write
def note(self, run):
    notes.append((sum(os.times()[:4]), run.best))
    write(self, run)
Checkpoint.write = note
atexit.register(lambda: print(json.dumps([notes, sum(os.times()[:4])])))
main(sys.argv[1:])
"""

Curve = list[tuple[float, float]]


def mean_score(gains: dict[str, float]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        saved = AIRCRAFT.save(gains, folder)
        return float(np.mean([score(saved, factor) for factor in (1.0, 0.5, 2.0)]))


def ours() -> Curve:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-c",
            _INSTRUMENTED,
            "tune",
            SCENARIO,
            "--no-cross-check",
            "-o",
            folder,
        ]
        cold = os.environ | {"JAXSIM_CACHE": folder}
        printed = subprocess.check_output(command, env=cold, stderr=subprocess.DEVNULL, text=True)
        notes, total = json.loads(printed.splitlines()[-1])
        notes.append((total, jaxsim.load(Path(folder, "c172x")).params(*STOCK)))
    return [(seconds, mean_score(gains)) for seconds, gains in notes]


def nelder_mead(budget: float) -> Curve:
    start, curve = time.process_time(), []

    def objective(logs: np.ndarray) -> float:
        if time.process_time() - start > budget:
            raise TimeoutError
        value = mean_score(dict(zip(STOCK, np.exp(logs) * list(STOCK.values()), strict=True)))
        curve.append((time.process_time() - start, min([value, *(best for _, best in curve)])))
        return value

    simplex = np.vstack([np.zeros(len(STOCK)), np.eye(len(STOCK))])  # each gain times e
    with contextlib.suppress(TimeoutError):
        minimize(objective, simplex[0], method="Nelder-Mead", options={"initial_simplex": simplex})
    return curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=400.0, help="Nelder-Mead's CPU time")
    parser.add_argument("--plot", type=Path, default=Path("tuning-race.png"))
    options = parser.parse_args()
    curves = {"jaxsim tune": ours(), "Nelder-Mead on JSBSim": nelder_mead(options.seconds)}
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes, stock = figure.subplots(), mean_score(STOCK)
    for (label, curve), colour in zip(curves.items(), ("#1f6fb2", "#d1603d"), strict=True):
        print(f"{label}: {curve[-1][1]:.4f} after {curve[-1][0]:.0f} CPU-seconds")
        axes.step(*zip((0, stock), *curve, strict=True), where="post", color=colour, label=label)
        axes.plot(*curve[-1], "o", color=colour)
    axes.set(xlabel="CPU-seconds, compiling included", ylabel="score in JSBSim", ylim=(0, None))
    axes.set_title("Tuning the c172x's autopilot: lower is better")
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(options.plot, dpi=100)


main()
