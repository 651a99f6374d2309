"""Chooses the result."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxsim import Margins, ModelError, Status
from jaxsim.optimize.goals.goal import Traces
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.rollouts import Outcome, Trials
from jaxsim.optimize.tuning.scoring import Score, score

_CHECK_BATCHES = 2
_WORTHWHILE = 0.002  # of the cost: a change that gains less is undone
_FELT = 0.02  # of a flight's cost


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one set of numbers did on the cases that are kept for checking."""

    traces: Traces
    margins: dict[str, Margins]  # at the end of each flight, with the loops as they are written
    why_no_margins: str | None = None


class Judge:
    """Keeps the best numbers, by their exact score on cases that no step is taken on."""

    def __init__(self, trials: Trials, space: Space, key: jax.Array) -> None:
        self._trials, self._space = trials, space
        self._keys = list(jax.random.split(key, (_CHECK_BATCHES, trials.lanes)))
        self._values, self._first = space.original, self._fly(space.original)
        self._latest = self._first
        if not self._first.counts.any():
            cause = Status(self._first.status[0]).cause
            raise ModelError(f"none of the cases can be flown: {cause}")
        self.before = self.after = score(trials.goals, self._first)
        self.choice = self._first.choice
        self.untrimmed = int((~self._first.counts).sum())

    @property
    def best(self) -> dict[str, float]:
        return self._space.named(self._values.tolist())

    def offer(self, values: np.ndarray) -> Score:
        outcome, found = self._try(values)
        if found.beats(self.after):
            self._values, self._latest, self.after = values, outcome, found
        return found

    def undo_needless_changes(self) -> None:
        """Those that most flights hardly feel. A table goes as a whole, so that it stays smooth."""
        space, best = self._space, self.after
        good_enough = replace(best, cost=best.cost + _WORTHWHILE * abs(best.cost))
        tables = [list(cells.values()) for cells in space.tables.values()]
        lone = [[i] for i in range(len(space.names)) if not any(i in table for table in tables)]
        for places in (*lone, *tables):
            values = self._values.copy()
            values[places] = space.original[places]
            if (values == self._values).all():
                continue
            outcome, found = self._try(values)
            old, new = (x.cost[outcome.counts] for x in (self._latest, outcome))
            is_felt = np.mean(abs(new - old) > _FELT * abs(old)) > 0.5
            if not (is_felt or good_enough.beats(found) or self.before.beats(found)):
                self._values, self._latest, self.after = values, outcome, found

    def _try(self, values: np.ndarray) -> tuple[Outcome, Score]:
        outcome = self._fly(values)
        # A case that these numbers leave with no trim counts as a flight that stopped.
        outcome = outcome._replace(counts=self._first.counts)
        return outcome, score(self._trials.goals, outcome)

    def evidence(self) -> tuple[Evidence, ...]:
        return tuple(map(self._evidence, (self._first, self._latest)))

    def _evidence(self, outcome: Outcome) -> Evidence:
        assert outcome.shown
        final = jax.tree.map(lambda x: x[outcome.counts], outcome.final)
        try:
            found = self._trials.margins(final, self._trials.loops) if self._trials.loops else {}
        except ModelError as error:
            return Evidence(outcome.shown, {}, error.cause)
        return Evidence(outcome.shown, found)

    def _fly(self, values: np.ndarray) -> Outcome:
        rows = np.tile(values, (self._trials.lanes, 1))
        parts = (self._trials.check(rows, keys) for keys in self._keys)
        return jax.tree.map(lambda *each: np.concatenate(each), *parts)
