"""``rare_probability``: subset simulation, for each combination of unlikely choices in turn."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from jax.typing import ArrayLike

from jaxsim.montecarlo.dispersions import Dispersions, Sample
from jaxsim.montecarlo.distributions import Choice
from jaxsim.montecarlo.parts import joined, take
from jaxsim.montecarlo.subset_simulation import (
    CHAIN_LENGTH,
    MAX_MISSES,
    Chains,
    RareProbability,
    subset_probability,
    tail_probability,
)

CASES_PER_LEVEL = 8192
_SMALLEST = 1e-8  # no level begins below this probability
_UNLIKELY = 0.01  # a level holds too few cases of a choice that is rarer than this
_MAX_STRATA = 16
_NEGLIGIBLE = 0.02  # of the estimate; strata that hold less than this aren't searched


def rare_probability(
    excess: Callable[[Sample], ArrayLike],
    dispersions: Dispersions,
    *,
    cases: int = CASES_PER_LEVEL,
    noise: Mapping[str, int] = {},
    seed: int | None = None,
) -> RareProbability:
    """Estimate the probability that a case misses a limit, down to 1e-8.

    Each factor of eight costs one more level. The search follows ``excess`` upwards. For misses
    that give no warning, it also tries each draw's far tails. Each weighted choice that is rarer
    than 1 % gets a search of its own.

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
        The probability. Its interval allows for the correlation between levels, and its upper end
        includes any choices that were too unlikely to search.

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
    found, weights, unsearched = list[RareProbability](), list[float](), 1.0
    for weight, stratum in _strata(dispersions):
        total = np.dot(weights, [each.estimate for each in found])
        if found and (len(found) == _MAX_STRATA or unsearched < max(_NEGLIGIBLE * total, 1e-10)):
            break
        chains = Chains(excess, stratum, cases // CHAIN_LENGTH, noise, rng)
        own = subset_probability(chains, _SMALLEST / weight)
        found.append(own if found or not chains.draws else _checked(own, tail_probability(chains)))
        weights.append(weight)
        unsearched -= weight
    estimates, lows, highs = np.array([(x.estimate, x.low, x.high) for x in found]).T * weights
    estimate = float(estimates.sum())
    counts = rng.multinomial(MAX_MISSES, estimates / estimate) if estimate else [0] * len(found)
    return RareProbability(
        estimate,
        max(estimate - math.hypot(*(estimates - lows)), 0.0),
        min(estimate + math.hypot(*(highs - estimates)) + max(unsearched, 0.0), 1.0),
        sum(each.cases for each in found),
        joined([take(each.misses, np.s_[:n]) for each, n in zip(found, counts, strict=True)]),
    )


def _checked(levels: RareProbability, tails: RareProbability) -> RareProbability:
    """Return the levels' estimate, unless the tails hold misses that it doesn't allow for."""
    is_blind = tails.estimate and (not levels.estimate or tails.low > levels.high)
    found = replace(tails, high=min(tails.high + levels.high, 1.0)) if is_blind else levels
    return replace(found, cases=levels.cases + tails.cases)


def _strata(dispersions: Dispersions) -> Iterator[tuple[float, Dispersions]]:
    """Yield each combination of the choices' parts with its probability, the likeliest first."""
    alone = (group[0] for group in dispersions.groups if len(group) == 1)
    choices = {n: x for n in alone if isinstance(x := dispersions.distributions[n], Choice)}
    parts = {name: split for name, x in choices.items() if len(split := _parts(x)) > 1}

    def entry(indices: tuple[int, ...]) -> tuple[float, tuple[int, ...]]:
        return -math.prod(x[i][0] for x, i in zip(parts.values(), indices, strict=True)), indices

    pending = [entry((0,) * len(parts))]
    seen = {pending[0][1]}
    while pending:
        weight, indices = heapq.heappop(pending)
        chosen = {name: x[i][1] for (name, x), i in zip(parts.items(), indices, strict=True)}
        distributions = {**dispersions.distributions, **chosen}
        yield -weight, replace(dispersions, distributions=distributions) if parts else dispersions
        for axis, own in enumerate(parts.values()):
            following = (*indices[:axis], indices[axis] + 1, *indices[axis + 1 :])
            if following[axis] < len(own) and following not in seen:
                seen.add(following)
                heapq.heappush(pending, entry(following))


def _parts(choice: Choice) -> list[tuple[float, Choice]]:
    """Split a choice into all its likely values, and each unlikely one, the likeliest first."""
    if choice.weights is None:
        return []
    shares: Any = np.divide(choice.weights, sum(choice.weights))
    values: Any = np.array(choice.values)
    is_unlikely = shares < min(_UNLIKELY, shares.max() / 10)
    groups = [np.flatnonzero(~is_unlikely), *np.flatnonzero(is_unlikely)[:, None]]
    found = [
        (shares[i].sum(), replace(choice, values=values[i], weights=shares[i])) for i in groups
    ]
    return sorted(found, key=lambda part: -part[0])
