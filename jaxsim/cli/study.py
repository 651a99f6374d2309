"""The ``jaxsim study`` command."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import jax
import typer

from jaxsim import ModelError
from jaxsim.cli.console import (
    CasesOption,
    EngineChoice,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    describe_dynamics,
    describe_engine,
    on_best_device,
    print_table,
)
from jaxsim.montecarlo.rare_events import CASES_PER_LEVEL
from jaxsim.optimize.goals.goal import SignalGoal
from jaxsim.parsers.writing import check_target, writing_all
from jaxsim.report import study_findings as findings
from jaxsim.report.files import require_pyarrow
from jaxsim.report.study_files import write_cases, write_summary
from jaxsim.scenario import BUILTIN_SCENARIO, load_scenario
from jaxsim.study import Study, run_study
from jaxsim.study.running import study_digest, study_size


def _flag(name: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(name, help=help)


def study(
    scenario_file: ScenarioArgument = None,
    cases: CasesOption = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for the results.")
    ] = Path("study"),
    rare: Annotated[
        bool, _flag("--rare", "Estimate small probabilities, down to 1e-8, by subset simulation.")
    ] = False,
    level_cases: Annotated[
        int, typer.Option(min=256, max=2**20, metavar="N", help="The flights in a level of --rare.")
    ] = CASES_PER_LEVEL,
    sobol: Annotated[bool, _flag("--sobol", "Compute Sobol indices too.")] = False,
    worst: Annotated[
        bool, _flag("--worst", "Search for each goal's worst case within the dispersions' bounds.")
    ] = False,
    parquet: Annotated[bool, _flag("--parquet", "Write the cases as Parquet, not CSV.")] = False,
    distributed: Annotated[
        bool, _flag("--distributed", "Share the work with a cluster job's other processes.")
    ] = False,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Estimate how often each goal is missed, why, and in which cases.

    The command writes a table of the cases, a summary and a report. If it is interrupted, the same
    command resumes it. It exits with 1 if a hard goal isn't met.
    """
    if distributed:
        _join_cluster()
    scenario, is_first = load_scenario(scenario_file or BUILTIN_SCENARIO), jax.process_index() == 0
    name, cases = scenario.aircraft.name, study_size(scenario, cases)
    endings = ("cases.parquet" if parquet else "cases.csv", "study.json", "study.html")
    paths = [output / f"{name}-{ending}" for ending in endings]
    digest = study_digest(scenario, cases, rare * level_cases, sobol, worst)
    checkpoint = output / f"{name}-{digest}.checkpoint"
    if (rare or worst) and not any(isinstance(goal, SignalGoal) for goal in scenario.goals):
        raise scenario.text.error(["goal"], "--rare and --worst need a [[goal]] on a signal")
    if parquet:
        require_pyarrow()
    if is_first:
        for path in paths:
            check_target(path, force, scenario.files)
        print(f"Studying {name}: {cases:,} case{'s' * (cases > 1)} of {scenario.file.seconds:g} s.")
        print(describe_dynamics(scenario.aircraft), flush=True)
        if checkpoint.exists():
            print(f"Resuming from {checkpoint}.", flush=True)
    with (
        on_best_device(CASES_PER_LEVEL if rare or sobol else cases),
        _StageBars(is_first) as stages,
    ):
        try:
            found = run_study(
                scenario,
                cases,
                rare=rare,
                level_cases=level_cases,
                sobol=sobol,
                worst=worst,
                engine=engine,
                checkpoint=checkpoint,
                progress=stages.reach,
            )
        except KeyboardInterrupt:
            print("\nInterrupted. Run the same command again to resume.")
            raise
        flights = found.first_flights
        setup = describe_engine(flights.engine, flights.engine_reason)
    if is_first:
        print(setup)
        _print_results(found)
        _write(found, paths, f"{describe_dynamics(scenario.aircraft)} {setup}", force)
        checkpoint.unlink(missing_ok=True)
    if found.failed:
        raise typer.Exit(1)


def _join_cluster() -> None:
    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise ModelError(
            f"--distributed needs a job of Slurm, Open MPI or Kubernetes: {error}"
        ) from None


class _StageBars(ExitStack):
    """A progress bar for each stage in turn."""

    def __init__(self, is_shown: bool) -> None:
        super().__init__()
        self._is_shown, self._steps = is_shown, Steps("", None)

    def reach(self, stage: str, done: int, total: int | None) -> None:
        if self._is_shown and not done:
            self.close()
            self._steps = self.enter_context(Steps(stage, total))
        elif self._is_shown:
            self._steps.reach(done)


def _print_results(found: Study) -> None:
    tables = [findings.outcome_table(found), findings.risk_table(found)]
    tables += [findings.driver_table(found), findings.sobol_table(found)]
    tables += [findings.worst_table(found) if found.goals else findings.statistics_table(found)]
    for table in (table for table in tables if table.rows):
        print_table(table.header, table.rows)
        print(table.note, end="\n" * bool(table.note))
    for caution in findings.study_cautions(found):
        print(f"Note: {caution}.")
    print(f"\n{findings.study_verdict(found)}", flush=True)


def _write(found: Study, paths: list[Path], setup: str, force: bool) -> None:
    from jaxsim.report.study_page import study_page  # matplotlib is slow to import

    file = found.scenario.file
    how = (
        "on a grid" if found.scenario.dispersions.grid_size > 1 else f"by {file.sampling} sampling"
    )
    flown = f"{found.cases:,} case{'s' * (found.cases > 1)} of {file.seconds:g} s, {how}."
    with writing_all(paths, force) as (cases, summary, report):
        write_cases(found, cases)
        write_summary(found, summary)
        report.write_text(study_page(found, f"{flown} {setup}"), encoding="utf-8")
    print(f"Wrote {paths[0]}, {paths[1]} and {paths[2]}.")
