"""Parser for ``<initialize>`` files, in both versions of the format."""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from jaxsim.parsers.document import Document, Element
from jaxsim.parsers.errors import warn
from jaxsim.parsers.unread import report_unread

# Each tag maps to its unit, which is also the default in the file.
_VERSION_1 = {
    **dict.fromkeys(("longitude", "phi", "theta", "psi"), "RAD"),
    **dict.fromkeys(("gamma", "alpha", "beta", "winddir"), "DEG"),
    **dict.fromkeys(("ubody", "vbody", "wbody", "vnorth", "veast", "vdown", "roc"), "FT/SEC"),
    **dict.fromkeys(("vc", "vt", "vground", "vwind", "hwind", "xwind"), "KTS"),
    "mach": None,
    "elevation": "FT",
}
# Each of version 2's vectors maps to its unit and its frames.
_VECTORS = {
    "position": ("FT", ("ECEF", "ECI")),
    "orientation": ("RAD", ("LOCAL", "ECEF", "ECI")),
    "velocity": ("FT/SEC", ("BODY", "LOCAL", "ECEF", "ECI")),
    "attitude_rate": ("RAD/SEC", ("BODY", "LOCAL", "ECEF", "ECI")),
}
_EARTH_RATE = 7.292115e-5  # rad/s


class TrimMode(IntEnum):
    """JSBSim's kinds of trim, by the values of ``simulation/do_simple_trim``."""

    LONGITUDINAL, FULL, GROUND, PULL_UP, CUSTOM, TURN, NONE = range(7)


class FramedVector(NamedTuple):
    """Three components or Euler angles, and the name of the frame that they are given in."""

    frame: str
    parts: tuple[float, float, float]


@dataclass(frozen=True)
class InitializeFile:
    """What JSBSim reads from an ``<initialize>`` file, by tag, in each tag's default unit.

    A geodetic latitude is stored as ``"geodetic latitude"``. Only version 2 has ``vectors``.
    """

    values: dict[str, float] = field(default_factory=dict)
    vectors: dict[str, FramedVector] = field(default_factory=dict)
    # Only a script acts on these three.
    running: tuple[int, ...] = ()  # the engines that run; −1 means all
    trim: TrimMode | None = None
    load_factor: float = 1.0  # of a pull-up trim


def read_initial(path: Path) -> InitializeFile:
    """Read the file, and give a ``ModelWarning`` for each part of it that JSBSim ignores."""
    root = Document(path).root
    if root.tag != "initialize":
        raise root.error(f"expected <initialize>, found <{root.tag}>")
    version = root.number(root.get("version", "1"))
    if not 1 <= version < 3:
        raise root.error(f"the version of <initialize> is {version:g}; use 1 or 2")
    file = _read_version_1(root) if version < 2 else _read_version_2(root)
    running = tuple(int(each.number()) for each in root.children("running"))
    load_factor = root.quantity("targetNlf", 1.0)
    file = replace(file, running=running, trim=_trim_mode(root), load_factor=load_factor)
    report_unread(root)
    for problem in root.document.problems:
        if not problem.is_harmless:
            warn(str(problem))
    return file


def _trim_mode(root: Element) -> TrimMode | None:
    names = {mode.name.replace("_", "").lower(): mode for mode in TrimMode} | {"1": TrimMode.GROUND}
    return names.get(element.text.lower()) if (element := root.child("trim")) else None


def _read_version_1(root: Element) -> InitializeFile:
    height = _height(root, "altitude", "altitudeAGL", "altitudeMSL")
    return InitializeFile(_values(root, _VERSION_1) | height | _latitude(root))


def _read_version_2(root: Element) -> InitializeFile:
    _check_rotation_rate(root)
    file = InitializeFile(_values(root, {"elevation": "FT"}))
    earth_angle = root.quantity("earth_position_angle", 0.0, "RAD")
    earth_angle = root.quantity("planet_position_angle", earth_angle, "RAD")
    file.values["earth_position_angle"] = earth_angle
    root.required("position")
    for tag, (unit, frames) in _VECTORS.items():
        if not (element := root.child(tag)):
            continue
        frame = element.get("frame").upper()
        if tag == "attitude_rate" and not frame:
            if any(element.triplet(unit)):
                element.drop('an <attitude_rate> with no frame is ignored; give frame="BODY"')
        elif frame not in frames:
            raise element.error(f"the frame of <{tag}> is {frame!r}; use {', '.join(frames)}")
        elif (tag, frame) == ("position", "ECEF") and not any(map(element.child, "xyz")):
            file.values.update(_geographic_position(element))
        else:
            file.vectors[tag] = FramedVector(frame, element.triplet(unit))
        if (tag, frame) == ("velocity", "ECI") and earth_angle:
            element.warn(
                "as in JSBSim, an ECI <velocity> is not rotated by the Earth's position angle; "
                'give it with frame="ECEF"'
            )
    return file


def _values(parent: Element, units: dict[str, str | None]) -> dict[str, float]:
    return {tag: parent.quantity(tag, 0.0, units[tag]) for tag in units if parent.child(tag)}


def _height(parent: Element, *tags: str) -> dict[str, float]:
    """Return the value of the first of ``tags`` that is present. JSBSim ignores the others."""
    found = [element for tag in tags if (element := parent.child(tag))]
    for element in found[1:]:
        element.drop(f"<{element.tag}> has no effect beside <{found[0].tag}>; remove one")
    return _values(parent, {element.tag: "FT" for element in found[:1]})


def _latitude(parent: Element) -> dict[str, float]:
    if not (element := parent.child("latitude")):
        return {}
    latitude = element.number() * element.factor("RAD")
    if abs(latitude) > math.pi / 2:
        unit = element.get("unit", "RAD")
        advice = "" if unit == "DEG" else '; if it is in degrees, give unit="DEG"'
        raise element.error(f"the <latitude> {element.text} {unit} is beyond ±90°{advice}")
    is_geodetic = element.get("type") in ("geod", "geodetic")
    return {"geodetic latitude" if is_geodetic else "latitude": latitude}


def _geographic_position(position: Element) -> dict[str, float]:
    if not (height := _height(position, "radius", "altitudeAGL", "altitudeMSL")):
        raise position.error(
            "<position> needs an <altitudeMSL>, an <altitudeAGL>, a <radius>, or <x>, <y> and <z>"
        )
    return height | _values(position, {"longitude": "RAD"}) | _latitude(position)


def _check_rotation_rate(root: Element) -> None:
    if not (element := root.child("planet_rotation_rate")):
        return
    # JSBSim writes this rate's unit as an angle's.
    rate = element.number() * element.factor("RAD/SEC" if "/" in element.get("unit") else "RAD")
    if not math.isclose(rate, _EARTH_RATE, rel_tol=1e-5):
        raise element.error(
            f"<planet_rotation_rate> is supported only with the Earth's value, {_EARTH_RATE} rad/s"
        )
