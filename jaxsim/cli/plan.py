"""``jaxsim plan``."""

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
    describe_dynamics,
    print_table,
)
from jaxsim.optimize import Verdict
from jaxsim.parsers.writing import check_target
from jaxsim.report.tables import save_columns
from jaxsim.scenario import load_scenario
from jaxsim.scenario.route.planner import plan_route

_ADVICE = {
    Verdict.INFEASIBLE: "No route near this one meets the constraints",
    Verdict.UNFINISHED: "The solver didn't finish; this route may be neither feasible nor the best",
    Verdict.NOT_FINITE: "The aircraft can't fly the first guess at the route: it stops",
    Verdict.INACCURATE: "The route cuts into a zone; give it a wider margin, or more intervals",
}


def plan(
    scenario_file: Annotated[Path, typer.Argument(metavar="SCENARIO.toml")],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE.csv",
            help="By default NAME-plan.csv; the plot goes beside it.",
        ),
    ] = None,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Find the quickest or most frugal route; write a table, and draw the track and the profile.

    It exits with 1 unless the solver converged.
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
    print(f"Planning a route for {name}.", flush=True)
    with Steps("planning, iteration", None) as steps:
        route = plan_route(scenario, engine, steps.reach)
    print(describe_dynamics(route.aircraft))
    solution, verdict = route.solution, Verdict(int(route.solution.verdict))
    print(solution)
    if solution.parameters:
        print_table(("number", "planned"), solution.parameters.items())
    print_table(("constraint", "missed by"), solution.flown_violations.items())
    title = f"{name}: least {route.plan.minimize}, {verdict.name.lower()}"
    if verdict != Verdict.CONVERGED:
        plot_route(route, title, failure, force)
        print(f"\n{_ADVICE[verdict]}. No table was written; {failure} shows how far it got.")
        raise typer.Exit(1)
    save_columns(
        output,
        {n: np.atleast_2d(x).mean(axis=0) for n, x in solution.path.items()},
        overwrite=force,
    )
    plot_route(route, title, picture, force)
    print(f"\nWrote {output} and {picture}.")
