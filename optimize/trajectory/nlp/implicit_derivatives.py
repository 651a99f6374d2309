"""The derivatives of a program's solution, by the implicit function theorem.

The optimality conditions hold at every nearby solution, so their derivative is a linear system for
the solution's, with the solver's own Newton matrix (Fiacco, 1976).
"""

import numpy as np

from jaxsim.optimize.trajectory.nlp.iterate import Optimum
from jaxsim.optimize.trajectory.nlp.newton_system import (
    DUAL_REGULARISATION,
    FIXED,
    NewtonSystem,
    regularisation,
)
from jaxsim.optimize.trajectory.nlp.nonlinear_program import Linearization, NonlinearProgram

_REFINEMENTS = 3  # each removes more of the dual regularisation's bias
_DAMPING = 1e-11  # picks one derivative where the solution is not unique
_DIFFERENCE_STEP = 0.02


class Sensitivity:
    """The derivatives at an optimum, in any direction of the constants and the bounds."""

    @np.errstate(all="ignore")
    def __init__(self, program: NonlinearProgram, optimum: Optimum) -> None:
        self._program, self._optimum = program, optimum
        self._weights = optimum.weights(program)
        self._at = at = program.linearize(optimum.point.z, optimum.multipliers, self._weights, 1.0)
        if program.sparsity.is_nonsmooth:
            at.add_hessian(self._differenced_hessian())
        damping = np.full(len(optimum.verdict), _DAMPING)
        self._system = NewtonSystem(at, damping, damping)

    @np.errstate(all="ignore")
    def along(self, constants: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives of the variables and the cost, in their own units.

        ``constants`` and ``limits`` are the changes in the constants and in both bounds.
        """
        program, at, weights = self._program, self._at, self._weights
        sparsity, scales, y = program.sparsity, program.numbers.scales, self._optimum.multipliers
        values, gradients = [], []
        for (family, arguments, sizes), own in zip(
            program.families_at(self._optimum.point.z), sparsity.split(y, 1.0), strict=True
        ):
            given = arguments, scales[family.indices], own / sizes, constants[:, None]
            if constants.any():
                value, gradient = family.element.tangents(*given)
            else:
                value, gradient = np.zeros_like(sizes), np.zeros_like(arguments.variables)
            values.append(value / sizes)
            gradients.append(gradient)
        limits = limits / scales
        cost, rows = sparsity.joined(
            values, -program.signs * limits[sparsity.sides, sparsity.bounded]
        )
        pinned = limits.mean(axis=0) * ~program.is_free
        forcing = FIXED * pinned - scales * sparsity.summed(gradients, 0 * program.signs)

        change, bias = np.zeros_like(y), regularisation(sparsity, y, DUAL_REGULARISATION)
        for _ in range(_REFINEMENTS):
            shifted = rows + bias * change
            step = self._system.solve(forcing - at.transposed_times(weights * shifted))
            change = weights * (at.times(step) + shifted)
        # By the envelope theorem, the cost's derivative needs only the multipliers.
        cost += (y * rows).sum(axis=0) + (self._lagrangian_gradient(at) * pinned).sum(axis=0)
        return step * scales, cost * program.cost_scale

    def _lagrangian_gradient(self, at: Linearization) -> np.ndarray:
        return at.gradient() + at.transposed_times(self._optimum.multipliers)

    def _differenced_hessian(self) -> np.ndarray:
        program, (z, *_), y = self._program, self._optimum.point, self._optimum.multipliers

        def gradient(offset: np.ndarray) -> np.ndarray:
            return self._lagrangian_gradient(program.linearize(z + offset[:, None], y, 0 * y, 1.0))

        steps = _DIFFERENCE_STEP * np.eye(len(z))
        hessian = np.stack([gradient(step) - gradient(-step) for step in steps])
        return (hessian + hessian.swapaxes(0, 1)) / (4 * _DIFFERENCE_STEP)
