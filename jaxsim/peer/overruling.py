"""Makes JSBSim's controls yield to trim while JSBSim settles, as jaxsim's do."""

from collections.abc import Iterable, Mapping

from lxml import etree

from jaxsim.parsers.description import Description
from jaxsim.parsers.document import Element

IS_SETTLING = "jaxsim/is-settling"


def overrule(model: Description, roots: Iterable[Element], levers: Mapping[str, float]) -> None:
    """Add a switch after each write to a lever. It restores trim's value during ``IS_SETTLING``."""
    writes = {component.site: component.writes for component in model.components}
    channels = ((root, channel) for root in roots for channel in root.node.iter("channel"))
    elements = [Element(node, root.document) for root, channel in channels for node in channel]
    found = [(e, name) for e in elements for name in writes.get(e.site, ()) if name in levers]
    for index, (element, name) in enumerate(found):
        switch = etree.Element("switch", name=f"jaxsim/overruled-{index}")
        etree.SubElement(switch, "default", value=name)
        etree.SubElement(switch, "test", value=repr(levers[name])).text = f"{IS_SETTLING} eq 1"
        etree.SubElement(switch, "output").text = name
        element.node.addnext(switch)
