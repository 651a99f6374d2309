"""Parser for the control sections: ``<system>``, ``<autopilot>`` and ``<flight_control>``.

A section contains property declarations, functions and channels of components.
"""

from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.component_readers import read_component
from jaxsim.parsers.components import Component
from jaxsim.parsers.document import DOCUMENTATION_TAGS, Element, Ref, Site
from jaxsim.parsers.errors import Source
from jaxsim.parsers.expressions import Function
from jaxsim.parsers.functions import read_latched, read_leading_functions
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.unread import report_unread

SECTION_TAGS = ("system", "autopilot", "flight_control")  # in the order that they run
_MAX_EXECRATE = 10_000_000  # float32 counts frames exactly up to this value


@dataclass(frozen=True)
class Declaration:
    name: str
    value: float
    overrides: bool  # whether its parent has file=, so that it sets an existing property
    source: Source
    site: Site


@dataclass(frozen=True)
class Channel:
    name: str
    execute: Ref | None
    rate: int  # the channel runs once in this many frames
    components: tuple[Component, ...]

    @property
    def schedule(self) -> str:
        """Return a phrase that says when the channel runs, to append to its name."""
        when = f", while {self.execute.name} isn't 0" if self.execute else ""
        return when + (f", every {self.rate} frames" if self.rate > 1 else "")


@dataclass(frozen=True)
class Section:
    tag: str
    name: str
    declarations: tuple[Declaration, ...]
    pre_functions: tuple[Function, ...]
    channels: tuple[Channel, ...]
    post_functions: tuple[Function, ...]

    @property
    def components(self) -> list[Component]:
        return [component for channel in self.channels for component in channel.components]


def read_sections(elements: list[Element], folder: Path, reader: Reader) -> list[Section]:
    # An element's own channels run before those of the file that it includes.
    # Includes don't nest, so file= on the root of a standalone file is ignored.
    def with_body(element: Element) -> list[Element]:
        body = element if element == element.document.root else reader.resolve(element, folder)
        return list(dict.fromkeys((element, body)))

    parts = reader.obstacles.each(with_body, elements)
    for channel in (c for pair in parts for part in pair for c in part.children("channel")):
        reader.count("components", len(channel.node), channel)
    sections = reader.obstacles.each(lambda pair: _section(pair, reader), parts)
    for part in dict.fromkeys(part for pair in parts for part in pair):
        report_unread(part)
        part.document.dropped.add(part.node)  # the airframe's report must not repeat this one
    return list(sections)


def _section(parts: list[Element], reader: Reader) -> Section:
    element, body = parts[0], parts[-1]
    declarations = read_declarations(body)
    if body is not element:
        declarations += read_declarations(element, overrides=True)
        for function in element.children("function"):
            if function.get("type") != "post":
                function.drop(
                    "a <function> in an element with file= is dropped, as in JSBSim; "
                    "move it into the included file"
                )
    return Section(
        tag=element.tag,
        name=body.get("name") or element.get("name"),
        declarations=declarations,
        pre_functions=read_leading_functions(body, reader),
        channels=tuple(
            _channel(channel, element.tag, reader)
            for part in parts
            for channel in part.children("channel")
        ),
        post_functions=tuple(
            read_latched(function, reader)
            for part in parts
            for function in part.children("function")
            if function.get("type") == "post"
        ),
    )


def read_declarations(parent: Element, overrides: bool = False) -> tuple[Declaration, ...]:
    return tuple(
        Declaration(p.name(), p.number(p.get("value", "0")), overrides, p.source, p.site)
        for p in parent.children("property")
    )


def _channel(channel: Element, section_tag: str, reader: Reader) -> Channel:
    rate = int(channel.number(channel.get("execrate", "1")))
    if not 1 <= rate <= _MAX_EXECRATE:
        raise channel.error(
            f"execrate must be 1 to {_MAX_EXECRATE:,}, found {channel.get('execrate')}"
        )
    execute = channel.get("execute")
    components = reader.obstacles.each(
        lambda child: read_component(child, section_tag, reader),
        (child for child in channel.children() if child.tag not in DOCUMENTATION_TAGS),
    )
    return Channel(
        name=channel.get("name"),
        execute=Ref(channel.name(execute), channel.source) if execute else None,
        rate=rate,
        components=tuple(component for component in components if component),
    )
