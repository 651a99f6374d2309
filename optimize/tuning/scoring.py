"""The score of a batch of flights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim.optimize.costs import penalised
from jaxsim.optimize.goals.goal import Goal, Measured
from jaxsim.optimize.tuning.rollouts import Outcome

PASSES = 1 + 1e-6  # the largest passing value: a signal clipped exactly at its limit passes
CLEAR_OF_STOP, AT_STOP = 0.9, 0.98  # values of a control's travel


@dataclass(frozen=True)
class GoalScore:
    """One goal's result on a batch.

    Attributes:
        goal: the goal.
        value: the normalised value, combined over the cases as the goal's ``over`` says. It is NaN
            if most cases couldn't measure it.
        reading: the mean measurement of the same cases, or its RMS, in the goal's units.
        passes: whether the goal is met. It is false if any flight stopped.
        worst_case: the number of the case with the largest value, or None.
        worst_reading: that case's measurement.
        unfired: the number of cases in which the goal's event didn't fire. Any misses the goal.
    """

    goal: Goal
    value: float
    reading: float
    passes: bool
    worst_case: int | None = None
    worst_reading: float = math.nan
    unfired: int = 0

    @property
    def excess(self) -> float:
        """How far the value is above passing. It is infinite if it couldn't be measured."""
        return math.inf if math.isnan(self.value) else max(self.value - PASSES, 0.0)


@dataclass(frozen=True)
class Score:
    """The result of one set of parameters, exactly as they are written, on the validation cases.

    Attributes:
        cost: the total: the mean of ``tuning_costs``, including ``later``, plus the soft goals.
        terms: the mean of each element of the flights' cost.
        stopped: the number of flights that stopped.
        cases: the number of cases that were scored.
        later: the mean cost of the longer flights' extension, scaled to the case's own seconds.
        goals: each goal's ``goal``, ``value``, ``reading`` and whether it ``passes``.
        lost: the numbers of the cases that the original parameters held, and that now stop, end
            with a control against its stop, or go without an event that a goal reads.
    """

    cost: float
    terms: tuple[float, ...]
    stopped: int
    cases: int
    later: float = 0.0
    goals: tuple[GoalScore, ...] = ()
    lost: tuple[int, ...] = ()

    @property
    def failed(self) -> list[GoalScore]:
        """The hard goals that aren't met."""
        return [each for each in self.goals if each.goal.hard and not each.passes]

    @property
    def rank(self) -> tuple[int, float, float]:
        """The sort key, lowest best: failed flights, then the hard goals' excess, then the cost."""
        return self.stopped + len(self.lost), sum(each.excess for each in self.failed), self.cost

    def beats(self, other: "Score") -> bool:
        """Return whether this score is better than another.

        Args:
            other: the score to compare with.

        Returns:
            True if this score's ``rank`` is lower.
        """
        return self.rank < other.rank


def judge(goal: Goal, measured: Measured, numbers: np.ndarray, stopped: bool) -> GoalScore:
    """Combine a goal's measurements over the cases of these ``numbers``."""
    value, reading = np.asarray(measured.value, float), np.asarray(measured.reading, float)
    judged = np.argsort(-value, kind="stable")[: np.sum(~np.isnan(value))]
    if 2 * len(judged) < max(len(value), 1):
        return GoalScore(goal, math.nan, math.nan, False)
    judged = judged[: count_averaged(goal, len(judged))]
    worst = int(numbers[judged[0]]), float(reading[judged[0]])
    # A case without its event counts as worse than any other, and fails even a mean.
    unfired = int(np.isposinf(value).sum())
    value = np.minimum(value, 2 * value[np.isfinite(value)].max(initial=1.0))
    total = _combined(goal, value[judged].clip(0 if goal.judged_over == "rms" else -np.inf))
    total = max(total, 1.01 + unfired / len(value)) if unfired else total
    readings = reading[judged][~np.isnan(reading[judged])]
    passes = total <= PASSES and not stopped
    return GoalScore(goal, total, _combined(goal, readings), passes, *worst, unfired)


def _combined(goal: Goal, values: np.ndarray) -> float:
    if not len(values):
        return math.nan
    rms = math.copysign(math.sqrt(np.square(values).mean()), values.mean())
    return rms if goal.judged_over == "rms" else float(values.mean())


def count_averaged(goal: Goal, cases: int) -> int:
    """Return how many of the worst cases the goal averages."""
    fraction = {"mean": 1.0, "rms": 1.0, "tail": goal.tail, "worst": 0.0}[goal.judged_over]
    return max(math.ceil(fraction * cases - 1e-9), 1)


def cost_weights(goals: Sequence[Goal], outcome: Outcome) -> list[float]:
    """Return each goal's weight in the cost. Hard goals have one only if nothing else does."""
    is_all_hard = all(goal.hard for goal in goals) and not outcome.terms.any()
    return [goal.weight * (is_all_hard or not goal.hard) for goal in goals]


def lost_flights(new: Outcome, old: Outcome) -> np.ndarray:
    """Return which flights fail, or end with a control against a stop, but didn't before."""
    at_stop = (new.travel >= AT_STOP) & (old.travel < CLEAR_OF_STOP)
    return old.counts & ~old.failed & (new.failed | at_stop.any(axis=1))


def score(judged: Sequence[GoalScore], outcome: Outcome, lost: Sequence[int] = ()) -> Score:
    counts, stopped = outcome.counts, outcome.stopped
    values = np.nan_to_num([each.value for each in judged], nan=2.0).clip(0, 1e15)
    soft = np.dot(cost_weights([each.goal for each in judged], outcome), values**2)
    return Score(
        cost=float(
            penalised(outcome.cost[counts].astype(float), stopped[counts], np).mean() + soft
        ),
        terms=tuple(outcome.terms[counts].mean(axis=0).tolist()),
        stopped=int(stopped.sum()),
        cases=int(counts.sum()),
        later=float(outcome.later[counts].mean()),
        goals=tuple(judged),
        lost=tuple(lost),
    )
