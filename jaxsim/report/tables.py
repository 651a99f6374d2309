"""Columns as CSV, and what a batch comes to."""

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
    """Consecutive parts of one table, with every digit that it takes to read the numbers back."""
    writer = csv.writer(file, lineterminator="\n")
    for number, columns in enumerate(parts):
        writer.writerows([columns] * (number == 0))
        writer.writerows(zip(*(np.asarray(c).tolist() for c in columns.values()), strict=True))


def save_columns(
    path: str | PathLike[str], columns: Columns | Iterable[Columns], *, overwrite: bool = False
) -> None:
    """Writes a CSV file from arrays by name, or from consecutive parts of them."""
    with writing(Path(path), overwrite) as new, new.open("w", newline="", encoding="utf-8") as file:
        write_columns(file, [columns] if isinstance(columns, Mapping) else columns)


class Summary:
    """Gathered part by part, so that a batch of any size takes the same memory."""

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
            ends["the whole flight's cost"] = np.asarray(flights.cost).sum(axis=1)
        for name, values in ends.items():
            values = values[status == 0].astype(np.float64)
            low, total, high = self._ranges.get(name, (np.inf, 0.0, -np.inf))
            self._ranges[name] = (
                values.min(initial=low),
                total + values.sum(),
                values.max(initial=high),
            )

    def ends(self) -> dict[str, tuple[float, float, float]]:
        """The least, the mean and the greatest last sample, of the aircraft still flying."""
        flying = self.outcomes[Status.FLYING]
        return {
            n: (low, total / flying, high)
            for n, (low, total, high) in self._ranges.items()
            if flying
        }
