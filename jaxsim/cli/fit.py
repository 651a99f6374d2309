"""``jaxsim fit``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from jaxsim import Aircraft, ModelError, load, optimize
from jaxsim.cli.console import (
    DtOption,
    Engine,
    EngineOption,
    ForceOption,
    ModelArgument,
    SystemsOption,
    ZeroMissingOption,
    check_saving,
    print_table,
    refuse_to_overwrite,
    warn,
)
from jaxsim.frame import TIME
from jaxsim.loading import DEFAULT_DT
from jaxsim.parsers.errors import Source, suggest
from jaxsim.parsers.names import to_number
from jaxsim.scenario.columns import read_columns

_TIMES = (TIME, "time", "t", "time (s)", "time [s]", "time_s", "seconds")


class Dynamics(StrEnum):
    rigid_body = "rigid-body"
    point_mass = "point-mass"


def fit(
    model: ModelArgument,
    log: Annotated[
        Path, typer.Option(metavar="LOG.csv", help="A column of times, and one for each property.")
    ],
    patterns: Annotated[
        list[str], typer.Option("--param", metavar="PATTERN", help="Numbers to estimate.")
    ],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="DIR", file_okay=False, help="For the XML and the plot."
        ),
    ] = Path("fitted"),
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A condition of the start."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="NAME", help="Take a control's output from the log."),
    ] = None,
    trim: Annotated[bool, typer.Option(help="Whether the log starts in steady flight.")] = True,
    dynamics: Dynamics = Dynamics.rigid_body,
    dt: DtOption = DEFAULT_DT,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
    engine: EngineOption = Engine.auto,
    force: ForceOption = False,
) -> None:
    """Estimate numbers of the XML from a flight log; write the aircraft's folder and a plot."""
    from jaxsim.report.plots import plot_fit  # matplotlib is slow to import

    conditions = dict(map(_setting, settings or ()))
    aircraft = load(
        model, dynamics=dynamics, dt=dt, systems=systems or (), zero_missing=zero_missing
    )
    params, picture = aircraft.params(*patterns), output / f"{aircraft.name}-fit.png"
    check_saving(aircraft, params, output, force)
    refuse_to_overwrite(picture, [log])
    time, columns = _read_log(log, aircraft)
    print(f"Fitting {len(params)} numbers of {aircraft.name} to {len(time):,} rows.", flush=True)
    try:
        found = optimize.fit(
            aircraft,
            time,
            columns,
            params,
            conditions=conditions,
            inputs=inputs or (),
            trim=trim,
            engine=engine,
        )
    except ModelError as error:
        raise error if error.source else ModelError(error.cause, Source(log)) from None
    saved = aircraft.save(found.params, output, force)
    plot_fit(found, f"{aircraft.name} and {log.name}", picture)
    print(f"Inputs: {', '.join(found.log.inputs) or 'none'}.")
    rows = (
        (key, x, found.params[key], float(f"{found.errors[key]:.2g}")) for key, x in params.items()
    )
    print_table(("number", "before", "after", "standard error"), rows)
    print_table(("RMS error", "before", "after"), ((n, *found.rms(n)) for n in found.log.outputs))
    print(f"\nWrote {saved} and {picture}.", flush=True)
    if found.unexplained:
        warn(f"the fit doesn't explain {', '.join(found.unexplained)}; check their units")
    if found.undetermined:
        warn(f"the log says too little of these, left alone: {', '.join(found.undetermined)}")


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    if (number := to_number(value)) is None:
        raise ModelError(f"--set takes NAME=VALUE, such as ic/h-sl-ft=4000; found {text!r}")
    return name.strip(), number


def _read_log(path: Path, aircraft: Aircraft) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    columns = read_columns(path, {*aircraft.properties, *_TIMES})
    for heading in columns.ignored:
        warn(f"{path}: {aircraft.name} has no {heading}{suggest(heading, aircraft.properties)}")
    time = next((columns.values[name] for name in _TIMES if name in columns.values), None)
    if time is None:
        raise ModelError('there is no column of seconds; head it "time"', Source(path))
    for row in np.flatnonzero(~(np.diff(time) > 0))[:1] + 1:
        cause = f"the times must ascend, but {time[row]:g} follows {time[row - 1]:g}"
        raise ModelError(cause, Source(path, columns.lines[row]))
    return time, {name: x for name, x in columns.values.items() if name not in _TIMES}
