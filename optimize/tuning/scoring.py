"""What a batch of flights comes to: its score, and what each flight adds to the gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.costs import penalised
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured
from jaxsim.optimize.tuning.rollouts import Outcome

PASSES = 1 + 1e-6  # a signal that is clipped at its very limit is within it
_AIM = 0.92  # hard goals are met with some to spare, for the cases that no step was taken on
_WORST_SHARE = 0.05  # of a batch: the very worst flight alone would give too rough a gradient
_STIFFNESS, _ADAPTATION, _MOST_PRESSURE = 4.0, 1.0, 100.0


@dataclass(frozen=True)
class GoalScore:
    goal: Goal
    value: float  # NaN if most cases couldn't measure it
    reading: float  # of the same cases, in the goal's units
    passes: bool  # never, if a flight stopped


@dataclass(frozen=True)
class Score:
    """How one set of numbers did on the cases that are kept for checking."""

    cost: float  # the mean of `tuning_costs`, with `later` and the soft goals
    terms: tuple[float, ...]  # the mean of each element of the flights' cost
    stopped: int
    cases: int
    later: float = 0.0  # the mean cost of the rest of the longer flights
    goals: tuple[GoalScore, ...] = ()

    @property
    def failed(self) -> list[GoalScore]:
        """The hard goals that aren't met."""
        return [each for each in self.goals if each.goal.hard and not each.passes]

    @property
    def rank(self) -> tuple[int, float, float]:
        """The lower the better: flights that stopped, then hard goals' excess, then the cost."""
        values = [each.value for each in self.failed]
        excess = np.maximum(np.nan_to_num(values, nan=math.inf, posinf=math.inf) - PASSES, 0.0)
        return self.stopped, float(excess.sum()), self.cost

    def beats(self, other: "Score") -> bool:
        return self.rank < other.rank


def judge(goal: Goal, measured: Measured, counts: np.ndarray, stopped: bool) -> GoalScore:
    value, reading = np.asarray(measured.value, float), np.asarray(measured.reading, float)
    judged = _worst_first(value, counts)
    if 2 * len(judged) < max(counts.sum(), 1):
        return GoalScore(goal, math.nan, math.nan, False)
    judged = judged[: _how_many(goal, len(judged), 0.0)]
    total = float(value[judged].mean())
    return GoalScore(goal, total, float(reading[judged].mean()), total <= PASSES and not stopped)


def _worst_first(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    (known,) = np.nonzero(counts & ~np.isnan(values))
    return known[np.argsort(-values[known], kind="stable")]


def _how_many(goal: Goal, cases: int, worst_share: float) -> int:
    share = {"mean": 1.0, "tail": goal.tail, "worst": worst_share}[goal.judged_over]
    return max(math.ceil(share * cases - 1e-9), 1)


def _weights(goals: Sequence[Goal], outcome: Outcome) -> list[float]:
    """In the cost. With nothing else to lower, hard goals are lowered too."""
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


class Shares(NamedTuple):
    """The objective near this batch is the mean over its flights of ``smooth + jumps``."""

    on_cost: np.ndarray  # the slopes of `smooth` by each flight's cost
    on_guides: np.ndarray  # and by its guides
    smooth: np.ndarray
    jumps: np.ndarray  # what has no exact gradient: margins, and the price of stopping
    pressures: np.ndarray  # the multipliers for the next step


def shares(
    goals: Sequence[Goal], outcome: Outcome, scored: Score, pressures: np.ndarray, size: float
) -> Shares:
    """Hard goals are under an augmented Lagrangian, whose multipliers are in units of ``size``."""
    counts, lanes = outcome.counts, len(outcome.counts)
    on_cost = counts * (lanes / max(counts.sum(), 1))
    guides = np.nan_to_num(outcome.measured.guide.astype(float), nan=0.0, posinf=0.0)
    on_guides, parts, pressures = np.zeros_like(guides), np.zeros((2, lanes)), pressures.copy()
    parts[0] = on_cost * np.where(counts, outcome.cost, 0.0)
    for i, (judged, weight) in enumerate(zip(scored.goals, _weights(goals, outcome), strict=False)):
        goal, is_known = judged.goal, counts & np.isfinite(outcome.measured.guide[:, i])
        if math.isnan(judged.value) or not is_known.any():
            continue
        strength = 2 * weight * min(max(judged.value, 0.0), 1e6)
        if goal.hard:
            excess = min(max(judged.value - _AIM, -1.0), 1.0)
            strength += size * max(pressures[i] + _STIFFNESS * excess, 0.0)
            pressures[i] = min(max(pressures[i] + _ADAPTATION * excess, 0.0), _MOST_PRESSURE)
        order = _worst_first(guides[:, i], is_known)
        count = _how_many(goal, len(order), _WORST_SHARE)
        strength *= lanes / count
        on_guides[order[:count], i] = strength
        # The tail's mean moves as the mean excess over its edge does.
        excesses = np.maximum(guides[:, i] - guides[order[min(count, len(order) - 1)], i], 0.0)
        is_paired = np.tile(is_known.reshape(2, -1).all(axis=0), 2)
        parts[int(isinstance(goal, MarginGoal))] += strength * excesses * is_paired
    smooth = np.nan_to_num(parts[0], nan=0.0, posinf=0.0, neginf=0.0)
    jumps = parts[1] + _penalised(parts[0], outcome) - smooth
    return Shares(on_cost, on_guides, smooth, jumps, pressures)
