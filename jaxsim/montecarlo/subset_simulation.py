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

CHAIN_LENGTH, MAX_MISSES = 8, 256
_ENOUGH_MISSES = 1 / 24  # of a level's cases; a further level would add as much error as it removes
_ACCEPTANCE = 0.4
_TAILS = (1e-10, 1e-2)


@dataclass(frozen=True)
class RareProbability(Probability):
    """A probability that ``rare_probability`` has estimated.

    If no miss was found, the estimate is 0, and ``high`` is the bound that the search did reach.

    Attributes:
        misses: a batch of up to 256 cases that miss. They are a fair sample of all that do.
    """

    misses: Sample


class _Cases(NamedTuple):
    scores: np.ndarray
    keys: np.ndarray
    excess: np.ndarray
    ancestors: np.ndarray  # the case of the first level that each descends from


def subset_probability(chains: "Chains", smallest: float) -> RareProbability:
    """Estimate the probability of a miss. No level begins below the probability ``smallest``."""
    level, levels, reach, rng = chains.first_level(), 0, 1.0, chains.rng
    counted = int((~np.isnan(level.excess)).sum())
    while True:
        values = np.where(np.isnan(level.excess), -np.inf, level.excess)
        size, threshold = len(values) if levels else counted, _threshold(values, chains.count)
        if (values > 0).sum() >= _ENOUGH_MISSES * size or threshold is None or reach <= smallest:
            break
        kept = np.flatnonzero(values > threshold)
        reach *= len(kept) / size
        levels += 1
        # Each kept case starts as nearly the same number of chains as possible.
        rows = np.resize(rng.permutation(kept), chains.count)
        level = _Cases(*(x[rows] for x in level))
        level = chains.next_level(level, threshold)
    missed = np.flatnonzero(values > 0)
    if not levels:
        found = counted_probability(len(missed), counted)
    elif len(missed):
        found = _from_shares(
            reach * len(missed) / size, np.bincount(level.ancestors[missed]), counted
        )
    else:
        # Each family counts as one independent case that didn't miss.
        families = counted_probability(0, len(np.unique(level.ancestors)))
        high = _from_shares(reach, np.bincount(level.ancestors), counted).high * families.high
        found = Probability(0.0, 0.0, high, counted)
    shown = rng.permutation(missed)[:MAX_MISSES]
    misses = chains.sample(level.scores[shown], level.keys[shown])
    return RareProbability(found.estimate, found.low, found.high, chains.flown, misses)


def tail_probability(chains: "Chains") -> RareProbability:
    """Estimate the probability of a miss in which some draw is far in its tail.

    The levels can't find a miss that gives no warning, such as a failure whose drawn time is almost
    always after the flight. So each of these cases has one score moved into a tail, whose
    probability is log-uniform, and is weighted by importance sampling.
    """
    rng, count, rows = chains.rng, chains.draws, np.arange(chains.count)
    (low, high), parts = np.log(_TAILS), []
    for _ in range(CHAIN_LENGTH // 2):
        scores, keys = chains.fresh()
        moved = special.ndtri_exp(rng.uniform(low, high, len(rows))) * rng.choice(
            [-1, 1], len(rows)
        )
        scores[rows, rng.integers(count, size=len(rows))] = moved
        parts.append(chains.evaluated(scores, keys, rows))
    cases = _joined(parts)
    missed = np.flatnonzero(cases.excess > 0)
    tails = special.ndtr(-abs(cases.scores[missed, :count].astype(float)))
    density = ((tails < 1.001 * _TAILS[1]) / tails).sum(axis=1) / (2 * count * (high - low))
    weights, found = 1 / density / len(cases.keys), Probability(0.0, 0.0, 0.0, 0)
    if len(missed):
        found = _from_shares(weights.sum(), weights, len(cases.keys))
        missed = rng.choice(missed, min(len(missed), MAX_MISSES), p=weights / weights.sum())
    misses = chains.sample(cases.scores[missed], cases.keys[missed])
    return RareProbability(found.estimate, found.low, found.high, len(cases.keys), misses)


def _threshold(values: np.ndarray, count: int) -> float | None:
    """Return the excess that about ``count`` cases are beyond, or None if all are equal."""
    lower = values[values < values.max()]
    return min(float(np.sort(values)[-count - 1]), float(lower.max())) if len(lower) else None


def _from_shares(estimate: float, shares: np.ndarray, cases: int) -> Probability:
    """Return an estimate with its interval, from what each of the independent cases adds to it.

    In subset simulation, a case of the first level adds its descendants (Chan and Lai, 2013).
    """
    squares = np.square(shares / shares.sum())
    variance = max(squares.sum() - 1 / cases, 0.0)  # relative to the estimate's square
    freedom = squares.sum() ** 2 / np.square(squares).sum()  # Satterthwaite's
    factor = math.exp(special.stdtrit(freedom, 1 - TAIL) * math.sqrt(variance))
    return Probability(estimate, estimate / factor, min(estimate * factor, 1.0), cases)


class Chains:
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
        self.rng, self.draws = rng, len(dispersions.streams)

    def sample(self, scores: np.ndarray, keys: np.ndarray) -> Sample:
        own, *noise = np.split(scores, self._edges[:-1], axis=1)
        noise_by_stream = dict(zip(self._noise, noise, strict=True))
        return replace(self._dispersions.at_scores(own, keys), noise=noise_by_stream)

    def first_level(self) -> _Cases:
        numbers = np.arange(self.count * CHAIN_LENGTH).reshape(CHAIN_LENGTH, -1)
        return _joined([self.evaluated(*self.fresh(), row) for row in numbers])

    def next_level(self, seeds: _Cases, threshold: float) -> _Cases:
        states, widths = [seeds], seeds.scores.std(axis=0).clip(0.05, 1)
        for _ in range(CHAIN_LENGTH - 1):
            old, (scores, keys) = states[-1], self.fresh()
            spread = np.minimum(np.float32(self._spread) * widths, 1)
            scores = np.sqrt(1 - spread**2) * old.scores + spread * scores
            # A key can only be kept or replaced, so it is replaced as seldom as the scores move.
            is_replaced = self.rng.random((self.count, 1)) < self._spread**2
            new = self.evaluated(scores, np.where(is_replaced, keys, old.keys), old.ancestors)
            is_rejected = ~(new.excess > threshold)
            for proposed, previous in zip(new, old, strict=True):
                proposed[is_rejected] = previous[is_rejected]
            states.append(new)
            self._spread = min(self._spread * math.exp(1 - is_rejected.mean() - _ACCEPTANCE), 4)
        return _joined(states)

    def fresh(self) -> tuple[np.ndarray, np.ndarray]:
        scores = self.rng.standard_normal((self.count, self._edges[-1]), np.float32)
        return scores, self.rng.integers(2**32, size=(self.count, 2), dtype=np.uint32)

    def evaluated(self, scores: np.ndarray, keys: np.ndarray, ancestors: np.ndarray) -> _Cases:
        self.flown += self.count
        excess = np.array(self._excess(self.sample(scores, keys)), float)
        return _Cases(scores, keys, excess, ancestors)


def _joined(parts: list[_Cases]) -> _Cases:
    return _Cases(*map(np.concatenate, zip(*parts, strict=True)))
