"""Parser for ``<initialize>`` files, which returns initial conditions as ``ic/`` properties."""

import math
from collections.abc import Collection
from pathlib import Path

from jaxsim.parsers.document import Document, Element
from jaxsim.parsers.units import factors_to

# Each tag maps to its property and that property's unit, which is also the default in the file.
_VALUES = {
    "altitude": ("ic/h-agl-ft", "FT"),
    "altitudeAGL": ("ic/h-agl-ft", "FT"),
    "altitudeMSL": ("ic/h-sl-ft", "FT"),
    "elevation": ("ic/terrain-elevation-ft", "FT"),
    "longitude": ("ic/long-gc-rad", "RAD"),
    "vc": ("ic/vc-kts", "KTS"),
    "vt": ("ic/vt-kts", "KTS"),
    "mach": ("ic/mach", None),
    "roc": ("ic/roc-fps", "FT/SEC"),
    "psi": ("ic/psi-true-rad", "RAD"),
    **{angle: (f"ic/{angle}-rad", "RAD") for angle in ("phi", "theta")},
    **{angle: (f"ic/{angle}-deg", "DEG") for angle in ("alpha", "beta", "gamma")},
    **{f"v{axis}": (f"ic/v{axis[0]}-fps", "FT/SEC") for axis in ("north", "east", "down")},
    **{f"{axis}body": (f"ic/{axis}-fps", "FT/SEC") for axis in "uvw"},
}
# From each of these groups, JSBSim uses only the first listed tag that the file has.
_ALTERNATIVES = (("altitude", "altitudeAGL", "altitudeMSL"), ("mach", "vt", "vc"), ("roc", "gamma"))
_GROUPS = ("position", "orientation", "velocity", "attitude_rate")
_WINDS = ("vwind", "winddir", "hwind", "xwind")
_IGNORED = ("running", "trim", "description", "documentation", "fileheader", "output")


def read_initial(path: Path) -> dict[str, float]:
    root = Document(path).root
    if root.tag != "initialize":
        raise root.error(f"expected <initialize>, found <{root.tag}>")
    conditions = {"ic/h-agl-ft": 0.0}
    if root.number(root.get("version", "1")) < 2:
        _read_values(root, conditions, (*_IGNORED, *_WINDS))
        return conditions | _wind(root)
    for element in root.children():
        if element.tag in _GROUPS:
            _read_group(element, conditions)
        elif element.tag == "elevation":
            _read_value(element, conditions)
        elif element.tag not in _IGNORED:
            raise element.error(f"<{element.tag}> has no effect in version 2 of <initialize>")
    return conditions


def _read_values(
    parent: Element, conditions: dict[str, float], skipped: Collection[str] = ()
) -> None:
    overridden = [tag for group in _ALTERNATIVES for tag in [*filter(parent.child, group)][1:]]
    for element in parent.children():
        if element.tag not in (*skipped, *overridden):
            _read_value(element, conditions)


def _read_value(element: Element, conditions: dict[str, float]) -> None:
    if element.tag == "latitude":
        kind = "geod" if element.get("type") in ("geod", "geodetic") else "gc"
        conditions[f"ic/lat-{kind}-rad"] = element.number() * element.factor("RAD")
        return
    if element.tag not in _VALUES:
        raise element.error(f"<{element.tag}> is not supported in an <initialize> file")
    name, unit = _VALUES[element.tag]
    if name == "ic/h-sl-ft":
        conditions.pop("ic/h-agl-ft", None)
    conditions[name] = element.number() * element.factor(unit)


def _read_group(element: Element, conditions: dict[str, float]) -> None:
    """Read a position, orientation, velocity or attitude rate of a version 2 file."""
    frames = {"position": ["ECEF"], "orientation": ["LOCAL"], "velocity": ["BODY", "LOCAL"]}
    frame = element.get("frame").upper()
    if frame not in frames.get(element.tag, [frame]):
        known = " or ".join(frames[element.tag])
        raise element.error(f"a <{element.tag}> is supported only in the frame {known}")
    axes = ("vn", "ve", "vd") if frame == "LOCAL" else "uvw"
    if element.tag == "position":
        return _read_values(element, conditions)
    names, unit = {
        "orientation": (("phi-rad", "theta-rad", "psi-true-rad"), "RAD"),
        "velocity": ([f"{axis}-fps" for axis in axes], "FT/SEC"),
        "attitude_rate": (("p-rad_sec", "q-rad_sec", "r-rad_sec"), "RAD/SEC"),
    }[element.tag]
    values = element.triplet(unit)
    if element.tag == "attitude_rate" and any(values) and frame != "BODY":
        raise element.error("an <attitude_rate> is supported only in the frame BODY")
    conditions |= {f"ic/{name}": x for name, x in zip(names, values, strict=True)}


def _wind(root: Element) -> dict[str, float]:
    """Return the wind's properties. As in JSBSim, the wind blows towards ``winddir``."""
    speed = root.quantity("vwind", 0.0, "KTS") * factors_to("FT/SEC")["KTS"]
    direction = math.radians(root.quantity("winddir", 0.0, "DEG"))
    for tag in ("hwind", "xwind"):
        if (element := root.child(tag)) and (speed or element.number()):  # even 0 overrides <vwind>
            raise element.error(f"<{tag}> is not supported; give only <vwind> and <winddir>")
    if not speed:
        return {}
    return {
        "atmosphere/wind-north-fps": speed * math.cos(direction),
        "atmosphere/wind-east-fps": speed * math.sin(direction),
    }
