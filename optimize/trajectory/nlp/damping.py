"""The terms added to the Newton matrix's diagonal where the quadratic model has proved poor."""

from typing import NamedTuple

import numpy as np

COLD_DAMPING = 0.01
LEAST_DAMPING = 1e-11


class Damping(NamedTuple):
    """A uniform damping, as in a trust region, and one for each variable.

    A kink, as in a table or in ``abs``, has curvature that no Hessian shows. It appears as an
    unpredicted change of the gradient, in only the variables that crossed it. Damping those alone
    lets them settle on the kink while the others move on.

    Attributes:
        uniform: the damping of every variable.
        fallback: the uniform damping to try if the matrix is not positive definite.
        local: each variable's own damping.
        step: the previous step.
        predicted: the Lagrangian's gradient that the model predicted after that step.
    """

    uniform: np.ndarray
    fallback: np.ndarray
    local: np.ndarray
    step: np.ndarray
    predicted: np.ndarray

    @classmethod
    def at(cls, z: np.ndarray, is_warm: bool) -> "Damping":
        ones, zeros = np.ones(z.shape[1]), np.zeros_like(z)
        uniform = LEAST_DAMPING if is_warm else COLD_DAMPING
        return cls(uniform * ones, 1e-6 * ones, zeros, zeros, zeros)

    def learned(self, gradient: np.ndarray) -> "Damping":
        """Raise each variable's damping to the curvature that the previous step met."""
        squares = self.step**2
        found = (gradient - self.predicted) * self.step / (squares + 1e-2 * squares.mean(axis=0))
        return self._replace(local=np.fmax(self.local / 2, np.nan_to_num(found, posinf=0.0)))

    def adapted(self, used: np.ndarray, rejections: np.ndarray) -> "Damping":
        """Adapt to a step with the ``used`` damping, of which this many trials were rejected."""
        raised = np.maximum(used, 1e-8) * np.minimum(2.0**rejections, 100)
        uniform = np.select(
            [rejections == 0, rejections == 1], [self.uniform / 4, self.uniform], raised
        )
        fallback = np.where(used > self.uniform, used / 3, self.fallback)
        return self._replace(uniform=uniform.clip(LEAST_DAMPING, 1e10), fallback=fallback)

    def reset(self, members: np.ndarray, uniform: float) -> "Damping":
        return self._replace(uniform=np.where(members, uniform, self.uniform))
