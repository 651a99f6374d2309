"""Reads a table of inputs, as people and spreadsheets save it, a part at a time."""

import csv
import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from jaxsim.core.clock import TIME
from jaxsim.parsers.errors import ModelError, Source, suggest
from jaxsim.parsers.names import canonical
from jaxsim.scenario.text import read_lines

MAX_BYTES = 500_000_000
TIMES = (TIME, "time", "t", "time (s)", "time [s]", "time_s", "seconds")  # headings
_CELLS_A_PART = 2**17
_SEPARATORS = (",", ";", "\t", "|", " ")
_MOST_TITLE_ROWS = 50
_NUMBER = re.compile(
    r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I | re.ASCII
)
_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}
_BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "-")
# By the end of a property's name: the ways to write its unit.
_UNITS = {
    "-rad": "rad radian radians",
    "-deg": "deg degree degrees °",
    "-rad_sec": "rad/s rad/sec rad_sec",
    "-deg_sec": "deg/s deg/sec deg_sec °/s",
    "-ft": "ft feet",
    "-meters": "m meters metres",
    "-fps": "fps ft/s ft/sec",
    "-kts": "kt kts kn knots kcas keas ktas",
    "-mps": "m/s",
    "-sec": "s sec seconds",
    "-ms": "ms msec",
}

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Columns:
    values: dict[str, np.ndarray]
    ignored: list[str]  # headings that name nothing known
    lines: np.ndarray  # of the rows
    times: np.ndarray  # NaN where no column gives a row's seconds


def read_columns(path: Path, known: Collection[str], may_be_blank: bool = False) -> Columns:
    parts = list(read_parts(path, known, may_be_blank))
    values = {name: np.concatenate([p.values[name] for p in parts]) for name in parts[0].values}
    lines, times = map(np.concatenate, zip(*((p.lines, p.times) for p in parts), strict=True))
    return Columns(values, parts[0].ignored, lines, times)


def read_parts(
    path: Path, known: Collection[str], may_be_blank: bool = False, most_rows: int = _CELLS_A_PART
) -> Iterator[Columns]:
    """The header is the row that names the most of ``known``. Other columns may hold anything.

    If a cell ``may_be_blank``, it is then NaN. Only the last part shows that the table is sound.
    """
    lines = read_lines(path, MAX_BYTES)
    top = list(islice(lines, 10 * _MOST_TITLE_ROWS))
    separator, (header_line, header), places = _find_header(top, known, path)
    rows: Iterator[_Row] = _rows(chain(top, lines), separator, path, is_strict=True)
    rows = (row for row in rows if row[0] > header_line)
    first = list(islice(rows, 2))
    if len(first) == 2 and _is_units(first[0], places, path):
        del first[0]
    if not first:
        raise ModelError("there are no rows under the header", Source(path, header_line))
    ignored = [name for place, name in enumerate(header) if name and place not in places.values()]
    numbers, rows = _Numbers(places, len(header), path, may_be_blank), chain(first, rows)
    clock = next((i for i, name in enumerate(header) if name.lower() in TIMES), len(header))
    while part := list(islice(rows, min(_CELLS_A_PART // len(header) + 1, most_rows))):
        stamps = ("".join(cells[clock : clock + 1]) for _, cells in part)
        times = [float(x.replace(",", ".")) if _NUMBER.fullmatch(x) else math.nan for x in stamps]
        yield Columns(numbers.read(part), ignored, np.array([n for n, _ in part]), np.array(times))
    numbers.refuse_doubts()


def _find_header(
    top: list[str], known: Collection[str], path: Path
) -> tuple[str, _Row, dict[str, int]]:
    """Returns the separator, the header, and the place of each known name in it."""
    by_lower_case: dict[str, list[str]] = {}
    for name in known:
        by_lower_case.setdefault(name.lower(), []).append(name)

    def matches(heading: str) -> list[str]:
        name, lower = canonical(heading) or heading, heading.lower()
        return [name] if name in known else by_lower_case.get(canonical(lower) or lower, [])

    def merit(choice: tuple[str, _Row, _Row]) -> tuple[int, bool]:
        _, (_, header), (_, following) = choice
        return sum(bool(matches(cell)) for cell in header), len(following) <= len(header)

    choices = []
    for separator in _SEPARATORS:
        rows = list(islice(_rows(top, separator, path), _MOST_TITLE_ROWS))
        choices += [(separator, *pair) for pair in zip(rows, [*rows[1:], (0, [])], strict=False)]
    if not choices:
        raise ModelError(
            "is empty; expected a header of properties, and a row for each step", Source(path)
        )
    separator, (header_line, header), _ = best = max(choices, key=merit)
    if known and not merit(best)[0]:
        cause = f"no column names an input{suggest(''.join(header[-1:]), known)}"
        raise ModelError(cause, Source(path, header_line))

    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        for name in (found := matches(heading)):
            if len(found) > 1 or places.setdefault(name, place) != place:
                cause = (
                    f"{heading} may be {' or '.join(found)}"
                    if found[1:]
                    else f"two columns give {name}"
                )
                raise ModelError(cause, Source(path, header_line))
    return separator, (header_line, header), places


def _is_units(row: _Row, places: dict[str, int], path: Path) -> bool:
    """Whether the row holds units, and no numbers. It raises for a unit that is wrong."""
    line, cells = row
    words = [cell.lower().strip("[]() ") for cell in cells]
    own = {name: words[place] for name, place in places.items() if place < len(words)}
    if any(re.match(r"[-+−.,]*\d", x) and not re.fullmatch("1(/.+)?", x) for x in own.values()):
        return False
    if all(x in (*_BLANKS[:-1], "1") or _NUMBER.fullmatch(x) for x in own.values()):
        return False
    for name, word in own.items():
        ending = "-" + name.rpartition("-")[2] if "/" in name else "-sec"  # a column of times
        others = " ".join(units for other, units in _UNITS.items() if other != ending)
        if ending in _UNITS and word in others.split():
            cause = f"{name} is in {_UNITS[ending].split()[0]}, but its column is in {word}"
            raise ModelError(f"{cause}; convert it, or rename the column", Source(path, line))
    return True


def _rows(
    lines: Iterable[str], separator: str, path: Path, is_strict: bool = False
) -> Iterator[_Row]:
    """Those that hold something, each with its line's number, less empty cells at the end."""
    read: list[str] = []  # the lines of the present row

    def noted(line: str) -> str:
        read.append(line)
        return line.removesuffix("\n") + "\n"

    reader = csv.reader(map(noted, lines), delimiter=separator, skipinitialspace=True)
    first = 1
    try:
        for row in reader:
            cells, text = [cell.strip() for cell in row], "".join(read)
            if is_strict and text.count('"') % 2 and any("\n" in cell for cell in row):
                raise ModelError("a quote is never closed", Source(path, first))
            while cells and not cells[-1]:
                cells.pop()
            if cells or text.strip() == '""':  # a lone column's empty cell is no empty row
                yield first, cells
            first = reader.line_num + 1
            read.clear()
    except csv.Error as error:
        raise ModelError(f"not a table: {error}", Source(path, reader.line_num)) from None


class _Numbers:
    def __init__(self, places: dict[str, int], width: int, path: Path, may_be_blank: bool) -> None:
        self._places, self._width, self._path = places, width, path
        self._blanks = _BLANKS if may_be_blank else ()
        # For each of "." and ",": a cell that has it, and whether one can only be a decimal mark.
        self._seen: dict[str, tuple[int, str]] = {}
        self._certain: set[str] = set()

    def read(self, rows: list[_Row]) -> dict[str, np.ndarray]:
        columns: dict[str, list[float]] = {name: [] for name in self._places}
        for line, cells in rows:
            if len(cells) > self._width:
                cause = f"the row has {len(cells)} cells, and the header {self._width}"
                raise ModelError(cause, Source(self._path, line))
            for name, place in self._places.items():
                cell = cells[place].replace("−", "-") if place < len(cells) else ""
                columns[name].append(self._number(cell, name, line))
        return {name: np.array(values) for name, values in columns.items()}

    def refuse_doubts(self) -> None:
        seen, certain = self._seen, self._certain
        if "," in seen and ("." in seen or "," not in certain):
            line, cell = seen["." if "," in certain and "." not in certain else ","]
            cause = f"{cell!r} is ambiguous; use one decimal mark, and no thousands separator"
            raise ModelError(cause, Source(self._path, line))

    def _number(self, cell: str, name: str, line: int) -> float:
        if not _NUMBER.fullmatch(cell):
            if cell.lower() in self._blanks:
                return math.nan
            cause = f"expected a number for {name}, found {cell!r}"
            raise ModelError(cause, Source(self._path, line))
        for mark, thousands in _THOUSANDS.items():
            if mark in cell and mark not in self._certain:
                self._seen.setdefault(mark, (line, cell))
                self._certain |= set() if thousands.fullmatch(cell) else {mark}
        return float(cell.replace(",", "."))
