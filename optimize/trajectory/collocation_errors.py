"""Estimates of how far a collocation's solution is from a true flight of its controls."""

import numpy as np

from jaxsim.optimize.trajectory.cubic_path import CubicPath, cubic, cubic_slope, simpson
from jaxsim.optimize.trajectory.transcription import REFINEMENT, Solved, even_positions, linear_at

_RK4_STAGES = ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6))  # the time and the weight
_GAUSS_POINTS = 0.5 + np.array([-1, 1]) / 12**0.5  # a cubic's slope is furthest off at these


def state_sizes(solved: Solved, count: int) -> np.ndarray:
    """Return the range of each state, against which its error is judged."""
    scales, states = solved.program.numbers.scales[:count], solved.course.nodes[:count]
    return np.fmax(np.ptp(states, axis=1), 1e-4 * scales)[:, None]


def local_errors(path: CubicPath, solved: Solved) -> np.ndarray:
    """Return each interval's error in each state, and then in the running cost.

    The reference is finer steps of RK4 from the interval's start. Those diverge on a stiff
    interval, so the cubic's own residual caps each error.
    """
    nodes, count = solved.course.nodes, len(path.form.states)
    times, _, *shared = path.points(solved.grid, solved.course, solved.program.numbers.constants)
    seconds, controls = np.diff(times, axis=1), nodes[count:]

    def slope(states: np.ndarray, fraction: float) -> np.ndarray:
        between = (1 - fraction) * controls[:, :-1] + fraction * controls[:, 1:]
        point = times[:, :-1] + fraction * seconds, np.vstack([states, between])
        return seconds * path.rates(*point, *shared)[0]

    ends = nodes[:count, :-1], nodes[:count, 1:]
    first, last = slope(ends[0], 0.0), slope(ends[1], 1.0)
    slopes = first[:-1], last[:-1]
    middle, *inner = (slope(cubic(ends, slopes, x), x) for x in (0.5, *_GAUSS_POINTS))
    cost_error = (inner[0][-1] + inner[1][-1]) / 2 - simpson(first, middle, last)[-1]
    pairs = zip(_GAUSS_POINTS, inner, strict=True)
    residuals = np.sum([abs(cubic_slope(ends, slopes, x) - rate[:-1]) for x, rate in pairs], axis=0)

    states, rate = ends[0], first
    for step in range(REFINEMENT):
        start = states
        for offset, weight in _RK4_STAGES:
            rate = slope(start + offset / REFINEMENT * rate[:-1], (step + offset) / REFINEMENT)
            states = states + weight / REFINEMENT * rate[:-1]
    sizes = state_sizes(solved, count)
    cap = 2 * sizes * np.nan_to_num(residuals / sizes, nan=1.0).max(axis=0)
    return np.vstack([np.fmax(np.fmin(states - ends[1], cap), -cap), cost_error[None]])


def drifts(path: CubicPath, solved: Solved) -> np.ndarray:
    """Return each state's error at each node: the local errors, carried through the dynamics."""
    count, names = len(path.form.states), len(path.form.names)
    zeros = np.zeros_like(solved.optimum.multipliers)
    defects = solved.program.linearize(solved.optimum.point.z, zeros, zeros, 0.0).jacobians[0]
    defects = np.moveaxis(defects[:count], (0, 1), (2, 3))
    by_start, by_end = defects[..., :count], defects[..., names : names + count].copy()
    by_end[~(abs(np.linalg.det(by_end)) > 0)] = np.eye(count)  # only where the solver failed
    transitions = np.linalg.solve(by_end, -by_start)
    errors = np.moveaxis(local_errors(path, solved)[:-1], 0, 2)
    found = [np.zeros_like(errors[0])]
    for transition, error in zip(np.nan_to_num(transitions), errors, strict=True):
        found.append(np.einsum("bij,bj->bi", transition, found[-1]) + error)
    return np.moveaxis(np.array(found), 2, 0)


def fine_constraints(
    path: CubicPath, solved: Solved, samples: int, drift: np.ndarray | None = None
) -> np.ndarray:
    """Return the path constraints at this many samples an interval, with the states moved."""
    positions = even_positions(solved.grid, samples * (len(solved.grid) - 1))
    if not path.form.functions[1].rows:
        return np.zeros((0, len(positions), solved.grid.shape[1]))
    course = solved.course._replace(nodes=path.nodes_at(solved, positions))
    if drift is not None:
        course.nodes[: len(drift)] += linear_at(drift, positions)
    places, constants = linear_at(solved.grid, positions), solved.program.numbers.constants
    return path.constraints(*path.points(places, course, constants))[0]
