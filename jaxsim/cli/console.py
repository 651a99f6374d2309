"""What the commands share: options, messages, progress and tables."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import jax
import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from jaxsim import Aircraft, ModelError
from jaxsim.backends.devices import best_device, describe_devices
from jaxsim.parsers.errors import Source
from jaxsim.parsers.saving import plan_saving
from jaxsim.parsers.writing import check_target

PLOTS = (".png", ".svg", ".pdf")


class EngineChoice(StrEnum):
    auto = "auto"
    fused = "fused"
    scan = "scan"


def parse_seconds(text: str | float) -> float:
    top, _, bottom = str(text).partition("/")
    try:
        if 0 < (value := float(top) / float(bottom or 1)) < math.inf:
            return value
    except (ValueError, ZeroDivisionError):
        pass
    raise typer.BadParameter(f"expected seconds above zero, such as 0.01 or 1/120; found {text!r}")


ModelArgument = Annotated[
    str, typer.Argument(metavar="NAME|FILE", help="An aircraft, or a control file.")
]
ScenarioArgument = Annotated[
    Path | None, typer.Argument(metavar="[SCENARIO.toml]", help="By default, the built-in one.")
]
DtOption = Annotated[
    float,
    typer.Option(
        parser=parse_seconds, metavar="SECONDS", show_default="1/120", help="The time step."
    ),
]
EngineOption = Annotated[
    EngineChoice, typer.Option(help="auto takes fused where it can, else scan.")
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace files that aren't as jaxsim left them.")
]
RecordOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="An output; by default every component.")
]
SystemsOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="Another folder to look for included systems in."),
]
ZeroMissingOption = Annotated[
    bool, typer.Option("--zero-missing", help="Hold at 0 what is read, but not defined or given.")
]


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


@contextmanager
def on_best_device(aircraft: int) -> Iterator[None]:
    """For work that flies this many at once. It also decorates a function."""
    with jax.default_device(best_device(aircraft)):
        yield


def dynamics_in_words(aircraft: Aircraft) -> str:
    return aircraft.dynamics.name.replace("-", " ")


def describe_dynamics(aircraft: Aircraft) -> str:
    return f"Dynamics: {dynamics_in_words(aircraft)}, as {aircraft.dynamics_reason}."


def describe_engine(engine: str, reason: str) -> str:
    why = f", as {reason}" if engine == "scan" else ""
    return f"Device: {describe_devices()}. Engine: {engine}{why}."


class Steps:
    """A progress bar on a terminal. Elsewhere it is a line for each tenth of the work, or for each
    doubling of work that has no known total."""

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
            TextColumn(label),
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
        self._bar.update(self._task, completed=done, note=note)
        mark = 10 * done // self._total if self._total else done.bit_length()
        if self._bar.disable and mark > self._mark:
            self._mark, share = mark, f"{done}/{self._total}" if self._total else done
            print(f"{self._label} {share} {note}".rstrip(), file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Never cut or wrapped, so that names can be copied. Numbers go to the right."""
    rows = list(rows)
    cells = [header, *([c if isinstance(c, str) else f"{c:.5g}" for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = ["<" if isinstance(cell, str) else ">" for cell in (rows or [header])[0]]
    print()
    for row in cells:
        print(
            "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)).rstrip()
        )


def check_saving(
    aircraft: Aircraft, params: Mapping[str, float], folder: Path, force: bool
) -> None:
    """Whatever would stop the saving is found before the work, not after it."""
    changed = {key: 2 * value or 1.0 for key, value in params.items()}
    plan_saving(aircraft.model.description, aircraft.model.edits(changed), folder, force)


def check_output(output: Path, kinds: Sequence[str], force: bool, sources: Iterable[Path]) -> None:
    if output.suffix.lower() not in kinds:
        raise ModelError(f"expected a name that ends in {', '.join(kinds)}", Source(output))
    check_target(output, force, sources)
