"""``<system>``, ``<autopilot>`` and ``<flight_control>``: declarations, functions and channels."""

from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.component_readers import read_component
from jaxsim.parsers.components import Component
from jaxsim.parsers.document import PROSE, Element, Ref, Site
from jaxsim.parsers.errors import Source
from jaxsim.parsers.functions import Function, read_latched
from jaxsim.parsers.reader import Reader

SECTION_TAGS = ("system", "autopilot", "flight_control")  # in the order that they run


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


def read_section(element: Element, folder: Path, reader: Reader) -> Section:
    body = reader.resolve(element, folder)
    parts = [element]
    declarations = read_declarations(body)
    if body is not element:
        parts.append(body)
        declarations += read_declarations(element, overrides=True)
        for dropped in _functions(element, "", "pre"):
            reader.warn(dropped, "a <function> beside file= is dropped, as in JSBSim")
    return Section(
        tag=element.tag,
        name=body.get("name") or element.get("name"),
        declarations=declarations,
        pre_functions=tuple(read_latched(f, reader) for f in _functions(body, "", "pre")),
        channels=tuple(
            _channel(channel, element.tag, reader)
            for part in parts
            for channel in part.children("channel")
        ),
        post_functions=tuple(
            read_latched(function, reader)
            for part in parts
            for function in _functions(part, "post")
        ),
    )


def read_declarations(parent: Element, overrides: bool = False) -> tuple[Declaration, ...]:
    return tuple(
        Declaration(p.name(), p.number(p.get("value") or "0"), overrides, p.source, p.site)
        for p in parent.children("property")
    )


def _functions(parent: Element, *types: str) -> list[Element]:
    return [function for function in parent.children("function") if function.get("type") in types]


def _channel(channel: Element, section_tag: str, reader: Reader) -> Channel:
    rate = int(channel.number(channel.get("execrate") or "1"))
    if rate < 1:
        raise channel.error(f"execrate must be 1 or more, found {channel.get('execrate')}")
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
