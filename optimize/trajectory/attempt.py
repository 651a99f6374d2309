"""The solution of some members of a batch on grids of one size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.trajectory.nlp.interior_point import minimize
from jaxsim.optimize.trajectory.nlp.iterate import Verdict
from jaxsim.optimize.trajectory.nlp.lagrangian import minimize_nonsmooth
from jaxsim.optimize.trajectory.nlp.nonlinear_program import NonlinearProgram, Numbers, members_of
from jaxsim.optimize.trajectory.transcription import Solved, Transcription
from jaxsim.optimize.trajectory.unknowns import Course, Given, bounds_of, first_guess, first_scales

_MAX_STIFFNESS = 6.0  # time constants in an interval, beyond which a cubic strays far from a guess
_LEAST_ITERATIONS = 100


class SolverSettings(NamedTuple):
    intervals: int
    substeps: int
    tolerance: float
    iterations: int
    accuracy: float
    max_intervals: int


class GridAttempt(NamedTuple):
    """Some members, and the grid and the start from which to solve them next.

    Attributes:
        scales: the unknowns' scales, with one node.
        cost_scale: the cost's scale, or None if the start is a guess.
        cost: the cost on the previous grid, or NaN if that gave no trustworthy one.
        iterations: those spent on earlier grids.
        failures: the number of times that the solver has started again from the guess.
        is_inherited: whether the grid is an earlier solution's.
        next_grid: an earlier solution's grid, if that comes next.
    """

    members: np.ndarray
    grid: np.ndarray
    start: Course
    scales: Course
    cost_scale: np.ndarray | None
    cost: np.ndarray
    iterations: np.ndarray
    failures: np.ndarray
    is_inherited: np.ndarray
    next_grid: np.ndarray | None = None


def from_guess(
    method: Transcription, given: Given, members: np.ndarray, grid: np.ndarray
) -> GridAttempt:
    form, given, zeros = method.form, members_of(given, members), np.zeros(len(members), int)
    guess = first_guess(given, grid, [*form.names, *form.parameters], form.has_minimax)
    constants = given.constant_vector
    scales, bounds = first_scales(given, guess), bounds_of(given, guess, form.has_minimax)
    scales = method.scales(guess, scales, bounds, grid, constants)
    if form.has_minimax:
        near = np.clip(guess.nodes + 0.3 * scales.nodes, bounds[0].nodes, bounds[1].nodes)
        peaks = [method.peak(guess._replace(nodes=x), grid, constants) for x in (guess.nodes, near)]
        size = np.fmax(*np.abs(peaks))
        guess.shared[-1], scales.shared[-1] = peaks[0], np.where(size > 0, size, 1.0)
    return GridAttempt(members, grid, guess, scales, None, zeros + np.nan, zeros, zeros, zeros > 0)


def solve_attempt(
    method: Transcription,
    given: Given,
    attempt: GridAttempt,
    is_warm: bool,
    settings: SolverSettings,
    progress: Callable[[], None] | None,
) -> Solved:
    form, grid = method.form, attempt.grid
    # A grid that has no cost to compare with can't be the last, so a rough solution will do.
    is_rough = (
        np.isfinite(settings.accuracy)
        and np.isnan(attempt.cost).all()
        and 2 * (len(grid) - 1) <= settings.max_intervals
    )
    program = _program(
        method, members_of(given, attempt.members), attempt, is_rough and not is_warm
    )
    low, high, scales = program.numbers.low, program.numbers.high, program.numbers.scales
    z = attempt.start.vector / scales
    if attempt.cost_scale is None:
        # Perturb the guess, so that a symmetric one neither zeroes a derivative nor is a saddle.
        offsets = np.random.default_rng(0).uniform(-1, 1, (len(z), 1))
        near = program.within_bounds(z + (0.1 if form.states else 0.01) * offsets, 0.01)
        program, z = program.calibrated(near, None), z + 1e-3 * offsets * (not is_warm)
    else:
        program = program.calibrated(z, attempt.cost_scale)

    tolerance = max(settings.tolerance, 0.1 * settings.accuracy if is_rough else 0.0)
    remaining, is_empty = settings.iterations - attempt.iterations, (low > high).any(axis=0)
    if form.states and np.isfinite(settings.accuracy):  # keep some iterations for another grid
        remaining = np.minimum(remaining, max(settings.iterations // 3, _LEAST_ITERATIONS))
    solver = minimize_nonsmooth if program.sparsity.is_nonsmooth else minimize
    optimum = solver(program, z, tolerance, remaining * ~is_empty, is_warm, progress)
    optimum = optimum._replace(
        verdict=np.where(is_empty, Verdict.INFEASIBLE, optimum.verdict),
        iterations=optimum.iterations + attempt.iterations,
    )
    # Scaling and unscaling would round a value that is on its bound.
    w = np.minimum(np.maximum(optimum.point.z * scales, low), high)
    return Solved(program, optimum, grid, Course.of(w, grid, len(form.names)))


def _program(
    method: Transcription, given: Given, attempt: GridAttempt, is_rough: bool
) -> NonlinearProgram:
    form, grid, start, constants = method.form, attempt.grid, attempt.start, given.constant_vector
    is_straight = np.zeros(grid[1:].shape, bool)
    if is_rough:
        is_straight |= method.stiffness(start, attempt.scales, grid, constants) > _MAX_STIFFNESS
        is_straight |= (attempt.failures > 0) & (attempt.cost_scale is None)
    families, data = method.families(grid, is_straight)

    def at_every_node(nodes: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return Course(np.broadcast_to(nodes, start.nodes.shape), shared).vector

    low, high = (x.vector for x in bounds_of(given, start, form.has_minimax))
    widths = np.gradient(grid, axis=0) * (len(grid) - 1) / form.legs
    shares = at_every_node(widths, np.ones_like(start.shared))
    numbers = Numbers(data, constants, low, high, at_every_node(*attempt.scales), shares, [])
    indices = np.arange(len(low))
    # Single shooting joins every unknown to every other.
    is_border = indices >= (len(low) - form.shared if form.states else 0)
    chains = Course.of(indices, grid, len(form.names)).nodes
    chains = chains[method.smoothed_controls(start, grid, constants)]
    return NonlinearProgram.of(families, numbers, is_border, 2 * len(form.names), chains)
