"""The ``jaxsim plan`` command."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from jaxsim.cli.console import (
    EngineChoice,
    EngineOption,
    ForceOption,
    Steps,
    check_output,
    check_saving,
    describe_dynamics,
    print_table,
    warn,
)
from jaxsim.optimize import Verdict
from jaxsim.parsers.writing import check_target
from jaxsim.report.tables import save_columns
from jaxsim.scenario import load_scenario
from jaxsim.scenario.route.planner import Planner, Route, plan_route

_ADVICE = {
    Verdict.INFEASIBLE: "No route near this one meets the constraints",
    Verdict.UNFINISHED: "The solver didn't finish; this route may be neither feasible nor the best",
    Verdict.NOT_FINITE: "The flight stops on the initial guess at the route",
    Verdict.INACCURATE: "The grid is too coarse for this route; give the plan more intervals",
}


def plan(
    scenario_file: Annotated[
        Path, typer.Argument(metavar="SCENARIO.toml", help="A scenario file with a [plan] table.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE.csv",
            help="The table to write; by default NAME-plan.csv. The plot goes beside it.",
        ),
    ] = None,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Plan the route that takes the least time or fuel.

    The command writes a table, and plots the ground track and the time histories. It saves any
    planned gains in a folder named after the table, once their margins are checked. It exits with 1
    unless the solver converges.
    """
    from jaxsim.report.paths import plot_route  # matplotlib is slow to import

    scenario = load_scenario(scenario_file)
    name = scenario.aircraft.name
    output = output or Path(f"{name}-plan.csv")
    picture = output.with_suffix(".png")
    check_output(output, (".csv",), force, scenario.files)
    failure = output.with_name(f"{output.stem}-failed.png")
    for path in (picture, failure):
        check_target(path, force, scenario.files)
    planner, folder = Planner(scenario), output.with_suffix("")
    if planner.gains:
        check_saving(planner.aircraft, planner.gains, folder, force)
    print(f"Planning a route for {name}.", flush=True)
    with Steps("planning, iteration", None) as steps:
        route = plan_route(planner, engine, steps.reach)
    print(describe_dynamics(route.aircraft))
    solution, verdict = route.solution, Verdict(int(route.solution.verdict))
    print(solution)
    _print_gains(planner, route)
    print_table(("constraint", "violation"), solution.flown_violations.items())
    for note in route.notes:
        warn(note)
    title = f"{name}: minimum {route.plan.minimize}, {verdict.name.lower()}"
    if verdict != Verdict.CONVERGED:
        plot_route(route, title, failure, force)
        print(f"\n{_ADVICE[verdict]}. No table was written; {failure} shows the last attempt.")
        raise typer.Exit(1)
    save_columns(
        output,
        {n: np.atleast_2d(x).mean(axis=0) for n, x in solution.path.items()},
        overwrite=force,
    )
    plot_route(route, title, picture, force)
    saved = f"{route.aircraft.save(solution.parameters, folder, force)}, " if planner.gains else ""
    print(f"\nWrote {saved}{output} and {picture}.")


def _print_gains(planner: Planner, route: Route) -> None:
    if planner.gains:
        gains = [(name, x, route.solution[name]) for name, x in planner.gains.items()]
        print_table(("parameter", "original", "planned"), gains)
    if route.margins:
        rows = [
            (f"{x.goal.kind} margin of {x.loop}", x.goal.demand, x.original, x.planned)
            for x in route.margins
        ]
        print_table(("margin", "required", "original", "planned"), rows)
