"""``jaxsim fly``."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import Flight, Status
from jaxsim.cli.console import (
    PLOTS,
    Engine,
    EngineOption,
    ScenarioArgument,
    Steps,
    check_output,
    describe_engine,
    print_table,
)
from jaxsim.parsers.saving import replacing
from jaxsim.report.tables import Summary, write_flights
from jaxsim.scenario import BUILTIN_SCENARIO, load_scenario
from jaxsim.scenario.schema import MAX_CASES

_MOST_PLOTTED = 4096


def fly(
    scenario_file: ScenarioArgument = None,
    cases: Annotated[
        int | None,
        typer.Option("-n", "--cases", min=1, max=MAX_CASES, metavar="N", help="How many aircraft."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="A table (.csv) or a plot (.png, .svg, .pdf)."
        ),
    ] = None,
    engine: EngineOption = Engine.auto,
) -> None:
    """Fly a batch of any size; print a summary, and write a table or a plot."""
    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    cases, record = cases or scenario.file.cases, scenario.record
    kind = output.suffix.lower() if output else None
    if output:
        check_output(output, (".csv", *PLOTS), scenario.files)
    print(f"Flying {cases:,} {scenario.aircraft.name} for {scenario.file.seconds:g} s.", flush=True)

    summary, done, shown = Summary(), 0, 0
    plotted: list[Flight] = []
    with ExitStack() as stack:
        table = None
        if output and kind == ".csv":
            table = stack.enter_context(
                stack.enter_context(replacing(output)).open("w", newline="")
            )
        steps = stack.enter_context(Steps("flying", cases))
        for flights in scenario.batches(cases, engine=engine):
            summary.add(flights, record, bool(scenario.terms))
            if table:
                write_flights(table, flights, record, done)
            done += len(flights.cost)
            if kind in PLOTS and shown < _MOST_PLOTTED:
                plotted, shown = [*plotted, flights], done
            steps.reach(done)
        if all(status >= Status.TRIM_CONDITIONS for status in summary.outcomes):
            raise scenario.text.error(
                ["start"], f"no case can be flown: {min(summary.outcomes).cause}"
            )
    print(describe_engine(flights.engine, flights.engine_reason))
    print_table(
        ("outcome", "aircraft"), ((s.cause, f"{n:,}") for s, n in sorted(summary.outcomes.items()))
    )
    if ends := summary.ends():
        print_table(
            (f"at {flights.time[0, -1]:.6g} s", "least", "mean", "greatest"),
            ((n, *x) for n, x in ends.items()),
        )
    if output and plotted:
        from jaxsim.report.plots import plot_batch  # matplotlib is slow to import

        count = f"the first {shown:,} of {cases:,}" if shown < cases else f"{cases:,}"
        plot_batch(plotted, record, f"{scenario.aircraft.name}: {count} aircraft", output)
    if output:
        print(f"\nWrote {output}.")
