"""The ``jaxsim tune`` command."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import Aircraft, ModelError
from jaxsim.cli.console import (
    EngineChoice,
    EngineOption,
    ForceOption,
    ScenarioArgument,
    Steps,
    check_saving,
    describe_dynamics,
    describe_engine,
    on_best_device,
    print_table,
    warn,
)
from jaxsim.optimize import Tuning, TuningInterrupted
from jaxsim.parsers.saving import is_in_place
from jaxsim.parsers.writing import check_target, writing
from jaxsim.report import findings, html
from jaxsim.scenario import BUILTIN_SCENARIO, Scenario, load_scenario
from jaxsim.verify.crosscheck import CrossCheck, cross_check


def tune(
    scenario_file: ScenarioArgument = None,
    output: Annotated[
        Path,
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            file_okay=False,
            help="The folder for the tuned XML and the report.",
        ),
    ] = Path("tuned"),
    checks_in_jsbsim: Annotated[
        bool,
        typer.Option(
            "--cross-check/--no-cross-check", help="Fly the result in JSBSim, if it is installed."
        ),
    ] = True,
    engine: EngineOption = EngineChoice.auto,
    force: ForceOption = False,
) -> None:
    """Tune an aircraft's parameters over a batch of cases.

    The command writes a copy of the aircraft's folder with the tuned values, and a report. It exits
    with 1 if a hard goal isn't met, in jaxsim or in the JSBSim cross-check. If JSBSim finds the
    result worse, it writes no aircraft. After an interruption, run it again to resume.
    """
    from jaxsim.report.loop_plots import loops_picture
    from jaxsim.report.plots import plot_tuning  # matplotlib is slow to import

    scenario = load_scenario(scenario_file or BUILTIN_SCENARIO)
    aircraft, name = scenario.aircraft, scenario.aircraft.name
    picture, report = (output / f"{name}-tuning.{kind}" for kind in ("png", "html"))
    batch = scenario.tuning_settings().batch
    check_saving(aircraft, scenario.params, output, force)
    for path in (picture, report):
        check_target(path, force, scenario.files)
    with on_best_device(batch):
        tuning = _tune(scenario, output, engine, force)
        print(engine_used := describe_engine(*tuning.engine))
    with on_best_device(1):
        check, why_not = _cross_check(scenario, tuning, engine) if checks_in_jsbsim else (None, [])
    is_rejected = findings.is_rejected(tuning, check)
    saved = None if is_rejected else _save(aircraft, tuning, output, force)
    tables = findings.tables(tuning, scenario.terms, check)
    tables += [] if is_rejected else _unsaved_table(aircraft, tuning)
    cautions = [*findings.cautions(tuning, scenario.terms, check), *why_not]
    has_failed = bool(is_rejected or tuning.failed or (check and check.failed))
    _print_tables(tables)
    plot_tuning(tuning, scenario.terms, f"{name}, before and after tuning", picture, force)
    content = html.tuning_page(
        title=f"Tuning {name}",
        setup=f"{describe_dynamics(aircraft)} {engine_used}",
        verdict=findings.verdict(tuning, check),
        has_failed=has_failed,
        cautions=cautions,
        tables=tables,
        picture=picture.read_bytes(),
        loops=loops_picture(tuning),
        diff=list(html.xml_diff(aircraft.model.description, saved.parent)) if saved else [],
        scenario=scenario.text.text,
    )
    with writing(report, force) as partial:
        partial.write_text(content, encoding="utf-8")
    written = f"{saved}, {report}" if saved else report
    print(f"\n{findings.verdict(tuning, check)}\nWrote {written} and {picture}.", flush=True)
    for caution in cautions:
        warn(caution)
    if has_failed:
        raise typer.Exit(1)


def _tune(scenario: Scenario, output: Path, engine: EngineChoice, force: bool) -> Tuning:
    settings, name = scenario.tuning_settings(), scenario.aircraft.name
    checkpoint = output / f"{name}-{scenario.digest()}.checkpoint.json"
    print(
        f"Tuning {len(scenario.params)} parameters of {name}, in up to {settings.steps} steps.",
        flush=True,
    )
    print(describe_dynamics(scenario.aircraft), flush=True)
    if checkpoint.exists():
        print(f"Resuming from {checkpoint}.", flush=True)
    try:
        with Steps("tuning", settings.steps) as steps:
            tuning = scenario.tune(
                lambda n, cost: steps.reach(n, f"cost {cost:.4g}"), engine, checkpoint
            )
    except TuningInterrupted as stop:
        print("\nInterrupted. Run the same command again to resume from the last checkpoint.")
        # Saving in place would change the problem's digest, and so the next run could not resume.
        is_elsewhere = not is_in_place(scenario.aircraft.model.description, output)
        if is_elsewhere and stop.tuning.params != stop.tuning.original:
            saved = _save(scenario.aircraft, stop.tuning, output, force)
            _print_tables(_unsaved_table(scenario.aircraft, stop.tuning))
            print(f"{findings.verdict(stop.tuning)}\nWrote the best result so far to {saved}.")
        raise typer.Exit(130) from None
    return tuning


def _print_tables(tables: list[findings.ReportTable]) -> None:
    for table in tables:
        print_table(table.header, table.rows)
        if table.note:
            print(table.note)


def _of_events(aircraft: Aircraft, tuning: Tuning) -> dict[str, float]:
    """Return the tuned parameters that belong to events, and so have no place in the XML."""
    tunables = {key: aircraft.model.tunable(key) for key in tuning.params}
    return {key: tuning.params[key] for key, each in tunables.items() if each and not each.site}


def _save(aircraft: Aircraft, tuning: Tuning, output: Path, force: bool) -> Path:
    unsaved = _of_events(aircraft, tuning)
    return aircraft.save(
        {k: x for k, x in tuning.params.items() if k not in unsaved}, output, force
    )


def _unsaved_table(aircraft: Aircraft, tuning: Tuning) -> list[findings.ReportTable]:
    rows = list(_of_events(aircraft, tuning).items())
    note = "These are not in the saved XML. Copy them into the scenario's [[event]] tables."
    table = findings.ReportTable("Events' parameters", ("event's parameter", "tuned"), rows, note)
    return [table] if rows else []


def _cross_check(
    scenario: Scenario, tuning: Tuning, engine: EngineChoice
) -> tuple[CrossCheck | None, list[str]]:
    """Return the cross-check, or None and the reason that it was skipped."""
    if not find_spec("jsbsim"):
        return None, ["the result wasn't flown in JSBSim, which needs `pip install jsbsim`"]
    try:
        return cross_check(scenario, tuning.params, tuning.typical_cases, engine), []
    except ModelError as error:
        return None, [f"the result wasn't flown in JSBSim: {error.cause}"]
    except KeyboardInterrupt:  # the tuning is done, so its report is still written
        return None, ["the result wasn't flown in JSBSim: the cross-check was interrupted"]
