"""The description of a whole model.

A model is an aircraft, a standalone control file, or a standalone control file installed on an
aircraft.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lxml import etree

from jaxsim.parsers.airframe import Airframe, read_airframe
from jaxsim.parsers.components import Component, Distributor
from jaxsim.parsers.document import Document, Element, Number
from jaxsim.parsers.equipment import Equipment, read_equipment
from jaxsim.parsers.errors import Diagnostic, ModelError
from jaxsim.parsers.expressions import Expression, Template
from jaxsim.parsers.flightgear import copied_by_host, read_set_file, root_folder
from jaxsim.parsers.grids import Table
from jaxsim.parsers.names import unindexed, with_unit_alias
from jaxsim.parsers.parts import find_parts
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import SECTION_TAGS, Section, read_sections
from jaxsim.parsers.unsupported import why_unsupported


@dataclass(frozen=True)
class Description:
    path: Path  # the main file
    entry: Path  # the file that was asked for: the main file, or a -set.xml that names it
    folder: Path  # includes are relative to it
    is_aircraft: bool  # whether the file at `path` is an <fdm_config>
    sections: tuple[Section, ...]
    airframe: Airframe | None
    equipment: Equipment
    definitions: dict[str, Expression]  # named expressions, evaluated again at every read
    templates: dict[str, Template]  # a script may apply them too
    numbers: tuple[Number, ...]  # tunable limits, thresholds and values, each with its key
    tables: tuple[Table, ...]  # the tables whose cells can be tuned
    documents: dict[Path, Document]  # the files that saving may change
    relative_paths: dict[Path, Path]  # each file's relative path in a saved aircraft's folder
    problems: tuple[Diagnostic, ...]
    host_values: dict[str, float]  # the defaults that a -set.xml gives to the model's properties
    host_settings: dict[str, float]  # and those that FlightGear would copy into JSBSim's own
    airframe_path: Path  # the <fdm_config> that is flown, or `path` if there is none
    host: Path | None  # `entry`, `host` and `systems` are the arguments of `read_model`
    systems: tuple[Path, ...]

    @property
    def is_current(self) -> bool:
        """Return whether the model's files are unchanged since they were read."""
        return all(p.is_file() and p.read_bytes() == d.content for p, d in self.documents.items())

    def reread(self) -> "Description":
        return read_model(self.entry, self.host, self.systems)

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
    root, folder, host_values = _open(path, reader)
    main, is_aircraft = root.document.path, root.tag == "fdm_config"
    if not is_aircraft and root.tag not in SECTION_TAGS:
        kinds = ", ".join(f"<{tag}>" for tag in ("fdm_config", *SECTION_TAGS))
        raise root.error(f"expected one of {kinds}, found <{root.tag}>")
    own_files, own_folder = None, folder
    if is_aircraft:
        sections = _sections(root, folder, reader)
    else:
        sections = read_sections([root], folder, reader)
        if host:
            own_files, own_definitions = set(reader.documents), dict(reader.definitions)
            reader.function_names.clear()  # the standalone file may be a copy of one of the host's
            root, folder, host_values = _open(host, reader)
            if root.tag != "fdm_config":
                raise root.error(f"expected <fdm_config> for the airframe, found <{root.tag}>")
            for standalone in sections:
                sections = _install(standalone, _sections(root, folder, reader))
            reader.definitions |= own_definitions
    parts = find_parts(root, folder, reader) if root.tag == "fdm_config" else {}
    equipment = read_equipment(parts, reader)
    for component in (c for section in sections for c in section.components) if host else ():
        for cause in filter(None, map(why_unsupported, component.writes)):
            reader.obstacles.add(ModelError(cause, component.source))
    airframe = read_airframe(root, parts, folder, equipment, reader) if host else None
    reader.obstacles.raise_any()
    return Description(
        path=main,
        entry=path,
        folder=own_folder,
        is_aircraft=is_aircraft,
        sections=tuple(sections),
        airframe=airframe,
        equipment=equipment,
        definitions=reader.definitions,
        templates=reader.templates,
        numbers=tuple(reader.numbers),
        tables=tuple(reader.tables),
        documents={p: d for p, d in reader.documents.items() if not own_files or p in own_files},
        relative_paths=reader.relative_paths,
        problems=tuple(reader.problems),
        host_values=_mentioned(host_values or {}, reader),
        host_settings={} if host_values is None else copied_by_host(host_values, equipment),
        airframe_path=root.document.path,
        host=host,
        systems=tuple(systems),
    )


def _open(path: Path, reader: Reader) -> tuple[Element, Path, dict[str, float] | None]:
    """Return a model's root element, the folder of its includes, and any set file's values."""
    root = reader.open(path, Path(path.name))
    if root.tag != "PropertyList":
        return root, root_folder(root, reader) if root.tag == "fdm_config" else path.parent, None
    found = read_set_file(root, reader)
    root = reader.open(found.model, Path(os.path.relpath(found.model, path.parent)))
    return root, path.parent, found.values


def _mentioned(values: dict[str, float], reader: Reader) -> dict[str, float]:
    """Return the values that the model's files may name. A host has thousands of others."""
    if not values:
        return {}
    roots = (d.root for d in reader.documents.values() if d.root.tag != "PropertyList")
    text = " ".join(etree.tostring(root.node, encoding="unicode") for root in roots)
    words = set(re.findall(r"\w[\w.-]*", text))
    return {n: x for n, x in values.items() if unindexed(n).rpartition("/")[2] in words}


def _sections(root: Element, folder: Path, reader: Reader) -> list[Section]:
    elements = root.children("system")
    for tag in SECTION_TAGS[1:]:
        elements += root.children(tag)[:1]
        for ignored in root.children(tag)[1:]:
            ignored.drop(f"only the first <{tag}> runs, as in JSBSim; make this one a <system>")
    for ignored in root.children("channel", "property", "function"):
        ignored.drop(f"<{ignored.tag}> has no effect in <fdm_config>; move it into a <system>")
    return read_sections(elements, folder, reader)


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
