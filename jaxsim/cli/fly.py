"""The ``jaxsim fly`` command."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import Flight, ModelError, Status
from jaxsim.backends.memory_limits import require_memory
from jaxsim.cli.console import (
    PLOT_FORMATS,
    CaseOption,
    CasesOption,
    EngineChoice,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    check_output,
    chosen_cases,
    describe_dynamics,
    describe_engine,
    dynamics_in_words,
    on_best_device,
    print_table,
)
from jaxsim.core.status import MAX_UNTRIMMED_FRACTION
from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.report.files import IN_MEMORY_FORMATS, POSE, TRACK, WRITERS, save_flights
from jaxsim.report.findings import goal_table, unfired_events
from jaxsim.report.tables import EVENT_HEADER, BatchSummary
from jaxsim.scenario import BUILTIN_SCENARIO, Scenario, load_scenario
from jaxsim.scenario.goal_evaluation import MAX_MARGIN_CASES

_MAX_PLOTTED = 4096
_RANGE = ("minimum", "mean", "maximum")
_BYTES_PER_VALUE = 12  # three float32 copies: the parts, their concatenation and the output


def fly(
    scenario_file: ScenarioArgument = None,
    cases: CasesOption = None,
    case: CaseOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Data (.csv, .parquet, .npz), a replay (.acmi) or a plot (.png, .svg, .pdf).",
        ),
    ] = None,
    tracks: Annotated[bool, typer.Option("--tracks", help="Plot the flight paths in 3-D.")] = False,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Fly a batch of any size, and print a summary.

    With -o, the command also writes the data or a plot. It exits with 1 if a hard goal isn't met.
    """
    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    if not scenario_file:
        scenario = replace(scenario, goals=[])  # the built-in goals are only targets for tuning
    numbers = chosen_cases(scenario, cases, case, scenario.cases)
    cases, aircraft, kind = len(numbers), scenario.aircraft, ""
    if output:
        check_output(output, (*WRITERS, *PLOT_FORMATS), force, scenario.files)
        kind = output.suffix.lower()
    if tracks and kind not in PLOT_FORMATS:
        raise ModelError("--tracks draws a plot; name one with -o, such as tracks.png")
    summarised = scenario.record
    extra = TRACK if tracks else POSE if kind == ".acmi" else ()
    scenario = replace(scenario, record=list(dict.fromkeys([*scenario.record, *extra])))
    batch = _BatchRun(scenario, summarised, _MAX_PLOTTED * (kind in PLOT_FORMATS))
    held = cases if kind in IN_MEMORY_FORMATS else min(cases, batch.max_kept)
    values = held * (len(scenario.record) + 2) * (scenario.frames // scenario.every)
    remedy = "fly fewer cases, raise sample_seconds, or write .csv or .parquet"
    require_memory(_BYTES_PER_VALUE * values, f"{output}", remedy)
    which = f"{cases:,} cases" if case is None else f"case {case},"
    print(f"Flying {aircraft.name}: {which} of {scenario.file.seconds:g} s.")
    print(describe_dynamics(aircraft), flush=True)

    parts = batch.fly(numbers, engine)
    with on_best_device(cases):
        if output and kind in WRITERS:
            notes = scenario.provenance | ({} if case is None else {"case": case})
            save_flights(output, parts, overwrite=force, **notes)
        for _ in parts:
            pass
        print(describe_engine(batch.kept[0].engine, batch.kept[0].engine_reason))
    failed = batch.print_results()
    if output and kind in PLOT_FORMATS:
        from jaxsim.report.batches import plot_flights, plot_tracks  # matplotlib is slow to import

        shown = sum(len(flights.cost) for flights in batch.kept)
        count = f"the first {shown:,} of {cases:,}" if shown < cases else f"{cases:,}"
        count = f"{count} aircraft" if case is None else f"case {case}"
        title = f"{aircraft.name} as a {dynamics_in_words(aircraft)}: {count}"
        (plot_tracks if tracks else plot_flights)(output, batch.kept, title, overwrite=force)
    if output:
        print(f"\nWrote {output}.")
    if failed:
        print(f"\nHard goals not met: {'; '.join(failed)}.")
        raise typer.Exit(1)


class _BatchRun:
    """A batch in flight. It summarises every part, and keeps the first parts for plotting."""

    def __init__(self, scenario: Scenario, summarised: list[str], max_kept: int) -> None:
        self._scenario, self._record, self.max_kept = scenario, summarised, max_kept
        self._summary, self._evaluator = BatchSummary(), scenario.judging()
        self.kept: list[Flight] = []

    def fly(self, numbers: range, engine: EngineChoice) -> Iterator[Flight]:
        scenario, done = self._scenario, 0
        with Steps("flying", len(numbers)) as steps:
            for flights in scenario.batches(numbers, engine=engine, judging=self._evaluator):
                flights = replace(
                    flights, records={name: flights[name] for name in scenario.record}
                )
                self._summary.add(flights, self._record, bool(scenario.terms))
                self.kept += [flights] * (done <= self.max_kept)
                yield flights
                steps.reach(done := done + len(flights.cost))
        if not self._evaluator.cases:
            cause = min(self._summary.outcomes).cause
            raise scenario.text.error(["start"], f"no case can be flown: {cause}")

    def print_results(self) -> list[str]:
        """Print the summary. Return the hard goals that failed, or why none can pass."""
        outcomes = sorted(self._summary.outcomes.items())
        print_table(("outcome", "aircraft"), ((s.cause, f"{n:,}") for s, n in outcomes))
        if ends := self._summary.final_values():
            when = f"at {self.kept[0].time[0, -1]:.6g} s"
            header = ("at the end" if Status.ENDED in self._summary.outcomes else when, *_RANGE)
            print_table(header, ((name, *x) for name, x in ends.items()))
        if events := self._summary.event_rows():
            print_table(EVENT_HEADER, events)
        if scores := self._evaluator.scores():
            table, cases = goal_table(scores), self._evaluator.cases
            print_table(table.header, table.rows)
            print(f"{table.note} No goal passes if a flight stops. {cases:,} cases were evaluated.")
            for caution in unfired_events(scores, cases):
                print(f"Note: {caution}.")
            if cases > MAX_MARGIN_CASES and any(isinstance(s.goal, MarginGoal) for s in scores):
                print(f"Margins are measured at the end of the first {MAX_MARGIN_CASES} flights.")
        hard, total = [each for each in scores if each.goal.hard], sum(n for _, n in outcomes)
        if hard and (untrimmed := total - self._evaluator.cases) > MAX_UNTRIMMED_FRACTION * total:
            return [f"{untrimmed:,} of {total:,} cases failed to trim, so they can't be evaluated"]
        return [each.goal.label for each in hard if not each.passes]
