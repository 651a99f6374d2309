"""Powell's damped BFGS estimate of the Lagrangian's Hessian, for nonsmooth programs."""

import numpy as np

INITIAL_CURVATURE = 0.02
_SHORTEST_STEP = 1e-3  # over a shorter step, the gradient's change is mostly noise


def bfgs_update(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return the estimate after a step, over which the Lagrangian's gradient made this change."""
    if abs(step).max() <= _SHORTEST_STEP:
        return hessian
    # A kink adds false curvature, so scale the matrix down when a step finds less.
    observed = step @ change
    scaled = hessian * np.clip(observed / (step @ hessian @ step), 0.5, 1.0)
    predicted = step @ (expected := scaled @ step)
    if observed < 0.2 * predicted:
        share = 0.8 * predicted / (predicted - observed)
        change = share * change + (1 - share) * expected
    scaled += np.outer(change, change) / (step @ change) - np.outer(expected, expected) / predicted
    return scaled if np.isfinite(scaled).all() else hessian
