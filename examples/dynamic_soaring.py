"""Finds the minimum wind gradient in which a glider can loop for ever (Zhao, 2004).

The answer is 0.063587 1/s. The units are feet, slugs and seconds. The wind blows along x, and the
heading is measured from y towards x, so y is the point mass's first axis and x its second.
"""

import argparse
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxsim
from jaxsim.optimize import Problem, Variable, solve
from jaxsim.report.paths import plot_path
from jaxsim.report.tables import save_columns

MASS, AREA, DENSITY, GRAVITY = 5.6, 45.09703, 0.002378, 32.2
STEEP, ROUND = np.radians(75), np.linspace(0, 2 * np.pi, 25)
block = jaxsim.PointMass(mass=MASS, units="english")


def pressure_area(p):
    return 0.5 * DENSITY * p["v"] ** 2 * AREA


def glider(p):
    state = block.init(airspeed=p["v"], flight_path=p["gamma"], heading=p["psi"])
    rates = block.rates(
        state,
        lift=pressure_area(p) * p["cl"],
        drag=pressure_area(p) * (0.00873 + 0.045 * p["cl"] ** 2),
        weight=MASS * GRAVITY,
        bank=p["phi"],
        wind=(0.0, p["beta"] * p["h"], 0.0),
        wind_rate=(0.0, p["beta"] * p["v"] * jnp.sin(p["gamma"]), 0.0),
    )
    y, x, down = rates.position
    angles = {"gamma": rates.flight_path, "psi": rates.heading}
    return {"x": x, "y": y, "h": -down, "v": rates.airspeed} | angles


problem = Problem(
    glider,
    duration=Variable((10, 30)),
    states={
        "x": Variable((-1500, 1500), initial=0, final=0, guess=600 * (np.cos(ROUND) - 1)),
        "y": Variable((-1000, 1000), initial=0, final=0, guess=-200 * np.sin(ROUND)),
        "h": Variable((0, 1000), initial=0, final=0, guess=400 * (1 - np.cos(ROUND))),
        "v": Variable((10, 350), periodic=0),
        "gamma": Variable((-STEEP, STEEP), periodic=0),
        "psi": Variable((-3 * STEEP, 3 * STEEP), periodic=2 * np.pi),
    },
    controls={"cl": Variable((0, 1.5)), "phi": Variable((-STEEP, STEEP), guess=0.8)},
    parameters={"beta": Variable((0, None), guess=0.08)},
    path={"load factor": (lambda p: pressure_area(p) * p["cl"] / (MASS * GRAVITY), (-2, 5))},
    terminal_cost=lambda p: p["beta"],
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("dynamic_soaring.csv"))
    output = parser.parse_args().output
    solution = solve(problem)
    print(solution)
    columns = {name: solution[name] for name in ("t", *problem.states, *problem.controls)}
    plot_path(
        columns, "x", "h", f"Dynamic soaring in {solution.cost:.6f} 1/s", output.with_suffix(".png")
    )
    columns["beta"] = np.full_like(solution["t"], solution["beta"])
    save_columns(output, columns)
    return 0 if solution.converged else 1


if __name__ == "__main__":
    raise SystemExit(main())
