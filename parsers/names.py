"""JSBSim's syntax for property names and numbers."""

import math
import re
from functools import lru_cache

MAX_LENGTH = 1000
ROOT = "/fdm/jsbsim"  # the node that an empty name refers to
SURFACES = ("elevator", "left-aileron", "right-aileron", "rudder", "flap", "speedbrake", "spoiler")

_SEGMENT = re.compile(r"([A-Za-z_][\w.-]*)(?:\[(\d{0,9})\])?", re.ASCII)
_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_SURFACE_ANGLE = re.compile(rf"(fcs/(?:{'|'.join(SURFACES)})-pos-)(?:rad|deg)")
_WRAPPING_ANGLE = re.compile(
    r"(attitude|flight-path|position|point-mass)/(phi|psi|roll|heading|long)[\w-]*-(deg|rad)"
)
_ROOT = ["fdm", "jsbsim"]


@lru_cache(maxsize=4096)
def canonical(path: str) -> str | None:
    """Return the canonical spelling of a property's path, or None if the path is invalid.

    For example, ``/fdm/jsbsim/a[0]//b`` becomes ``a/b``, but ``/a/b`` is a different property.
    """
    if len(path) > MAX_LENGTH:
        return None
    segments = [] if path.startswith("/") else list(_ROOT)
    # An index ends its segment, even with no slash after it.
    for segment in path.replace("]", "]/").split("/"):
        if segment == ".." and segments:
            segments.pop()
        elif match := _SEGMENT.fullmatch(segment):
            segments.append(indexed(match[1], int(match[2] or 0)))
        elif segment not in ("", "."):
            return None
    if segments[:2] == _ROOT:
        return "/".join(segments[2:]) or None
    return "/" + "/".join(segments) if segments else None


def indexed(name: str, index: int) -> str:
    return f"{name}[{index}]" if index else name


def unindexed(name: str) -> str:
    return re.sub(r"\[\d+]", "", name)


def tank_name(index: int) -> str:
    return indexed("propulsion/tank", index)


def branches(name: str) -> list[str]:
    """Return a property's ancestors in the property tree, which exist whenever it does."""
    return [name[:index] for index, letter in enumerate(name) if letter == "/" and index]


def with_unit_alias(name: str) -> set[str]:
    """Return ``name`` and, for a control surface's position, its alias in radians or degrees."""
    surface = _SURFACE_ANGLE.fullmatch(name)
    return {f"{surface[1]}rad", f"{surface[1]}deg"} if surface else {name}


def period_of(name: str) -> float | None:
    """Return the period (360 or 2π) of an angle that wraps, or None for any other property."""
    if not _WRAPPING_ANGLE.fullmatch(name := canonical(name) or name):
        return None
    return 360.0 if name.endswith("deg") else 2 * math.pi


def mangled(label: str) -> str:
    """Convert a label to the last segment of a property's name, as JSBSim does."""
    return re.sub(r"\s", "-", label.lower())


def to_number(text: str) -> float | None:
    """Parse a number, or return None if JSBSim would reject it.

    Unlike ``float``, JSBSim rejects ``inf``, ``nan``, underscores and values that overflow.
    """
    if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)):
        return value
    return None
