"""A whole model: an aircraft, a lone control file, or a lone control file on an airframe."""

from dataclasses import dataclass, replace
from pathlib import Path

from jaxsim.parsers.airframe import Airframe, read_airframe
from jaxsim.parsers.document import Document, Element
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.functions import Expression
from jaxsim.parsers.names import with_twin
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import SECTION_TAGS, Section, read_section


@dataclass(frozen=True)
class Description:
    path: Path
    is_aircraft: bool  # the file at `path` is an <fdm_config>
    sections: tuple[Section, ...]
    airframe: Airframe | None
    engine_count: int
    definitions: dict[str, Expression]
    documents: dict[Path, Document]  # those that saving may change
    places: dict[Path, Path]
    problems: tuple[ModelError, ...]


def read_controls(path: Path) -> Description:
    """The controls of an aircraft or of a lone file, without an airframe."""
    return _read(path, None, with_airframe=False)


def read_aircraft(path: Path, host: Path) -> Description:
    """An aircraft; or, if ``path`` holds controls alone, the aircraft ``host`` flown by them."""
    return _read(path, host, with_airframe=True)


def _read(path: Path, host: Path | None, with_airframe: bool) -> Description:
    reader = Reader()
    root = reader.open(path, Path(path.name))
    is_aircraft = root.tag == "fdm_config"
    if not is_aircraft and root.tag not in SECTION_TAGS:
        kinds = ", ".join(f"<{tag}>" for tag in ("fdm_config", *SECTION_TAGS))
        raise root.error(f"expected one of {kinds}, found <{root.tag}>")
    own_files = None
    if is_aircraft:
        sections = _sections(root, reader)
    else:
        sections = [read_section(root, path.parent, reader)]
        if host:
            own_files = set(reader.documents)
            root = reader.open(host, Path(host.name))
            if root.tag != "fdm_config":
                raise root.error(f"an airframe is an <fdm_config>, found <{root.tag}>")
            sections = _install(sections[0], _sections(root, reader))
    folder = root.document.path.parent
    airframe = read_airframe(root, folder, reader) if with_airframe else None
    propulsion = [reader.resolve(part, folder) for part in root.children("propulsion")[:1]]
    return Description(
        path=path,
        is_aircraft=is_aircraft,
        sections=tuple(sections),
        airframe=airframe,
        engine_count=sum(len(part.children("engine")) for part in propulsion),
        definitions=reader.definitions,
        documents={p: d for p, d in reader.documents.items() if not own_files or p in own_files},
        places=reader.places,
        problems=tuple(reader.problems),
    )


def _sections(root: Element, reader: Reader) -> list[Section]:
    elements = root.children("system")
    for tag in SECTION_TAGS[1:]:
        elements += root.children(tag)[:1]
        for ignored in root.children(tag)[1:]:
            reader.warn(ignored, f"only the first <{tag}> runs, as in JSBSim")
    return [read_section(element, root.document.path.parent, reader) for element in elements]


def _install(guest: Section, sections: list[Section]) -> list[Section]:
    """Puts a lone file among an aircraft's controls, so that what it writes takes effect."""
    taken = {name for c in guest.components for target in c.targets for name in with_twin(target)}
    declared = {declaration.name for declaration in guest.declarations}

    def yielding(section: Section) -> Section:
        kept = tuple(d for d in section.declarations if d.name not in declared)
        if section.tag == guest.tag != "system":  # other sections still read what it declared
            return Section(section.tag, section.name, kept, (), (), ())
        channels = tuple(
            replace(
                channel,
                components=tuple(
                    replace(c, targets=tuple(t for t in c.targets if t not in taken))
                    for c in channel.components
                    if c.name not in taken
                ),
            )
            for channel in section.channels
        )
        return replace(section, declarations=kept, channels=channels)

    return sorted([*map(yielding, sections), guest], key=lambda s: SECTION_TAGS.index(s.tag))
