"""Infers the time step from a table's column of times."""

from pathlib import Path

import numpy as np

from jaxsim.loading import DEFAULT_DT
from jaxsim.parsers.errors import ModelError, Source

_MAX_JITTER = 0.25  # as a fraction of the step; logged times are often rounded


class TimeStepEstimator:
    """An estimator of a table's time step, which takes the times one part at a time."""

    def __init__(self, path: Path) -> None:
        self._path, self._ends, self._steps = path, np.empty(0), 0
        self._extremes: list[tuple[float, int]] = []  # the shortest and longest steps, with lines

    def add(self, times: np.ndarray, lines: np.ndarray) -> None:
        times, lines = times[np.isfinite(times)], lines[np.isfinite(times)]
        if not len(times):
            return
        steps = np.diff(np.concatenate([self._ends[-1:], times]))
        self._ends = np.concatenate([self._ends, times])[[0, -1]]
        if len(steps):
            self._steps += len(steps)
            found = ((steps[i], lines[i - len(steps)]) for i in (steps.argmin(), steps.argmax()))
            self._extremes += found

    def step(self) -> float | None:
        """Return the step in seconds, or None if the times only count rows or are too few."""
        if not self._steps:
            return None
        span = self._ends[1] - self._ends[0]
        mean, sizes = span / self._steps, [size for size, _ in self._extremes]
        worst, line = max(self._extremes, key=lambda extreme: abs(extreme[0] - mean))
        if not abs(worst - mean) < _MAX_JITTER * mean:
            cause = "the times are not evenly spaced, and each row is one step; to ignore them"
            raise ModelError(f"{cause}, give --dt", Source(self._path, int(line)))
        if mean > 1:
            cause = (
                f"the times are {mean:g} apart, which is too long for a step in seconds; give --dt"
            )
            raise ModelError(cause, Source(self._path, int(line)))
        # Prefer the default step, and then a whole rate in Hz, if rounding explains the difference.
        rounding, likely = np.ptp(sizes) + 1e-9 * span, (DEFAULT_DT, 1 / round(1 / mean))
        step = next((x for x in likely if abs(span - self._steps * x) <= rounding), float(mean))
        return None if step == 1 else step
