"""``<system>``, ``<autopilot>`` and ``<flight_control>``: declarations, functions and channels."""

from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.component_readers import read_component
from jaxsim.parsers.components import Component
from jaxsim.parsers.document import PROSE, Element, Ref, Site
from jaxsim.parsers.errors import Source
from jaxsim.parsers.functions import Function, read_latched, read_leading_functions
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.unread import report_leftovers

SECTION_TAGS = ("system", "autopilot", "flight_control")  # in the order that they run
_MOST_RATE = 10_000_000  # float32 counts frames exactly to here


@dataclass(frozen=True)
class Declaration:
    name: str
    value: float
    overrides: bool  # it sits beside file=, so it sets a property that exists already
    source: Source
    site: Site


@dataclass(frozen=True)
class Channel:
    name: str
    execute: Ref | None
    rate: int  # it runs on every rate-th frame
    components: tuple[Component, ...]

    @property
    def schedule(self) -> str:
        """When it runs, in words that follow its name."""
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
    # An including element's own channels run ahead of its file's.
    # Includes don't nest, so a lone file's own file= means nothing.
    bodies = [e if e == e.document.root else reader.resolve(e, folder) for e in elements]
    parts = [list(dict.fromkeys(both)) for both in zip(elements, bodies, strict=True)]
    for channel in (c for both in parts for part in both for c in part.children("channel")):
        reader.count("components", len(channel.node), channel)
    sections = [_section(both, reader) for both in parts]
    for part in dict.fromkeys(part for both in parts for part in both):
        report_leftovers(part)
    return sections


def _section(parts: list[Element], reader: Reader) -> Section:
    element, body = parts[0], parts[-1]
    declarations = read_declarations(body)
    if body is not element:
        declarations += read_declarations(element, overrides=True)
        for function in element.children("function"):
            if function.get("type") != "post":
                function.drop("a <function> beside file= is dropped, as in JSBSim; move it there")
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
    if not 1 <= rate <= _MOST_RATE:
        raise channel.error(
            f"execrate must be 1 to {_MOST_RATE:,}, found {channel.get('execrate')}"
        )
    execute = channel.get("execute")
    found = (
        read_component(child, section_tag, reader)
        for child in channel.children()
        if child.tag not in PROSE
    )
    return Channel(
        name=channel.get("name"),
        execute=Ref(channel.name(execute), channel.source) if execute else None,
        rate=rate,
        components=tuple(component for component in found if component),
    )
