"""The ``jaxsim verify`` command."""

import math
from pathlib import Path
from typing import Annotated

import typer

from jaxsim.cli.console import (
    PLOT_FORMATS,
    CaseOption,
    EngineChoice,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    check_output,
    chosen_cases,
    describe_dynamics,
    dynamics_in_words,
    print_table,
)
from jaxsim.scenario import BUILTIN_SCENARIO, load_scenario
from jaxsim.verify import Comparison, compare


def verify(
    scenario_file: ScenarioArgument = None,
    cases: Annotated[
        int | None,
        typer.Option(
            "-n", "--cases", min=1, max=1000, metavar="N", help="The number of cases; by default 4."
        ),
    ] = None,
    case: CaseOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The plot; by default NAME-verify.png."
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="PERCENT",
            help="The largest difference allowed, as a percentage of each signal's range.",
        ),
    ] = None,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Fly the same cases in jaxsim and JSBSim, and compare them.

    The command prints the differences and plots both sets of traces. It exits with 1 if a case
    diverges, or the simulators differ by more than the tolerance. Without a tolerance, it exits
    with 1 if they clearly disagree.
    """
    from jaxsim.report.plots import plot_comparison  # matplotlib is slow to import

    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    name = scenario.aircraft.name
    output = output or Path(f"{name}-verify.png")
    check_output(output, PLOT_FORMATS, force, scenario.files)
    numbers = chosen_cases(scenario, cases, case, default=4)
    print(f"Flying {name} in jaxsim and in JSBSim: {len(numbers)} × {scenario.file.seconds:g} s.")
    print(describe_dynamics(scenario.aircraft), flush=True)
    with Steps("comparing", len(numbers)) as steps:
        comparison = compare(scenario, numbers, engine, progress=steps.reach)
    for note in comparison.notes:
        print(f"Note: {note}.")
    largest = {name: comparison.largest(name) for name in comparison.theirs}
    rows = ((name, error, round(100 * fraction, 3)) for name, (error, fraction) in largest.items())
    print_table(("property", "largest difference", "% of its range"), rows)
    if largest:
        title = f"{name} as a {dynamics_in_words(scenario.aircraft)}, and in JSBSim"
        title += "" if case is None else f": case {case}"
        plot_comparison(comparison, title, output, force)
        print(f"\nWrote {output}.")
    if failure := _failure(comparison, tolerance):
        print(failure)
        if comparison.theirs and not scenario.aircraft.dynamics.can_slip:
            print('A point mass has no sideslip. Try dynamics = "rigid-body" in the scenario.')
        raise typer.Exit(1)


def _failure(comparison: Comparison, tolerance: float | None) -> str | None:
    """Return the reason that the comparison fails, or a false value if it passes."""
    percentages = [100 * comparison.largest(name)[1] for name in comparison.theirs]
    is_whole = comparison.is_whole or tolerance is None
    if comparison.has_diverged or not is_whole or all(map(math.isnan, percentages)):
        return "Not everything could be compared."
    if tolerance is None:
        disagreeing = ", ".join(comparison.parted)
        return disagreeing and f"The two simulators clearly disagree in {disagreeing}."
    if not all(percent <= tolerance for percent in percentages):
        return f"Not all differences are within {tolerance:g} %."
    return None
