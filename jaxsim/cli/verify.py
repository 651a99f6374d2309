"""``jaxsim verify``."""

import math
from pathlib import Path
from typing import Annotated

import typer

from jaxsim.cli.console import (
    PLOTS,
    EngineChoice,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    check_output,
    describe_dynamics,
    dynamics_in_words,
    print_table,
)
from jaxsim.scenario import BUILTIN_SCENARIO, load_scenario
from jaxsim.verify import Comparison, compare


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
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Fly the same cases in JSBSim and in jaxsim; print the differences, and overlay the traces.

    It exits with 1 if the two plainly part, or differ by more than the tolerance.
    """
    from jaxsim.report.plots import plot_comparison  # matplotlib is slow to import

    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    name = scenario.aircraft.name
    output = output or Path(f"{name}-verify.png")
    check_output(output, PLOTS, force, scenario.files)
    print(f"Flying {name} here and in JSBSim: {cases} × {scenario.file.seconds:g} s.")
    print(describe_dynamics(scenario.aircraft), flush=True)
    with Steps("comparing", cases) as steps:
        comparison = compare(scenario, cases, engine, progress=steps.reach)
    for note in comparison.notes:
        print(f"Note: {note}.")
    largest = {name: comparison.largest(name) for name in comparison.theirs}
    rows = ((name, error, round(100 * share, 3)) for name, (error, share) in largest.items())
    print_table(("property", "largest difference", "% of its range"), rows)
    if largest:
        title = f"{name} as a {dynamics_in_words(scenario.aircraft)}, and in JSBSim"
        plot_comparison(comparison, title, output, force)
        print(f"\nWrote {output}.")
    if failure := _failure(comparison, tolerance):
        print(failure)
        raise typer.Exit(1)


def _failure(comparison: Comparison, tolerance: float | None) -> str | None:
    shares = [100 * comparison.largest(name)[1] for name in comparison.theirs]
    is_whole = comparison.is_whole or tolerance is None
    if comparison.has_diverged or not is_whole or all(map(math.isnan, shares)):
        return "Not everything could be compared."
    if tolerance is None:
        parted = ", ".join(comparison.parted)
        return parted and f"The two simulators plainly part in {parted}."
    if not all(share <= tolerance for share in shares):
        return f"Not all differences are within {tolerance:g} %."
    return None
