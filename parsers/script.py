"""Parser for ``<runscript>``: an aircraft, its start, and the events of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.description import Description, read_model
from jaxsim.parsers.document import Document, Element
from jaxsim.parsers.errors import Diagnostic, Source, suggest
from jaxsim.parsers.events import EventRule, event_name, read_event
from jaxsim.parsers.initial import InitializeFile, read_initial
from jaxsim.parsers.outputs import OutputDirective, read_output
from jaxsim.parsers.reader import Reader, stock_root
from jaxsim.parsers.sections import Declaration, read_declarations
from jaxsim.parsers.unread import report_unread

MAX_EVENTS = 1000
MAX_FRAMES = 2**31 - 1


@dataclass(frozen=True)
class ScriptFile:
    path: Path
    title: str
    aircraft: Description
    initial: InitializeFile
    initial_source: Source
    start: float  # s
    end: float
    dt: float
    declarations: tuple[Declaration, ...]
    persistent: frozenset[str]  # the declared properties that a reset leaves as they are
    events: tuple[EventRule, ...]
    outputs: tuple[OutputDirective, ...]  # the aircraft's, and then the script's
    files: tuple[Path, ...]  # all that were read
    problems: tuple[Diagnostic, ...]


def read_script(path: Path, built_in: Path, systems: Sequence[Path] = ()) -> ScriptFile:
    """Read a script with its aircraft. ``built_in`` is the last folder to search for that."""
    reader = Reader()
    root = reader.open(path, Path(path.name))
    if root.tag != "runscript":
        raise root.error(f"expected <runscript>, found <{root.tag}>")
    use, run = root.required("use"), root.required("run")
    start, end, dt = _times(run)
    main = _aircraft_file(use, built_in)
    aircraft = read_model(main, main, systems)
    initial = _initialize_file(use, main.parent)

    reader.templates |= aircraft.templates
    folders = (path.parent, main.parent, main.absolute().parents[2])
    directives = [*Document(main).root.children("output"), *root.children("output")]
    outputs = reader.obstacles.each(lambda each: read_output(each, folders, reader), directives)
    for element in root.children("input"):
        element.drop("this <input> is skipped, as jaxsim never opens a socket")
    declarations = reader.obstacles.each(read_declarations, [run])
    if len(elements := run.children("event")) > MAX_EVENTS:
        raise elements[MAX_EVENTS].error(f"the script exceeds the limit of {MAX_EVENTS:,} events")
    named = zip(elements, _unique_names(elements), strict=True)
    events = reader.obstacles.each(lambda pair: read_event(*pair, reader), named)
    reader.obstacles.raise_any()
    kept = (each.name() for each in run.children("property") if each.get("persistent") == "true")
    persistent = frozenset(kept)
    report_unread(root)
    return ScriptFile(
        path=path,
        title=root.get("name"),
        aircraft=aircraft,
        initial=read_initial(initial),
        initial_source=Source(initial),
        start=start,
        end=end,
        dt=dt,
        declarations=declarations[0],
        persistent=persistent,
        events=events,
        outputs=tuple(filter(None, outputs)),
        files=(initial, *reader.documents, *aircraft.relative_paths),
        problems=tuple(reader.problems),
    )


def _times(run: Element) -> tuple[float, float, float]:
    for name in (name for name in ("end", "dt") if not run.get(name)):
        raise run.error(f'<run> needs {name}="..." in seconds')
    start, end, dt = (run.number(run.get(name, "0")) for name in ("start", "end", "dt"))
    if dt <= 0:
        raise run.error(f"dt is {dt:g}; it must be above zero")
    if end < start:
        raise run.error(f"the run ends at {end:g} s, before its start at {start:g} s")
    if (end - start) / dt > MAX_FRAMES or end + dt == end or start + dt == start:
        raise run.error(f"the run exceeds the limit of {MAX_FRAMES:,} frames of {dt:g} s")
    return start, end, dt


def _aircraft_file(use: Element, built_in: Path) -> Path:
    """Look in ``aircraft/`` beside the script's folder or above it, then in the jsbsim package."""
    if not (name := use.get("aircraft")):
        raise use.error('<use> needs aircraft="NAME"')
    own, stock = use.document.path.resolve().parents, stock_root()
    # A script may also lie in JSBSim's root, or within its aircraft's folder.
    roots = [*own[1:2], own[0], *own[2:4], *filter(None, [stock])]
    folders = [*(root / "aircraft" for root in roots), built_in]
    for candidate in (folder / name / f"{Path(name).name}.xml" for folder in folders):
        if candidate.is_file():
            return candidate
    known = (entry.name for folder in folders if folder.is_dir() for entry in folder.iterdir())
    hint = suggest(name, known) if stock else "; JSBSim's own come with `pip install jsbsim`"
    raise use.error(f"there is no aircraft {name} in {folders[0]} or the jsbsim package{hint}")


def _initialize_file(use: Element, folder: Path) -> Path:
    if not (name := use.get("initialize")):
        raise use.error(
            '<use> needs initialize="FILE", which names a file in the aircraft\'s folder'
        )
    file = f"{name.removesuffix('.xml')}.xml"
    for candidate in (folder / file, folder / "init" / file, use.document.path.parent / file):
        if candidate.is_file():
            return candidate
    hint = suggest(name, (each.stem for each in folder.glob("*.xml")))
    raise use.error(f"there is no file {file} in {folder}{hint}")


def _unique_names(events: Sequence[Element]) -> list[str]:
    names: list[str] = []
    for index, event in enumerate(events):
        name = event_name(event.get("name"))
        while name in names:
            name += f"-{index}"
        names.append(name)
    return names
