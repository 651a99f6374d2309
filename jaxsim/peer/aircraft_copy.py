"""Writes a private copy of an aircraft for JSBSim, with parameter values in its XML."""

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
from jaxsim.peer.installation import install_controls
from jaxsim.peer.overruling import overrule


def is_in_xml(aircraft: Aircraft, key: str) -> bool:
    """Return whether JSBSim has no property for ``key``, so that it must be written in the XML."""
    tunable = aircraft.model.tunable(_saving_key(aircraft, key))
    return key in DISPERSIONS or bool(tunable and tunable.site and not tunable.is_declared)


def _saving_key(aircraft: Aircraft, key: str) -> str:
    function = scaled_functions(aircraft.model.airframe.aerodynamics).get(key)
    return f"{function.name}:scale" if function else key


def as_in_copy(name: str, value: Any, params: Mapping[str, float]) -> Any:
    """Return the value to give a property in the copy.

    The copy offsets the centre of gravity by moving every mass, so a point mass's location must be
    offset too. Other values are unchanged.
    """
    found = re.match("inertia/pointmass-location-([XYZ])", name)
    return value + params.get(CG_OFFSET.format(found[1].lower()), 0.0) if found else value


def write_copy(
    aircraft: Aircraft,
    params: Mapping[str, float],
    folder: Path,
    overruled: Mapping[str, float] = {},
) -> Path:
    """Write the copy under ``folder``, and return the path of its main file.

    Top-level ``<input>`` and ``<output>`` are removed, as they would open sockets and write files.
    ``overruled`` has trim's value of each lever that the controls write.
    """
    saved = {_saving_key(aircraft, key): x for key, x in params.items() if key not in DISPERSIONS}
    model, dispersions = aircraft.model.description, {**DISPERSIONS, **params}
    contents = edited_documents(model, aircraft.model.edits(saved))
    # Nest the copy deeply enough that an include with ".." in its path stays within the folder.
    depth = max(relative.parts.count("..") for relative in model.relative_paths.values())
    home = Path(folder, *["up"] * depth, model.airframe_path.stem)
    copies = {
        path: home / f"{i}.xml"
        if relative.is_absolute()
        else Path(os.path.normpath(home / relative))
        for i, (path, relative) in enumerate(model.relative_paths.items())
    }
    copies[model.airframe_path] = home / model.airframe_path.name  # where JSBSim looks for it
    roots = {path: Document(path, contents.get(path)).root for path in copies}
    if not model.is_aircraft:
        copies[model.path] = home / "installed" / model.path.name
        install_controls(model, roots, f"installed/{model.path.name}")
    overrule(model, roots.values(), overruled)
    for path, root in roots.items():
        if root.tag == "PropertyList":
            continue
        for element in root.children("input", "output") if root.tag == "fdm_config" else ():
            root.node.remove(element.node)
        for element in [Element(node, root.document) for node in root.node.iter()]:
            _disperse(element, dispersions, is_whole=not element.get("file"))
            if (included := Path(element.get("file").removesuffix(".xml") + ".xml")).is_absolute():
                element.node.set("file", str(copies.get(included, included)))
        copies[path].parent.mkdir(parents=True, exist_ok=True)
        copies[path].write_bytes(etree.tostring(root.node))
    return copies[model.airframe_path]


def _disperse(element: Element, params: Mapping[str, float], is_whole: bool) -> None:
    """Apply the weight, inertia and centre-of-gravity dispersions to one element, in place.

    An element that includes a file isn't whole: that file has the rest of its content.
    """
    if element.tag == "mass_balance":
        for moment in element.children("ixx", "iyy", "izz"):
            moment.node.text = repr(moment.number() * params[INERTIA_SCALE.format(moment.tag[1:])])
        pounds = element.quantity("emptywt", 0.0, "LBS") + params[EXTRA_WEIGHT]
        if params[EXTRA_WEIGHT] and (is_whole or element.child("emptywt")):
            for old in element.children("emptywt"):
                element.node.remove(old.node)
            etree.SubElement(element.node, "emptywt").text = repr(pounds)
    if element.tag in ("mass_balance", "pointmass", "tank"):
        for location in element.children("location", "drain_location"):
            inches = zip("xyz", location.triplet("IN"), strict=True)
            location.node[:], location.node.attrib["unit"] = [], "IN"
            for axis, x in inches:
                etree.SubElement(location.node, axis).text = repr(
                    x + params[CG_OFFSET.format(axis)]
                )
