"""Warnings about content that no parser read, which JSBSim silently ignores."""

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
# These are (parent, tag) pairs that look as if they would change the flight, with their advice.
_MISPLACED = {
    **{("propeller", tag): "move it into the <thruster>" for tag in ("sense", "p_factor")},
    **{("engine", tag): "move it into the engine's file" for tag in ("function", "property")},
    ("tank", "unusable"): "did you mean <unusable-volume>?",
    ("aerodynamics", "table"): "put it in a <function>",
    ("axis", "table"): "put it in a <function>",
}


def report_unread(element: Element, is_airframe: bool = False) -> None:
    """Warn about unread attributes, text and children of an element, recursively.

    Airframes often hold notes and obsolete elements. An unknown tag in one is therefore harmless,
    unless it is misspelt or misplaced.
    """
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
            report_unread(child, is_airframe and child.tag != "function")
        elif child.tag in tags:
            child.warn(f"only the first <{child.tag}> of a <{element.tag}> is used; remove one")
        elif is_airframe:
            suggestion = closest(child.tag, tags - {c.tag for c in element.node}, cutoff=0.8)
            advice = _MISPLACED.get((element.tag, child.tag))
            advice = advice or (suggestion and f"did you mean <{suggestion}>?")
            cause = f"<{child.tag}> has no effect in <{element.tag}>, as in JSBSim"
            child.warn(f"{cause}; {advice or 'remove it'}", is_harmless=not advice)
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
