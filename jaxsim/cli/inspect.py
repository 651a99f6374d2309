"""``jaxsim inspect``."""

import warnings
from typing import Annotated

import typer

from jaxsim import Aircraft, ModelError, ModelWarning, load, load_controls
from jaxsim.cli.console import ModelArgument, print_table
from jaxsim.model import Model
from jaxsim.parsers.functions import Unsupported


def inspect(
    model: ModelArgument,
    properties: Annotated[
        bool, typer.Option("--properties", help="List every property instead.")
    ] = False,
) -> None:
    """Show a model's channels, components, inputs, tunable numbers and problems."""
    aircraft: Aircraft | None = None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)  # they are listed below
        controls = load_controls(model)
        problems = list(controls.description.problems)
        try:
            aircraft = load(model)
            problems = list(aircraft.description.problems)
        except ModelError as error:
            problems.append(ModelError(f"it can't be flown: {error.cause}", error.source))
    if properties:
        print(*(aircraft or controls).properties, sep="\n")
        return
    print(controls.description.path)
    _print_channels(controls)
    _print_inputs(controls, aircraft)
    keys = [key for key, tunable in controls.tunables.items() if key != tunable.name]
    print_table(("tunable number", "value"), ((key, controls.tunables[key].value) for key in keys))
    problems += [
        ModelError(
            f"{rule.what} is not supported: a result that depends on it is refused", rule.source
        )
        for section in controls.description.sections
        for component in section.components
        if isinstance(rule := component.rule, Unsupported)
    ]
    print(f"\nProblems: {len(problems) or 'none'}", *problems, sep="\n  ")


def _print_channels(controls: Model) -> None:
    for section in controls.description.sections:
        print(f"\n<{section.tag}> {section.name!r}")
        for channel in section.channels:
            when = f", while {channel.execute.name} isn't 0" if channel.execute else ""
            rate = f", every {channel.rate} frames" if channel.rate > 1 else ""
            print(f"  channel {channel.name!r}{when}{rate}")
            for component in channel.components:
                outputs = "".join(f" -> {target}" for target in component.targets[:-1])
                print(f"    {component.tag:<20}{component.label}{outputs}")


def _print_inputs(controls: Model, aircraft: Aircraft | None) -> None:
    gains = {tunable.name for key, tunable in controls.tunables.items() if key != tunable.name}

    def origin(name: str) -> str:
        if name in controls.layout.defaults:
            return f"{controls.layout.defaults[name]:g} unless it is set"
        if aircraft and name in aircraft.missing:
            return "nothing defines it: it must be given"
        return "from the airframe; a replay must be given it"

    names = sorted(n for n in controls.needed - controls.written - gains if " " not in n)
    print_table(("input", "value"), ((n, origin(n)) for n in names if "/malfunction/" not in n))
