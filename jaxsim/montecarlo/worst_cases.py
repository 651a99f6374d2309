"""The search for the worst case within the dispersions' bounds, by projected gradient ascent.

The gradient comes from central differences. They need no new compilation, and are wide enough to
see the trend through backlash and through the whole frames in which events fire.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxsim.montecarlo.dispersions import Dispersions, Sample
from jaxsim.montecarlo.distributions import Choice, Distribution

MAX_SCORE = 3.0  # where a distribution has no bound
_DIFFERENCE = 0.02  # like the steps, as a fraction of each value's range
_STEPS = np.geomspace(1 / 512, 1, 10)
_MAX_ITERATIONS = 16


def worst_cases(
    function: Callable[[Sample], ArrayLike],
    dispersions: Dispersions,
    starts: Sample,
    columns: ArrayLike = 0,
) -> tuple[Sample, np.ndarray]:
    """Move each of several cases to where a result is largest nearby.

    Each continuous value moves within its own bounds, whatever its correlations. Where it has none,
    it moves to three standard deviations or that percentile, or as far as its start. Choices, rows
    of tables and the key stay as they are.

    Args:
        function: a function of a batch of cases, which returns a result for each, or a row of
            results. A case whose result is NaN is avoided.
        dispersions: the cases' distribution.
        starts: a batch of cases to start from, such as the worst of a random batch.
        columns: which of a row's results each start maximises.

    Returns:
        The cases that the starts have moved to, and their results.

    Example:
        >>> from jaxsim.montecarlo import Dispersions, Uniform, worst_cases
        >>> box = Dispersions({"a": Uniform(0, 2), "b": Uniform(0, 2)})
        >>> found, _ = worst_cases(lambda s: s["a"] - (s["b"] - 0.5) ** 2, box, box.cases([0]))
        >>> float(found["a"][0]), round(float(found["b"][0]), 2)
        (2.0, 0.5)
    """
    moving = {n: x for n, x in dispersions.distributions.items() if not isinstance(x, Choice)}
    count = len(starts.key)
    x = np.array([starts[name] for name in moving], float).reshape(-1, count).T[:, None]
    low, high = np.reshape(list(map(_bounds, moving.values())), (-1, 2)).T
    ranges, low, high = high - low, np.minimum(low, x), np.maximum(high, x)

    def cases_at(points: np.ndarray) -> Sample:
        repeated = jax.tree.map(lambda leaf: np.repeat(leaf, points.shape[1], axis=0), starts)
        values = {n: points[..., i].ravel().astype(starts[n].dtype) for i, n in enumerate(moving)}
        return replace(repeated, values=repeated.values | values)

    def evaluate(points: np.ndarray) -> np.ndarray:
        """Take a row of points for each start, and return a row of results for each."""
        rows = np.array(function(cases_at(points)), float).reshape(*points.shape[:2], -1)
        own = rows[np.arange(count), :, np.broadcast_to(np.asarray(columns), count)]
        return np.where(np.isnan(own), -np.inf, own)

    best, offsets = evaluate(x)[:, 0], np.diag(_DIFFERENCE * ranges)
    for _ in range(_MAX_ITERATIONS if moving else 0):
        probes = (x + np.concatenate([offsets, -offsets])).clip(low, high)
        probed = evaluate(probes)
        with np.errstate(invalid="ignore"):
            slope = np.nan_to_num(np.subtract(*np.split(probed, 2, axis=1)), posinf=0, neginf=0)
        slope = slope[:, None] * np.where(slope[:, None] > 0, x < high, x > low)
        # The signs alone reach a corner in one step, however the slopes differ in size.
        directions = slope / (abs(slope).max(axis=2, keepdims=True) + 1e-300), np.sign(slope)
        moves = np.concatenate([_STEPS[:, None] * ranges * each for each in directions], axis=1)
        trials = (x + moves).clip(low, high)
        points, results = np.hstack([probes, trials]), np.hstack([probed, evaluate(trials)])
        if not (is_better := results.max(axis=1) > best).any():
            break
        chosen = points[np.arange(count), results.argmax(axis=1)]
        x[is_better, 0], best = chosen[is_better], np.maximum(best, results.max(axis=1))
    return cases_at(x), best


def _bounds(distribution: Distribution) -> tuple[float, float]:
    low, high = distribution.support
    if np.isinf(low):
        low = float(distribution.at_score(-MAX_SCORE))
    return low, float(distribution.at_score(MAX_SCORE)) if np.isinf(high) else high
