"""``jaxsim tune``."""

from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import typer

from jaxsim import Flight
from jaxsim.cli.console import (
    Engine,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    describe_engine,
    print_table,
    warn,
)
from jaxsim.optimize import Tuning
from jaxsim.parsers.saving import planned_files
from jaxsim.scenario import BUILTIN_SCENARIO, Scenario, load_scenario

_CASES_DRAWN = 10


def tune(
    scenario_file: ScenarioArgument = None,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            file_okay=False,
            help="For the tuned XML and the report.",
        ),
    ] = Path("tuned"),
    engine: EngineOption = Engine.auto,
    force: ForceOption = False,
) -> None:
    """Tune gains over a batch; write the aircraft's folder and a report."""
    from jaxsim.report.plots import plot_tuning  # matplotlib is slow to import

    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    aircraft, settings = scenario.aircraft, scenario.tuning_settings()
    # Whatever would stop the saving is found before the work, not after it.
    changed = {key: 2 * value for key, value in scenario.params.items()}
    planned_files(aircraft.description, aircraft.edits(changed), output, force)
    shown = [
        name
        for term in scenario.terms
        for name in (term.signal, term.target)
        if isinstance(name, str)
    ]

    @jax.jit
    def some_cases(params: dict[str, float]) -> Flight:
        return jax.vmap(lambda n: scenario.fly(params, scenario.case_key(n), shown, engine))(
            np.arange(_CASES_DRAWN)
        )

    work = f"{settings.steps} steps of {settings.batch} flights"
    print(f"Tuning {len(changed)} numbers of {aircraft.name}: {work}.")
    print(describe_engine(jax.eval_shape(some_cases, scenario.params)), flush=True)
    output.mkdir(parents=True, exist_ok=True)
    with Steps("tuning", settings.steps) as steps:
        tuning = scenario.tune(lambda step, cost: steps.reach(step, f"cost {cost:.4g}"), engine)
    saved = aircraft.save(tuning.params, output, force)
    _print_result(scenario, tuning)
    report = output / f"{aircraft.name}-tuning.png"
    before, after = some_cases(scenario.params), some_cases(tuning.params)
    plot_tuning(
        tuning, before, after, scenario.terms, f"{aircraft.name}, before and after tuning", report
    )
    print(f"\nWrote {saved} and {report}.")


def _print_result(scenario: Scenario, tuning: Tuning) -> None:
    before, after = tuning.before, tuning.after
    print_table(
        ("gain", "before", "after"), ((k, x, tuning.params[k]) for k, x in scenario.params.items())
    )
    terms = zip((term.label for term in scenario.terms), before.terms, after.terms, strict=True)
    stopped = [("flights that stopped", before.stopped, after.stopped)] * bool(before.stopped)
    print_table(("cost", "before", "after"), [*terms, *stopped, ("total", before.cost, after.cost)])
    print(f"\nThese are means over {before.cases} cases that no step was taken on, gains spread.")
    if tuning.untrimmed:
        count = f"{tuning.untrimmed} of {before.cases + tuning.untrimmed}"
        warn(f"cases with no trim were left out ({count}); `jaxsim fly` says why")
    if zeros := ", ".join(key for key, value in scenario.params.items() if not value):
        warn(f"a number that starts at zero stays there; give it a value to tune it: {zeros}")
    if after == before:
        warn("no better gains were found, so the original ones were kept")
