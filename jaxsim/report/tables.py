"""Writes columns as CSV, and summarises a batch."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from jaxsim import Flight, Status
from jaxsim.core.status import is_failure, is_trim_failure
from jaxsim.parsers.writing import writing

Columns = Mapping[str, Any]
EVENT_HEADER = ("event", "fired in", "value", "minimum", "mean", "maximum", "standard deviation")


def write_columns(file: TextIO, parts: Iterable[Columns]) -> None:
    """Write consecutive parts of one table as CSV, with enough digits to read back exactly."""
    writer = csv.writer(file, lineterminator="\n")
    for number, columns in enumerate(parts):
        writer.writerows([columns] * (number == 0))
        writer.writerows(zip(*(np.asarray(c).tolist() for c in columns.values()), strict=True))


def save_columns(
    path: str | PathLike[str], columns: Columns | Iterable[Columns], *, overwrite: bool = False
) -> None:
    """Save named columns as a CSV file, with enough digits to read back exactly.

    Args:
        path: the file to write.
        columns: one-dimensional arrays of equal length, by name; or an iterable of such mappings,
            which are consecutive parts of one table.
        overwrite: replace the file even if jaxsim didn't write it, or it has changed since.

    Raises:
        ModelError: if the file can't be written, or may not be replaced.

    Example:
        >>> import pathlib, tempfile
        >>> from jaxsim.report.tables import save_columns
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "climb.csv")
        ...     save_columns(path, {"t": [0.0, 0.5], "h": [100.0, 102.5]})
        ...     print(path.read_text().split())
        ['t,h', '0.0,100.0', '0.5,102.5']
    """
    with writing(Path(path), overwrite) as new, new.open("w", newline="", encoding="utf-8") as file:
        write_columns(file, [columns] if isinstance(columns, Mapping) else columns)


@dataclass
class Statistics:
    """The count, range, mean and spread of some values, accumulated part by part."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    mean: float = 0.0
    squares: float = 0.0  # the sum of the squared distances from the mean

    def add(self, values: np.ndarray) -> None:
        if not len(values := values.astype(np.float64)):
            return
        shift, share = values.mean() - self.mean, len(values) / (self.count + len(values))
        self.squares += len(values) * values.var() + self.count * share * shift**2
        self.count, self.mean = self.count + len(values), self.mean + share * shift
        self.low, self.high = values.min(initial=self.low), values.max(initial=self.high)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / self.count)


class BatchSummary:
    """Statistics of a batch, accumulated part by part so that memory doesn't grow with its size."""

    def __init__(self) -> None:
        self.outcomes: Counter[Status] = Counter()
        self._ends: dict[str, Statistics] = defaultdict(Statistics)
        self._events: dict[tuple[str, str], Statistics] = defaultdict(Statistics)

    def add(self, flights: Flight, record: Sequence[str], has_cost: bool) -> None:
        status = np.asarray(flights.status)
        self.outcomes.update(
            {Status(s): int(n) for s, n in zip(*np.unique(status, return_counts=True), strict=True)}
        )
        ends = {name: np.asarray(flights[name])[:, -1] for name in record}
        if has_cost:
            ends["cost of the whole flight"] = np.asarray(flights.cost).sum(axis=1)
        for name, values in ends.items():
            self._ends[name].add(values[~is_failure(status)])
        for event, report in flights.events.items():
            has_fired = (np.asarray(report["count"]) > 0) & ~is_trim_failure(status)
            for key in sorted(report.keys() - {"count"}, key=lambda key: (key != "time-sec", key)):
                self._events[event, key].add(np.asarray(report[key])[has_fired])

    def final_values(self) -> dict[str, tuple[float, float, float]]:
        """Return the minimum, mean and maximum last sample, over the flights that didn't stop."""
        return {name: (x.low, x.mean, x.high) for name, x in self._ends.items() if x.count}

    def event_rows(self) -> list[tuple[str | float, ...]]:
        """Return a row under ``EVENT_HEADER`` for each event's time and each of its records."""
        rows: list[tuple[str | float, ...]] = []
        for (event, key), x in sorted(self._events.items(), key=self._order):
            first = (event, f"{x.count:,}") if key == "time-sec" else ("", "")
            numbers = (x.low, x.mean, x.high, x.deviation) if x.count else (math.nan,) * 4
            rows += [(*first, key, *numbers)] * bool(x.count or key == "time-sec")
        return rows

    def _order(self, item: tuple[tuple[str, str], Statistics]) -> float:
        """Return the mean time of an item's event. JAX has sorted the events by name."""
        times = self._events[item[0][0], "time-sec"]
        return times.mean if times.count else math.inf
