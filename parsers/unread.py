"""Reports what a section holds that no reader asked for: JSBSim passes over it in silence."""

from jaxsim.parsers.component_readers import READERS
from jaxsim.parsers.document import PROSE, TEXT, Element
from jaxsim.parsers.errors import closest

_PROSE = (*PROSE, "fileheader", "note", "limitation", "reference")
_LABELS = ("name", "description", "version", "release", "persistent")
# Children that JSBSim knows, and gives no effect here.
_ADVICE = {
    "clipto": "clip in a <summer> that follows it",
    "delay": "only an <actuator>, a <switch> and the sensors delay, so add an <actuator>",
    "init": "every component starts from 0, or from its command",
    "input": "remove it",
    "radius": "the Earth is the WGS84 ellipsoid",
    "table": "use a <scheduled_gain> or an <fcs_function>",
}
_HARMLESS = ("init", "radius")


def report_leftovers(element: Element) -> None:
    document = element.document
    if element.node in document.dropped:
        return
    asked = set(document.asked[element.node])
    _report_attributes(element, {name[1:] for name in asked if name.startswith("@")})
    if TEXT not in asked and (lines := element.lines):
        cause = f"the text {lines[0][:40]!r} in <{element.tag}> is ignored; make it a comment"
        element.warn(cause, is_harmless=True)
    tags = {name for name in asked if name[0] not in "@#"}
    for node in element.node:
        child = Element(node, document)
        if child.tag in _PROSE:
            continue
        if node in document.used:
            report_leftovers(child)
        elif child.tag in tags:
            child.warn(f"only the first <{child.tag}> of a <{element.tag}> counts; remove one")
        else:
            cause = f"<{child.tag}> has no effect in <{element.tag}>; {_advice(child.tag, tags)}"
            child.warn(cause, is_harmless=child.tag in _HARMLESS)


def _report_attributes(element: Element, known: set[str]) -> None:
    for attribute in map(str, element.node.attrib):
        if attribute in known or attribute in _LABELS or ":" in attribute:
            continue
        meant = closest(attribute, known)
        advice = "nothing is converted" if attribute == "unit" else "remove it"
        advice = f"did you mean {meant}=?" if meant else advice
        cause = f"{attribute}= has no effect on <{element.tag}>; {advice}"
        element.warn(cause, is_harmless=not meant and attribute not in ("apply", "copyto"))


def _advice(tag: str, known: set[str]) -> str:
    if tag in READERS:
        return "move it into a <channel>" if "channel" in known else "components don't nest"
    if tag not in _ADVICE and (meant := closest(tag, known)):
        return f"did you mean <{meant}>?"
    takes = ", ".join(f"<{name}>" for name in sorted(known)) or "no elements"
    return _ADVICE.get(tag, f"it takes {takes}")
