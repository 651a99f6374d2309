"""A private copy of an aircraft for JSBSim, with what it has no property for written into it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lxml import etree

from jaxsim.aircraft import Aircraft
from jaxsim.airframe.aerodynamics import scaled_functions
from jaxsim.airframe.mass import CG_OFFSET, DISPERSIONS, EXTRA_WEIGHT, INERTIA_SCALE
from jaxsim.parsers.document import Document, Element


def is_in_xml(aircraft: Aircraft, key: str) -> bool:
    tunable = aircraft.tunable(_savable(aircraft, key))
    return key in DISPERSIONS or bool(tunable and not tunable.is_declared)


def _savable(aircraft: Aircraft, key: str) -> str:
    function = scaled_functions(aircraft.airframe.aerodynamics).get(key)
    return f"{function.name}:scale" if function else key


def as_in_copy(name: str, value: Any, numbers: Mapping[str, float]) -> Any:
    """The copy's centre of gravity is offset by moving every mass, so a payload's place is too."""
    found = re.match("inertia/pointmass-location-([XYZ])", name)
    return value + numbers.get(CG_OFFSET.format(found[1].lower()), 0.0) if found else value


def write_copy(aircraft: Aircraft, numbers: Mapping[str, float], folder: Path) -> Path:
    """It has no top-level <input> or <output>, which would open sockets and write files."""
    saved = {_savable(aircraft, key): x for key, x in numbers.items() if key not in DISPERSIONS}
    main = aircraft.save(saved, folder)
    dispersions = {**DISPERSIONS, **numbers}
    for place in set(aircraft.description.places.values()):
        path = (main.parent / place).resolve()
        if not path.is_file() or not path.is_relative_to(folder.resolve()):
            continue
        root = Document(path).root
        for element in root.children("input", "output") if root.tag == "fdm_config" else ():
            root.node.remove(element.node)
        for node in list(root.node.iter()):
            _disperse(Element(node, root.document), dispersions)
        path.write_bytes(etree.tostring(root.node))
    return main


def _disperse(element: Element, numbers: Mapping[str, float]) -> None:
    if element.tag == "mass_balance":
        for moment in element.children("ixx", "iyy", "izz"):
            moment.node.text = repr(moment.number() * numbers[INERTIA_SCALE.format(moment.tag[1:])])
        pounds = element.quantity("emptywt", 0.0, "LBS") + numbers[EXTRA_WEIGHT]
        if numbers[EXTRA_WEIGHT]:
            for old in element.children("emptywt"):
                element.node.remove(old.node)
            etree.SubElement(element.node, "emptywt").text = repr(pounds)
    if element.tag in ("mass_balance", "pointmass", "tank"):
        for location in element.children("location", "drain_location"):
            inches = zip("xyz", location.triplet("IN"), strict=True)
            location.node[:], location.node.attrib["unit"] = [], "IN"
            for axis, x in inches:
                etree.SubElement(location.node, axis).text = repr(
                    x + numbers[CG_OFFSET.format(axis)]
                )
