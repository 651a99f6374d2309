"""Parser for ``<aerodynamics>``, whose functions are summed along six force and moment axes."""

from dataclasses import dataclass

from jaxsim.parsers.document import Element
from jaxsim.parsers.expressions import Expression, Function
from jaxsim.parsers.functions import read_function, read_latched
from jaxsim.parsers.reader import Reader

# Each axis name maps to its index (three forces, then three moments) and the frame that it implies.
# None fits any frame, and "" means that the frame= attribute decides.
_AXES = {
    "DRAG": (0, "WIND"),
    "SIDE": (1, None),
    "LIFT": (2, "WIND"),
    "AXIAL": (0, "AXIAL"),
    "NORMAL": (2, "AXIAL"),
    **{name: (index, "") for index, name in enumerate(["X", "Y", "Z", "ROLL", "PITCH", "YAW"])},
}


@dataclass(frozen=True)
class Aerodynamics:
    functions: tuple[Function, ...]  # evaluated before the axes
    axes: tuple[tuple[Function, ...], ...]
    at_cg: tuple[tuple[bool, ...], ...]  # whether each function's force acts at the CG
    force_frame: str  # WIND, STABILITY, AXIAL or BODY
    moment_frame: str  # WIND, STABILITY or BODY
    reference_shift: Expression | None  # aft shift of the reference point, in chords
    alpha_limits: tuple[float, float] | None
    stall_hysteresis: tuple[float, float] | None


def read_aerodynamics(
    element: Element, functions: tuple[Function, ...], reader: Reader
) -> Aerodynamics:
    """Read the axes. ``functions`` are the part's own, which run before them."""
    axes: list[tuple[Function, ...]] = [()] * 6
    at_cg: list[tuple[bool, ...]] = [()] * 6
    frames: dict[bool, str] = {}
    for axis in element.children("axis"):
        if axis.get("name") not in _AXES:
            raise axis.error(f"the axis is named {axis.get('name')!r}; use {', '.join(_AXES)}")
        index, frame = _AXES[axis.get("name")]
        if frame == "":
            frame = axis.get("frame") or "BODY"
            if frame not in ("BODY", "STABILITY", "WIND"):
                raise axis.error(f"the axis' frame is {frame!r}; use BODY, STABILITY or WIND")
        if frame and frames.setdefault(index < 3, frame) != frame:
            used = frames[index < 3]
            axis.warn(f"the axis {axis.get('name')} is taken in the first axis' frame, {used}")
        if axes[index]:
            axis.warn(f"this {axis.get('name')} axis replaces an earlier one; merge the two")
        # JSBSim evaluates an axis' functions at the CG last, and a moment's not at all.
        elements = sorted(axis.children("function"), key=_is_at_cg)
        for ignored in filter(_is_at_cg, elements if index >= 3 else ()):
            ignored.drop("JSBSim drops a moment that has apply_at_cg; remove the attribute")
        elements = [e for e in elements if index < 3 or not _is_at_cg(e)]
        axes[index] = reader.obstacles.each(lambda e: read_latched(e, reader), elements)
        at_cg[index] = tuple(map(_is_at_cg, elements))
    shift = element.child("aero_ref_pt_shift_x")
    hysteresis = _limits(element.child("hysteresis_limits"))
    return Aerodynamics(
        functions=functions,
        axes=tuple(axes),
        at_cg=tuple(at_cg),
        force_frame=frames.get(True, "WIND"),
        moment_frame=frames.get(False, "BODY"),
        reference_shift=read_function(shift.required("function"), reader) if shift else None,
        alpha_limits=_limits(element.child("alphalimits")),
        stall_hysteresis=hysteresis if hysteresis and all(hysteresis) else None,
    )


def _is_at_cg(function: Element) -> bool:
    return function.get("apply_at_cg") == "true"


def _limits(element: Element | None) -> tuple[float, float] | None:
    if not element:
        return None
    factor = element.factor("RAD")
    return element.required("min").number() * factor, element.required("max").number() * factor
