"""Warnings about content in a section that no parser read, which JSBSim silently ignores."""

from jaxsim.parsers.component_readers import READERS
from jaxsim.parsers.document import DOCUMENTATION_TAGS, TEXT, Element
from jaxsim.parsers.errors import closest

_COMMENTARY_TAGS = (*DOCUMENTATION_TAGS, "fileheader", "note", "limitation", "reference")
_METADATA_ATTRIBUTES = ("name", "description", "version", "release", "persistent")
# Advice for tags that JSBSim recognises, but ignores in some components.
_ADVICE = {
    "clipto": "clip in a <summer> that follows it",
    "delay": "only an <actuator>, a <switch> and the sensors support a delay, so add an <actuator>",
    "init": "every component starts from 0, or from its command",
    "input": "remove it",
    "radius": "the WGS84 ellipsoid is always used",
    "table": "use a <scheduled_gain> or an <fcs_function>",
}
_HARMLESS = ("init", "radius")


def report_unread(element: Element) -> None:
    """Warn about unread attributes, text and children of an element, recursively."""
    document = element.document
    if element.node in document.dropped:
        return
    requested = set(document.requested[element.node])
    _report_attributes(element, {name[1:] for name in requested if name.startswith("@")})
    if TEXT not in requested and (lines := element.lines):
        cause = f"the text {lines[0][:40]!r} in <{element.tag}> is ignored; make it a comment"
        element.warn(cause, is_harmless=True)
    tags = {name for name in requested if name[0] not in "@#"}
    for node in element.node:
        child = Element(node, document)
        if child.tag in _COMMENTARY_TAGS:
            continue
        if node in document.used:
            report_unread(child)
        elif child.tag in tags:
            child.warn(f"only the first <{child.tag}> of a <{element.tag}> is used; remove one")
        else:
            cause = f"<{child.tag}> has no effect in <{element.tag}>; {_advice(child.tag, tags)}"
            child.warn(cause, is_harmless=child.tag in _HARMLESS)


def _report_attributes(element: Element, known: set[str]) -> None:
    for attribute in map(str, element.node.attrib):
        if attribute in known or attribute in _METADATA_ATTRIBUTES or ":" in attribute:
            continue
        suggestion = closest(attribute, known)
        advice = "nothing is converted" if attribute == "unit" else "remove it"
        advice = f"did you mean {suggestion}=?" if suggestion else advice
        cause = f"{attribute}= has no effect on <{element.tag}>; {advice}"
        element.warn(cause, is_harmless=not suggestion and attribute not in ("apply", "copyto"))


def _advice(tag: str, known: set[str]) -> str:
    if tag in READERS:
        return "move it into a <channel>" if "channel" in known else "components can't be nested"
    if tag not in _ADVICE and (suggestion := closest(tag, known)):
        return f"did you mean <{suggestion}>?"
    accepted = ", ".join(f"<{name}>" for name in sorted(known)) or "no elements"
    return _ADVICE.get(tag, f"it takes {accepted}")
