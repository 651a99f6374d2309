"""Trial steps from one point, compared by the objective's merit."""

import numpy as np

from jaxsim.optimize.tuning.objective import Evaluation, Objective


class FlownTrials:
    """The best merit so far among the steps tried from ``x``. It starts as that of ``x``."""

    def __init__(self, objective: Objective, x: np.ndarray) -> None:
        self._objective, self.start = objective, objective.at(x)
        self.scale, self._last = objective.scale(self.start), list[Evaluation]()
        self.merit = objective.merit(self.start, self.scale)

    def best_of(self, steps: np.ndarray) -> int | None:
        """Return the index of the best step, or None if none beats ``merit``."""
        objective, best = self._objective, None
        self._last = objective.evaluate(objective.space.clip(self.start.x + steps))
        # Margins are slow to measure, and can only add to the merit.
        bounds = [objective.merit(each, self.scale, has_margins=False) for each in self._last]
        for index in np.argsort(bounds).tolist():
            if bounds[index] >= self.merit:
                break
            if (merit := objective.merit(self._last[index], self.scale)) < self.merit:
                best, self.merit = index, merit
        return best

    def was_cheap(self, index: int) -> bool:
        at = self._last[index]
        cost = self._objective.model(at, self.scale, has_margins=False).smooth
        return cost < self.merit and not self._objective.failures(at)

    def tops(self, index: int) -> list[float]:
        return [each.top for each in self._objective.model(self._last[index], self.scale).criteria]
