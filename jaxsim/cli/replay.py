"""``jaxsim replay``."""

import sys
from pathlib import Path
from typing import Annotated

import jax
import typer

from jaxsim import load_controls
from jaxsim.cli.console import (
    DtOption,
    ModelArgument,
    RecordOption,
    SystemsOption,
    ZeroMissingOption,
    refuse_to_overwrite,
    warn,
)
from jaxsim.devices import describe_devices
from jaxsim.loading import DEFAULT_DT
from jaxsim.parsers.errors import suggest
from jaxsim.report.tables import save_columns, write_columns
from jaxsim.scenario.columns import read_columns


def replay(
    model: ModelArgument,
    inputs: Annotated[
        Path,
        typer.Option(metavar="IN.csv", help="A column for each property, and a row for each step."),
    ],
    dt: DtOption = DEFAULT_DT,
    record: RecordOption = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT.csv", help="By default, standard output."),
    ] = None,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
) -> None:
    """Run the controls alone on a table of inputs, in float64."""
    controls = load_controls(model, dt=dt, systems=systems or (), zero_missing=zero_missing)
    read = {*filter(controls.reads, controls.properties), *controls.tunables}
    columns = read_columns(
        inputs, read | {name for name in record or () if name not in controls.written}
    )
    for heading in columns.ignored:
        warn(f"{inputs}: nothing reads {heading}{suggest(heading, read)}")
    if output:
        refuse_to_overwrite(output, [inputs, *controls.description.places])
    with jax.enable_x64():
        results = controls.replay(columns.values, record or None)
        print(
            f"Replayed {len(columns.lines):,} steps. Device: {describe_devices()}.", file=sys.stderr
        )
        if not output:
            return write_columns(sys.stdout, results)
        save_columns(output, results)
