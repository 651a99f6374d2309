"""A script's CSV files: which columns and which frames each gets, and where it is written."""

import csv
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim.controls.functions import evaluate
from jaxsim.core.clock import TIME
from jaxsim.core.slots import slot_name
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.components import references
from jaxsim.parsers.errors import ModelError, suggest, warn
from jaxsim.parsers.names import ROOT, indexed
from jaxsim.parsers.outputs import OutputDirective
from jaxsim.parsers.script import ScriptFile
from jaxsim.parsers.writing import check_target, writing
from jaxsim.scripts.availability import unavailable
from jaxsim.scripts.output_groups import GROUP_COLUMNS, Column
from jaxsim.scripts.runner import Rows

_MAX_RATE = 1000.0  # Hz


def output_settings(outputs: Sequence[OutputDirective]) -> dict[str, float]:
    """Return the properties through which events change the outputs, with their first values."""
    return {
        name: value
        for index, directive in enumerate(outputs)
        for name, value in zip(_setting_names(index), (directive.rate, 1.0), strict=True)
    }


def _setting_names(index: int) -> tuple[str, str]:
    prefix = indexed("simulation/output", index)
    return f"{prefix}/log_rate_hz", f"{prefix}/enabled"


class OutputFile:
    """One directive's file. Its columns are added to the model as derived values."""

    def __init__(self, file: ScriptFile, index: int, model: AircraftModel, path: Path) -> None:
        self.path, self._directive, self._dt = path, file.outputs[index], file.dt
        columns = list(self._columns(file, model))
        for key in sorted(unavailable(model, {str(i): x for i, (_, x) in enumerate(columns)})):
            heading = columns[int(key)][0]
            warn(f"{self._directive.source}: {heading} isn't simulated, so it is written as nan")
            columns[int(key)] = heading, lambda _: math.nan
        self._headings = ["Time", *(heading for heading, _ in columns)]
        self._names = [TIME, *(slot_name(f"output-{index}", str(i)) for i in range(len(columns)))]
        model.layout.derived |= dict(zip(self._names[1:], (x for _, x in columns), strict=True))
        self._settings = _setting_names(index)
        self.recorded = [*self._names, *self._settings]
        self.paths: list[Path] = []  # those written so far
        self._waited = 0
        self._write: Callable[[Any], Any] | None = None

    def _columns(self, file: ScriptFile, model: AircraftModel) -> Iterator[Column]:
        for group in self._directive.groups:
            yield from GROUP_COLUMNS[group](file.aircraft)
        known = set(model.properties) - set(model.missing) | model.layout.branches
        for each in self._directive.recordings:
            if unknown := [name for name in references(each.value) if name not in known]:
                cause = f"there is no property {unknown[0]} to write{suggest(unknown[0], known)}"
                warn(f"{self._directive.source}: {cause}")
            else:
                full = each.name if each.name.startswith("/") else f"{ROOT}/{each.name}"
                yield each.caption or full, partial(evaluate, each.value)

    def add(self, rows: Rows, files: ExitStack, overwrite: bool) -> None:
        """Write those of the rows that are due. ``files`` keeps the file open."""
        if self._write is None or rows.begins_file:
            self._open(files, overwrite)
        assert self._write
        due = self._due(rows)
        table = np.column_stack([rows.columns[name][due] for name in self._names])
        self._write(table.tolist())

    def _open(self, files: ExitStack, overwrite: bool) -> None:
        number = f"_{len(self.paths) - 1}" if self.paths else ""
        self.paths.append(self.path.with_stem(self.path.stem + number))
        partial_path = files.enter_context(writing(self.paths[-1], overwrite))
        stream = files.enter_context(partial_path.open("w", newline="", encoding="utf-8"))
        writer = csv.writer(stream, delimiter=self._directive.separator or ",", lineterminator="\n")
        writer.writerow(map(as_text, self._headings))
        self._write = writer.writerows

    def _due(self, rows: Rows) -> list[int]:
        rates, enabled = (rows.columns[name] for name in self._settings)
        with np.errstate(divide="ignore"):
            periods = np.floor(0.5 + 1 / (self._dt * np.clip(rates, 0.0, _MAX_RATE)))
        periods[(enabled == 0) | (periods == 0)] = np.inf
        if rows.is_start:
            self._waited = 0
            return np.flatnonzero(np.isfinite(periods)).tolist()
        due = []
        for index, period in enumerate(periods.tolist()):
            self._waited += 1
            if self._waited >= period:
                due.append(index)
                self._waited = 0
        return due


def as_text(heading: str) -> str:
    """Return a heading that a spreadsheet doesn't take for a formula."""
    return f"'{heading}" if heading.lstrip().startswith(("=", "+", "-", "@")) else heading


def output_paths(
    file: ScriptFile, folder: Path, first: Path | None, overwrite: bool
) -> dict[int, Path]:
    """Return each file's path by its directive's number. All but ``first`` are in the folder."""
    paths: dict[int, Path] = {}
    for index, directive in enumerate(file.outputs):
        if not directive.separator:
            continue
        path = first if first and not paths else _within(folder, directive)
        while path.resolve() in map(Path.resolve, paths.values()):
            path = path.with_stem(f"{path.stem}-{index}")
        check_target(path, overwrite, file.files)
        paths[index] = path
    return paths


def _within(folder: Path, directive: OutputDirective) -> Path:
    name = Path(directive.name.replace("\\", "/"))
    for path in (folder / name, folder / name.name):
        if Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            if path != folder / name:
                warn(f"{directive.source}: {directive.name} is outside the folder; writing {path}")
            return path
    raise ModelError(
        f"{directive.name} leads out of the folder {folder.resolve()}", directive.source
    )
