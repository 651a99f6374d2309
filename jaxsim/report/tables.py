"""Writes columns as CSV, and summarises a batch."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from jaxsim import Flight, Status
from jaxsim.parsers.writing import writing

Columns = Mapping[str, Any]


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


class BatchSummary:
    """Statistics of a batch, accumulated part by part so that memory doesn't grow with its size."""

    def __init__(self) -> None:
        self.outcomes: Counter[Status] = Counter()
        self._ranges: dict[str, tuple[float, float, float]] = {}

    def add(self, flights: Flight, record: Sequence[str], has_cost: bool) -> None:
        status = np.asarray(flights.status)
        self.outcomes.update(
            {Status(s): int(n) for s, n in zip(*np.unique(status, return_counts=True), strict=True)}
        )
        ends = {name: np.asarray(flights[name])[:, -1] for name in record}
        if has_cost:
            ends["cost of the whole flight"] = np.asarray(flights.cost).sum(axis=1)
        for name, values in ends.items():
            values = values[status == 0].astype(np.float64)
            low, total, high = self._ranges.get(name, (np.inf, 0.0, -np.inf))
            self._ranges[name] = (
                values.min(initial=low),
                total + values.sum(),
                values.max(initial=high),
            )

    def final_values(self) -> dict[str, tuple[float, float, float]]:
        """Return the minimum, mean and maximum last sample, over the aircraft still flying."""
        flying = self.outcomes[Status.FLYING]
        return {
            n: (low, total / flying, high)
            for n, (low, total, high) in self._ranges.items()
            if flying
        }
