"""The options, messages, progress bar and tables that the commands share."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from jaxsim import Aircraft, ModelError
from jaxsim.backends.devices import best_device, describe_devices
from jaxsim.montecarlo.dispersions import MAX_CASES
from jaxsim.parsers.errors import Source
from jaxsim.parsers.saving import plan_saving
from jaxsim.parsers.writing import check_target
from jaxsim.scenario import Scenario

PLOT_FORMATS = (".png", ".svg", ".pdf")


class EngineChoice(StrEnum):
    auto = "auto"
    fused = "fused"
    scan = "scan"


def parse_seconds(text: str | float) -> float:
    """Parse a positive number of seconds, given as a decimal or a fraction."""
    numerator, _, denominator = str(text).partition("/")
    try:
        if 0 < (value := float(numerator) / float(denominator or 1)) < math.inf:
            return value
    except (ValueError, ZeroDivisionError):
        pass
    raise typer.BadParameter(f"expected seconds above zero, such as 0.01 or 1/120; found {text!r}")


ModelArgument = Annotated[
    str, typer.Argument(metavar="NAME|FILE", help="An aircraft's name or path, or a control file.")
]
ScenarioArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[SCENARIO.toml]", help="The scenario file; by default the built-in one."
    ),
]
DtOption = Annotated[
    float,
    typer.Option(
        parser=parse_seconds, metavar="SECONDS", show_default="1/120", help="The time step."
    ),
]
EngineOption = Annotated[
    EngineChoice, typer.Option(help="The back end. auto uses fused if it can, and otherwise scan.")
]
CasesOption = Annotated[
    int | None,
    typer.Option(
        "-n",
        "--cases",
        min=1,
        max=MAX_CASES,
        metavar="N",
        help="The number of cases; by default the scenario's.",
    ),
]
CaseOption = Annotated[
    int | None,
    typer.Option(
        "--case", min=0, max=MAX_CASES, metavar="N", help="Only this case of the batch, from 0."
    ),
]
ForceOption = Annotated[
    bool,
    typer.Option(
        "--force", help="Replace files that jaxsim didn't write, or that were edited since."
    ),
]
RecordOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="A property to output; repeat for more. By default, every component."
    ),
]
SystemsOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="Another folder to search for included systems."),
]
ZeroMissingOption = Annotated[
    bool,
    typer.Option(
        "--zero-missing", help="Use 0 for properties that are read but never defined or given."
    ),
]


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@contextmanager
def on_best_device(aircraft: int) -> Iterator[None]:
    """Use the best device for a batch of this many aircraft. This also works as a decorator."""
    with jax.default_device(best_device(aircraft)):
        yield


def dynamics_in_words(aircraft: Aircraft) -> str:
    return aircraft.dynamics.name.replace("-", " ")


def describe_dynamics(aircraft: Aircraft) -> str:
    return f"Dynamics: {dynamics_in_words(aircraft)}, as {aircraft.dynamics_reason}."


def describe_engine(engine: str, reason: str) -> str:
    why = f", as {reason}" if engine == "scan" else ""
    return f"Device: {describe_devices()}. Back end: {engine}{why}."


class Steps:
    """A progress bar.

    If standard error is not a terminal, it prints a line after each tenth of the work instead, or
    each time the count doubles if the total is unknown.
    """

    def __init__(self, label: str, total: int | None) -> None:
        self._label, self._total, self._mark = label, total, 0
        console = Console(stderr=True)
        columns = (
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[note]}"),
        )
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            *columns,
            console=console,
            disable=not console.is_terminal,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(label, total=total, note="compiling")

    def __enter__(self) -> "Steps":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def reach(self, done: int, note: str = "") -> None:
        """Report that ``done`` units of work are complete."""
        self._bar.update(self._task, completed=done, note=note)
        mark = 10 * done // self._total if self._total else done.bit_length()
        if self._bar.disable and mark > self._mark:
            self._mark, count = mark, f"{done}/{self._total}" if self._total else done
            print(f"{self._label} {count} {note}".rstrip(), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Print a table with numbers right-aligned. Cells are never cut, so names can be copied."""
    rows = list(rows)
    cells = [header, *([c if isinstance(c, str) else f"{c:.5g}" for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<" if isinstance(cell, str) else ">" for cell in (rows or [header])[0]]
    print()
    for row in cells:
        print(
            "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)).rstrip()
        )


def chosen_cases(scenario: Scenario, cases: int | None, case: int | None, default: int) -> range:
    """Return the numbers of the cases that ``-n`` or ``--case`` asks for. Print what one draws."""
    if case is None:
        return range(cases or default)
    if cases is not None:
        raise ModelError("give either -n or --case; a case is the same in a batch of any size")
    if drawn := scenario.drawn(scenario.dispersions.cases(np.array([case]))):
        print_table((f"case {case} draws", ""), ((n, np.ravel(x)[0]) for n, x in drawn.items()))
        print()
    return range(case, case + 1)


def check_saving(
    aircraft: Aircraft, params: Mapping[str, float], folder: Path, force: bool
) -> None:
    """Raise now, before any long work, if the parameters could not be saved in ``folder``."""
    changed = {key: 2 * value or 1.0 for key, value in params.items()}
    plan_saving(aircraft.model.description, aircraft.model.edits(changed), folder, force)


def check_output(
    output: Path, suffixes: Sequence[str], force: bool, sources: Iterable[Path]
) -> None:
    """Raise unless ``output`` has one of the suffixes and may be written."""
    if output.suffix.lower() not in suffixes:
        raise ModelError(f"expected a file name that ends in {', '.join(suffixes)}", Source(output))
    check_target(output, force, sources)
