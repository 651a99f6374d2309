"""Small probabilities, by subset simulation (Au and Beck, 2001).

Each level keeps the worst eighth of its cases, and Markov chains grow them into the next level. The
product of the fractions kept is the probability. The chains move all the normal scores at once, by
conditional sampling with an adaptive spread (Papaioannou et al., 2015), which works in any number
of dimensions.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike
from scipy import special

from jaxsim.montecarlo.dispersions import Dispersions, Sample
from jaxsim.montecarlo.estimates import TAIL, Probability, counted_probability

CASES_PER_LEVEL, CHAIN_LENGTH = 8192, 8
SMALLEST = 1e-8  # no level begins below this probability
_ENOUGH_MISSES = 1 / 24  # of a level's cases; a further level would add as much error as it removes
_ACCEPTANCE = 0.4


@dataclass(frozen=True)
class RareProbability(Probability):
    """A probability that subset simulation has estimated.

    If it found no miss, the estimate is 0, and ``high`` is the bound that it did reach.

    Attributes:
        levels: for each level, the excess that its cases are beyond, and the probability of that.
        misses: a batch of up to 256 cases that miss. They are a fair sample of all that do.
    """

    levels: list[tuple[float, float]]
    misses: Sample


class _Cases(NamedTuple):
    scores: np.ndarray
    keys: np.ndarray
    excess: np.ndarray
    ancestors: np.ndarray  # the case of the first level that each descends from


def rare_probability(
    excess: Callable[[Sample], ArrayLike],
    dispersions: Dispersions,
    *,
    cases: int = CASES_PER_LEVEL,
    noise: Mapping[str, int] = {},
    seed: int | None = None,
) -> RareProbability:
    """Estimate the probability that a case misses a limit, down to 1e-8.

    Each factor of eight costs one more level. The search follows ``excess`` upwards, so it can't
    see a miss that the excess gives no warning of.

    Args:
        excess: a function of a batch of cases, which returns how far each is beyond the limit.
            Above zero is a miss. NaN leaves a case out. Each batch has ``cases / 8`` cases.
        dispersions: the cases' distribution.
        cases: the number of cases in each level. The default gives about ±25 % at 1e-4, and ±45 %
            at 1e-7.
        noise: for each of ``Case.noise_streams()``, how many of its block means to search. Each
            batch then has them as its ``noise``.
        seed: the search's seed. The default is that of the dispersions.

    Returns:
        The probability. Its interval comes from how many of the first level's cases the misses
        descend from (Chan and Lai, 2013), so it allows for the correlation between levels.

    Raises:
        ValueError: if ``cases`` is under 256.

    Example:
        >>> from jaxsim.montecarlo import Dispersions, Normal, rare_probability
        >>> found = rare_probability(lambda s: s["x"] - 4.753, Dispersions({"x": Normal(0, 1)}))
        >>> found.low < 1e-6 < found.high
        True
    """
    if cases < 256:
        raise ValueError(f"a level needs at least 256 cases, found {cases}")
    rng = np.random.default_rng(dispersions.seed if seed is None else seed)
    chains = _Chains(excess, dispersions, cases // CHAIN_LENGTH, noise, rng)
    level, levels, reach = chains.first_level(), list[tuple[float, float]](), 1.0
    counted = int((~np.isnan(level.excess)).sum())
    while True:
        values = np.where(np.isnan(level.excess), -np.inf, level.excess)
        size, threshold = len(values) if levels else counted, _threshold(values, chains.count)
        if (values > 0).sum() >= _ENOUGH_MISSES * size or threshold is None or reach <= SMALLEST:
            break
        kept = np.flatnonzero(values > threshold)
        reach *= len(kept) / size
        levels.append((threshold, reach))
        # Each kept case starts as nearly the same number of chains as possible.
        rows = np.resize(rng.permutation(kept), chains.count)
        level = _Cases(*(x[rows] for x in level))
        level = chains.next_level(level, threshold)
    missed = np.flatnonzero(values > 0)
    if not levels:
        found = counted_probability(len(missed), counted)
    elif len(missed):
        found = _from_ancestry(reach * len(missed) / size, level.ancestors[missed], counted)
    else:
        # Each family counts as one independent case that didn't miss.
        families = counted_probability(0, len(np.unique(level.ancestors)))
        high = _from_ancestry(reach, level.ancestors, counted).high * families.high
        found = Probability(0.0, 0.0, high, counted)
    shown = rng.permutation(missed)[:256]
    misses = chains.sample(level.scores[shown], level.keys[shown])
    return RareProbability(found.estimate, found.low, found.high, chains.flown, levels, misses)


def _threshold(values: np.ndarray, count: int) -> float | None:
    """Return the excess that about ``count`` cases are beyond, or None if all are equal."""
    lower = values[values < values.max()]
    return min(float(np.sort(values)[-count - 1]), float(lower.max())) if len(lower) else None


def _from_ancestry(estimate: float, ancestors: np.ndarray, cases: int) -> Probability:
    """Return an estimate with its interval, from the ancestor of each case that it counts."""
    squares = np.square(np.bincount(ancestors) / len(ancestors))
    variance = max(squares.sum() - 1 / cases, 0.0)  # relative to the estimate's square
    freedom = squares.sum() ** 2 / np.square(squares).sum()  # Satterthwaite's
    factor = math.exp(special.stdtrit(freedom, 1 - TAIL) * math.sqrt(variance))
    return Probability(estimate, estimate / factor, min(estimate * factor, 1.0), cases)


class _Chains:
    """Markov chains that run side by side, and keep the cases' own distribution within a level."""

    def __init__(
        self,
        excess: Callable[[Sample], ArrayLike],
        dispersions: Dispersions,
        count: int,
        noise: Mapping[str, int],
        rng: np.random.Generator,
    ) -> None:
        self._excess, self._dispersions, self._noise = excess, dispersions, noise
        self._edges = np.cumsum([len(dispersions.streams), *noise.values()])
        self.count, self.flown, self._spread = count, 0, 0.7
        self._rng = rng

    def sample(self, scores: np.ndarray, keys: np.ndarray) -> Sample:
        own, *noise = np.split(scores, self._edges[:-1], axis=1)
        noise_by_stream = dict(zip(self._noise, noise, strict=True))
        return replace(self._dispersions.at_scores(own, keys), noise=noise_by_stream)

    def first_level(self) -> _Cases:
        numbers = np.arange(self.count * CHAIN_LENGTH).reshape(CHAIN_LENGTH, -1)
        return _joined([self._evaluated(*self._fresh(), row) for row in numbers])

    def next_level(self, seeds: _Cases, threshold: float) -> _Cases:
        states, widths = [seeds], seeds.scores.std(axis=0).clip(0.05, 1)
        for _ in range(CHAIN_LENGTH - 1):
            old, (scores, keys) = states[-1], self._fresh()
            spread = np.minimum(np.float32(self._spread) * widths, 1)
            scores = np.sqrt(1 - spread**2) * old.scores + spread * scores
            # A key can only be kept or replaced, so it is replaced as seldom as the scores move.
            is_replaced = self._rng.random((self.count, 1)) < self._spread**2
            new = self._evaluated(scores, np.where(is_replaced, keys, old.keys), old.ancestors)
            is_rejected = ~(new.excess > threshold)
            for proposed, previous in zip(new, old, strict=True):
                proposed[is_rejected] = previous[is_rejected]
            states.append(new)
            self._spread = min(self._spread * math.exp(1 - is_rejected.mean() - _ACCEPTANCE), 4)
        return _joined(states)

    def _fresh(self) -> tuple[np.ndarray, np.ndarray]:
        scores = self._rng.standard_normal((self.count, self._edges[-1]), np.float32)
        return scores, self._rng.integers(2**32, size=(self.count, 2), dtype=np.uint32)

    def _evaluated(self, scores: np.ndarray, keys: np.ndarray, ancestors: np.ndarray) -> _Cases:
        self.flown += self.count
        excess = np.array(self._excess(self.sample(scores, keys)), float)
        return _Cases(scores, keys, excess, ancestors)


def _joined(parts: list[_Cases]) -> _Cases:
    return _Cases(*map(np.concatenate, zip(*parts, strict=True)))
