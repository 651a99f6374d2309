"""The ``jaxsim export`` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsim import Aircraft, load, load_controls
from jaxsim.cli.console import (
    DtOption,
    ForceOption,
    ModelArgument,
    RecordOption,
    SystemsOption,
    ZeroMissingOption,
    describe_dynamics,
)
from jaxsim.export import export_c, export_fmu
from jaxsim.loading import DEFAULT_DT
from jaxsim.model.aircraft import suited_to
from jaxsim.parsers.names import to_number


def export(
    model: ModelArgument,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="PATH",
            help="The folder for the files. With --fmu, it may be the name of the .fmu file.",
        ),
    ],
    fmu: Annotated[
        bool, typer.Option("--fmu", help="Write an FMI 2.0 co-simulation unit, and not C files.")
    ] = False,
    dt: DtOption = DEFAULT_DT,
    record: RecordOption = None,
    trim: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Export the whole aircraft, trimmed at these conditions. "
            "Example: --trim ic/h-sl-ft=4000 --trim ic/vc-kts=100",
        ),
    ] = None,
    dynamics: Annotated[
        str | None,
        typer.Option(help="The dynamics to export with --trim: point-mass or rigid-body."),
    ] = None,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
    force: ForceOption = False,
) -> None:
    """Export the controls or the whole aircraft as C, or as an FMU.

    The code is C99, and needs only libm. An FMU holds that code, and a binary for this platform.
    """
    if output.is_file() and not (fmu and output.suffix.lower() == ".fmu"):
        raise typer.BadParameter(f"expected a folder, but {output} is a file", param_hint="-o")
    conditions = {}
    for condition in trim or ():
        name, _, text = condition.partition("=")
        if (value := to_number(text)) is None:
            raise typer.BadParameter(
                f"expected NAME=NUMBER, found {condition!r}", param_hint="--trim"
            )
        conditions[name.strip()] = value
    options: dict[str, Any] = {"dt": dt, "systems": systems or (), "zero_missing": zero_missing}
    loaded = load(model, dynamics=dynamics, **options) if trim else load_controls(model, **options)
    if isinstance(loaded, Aircraft):
        loaded = suited_to(loaded, conditions, record or ())
        print(describe_dynamics(loaded))
    options = {"record": record or (), "conditions": conditions, "overwrite": force}
    if fmu:
        print(f"Wrote {export_fmu(loaded, output, **options)}.")
        return
    files = export_c(loaded, output, **options)
    print(f"Wrote {', '.join(map(str, files))}.\nBuild them with: cc -std=c99 *.c -lm")
