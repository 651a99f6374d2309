"""Probability distributions, each written as a function of a standard normal score.

Random, quasi-random and correlated draws, and the search for rare events, differ only in how they
choose the scores.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr, ndtr, ndtri
from jax.typing import ArrayLike
from scipy import special

_MIN_KEPT = 1e-12  # the smallest probability that truncation may leave


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """The distribution of one dispersed value: the base class of them all.

    Attributes:
        stream: the name of the random stream that the value is drawn from. The default is the
            value's own name. Values on one stream move together, as the columns of a table do.
    """

    _: KW_ONLY
    stream: str | None = None

    @abstractmethod
    def at_score(self, score: ArrayLike) -> jax.Array:
        """Return the value whose percentile is that of a standard normal score.

        Args:
            score: a number of standard deviations from the mean, or an array of them.

        Returns:
            The values, in the shape of ``score``.
        """

    def draw(self, key: jax.Array) -> jax.Array:
        """Draw one value at random.

        Args:
            key: a JAX key.

        Returns:
            A scalar.
        """
        return self.at_score(jax.random.normal(key))

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The lowest and the highest value that can be drawn. Either may be infinite."""

    @property
    @abstractmethod
    def typical(self) -> float:
        """A value in the middle of the distribution."""


@dataclass(frozen=True, eq=False)
class Uniform(Distribution):
    """A uniform distribution.

    Attributes:
        low: the lower end.
        high: the upper end.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise ValueError(f"uniform takes the lower end first, found {[self.low, self.high]}")

    def at_score(self, score: ArrayLike) -> jax.Array:
        inward = (self.high - self.low) * ndtr(-abs(jnp.asarray(score, float)))
        return jnp.where(jnp.less(score, 0), self.low + inward, self.high - inward)

    def draw(self, key: jax.Array) -> jax.Array:
        return jax.random.uniform(key, minval=self.low, maxval=self.high)

    @property
    def support(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def typical(self) -> float:
        return (self.low + self.high) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class _Truncated(Distribution):
    """A continuous distribution that bounds may cut short.

    Attributes:
        at_least: the lowest value that is drawn.
        at_most: the highest value that is drawn.
    """

    at_least: float = -math.inf
    at_most: float = math.inf

    def __post_init__(self) -> None:
        if not self.at_least < self.at_most:
            raise ValueError("at_least must be below at_most")
        if not self._masses[1] > _MIN_KEPT:
            raise ValueError("almost none of the distribution lies between at_least and at_most")

    @abstractmethod
    def _untruncated(self, score: Any, xp: Any) -> Any:
        """Return the value at a score, in NumPy or ``jax.numpy``, as if there were no bounds."""

    @abstractmethod
    def _score_of(self, value: float) -> float:
        """Invert ``_untruncated``."""

    @cached_property
    def _masses(self) -> tuple[float, float, float]:
        """The probabilities of being below, between and above the bounds."""
        with np.errstate(divide="ignore", over="ignore"):
            low, high = self._score_of(self.at_least), self._score_of(self.at_most)
        below, above = float(special.ndtr(low)), float(special.ndtr(-high))
        return below, 1 - below - above, above

    def at_score(self, score: ArrayLike) -> jax.Array:
        score, (below, kept, above) = jnp.asarray(score, float), self._masses
        if not (below or above):
            return self._untruncated(score, jnp)
        # Each tail is computed from its own end, because float32 can't resolve 1 − p.
        lower, upper = below + kept * ndtr(score), above + kept * ndtr(-score)
        score = jnp.where(lower < upper, 1, -1) * ndtri(jnp.minimum(lower, upper))
        return jnp.clip(self._untruncated(score, jnp), self.at_least, self.at_most)

    @property
    def support(self) -> tuple[float, float]:
        return max(self.at_least, self._lowest), self.at_most

    @property
    def typical(self) -> float:
        below, kept, _ = self._masses
        return float(self._untruncated(special.ndtri(below + kept / 2), np))

    @property
    def _lowest(self) -> float:
        return 0.0


@dataclass(frozen=True, eq=False)
class Normal(_Truncated):
    """A normal distribution, which bounds may truncate.

    Attributes:
        mean: the mean, before any truncation.
        deviation: the standard deviation, before any truncation.
        at_least: the lowest value that is drawn.
        at_most: the highest value that is drawn.

    Example:
        >>> from jaxsim.montecarlo import Normal
        >>> round(float(Normal(90, 4).at_score(2.0))), float(Normal(90, 4, at_most=95).at_score(9))
        (98, 95.0)
    """

    mean: float
    deviation: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 <= self.deviation < math.inf):
            raise ValueError("normal takes a mean, and a deviation of 0 or more")
        super().__post_init__()

    def _untruncated(self, score: Any, xp: Any) -> Any:
        return self.mean + self.deviation * score

    def _score_of(self, value: float) -> float:
        return np.divide(value - self.mean, self.deviation) if value != self.mean else 0.0

    @property
    def _lowest(self) -> float:
        return -math.inf


@dataclass(frozen=True, eq=False)
class LogNormal(_Truncated):
    """A log-normal distribution, which bounds may truncate. Its median is e to the power ``mu``.

    Attributes:
        mu: the mean of the value's natural logarithm.
        sigma: the standard deviation of that logarithm.
        at_least: the lowest value that is drawn.
        at_most: the highest value that is drawn.
    """

    mu: float
    sigma: float

    def __post_init__(self) -> None:
        if not (self.sigma > 0 and abs(self.mu) + 6 * self.sigma < 88):  # float32's range
            raise ValueError(
                "lognormal takes the mean and the deviation of the value's natural logarithm, "
                f"such as [2.3, 0.25] for values near 10; found {[self.mu, self.sigma]}"
            )
        super().__post_init__()

    def _untruncated(self, score: Any, xp: Any) -> Any:
        return xp.exp(self.mu + self.sigma * score)

    def _score_of(self, value: float) -> float:
        return (np.log(max(value, 0.0)) - self.mu) / self.sigma


@dataclass(frozen=True, eq=False)
class Weibull(_Truncated):
    """A Weibull distribution, as of wind speeds, which bounds may truncate.

    A value exceeds x with the probability exp(−(x/``scale``)^``shape``).

    Attributes:
        scale: the value that 63 % of the draws are below.
        shape: the exponent. 1 gives an exponential distribution, and 2 a Rayleigh distribution.
        at_least: the lowest value that is drawn.
        at_most: the highest value that is drawn.
    """

    scale: float
    shape: float

    def __post_init__(self) -> None:
        if not (0 < self.scale < math.inf and 0 < self.shape < math.inf):
            raise ValueError("weibull takes a scale and a shape, both above zero")
        super().__post_init__()

    def _untruncated(self, score: Any, xp: Any) -> Any:
        if xp is np:
            hazard = -special.log_ndtr(-score)
        else:  # JAX's log_ndtr loses the small hazards of the lower tail
            hazard = jnp.where(score < 0, -jnp.log1p(-ndtr(score)), -log_ndtr(-score))
        return self.scale * hazard ** (1 / self.shape)

    def _score_of(self, value: float) -> float:
        return -special.ndtri_exp(-np.power(max(value, 0.0) / self.scale, self.shape))


@dataclass(frozen=True, eq=False)
class Choice(Distribution):
    """One of a list of values, drawn at random.

    Attributes:
        values: the values.
        weights: their relative probabilities. By default they are equally likely.
    """

    values: Sequence[float]
    weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if np.ndim(self.values) != 1 or not len(self.values):
            raise ValueError("expected a list of at least one value")
        if self.weights is not None and (
            np.shape(self.weights) != np.shape(self.values) or not min(self.weights) > 0
        ):
            raise ValueError(f"expected a weight above zero for each of {len(self.values)} values")

    def at_score(self, score: ArrayLike) -> jax.Array:
        totals = np.cumsum(np.ones(len(self.values)) if self.weights is None else self.weights)
        edges = jnp.asarray(np.append(special.ndtri(totals[:-1] / totals[-1]), np.inf), float)
        return self._array[jnp.searchsorted(edges, jnp.asarray(score, float))]

    def draw(self, key: jax.Array) -> jax.Array:
        return jax.random.choice(key, self._array) if self.weights is None else super().draw(key)

    @property
    def support(self) -> tuple[float, float]:
        return float(np.min(self.values)), float(np.max(self.values))

    @property
    def typical(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    @property
    def _array(self) -> jax.Array:
        return jnp.asarray(np.asarray(self.values, float), float)


@dataclass(frozen=True, eq=False)
class GridAxis(Choice):
    """Values that the numbered cases take in turn, in every combination with the other axes.

    The last axis changes fastest, and the grid repeats. A case with no number draws one at random.

    Attributes:
        values: the values.
        weights: it must be None.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            raise ValueError("a grid takes each value equally often, so it has no weights")

    def at_index(self, index: ArrayLike) -> jax.Array:
        """Return one of the values.

        Args:
            index: its position, from 0.

        Returns:
            The value.
        """
        return self._array[index]


def table_rows(
    columns: Mapping[str, Sequence[float]], in_order: bool = False
) -> dict[str, Distribution]:
    """Return distributions that take all their values from one row of a table.

    Args:
        columns: the table's columns, by the names of the values. A pandas ``DataFrame`` works too.
        in_order: the numbered cases take the rows in turn, as an axis of a grid.

    Returns:
        A distribution for each column, to give to ``Dispersions``.

    Raises:
        ValueError: if the columns differ in length.
    """
    arrays: dict[str, Any] = {name: np.asarray(columns[name], float) for name in columns}
    if len({x.shape for x in arrays.values()}) != 1:
        raise ValueError("a table needs at least one column, and all of the same length")
    kind, stream = GridAxis if in_order else Choice, f"row of {next(iter(arrays))}"
    return {name: kind(x, stream=stream) for name, x in arrays.items()}
