"""The ``jaxsim inspect`` command."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import Aircraft, ModelError, ModelWarning, load, load_controls
from jaxsim.cli.console import (
    ForceOption,
    ModelArgument,
    SystemsOption,
    describe_dynamics,
    print_table,
)
from jaxsim.core.slots import is_slot
from jaxsim.model.base import Model
from jaxsim.parsers.errors import Diagnostic, Source, closest
from jaxsim.parsers.names import unindexed
from jaxsim.parsers.writing import check_target, writing
from jaxsim.report.diagram import draw_signal_flow


def inspect(
    model: ModelArgument,
    properties: Annotated[
        bool, typer.Option("--properties", help="List every property, and nothing else.")
    ] = False,
    diagram: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Also draw the signal flow.")
    ] = None,
    systems: SystemsOption = None,
    force: ForceOption = False,
) -> None:
    """Show a model's structure, parameters and problems.

    The command lists the channels, components, inputs and tunable parameters. It ends with the
    undefined inputs and the problems.
    """
    if diagram and diagram.suffix.lower() != ".svg":
        raise ModelError(
            "the diagram is an SVG file; give a name that ends in .svg", Source(diagram)
        )
    if diagram:
        check_target(diagram, force)
    aircraft: Aircraft | None = None
    load_error = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)  # they are listed below
        controls = load_controls(model, systems=systems or ()).model
        try:
            aircraft = load(model, systems=systems or ())
        except ModelError as error:
            load_error = error
    # The host must supply whatever neither the controls nor the airframe define.
    from_host = set(aircraft.missing if aircraft else controls.missing)
    from_host = (from_host & set(controls.missing)) - controls.layout.read_only
    if diagram:
        with writing(diagram, force) as partial:
            partial.write_bytes(draw_signal_flow(controls.description, from_host))
    if properties:
        return print(*(aircraft or controls).properties, sep="\n")
    print(controls.description.path)
    if aircraft:
        print(describe_dynamics(aircraft))
    _print_channels(controls)
    _print_inputs(controls, from_host)
    keys = [key for key, tunable in controls.tunables.items() if key != tunable.name]
    print_table(
        ("tunable parameter", "value"), ((key, controls.tunables[key].value) for key in keys)
    )
    whole = aircraft.model if aircraft and controls.description.is_aircraft else controls
    _print_inner_parameters(whole)
    # What needs the user's attention comes last, where a terminal leaves it in view.
    _print_undefined(from_host, aircraft.model if aircraft else controls)
    problems = [*whole.problems]
    if load_error:
        source = load_error.source or Source(controls.description.path)
        problems.append(Diagnostic(source, f"the model can't be flown: {load_error.cause}"))
    print(f"\nProblems: {len(problems) or 'none'}", *problems, sep="\n  ")


def _print_inner_parameters(model: Model) -> None:
    numbers = {str(number.key): f"{number.value:.5g}" for number in model.description.numbers}
    tables = (table for table in model.description.tables if table.key)
    numbers |= {f"{table.key}*": f"{table.grid.values.size} cells" for table in tables}
    if numbers:
        print_table(
            ("tunable only by a pattern that includes the colon", "value"), sorted(numbers.items())
        )


def _print_channels(controls: Model) -> None:
    for section in controls.description.sections:
        print(f"\n<{section.tag}> {section.name!r}")
        for channel in section.channels:
            print(f"  channel {channel.name!r}{channel.schedule}")
            for component in channel.components:
                others = dict.fromkeys(name for name in component.writes if name != component.name)
                outputs = "".join(f" -> {name}" for name in others)
                print(f"    {component.tag:<20}{component.label}{outputs}")


def _print_inputs(controls: Model, from_host: set[str]) -> None:
    gains = {tunable.name for key, tunable in controls.tunables.items() if key != tunable.name}

    def origin(name: str) -> str:
        if controls.layout.defines(name):
            return f"{controls.layout.defaults.get(name, 0.0):g} unless it is set"
        return "from the airframe; a replay must be given it"

    names = controls.needed - controls.written - gains - from_host
    shown = sorted(name for name in names if not is_slot(name) and "/malfunction/" not in name)
    print_table(("input", "value"), ((name, origin(name)) for name in shown))


def _print_undefined(from_host: set[str], whole: Model) -> None:
    siblings: dict[str, list[str]] = {}
    for name in {*whole.properties, *whole.layout.read_only} - from_host:
        siblings.setdefault(name.rpartition("/")[0].lower(), []).append(name)

    def advice(name: str) -> str:
        similar = closest(name, siblings.get(name.rpartition("/")[0].lower(), ()), cutoff=0.93)
        is_misspelt = similar and unindexed(name) != unindexed(similar)
        return "undefined, so it must be given" + f"; did you mean {similar}?" * bool(is_misspelt)

    if from_host:
        print_table(("undefined input", "value"), ((n, advice(n)) for n in sorted(from_host)))
        print(f"\nUndefined inputs: {len(from_host)}. --zero-missing holds them at 0.")
