"""The primal-dual Newton step of a barrier problem."""

from dataclasses import dataclass

import numpy as np

from jaxsim.optimize.trajectory.nlp.iterate import Iterate
from jaxsim.optimize.trajectory.nlp.line_search import Step, fraction_to_boundary
from jaxsim.optimize.trajectory.nlp.newton_system import NewtonSystem
from jaxsim.optimize.trajectory.nlp.nonlinear_program import Linearization

_CORRECTORS = 2
_FULL_STEP = 0.95
_HEAVY_DAMPING = 0.01


@dataclass
class NewtonEquations:
    """The linearised optimality conditions, with their factored matrix.

    Attributes:
        weights: the constraints' weights in the matrix.
        dual: the Lagrangian's gradient.
        elastic: the residuals to aim for, which are zero outside the restoration phase.
    """

    state: Iterate
    at: Linearization
    system: NewtonSystem
    weights: np.ndarray
    dual: np.ndarray
    elastic: np.ndarray

    def __post_init__(self) -> None:
        self._first, latest = self.at.program.sparsity.equalities, self.state.latest
        self._slacks, self._duals = latest.point.slacks, latest.multipliers[self._first :]
        self._centring = self.state.barrier / self._duals - self._slacks

    def step(self) -> Step:
        """Return the Newton step, with Mehrotra's correction where that makes it longer."""
        residuals, plain = self.state.latest.point.residuals, self._centring
        reach = self._reach(step := self.step_for(residuals))
        for _ in range(_CORRECTORS):
            if not (is_cut := reach < _FULL_STEP).any():
                break
            kept, product = self._centring, step.slacks * step.multipliers[self._first :]
            self._centring = plain - reach * product / self._duals
            further = self._reach(corrected := self.step_for(residuals))
            is_better = is_cut & (further > reach)
            step = Step(*(np.where(is_better, *pair) for pair in zip(corrected, step, strict=True)))
            self._centring = np.where(is_better, self._centring, kept)
            reach = np.where(is_better, further, reach)
        return step

    def step_for(self, residuals: np.ndarray) -> Step:
        """Return the step that would remove these residuals of the constraints."""
        shifted = residuals - self.elastic
        shifted[self._first :] += self._centring
        z = self._solved(-self.dual - self.at.transposed_times(self.weights * shifted))
        change = self.weights * (self.at.times(z) + shifted)
        return Step(z, self._centring - self._slacks / self._duals * change[self._first :], change)

    def damping_force(self, step: Step) -> np.ndarray:
        shares = self.at.program.numbers.shares
        return (self.state.damping.local + self.system.damping * shares) * step.z

    def multipliers_after(self, step: Step, length: np.ndarray, slacks: np.ndarray) -> np.ndarray:
        """Return the multipliers after a part of a step, which has reached these slacks."""
        first, state, change = self._first, self.state, step.multipliers
        free, bounded = change[:first], change[first:]
        if (is_heavy := (self.system.damping > _HEAVY_DAMPING) & ~state.is_restoring).any():
            # Multipliers that balanced the damping would raise the curvature, and so the damping.
            excess = self.weights * self.at.times(self._solved(self.damping_force(step)))
            free = free + is_heavy * excess[:first]
        duals = self._duals + fraction_to_boundary(self._duals, bounded, state.gap) * bounded
        central, old = state.barrier / slacks, state.latest.multipliers
        new = np.vstack([old[:first] + length * free, duals.clip(1e-10 * central, 1e10 * central)])
        return np.where(length > 0, new, old)

    def _solved(self, right: np.ndarray) -> np.ndarray:
        return self.system.solve(right) * self.at.program.is_free

    def _reach(self, step: Step) -> np.ndarray:
        return np.minimum(
            fraction_to_boundary(self._slacks, step.slacks, self.state.gap),
            fraction_to_boundary(self._duals, step.multipliers[self._first :], self.state.gap),
        )
