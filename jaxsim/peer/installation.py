"""Installs a stand-alone control file in the XML of its airframe, as loading does in memory."""

from collections.abc import Mapping
from pathlib import Path

from lxml import etree

from jaxsim.parsers.components import Component
from jaxsim.parsers.description import Description
from jaxsim.parsers.document import Element
from jaxsim.parsers.sections import SECTION_TAGS


def install_controls(model: Description, roots: Mapping[Path, Element], include: str) -> None:
    """Edit the airframe's files in place, so that JSBSim runs the same sections as ``model``.

    Args:
        model: a stand-alone control file with its airframe.
        roots: the root element of each of the model's files.
        include: the name by which the airframe can include the control file.
    """
    main, tag = roots[model.airframe_path], roots[model.path].tag
    components = {component.site: component for component in model.components}
    declared = {each.site for section in model.sections for each in section.declarations}
    sections = (root for root in roots.values() if root.tag in SECTION_TAGS)
    for section in (*main.children(*SECTION_TAGS), *sections):
        for element in section.children("property"):
            _keep_if(element.site in declared, element)
        for element in (
            each for channel in section.children("channel") for each in channel.children()
        ):
            _keep_if(element.site in components, element)
            if element.site in components:
                _remove_overridden_writes(element, components[element.site])
    if tag != "system" and main.children(tag):
        # Only the replaced section's declarations remain, for the other sections to read.
        replaced = next(each for each in model.sections if each.tag == tag)
        remains = etree.SubElement(main.node, "system", name="declarations")
        for declaration in replaced.declarations:
            etree.SubElement(
                remains, "property", value=repr(declaration.value)
            ).text = declaration.name
        for element in main.children(tag):
            main.node.remove(element.node)
    etree.SubElement(main.node, tag, file=include)


def _remove_overridden_writes(element: Element, component: Component) -> None:
    for output in element.children("output"):
        _keep_if(output.name() in component.targets, output)
    for assignment in (
        each for case in element.children("case") for each in case.children("property")
    ):
        _keep_if(assignment.name() in component.writes, assignment)


def _keep_if(is_kept: bool, element: Element) -> None:
    if not is_kept and (parent := element.node.getparent()) is not None:
        parent.remove(element.node)
