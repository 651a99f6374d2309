"""Parsers for ``<mass_balance>`` and fuel tanks.

Weights are in lb. Locations are in the structural frame, in inches.
"""

from dataclasses import dataclass

from jaxsim.parsers.document import Element

Triplet = tuple[float, float, float]
_ORIGIN = (0.0, 0.0, 0.0)

AVGAS = 6.02
# Fuel density in lb/gal for each <type> of a tank.
_FUEL_DENSITY = {
    **dict.fromkeys(("JET-A", "JET-A1", "F-35"), 6.74),
    **dict.fromkeys(("JET-B", "JP-4", "F-40", "AVTAG"), 6.48),
    **dict.fromkeys(("JP-5", "F-44", "AVCAT"), 6.81),
    **dict.fromkeys(("JP-8", "JP-8+100", "F-34"), 6.66),
    **{"JP-1": 6.76, "JP-2": 6.38, "JP-3": 6.34, "JP-6": 6.55, "JP-7": 6.61},
    **{"AVGAS": AVGAS, "RP-1": 6.73, "T-1": 6.88, "ETHANOL": 6.58, "HYDRAZINE": 8.61},
}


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
class Grain:
    """A solid propellant grain, with dimensions in feet. One with no bore burns from its end."""

    radius: float
    length: float
    bore_radius: float | None


@dataclass(frozen=True)
class Tank:
    capacity: float
    contents: float
    density: float
    location: Triplet
    drain: Triplet
    gyration: float  # inertia per slug about each axis, in ft²
    priority: float  # engines draw from the tanks with the lowest non-zero priority
    unusable: float  # lb
    holds_oxidiser: bool
    grain: Grain | None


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
    density = _FUEL_DENSITY.get(fuel.text, 6.6) if fuel else density
    return Tank(
        capacity=max(capacity, contents, 1e-5),
        contents=contents,
        density=density,
        location=location,
        drain=drain.triplet("IN") if drain else location,
        gyration=0.4 * radius**2 * element.quantity("inertia_factor", 1.0),
        priority=float(int(element.quantity("priority", 1.0))),
        unusable=element.quantity("unusable", 0.0) * density,
        holds_oxidiser=element.get("type") == "OXIDIZER",
        grain=_grain(grain, radius) if (grain := element.child("grain_config")) else None,
    )


def _grain(element: Element, radius: float) -> Grain | None:
    length, bore = (
        element.quantity("length", 0.0, "IN"),
        element.quantity("bore_diameter", 0.0, "IN"),
    )
    kinds = {"CYLINDRICAL": bore / 24, "ENDBURNING": None}
    if element.get("type") not in kinds:
        raise element.error(f"a <grain_config> of type {element.get('type')!r} is not supported")
    return Grain(radius, length / 12, kinds[element.get("type")])


def named_location(parent: Element, name: str) -> Triplet:
    locations = [child for child in parent.children("location") if child.get("name") == name]
    return locations[-1].triplet("IN") if locations else _ORIGIN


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
