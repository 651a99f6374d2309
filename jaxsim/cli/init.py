"""The ``jaxsim init`` command."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from jaxsim import ModelError
from jaxsim.cli.console import ForceOption, ModelArgument, SystemsOption, check_output, warn
from jaxsim.loading import locate
from jaxsim.parsers.errors import Source
from jaxsim.parsers.writing import writing
from jaxsim.scenario.starter.draft import draft
from jaxsim.scenario.starter.survey import Survey, survey


def init(
    model: ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE.toml", help="The file to write; by default NAME.toml."
        ),
    ] = None,
    systems: SystemsOption = None,
    force: ForceOption = False,
) -> None:
    """Write a first scenario for an aircraft.

    It has the envelope in which the aircraft trims, its autopilot's switches, setpoints and gains,
    and goals to edit. The command exits with 1 if the aircraft doesn't trim.
    """
    path = locate(model)
    output = output or Path(f"{path.stem.removesuffix('-set')}.toml")
    check_output(output, (".toml",), force, [path])
    aircraft = _aircraft_key(model, path, output.parent)
    folders = [_relative(folder.expanduser(), output.parent) for folder in systems or ()]
    found = survey(path, systems or ())
    with writing(output, force) as partial:
        partial.write_text(draft(found, aircraft, folders), encoding="utf-8")
    if found.trim_failure:
        warn(found.trim_failure)
        print(f"Wrote {output}, but no trim was found. Add to its [start] what the aircraft lacks.")
        raise typer.Exit(1)
    _print_findings(found)
    commands = ("fly", "verify", "tune") if found.tuned else ("fly", "verify")
    print(f"\nWrote {output}. Edit it, or run it as it is:")
    print(*(f"  jaxsim {command} {shlex.quote(str(output))}" for command in commands), sep="\n")


def _print_findings(found: Survey) -> None:
    (low, high), (slow, fast) = found.envelope.feet, found.envelope.knots
    print(f"{found.aircraft.name} trims at {low:g} to {high:g} ft and {slow:g} to {fast:g} kt.")
    lists = {
        "Switches": sorted(found.mode.switches),
        "Setpoints": [f"{each.name} ({each.quantity.name})" for each in found.mode.held],
        "Gains to tune": found.tuned,
    }
    for title, names in lists.items():
        print(f"{title}: {', '.join(names) or 'none found'}.")


def _aircraft_key(model: str, path: Path, folder: Path) -> str:
    """Keep a stock aircraft's name, unless it means another aircraft in the scenario's folder."""
    with suppress(ModelError):
        if not Path(model).expanduser().exists() and locate(model, folder) == path:
            return model
    return _relative(path, folder)


def _relative(path: Path, folder: Path) -> str:
    """Return the path from ``folder``. Links are followed first, as ``..`` would follow them."""
    real = path.parent.resolve() / path.name if path.is_file() else path.resolve()
    try:
        text = Path(os.path.relpath(real, folder.resolve())).as_posix()
    except ValueError:  # on Windows, it is on another drive
        text = real.as_posix()
    if text != text.encode(errors="replace").decode():
        raise ModelError("a scenario is UTF-8 text, and this path is not; rename it", Source(path))
    return f"./{text}" if text.startswith("~") else text
