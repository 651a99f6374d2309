"""Reads a table of inputs, as people and spreadsheets save it."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from jaxsim.parsers.errors import ModelError, Source, suggest
from jaxsim.parsers.names import canonical
from jaxsim.scenario.text import read_text

MAX_BYTES = 500_000_000
_SEPARATORS = (",", ";", "\t", "|", " ")
_MOST_TITLE_ROWS = 50
_NUMBER = re.compile(
    r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I | re.ASCII
)
_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Columns:
    values: dict[str, np.ndarray]
    ignored: list[str]  # headings that name nothing known
    lines: list[int]  # of the rows


def read_columns(path: Path, known: Collection[str]) -> Columns:
    """The header is the row that names the most of ``known``. Other columns may hold anything."""
    lines = read_text(path, MAX_BYTES).split("\n")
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
        top = list(islice(_rows(lines[: 10 * _MOST_TITLE_ROWS], separator, path), _MOST_TITLE_ROWS))
        choices += [(separator, *pair) for pair in zip(top, [*top[1:], (0, [])], strict=False)]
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
    rows = [row for row in _rows(lines, separator, path, True) if row[0] > header_line]
    if not rows:
        raise ModelError("there are no rows under the header", Source(path, header_line))
    ignored = [heading for heading in header if heading and not matches(heading)]
    return Columns(_numbers(rows, places, len(header), path), ignored, [line for line, _ in rows])


def _rows(lines: list[str], separator: str, path: Path, is_strict: bool = False) -> Iterator[_Row]:
    """Those that hold something, each with its line's number, less empty cells at the end."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    first = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if (
                is_strict
                and any("\n" in cell for cell in row)
                and "".join(lines[first - 1 : reader.line_num]).count('"') % 2
            ):
                raise ModelError("a quote is never closed", Source(path, first))
            while cells and not cells[-1]:
                cells.pop()
            if (
                cells or lines[first - 1].strip() == '""'
            ):  # a lone column's empty cell is no empty row
                yield first, cells
            first = reader.line_num + 1
    except csv.Error as error:
        raise ModelError(f"not a table: {error}", Source(path, reader.line_num)) from None


def _numbers(
    rows: list[_Row], places: dict[str, int], width: int, path: Path
) -> dict[str, np.ndarray]:
    columns: dict[str, list[float]] = {name: [] for name in places}
    # For each of "." and ",": a cell that has it, and one where it can only be a decimal mark.
    seen: dict[str, tuple[int, str]] = {}
    certain: set[str] = set()
    for line, cells in rows:
        if len(cells) > width:
            cause = f"the row has {len(cells)} cells, and the header {width}"
            raise ModelError(cause, Source(path, line))
        for name, place in places.items():
            cell = cells[place].replace("−", "-") if place < len(cells) else ""
            if not _NUMBER.fullmatch(cell):
                raise ModelError(
                    f"expected a number for {name}, found {cell!r}", Source(path, line)
                )
            for mark, thousands in _THOUSANDS.items():
                if mark in cell and mark not in certain:
                    seen.setdefault(mark, (line, cell))
                    certain |= set() if thousands.fullmatch(cell) else {mark}
            columns[name].append(float(cell.replace(",", ".")))
    if "," in seen and ("." in seen or "," not in certain):
        line, cell = seen["." if "," in certain and "." not in certain else ","]
        cause = f"{cell!r} is ambiguous; use one decimal mark, and no thousands separator"
        raise ModelError(cause, Source(path, line))
    return {name: np.array(values) for name, values in columns.items()}
