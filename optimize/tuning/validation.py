"""The judgement of parameters on the validation cases, and the choice of the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxsim import Case, FrequencyResponse, Margins, ModelError, Status
from jaxsim.montecarlo.parts import take
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured, Traces
from jaxsim.optimize.tuning.loop_margins import AnalysedCases, MarginMeter
from jaxsim.optimize.tuning.rollouts import Flights, Outcome, Rollouts
from jaxsim.optimize.tuning.sampling import outermost, representative, standardised
from jaxsim.optimize.tuning.scoring import GoalScore, Score, judge, lost_flights, score

_TYPICAL_CASES = 8
_WOW = "gear/wow"
_MARGIN_CASES = 32  # margins depend on little but the trim, and each case needs a linear model


@dataclass(frozen=True, eq=False)
class Evidence:
    """The responses and margins of one set of parameters on the validation cases.

    Attributes:
        traces: the recorded signals. Row n is case n.
        margins: each loop's margins at the engaged trims of the ``margin_cases``.
        why_no_margins: the reason, if the margins couldn't be computed.
        responses: each loop's open-loop frequency response in the same cases.
        margin_cases: the numbers of those cases, which include the corners of the envelope.
    """

    traces: Traces
    margins: dict[str, Margins]
    why_no_margins: str | None = None
    responses: dict[str, FrequencyResponse] = field(default_factory=dict)
    margin_cases: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Validated:
    """One set of parameters with its results."""

    values: np.ndarray
    score: Score
    guards: list[GoalScore]  # the default margins
    robust_cost: float  # the mean of the cost as written, and with the loops dispersed
    outcome: Outcome
    analysed: AnalysedCases | None


class Validator:
    """The best parameters so far, by their exact score on cases 0 to ``count`` − 1."""

    def __init__(self, rollouts: Rollouts, count: int) -> None:
        self._rollouts, sampler, robustness = rollouts, rollouts.sampler, rollouts.robustness
        self._numbers, self.crossovers = np.arange(count), dict[str, float]()
        rollouts.measure_steps(self._flights(sampler.space.original, robustness.nominal(count)))
        outcome = self._fly(sampler.space.original, robustness.nominal(count))
        if not outcome.counts.any():
            raise ModelError(f"none of the cases can be flown: {Status(outcome.status[0]).cause}")
        self._original_outcome, self.untrimmed = outcome, int((~outcome.counts).sum())
        self.margin_cases = self._corners(np.flatnonzero(outcome.counts))
        self.meter, self._why_no_margins, analysed = self._first_margins()
        for loop, analysis in analysed.loops.items() if analysed else ():
            self.crossovers[loop] = float(np.fmax.reduce(analysis.margins().crossover))
        self.original = self.best = self._judge(sampler.space.original, outcome, analysed)
        self.closest = self.original  # to meeting the hard goals, whatever its cost
        self.cheapest = self.original  # whatever cases it loses

    def offer(self, values: np.ndarray) -> Validated:
        """Judge these values, and keep them if they are the best so far."""
        if (values == self.best.values).all():
            return self.best
        outcome = self._fly(values, self._rollouts.robustness.nominal(len(self._numbers)))
        analysed = self.meter.analyse(values, self.margin_cases) if self.meter else None
        found = self._judge(values, outcome, analysed)
        if self._is_no_worse(found.score) and self._rank(found) < self._rank(self.best):
            self.best = found
        if found.score.rank[:2] < self.closest.score.rank[:2]:
            self.closest = found
        if found.score.cost < self.cheapest.score.cost:
            self.cheapest = found
        return found

    def evidence(self, of: Validated) -> Evidence:
        assert of.outcome.shown
        loops = of.analysed.loops if of.analysed else {}
        return Evidence(
            of.outcome.shown,
            {label: each.margins() for label, each in loops.items()},
            self._why_no_margins,
            {label: each.response for label, each in loops.items()},
            tuple(self.margin_cases.tolist()) if loops else (),
        )

    def typical_cases(self) -> tuple[int, ...]:
        """Return a few cases whose results, before and after, are like those of them all."""
        flown = np.flatnonzero(self._original_outcome.counts)
        outcomes = self.original.outcome, self.best.outcome
        results = [x[flown] for each in outcomes for x in (*each.terms.T, *each.measured.value.T)]
        chosen = representative(standardised(results, len(flown)), _TYPICAL_CASES)
        return tuple(flown[chosen].tolist())

    def _is_no_worse(self, new: Score) -> bool:
        """Only meeting every hard goal, or saving flights that stopped, may raise the cost."""
        old = self.original.score
        if new.lost or new.stopped < old.stopped:
            return not new.lost
        if old.failed and not new.failed:
            return True
        pairs = zip(new.goals, old.goals, strict=True)
        is_stabilised = any(each.value > 2 for each in self.original.guards)
        no_dearer = new.cost <= old.cost or is_stabilised
        return no_dearer and all(a.excess <= b.excess for a, b in pairs if a.goal.hard)

    def _rank(self, found: Validated) -> tuple[int, bool, float, float]:
        """Return the sort key. Once the hard goals are out of reach, they weigh as much as cost."""
        pairs = zip(found.guards, self.original.guards, strict=True)
        is_fragile = any(a.value > (1.02 * max(b.value, 1) if b.value < 2 else 2) for a, b in pairs)
        failures, excess, _ = found.score.rank
        return failures, excess > 0, is_fragile, found.robust_cost + excess * abs(found.robust_cost)

    def _judge(
        self, values: np.ndarray, outcome: Outcome, analysed: AnalysedCases | None
    ) -> Validated:
        robustness = self._rollouts.robustness
        is_lost = lost_flights(outcome, self._original_outcome)
        goals = self._goal_scores(self._rollouts.goals, outcome, analysed)
        result = score(goals, outcome, np.flatnonzero(is_lost).tolist())
        cost = result.cost
        if robustness.dispersed:
            dispersed = self._fly(values, robustness.spread(len(self._numbers), self.crossovers))
            goals = self._goal_scores(self._rollouts.goals, dispersed, analysed)
            cost = (cost + score(goals, dispersed).cost) / 2
        guards = self._goal_scores(robustness.guards if analysed else (), outcome, analysed)
        return Validated(values, result, guards, cost, outcome, analysed)

    def _goal_scores(
        self, goals: Sequence[Goal], outcome: Outcome, analysed: AnalysedCases | None
    ) -> list[GoalScore]:
        found, has_stopped = [], bool(outcome.stopped.any())
        for index, goal in enumerate(goals):
            if isinstance(goal, MarginGoal):
                assert self.meter and analysed
                measured, numbers = self.meter.measure(goal, analysed), self.margin_cases
            else:
                numbers = np.flatnonzero(outcome.counts)
                measured = Measured(*(part[numbers, index] for part in outcome.measured))
            found.append(judge(goal, measured, numbers, has_stopped))
        return found

    def _fly(self, values: np.ndarray, spread: np.ndarray) -> Outcome:
        return self._rollouts.fly(self._flights(values, spread), keeps_traces=True)

    def _flights(self, values: np.ndarray, spread: np.ndarray) -> Flights:
        count = len(self._numbers)
        return Flights(np.tile(values, (count, 1)), self._numbers, spread, np.ones(count, bool))

    def _corners(self, trimmed: np.ndarray) -> np.ndarray:
        """Return the cases whose margins are measured: the outermost trims, and some plain ones."""
        engaged = self._rollouts.sampler.original.engaged
        features = standardised(take(engaged and engaged.start, trimmed), len(trimmed))
        chosen = dict.fromkeys([*trimmed[outermost(features, _MARGIN_CASES // 2)], *trimmed])
        return np.array([*chosen][:_MARGIN_CASES])

    def _first_margins(self) -> tuple[MarginMeter | None, str | None, AnalysedCases | None]:
        """Return the meter, or why there is none, and the original parameters' margins."""
        sampler, robustness = self._rollouts.sampler, self._rollouts.robustness
        asked = [goal for goal in self._rollouts.goals if isinstance(goal, MarginGoal)]
        if not (asked or robustness.loops):
            return None, None, None
        if not asked and _starts_on_ground(sampler.case):
            return None, "the cases start on the ground, with no steady flight to linearise", None
        meter = MarginMeter(sampler, [*asked, *robustness.guards], robustness.loops)
        try:
            return meter, None, meter.analyse(sampler.space.original, self.margin_cases)
        except ModelError as error:
            if asked:
                raise
            return None, error.cause, None


def _starts_on_ground(cases: Case | None) -> bool:
    return bool(cases and cases.start.has_ground and np.any(cases.at_rest([_WOW])[_WOW]))
