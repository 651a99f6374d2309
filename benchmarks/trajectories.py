"""Compare jaxsim with CasADi and IPOPT on a batch of waypoint problems.

    python -m benchmarks.trajectories

Each problem is a minimum-time flight to a target in a steady wind, for a level aircraft with bank,
thrust and drag. Both solvers get the same first grid, the same guess, and one core. IPOPT stops
at that grid. This benchmark needs the ``benchmark`` extra.
"""

import math
import subprocess
import sys
import time
from typing import Any

import jax.numpy as jnp
import numpy as np

from benchmarks.cores import use_one_core
from jaxsim.optimize import Problem, Solution, Variable, solve

COUNT, INTERVALS, SUBSTEPS = 256, 20, 2
SPEED, SPEEDS, BANK, THRUST = 50.0, (30.0, 70.0), (-0.7, 0.7), (0.0, 2.0)


def cases() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    distance, bearing = rng.uniform(1500, 5000, COUNT), rng.uniform(-2.5, 2.5, COUNT)
    targets = distance[:, None] * np.stack([np.cos(bearing), np.sin(bearing)], axis=1)
    return targets, rng.uniform(-10, 10, (COUNT, 2))


def rates(xp: Any, v: Any, heading: Any, bank: Any, thrust: Any, wind: Any) -> list[Any]:
    drag = 3e-4 * v**2 + 1000 / (v * xp.cos(bank)) ** 2
    ground = v * xp.cos(heading) + wind[0], v * xp.sin(heading) + wind[1]
    return [*ground, thrust - drag, 9.81 * xp.tan(bank) / v]


def problem(target: Any, wind: Any) -> Problem:
    def dynamics(p: Any) -> dict[str, Any]:
        derivatives = rates(jnp, p["v"], p["heading"], p["bank"], p["thrust"], wind)
        return dict(zip(("x", "y", "v", "heading"), derivatives, strict=True))

    return Problem(
        dynamics,
        duration=Variable((1.0, 500.0), guess=jnp.hypot(*target) / SPEED),
        states={
            "x": Variable(initial=0, final=target[0]),
            "y": Variable(initial=0, final=target[1]),
            "v": Variable(SPEEDS, initial=SPEED),
            "heading": Variable(initial=0, guess=jnp.arctan2(target[1], target[0])),
        },
        controls={"bank": Variable(BANK), "thrust": Variable(THRUST)},
        terminal_cost=lambda p: p["t"],
    )


def with_ipopt(
    targets: np.ndarray, winds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    import casadi

    started = time.process_time()
    nodes, duration = casadi.SX.sym("nodes", 6, INTERVALS + 1), casadi.SX.sym("duration")
    wind, h, defects = casadi.SX.sym("wind", 2), duration / INTERVALS / SUBSTEPS, []
    for k in range(INTERVALS):

        def derivative(x: Any, steps: float, k: int = k) -> Any:
            u = nodes[4:, k] + steps / SUBSTEPS * (nodes[4:, k + 1] - nodes[4:, k])
            return casadi.vertcat(*rates(casadi, x[2], x[3], u[0], u[1], wind))

        x = nodes[:4, k]
        for step in range(SUBSTEPS):
            a = derivative(x, step)
            b = derivative(x + h / 2 * a, step + 0.5)
            c = derivative(x + h / 2 * b, step + 0.5)
            x = x + h / 6 * (a + 2 * b + 2 * c + derivative(x + h * c, step + 1))
        defects.append(x - nodes[:4, k + 1])
    program = {
        "x": casadi.vertcat(casadi.vec(nodes), duration),
        "f": duration,
        "g": casadi.vertcat(*defects),
        "p": wind,
    }
    options = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-7}}
    solver, built = casadi.nlpsol("solver", "ipopt", program, options), time.process_time()
    times, converged = [], []
    for target, own_wind in zip(targets, winds, strict=True):
        free = (-np.inf, np.inf)
        low, high = (
            np.tile(end, (INTERVALS + 1, 1))
            for end in np.transpose([free, free, SPEEDS, free, BANK, THRUST])
        )
        low[0, :4] = high[0, :4] = 0, 0, SPEED, 0
        low[-1, :2] = high[-1, :2] = target
        guess = np.tile([0, 0, SPEED, np.arctan2(*target[::-1]), 0, 1], (INTERVALS + 1, 1))
        guess[:, :2] = np.linspace([0, 0], target, INTERVALS + 1)
        start = np.append(guess, np.hypot(*target) / SPEED)
        solution = solver(
            x0=start, lbx=np.append(low, 1), ubx=np.append(high, 500), lbg=0, ubg=0, p=own_wind
        )
        times.append(float(solution["f"]))
        converged.append(solver.stats()["success"])
    return np.array(times), np.array(converged), built - started, time.process_time() - built


def timed(*batch: np.ndarray, **settings: Any) -> tuple[Solution, float]:
    """Return a solution, and the least CPU time of three calls that find it."""
    seconds = []
    for _ in range(3):
        started = time.process_time()
        solution = solve(problem, *batch, substeps=SUBSTEPS, **settings)
        seconds.append(time.process_time() - started)
    return solution, min(seconds)


def seconds_to_start() -> float:
    """Return the time from starting Python to the batch's first iteration, in a new process."""
    program = (
        "from benchmarks.trajectories import *\n"
        "solve(problem, *cases(), intervals=INTERVALS, substeps=SUBSTEPS,\n"
        "      progress=lambda iteration: print(time.time(), flush=True) or sys.exit())"
    )
    started = time.time()
    return float(subprocess.check_output([sys.executable, "-c", program])) - started


def main() -> None:
    use_one_core()
    times, converged, building, solving = with_ipopt(*cases())
    adapted, seconds = timed(*cases(), intervals=INTERVALS)
    fixed, fixed_seconds = timed(*cases(), intervals=INTERVALS, accuracy=math.inf)
    print("| | Converged | Solves a CPU-second |\n| --- | --- | --- |")
    for name, done, work in [
        ("CasADi with IPOPT", converged, solving),
        ("jaxsim, refining the grid", adapted.converged, seconds),
        ("jaxsim, on IPOPT's grid", fixed.converged, fixed_seconds),
    ]:
        print(
            f"| {name} | {done.sum()} of {COUNT} | {COUNT / work:.0f}, **{solving / work:.1f}×** |"
        )
    ratios = (adapted.duration / times)[adapted.converged & converged]
    same, longer = (abs(ratios - 1) < 1e-3).sum(), (ratios > 1.001).sum()
    shorter = len(ratios) - same - longer
    print(f"\n{same} times agree to 0.1 %; {longer} of ours are longer, and {shorter} shorter.")
    print(f"A new process starts solving in {seconds_to_start():.1f} s.")
    print(f"CasADi builds its solver in {building:.1f} s, once it is imported.")
    few = [x[:8] for x in cases()]
    for name, accuracy in (("refining", None), ("on a fixed grid", math.inf)):
        work = [timed(*few, intervals=count, accuracy=accuracy)[1] for count in (20, 200, 2000)]
        growth = " and ".join(f"{x:.1f}" for x in np.divide(work[1:], work[:-1]))
        print(f"From 20 intervals to 200 and 2,000, {name}, the time grows {growth} times.")


if __name__ == "__main__":
    main()
