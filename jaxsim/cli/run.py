"""The ``jaxsim run`` command."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

import typer

from jaxsim import ModelError, load_script
from jaxsim.cli.console import (
    EngineChoice,
    EngineOption,
    ForceOption,
    SystemsOption,
    ZeroMissingOption,
)
from jaxsim.core.clock import TIME
from jaxsim.parsers.errors import Source
from jaxsim.parsers.names import canonical
from jaxsim.parsers.writing import check_target
from jaxsim.report.tables import save_columns, write_columns
from jaxsim.scripts.notices import Notice
from jaxsim.scripts.output_files import output_paths


def run(
    script_file: Annotated[
        Path, typer.Argument(metavar="SCRIPT.xml", help="A JSBSim <runscript>.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT.csv",
            help="The file for --record, or else in place of the script's first CSV file.",
        ),
    ] = None,
    record: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A property to write after every frame, in place of the script's own outputs; "
            "repeat for more.",
        ),
    ] = None,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Run a JSBSim script in float64, as the jsbsim command does.

    The command prints the script's notices, and writes its CSV files under the current folder. It
    never opens a socket.
    """
    script = load_script(script_file, systems=systems or (), zero_missing=zero_missing)
    file, written = script.file, list[Path]()
    paths = {} if record else output_paths(file, Path(), output, force)
    if output and record:
        check_target(output, force, file.files)
    elif output and not paths:
        cause = f"the script has no CSV <output> to write to {output}; name columns with --record"
        raise ModelError(cause, Source(script_file))
    console = sys.stderr if record and not output else sys.stdout
    name = file.aircraft.path.stem
    print(f"Running {name} from {file.start:g} s to {file.end:g} s.", file=console, flush=True)
    parts = script.stream(record or (), paths, force, engine, partial(_show, console), written)
    tables = (
        {"time": part[TIME]} | {name: part[canonical(name) or name] for name in record or ()}
        for part in parts
    )
    if record and output:
        save_columns(output, tables, overwrite=force)
        written.append(output)
    elif record:
        write_columns(sys.stdout, tables)
    else:
        for _ in tables:
            pass
    print(
        f"\nWrote {', '.join(map(str, written))}." if written else "\nThe run is over.",
        file=console,
    )


def _show(console: TextIO, notice: Notice) -> None:
    if notice.description is not None:
        print(f"\n{notice}", file=console, flush=True)
