"""``jaxsim fly``."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import Flight, ModelError, Status
from jaxsim.cli.console import (
    PLOTS,
    Engine,
    EngineOption,
    ScenarioArgument,
    Steps,
    check_output,
    describe_engine,
    on_best_device,
    print_table,
)
from jaxsim.report.files import POSE, WRITERS, save_flights
from jaxsim.report.tables import Summary
from jaxsim.scenario import BUILTIN_SCENARIO, Scenario, load_scenario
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
            "-o",
            "--output",
            metavar="FILE",
            help="Data (.csv, .parquet, .npz), a replay (.acmi) or a plot (.png, .svg, .pdf).",
        ),
    ] = None,
    tracks: Annotated[bool, typer.Option("--tracks", help="Plot the paths in 3-D.")] = False,
    engine: EngineOption = Engine.auto,
) -> None:
    """Fly a batch of any size; print a summary, and write a table or a plot."""
    from jaxsim.report.batches import (
        TRACK,
        plot_flights,
        plot_tracks,
    )  # matplotlib is slow to import

    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    cases, record, name = cases or scenario.file.cases, scenario.record, scenario.aircraft.name
    kind = output.suffix.lower() if output else None
    if output:
        check_output(output, (*WRITERS, *PLOTS), scenario.files)
    if tracks and kind not in PLOTS:
        raise ModelError("--tracks draws a plot; name one with -o, such as tracks.png")
    scenario.record = list(
        dict.fromkeys([*record, *(TRACK if tracks else POSE if kind == ".acmi" else ())])
    )
    print(f"Flying {cases:,} {name} for {scenario.file.seconds:g} s.", flush=True)

    summary, kept = Summary(), list[Flight]()
    parts = _parts(scenario, cases, engine, summary, record, kept, _MOST_PLOTTED * (kind in PLOTS))
    with on_best_device(cases):
        if output and kind in WRITERS:
            notes = {"scenario": scenario.text.text, "seed": scenario.file.seed}
            save_flights(output, parts, aircraft=name, **notes)
        for _ in parts:
            pass
        print(describe_engine(kept[0].engine, kept[0].engine_reason))
    print_table(
        ("outcome", "aircraft"), ((s.cause, f"{n:,}") for s, n in sorted(summary.outcomes.items()))
    )
    if ends := summary.ends():
        header = (f"at {kept[0].time[0, -1]:.6g} s", "least", "mean", "greatest")
        print_table(header, ((n, *x) for n, x in ends.items()))
    if output and kind in PLOTS:
        shown = sum(len(flights.cost) for flights in kept)
        count = f"the first {shown:,} of {cases:,}" if shown < cases else f"{cases:,}"
        (plot_tracks if tracks else plot_flights)(output, kept, f"{name}: {count} aircraft")
    if output:
        print(f"\nWrote {output}.")


def _parts(
    scenario: Scenario,
    cases: int,
    engine: Engine,
    summary: Summary,
    record: list[str],
    kept: list[Flight],
    most_kept: int,
) -> Iterator[Flight]:
    """It fills the ``summary``, and keeps the first part or more."""
    done = 0
    with Steps("flying", cases) as steps:
        for flights in scenario.batches(cases, engine=engine):
            flights = replace(flights, records={name: flights[name] for name in scenario.record})
            summary.add(flights, record, bool(scenario.terms))
            kept += [flights] * (done <= most_kept)
            yield flights
            steps.reach(done := done + len(flights.cost))
    if all(status >= Status.TRIM_CONDITIONS for status in summary.outcomes):
        raise scenario.text.error(["start"], f"no case can be flown: {min(summary.outcomes).cause}")
