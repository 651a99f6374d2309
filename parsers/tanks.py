"""Parser for ``<tank>``. Weights are in lb, and locations are structural, in inches."""

import math
from dataclasses import dataclass

from jaxsim.parsers.document import Element, Number
from jaxsim.parsers.expressions import Expression, Operation
from jaxsim.parsers.functions import read_function
from jaxsim.parsers.mass import Triplet, own_location
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.units import POUNDS_PER_SLUG

_DEFAULT_DENSITY = 6.6
# Fuel density in lb/gal for each <type> of a tank.
_FUEL_DENSITY = {
    **dict.fromkeys(("JET-A", "JET-A1", "F-35"), 6.74),
    **dict.fromkeys(("JET-B", "JP-4", "F-40", "AVTAG"), 6.48),
    **dict.fromkeys(("JP-5", "F-44", "AVCAT"), 6.81),
    **dict.fromkeys(("JP-8", "JP-8+100", "F-34"), 6.66),
    **{"JP-1": 6.76, "JP-2": 6.38, "JP-3": 6.34, "JP-6": 6.55, "JP-7": 6.61},
    **{"AVGAS": 6.02, "RP-1": 6.73, "T-1": 6.88, "ETHANOL": 6.58, "HYDRAZINE": 8.61},
}


@dataclass(frozen=True)
class Grain:
    """A solid propellant grain, with dimensions in feet. One with no bore burns from its end."""

    radius: float
    length: float
    bore_radius: float | None

    @property
    def cubic_inches(self) -> float:
        return 1728 * math.pi * self.length * (self.radius**2 - (self.bore_radius or 0.0) ** 2)


@dataclass(frozen=True)
class Tank:
    capacity: float
    contents: float
    density: float  # lb/gal; as in JSBSim, a grain's is in slug/in³
    location: Triplet
    drain: Triplet
    gyration: float  # inertia per slug about each axis, in ft²
    priority: float  # engines draw from the tanks with the lowest non-zero priority
    unusable_gallons: float
    standpipe: float  # dumping stops at these contents
    holds_oxidiser: bool
    grain: Grain | None
    inertia_functions: tuple[Expression, ...]  # a FUNCTION grain's ixx, iyy and izz, in slug·ft²


def read_tank(element: Element, reader: Reader) -> Tank:
    element.accept("temperature")  # JSBSim integrates it, but nothing can read it
    location, drain = own_location(element), element.child("drain_location")
    radius = element.quantity("radius", 0.0, "IN") / 12
    contents = element.quantity("contents", 0.0, "LBS")
    capacity = max(element.quantity("capacity", 0.0, "LBS"), contents, 1e-5)
    density = element.positive("density", _DEFAULT_DENSITY, "LBS/GAL")
    config, grain, functions = element.child("grain_config"), None, tuple[Expression, ...]()
    if config and config.get("type") == "FUNCTION":
        functions = tuple(_inertia(config.required(f"i{x}{x}"), reader) for x in "xyz")
    elif config:
        grain = _grain(config, radius)
    if config:
        density = capacity / POUNDS_PER_SLUG / (grain.cubic_inches if grain else 1.0)
    if (fuel := element.child("type")) and fuel.text:
        density = _FUEL_DENSITY.get(fuel.text, _DEFAULT_DENSITY)
        if fuel.text not in _FUEL_DENSITY:
            fuel.warn(f"the fuel {fuel.text!r} is unknown, so it has 6.6 lb/gal", is_harmless=True)
    return Tank(
        capacity=capacity,
        contents=contents,
        density=density,
        location=location,
        drain=drain.triplet("IN") if drain else location,
        gyration=0.4 * radius**2 * element.quantity("inertia_factor", 1.0),
        priority=float(int(element.quantity("priority", 1.0))),
        unusable_gallons=element.quantity("unusable-volume", 0.0, "GAL"),
        standpipe=element.quantity("standpipe", 0.0, "LBS"),
        holds_oxidiser=element.choice("type", ("FUEL", "OXIDIZER")) == "OXIDIZER",
        grain=grain,
        inertia_functions=functions,
    )


def _grain(element: Element, radius: float) -> Grain:
    bore_radii = {"CYLINDRICAL": element.quantity("bore_diameter", 0.0, "IN") / 24}
    if element.get("type") not in (*bore_radii, "ENDBURNING"):
        known = "CYLINDRICAL, ENDBURNING or FUNCTION"
        raise element.error(f"the grain's type is {element.get('type')!r}; use {known}")
    length = element.positive("length", unit="IN") / 12
    grain = Grain(radius, length, bore_radii.get(element.get("type")))
    if grain.cubic_inches <= 0:
        raise element.error("the tank's <radius> must be more than half the grain's bore diameter")
    return grain


def _inertia(element: Element, reader: Reader) -> Expression:
    function = read_function(element.required("function"), reader)
    return Operation("product", (function, Number(element.factor("SLUG*FT2"))))
