"""The loops' margins at each case's engaged trim, and their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxsim import State
from jaxsim.analysis.crossings import Crossing
from jaxsim.analysis.engaged import Engagement, engaged_trims
from jaxsim.analysis.loops import MAX_GROWTH, LoopGroup, loop_groups
from jaxsim.analysis.margins import LoopAnalysis, analyse
from jaxsim.analysis.periodic import single_threaded
from jaxsim.montecarlo.parts import take
from jaxsim.optimize.goals.goal import MarginGoal, Measured
from jaxsim.optimize.tuning.sampling import CaseSampler

_STEP = 1e-4  # in the optimiser's coordinates; the linear models are in float64
_MAX_ROWS = 16  # for each goal


class MarginRow(NamedTuple):
    """One smooth piece of a margin goal: a crossing, or the growth rate of an unstable case."""

    value: float
    case: int  # the index in the batch
    loop: str
    crossing: Crossing | None


@dataclass(frozen=True)
class AnalysedCases:
    states: State  # the engaged trims, without the tuned parameters
    loops: dict[str, LoopAnalysis]


class MarginMeter:
    """The measurement of margin goals, with any values of the parameters."""

    def __init__(self, sampler: CaseSampler, goals: Sequence[MarginGoal], loops: Sequence[str]):
        assert sampler.case
        self._sampler, self._model = sampler, sampler.case.aircraft.model
        self._loops = {goal: goal.loops(sampler.case.aircraft, loops) for goal in goals}
        self.labels = [*dict.fromkeys([*loops, *(n for own in self._loops.values() for n in own)])]

    def analyse(self, values: np.ndarray, numbers: np.ndarray) -> AnalysedCases:
        rows = np.tile(values, (len(numbers), 1))
        engaged = self._sampler(rows, numbers).engaged
        assert engaged
        # The setpoints that the original parameters need are nearly right for any others.
        inputs = {name: x[numbers] for name, x in self._setpoints.items()}
        states = engaged_trims(self._model, Engagement(self._with(engaged.start, rows), inputs))
        groups = loop_groups(self._model, states, self.labels, together=True)
        return AnalysedCases(states, {n: x for g in groups for n, x in analyse(g).items()})

    @cached_property
    def _setpoints(self) -> dict[str, np.ndarray]:
        sampler, engaged = self._sampler, self._sampler.original.engaged
        assert engaged
        start = self._with(engaged.start, np.tile(sampler.space.original, (sampler.count, 1)))
        states = engaged_trims(self._model, engaged._replace(start=start))
        return {n: np.asarray(states.values.get(n, x)) for n, x in engaged.inputs.items()}

    def measure(self, goal: MarginGoal, cases: AnalysedCases) -> Measured:
        return goal.measure([cases.loops[loop].margins() for loop in self._loops[goal]])

    def rows(self, goal: MarginGoal, cases: AnalysedCases) -> list[MarginRow]:
        """Return the pieces that set the goal's value, or are nearest to it, worst first."""
        found = []
        for loop in self._loops[goal]:
            analysis = cases.loops[loop]
            for case, growth in enumerate(analysis.growth):
                if growth > MAX_GROWTH:
                    found.append(MarginRow(goal.value_of(0.0, growth), case, loop, None))
                    continue
                own = (each for each in analysis.crossings[case] if each.kind == goal.kind)
                found += [MarginRow(goal.value_of(x.margin), case, loop, x) for x in own]
        found.sort(key=lambda row: -row.value)
        # One row for each case: its worst crossing, or else the same unstable mode in each loop.
        worst = list({row.case: row for row in reversed(found)}.values())[::-1]
        if goal.judged_over != "worst" or (found and not found[0].crossing):
            return worst[: 3 if goal.judged_over == "worst" else None]
        by_loop = {row.loop: row for row in reversed(found)}.values()
        return list(dict.fromkeys([*found[:_MAX_ROWS], *by_loop]))

    @single_threaded()
    def gradients(
        self, x: np.ndarray, free: np.ndarray, cases: AnalysedCases, rows: dict[MarginRow, float]
    ) -> dict[MarginRow, np.ndarray]:
        """Return each row's gradient. ``rows`` gives the derivative of its value by its margin.

        A margin's change follows from the change of the response at its crossing. So each
        parameter costs one linear model and one solve, and no search over frequency.
        """
        points = x + np.vstack([np.zeros(len(x)), _STEP * np.eye(len(x))[free]])
        values, count = self._sampler.space.unbounded(points), len(points)
        needed, found = sorted({row.case for row in rows}), {row: np.zeros(len(x)) for row in rows}
        if not needed:
            return found
        states = self._with(
            take(cases.states, np.repeat(needed, count)), np.tile(values, (len(needed), 1))
        )
        for group in loop_groups(self._model, states, self.labels, together=True):
            for position, case in enumerate(needed):
                own = [row for row in rows if row.case == case and row.loop in group.labels]
                systems = range(position * count, (position + 1) * count)
                for row, changes in _changes(group, systems, own).items():
                    found[row][free] = np.nan_to_num(changes) * (rows[row] / _STEP)
        return found

    def _with(self, states: State, values: np.ndarray) -> State:
        named = self._sampler.space.named(values.T)
        given = {name: named[name] for name in self._sampler.original.forwarded}
        return self._model.with_settings(states, self._model.settings(given))


def _changes(
    group: LoopGroup, systems: range, rows: list[MarginRow]
) -> dict[MarginRow, np.ndarray]:
    """Return the change of each row's margin, or growth rate, from the first system to the rest."""
    found, crossings = {}, {row: row.crossing for row in rows if row.crossing}
    if crossings:
        frequencies = np.array([crossing.frequency for crossing in crossings.values()])
        responses = np.array([group.open_loop(system, frequencies) for system in systems])
        for index, (row, crossing) in enumerate(crossings.items()):
            loop = responses[:, group.labels.index(row.loop), index]
            found[row] = (crossing.sensitivity * np.log(loop[1:] / loop[0])).real
    for row in (row for row in rows if not row.crossing):
        growth = np.array([group.growth(i)[group.labels.index(row.loop)] for i in systems])
        found[row] = np.log1p(growth[1:].clip(0)) - np.log1p(growth[0])
    return found
