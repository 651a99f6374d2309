"""A gradient estimate for a batch that stays reliable when some flights are chaotic.

The exact gradient of a flight in a limit cycle can be huge, and point in any direction. Clipping it
would hide exactly the flights that are unstable. So each case is flown twice, with opposite
perturbations of its parameters. The two costs give a zeroth-order estimate of the same gradient,
which is noisy but never explodes. Each estimate is weighted by the inverse of its variance (Parmas
et al., 2018).

The second half of a batch repeats the first, with the perturbations negated.
"""

import numpy as np

_MAX_GRADIENT = 1e12


def zeroth_order_gradients(
    costs: np.ndarray, perturbations: np.ndarray, deviation: float
) -> np.ndarray:
    """Estimate the gradient for each antithetic pair of flights, from its two costs alone."""
    up, down = costs.reshape(2, -1, 1)
    return (up - down) * perturbations[: len(up)] / (2 * deviation**2)


def blend_gradients(gradients: np.ndarray, zeroth_order: np.ndarray) -> np.ndarray:
    """Combine each flight's exact gradient and each pair's estimate into the mean's gradient."""
    gradients = np.where(abs(gradients) < _MAX_GRADIENT, gradients, _MAX_GRADIENT)
    exact = gradients.reshape(2, *zeroth_order.shape).mean(axis=0)
    # Mean squares stand in for the variances, because they reveal an outlier even in a small batch.
    variances = np.square(exact).mean(axis=0), np.square(zeroth_order).mean(axis=0)
    weight = variances[0] / np.maximum(sum(variances), np.finfo(float).tiny)
    return (1 - weight) * exact.mean(axis=0) + weight * zeroth_order.mean(axis=0)
