"""Estimates of a probability, with their confidence intervals."""

from dataclasses import dataclass

from scipy import special

TAIL = 0.025  # the probability beyond each end of a 95 % interval


@dataclass(frozen=True)
class Probability:
    """An estimated probability.

    Attributes:
        estimate: the estimate. It is NaN if there was no case to count.
        low: the lower end of its 95 % confidence interval.
        high: the upper end.
        cases: the number of cases that were evaluated for it.
    """

    estimate: float
    low: float
    high: float
    cases: int


def counted_probability(misses: int, cases: int) -> Probability:
    """Estimate a probability from a count, with Clopper and Pearson's exact interval.

    Args:
        misses: the number of cases in which it happened.
        cases: the number of independent cases.

    Returns:
        The probability.

    Example:
        >>> from jaxsim.montecarlo import counted_probability
        >>> round(counted_probability(0, 1000).high, 4)
        0.0037
    """
    low = special.betaincinv(misses, cases - misses + 1, TAIL) if misses else 0.0
    high = special.betaincinv(misses + 1, cases - misses, 1 - TAIL) if misses < cases else 1.0
    return Probability(misses / cases if cases else float("nan"), float(low), float(high), cases)
