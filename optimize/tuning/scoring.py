"""The score of a batch of flights, and each flight's weight in the gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.costs import penalised
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured
from jaxsim.optimize.tuning.rollouts import Outcome

PASSES = 1 + 1e-6  # the largest passing value: a signal clipped exactly at its limit passes
_HARD_GOAL_TARGET = 0.92  # below 1, to leave a margin for cases that the optimiser hasn't seen
_WORST_FRACTION = 0.05  # of a batch; the single worst flight would give too noisy a gradient
_PENALTY, _MULTIPLIER_RATE, _MAX_MULTIPLIER = 4.0, 1.0, 100.0


@dataclass(frozen=True)
class GoalScore:
    """One goal's result on a batch.

    Attributes:
        goal: the goal.
        value: the normalised value, combined over the cases as the goal's ``over`` says. It is NaN
            if most cases couldn't measure it.
        reading: the mean measurement of the same cases, in the goal's units.
        passes: whether the goal is met. It is false if any flight stopped.
    """

    goal: Goal
    value: float
    reading: float
    passes: bool


@dataclass(frozen=True)
class Score:
    """The result of one set of parameters on the validation cases.

    Attributes:
        cost: the total: the mean of ``tuning_costs``, including ``later``, plus the soft goals.
        terms: the mean of each element of the flights' cost.
        stopped: the number of flights that stopped.
        cases: the number of cases that were scored.
        later: the mean cost of the longer flights' extension, scaled to the case's own seconds.
        goals: each goal's ``goal``, ``value``, ``reading`` and whether it ``passes``.
    """

    cost: float
    terms: tuple[float, ...]
    stopped: int
    cases: int
    later: float = 0.0
    goals: tuple[GoalScore, ...] = ()

    @property
    def failed(self) -> list[GoalScore]:
        """The hard goals that aren't met."""
        return [each for each in self.goals if each.goal.hard and not each.passes]

    @property
    def rank(self) -> tuple[int, float, float]:
        """The sort key, lowest best: stopped flights, then the hard goals' excess, then cost."""
        values = [each.value for each in self.failed]
        excess = np.maximum(np.nan_to_num(values, nan=math.inf, posinf=math.inf) - PASSES, 0.0)
        return self.stopped, float(excess.sum()), self.cost

    def beats(self, other: "Score") -> bool:
        """Return whether this score is better than another.

        Args:
            other: the score to compare with.

        Returns:
            True if this score's ``rank`` is lower.
        """
        return self.rank < other.rank


def judge(goal: Goal, measured: Measured, counts: np.ndarray, stopped: bool) -> GoalScore:
    """Combine a goal's measurements over the cases where ``counts`` is true."""
    value, reading = np.asarray(measured.value, float), np.asarray(measured.reading, float)
    judged = _worst_first(value, counts)
    if 2 * len(judged) < max(counts.sum(), 1):
        return GoalScore(goal, math.nan, math.nan, False)
    judged = judged[: _count_averaged(goal, len(judged), 0.0)]
    total = float(value[judged].mean())
    return GoalScore(goal, total, float(reading[judged].mean()), total <= PASSES and not stopped)


def _worst_first(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    (known,) = np.nonzero(counts & ~np.isnan(values))
    return known[np.argsort(-values[known], kind="stable")]


def _count_averaged(goal: Goal, cases: int, worst_fraction: float) -> int:
    """Return how many of the worst cases the goal averages."""
    fraction = {"mean": 1.0, "tail": goal.tail, "worst": worst_fraction}[goal.judged_over]
    return max(math.ceil(fraction * cases - 1e-9), 1)


def _weights(goals: Sequence[Goal], outcome: Outcome) -> list[float]:
    """Return each goal's weight in the cost. Hard goals have one only if nothing else does."""
    is_all_hard = all(goal.hard for goal in goals) and not outcome.terms.any()
    return [goal.weight * (is_all_hard or not goal.hard) for goal in goals]


def _stopped(outcome: Outcome) -> np.ndarray:
    return outcome.counts & ((outcome.status != 0) | ~np.isfinite(outcome.cost))


def _penalised(costs: np.ndarray, outcome: Outcome) -> np.ndarray:
    costs = np.where(outcome.counts, costs, 0.0)
    return np.asarray(penalised(costs, _stopped(outcome)), float)


def score(goals: Sequence[Goal], outcome: Outcome) -> Score:
    counts, stopped = outcome.counts, int(_stopped(outcome).sum())
    if not counts.any():
        return Score(math.inf, (), len(counts), 0)
    judged = tuple(
        judge(goal, Measured(*(part[:, i] for part in outcome.measured)), counts, bool(stopped))
        for i, goal in enumerate(goals)
    )
    values = np.nan_to_num([each.value for each in judged], nan=2.0).clip(0, 1e15)
    soft = float(np.dot(_weights(goals, outcome), values**2))
    return Score(
        cost=float(_penalised(outcome.cost, outcome)[counts].mean()) + soft,
        terms=tuple(outcome.terms[counts].mean(axis=0).tolist()),
        stopped=stopped,
        cases=int(counts.sum()),
        later=float(outcome.later[counts].mean()),
        goals=judged,
    )


class ObjectiveWeights(NamedTuple):
    """The objective near one batch, which is the mean over its flights of ``smooth + nonsmooth``.

    Attributes:
        cost_weights: the derivative of ``smooth`` with respect to each flight's cost.
        surrogate_weights: its derivatives with respect to each flight's surrogates.
        smooth: the part that has an exact gradient.
        nonsmooth: the part that has none: the margins, and the penalty for stopping.
        multipliers: the hard goals' multipliers for the next step.
    """

    cost_weights: np.ndarray
    surrogate_weights: np.ndarray
    smooth: np.ndarray
    nonsmooth: np.ndarray
    multipliers: np.ndarray


def objective_weights(
    goals: Sequence[Goal],
    outcome: Outcome,
    scored: Score,
    multipliers: np.ndarray,
    cost_scale: float,
) -> ObjectiveWeights:
    """Weight each flight's cost and goals in the objective, and update the multipliers.

    Hard goals enter by an augmented Lagrangian, whose multipliers are in units of ``cost_scale``.
    """
    counts, batch_size = outcome.counts, len(outcome.counts)
    cost_weights = counts * (batch_size / max(counts.sum(), 1))
    surrogates = np.nan_to_num(outcome.measured.surrogate.astype(float), nan=0.0, posinf=0.0)
    surrogate_weights, parts, multipliers = (
        np.zeros_like(surrogates),
        np.zeros((2, batch_size)),
        multipliers.copy(),
    )
    parts[0] = cost_weights * np.where(counts, outcome.cost, 0.0)
    for i, (judged, weight) in enumerate(zip(scored.goals, _weights(goals, outcome), strict=False)):
        goal, is_known = judged.goal, counts & np.isfinite(outcome.measured.surrogate[:, i])
        if math.isnan(judged.value) or not is_known.any():
            continue
        coefficient = 2 * weight * min(max(judged.value, 0.0), 1e6)
        if goal.hard:
            excess = min(max(judged.value - _HARD_GOAL_TARGET, -1.0), 1.0)
            coefficient += cost_scale * max(multipliers[i] + _PENALTY * excess, 0.0)
            multipliers[i] = min(
                max(multipliers[i] + _MULTIPLIER_RATE * excess, 0.0), _MAX_MULTIPLIER
            )
        order = _worst_first(surrogates[:, i], is_known)
        count = _count_averaged(goal, len(order), _WORST_FRACTION)
        coefficient *= batch_size / count
        surrogate_weights[order[:count], i] = coefficient
        # The tail's mean (CVaR) has the same gradient as the mean excess over its quantile.
        excesses = np.maximum(
            surrogates[:, i] - surrogates[order[min(count, len(order) - 1)], i], 0.0
        )
        is_paired = np.tile(is_known.reshape(2, -1).all(axis=0), 2)
        parts[int(isinstance(goal, MarginGoal))] += coefficient * excesses * is_paired
    smooth = np.nan_to_num(parts[0], nan=0.0, posinf=0.0, neginf=0.0)
    nonsmooth = parts[1] + _penalised(parts[0], outcome) - smooth
    return ObjectiveWeights(cost_weights, surrogate_weights, smooth, nonsmooth, multipliers)
