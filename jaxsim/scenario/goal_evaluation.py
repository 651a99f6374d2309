"""A scenario's goals, judged on a batch that is flown in parts."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, Flight, margins
from jaxsim.analysis.feedback import loops_of
from jaxsim.core.status import is_trim_failure
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured, SignalGoal, Traces
from jaxsim.optimize.tuning.scoring import GoalScore, judge

MOST_MARGINS = 256  # cases: each takes a linear model of its own


class Judging:
    """``tuned`` are the numbers whose loops a margin goal means, if it names none."""

    def __init__(self, aircraft: Aircraft, goals: Sequence[Goal], tuned: Sequence[str]) -> None:
        self._aircraft, self.goals = aircraft, goals
        self._on_signals = [goal for goal in goals if isinstance(goal, SignalGoal)]
        self.signals = sorted(
            {aircraft.model.readable(n) for g in self._on_signals for n in g.reads}
        )
        self._loops = {
            goal: goal.loops(aircraft, loops_of(aircraft.model, tuned))
            for goal in goals
            if isinstance(goal, MarginGoal)
        }
        self._parts: dict[Goal, list[Measured]] = {goal: [] for goal in goals}
        self.cases, self._any_stopped = 0, False

    def rest(self, case: Case) -> dict[str, jax.Array]:
        return case.at_rest(self.signals) if self.signals else {}

    def measure(self, flights: Flight, rest: dict[str, jax.Array]) -> list[Measured]:
        """For use within ``jit``, on flights that record every frame of the ``signals``."""
        has_trim = ~is_trim_failure(flights.status)
        rest = {name: jnp.broadcast_to(x, has_trim.shape) for name, x in rest.items()}
        records = {name: flights[name] for name in self.signals}
        traces = Traces(records, rest, has_trim, flights.dt, flights.dt * flights.samples)
        return [goal.measure(traces) for goal in self._on_signals]

    def add(self, flights: Flight, measured: list[Measured]) -> None:
        """Takes one part's results, as NumPy arrays. Cases with no trim are left out."""
        counts = np.flatnonzero(~is_trim_failure(flights.status))
        self._any_stopped |= bool(flights.stopped[counts].any())
        found: dict[Any, Measured] = {
            goal: Measured(*(x[counts] for x in part))
            for goal, part in zip(self._on_signals, measured, strict=True)
        }
        if self._loops and len(chosen := counts[: max(MOST_MARGINS - self.cases, 0)]):
            final = jax.tree.map(lambda x: x[chosen], flights.final)
            for goal, loops in self._loops.items():
                found[goal] = goal.measure([*margins(self._aircraft, final, loops).values()])
        for goal, part in found.items():
            self._parts[goal].append(part)
        self.cases += len(counts)

    def scores(self) -> list[GoalScore]:
        wholes = (
            Measured(*map(np.concatenate, zip(*self._parts[g], strict=True))) for g in self.goals
        )
        return [
            judge(goal, whole, np.ones(len(whole.value), bool), self._any_stopped)
            for goal, whole in zip(self.goals, wholes, strict=True)
        ]
