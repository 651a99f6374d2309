"""The solver's state, and its first value for a cold or a warm start."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.trajectory.nlp.damping import Damping
from jaxsim.optimize.trajectory.nlp.line_search import Primal, first_filter
from jaxsim.optimize.trajectory.nlp.newton_system import (
    DUAL_REGULARISATION,
    NewtonSystem,
    regularisation,
)
from jaxsim.optimize.trajectory.nlp.nonlinear_program import NonlinearProgram

_COLD_GAP, WARM_GAP = 1.0, 1e-4  # as fractions of the cost's size
_COLD_MARGIN, _WARM_MARGIN = 0.01, 1e-3  # how far a start is moved off its limits
_ACTIVE_SLACK = 0.01  # at a warm start, a constraint this near its limit may have a multiplier


class Verdict(IntEnum):
    """The reason that ``solve`` stopped.

    Attributes:
        CONVERGED: the path is locally optimal and meets the constraints, and a finer grid no longer
            changes its cost or its constraints.
        INFEASIBLE: no path near this one meets the constraints.
        UNFINISHED: the solver reached its iteration limit.
        NOT_FINITE: the guess gives NaN or infinity, or an aircraft that stops.
        INACCURATE: the solver converged, but the finest grid allowed is still too coarse.
    """

    CONVERGED = 0
    INFEASIBLE = 1
    UNFINISHED = 2
    NOT_FINITE = 3
    INACCURATE = 4


class Optimum(NamedTuple):
    """Where the solver stopped, in the program's scaled units.

    Attributes:
        point: the variables, with the slacks, the cost and the constraints.
        multipliers: the constraints' multipliers.
        cost_size: the size against which a change in the cost is judged.
        verdict: a ``Verdict``, as an integer.
        iterations: the number of steps taken.
    """

    point: Primal
    multipliers: np.ndarray
    cost_size: np.ndarray
    verdict: np.ndarray
    iterations: np.ndarray

    def weights(self, program: NonlinearProgram, elasticity: np.ndarray | float = 0) -> np.ndarray:
        """Return each constraint's weight in the Newton matrix."""
        first, size = program.sparsity.equalities, np.maximum(elasticity, DUAL_REGULARISATION)
        compliance = regularisation(program.sparsity, self.multipliers, size)
        compliance[first:] += self.point.slacks / self.multipliers[first:]
        return 1 / compliance


class Restoration(NamedTuple):
    """The phase that minimises the constraints' squared residuals.

    Attributes:
        elasticity: the sum of those squares when the phase began, or zero outside the phase.
        target: the infeasibility that ends the phase.
        gap: the duality gap to return to.
    """

    elasticity: np.ndarray
    target: np.ndarray
    gap: np.ndarray


class Iterate(NamedTuple):
    """The solver's state.

    Attributes:
        latest: the result, were the solver to stop here.
        gap: the duality gap, which is the barrier parameter times the number of inequalities.
        filter: the pairs of infeasibility and objective that a trial point must improve on.
        idle: the number of poor steps since the last that made progress.
        gradient_range: the least and the greatest gradient of the Lagrangian over those steps.
    """

    latest: Optimum
    gap: np.ndarray
    filter: np.ndarray
    idle: np.ndarray
    gradient_range: np.ndarray
    damping: Damping
    restoration: Restoration

    @property
    def barrier(self) -> np.ndarray:
        return self.gap / max(len(self.latest.point.slacks), 1)

    @property
    def is_restoring(self) -> np.ndarray:
        return self.restoration.elasticity > 0

    def restarted(self, members: np.ndarray, gap: np.ndarray) -> "Iterate":
        """Begin a new barrier problem with this gap, for the marked members."""
        filter = self.filter.copy()
        filter[:, 1:, members] = np.inf
        return self._replace(
            gap=np.where(members, gap, self.gap),
            filter=filter,
            idle=self.idle * ~members,
            damping=self.damping._replace(step=self.damping.step * ~members),
        )


def cost_size(cost: np.ndarray, gradient: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Return the cost's magnitude, unless an offset puts that far from its variation."""
    variation = abs(gradient).sum(axis=0) + abs(multipliers).max(axis=0, initial=0.0)
    return np.clip(abs(cost), np.maximum(0.03 * variation, 1e-6), np.maximum(variation, 1.0))


def first_iterate(program: NonlinearProgram, z: np.ndarray, is_warm: bool) -> Iterate:
    first, zeros = program.sparsity.equalities, np.zeros(z.shape[1])
    bounds = program.sparsity.general - first  # the first bound among the inequalities
    z = program.within_bounds(z, 0.0 if is_warm else _COLD_MARGIN)
    cost, rows = program.values(z)
    count, size = max(len(rows) - first, 1), zeros + 1
    multipliers, gap, least = np.zeros_like(rows), zeros + _COLD_GAP, np.array(_COLD_MARGIN)
    if is_warm:
        multipliers, gradient = _least_squares_multipliers(program, z, rows)
        gap = WARM_GAP * (size := cost_size(cost, gradient, multipliers[:first]))
        # Move off each limit to where the barrier would balance its multiplier.
        least = 1 / np.maximum(multipliers[first:] * count / gap, 1 / _WARM_MARGIN)
        cost, rows = program.values(z := program.off_bounds(z, least[bounds:]))
    slacks = np.maximum(-rows[first:], least)
    slacks[bounds:] = np.maximum(-rows[first + bounds :], 1e-16)
    multipliers[first:] = np.maximum(multipliers[first:], gap / count / slacks)
    point, counts = Primal(z, slacks, cost, rows), np.zeros(len(zeros), int)
    return Iterate(
        Optimum(point, multipliers, size, counts + Verdict.UNFINISHED, counts),
        gap,
        first_filter(point),
        idle=counts,
        gradient_range=np.zeros((2, *z.shape)),
        damping=Damping.at(z, is_warm),
        restoration=Restoration(zeros, zeros, zeros),
    )


def _least_squares_multipliers(
    program: NonlinearProgram, z: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the multipliers that best fit optimality at ``z``, and the cost's gradient."""
    first, ones = program.sparsity.equalities, np.ones(z.shape[1])
    compliance = np.full_like(rows, DUAL_REGULARISATION)
    compliance[first:] += (rows[first:].clip(max=0.0) / _ACTIVE_SLACK) ** 2
    at = program.linearize(z, np.zeros_like(rows), 1 / compliance, 0.0)
    gradient = at.gradient()
    return at.times(NewtonSystem(at, ones, ones).solve(-gradient)) / compliance, gradient
