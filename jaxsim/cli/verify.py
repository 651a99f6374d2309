"""``jaxsim verify``."""

from pathlib import Path
from typing import Annotated

import typer

from jaxsim.cli.console import (
    PLOTS,
    Engine,
    EngineOption,
    ScenarioArgument,
    check_output,
    print_table,
)
from jaxsim.scenario import BUILTIN_SCENARIO, load_scenario
from jaxsim.verify import compare


def verify(
    scenario_file: ScenarioArgument = None,
    cases: Annotated[
        int, typer.Option("-n", "--cases", min=1, max=1000, metavar="N", help="How many cases.")
    ] = 4,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The plot; by default NAME-verify.png."
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, metavar="PERCENT", help="Exit with 1 above this share of a range."),
    ] = None,
    engine: EngineOption = Engine.auto,
) -> None:
    """Fly the same cases in JSBSim and in jaxsim; print the differences, and overlay the traces."""
    from jaxsim.report.plots import plot_comparison  # matplotlib is slow to import

    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    name = scenario.aircraft.name
    output = output or Path(f"{name}-verify.png")
    check_output(output, PLOTS, scenario.files)
    title = f"{name} as a {scenario.file.dynamics.replace('-', ' ')}"
    print(f"Flying {title}, and in JSBSim: {cases} × {scenario.file.seconds:g} s.", flush=True)
    comparison = compare(scenario, cases, engine)
    for note in comparison.notes:
        print(f"Note: {note}.")
    largest = {name: comparison.largest(name) for name in comparison.theirs}
    rows = ((name, error, round(100 * share, 3)) for name, (error, share) in largest.items())
    print_table(("property", "largest difference", "% of its range"), rows)
    if largest:
        plot_comparison(comparison, f"{title}, and in JSBSim", output)
        print(f"\nWrote {output}.")
    shares = [100 * share for _, share in largest.values()]
    if tolerance is None:
        return
    if not (shares and comparison.is_whole):
        print("Not everything could be compared.")
        raise typer.Exit(1)
    if not all(share <= tolerance for share in shares):
        print(f"Not all differences are within {tolerance:g} %.")
        raise typer.Exit(1)
