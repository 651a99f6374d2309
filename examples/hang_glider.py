"""Finds the longest glide through a thermal for 100 m of height: 1248.03 m with Betts's data."""

import argparse
from pathlib import Path

import jax.numpy as jnp

from jaxsim.optimize import Problem, Variable, solve
from jaxsim.report.paths import plot_path
from jaxsim.report.tables import save_columns

MASS, AREA, DENSITY, GRAVITY = 100.0, 14.0, 1.13, 9.80665
VX, VY = 13.2275675, -1.28750052


def glider(p):
    from_core = (p["x"] / 100 - 2.5) ** 2
    rise = p["vy"] - 2.5 * (1 - from_core) * jnp.exp(-from_core)  # relative to the air
    per_speed = 0.5 * DENSITY * AREA * jnp.sqrt(p["vx"] ** 2 + rise**2) / MASS
    lift, drag = per_speed * p["cl"], per_speed * (0.034 + 0.069662 * p["cl"] ** 2)
    return {
        "x": p["vx"],
        "y": p["vy"],
        "vx": -lift * rise - drag * p["vx"],
        "vy": lift * p["vx"] - drag * rise - GRAVITY,
    }


problem = Problem(
    glider,
    duration=Variable(guess=80.0),
    states={
        "x": Variable((0, None), initial=0, guess=(0, 1000)),
        "y": Variable(initial=1000, final=900),
        "vx": Variable((0, None), initial=VX, final=VX),
        "vy": Variable(initial=VY, final=VY),
    },
    controls={"cl": Variable((0, 1.4))},
    terminal_cost=lambda p: -p["x"],
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("hang_glider.csv"))
    output = parser.parse_args().output
    solution = solve(problem)
    print(solution)
    columns = {name: solution[name] for name in ("t", "x", "y", "vx", "vy", "cl")}
    save_columns(output, columns)
    plot_path(columns, "x", "y", f"Hang glider: {-solution.cost:.2f} m", output.with_suffix(".png"))
    return 0 if solution.converged else 1


if __name__ == "__main__":
    raise SystemExit(main())
