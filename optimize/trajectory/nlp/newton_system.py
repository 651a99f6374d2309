"""The condensed Newton system of an interior-point method, with inertia correction.

With the slacks and the multipliers eliminated, the matrix is H + Jᵀ·W·J. A slight dual
regularisation δ gives each equality the weight 1/δ. The full system then has the inertia of a
minimum exactly when this matrix is positive definite, which a Cholesky factorisation tests.
"""

import numpy as np

from jaxsim.optimize.trajectory.nlp.banded import Blocks
from jaxsim.optimize.trajectory.nlp.nonlinear_program import Linearization, Sparsity

DUAL_REGULARISATION = 1e-8
FIXED = 1e30  # the diagonal term that holds a fixed variable in place
_MAX_DAMPING = 1e20
_DAMPING_GROWTH = 8.0


def regularisation(sparsity: Sparsity, rows: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """Return each constraint's dual regularisation. Bounds have none, so they always hold."""
    return (np.arange(len(rows)) < sparsity.general)[:, None] * np.broadcast_to(size, rows.shape[1])


class NewtonSystem:
    """The factored Newton matrices of a batch.

    Each matrix gets its ``damping`` on the diagonal. If it is not positive definite, it gets at
    least its ``fallback``, and then more until it is. ``self.damping`` is what each one got.
    """

    def __init__(self, at: Linearization, damping: np.ndarray, fallback: np.ndarray) -> None:
        self._matrix, self._scales = at.program.sparsity.matrix, at.program.numbers.scales
        entries = at.entries
        if not np.isfinite(entries.sum()):  # curvature may be infinite where slope is not
            entries = np.nan_to_num(entries, posinf=0.0, neginf=0.0)
        diagonal = at.diagonal + FIXED * ~at.program.is_free
        shares = at.program.numbers.shares
        self.damping, pending = damping.copy(), np.arange(len(damping))

        def attempt(members: np.ndarray | slice) -> tuple[Blocks, np.ndarray]:
            added = diagonal[:, members] + shares[:, members] * self.damping[members]
            return self._matrix.factor(entries[:, members], added / self._scales[:, members] ** 2)

        self._factors, is_definite = attempt(np.s_[:])
        while len(pending := pending[~is_definite & (self.damping[pending] < _MAX_DAMPING)]):
            self.damping[pending] = np.maximum(_DAMPING_GROWTH * self.damping, fallback)[pending]
            factors, is_definite = attempt(pending)
            for whole, part in zip(self._factors, factors, strict=True):
                whole[pending] = part

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self._matrix.solve(self._factors, right / self._scales) / self._scales
