"""Which dispersions drive a result: rank correlations, and Sobol indices."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike
from scipy import special

from jaxsim.montecarlo.dispersions import Dispersions, Sample

NOISE = "turbulence and noise"


class SobolIndex(NamedTuple):
    """The shares of a result's variance that one dispersion causes.

    Attributes:
        first: the share that it causes alone.
        total: that share, and those of its interactions with the others.
    """

    first: np.ndarray
    total: np.ndarray


def rank_correlations(values: Mapping[str, ArrayLike], result: ArrayLike) -> dict[str, float]:
    """Return Spearman's rank correlation of a result with each drawn value.

    Args:
        values: each drawn value, for a batch of cases.
        result: the result of each case. Those that aren't finite are left out.

    Returns:
        A correlation from −1 to 1 for each name. It is NaN if either side doesn't vary.
    """
    from scipy.stats import rankdata  # it is slow to import

    def centred_ranks(x: ArrayLike) -> np.ndarray:
        ranks = rankdata(np.asarray(x)[is_known]) - (is_known.sum() + 1) / 2
        return ranks / np.sqrt(np.square(ranks).sum())

    is_known = np.isfinite(np.asarray(result))
    if is_known.sum() < 3:
        return dict.fromkeys(values, np.nan)
    with np.errstate(invalid="ignore"):
        of_result = centred_ranks(result)
        return {name: float((centred_ranks(x) * of_result).sum()) for name, x in values.items()}


def sobol_indices(
    function: Callable[[Sample], ArrayLike],
    dispersions: Dispersions,
    *,
    cases: int = 4096,
    has_noise: bool = False,
) -> dict[str, SobolIndex]:
    """Split a result's variance between the dispersions, by Saltelli's and Jansen's estimators.

    Values that are correlated, or come from one table, count as one dispersion.

    Args:
        function: a function of a batch of cases, which returns a result for each, or a row of
            results. Those that aren't finite are left out.
        dispersions: the cases' distribution. Its ``seed`` scrambles the design.
        cases: the size of each batch, which is rounded up to a power of two. There are two batches,
            and one more for each dispersion.
        has_noise: also count the cases' keys as a dispersion, named ``"turbulence and noise"``.

    Returns:
        The indices of each dispersion, by its names joined with commas. Each has the shape of one
        case's results.

    Example:
        >>> from jaxsim.montecarlo import Dispersions, Normal, sobol_indices
        >>> both = Dispersions({"a": Normal(0, 1), "b": Normal(0, 1)})
        >>> round(float(sobol_indices(lambda s: 2 * s["a"] + s["b"], both)["a"].first), 2)
        0.8
    """
    from scipy.stats import qmc

    count, rng = len(dispersions.streams), np.random.default_rng(dispersions.seed)
    points = qmc.Sobol(2 * count or 1, seed=rng).random_base2((cases - 1).bit_length())
    a, b = np.split(special.ndtri(points + 2.0**-31)[:, : 2 * count], 2, axis=1)
    keys_a, keys_b = rng.integers(2**32, size=(2, len(points), 2), dtype=np.uint32)

    def evaluate(scores: np.ndarray, keys: np.ndarray) -> np.ma.MaskedArray:
        return np.ma.masked_invalid(np.array(function(dispersions.at_scores(scores, keys)), float))

    of_a, of_b = evaluate(a, keys_a), evaluate(b, keys_b)
    both = np.ma.concatenate([of_a, of_b])

    def index(of_mixed: np.ma.MaskedArray) -> SobolIndex:
        change = of_mixed - of_a
        terms = (of_b - both.mean(axis=0)) * change, change**2 / 2
        shares = (np.ma.divide(x.mean(axis=0), both.var(axis=0)) for x in terms)
        return SobolIndex(*(np.ma.filled(x, np.nan) for x in shares))

    found = {}
    for names in dispersions.groups:
        is_swapped = np.isin(np.arange(count), dispersions.columns_of(names))
        found[", ".join(names)] = index(evaluate(np.where(is_swapped, b, a), keys_a))
    return found | ({NOISE: index(evaluate(a, keys_b))} if has_noise else {})
