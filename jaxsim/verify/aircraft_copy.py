"""A private copy of an aircraft for JSBSim, with what it has no property for written into it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lxml import etree

from jaxsim.airframe.aerodynamics import scaled_functions
from jaxsim.airframe.mass import CG_OFFSET, DISPERSIONS, EXTRA_WEIGHT, INERTIA_SCALE
from jaxsim.model.aircraft import Aircraft
from jaxsim.parsers.document import Document, Element
from jaxsim.parsers.saving import edited_documents


def is_in_xml(aircraft: Aircraft, key: str) -> bool:
    tunable = aircraft.model.tunable(_savable(aircraft, key))
    return key in DISPERSIONS or bool(tunable and not tunable.is_declared)


def _savable(aircraft: Aircraft, key: str) -> str:
    function = scaled_functions(aircraft.model.airframe.aerodynamics).get(key)
    return f"{function.name}:scale" if function else key


def as_in_copy(name: str, value: Any, numbers: Mapping[str, float]) -> Any:
    """The copy's centre of gravity is offset by moving every mass, so a payload's place is too."""
    found = re.match("inertia/pointmass-location-([XYZ])", name)
    return value + numbers.get(CG_OFFSET.format(found[1].lower()), 0.0) if found else value


def write_copy(aircraft: Aircraft, numbers: Mapping[str, float], folder: Path) -> Path:
    """It has no top-level <input> or <output>, which would open sockets and write files."""
    saved = {_savable(aircraft, key): x for key, x in numbers.items() if key not in DISPERSIONS}
    model, dispersions = aircraft.model.description, {**DISPERSIONS, **numbers}
    # So deep that an include which climbs out of the aircraft's folder still lies within this one.
    depth = max(place.parts.count("..") for place in model.relative_paths.values())
    home = Path(folder, *["up"] * depth, model.path.stem)
    copies = {
        path: Path(os.path.normpath(home / place)) if not place.is_absolute() else home / f"{i}.xml"
        for i, (path, place) in enumerate(model.relative_paths.items())
    }
    for path, content in edited_documents(model, aircraft.model.edits(saved)).items():
        root = Document(path, content).root
        for element in root.children("input", "output") if root.tag == "fdm_config" else ():
            root.node.remove(element.node)
        for element in [Element(node, root.document) for node in root.node.iter()]:
            if not (file := element.get("file")):  # else what it includes is dispersed instead
                _disperse(element, dispersions)
            elif (included := Path(file.removesuffix(".xml") + ".xml")).is_absolute():
                element.node.set("file", str(copies.get(included, included)))
        copies[path].parent.mkdir(parents=True, exist_ok=True)
        copies[path].write_bytes(etree.tostring(root.node))
    return copies[model.path]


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
