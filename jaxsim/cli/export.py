"""``jaxsim export``."""

from pathlib import Path
from typing import Annotated

import typer

from jaxsim import load, load_controls
from jaxsim.cli.console import (
    DtOption,
    ForceOption,
    ModelArgument,
    RecordOption,
    SystemsOption,
    ZeroMissingOption,
    warn,
)
from jaxsim.export import export_c
from jaxsim.loading import DEFAULT_DT
from jaxsim.parsers.names import to_number


def export(
    model: ModelArgument,
    output: Annotated[
        Path,
        typer.Option("-o", "--output", metavar="DIR", file_okay=False, help="For the C files."),
    ],
    dt: DtOption = DEFAULT_DT,
    record: RecordOption = None,
    trim: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Export the whole aircraft, trimmed: --trim ic/h-sl-ft=4000 --trim ic/vc-kts=100",
        ),
    ] = None,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
    force: ForceOption = False,
) -> None:
    """Write the controls, or the whole aircraft, as C99 that needs only libm."""
    conditions = {}
    for condition in trim or ():
        name, _, text = condition.partition("=")
        if (value := to_number(text)) is None:
            raise typer.BadParameter(
                f"expected NAME=NUMBER, found {condition!r}", param_hint="--trim"
            )
        conditions[name.strip()] = value
    loaded = (load if trim else load_controls)(
        model, dt=dt, systems=systems or (), zero_missing=zero_missing
    )
    result = export_c(loaded, output, record=record or (), conditions=conditions, overwrite=force)
    for note in result.notes:
        warn(note)
    print(f"Wrote {', '.join(map(str, result.files))}.\nBuild them with: cc -std=c99 *.c -lm")
