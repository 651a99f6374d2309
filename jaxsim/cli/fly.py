"""``jaxsim fly``."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import Flight, ModelError
from jaxsim.backends.memory_limits import require_memory
from jaxsim.cli.console import (
    PLOTS,
    EngineChoice,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    check_output,
    describe_dynamics,
    describe_engine,
    dynamics_in_words,
    on_best_device,
    print_table,
)
from jaxsim.core.status import MOST_UNFLOWN
from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.report.files import HELD_WHOLE, POSE, TRACK, WRITERS, save_flights
from jaxsim.report.findings import goal_table
from jaxsim.report.tables import Summary
from jaxsim.scenario import BUILTIN_SCENARIO, Scenario, load_scenario
from jaxsim.scenario.goal_evaluation import MOST_MARGINS
from jaxsim.scenario.schema.top_level import MAX_CASES

_MOST_PLOTTED = 4096
_BYTES_A_NUMBER = 12  # in the parts, in their whole, and in what is made of that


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
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Fly a batch of any size; print a summary, and write a table or a plot.

    It exits with 1 if a hard goal isn't met.
    """
    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    if not scenario_file:
        scenario = replace(scenario, goals=[])  # the built-in goals are what tuning aims at
    cases, aircraft, kind = cases or scenario.file.cases, scenario.aircraft, ""
    if output:
        check_output(output, (*WRITERS, *PLOTS), force, scenario.files)
        kind = output.suffix.lower()
    if tracks and kind not in PLOTS:
        raise ModelError("--tracks draws a plot; name one with -o, such as tracks.png")
    summarised = scenario.record
    also = TRACK if tracks else POSE if kind == ".acmi" else ()
    scenario = replace(scenario, record=list(dict.fromkeys([*scenario.record, *also])))
    batch = _BatchRun(scenario, summarised, _MOST_PLOTTED * (kind in PLOTS))
    held = cases if kind in HELD_WHOLE else min(cases, batch.most_kept)
    numbers = held * (len(scenario.record) + 2) * (scenario.frames // scenario.every)
    remedy = "fly fewer, raise sample_seconds, or write .csv or .parquet"
    require_memory(_BYTES_A_NUMBER * numbers, f"{output}", remedy)
    print(f"Flying {cases:,} {aircraft.name} for {scenario.file.seconds:g} s.")
    print(describe_dynamics(aircraft), flush=True)

    parts = batch.fly(cases, engine)
    with on_best_device(cases):
        if output and kind in WRITERS:
            notes = {"aircraft": aircraft.name, "dynamics": aircraft.dynamics.name}
            notes |= {"scenario": scenario.text.text}
            save_flights(output, parts, overwrite=force, seed=scenario.file.seed, **notes)
        for _ in parts:
            pass
        print(describe_engine(batch.kept[0].engine, batch.kept[0].engine_reason))
    failed = batch.print_results()
    if output and kind in PLOTS:
        from jaxsim.report.batches import plot_flights, plot_tracks  # matplotlib is slow to import

        shown = sum(len(flights.cost) for flights in batch.kept)
        count = f"the first {shown:,} of {cases:,}" if shown < cases else f"{cases:,}"
        title = f"{aircraft.name} as a {dynamics_in_words(aircraft)}: {count} aircraft"
        (plot_tracks if tracks else plot_flights)(output, batch.kept, title, overwrite=force)
    if output:
        print(f"\nWrote {output}.")
    if failed:
        print(f"\nHard goals not met: {'; '.join(failed)}.")
        raise typer.Exit(1)


class _BatchRun:
    """Sums up a scenario's flights as their parts pass, and keeps the first part or more."""

    def __init__(self, scenario: Scenario, summarised: list[str], most_kept: int) -> None:
        self._scenario, self._record, self.most_kept = scenario, summarised, most_kept
        self._summary, self._judging = Summary(), scenario.judging()
        self.kept: list[Flight] = []

    def fly(self, cases: int, engine: EngineChoice) -> Iterator[Flight]:
        scenario, done = self._scenario, 0
        with Steps("flying", cases) as steps:
            for flights in scenario.batches(cases, engine=engine, judging=self._judging):
                flights = replace(
                    flights, records={name: flights[name] for name in scenario.record}
                )
                self._summary.add(flights, self._record, bool(scenario.terms))
                self.kept += [flights] * (done <= self.most_kept)
                yield flights
                steps.reach(done := done + len(flights.cost))
        if not self._judging.cases:
            cause = min(self._summary.outcomes).cause
            raise scenario.text.error(["start"], f"no case can be flown: {cause}")

    def print_results(self) -> list[str]:
        """Returns the hard goals that failed, or why none can pass."""
        outcomes = sorted(self._summary.outcomes.items())
        print_table(("outcome", "aircraft"), ((s.cause, f"{n:,}") for s, n in outcomes))
        if ends := self._summary.ends():
            header = (f"at {self.kept[0].time[0, -1]:.6g} s", "least", "mean", "greatest")
            print_table(header, ((name, *x) for name, x in ends.items()))
        if scores := self._judging.scores():
            table, cases = goal_table(scores), self._judging.cases
            print_table(table.header, table.rows)
            print(
                f"{table.note} None does if a flight stops. {cases:,} cases had a start to judge."
            )
            if cases > MOST_MARGINS and any(isinstance(s.goal, MarginGoal) for s in scores):
                print(f"Margins are those of the first {MOST_MARGINS}, where their flights end.")
        hard, total = [each for each in scores if each.goal.hard], sum(n for _, n in outcomes)
        if hard and (lost := total - self._judging.cases) > MOST_UNFLOWN * total:
            return [f"{lost:,} of {total:,} cases have no start, so they can't be judged"]
        return [each.goal.label for each in hard if not each.passes]
