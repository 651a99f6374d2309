"""The notices that a script's events print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim.events.firing import count_name, recorded_names, reported_names, time_name
from jaxsim.parsers.events import EventRule
from jaxsim.scripts.runner import Rows


@dataclass(frozen=True)
class Notice:
    """One firing of an event in a script's run. ``str(notice)`` is the text that is printed.

    Attributes:
        event: the event's name, as the script gives it.
        number: its place among the script's events, from 0.
        time: when it fired, in seconds.
        description: its description. It is None if the event has no ``<notify>``.
        values: the caption and the value of each property in its ``<notify>``.
    """

    event: str
    number: int
    time: float
    description: str | None
    values: tuple[tuple[str, float], ...]

    def __str__(self) -> str:
        lines = [f"{self.event} (Event {self.number}) executed at time: {self.time:.6f}".lstrip()]
        lines += [f"    {self.description}"] * bool(self.description)
        return "\n".join(lines + [f"    {name} = {value:.6f}" for name, value in self.values])


class NoticeFinder:
    """A reader of rows, which finds the frames in which events fired."""

    def __init__(self, rules: Sequence[EventRule]) -> None:
        self._rules, self._counts = rules, [0.0] * len(rules)
        self.recorded = [name for rule in rules for name in reported_names(rule)]

    def find(self, rows: Rows) -> list[Notice]:
        return [notice for *_, notice in sorted(self._firings(rows), key=lambda x: x[:2])]

    def _firings(self, rows: Rows) -> Iterator[tuple[int, int, Notice]]:
        for number, rule in enumerate(self._rules) if not rows.is_start else ():
            counts = np.concatenate([[self._counts[number]], rows.columns[count_name(rule)]])
            self._counts[number] = counts[-1]
            for row in np.flatnonzero(np.diff(counts)).tolist():
                values = tuple(
                    (each.caption or each.name, float(rows.columns[name][row]))
                    for each, name in zip(rule.recordings, recorded_names(rule), strict=True)
                )
                time = float(rows.columns[time_name(rule)][row])
                yield row, number, Notice(rule.title, number, time, rule.notice, values)
