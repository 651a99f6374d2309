"""The filter line search of Wächter and Biegler (2006), with one second-order correction.

A trial point is acceptable if it lowers either the infeasibility or the barrier objective, against
the current point and against each earlier one in the filter.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.trajectory.nlp.nonlinear_program import NonlinearProgram, members_of

_FILTER_SIZE = 16
_MAX_TWIST = 0.5  # the most that a step may change the difference between neighbours
_MAX_GROWTH = 100  # of the infeasibility, over the start's
_FRACTION_TO_BOUNDARY = 0.99  # how much of the distance to a bound one step may cover, at first
_MARGIN = 1e-5  # by which a trial must improve on the filter, per unit of infeasibility
_ARMIJO = 1e-4
_NEARLY_FEASIBLE = 1e-4
_TRIALS, _BACKTRACKING = 12, 0.4


class Primal(NamedTuple):
    """The scaled variables and slacks, with the cost and the constraints there."""

    z: np.ndarray
    slacks: np.ndarray
    cost: np.ndarray
    rows: np.ndarray

    @property
    def residuals(self) -> np.ndarray:
        residuals = self.rows.copy()
        residuals[len(residuals) - len(self.slacks) :] += self.slacks
        return residuals


class Step(NamedTuple):
    z: np.ndarray
    slacks: np.ndarray
    multipliers: np.ndarray


class Merit(NamedTuple):
    """What a member minimises.

    Attributes:
        barrier: the barrier parameter.
        elasticity: zero or, while the member restores feasibility, the sum of squared residuals by
            which its objective is divided.
        smoothing: the weight of the differences between neighbouring variables.
    """

    barrier: np.ndarray
    elasticity: np.ndarray
    smoothing: np.ndarray

    def of(self, program: NonlinearProgram, point: Primal) -> np.ndarray:
        """Return the infeasibility and the barrier objective."""
        residuals, cost = point.residuals, point.cost
        infeasibility = abs(residuals).sum(axis=0)
        if (is_restoring := self.elasticity > 0).any():
            squares = (residuals**2).sum(axis=0) / (2 * self.elasticity)
            cost = np.where(is_restoring, squares + 0 * cost, cost)  # a NaN cost still counts
            infeasibility = np.where(is_restoring, 0.0, infeasibility)
        if self.smoothing.any():
            cost = cost + self.smoothing * program.sparsity.roughness(point.z)
        return np.stack([infeasibility, cost - self.barrier * np.log(point.slacks).sum(axis=0)])

    def slope(
        self, point: Primal, multipliers: np.ndarray, gradient: np.ndarray, step: Step
    ) -> np.ndarray:
        """Return the objective's derivative along a Newton step. ``gradient`` is the cost's."""
        slope = (gradient * step.z).sum(axis=0) - self.barrier * (step.slacks / point.slacks).sum(0)
        if (is_restoring := self.elasticity > 0).any():
            residuals = point.residuals
            change = multipliers + step.multipliers - residuals / self.elasticity
            slope += np.where(is_restoring, (residuals * change).sum(axis=0), 0.0)
        return slope


class Accepted(NamedTuple):
    """A line search's result.

    Attributes:
        length: the fraction of ``step`` that was taken, or zero where the search failed.
        rejections: the number of lengths that were tried in vain.
        before: the infeasibility and the objective at the start.
        after: the same at ``point``.
    """

    point: Primal
    step: Step
    length: np.ndarray
    rejections: np.ndarray
    before: np.ndarray
    after: np.ndarray
    filter: np.ndarray


def first_filter(point: Primal) -> np.ndarray:
    """Return a filter, by measure, entry and member. Its first entry caps the infeasibility."""
    filter = np.full((2, _FILTER_SIZE, len(point.cost)), np.inf)
    filter[0, 0] = _MAX_GROWTH * np.maximum(abs(point.residuals).sum(axis=0), 1.0)
    filter[1, 0] = -np.inf
    return filter


def fraction_to_boundary(values: np.ndarray, change: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Return the largest fraction of ``change``, up to 1, that keeps ``values`` positive."""
    reach = np.maximum(_FRACTION_TO_BOUNDARY, 1 - gap)
    return reach / np.maximum(reach, (-change / values).max(axis=0, initial=0.0))


def search_line(
    program: NonlinearProgram,
    merit: Merit,
    point: Primal,
    multipliers: np.ndarray,
    step: Step,
    slope: np.ndarray,
    filter: np.ndarray,
    is_moving: np.ndarray,
    corrected: Callable[[np.ndarray], Step],
) -> Accepted:
    """Backtrack along ``step`` for the moving members. ``slope`` is the barrier objective's.

    ``corrected`` returns the step for other residuals.
    """
    count, members, here = len(slope), np.flatnonzero(is_moving), merit.of(program, point)
    found = Accepted(
        Primal(*map(np.copy, point)),
        Step(*map(np.copy, step)),
        np.zeros(count),
        np.zeros(count),
        here,
        here.copy(),
        filter.copy(),
    )
    gap = merit.barrier * len(point.slacks)

    def attempt(chosen: np.ndarray, step: Step, lengths: np.ndarray, credit: np.ndarray) -> tuple:
        """Keep the acceptable trials. Return which were rejected, and those trials."""
        given = merit, point, multipliers, step, lengths, here, credit * slope, filter
        is_all = len(chosen) == count
        own, base, duals, along, length, old, expected, entries = (
            given if is_all else members_of(given, chosen)
        )
        trial = _moved(program if is_all else program.take(chosen), base, along, length)
        new = own.of(program, trial)
        is_good, is_descent = _is_acceptable(old, new, expected, entries)
        if (is_close := ~is_good & (new[0] < _NEARLY_FEASIBLE) & (own.elasticity == 0)).any():
            # Here a good step may worsen both measures slightly, but it lowers the Lagrangian.
            change = ((duals + along.multipliers) * (trial.residuals - base.residuals)).sum(axis=0)
            is_good |= is_close & (new[1] - old[1] + change < 0)
        kept = np.flatnonzero(is_good)
        targets = *found.point, *found.step, found.length, found.after
        for whole, part in zip(targets, (*trial, *along, length, new), strict=True):
            whole[..., chosen[kept]] = part[..., kept]
        grown = chosen[is_good & ~is_descent]
        found.filter[:, 2:, grown] = filter[:, 1:-1, grown]
        found.filter[:, 1, grown] = here[:, grown] - _MARGIN * here[0, grown]
        return chosen[~is_good], members_of((trial, new[0] >= old[0]), np.flatnonzero(~is_good))

    twist = abs(program.sparsity.differences @ step.z).max(axis=0, initial=0.0)
    lengths = np.minimum(fraction_to_boundary(point.slacks, step.slacks, gap), _MAX_TWIST / twist)
    for number in range(_TRIALS):
        if not len(members):
            break
        members, (trial, is_curved) = attempt(members, step, lengths, lengths)
        found.rejections[members] += 1
        is_curved &= np.isfinite(trial.rows).all(axis=0) & (merit.elasticity[members] == 0)
        if number == 0 and is_curved.any():
            residuals, curved = lengths * point.residuals, members[is_curved]
            residuals[:, curved] += trial.residuals[:, is_curved]
            better = corrected(residuals)
            reach = fraction_to_boundary(point.slacks, better.slacks, gap)
            members = np.union1d(members[~is_curved], attempt(curved, better, reach, lengths)[0])
            found.rejections[np.setdiff1d(curved, members)] = 0
        lengths = _BACKTRACKING * lengths
    return found


def _moved(program: NonlinearProgram, point: Primal, step: Step, length: np.ndarray) -> Primal:
    z = program.within_bounds(point.z + length * step.z)
    cost, rows = program.values(z)
    slacks, room = point.slacks + length * step.slacks, -rows[program.sparsity.equalities :]
    # An inequality that holds with room to spare needs no residual.
    return Primal(z, np.where(room > 0.5 * slacks, room, slacks), cost, rows)


def _is_acceptable(
    old: np.ndarray, new: np.ndarray, expected: np.ndarray, filter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which trials are acceptable, and which had to lower the objective as ``expected``."""
    change = new[1] - old[1] - 1e-14 * abs(old[1])  # rounding is no reason to reject a step
    is_descent = (old[0] <= _NEARLY_FEASIBLE) & (-expected > old[0] ** 1.1)
    improves = (new[0] < (1 - _MARGIN) * old[0]) | (change <= -_MARGIN * old[0])
    is_good = np.where(is_descent, change <= _ARMIJO * expected, improves)
    is_good &= np.isfinite(new).all(axis=0) & (new[:, None] < filter).any(axis=0).all(axis=0)
    return is_good, is_descent
