"""Evaluates a scenario's goals on a batch that is flown in parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsim import Aircraft, Case, Flight, margins
from jaxsim.analysis.engaged import Engagement, engaged_trims, engagement
from jaxsim.analysis.feedback import loops_of
from jaxsim.core.status import is_trim_failure
from jaxsim.montecarlo.parts import take
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured, SignalGoal
from jaxsim.optimize.goals.in_flight import GoalMeter
from jaxsim.optimize.tuning.scoring import GoalScore, judge

MAX_MARGIN_CASES = 256  # limited, because each case needs its own linear model


class GoalEvaluator:
    """An accumulator that measures goals on each part of a batch, and then scores them.

    A margin goal that names no loop applies to the loops of the ``tuned`` parameters. ``timed``
    names the inputs that change in flight.
    """

    def __init__(
        self, aircraft: Aircraft, goals: Sequence[Goal], tuned: Sequence[str], timed: Sequence[str]
    ) -> None:
        self._aircraft, self.goals = aircraft, goals
        self.meter = GoalMeter(aircraft, [x for x in goals if isinstance(x, SignalGoal)], timed)
        self._loops = {
            goal: goal.loops(aircraft, loops_of(aircraft.model, tuned))
            for goal in goals
            if isinstance(goal, MarginGoal)
        }
        self._parts: dict[Goal, list[Measured]] = {goal: [] for goal in goals}
        self.cases, self._any_stopped = 0, False  # of those that have a trim
        self._numbers: list[np.ndarray] = []

    def engaged(self, case: Case) -> Engagement | None:
        """Return what a case's margins are measured from, if any goal needs them."""
        return engagement(case) if self._loops else None

    def margins(self, engaged: Engagement) -> dict[Goal, Measured]:
        """Measure the margin goals on a batch of cases that all have a trim."""
        trims = engaged_trims(self._aircraft.model, engaged)
        return {
            goal: goal.measure([*margins(self._aircraft, trims, loops).values()])
            for goal, loops in self._loops.items()
        }

    def add(
        self,
        numbers: np.ndarray,
        flights: Flight,
        measured: list[Measured],
        engaged: Engagement | None,
    ) -> None:
        """Add one part's results, as NumPy arrays. Cases that failed to trim are left out."""
        trimmed = np.flatnonzero(~is_trim_failure(flights.status))
        self._any_stopped |= bool(flights.stopped[trimmed].any())
        found: dict[Any, Measured] = dict(
            zip(self.meter.goals, take(measured, trimmed), strict=True)
        )
        if engaged and len(chosen := trimmed[: max(MAX_MARGIN_CASES - self.cases, 0)]):
            found |= self.margins(take(engaged, chosen))
        for goal, part in found.items():
            self._parts[goal].append(part)
        self._numbers.append(numbers[trimmed])
        self.cases += len(trimmed)

    def scores(self) -> list[GoalScore]:
        """Return the score of each goal over all the parts added so far."""
        joined = (
            Measured(*map(np.concatenate, zip(*self._parts[g], strict=True))) for g in self.goals
        )
        return [
            judge(goal, measured, np.concatenate(self._numbers), self._any_stopped)
            for goal, measured in zip(self.goals, joined, strict=True)
        ]
