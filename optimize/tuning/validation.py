"""Selection of the best parameters on held-out validation cases."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxsim import Margins, ModelError, Status
from jaxsim.optimize.goals.goal import Traces
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.rollouts import Outcome, Rollouts
from jaxsim.optimize.tuning.scoring import Score, score

_VALIDATION_BATCHES = 2
_MIN_IMPROVEMENT = 0.002  # as a fraction of the cost; a change that gains less is reverted
_SIGNIFICANT_CHANGE = 0.02  # as a fraction of a flight's cost


@dataclass(frozen=True, eq=False)
class Evidence:
    """The responses and margins of one set of parameters on the validation cases.

    Attributes:
        traces: the recorded signals.
        margins: each loop's margins at the end of each flight, without dispersed gains or delays.
        why_no_margins: the reason, if the margins couldn't be computed.
    """

    traces: Traces
    margins: dict[str, Margins]
    why_no_margins: str | None = None


class Validator:
    """The best parameters so far, by their exact score on cases that the optimiser never sees."""

    def __init__(self, rollouts: Rollouts, space: Space, key: jax.Array) -> None:
        self._rollouts, self._space = rollouts, space
        self._keys = list(jax.random.split(key, (_VALIDATION_BATCHES, rollouts.batch_size)))
        self._values, self._original_outcome = space.original, self._fly(space.original)
        self._best_outcome = self._original_outcome
        if not self._original_outcome.counts.any():
            cause = Status(self._original_outcome.status[0]).cause
            raise ModelError(f"none of the cases can be flown: {cause}")
        self.before = self.after = score(rollouts.goals, self._original_outcome)
        self.choice = self._original_outcome.choice
        self.untrimmed = int((~self._original_outcome.counts).sum())

    @property
    def best(self) -> dict[str, float]:
        return self._space.named(self._values.tolist())

    def offer(self, values: np.ndarray) -> Score:
        """Score these values, and keep them if they are the best so far."""
        outcome, result = self._evaluate(values)
        if result.beats(self.after):
            self._values, self._best_outcome, self.after = values, outcome, result
        return result

    def revert_needless_changes(self) -> None:
        """Revert each change that gains little and hardly affects most flights.

        A table is reverted as a whole, so that it stays smooth.
        """
        space, best = self._space, self.after
        good_enough = replace(best, cost=best.cost + _MIN_IMPROVEMENT * abs(best.cost))
        tables = [list(cells.values()) for cells in space.tables.values()]
        scalars = [[i] for i in range(len(space.names)) if not any(i in table for table in tables)]
        for indices in (*scalars, *tables):
            values = self._values.copy()
            values[indices] = space.original[indices]
            if (values == self._values).all():
                continue
            outcome, result = self._evaluate(values)
            old, new = (x.cost[outcome.counts] for x in (self._best_outcome, outcome))
            is_significant = np.mean(abs(new - old) > _SIGNIFICANT_CHANGE * abs(old)) > 0.5
            if not (is_significant or good_enough.beats(result) or self.before.beats(result)):
                self._values, self._best_outcome, self.after = values, outcome, result

    def _evaluate(self, values: np.ndarray) -> tuple[Outcome, Score]:
        outcome = self._fly(values)
        # A case that has no trim with these parameters counts as a flight that stopped.
        outcome = outcome._replace(counts=self._original_outcome.counts)
        return outcome, score(self._rollouts.goals, outcome)

    def evidence(self) -> tuple[Evidence, ...]:
        """Return the evidence for the original parameters and for the best ones."""
        return tuple(map(self._evidence, (self._original_outcome, self._best_outcome)))

    def _evidence(self, outcome: Outcome) -> Evidence:
        assert outcome.shown
        final = jax.tree.map(lambda x: x[outcome.counts], outcome.final)
        try:
            result = (
                self._rollouts.margins(final, self._rollouts.loops) if self._rollouts.loops else {}
            )
        except ModelError as error:
            return Evidence(outcome.shown, {}, error.cause)
        return Evidence(outcome.shown, result)

    def _fly(self, values: np.ndarray) -> Outcome:
        rows = np.tile(values, (self._rollouts.batch_size, 1))
        parts = (self._rollouts.validate(rows, keys) for keys in self._keys)
        return jax.tree.map(lambda *each: np.concatenate(each), *parts)
