"""Parser for ``<mass_balance>``.

Weights are in lb. Locations are in the structural frame, in inches.
"""

from dataclasses import dataclass

from jaxsim.parsers.document import Element
from jaxsim.parsers.errors import closest

Triplet = tuple[float, float, float]
_ORIGIN = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Inertia:
    """The elements of the body-axis inertia tensor in slug·ft², signed as in the tensor."""

    xx: float = 0.0
    yy: float = 0.0
    zz: float = 0.0
    xy: float = 0.0
    xz: float = 0.0
    yz: float = 0.0


@dataclass(frozen=True)
class Payload:
    weight: float
    location: Triplet
    inertia: Inertia
    gyration: tuple[float, float]  # axial (x) and transverse inertia per slug of its <form>, in ft²


@dataclass(frozen=True)
class MassBalance:
    empty_weight: float
    empty_cg: Triplet
    inertia: Inertia


def read_mass_balance(element: Element) -> MassBalance:
    for moment in ("ixx", "iyy", "izz"):
        if element.quantity(moment, 0.0, "SLUG*FT2") < 0:
            raise element.required(moment).error(f"<{moment}> can't be negative")
    weight = element.quantity("emptywt", 0.0, "LBS")
    if not element.child("pointmass") or weight < 0:  # a rocket may have only point masses
        weight = element.positive("emptywt", unit="LBS")
    return MassBalance(
        empty_weight=weight,
        empty_cg=named_locations(element, "CG")[0],
        inertia=_inertia(element),
    )


def named_locations(parent: Element, *names: str) -> list[Triplet]:
    """Return the last ``<location>`` of each name, or the origin if there is none."""
    found = dict.fromkeys(names, _ORIGIN)
    for location in parent.children("location"):
        if (name := location.get("name")) in found:
            found[name] = location.triplet("IN")
        else:
            cause = f"the location named {name!r} is ignored; use {', '.join(names)}"
            location.drop(cause, is_harmless=not closest(name, names))
    return list(found.values())


def own_location(parent: Element) -> Triplet:
    """Return the ``<location>`` of a tank or a thruster."""
    if location := parent.child("location"):
        return location.triplet("IN")
    parent.warn(f"<{parent.tag}> has no <location>, so it is at the origin, as in JSBSim")
    return _ORIGIN


def _inertia(element: Element) -> Inertia:
    xx, yy, zz, xy, xz, yz = (
        element.quantity(f"i{axes}", 0.0, "SLUG*FT2")
        for axes in ("xx", "yy", "zz", "xy", "xz", "yz")
    )
    sign = -1 if element.get("negated_crossproduct_inertia") == "false" else 1
    return Inertia(xx, yy, zz, -sign * xy, sign * xz, -sign * yz)


def read_payload(element: Element) -> Payload:
    weight = element.required("weight")
    form = element.child("form")
    return Payload(
        weight=weight.number() * weight.factor("LBS"),
        location=element.required("location").triplet("IN"),
        inertia=Inertia() if form else _inertia(element),
        gyration=_gyration(form) if form else (0.0, 0.0),
    )


def _gyration(form: Element) -> tuple[float, float]:
    r2, l2 = form.quantity("radius", 0.0, "FT") ** 2, form.quantity("length", 0.0, "FT") ** 2
    shapes = {
        "tube": (r2, (6 * r2 + l2) / 12),
        "cylinder": (r2 / 2, (3 * r2 + l2) / 12),
        "sphere": (2 * r2 / 3, 2 * r2 / 3),
        "ball": (2 * r2 / 5, 2 * r2 / 5),
    }
    if (shape := form.get("shape")) not in shapes:
        form.warn(f"the shape {shape!r} is unknown, so it adds no inertia; use {', '.join(shapes)}")
    return shapes.get(shape, (0.0, 0.0))
