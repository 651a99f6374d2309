"""Evaluates a scenario's goals on a batch that is flown in parts."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, Flight, margins
from jaxsim.analysis.engaged import Engagement, engaged_trims, engagement
from jaxsim.analysis.feedback import loops_of
from jaxsim.core.status import is_trim_failure
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured, SignalGoal, Traces, end_times
from jaxsim.optimize.tuning.sampling import take
from jaxsim.optimize.tuning.scoring import GoalScore, judge

MAX_MARGIN_CASES = 256  # limited, because each case needs its own linear model


class GoalEvaluator:
    """An accumulator that measures goals on each part of a batch, and then scores them.

    A margin goal that names no loop applies to the loops of the ``tuned`` parameters.
    """

    def __init__(self, aircraft: Aircraft, goals: Sequence[Goal], tuned: Sequence[str]) -> None:
        self._aircraft, self.goals = aircraft, goals
        self._signal_goals = [goal for goal in goals if isinstance(goal, SignalGoal)]
        self.signals = sorted(
            {aircraft.model.readable(n) for g in self._signal_goals for n in g.reads}
        )
        self._loops = {
            goal: goal.loops(aircraft, loops_of(aircraft.model, tuned))
            for goal in goals
            if isinstance(goal, MarginGoal)
        }
        self._parts: dict[Goal, list[Measured]] = {goal: [] for goal in goals}
        self.cases, self._any_stopped = 0, False
        self._flown, self._numbers = 0, list[int]()  # the count of all cases, and those with a trim

    def initial_values(self, case: Case) -> dict[str, jax.Array]:
        """Return the goals' signals at the start of a case, before any input."""
        return case.at_rest(self.signals) if self.signals else {}

    def engaged(self, case: Case) -> Engagement | None:
        """Return what a case's margins are measured from, if any goal needs them."""
        return engagement(case) if self._loops else None

    def measure(self, flights: Flight, rest: dict[str, jax.Array]) -> list[Measured]:
        """Measure the signal goals under ``jit``. The flights must record every frame."""
        has_trim = ~is_trim_failure(flights.status)
        rest = {name: jnp.broadcast_to(x, has_trim.shape) for name, x in rest.items()}
        records = {name: flights[name] for name in self.signals}
        seconds = flights.dt * flights.samples
        traces = Traces(records, rest, has_trim, flights.dt, seconds, ends=end_times(flights))
        return [goal.measure(traces) for goal in self._signal_goals]

    def add(self, flights: Flight, measured: list[Measured], engaged: Engagement | None) -> None:
        """Add one part's results, as NumPy arrays. Cases that failed to trim are left out."""
        trimmed = np.flatnonzero(~is_trim_failure(flights.status))
        self._any_stopped |= bool(flights.stopped[trimmed].any())
        found: dict[Any, Measured] = {
            goal: Measured(*(x[trimmed] for x in part))
            for goal, part in zip(self._signal_goals, measured, strict=True)
        }
        if engaged and len(chosen := trimmed[: max(MAX_MARGIN_CASES - self.cases, 0)]):
            trims = engaged_trims(self._aircraft.model, take(engaged, chosen))
            for goal, loops in self._loops.items():
                found[goal] = goal.measure([*margins(self._aircraft, trims, loops).values()])
        for goal, part in found.items():
            self._parts[goal].append(part)
        self._numbers += (self._flown + trimmed).tolist()
        self.cases, self._flown = len(self._numbers), self._flown + len(flights.status)

    def scores(self) -> list[GoalScore]:
        """Return the score of each goal over all the parts added so far."""
        joined = (
            Measured(*map(np.concatenate, zip(*self._parts[g], strict=True))) for g in self.goals
        )
        return [
            judge(goal, measured, np.array(self._numbers), self._any_stopped)
            for goal, measured in zip(self.goals, joined, strict=True)
        ]
