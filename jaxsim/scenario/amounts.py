"""The amounts that a scenario's cases draw: their names, their distributions and their values."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim.montecarlo import Dispersions, Distribution, Sample, table_rows
from jaxsim.parsers.errors import ModelError, Source, suggest
from jaxsim.parsers.events import event_name
from jaxsim.parsers.names import canonical
from jaxsim.scenario.columns import read_columns
from jaxsim.scenario.schema.draw_keys import Amount, Signal
from jaxsim.scenario.schema.top_level import ScenarioFile
from jaxsim.scenario.toml_file import Key, ScenarioText

MAX_TABLE_BYTES = 50_000_000


@dataclass(frozen=True, eq=False)
class Place:
    """One amount of the file."""

    amount: Amount
    key: tuple[str | int, ...]  # where it is in the file
    stream: str  # what it is drawn from; it also identifies the place
    name: str  # what a table of cases calls it
    within: str | None = None  # the stream of the input that a point's value is added to
    is_time: bool = False


def start_stream(name: str) -> str:
    return f"start {name}"


def param_stream(name: str) -> str:
    return f"param {name}"


def input_stream(name: str, part: str | int = "") -> str:
    return f"input {name} {part}".rstrip()


def event_parameter(event: str, key: Key) -> str:
    """Return the key of the parameter that one of an ``[[event]]`` table's amounts gives."""
    return f"{event_name(event)}:{canonical(str(key[-1]))}"


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Return the names, with a number after any that repeats another."""
    seen, found = set(taken), []
    for name in names:
        spellings = (f"{name} ({n})" if n > 1 else name for n in range(1, len(seen) + 2))
        found.append(next(each for each in spellings if each not in seen))
        seen.add(found[-1])
    return found


class Amounts:
    """Every amount of a scenario, by its stream. Creating it checks them, and reads tables."""

    def __init__(self, text: ScenarioText, file: ScenarioFile, start: Mapping[str, Amount]) -> None:
        self._text, self._start = text, start
        self.places: dict[str, Place] = {}
        for place in _places(file, start):
            if self.places.setdefault(place.stream, place) is not place:
                parameter = place.stream.partition(" ")[2]
                raise text.error(place.key, f"[params] sets {parameter} too; give it in one place")
        self._drawn = {s: x for s, p in self.places.items() if (x := p.amount.distribution(s))}
        self.tables = self._read_tables()
        drawn = [stream for stream in self.places if stream in self._drawn]
        names = distinct(self.places[stream].name for stream in drawn)
        self._names = dict(zip(drawn, names, strict=True))
        for stream, place in self.places.items():
            with text.at(*place.key):
                self.typical(stream)
            if place.is_time:
                self._check_time(place)
        for name, signal in file.inputs.items():
            self._check_order(name, signal)
        self.dispersions = self._joined(file)

    @property
    def params(self) -> list[str]:
        """What is set after the start: ``[params]``, and the events' amounts that vary."""
        places = self.places.values()
        return [x.stream.partition(" ")[2] for x in places if x.key[0] in ("params", "event")]

    def typical(self, stream: str, seen: tuple[str, ...] = ()) -> float:
        """Return a middling value. Raise if ``from`` leaves ``[start]``, or has a cycle."""
        amount = self.places[stream].amount
        own = self._drawn[stream].typical if stream in self._drawn else amount.value or 0.0
        if not (base := amount.base):
            return own
        if base not in self._start:
            raise ModelError(f"[start] has no {base}{suggest(base, self._start)}")
        if base in seen:
            raise ModelError(f"{base} is defined in terms of itself; check its from key")
        return own + self.typical(start_stream(base), (*seen, base))

    def support(self, stream: str) -> tuple[float, float]:
        """Return the lowest and the highest value of an amount, without its ``from``."""
        if stream in self._drawn:
            return self._drawn[stream].support
        return (self.places[stream].amount.value or 0.0,) * 2

    def value(self, stream: str, sample: Sample) -> Any:
        """Return an amount's value in one case, or in a batch."""
        place = self.places[stream]
        value = sample[self._names[stream]] if stream in self._drawn else place.amount.value or 0.0
        if place.amount.base:
            value = value + self.value(start_stream(place.amount.base), sample)
        return self.value(place.within, sample) + value if place.within else value

    def drawn(self, sample: Sample) -> dict[str, Any]:
        """Return each drawn value by its name, with what ``from`` adds to it."""
        return {name: self.value(stream, sample) for stream, name in self._names.items()}

    def _read_tables(self) -> list[Path]:
        users: dict[Path, list[Place]] = {}
        for place in self.places.values():
            if place.amount.table:
                path = self._text.path.parent / Path(place.amount.table).expanduser()
                same = (other for other in users if other.resolve() == path.resolve())
                users.setdefault(next(same, path), []).append(place)
        for path, places in users.items():
            self._drawn |= self._rows(path, places)
        return list(users)

    def _rows(self, path: Path, places: list[Place]) -> dict[str, Distribution]:
        if not path.is_file():
            raise self._text.error([*places[0].key, "table"], f"there is no file {path}")
        headings = {place: place.amount.column or _property_of(place) for place in places}
        headings = {place: canonical(name) or name for place, name in headings.items()}
        table = read_columns(path, set(headings.values()), max_bytes=MAX_TABLE_BYTES)
        for place, heading in headings.items():
            if heading not in table.values:
                cause = f"{path.name} has no column {heading}{suggest(heading, table.ignored)}"
                raise self._text.error(place.key, cause)
            for line in table.lines[~np.isfinite(table.values[heading])]:
                raise ModelError(f"expected a finite number for {heading}", Source(path, int(line)))
        columns: Any = {place.stream: table.values[name] for place, name in headings.items()}
        return table_rows(columns, in_order=any(place.amount.in_order for place in places))

    def _check_order(self, name: str, signal: Signal) -> None:
        streams = [input_stream(name, f"time {i}") for i, _ in enumerate(signal.points)]
        for before, after in pairwise(map(self.typical, streams)):
            if after <= before:
                cause = f"the times must ascend, but {after:g} follows {before:g}"
                raise self._text.error(["inputs", name], cause)

    def _check_time(self, place: Place) -> None:
        """Raise if a time is negative. An unbounded draw may be, and then acts from the start."""
        low, _ = self.support(place.stream)
        low = low if math.isfinite(low) else self.typical(place.stream)
        if low < 0 and not place.amount.base:
            raise self._text.error(place.key, f"expected 0 or more seconds, found {low:g}")

    def _joined(self, file: ScenarioFile) -> Dispersions:
        distributions = {name: self._drawn[stream] for stream, name in self._names.items()}
        key: Key = ["start"]
        try:
            found = Dispersions(distributions, sampling=file.sampling, seed=file.seed)
            is_grid = found.grid_size > 1 and "cases" not in file.model_fields_set
            found = replace(found, size=found.grid_size if is_grid else file.cases)
            correlations: dict[tuple[str, str], float] = {}
            for index, table in enumerate(file.correlation):
                key = ["correlation", index, "between"]
                if table.between in correlations:
                    raise ValueError("an earlier [[correlation]] is between the same two")
                correlations[table.between] = table.coefficient
                replace(found, correlations={table.between: table.coefficient})
            key = ["correlation"]
            return replace(found, correlations=correlations)
        except ValueError as error:
            raise self._text.error(key, str(error)) from None


def _property_of(place: Place) -> str:
    return str(place.key[-1] if place.key[0] == "event" else place.key[1])


def _places(file: ScenarioFile, start: Mapping[str, Amount]) -> Iterator[Place]:
    for name, amount in start.items():
        yield Place(amount, ("start", name), start_stream(name), name)
    for name, amount in file.params.items():
        yield Place(amount, ("params", name), param_stream(name), name)
    for name, signal in file.inputs.items():
        key, held = ("inputs", name), input_stream(name)
        yield Place(signal, key, held, name)
        stream = input_stream(name, "delay")
        yield Place(signal.delay, (*key, "delay"), stream, f"{name} delay", is_time=True)
        several = sum(bool(x.table or x.distribution()) for _, x in signal.points) > 1
        for i, (time, amount) in enumerate(signal.points):
            stream = input_stream(name, f"time {i}")
            yield Place(time, key, stream, f"{name} time {i + 1}", is_time=True)
            label = f"{name} value {i + 1}" if several else name
            yield Place(amount, key, input_stream(name, i), label, within=held)
    for index, table in enumerate(file.event):
        for inner, amount in table.amounts.items():
            parameter, is_time = event_parameter(table.name, inner), inner[0] != "set"
            name, stream = parameter if is_time else inner[-1], param_stream(parameter)
            if not amount.is_constant:
                yield Place(amount, ("event", index, *inner), stream, name, is_time=is_time)
