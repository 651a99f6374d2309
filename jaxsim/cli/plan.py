"""``jaxsim plan``."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from jaxsim.cli.console import Engine, EngineOption, check_output, print_table, refuse_to_overwrite
from jaxsim.optimize import Verdict
from jaxsim.report.tables import save_columns
from jaxsim.scenario import load_scenario
from jaxsim.scenario.planner import plan_route

_ADVICE = {
    Verdict.INFEASIBLE: "No route near this one meets the constraints",
    Verdict.UNFINISHED: "The solver didn't finish; this route may be neither feasible nor the best",
    Verdict.NOT_FINITE: "The aircraft can't fly the first guess at the route: it stops",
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
    engine: EngineOption = Engine.auto,
) -> None:
    """Find the quickest or most frugal route; write a table, and draw the track and the profile.

    It exits with 1 unless the solver converged.
    """
    from jaxsim.report.paths import plot_route  # matplotlib is slow to import

    scenario = load_scenario(scenario_file)
    name = scenario.aircraft.name
    output = output or Path(f"{name}-plan.csv")
    picture = output.with_suffix(".png")
    check_output(output, (".csv",), scenario.files)
    refuse_to_overwrite(picture, scenario.files)
    print(f"Planning a route for {name}.", flush=True)
    route = plan_route(scenario, engine)
    solution, verdict = route.solution, Verdict(int(route.solution.verdict))
    print(solution)
    if solution.parameters:
        print_table(("number", "planned"), solution.parameters.items())
    print_table(("constraint", "missed by"), solution.flown_violations.items())
    save_columns(output, {n: np.atleast_2d(x).mean(axis=0) for n, x in solution.path.items()})
    plot_route(route, f"{name}: least {route.plan.minimize}, {verdict.name.lower()}", picture)
    print(f"\nWrote {output} and {picture}.")
    if verdict != Verdict.CONVERGED:
        print(f"{_ADVICE[verdict]}.")
        raise typer.Exit(1)
