"""The stability margins of a plan's gains, and how far they let the gains move.

The quickest route favours high gains, and never sees the margins that those use up.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxsim import Case, margins
from jaxsim.analysis.engaged import Engagement, engaged_trims, engagement
from jaxsim.analysis.feedback import loops_of
from jaxsim.optimize.goals.goal import Goal, MarginGoal
from jaxsim.optimize.tuning.robustness import DEFAULT_MARGINS

_BISECTIONS = 5


class MarginCheck(NamedTuple):
    """One margin of one loop, in its worst case, with the original gains and the planned ones."""

    goal: MarginGoal
    loop: str
    original: float
    planned: float

    @property
    def is_met(self) -> bool:
        """Whether the margin is enough or, if it was already too small, no smaller."""
        return self.planned >= min(self.goal.at_least, self.original)


class GainGuard:
    """Checks gains at each case's trim, with its loops engaged.

    The scenario's own margin goals apply if it has any, and otherwise the tuner's defaults.

    Attributes:
        unchecked: the gains whose loops are all open there, so that they have no margins.
    """

    def __init__(
        self, cases: Sequence[Case], original: Mapping[str, float], goals: Sequence[Goal]
    ) -> None:
        self._aircraft, self._original = cases[0].aircraft, original
        self._cases = jax.tree.map(lambda *each: np.stack(each), *map(engagement, cases))
        own = {name: loops_of(self._aircraft.model, [name]) for name in original}
        loops = list(dict.fromkeys(loop for each in own.values() for loop in each))
        wanted = [goal for goal in goals if isinstance(goal, MarginGoal)] or DEFAULT_MARGINS
        self._subjects = [
            (goal, loop)
            for goal in wanted
            for loop in (goal.loops(self._aircraft, loops) if goal.loop or loops else ())
        ]
        self._before = self._measured(original)
        pairs = zip(self._subjects, self._before, strict=True)
        is_open = {loop: np.isnan(margin) for (_, loop), margin in pairs}
        self.unchecked = [n for n, x in own.items() if x and all(map(is_open.get, x))]

    def checks(self, gains: Mapping[str, float]) -> list[MarginCheck]:
        rows = zip(self._subjects, self._before, self._measured(gains), strict=True)
        return [MarginCheck(*subject, old, new) for subject, old, new in rows if not np.isnan(old)]

    def safe(self, gains: Mapping[str, float]) -> Mapping[str, float]:
        """Return ``gains``, moved back towards the original ones as far as the margins need."""

        def part(fraction: float) -> dict[str, float]:
            return {
                n: self._original[n] + fraction * (x - self._original[n]) for n, x in gains.items()
            }

        def is_safe(trial: Mapping[str, float]) -> bool:
            return all(check.is_met for check in self.checks(trial))

        if is_safe(gains):
            return gains
        fraction = 0.0
        for step in 0.5 ** np.arange(1, _BISECTIONS + 1):
            fraction += step * is_safe(part(fraction + step))
        return part(fraction)

    def _measured(self, gains: Mapping[str, float]) -> list[float]:
        if not self._subjects:
            return []
        model, (start, inputs) = self._aircraft.model, self._cases
        shape = np.shape(jax.tree.leaves(start)[0])[:1]
        settings = model.settings({name: np.full(shape, x) for name, x in gains.items()})
        states = engaged_trims(model, Engagement(model.with_settings(start, settings), inputs))
        found = margins(self._aircraft, states, {loop for _, loop in self._subjects})
        return [float(np.fmin.reduce(getattr(found[loop], g.kind))) for g, loop in self._subjects]
