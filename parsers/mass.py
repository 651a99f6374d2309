"""``<mass_balance>`` and fuel tanks. Weights in lb, locations in structural inches."""

from dataclasses import dataclass

from jaxsim.parsers.document import Element

Triplet = tuple[float, float, float]
_ORIGIN = (0.0, 0.0, 0.0)

# lb/gal by the tank's <type>.
_FUEL_DENSITY = {"AVGAS": 6.02, "JET-A": 6.74, "JET-A1": 6.74, "JET-B": 6.48, "DIESEL": 7.09}


@dataclass(frozen=True)
class Inertia:
    """The body-axis tensor's elements in slug·ft², with the signs that they have in the tensor."""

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
    gyration: tuple[float, float]  # its form's inertia per slug, about x and across it, in ft²


@dataclass(frozen=True)
class Tank:
    capacity: float
    contents: float
    density: float
    location: Triplet
    drain: Triplet
    gyration: float  # inertia per slug about each axis, in ft²
    priority: float  # engines draw from the lowest that isn't zero


@dataclass(frozen=True)
class MassBalance:
    empty_weight: float
    empty_cg: Triplet
    inertia: Inertia


def read_mass_balance(element: Element) -> MassBalance:
    for moment in ("ixx", "iyy", "izz"):
        if element.quantity(moment, 0.0, "SLUG*FT2") < 0:
            raise element.required(moment).error(f"<{moment}> can't be negative")
    return MassBalance(
        empty_weight=element.positive("emptywt", unit="LBS"),
        empty_cg=named_location(element, "CG"),
        inertia=_inertia(element),
    )


def read_tank(element: Element) -> Tank:
    location = element.required("location").triplet("IN")
    drain, fuel = element.child("drain_location"), element.child("type")
    radius = element.quantity("radius", 0.0, "IN") / 12
    contents = element.quantity("contents", 0.0, "LBS")
    capacity = element.quantity("capacity", 0.0, "LBS")
    density = element.quantity("density", 6.6, "LBS/GAL")
    return Tank(
        capacity=max(capacity, contents, 1e-5),
        contents=contents,
        density=_FUEL_DENSITY.get(fuel.text, density) if fuel else density,
        location=location,
        drain=drain.triplet("IN") if drain else location,
        gyration=0.4 * radius**2 * element.quantity("inertia_factor", 1.0),
        priority=float(int(element.quantity("priority", 1.0))),
    )


def named_location(parent: Element, name: str) -> Triplet:
    found = [child for child in parent.children("location") if child.get("name") == name]
    return found[-1].triplet("IN") if found else _ORIGIN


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
    return shapes.get(form.get("shape"), (0.0, 0.0))
