"""The description of a whole model.

A model is an aircraft, a standalone control file, or a standalone control file installed on an
aircraft.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jaxsim.parsers.airframe import Airframe, read_airframe
from jaxsim.parsers.components import Component, Distributor
from jaxsim.parsers.document import Document, Element, Number
from jaxsim.parsers.equipment import Equipment, read_equipment
from jaxsim.parsers.errors import Diagnostic
from jaxsim.parsers.expressions import Expression
from jaxsim.parsers.grids import Table
from jaxsim.parsers.names import with_unit_alias
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import SECTION_TAGS, Section, read_sections


@dataclass(frozen=True)
class Description:
    path: Path
    is_aircraft: bool  # whether the file at `path` is an <fdm_config>
    sections: tuple[Section, ...]
    airframe: Airframe | None
    equipment: Equipment
    definitions: dict[str, Expression]  # named expressions, evaluated again at every read
    numbers: tuple[Number, ...]  # tunable limits, thresholds and values, each with its key
    tables: tuple[Table, ...]  # the tables whose cells can be tuned
    documents: dict[Path, Document]  # the files that saving may change
    relative_paths: dict[Path, Path]  # each file's relative path in a saved aircraft's folder
    problems: tuple[Diagnostic, ...]
    host: Path | None  # `path`, `host` and `systems` are the arguments of `read_model`
    systems: tuple[Path, ...]

    @property
    def is_current(self) -> bool:
        """Return whether the model's files are unchanged since they were read."""
        return all(p.is_file() and p.read_bytes() == d.content for p, d in self.documents.items())

    def reread(self) -> "Description":
        return read_model(self.path, self.host, self.systems)

    @property
    def components(self) -> list[Component]:
        return [component for section in self.sections for component in section.components]


def read_model(path: Path, host: Path | None = None, systems: Sequence[Path] = ()) -> Description:
    """Read the model at ``path``.

    Without a ``host``, the airframe is not read. With one, the result is a whole aircraft: the one
    at ``path``, or, if that is a standalone control file, the aircraft ``host`` with those controls
    installed. ``systems`` lists extra folders to search for included ``<system>`` files.
    """
    reader = Reader(systems)
    root = reader.open(path, Path(path.name))
    is_aircraft = root.tag == "fdm_config"
    if not is_aircraft and root.tag not in SECTION_TAGS:
        kinds = ", ".join(f"<{tag}>" for tag in ("fdm_config", *SECTION_TAGS))
        raise root.error(f"expected one of {kinds}, found <{root.tag}>")
    own_files = None
    if is_aircraft:
        sections = _sections(root, reader)
    else:
        sections = read_sections([root], path.parent, reader)
        if host:
            own_files, own_definitions = set(reader.documents), dict(reader.definitions)
            reader.function_names.clear()  # the standalone file may be a copy of one of the host's
            root = reader.open(host, Path(host.name))
            if root.tag != "fdm_config":
                raise root.error(f"expected <fdm_config> for the airframe, found <{root.tag}>")
            sections = _install(sections[0], _sections(root, reader))
            reader.definitions |= own_definitions
    folder = root.document.path.parent
    equipment = read_equipment(root, folder, reader) if root.tag == "fdm_config" else Equipment()
    return Description(
        path=path,
        is_aircraft=is_aircraft,
        sections=tuple(sections),
        airframe=read_airframe(root, folder, equipment, reader) if host else None,
        equipment=equipment,
        definitions=reader.definitions,
        numbers=tuple(reader.numbers),
        tables=tuple(reader.tables),
        documents={p: d for p, d in reader.documents.items() if not own_files or p in own_files},
        relative_paths=reader.relative_paths,
        problems=tuple(reader.problems),
        host=host,
        systems=tuple(systems),
    )


def _sections(root: Element, reader: Reader) -> list[Section]:
    elements = root.children("system")
    for tag in SECTION_TAGS[1:]:
        elements += root.children(tag)[:1]
        for ignored in root.children(tag)[1:]:
            ignored.warn(f"only the first <{tag}> runs, as in JSBSim; make this one a <system>")
    for ignored in root.children("channel", "property", "function"):
        ignored.warn(f"<{ignored.tag}> has no effect in <fdm_config>; move it into a <system>")
    return read_sections(elements, root.document.path.parent, reader)


def _install(standalone: Section, sections: list[Section]) -> list[Section]:
    """Add a standalone section to an aircraft's sections, so that its outputs take effect.

    The aircraft's own writes and declarations of the same properties are removed. An
    ``<autopilot>`` or a ``<flight_control>`` also replaces the aircraft's section of that tag.
    """
    overridden = {
        name
        for c in standalone.components
        for target in c.writes
        for name in with_unit_alias(target)
    }
    declared = {declaration.name for declaration in standalone.declarations}

    def without_conflicts(section: Section) -> Section:
        kept = tuple(d for d in section.declarations if d.name not in declared)
        if section.tag == standalone.tag != "system":
            # Keep the replaced section's declarations, because other sections may read them.
            return Section(section.tag, section.name, kept, (), (), ())
        channels = tuple(
            replace(
                channel,
                components=tuple(
                    _without_writes(c, overridden)
                    for c in channel.components
                    if c.name not in overridden
                ),
            )
            for channel in section.channels
        )
        return replace(section, declarations=kept, channels=channels)

    return sorted(
        [*map(without_conflicts, sections), standalone], key=lambda s: SECTION_TAGS.index(s.tag)
    )


def _without_writes(component: Component, overridden: set[str]) -> Component:
    """Return the component with its writes to the ``overridden`` properties removed."""
    rule = component.rule
    if isinstance(rule, Distributor):
        cases = tuple(
            replace(case, assignments=tuple(a for a in case.assignments if a[0] not in overridden))
            for case in rule.cases
        )
        rule = replace(rule, cases=cases)
    targets = tuple(target for target in component.targets if target not in overridden)
    return replace(component, rule=rule, targets=targets)
