"""The ``jaxsim replay`` command."""

import pickle
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any

import jax
import typer

from jaxsim import Controls, load_controls
from jaxsim.backends.devices import describe_devices
from jaxsim.cli.console import (
    ForceOption,
    ModelArgument,
    RecordOption,
    Steps,
    SystemsOption,
    ZeroMissingOption,
    parse_seconds,
    warn,
)
from jaxsim.loading import DEFAULT_DT
from jaxsim.model.base import LoadOptions, Model, rebuild
from jaxsim.parsers.errors import suggest
from jaxsim.parsers.writing import check_target
from jaxsim.report.tables import save_columns, write_columns
from jaxsim.scenario.columns import TIMES, read_parts
from jaxsim.scenario.time_step import TimeStepEstimator

_OUTPUT_VALUES_PER_PART = 2**20


def replay(
    model: ModelArgument,
    inputs: Annotated[
        Path,
        typer.Option(
            metavar="IN.csv",
            help="The inputs: a column for each property, and a row for each step.",
        ),
    ],
    dt: Annotated[
        float | None,
        typer.Option(
            parser=parse_seconds,
            metavar="SECONDS",
            show_default="from the time column, or else 1/120",
            help="The time step.",
        ),
    ] = None,
    record: RecordOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT.csv",
            help="The file to write; by default standard output.",
        ),
    ] = None,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
    force: ForceOption = False,
) -> None:
    """Run the controls alone on a table of inputs, in float64."""
    controls = load_controls(
        model, dt=dt or DEFAULT_DT, systems=systems or (), zero_missing=zero_missing
    )
    read = {*filter(controls.model.reads, controls.properties), *controls.model.tunables}
    known = read | {name for name in record or () if name not in controls.model.written}
    if output:
        check_target(output, force, [inputs, *controls.model.description.relative_paths])
    # The whole table is checked before any result is written, so its parts are spooled to disk.
    with tempfile.TemporaryFile() as spool, jax.enable_x64():
        max_rows, sizes = (
            _OUTPUT_VALUES_PER_PART // (len(record or controls.model.outputs) + 1) + 1,
            [],
        )
        estimator = TimeStepEstimator(inputs)
        for part in read_parts(inputs, known, max_rows=max_rows):
            pickle.dump(part.values, spool)
            sizes.append(len(part.lines))
            estimator.add(part.times, part.lines)
        if step := None if dt else estimator.step():
            controls = Controls(
                rebuild(Model, controls.model.description, LoadOptions(step, zero_missing))
            )
        for heading in (name for name in part.ignored if not (step and name.lower() in TIMES)):
            warn(f"{inputs}: nothing reads {heading}{suggest(heading, read)}")
        spool.seek(0)
        results = controls.replay_parts((pickle.load(spool) for _ in sizes), record or None)
        if len(sizes) > 1:
            results = _with_progress(results, sizes)
        if output:
            save_columns(output, results, overwrite=force)
        else:
            write_columns(sys.stdout, results)
    done = f"Replayed {sum(sizes):,} steps of {controls.dt:.4g} s."
    print(f"{done} Device: {describe_devices()}.", file=sys.stderr)


def _with_progress(parts: Iterator[Any], sizes: list[int]) -> Iterator[Any]:
    with Steps("replaying", sum(sizes)) as steps:
        for part, done in zip(parts, accumulate(sizes), strict=True):
            yield part
            steps.reach(done)
