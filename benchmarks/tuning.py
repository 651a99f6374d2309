"""Race ``jaxsim tune`` against CMA-ES on an ordinary autopilot, and time it on the c172x.

    python -m benchmarks.tuning [--seconds 65] [NAME...]

Every result is scored in JSBSim, which is not timed. CMA-ES minimises the score's own cases with
``jaxsim.simulate``, under a penalty from ``jaxsim.margins``; the tuner never sees those cases.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cma
import jax
import jax.numpy as jnp
import numpy as np

import jaxsim
from benchmarks.processes import checked_cache
from jaxsim.analysis.feedback import loops_of
from jaxsim.scenario import load_scenario
from tests.optimize import cascade
from tests.score import score

C172X = Path(__file__).parents[1] / "examples" / "c172x.toml"
_PENALTY = 10.0  # for a margin that is wholly missing


def cpu_seconds() -> float:
    """Return the CPU time of this process and of those that it has waited for."""
    return sum(os.times()[:4])


def time_tuner(scenario: Path, folder: Path, checked: str) -> float:
    """Return the CPU time of the whole command. Its cache holds only the compiler's check."""
    command = [sys.executable, "-m", "jaxsim", "tune", scenario, "--no-cross-check", "-o", folder]
    cache, before = shutil.copytree(checked, folder.with_name("cache")), cpu_seconds()
    settings = os.environ | {"JAXSIM_CACHE": str(cache)}
    subprocess.run(command, env=settings, capture_output=True, check=True)
    return cpu_seconds() - before


def cma_es(path: Path, budgets: list[float]) -> list[dict[str, float]]:
    """Return the best gains that CMA-ES has found after each of these CPU times."""
    began, scenario = cpu_seconds(), load_scenario(path)
    aircraft, original, name = scenario.aircraft, scenario.params, path.stem
    loops = loops_of(aircraft.model, original)
    each = [(aircraft.trim(start), inputs) for start, inputs in cascade.cases(name)]
    cases = jax.tree.map(lambda *x: np.array(x), *each)

    def gains(logs: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(original, (np.exp(logs) * [*original.values()]).T, strict=True))

    def fly(params: dict, case: tuple) -> jaxsim.Flight:
        return jaxsim.Case(aircraft, case[0], 60.0, params, case[1]).fly(cascade.SIGNALS)

    @jax.jit
    @jax.vmap
    def evaluate(params: dict) -> tuple[jax.Array, jaxsim.State]:
        flights = jax.vmap(fly, (None, 0))(params, cases)
        logs = jnp.stack([flights[signal] for signal in cascade.SIGNALS], axis=1)
        return cascade.soft_goals(name, logs, jnp), flights.final

    search, found = (
        cma.CMAEvolutionStrategy([0.0] * len(original), 0.5, {"seed": 1, "verbose": -9}),
        [],
    )
    for budget in budgets:
        while cpu_seconds() - began < budget:
            points = search.ask()
            costs, finals = evaluate(gains(np.array(points)))
            margins = jaxsim.margins(aircraft, finals, loops).values()
            least = np.fmin.reduce([np.fmin(x.gain / 6, x.phase / 45) for x in margins]).min(axis=1)
            penalised = np.array(costs) + _PENALTY * (1 - least).clip(0)
            search.tell(points, np.nan_to_num(penalised, nan=1e6).tolist())
        found.append({key: float(x) for key, x in gains(np.array(search.result.xbest)).items()})
    return found


def race(name: str, seconds: float, folder: Path, checked: str) -> None:
    scenario, file = cascade.write_problem(name, folder), Path(name, f"{name}.xml")
    taken, aircraft = time_tuner(scenario, folder / "tuned", checked), jaxsim.load(folder / file)
    found = cma_es(scenario, [taken, seconds])
    rival = [cascade.score(aircraft.save(x, folder / f"cma-{i}")) for i, x in enumerate(found)]
    print(
        f"{name}: the first guess scores {cascade.score(folder / file):.2f}; jaxsim tune "
        f"{cascade.score(folder / 'tuned' / file):.2f} in {taken:.0f} CPU-s; CMA-ES {rival[0]:.2f} "
        f"in that time, and {rival[1]:.2f} in {seconds:.0f} CPU-s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["c172x", *cascade.PLANES], metavar="NAME")
    parser.add_argument("--seconds", type=float, default=65.0, help="the CPU time for CMA-ES")
    options = parser.parse_args()
    with checked_cache() as checked, tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            folder = Path(scratch, name)
            if name != "c172x":
                race(name, options.seconds, folder, checked)
                continue
            taken = time_tuner(C172X, folder / "tuned", checked)
            scores = ", ".join(f"{score(folder / 'tuned/c172x', x):.3f}" for x in (1.0, 0.5, 2.0))
            print(f"c172x: as written, halved and doubled, {scores}; {taken:.0f} CPU-s", flush=True)


main()
