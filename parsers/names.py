"""How JSBSim spells properties and numbers."""

import math
import re
from functools import lru_cache

MAX_LENGTH = 1000
ROOT = "/fdm/jsbsim"  # what an empty name means
SURFACES = ("elevator", "left-aileron", "right-aileron", "rudder", "flap", "speedbrake", "spoiler")

_SEGMENT = re.compile(r"([A-Za-z_][\w.-]*)(?:\[(\d{0,9})\])?", re.ASCII)
_NUMBER = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_SURFACE_ANGLE = re.compile(rf"(fcs/(?:{'|'.join(SURFACES)})-pos-)(?:rad|deg)")
_CIRCULAR = re.compile(
    r"(attitude|flight-path|position|point-mass)/(phi|psi|roll|heading|long)[\w-]*-(deg|rad)"
)
_ROOT = ["fdm", "jsbsim"]


@lru_cache(maxsize=4096)
def canonical(path: str) -> str | None:
    """One spelling for each property, or None if ``path`` can't name one.

    ``/fdm/jsbsim/a[0]//b`` is ``a/b``, but ``/a/b`` is another property.
    """
    if len(path) > MAX_LENGTH:
        return None
    segments = [] if path.startswith("/") else list(_ROOT)
    for segment in path.split("/"):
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
    """The nodes above a property. They exist once it does."""
    return [name[:place] for place, letter in enumerate(name) if letter == "/" and place]


def with_twin(name: str) -> set[str]:
    """A surface's position in radians and in degrees are one thing."""
    surface = _SURFACE_ANGLE.fullmatch(name)
    return {f"{surface[1]}rad", f"{surface[1]}deg"} if surface else {name}


def period_of(name: str) -> float | None:
    """A whole turn, for an angle that wraps round."""
    if not _CIRCULAR.fullmatch(name := canonical(name) or name):
        return None
    return 360.0 if name.endswith("deg") else 2 * math.pi


def mangled(label: str) -> str:
    """A label as JSBSim turns it into a property's last segment."""
    return re.sub(r"\s", "-", label.lower())


def to_number(text: str) -> float | None:
    """Stricter than ``float``: JSBSim takes no ``inf``, ``nan``, underscores or overflow."""
    if _NUMBER.fullmatch(text) and math.isfinite(value := float(text)):
        return value
    return None
