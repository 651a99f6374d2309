"""The derivatives of each flight's results with respect to the parameters.

For a few parameters, central differences are the quicker way: all the flights go in one batch, no
backward kernel is compiled, and they give the curvature too. Their step is wide enough to see the
trend through backlash and thresholds.

For many, the gradients are exact. But that of a flight in a limit cycle can be huge, and point in
any direction. So each case is flown twice, with opposite perturbations of its parameters. The two
results give a zeroth-order estimate of the same gradient, which is noisy but never explodes. Each
estimate is weighted by the inverse of its variance (Parmas et al., 2018).
"""

from collections.abc import Callable

import numpy as np

PERTURBATION = 0.1  # the standard deviation, in the optimiser's coordinates
_MAX_GRADIENT = 1e12


def central_differences(
    results: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    at_x: np.ndarray,
    ends: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return first and second derivatives, by flight, quantity and parameter.

    Args:
        results: gives the quantities of each flight at each of some points, or NaN for a flight
            that fails. The difference is then one-sided.
        x: the point.
        at_x: the results there.
        ends: the lower and the upper value to try for each parameter.
        columns: the indices of the parameters to differentiate by.
    """
    first, second = np.zeros((2, *at_x.shape, len(x)))
    if not len(columns):
        return first, second
    points = np.where(np.eye(len(x), dtype=bool)[columns], ends[:, None], x)
    found = results(points.reshape(-1, len(x))).reshape(2, len(columns), *at_x.shape)
    steps = (ends - x)[:, columns, None, None] * np.isfinite(found + at_x)
    changes = np.where(steps != 0, found - at_x, 0.0)
    with np.errstate(all="ignore"):
        slopes, width = changes / steps, steps[1] - steps[0]
        derivatives = (changes[1] - changes[0]) / width, 2 * (slopes[1] - slopes[0]) / width
    first[..., columns], second[..., columns] = np.moveaxis(np.nan_to_num(derivatives), 1, -1)
    return first, second


def blended(results: np.ndarray, gradients: np.ndarray, perturbations: np.ndarray) -> np.ndarray:
    """Combine the exact and the zeroth-order gradients, by flight, quantity and parameter.

    The second half of the flights repeats the first, with the ``perturbations`` negated.
    """
    up, down = np.nan_to_num(results).reshape(2, len(perturbations), -1, 1)
    sampled = (up - down) * perturbations[:, None] / (2 * PERTURBATION**2)
    gradients = np.where(abs(gradients) < _MAX_GRADIENT, gradients, _MAX_GRADIENT)
    exact = gradients.reshape(2, *sampled.shape).mean(axis=0)
    # Mean squares stand in for the variances, because they reveal an outlier even in a small batch.
    variances = np.square(exact).mean(axis=0), np.square(sampled).mean(axis=0)
    weight = variances[0] / np.maximum(sum(variances), np.finfo(float).tiny)
    return (1 - weight) * exact + weight * sampled
