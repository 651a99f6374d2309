"""An augmented Lagrangian method with BFGS steps, for programs whose derivatives are rough.

An interior-point step stops at the first inequality that its linear model meets, so rough
derivatives make it crawl. Here only the bounds stop a step. Each other inequality's slack has a
barrier, and is eliminated in closed form, which leaves a smooth penalty. Whenever the augmented
Lagrangian is near its minimum, the multipliers are updated. Then the barrier parameter falls or, if
the constraints' residual fell too slowly, the penalty rises. See Nocedal and Wright, "Numerical
Optimization" (2006), chapter 17.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxsim.optimize.trajectory.nlp.iterate import Optimum, Verdict, cost_size
from jaxsim.optimize.trajectory.nlp.line_search import Primal, fraction_to_boundary
from jaxsim.optimize.trajectory.nlp.newton_system import NewtonSystem
from jaxsim.optimize.trajectory.nlp.nonlinear_program import (
    SMOOTHING,
    Linearization,
    NonlinearProgram,
)
from jaxsim.optimize.trajectory.nlp.quasi_newton import INITIAL_CURVATURE, bfgs_update

_COLD_GAP, _WARM_GAP, _GAP_FACTOR = 0.3, 1e-3, 0.1  # the barrier's bias on the scaled cost
_INITIAL_PENALTY, _MAX_PENALTY = 1e3, 1e11  # a high penalty magnifies the kinks
_TRIALS, _CORRECTIONS = 8, 4  # a line search's lengths, and second-order corrections at each
_MAX_STEP = 1.0


@np.errstate(all="ignore")
def minimize_nonsmooth(
    program: NonlinearProgram,
    z: np.ndarray,
    tolerance: float,
    iterations: np.ndarray,
    is_warm: bool = False,
    progress: Callable[[], None] | None = None,
) -> Optimum:
    """Do what ``minimize`` does, for one member at a time: its probes are already a batch."""
    found = []
    for member in np.arange(z.shape[1])[:, None]:
        solver, count = _MemberSolver(program.take(member), z[:, member], is_warm), 0
        verdict = Verdict.UNFINISHED
        while verdict == Verdict.UNFINISHED and count < max(iterations[member[0]], 1):
            if progress:
                progress()
            verdict, count = solver.iterate(tolerance), count + 1
        found.append(solver.optimum(verdict, count))
    return jax.tree.map(lambda *each: np.concatenate(each, axis=-1), *found)


class _MeritPoint(NamedTuple):
    """A point, with the augmented Lagrangian and its derivative by each constraint."""

    point: Primal
    merit: float
    forces: np.ndarray


class _MemberSolver:
    """The solver of one member.

    ``_multipliers`` are those in the augmented Lagrangian. ``_estimates`` of the optimal ones are
    updated at every step, and include the bounds'.
    """

    def __init__(self, program: NonlinearProgram, z: np.ndarray, is_warm: bool) -> None:
        self._program, self._sparsity = program, program.sparsity
        self._gap, self._penalty = _WARM_GAP if is_warm else _COLD_GAP, _INITIAL_PENALTY
        self._damping, self._residual = 1.0 if is_warm else 10.0, np.inf
        self._hessian = INITIAL_CURVATURE * np.eye(len(z))
        self._previous: tuple[np.ndarray, Linearization] | None = None
        z = program.within_bounds(z, 1e-3 if is_warm else 0.01)
        cost, rows = program.values(z)
        self._multipliers = np.zeros_like(rows[: self._sparsity.general])
        self._point, _, self._estimates = self._evaluated(z, cost, rows)
        self._estimates[: self._sparsity.general] = 0.0
        self._size = np.ones(1)

    def optimum(self, verdict: Verdict, iterations: int) -> Optimum:
        multipliers, first = self._estimates.copy(), self._sparsity.equalities
        multipliers[first:] = np.maximum(multipliers[first:], 1e-12)
        return Optimum(self._point, multipliers, self._size, *np.array([[verdict], [iterations]]))

    @property
    def _smoothing(self) -> float:
        return SMOOTHING * self._gap * self._sparsity.neighbours.shape[1]

    def _evaluated(self, z: np.ndarray, cost: np.ndarray, rows: np.ndarray) -> _MeritPoint:
        first, last, penalty = self._sparsity.equalities, self._sparsity.general, self._penalty
        barrier = self._gap / (len(rows) - first + 1)
        excess, product = rows[:last] + self._multipliers / penalty, barrier / penalty
        # The best slack is the root of a quadratic: it times the remaining excess is `product`.
        larger = (np.sqrt(excess[first:] ** 2 + 4 * product) + abs(excess[first:])) / 2
        slacks = np.where(excess[first:] < 0, larger, product / larger)
        excess[first:], slacks = product / slacks, np.vstack([slacks, -rows[last:]])
        merit = cost[0] + penalty / 2 * (excess**2).sum() - barrier * np.log(slacks).sum()
        merit += self._smoothing * self._sparsity.roughness(z)[0]
        forces = np.vstack([penalty * excess, barrier / -rows[last:]])
        return _MeritPoint(Primal(z, slacks, cost, rows), merit, forces)

    def iterate(self, tolerance: float) -> Verdict:
        """Take one step, and update the multipliers if the merit is near its minimum."""
        program, sparsity, (z, _, cost, rows) = self._program, self._sparsity, self._point
        first, last = sparsity.equalities, sparsity.general
        here = self._evaluated(z, cost, rows)
        # Just after the barrier parameter falls, the estimates still hold an active multiplier.
        active = np.maximum(self._estimates, here.forces)
        active[last:] = self._estimates[last:]
        compliance = np.vstack([np.zeros((first, 1)), here.point.slacks / active[first:]])
        compliance[:last] += 1 / self._penalty
        at = program.linearize(z, self._estimates, weights := 1 / compliance, 1.0)
        gradient = at.gradient() + at.transposed_times(here.forces)
        gradient += self._smoothing * sparsity.roughness_gradient(z)
        gradient *= program.is_free
        if not np.isfinite(here.merit + gradient.sum()):
            return Verdict.NOT_FINITE
        self._size = cost_size(cost, at.gradient(), self._estimates[:first])
        system = self._factored(at, z)
        step = system.solve(-gradient) * program.is_free
        decrement, changes = -(gradient * step).sum(), at.times(step)

        def pulled_back(point: Primal, length: float) -> np.ndarray:
            error = weights * (point.rows - rows - length * changes)
            error[last:] = 0.0
            return point.z - system.solve(at.transposed_times(error)) * program.is_free

        longest = fraction_to_boundary(-rows[last:], -changes[last:], np.ones(1))[0]
        longest = min(longest, _MAX_STEP / abs(step).max())
        fraction, self._point = self._searched(
            here,
            longest * step,
            longest * decrement,
            lambda point, part: pulled_back(point, part * longest),
        )

        estimates = here.forces + weights * changes
        estimates[first:] = np.maximum(estimates[first:], 0.01 * active[first:])
        share = np.where(np.arange(len(rows)) < last, max(fraction * longest, 0.1), 1.0)[:, None]
        self._estimates = self._estimates + share * (estimates - self._estimates)
        damping, is_poor = system.damping[0], fraction < 0.3 or abs(step).max() > _MAX_STEP
        self._damping = 4 * damping + 1e-6 if is_poor else damping / (1 if fraction < 1 else 4)

        residuals = here.point.residuals
        threshold = 0.1 * self._gap + 1e-3 * self._penalty * (residuals**2).sum()
        is_stationary = decrement < threshold
        is_stationary &= damping * abs(step).max() < 10 * np.sqrt(threshold) / len(z)
        if not (is_stationary or (fraction == 0 and damping > 1)):
            return Verdict.UNFINISHED
        residual = abs(residuals).max(initial=0.0)
        if residual < tolerance and self._gap <= tolerance:
            self._point = here.point  # the point that the verdict was reached for
            return Verdict.CONVERGED
        if is_stationary:
            # The residual that the update implies is free of the last step's second-order error.
            residual = abs(estimates[:last] - self._multipliers).max(initial=0.0) / self._penalty
            self._multipliers, self._estimates = estimates[:last], estimates
        return self._tightened(residual, tolerance)

    def _factored(self, at: Linearization, z: np.ndarray) -> NewtonSystem:
        if self._previous:
            origin, old = self._previous
            new, before = (x.gradient() + x.transposed_times(self._estimates) for x in (at, old))
            self._hessian = bfgs_update(self._hessian, (z - origin)[:, 0], (new - before)[:, 0])
        self._previous, damping = (z, at), np.array([max(self._damping, 1e-10)])
        at.add_hessian(self._hessian[:, :, None])
        # Damp the neighbours' differences too, so that a damped step is smooth.
        at.add_smoothing(self._smoothing + damping * (self._sparsity.chain_length / 5) ** 2)
        return NewtonSystem(at, damping, damping)

    def _searched(
        self,
        here: _MeritPoint,
        step: np.ndarray,
        decrement: float,
        pulled_back: Callable[[Primal, float], np.ndarray],
    ) -> tuple[float, Primal]:
        """Return the fraction of the step to take, or zero if none lowers the merit, and its point.

        Second-order corrections pull each trial back to the constraints, which curve away from it.
        """
        program, numbers, origin = self._program, self._program.numbers, here.point.z
        limits = [
            origin + 0.99 * (x / numbers.scales - origin) for x in (numbers.low, numbers.high)
        ]
        for fraction in 0.4 ** np.arange(_TRIALS):
            z, trials = origin + fraction * step, []
            for _ in range(_CORRECTIONS):
                trials.append(trial := self._evaluated(z, *program.values(z)))
                if not here.merit - 0.4 * fraction * decrement < trial.merit < np.inf:
                    break
                z = np.clip(pulled_back(trial.point, fraction), *limits)
            best = min(trials, key=lambda trial: np.nan_to_num(trial.merit, nan=np.inf))
            if best.merit <= here.merit - 1e-4 * fraction * decrement:
                return fraction, best.point
        return 0.0, here.point

    def _tightened(self, residual: float, tolerance: float) -> Verdict:
        """Lower the gap, or else raise the penalty."""
        if residual > max(0.8 * self._residual, tolerance) and self._penalty >= _MAX_PENALTY:
            return Verdict.INFEASIBLE
        if residual > max(0.25 * self._residual, tolerance):
            self._penalty = min(10 * self._penalty, _MAX_PENALTY)
        else:
            self._gap = max(_GAP_FACTOR * self._gap, tolerance)
        self._damping, self._residual = min(self._damping, 1.0), residual
        return Verdict.UNFINISHED
