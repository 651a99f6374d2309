"""The ``jaxsim fit`` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from jaxsim import Aircraft, ModelError, load, optimize
from jaxsim.cli.console import (
    DtOption,
    EngineChoice,
    EngineOption,
    ForceOption,
    ModelArgument,
    Steps,
    SystemsOption,
    ZeroMissingOption,
    check_saving,
    describe_dynamics,
    print_table,
    warn,
)
from jaxsim.loading import DEFAULT_DT
from jaxsim.optimize.identification.dropouts import timed_rows
from jaxsim.parsers.errors import Source, suggest
from jaxsim.parsers.names import to_number
from jaxsim.parsers.writing import check_target
from jaxsim.scenario.columns import TIMES, read_columns


class DynamicsChoice(StrEnum):
    rigid_body = "rigid-body"
    point_mass = "point-mass"


def fit(
    model: ModelArgument,
    log: Annotated[
        Path,
        typer.Option(
            metavar="LOG.csv", help="The flight log: a column of times, and one for each property."
        ),
    ],
    patterns: Annotated[
        list[str],
        typer.Option(
            "--param", metavar="PATTERN", help="The parameters to estimate; repeat for more."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            file_okay=False,
            help="The folder for the fitted XML and the plot.",
        ),
    ] = Path("fitted"),
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="An initial condition; repeat for more."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="NAME", help="A control output to read from the log, not simulate."
        ),
    ] = None,
    trim: Annotated[bool, typer.Option(help="Whether the log starts in steady flight.")] = True,
    dynamics: Annotated[
        DynamicsChoice | None,
        typer.Option(show_default="rigid-body", help="The equations of motion."),
    ] = None,
    dt: DtOption = DEFAULT_DT,
    systems: SystemsOption = None,
    zero_missing: ZeroMissingOption = False,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Estimate an aircraft's parameters from a flight log.

    The command writes a copy of the aircraft's folder with the fitted values, and a plot.
    """
    from jaxsim.report.plots import plot_fit  # matplotlib is slow to import

    conditions = dict(map(_setting, settings or ()))
    aircraft = load(
        model,
        dynamics=dynamics,
        dt=dt,
        systems=systems or (),
        zero_missing=zero_missing,
    )
    if not dynamics:
        aircraft = Aircraft(
            aircraft.model.with_dynamics("rigid-body", "a real flight has sideslip")
        )
    params, picture = aircraft.params(*patterns), output / f"{aircraft.name}-fit.png"
    check_saving(aircraft, params, output, force)
    check_target(picture, force, [log])
    time, columns, lines = _read_log(log, aircraft)
    print(f"Fitting {len(params)} parameters of {aircraft.name} to {len(time):,} rows.", flush=True)
    print(describe_dynamics(aircraft), flush=True)
    try:
        with Steps("fitting, step", None) as steps:
            options: dict[str, Any] = {"trim": trim, "engine": engine, "progress": steps.reach}
            found = optimize.fit(
                aircraft,
                time,
                columns,
                params,
                conditions=conditions,
                inputs=inputs or (),
                **options,
            )
    except ModelError as error:
        raise error if error.source else ModelError(error.cause, Source(log)) from None
    saved = aircraft.save(found.params, output, force)
    plot_fit(found, f"{aircraft.name} and {log.name}", picture, force)
    print(f"Inputs: {', '.join(found.log.inputs) or 'none'}.")
    rows = (
        (key, x, found.params[key], float(f"{found.errors[key]:.2g}")) for key, x in params.items()
    )
    print_table(("parameter", "before", "after", "standard error"), rows)
    print_table(("RMS error", "before", "after"), ((n, *found.rms(n)) for n in found.log.outputs))
    print(f"\nWrote {saved} and {picture}.", flush=True)
    for name, dropped in found.log.dropouts.items():
        first, *others = lines[dropped].tolist()
        more = f", and on {len(others)} more lines up to {others[-1]}" if others else ""
        warn(f"{Source(log, first)}: a dropout of {name} was ignored{more}")
    if found.unexplained:
        warn(f"the fit doesn't explain {', '.join(found.unexplained)}; check their units")
    if found.undetermined:
        names = ", ".join(found.undetermined)
        warn(f"the log doesn't determine these parameters, so they are unchanged: {names}")


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    if (number := to_number(value)) is None:
        raise ModelError(f"--set takes NAME=VALUE, such as ic/h-sl-ft=4000; found {text!r}")
    return name.strip(), number


def _read_log(
    path: Path, aircraft: Aircraft
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Return the log's times, its other columns, and the line number of each row."""
    columns = read_columns(path, {*aircraft.properties, *TIMES}, may_be_blank=True)
    for heading in columns.ignored:
        warn(f"{path}: {aircraft.name} has no {heading}{suggest(heading, aircraft.properties)}")
    time = next((columns.values[name] for name in TIMES if name in columns.values), None)
    if time is None:
        raise ModelError(
            'there is no column of seconds; add one with the heading "time"', Source(path)
        )
    has_time = timed_rows(time)
    times, lines = time[has_time], columns.lines[has_time]
    for row in np.flatnonzero(~(np.diff(times) > 0))[:1] + 1:
        cause = f"the times must ascend, but {times[row]:g} follows {times[row - 1]:g}"
        raise ModelError(cause, Source(path, int(lines[row])))
    return (
        time,
        {name: x for name, x in columns.values.items() if name not in TIMES},
        columns.lines,
    )
