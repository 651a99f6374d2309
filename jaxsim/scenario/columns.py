"""Reads a delimited table of inputs in parts, accepting the formats that spreadsheets save."""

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
# The headings that mark a column of times.
TIMES = (TIME, "time", "t", "time (s)", "time [s]", "time_s", "seconds")
_CELLS_PER_PART = 2**17
_SEPARATORS = (",", ";", "\t", "|", " ")
_MAX_TITLE_ROWS = 50
_MAX_LISTED = 3
_NUMBER = re.compile(
    r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I | re.ASCII
)
_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}
_BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "-")
# The spellings of each unit, keyed by the suffix that it has in a property's name.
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
    """The numeric columns of a table, or of one part of it.

    Attributes:
        values: the column of each known property.
        ignored: the headings that name no known property.
        lines: the line number of each row.
        times: the time of each row in seconds, or NaN if the table gives none.
    """

    values: dict[str, np.ndarray]
    ignored: list[str]
    lines: np.ndarray
    times: np.ndarray


def read_columns(
    path: Path, known: Collection[str], may_be_blank: bool = False, max_bytes: int = MAX_BYTES
) -> Columns:
    """Read a whole table at once. The arguments are those of ``read_parts``."""
    parts = list(read_parts(path, known, may_be_blank, max_bytes=max_bytes))
    values = {name: np.concatenate([p.values[name] for p in parts]) for name in parts[0].values}
    lines, times = map(np.concatenate, zip(*((p.lines, p.times) for p in parts), strict=True))
    return Columns(values, parts[0].ignored, lines, times)


def read_parts(
    path: Path,
    known: Collection[str],
    may_be_blank: bool = False,
    max_rows: int = _CELLS_PER_PART,
    max_bytes: int = MAX_BYTES,
) -> Iterator[Columns]:
    """Yield a table in parts of at most ``max_rows`` rows.

    The header is the row that names the most properties in ``known``. Other columns may hold
    anything. With ``may_be_blank``, a blank cell is read as NaN. Some errors can only be raised
    after the last part, so the table is known to be valid only once the iterator is exhausted.
    """
    lines = read_lines(path, max_bytes)
    top = list(islice(lines, 10 * _MAX_TITLE_ROWS))
    separator, (header_line, header), indices = _find_header(top, known, path)
    rows: Iterator[_Row] = _rows(chain(top, lines), separator, path, is_strict=True)
    rows = (row for row in rows if row[0] > header_line)
    first = list(islice(rows, 2))
    if len(first) == 2 and _is_units(first[0], indices, path):
        del first[0]
    if not first:
        raise ModelError("there are no rows under the header", Source(path, header_line))
    ignored = [name for index, name in enumerate(header) if name and index not in indices.values()]
    numbers, rows = _NumberParser(indices, len(header), path, may_be_blank), chain(first, rows)
    time_index = next((i for i, name in enumerate(header) if name.lower() in TIMES), len(header))
    while part := list(islice(rows, min(_CELLS_PER_PART // len(header) + 1, max_rows))):
        stamps = ("".join(cells[time_index : time_index + 1]) for _, cells in part)
        times = [float(x.replace(",", ".")) if _NUMBER.fullmatch(x) else math.nan for x in stamps]
        yield Columns(numbers.read(part), ignored, np.array([n for n, _ in part]), np.array(times))
    numbers.check_decimal_marks()


def _find_header(
    top: list[str], known: Collection[str], path: Path
) -> tuple[str, _Row, dict[str, int]]:
    """Return the separator, the header, and the column index of each known name."""
    by_lower_case: dict[str, list[str]] = {}
    for name in known:
        by_lower_case.setdefault(name.lower(), []).append(name)

    def matches(heading: str) -> list[str]:
        name, lower = canonical(heading) or heading, heading.lower()
        return [name] if name in known else by_lower_case.get(canonical(lower) or lower, [])

    def score(choice: tuple[str, _Row, _Row]) -> tuple[int, bool]:
        _, (_, header), (_, following) = choice
        return sum(bool(matches(cell)) for cell in header), len(following) <= len(header)

    choices = []
    for separator in _SEPARATORS:
        rows = list(islice(_rows(top, separator, path), _MAX_TITLE_ROWS))
        choices += [(separator, *pair) for pair in zip(rows, [*rows[1:], (0, [])], strict=False)]
    if not choices:
        raise ModelError(
            "the file is empty; expected a header of properties, and a row for each step",
            Source(path),
        )
    separator, (header_line, header), _ = best = max(choices, key=score)
    if known and not score(best)[0]:
        wanted = "an input" if len(known) > _MAX_LISTED else " or ".join(sorted(known))
        cause = f"no column names {wanted}{suggest(''.join(header[-1:]), known)}"
        if len(known) <= _MAX_LISTED:
            cause += f"; this row has {', '.join(header[:8])}"
        raise ModelError(cause, Source(path, header_line))

    indices: dict[str, int] = {}
    for index, heading in enumerate(header):
        for name in (found := matches(heading)):
            if len(found) > 1 or indices.setdefault(name, index) != index:
                cause = (
                    f"the heading {heading} could mean {' or '.join(found)}"
                    if found[1:]
                    else f"two columns give {name}"
                )
                raise ModelError(cause, Source(path, header_line))
    return separator, (header_line, header), indices


def _is_units(row: _Row, indices: dict[str, int], path: Path) -> bool:
    """Return whether the row holds units and no numbers. Raise if a unit contradicts a name."""
    line, cells = row
    words = [cell.lower().strip("[]() ") for cell in cells]
    own = {name: words[index] for name, index in indices.items() if index < len(words)}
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
    """Yield the line number and the cells of each non-empty row, without trailing empty cells."""
    read: list[str] = []  # the lines of the current row

    def remember(line: str) -> str:
        read.append(line)
        return line.removesuffix("\n") + "\n"

    reader = csv.reader(map(remember, lines), delimiter=separator, skipinitialspace=True)
    first = 1
    try:
        for row in reader:
            cells, text = [cell.strip() for cell in row], "".join(read)
            if is_strict and text.count('"') % 2 and any("\n" in cell for cell in row):
                raise ModelError("a quote is never closed", Source(path, first))
            while cells and not cells[-1]:
                cells.pop()
            if cells or text.strip() == '""':  # a quoted empty cell counts as a row
                yield first, cells
            first = reader.line_num + 1
            read.clear()
    except csv.Error as error:
        raise ModelError(
            f"the file is not a valid table: {error}", Source(path, reader.line_num)
        ) from None


class _NumberParser:
    """A parser of numeric cells, which accepts a point or a comma as the decimal mark."""

    def __init__(self, indices: dict[str, int], width: int, path: Path, may_be_blank: bool) -> None:
        self._indices, self._width, self._path = indices, width, path
        self._blanks = _BLANKS if may_be_blank else ()
        # _seen has the first cell that contains each mark, "." or ",". _certain has the marks that
        # some cell uses in a way that can only be a decimal mark.
        self._seen: dict[str, tuple[int, str]] = {}
        self._certain: set[str] = set()

    def read(self, rows: list[_Row]) -> dict[str, np.ndarray]:
        columns: dict[str, list[float]] = {name: [] for name in self._indices}
        for line, cells in rows:
            if len(cells) > self._width:
                cause = f"the row has {len(cells)} cells, but the header has {self._width}"
                raise ModelError(cause, Source(self._path, line))
            for name, index in self._indices.items():
                cell = cells[index].replace("−", "-") if index < len(cells) else ""
                columns[name].append(self._number(cell, name, line))
        return {name: np.array(values) for name, values in columns.items()}

    def check_decimal_marks(self) -> None:
        """Raise if the table mixes decimal marks, or a comma could be a thousands separator."""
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
