"""Finds an F-4's quickest climb to 65,600 ft and Mach 1 (Bryson, Desai and Hoffman, 1969).

The units are feet, slugs and seconds. Over a round Earth, with natural splines through the tables,
the climb takes 321.01 s. The tables are as in PSOPT's example of this problem.
"""

import argparse
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from scipy.interpolate import CubicSpline

from jaxsim.airframe.atmosphere import standard_air
from jaxsim.optimize import Problem, Variable, solve
from jaxsim.report.paths import plot_path
from jaxsim.report.tables import save_columns

AREA, IMPULSE, G0, RADIUS, MU = 530.0, 1600.0, 32.174, 20_902_900.0, 1.4076539e16
# fmt: off
MACH =  [0,     0.4,   0.8,   0.9,   1.0,   1.2,   1.4,   1.6,   1.8]
SLOPE = [3.44,  3.44,  3.44,  3.58,  4.44,  3.44,  3.01,  2.86,  2.44]
DRAG =  [0.013, 0.013, 0.013, 0.014, 0.031, 0.041, 0.039, 0.036, 0.035]
ETA =   [0.54,  0.54,  0.54,  0.75,  0.79,  0.78,  0.89,  0.93,  0.93]
HEIGHTS = 1000 * np.array([0, 5, 10, 15, 20, 25, 30, 40, 50, 70])
THRUST = 1000 * np.array([  # a row for each 0.2 of Mach
    [24.2, 24.0, 20.3, 17.3, 14.5, 12.2, 10.2,  5.7,  3.4, 0.1],
    [28.0, 24.6, 21.1, 18.1, 15.2, 12.8, 10.7,  6.5,  3.9, 0.2],
    [28.3, 25.2, 21.9, 18.7, 15.9, 13.4, 11.2,  7.3,  4.4, 0.4],
    [30.8, 27.2, 23.8, 20.5, 17.3, 14.7, 12.3,  8.1,  4.9, 0.8],
    [34.5, 30.3, 26.6, 23.2, 19.8, 16.8, 14.1,  9.4,  5.6, 1.1],
    [37.9, 34.3, 30.4, 26.8, 23.3, 19.8, 16.8, 11.2,  6.8, 1.4],
    [36.1, 38.0, 34.9, 31.3, 27.3, 23.6, 20.1, 13.4,  8.3, 1.7],
    [34.3, 36.6, 38.5, 36.1, 31.6, 28.1, 24.2, 16.2, 10.0, 2.2],
    [32.5, 35.2, 42.1, 38.7, 35.7, 32.0, 28.1, 19.3, 11.9, 2.9],
    [30.7, 33.8, 45.7, 41.3, 39.8, 34.6, 31.1, 21.7, 13.3, 3.1],
])
# fmt: on


def natural_spline(keys, values, x):
    """Evaluate at ``x`` the natural cubic spline through ``values``, along their first axis."""
    pieces = CubicSpline(keys, values, bc_type="natural").c
    piece = (x >= np.array(keys[1:-1])).sum()
    a, b, c, d = jnp.asarray(pieces)[:, piece]
    beyond = x - jnp.asarray(keys, float)[piece]
    return ((a * beyond + b) * beyond + c) * beyond + d


def fighter(p):
    h, v, gamma, m, alpha = (p[name] for name in ("h", "v", "gamma", "m", "alpha"))
    air = standard_air(h, 0.0)
    mach, pressure_area = v / air.sound_speed, 0.5 * air.density * v**2 * AREA
    slope, least_drag, eta = natural_spline(MACH, np.transpose([SLOPE, DRAG, ETA]), mach)
    by_height = natural_spline(np.linspace(0, 1.8, 10), THRUST, mach)
    thrust = (by_height * natural_spline(HEIGHTS, np.eye(10), h)).sum()
    lift, drag = (
        pressure_area * slope * alpha,
        pressure_area * (least_drag + eta * slope * alpha**2),
    )
    gravity, curvature = MU / (RADIUS + h) ** 2, 1 / (RADIUS + h)
    bending = (thrust * jnp.sin(alpha) + lift) / (m * v)
    return {
        "h": v * jnp.sin(gamma),
        "v": (thrust * jnp.cos(alpha) - drag) / m - gravity * jnp.sin(gamma),
        "gamma": bending + (curvature * v - gravity / v) * jnp.cos(gamma),
        "m": -thrust / (G0 * IMPULSE),
    }


problem = Problem(
    fighter,
    duration=Variable((200, 500)),
    states={
        "h": Variable((0, 69_000), initial=0, final=65_600),
        "v": Variable((1, 2000), initial=424.26, final=968.148),
        "gamma": Variable(tuple(np.radians([-89, 89])), initial=0, final=0),
        "m": Variable((None, 45_000 / G0), initial=42_000 / G0),
    },
    controls={"alpha": Variable(tuple(np.radians([-20, 20])))},
    terminal_cost=lambda p: p["t"],
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("time_to_climb.csv"))
    output = parser.parse_args().output
    solution = solve(problem)
    print(solution)
    columns = {name: solution[name] for name in ("t", *problem.states, "alpha")}
    save_columns(output, columns)
    plot_path(
        columns, "v", "h", f"Time to climb: {solution.cost:.2f} s", output.with_suffix(".png")
    )
    return 0 if solution.converged else 1


if __name__ == "__main__":
    raise SystemExit(main())
