"""Parser for ``<output>``. Only files are written: jaxsim never opens a socket."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.document import Element
from jaxsim.parsers.errors import Source
from jaxsim.parsers.events import Recording, read_recording
from jaxsim.parsers.functions import read_leading_functions
from jaxsim.parsers.reader import Reader

# The groups of columns, in the order that they are written.
GROUPS = (
    *("simulation", "aerosurfaces", "rates", "velocities", "forces", "moments", "atmosphere"),
    *("massprops", "position", "aerodynamics", "fcs", "ground_reactions", "propulsion"),
)
_SEPARATORS = {"CSV": ",", "TABULAR": "\t"}


@dataclass(frozen=True)
class OutputDirective:
    """One ``<output>``. Each has a number in JSBSim's properties, even if it writes no file."""

    name: str
    separator: str | None  # None unless it is a file
    rate: float  # Hz
    groups: tuple[str, ...]
    recordings: tuple[Recording, ...]
    source: Source


def read_output(
    element: Element, folders: Sequence[Path], reader: Reader
) -> OutputDirective | None:
    """Read a directive, and the file that it includes. One with no type only defines templates."""
    parts = [element]
    if element.get("file"):
        folder = next((each for each in folders if reader.find(element, each)), folders[0])
        parts.append(reader.resolve(element, folder))

    def attribute(name: str) -> str:
        return next(filter(None, [part.get(name) for part in parts]), "")

    functions = [each for part in reversed(parts) for each in read_leading_functions(part, reader)]
    if not (kind := attribute("type")):
        return None
    if kind not in _SEPARATORS:
        hint = ", and JSBSim needs those words in capitals" * (kind.upper() in _SEPARATORS)
        element.drop(f"this {kind} output is skipped: only CSV and TABULAR are written{hint}")
        return OutputDirective(attribute("name"), None, 0.0, (), (), element.source)
    if not attribute("name"):
        raise element.error('<output> needs the name of its file, as name="..."')
    switches = [each for part in parts for each in part.children(*GROUPS, "coefficients")]
    chosen = {
        each.tag.replace("coefficients", "aerodynamics") for each in switches if each.text == "ON"
    }
    recordings = [
        read_recording(each, reader) for part in parts for each in part.children("property")
    ]
    recordings += [Recording(f.name, f.expression, f.name) for f in functions if f.name]
    return OutputDirective(
        name=attribute("name"),
        separator=_SEPARATORS[kind],
        rate=element.number(attribute("rate") or "1"),
        groups=tuple(group for group in GROUPS if group in chosen),
        recordings=tuple(recordings),
        source=element.source,
    )
