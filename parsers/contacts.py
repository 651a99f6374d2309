"""Parser for ``<contact>``: a wheel on a strut, or a point of the structure."""

from dataclasses import dataclass

from jaxsim.parsers.document import Element
from jaxsim.parsers.expressions import Expression
from jaxsim.parsers.functions import read_function
from jaxsim.parsers.grids import Grid
from jaxsim.parsers.lookup_tables import named_grid
from jaxsim.parsers.mass import Triplet
from jaxsim.parsers.reader import Reader

_BRAKES = {"LEFT": "left", "RIGHT": "right", **dict.fromkeys(("CENTER", "NOSE", "TAIL"), "center")}


@dataclass(frozen=True)
class Damper:
    coefficient: float  # lbf for each ft/s, or for each (ft/s)²
    is_square: bool = False


@dataclass(frozen=True)
class Contact:
    name: str
    is_wheel: bool  # a BOGEY, as opposed to a point of the structure
    max_steer: float  # degrees
    is_castered: bool
    location: Triplet
    retracts: bool
    friction: dict[str, float]  # the static, dynamic and rolling coefficients
    spring: float  # lbf/ft
    damper: Damper
    rebound: Damper  # while the strut extends
    strut_force: Expression | None  # it replaces those three, and is negative when it pushes
    brake: str | None  # the property that commands the wheel's brake
    orientation: Triplet  # the strut's roll, pitch and yaw, in rad
    cornering: Grid | None  # the side friction coefficient, by the slip angle in degrees

    @property
    def prefix(self) -> str:
        """The start of the contact's property names, without its index."""
        return "gear/unit" if self.is_wheel else "contact/unit"


def read_contact(element: Element, reader: Reader) -> Contact:
    is_wheel, location = element.get("type") == "BOGEY", element.child("location")
    max_steer, usual = element.quantity("max_steer", 0.0, "DEG"), 0.0 if is_wheel else 1.0
    friction = {"static": usual, "dynamic": usual, "rolling": 0.0}
    strut, orientation = element.child("strut_force"), element.child("orientation")
    damper = _damper(element.child("damping_coeff"), Damper(0.0))
    return Contact(
        name=element.get("name"),
        is_wheel=is_wheel,
        max_steer=max_steer,
        is_castered=bool(element.quantity("castered", max_steer == 360)),
        location=location.triplet("IN") if location else (0.0, 0.0, 0.0),
        retracts=element.quantity("retractable", 0.0) >= 1,
        friction={kind: element.quantity(f"{kind}_friction", x) for kind, x in friction.items()},
        spring=element.quantity("spring_coeff", 0.0, "LBS/FT"),
        damper=damper,
        rebound=_damper(element.child("damping_coeff_rebound"), damper),
        strut_force=read_function(strut.child("function") or strut, reader) if strut else None,
        brake=_brake(element.child("brake_group")),
        orientation=orientation.triplet("RAD") if orientation and is_wheel else (0.0, 0.0, 0.0),
        cornering=named_grid(element, "CORNERING_COEFF", 1, reader),
    )


def _damper(element: Element | None, default: Damper) -> Damper:
    if not element:
        return default
    is_square = element.get("type") == "SQUARE"
    unit = "LBS/FT2/SEC2" if is_square else "LBS/FT/SEC"
    return Damper(element.number() * element.factor(unit), is_square)


def _brake(element: Element | None) -> str | None:
    if not element or element.text in ("", "NONE"):
        return None
    if element.text not in _BRAKES:
        known = ", ".join(_BRAKES)
        element.warn(f"the brake group {element.text!r} brakes nothing, as in JSBSim; use {known}")
        return None
    return f"fcs/{_BRAKES[element.text]}-brake-cmd-norm"
