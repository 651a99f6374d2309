"""A batch's gradient, which holds where some of its flights are chaotic.

The exact gradient of a flight in a limit cycle can be vast, and point anywhere. Clipping it would
hide the very flights that are unstable. So each case is flown twice, with its numbers nudged one
way and then the other. The two costs give a second estimate of the same slope, which is rough but
never explodes, and each estimate counts by the inverse of its variance (Parmas et al., 2018).

The second half of a batch repeats the first, with the nudges reversed.
"""

import numpy as np

_LARGEST_SLOPE = 1e12


def rough_slopes(costs: np.ndarray, nudges: np.ndarray, deviation: float) -> np.ndarray:
    """Each pair's estimate, from its two costs alone."""
    up, down = costs.reshape(2, -1, 1)
    return (up - down) * nudges[: len(up)] / (2 * deviation**2)


def blended(slopes: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """The gradient of the mean, from each flight's exact slopes and each pair's rough ones."""
    slopes = np.where(abs(slopes) < _LARGEST_SLOPE, slopes, _LARGEST_SLOPE)
    exact = slopes.reshape(2, *rough.shape).mean(axis=0)
    # Mean squares stand for the variances: they need no large batch to show an outlier.
    doubts = np.square(exact).mean(axis=0), np.square(rough).mean(axis=0)
    share = doubts[0] / np.maximum(sum(doubts), np.finfo(float).tiny)
    return (1 - share) * exact.mean(axis=0) + share * rough.mean(axis=0)
