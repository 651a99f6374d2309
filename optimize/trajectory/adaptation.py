"""The loop that solves a batch on ever finer grids, until each solution stops moving."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.trajectory.attempt import (
    GridAttempt,
    SolverSettings,
    from_guess,
    solve_attempt,
)
from jaxsim.optimize.trajectory.nlp.iterate import Verdict
from jaxsim.optimize.trajectory.nlp.nonlinear_program import members_of
from jaxsim.optimize.trajectory.refinement import (
    control_bends,
    doubled,
    earlier_grids,
    even_grid,
    interval_needs,
    switch_losses,
)
from jaxsim.optimize.trajectory.transcription import Solved, Transcription, linear_at
from jaxsim.optimize.trajectory.unknowns import Given, interpolated

_NUMBERS_AT_ONCE = 3_000_000  # in the elements' matrices; a larger batch is solved in parts
_RETRIES = 2  # on finer grids, in case the grid caused a failure
_PATH_ALLOWANCE = 3.0  # times the accuracy, by which a constraint may be missed between samples
_HALVING_GAIN = 4.0  # halving every interval divides the errors by at least this
_MAX_WARM_ERROR = 0.1  # a solution with a larger error is no more than a guess for the next grid


class Finished(NamedTuple):
    """Some members of the batch, by number, and their results."""

    members: np.ndarray
    solved: Solved


def solve_adaptively(
    method: Transcription,
    given: Given,
    settings: SolverSettings,
    progress: Callable[[], None] | None,
) -> Iterator[Finished]:
    """Yield the members as they finish. A member's result doesn't depend on the others."""
    form, pending = method.form, list(_first_attempts(method, given, settings))
    while pending:
        attempt, is_warm = pending.pop()
        size = len(attempt.grid) * (2 * len(form.names) + form.shared) ** 2
        if len(attempt.members) > max(_NUMBERS_AT_ONCE // size, 1):
            halves = np.array_split(np.arange(len(attempt.members)), 2)
            pending += [(members_of(attempt, half), is_warm) for half in halves]
            continue
        solved = solve_attempt(method, given, attempt, is_warm, settings, progress)
        sequels = list(_sequels(method, given, attempt, solved, settings))
        done = ~np.isin(attempt.members, [x for sequel, _ in sequels for x in sequel.members])
        pending += sequels
        if done.any():
            yield Finished(attempt.members[done], solved.take(np.flatnonzero(done)))


def _first_attempts(
    method: Transcription, given: Given, settings: SolverSettings
) -> Iterator[tuple[GridAttempt, bool]]:
    """Yield each first attempt, and whether it is warm.

    An earlier solution's grid is tested against every second node of it, so it need not grow.
    """
    members = np.arange(given.leg_shares.shape[1])
    for own, grid in earlier_grids(given.earlier, settings.intervals, settings.max_intervals):
        members = np.setdiff1d(members, own)
        if np.isinf(settings.accuracy):
            yield from_guess(method, given, own, grid), True
        else:
            yield from_guess(method, given, own, grid[::2])._replace(next_grid=grid), True
    if len(members):
        grid = even_grid(settings.intervals, method.form.legs, len(members))
        yield from_guess(method, given, members, grid), given.earlier is not None


def _sequels(
    method: Transcription,
    given: Given,
    attempt: GridAttempt,
    solved: Solved,
    settings: SolverSettings,
) -> Iterator[tuple[GridAttempt, bool]]:
    """Yield the next attempts, and mark as ``INACCURATE`` the solutions that are still moving."""
    form, intervals = method.form, 2 * (len(solved.grid) - 1)
    verdict, iterations = solved.optimum.verdict, solved.optimum.iterations
    has_iterations = iterations < settings.iterations
    has_room = has_iterations & (intervals <= settings.max_intervals)
    is_solved = verdict == Verdict.CONVERGED
    # A member that did well on the previous grid goes on from where it is.
    is_slow = (verdict == Verdict.UNFINISHED) & np.isfinite(attempt.cost)

    def anew(chosen: np.ndarray, given: Given, count: int) -> GridAttempt:
        grid = even_grid(count, form.legs, len(chosen))
        fresh = from_guess(method, given, attempt.members[chosen], grid)
        return fresh._replace(iterations=iterations[chosen], failures=attempt.failures[chosen])

    is_moving = np.zeros_like(is_solved)
    if (is_solved | is_slow).any() and np.isfinite(settings.accuracy):
        is_moving, finer = _refined(method, attempt, solved, settings.accuracy)
        is_moving = is_solved & is_moving | is_slow
        verdict[is_solved & is_moving] = Verdict.INACCURATE
        # An inherited grid that no longer serves is dropped, or it would grow with every solve.
        is_stale = is_moving & attempt.is_inherited & has_iterations & bool(form.states)
        if is_stale.any():
            yield anew(np.flatnonzero(is_stale), given, settings.intervals), True
        for is_warm in (True, False):
            chosen = is_moving & ~is_stale & has_room & (np.isfinite(finer.cost) == is_warm)
            if chosen.any():
                yield members_of(finer, np.flatnonzero(chosen)), is_warm
    # An aircraft's grid doesn't integrate anything, so it causes no failure. A poor start may.
    has_earlier = given.earlier is not None
    may_retry = attempt.failures < (_RETRIES if form.states else has_earlier)
    may_retry &= np.where(has_earlier & (attempt.failures == 0), has_iterations, has_room)
    for is_first in (True, False):
        chosen = ~is_solved & ~is_moving & may_retry
        chosen &= (has_earlier & (attempt.failures == 0)) == is_first
        if chosen.any() and (is_first or np.isfinite(settings.accuracy)):
            count = settings.intervals if is_first else intervals
            retry = anew(np.flatnonzero(chosen), given._replace(earlier=None), count)
            yield retry._replace(failures=retry.failures + 1), False


def _refined(
    method: Transcription, attempt: GridAttempt, solved: Solved, accuracy: float
) -> tuple[np.ndarray, GridAttempt]:
    """Return whose solution is still moving, and every member's attempt on a finer grid."""
    form, (program, optimum, grid, course) = method.form, solved
    errors, cost = method.errors(solved), optimum.point.cost * program.cost_scale
    losses = switch_losses(solved, len(form.states))
    error = np.max(
        [
            errors.states.sum(axis=1).max(axis=0),
            errors.constraints.max(axis=0) / _PATH_ALLOWANCE,
            losses.sum(axis=0) * bool(form.states),
        ],
        axis=0,
    )
    change = abs(cost - attempt.cost) / (optimum.cost_size * program.cost_scale)

    if attempt.next_grid is None:
        bends = control_bends(grid, (course.nodes / attempt.scales.nodes)[len(form.states) :])
        # Halving every interval is the surest test, and it gives nearby problems the same grid.
        is_halved = np.isnan(attempt.cost) & (error < _HALVING_GAIN * accuracy) | (not form.states)
        needs = np.where(is_halved, 1.0, interval_needs(errors, losses, bends, grid))
        finer = linear_at(grid, positions := doubled(needs, form.legs))
    else:
        numbers = np.broadcast_to(np.arange(len(grid))[:, None], grid.shape)
        positions = interpolated(finer := attempt.next_grid, grid, numbers)
    is_near, reached = error < _MAX_WARM_ERROR, np.ptp(course.nodes, axis=1, keepdims=True) / 2
    nodes = np.where(
        is_near, method.nodes_at(solved, positions), linear_at(course.nodes, positions)
    )
    scales = np.maximum(attempt.scales.nodes, np.where(is_near, reached, 0.0))
    return ~(np.maximum(error, change) <= accuracy), attempt._replace(
        grid=finer,
        start=course._replace(nodes=nodes),
        scales=attempt.scales._replace(nodes=scales),
        cost_scale=program.cost_scale * optimum.cost_size.clip(max=np.where(is_near, np.inf, 1.0)),
        cost=np.where(is_near & (optimum.verdict == Verdict.CONVERGED), cost, np.nan),
        iterations=optimum.iterations,
        next_grid=None,
        is_inherited=np.full(len(cost), attempt.next_grid is not None),
    )
