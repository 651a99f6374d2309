"""The parts of an airframe that define properties which the controls can use.

These parts are read even if jaxsim can't fly the airframe.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from jaxsim.parsers.document import Element
from jaxsim.parsers.mass import Payload, Triplet, read_payload
from jaxsim.parsers.parts import Part
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import Declaration
from jaxsim.parsers.tanks import Tank, read_tank

# These elements of a <contact> act only on the ground.
_GROUND_TAGS = (
    *("spring_coeff", "damping_coeff", "damping_coeff_rebound", "strut_force"),
    *("brake_group", "orientation", "table"),
)


@dataclass(frozen=True)
class Contact:
    is_wheel: bool  # a BOGEY, as opposed to a point of the structure
    max_steer: float  # degrees
    is_castered: bool
    location: Triplet
    retracts: bool
    friction: dict[str, float]  # the static, dynamic and rolling coefficients

    @property
    def prefix(self) -> str:
        """The start of the contact's property names, without its index."""
        return "gear/unit" if self.is_wheel else "contact/unit"


@dataclass(frozen=True)
class Equipment:
    has_propulsion: bool = False
    engine_count: int = 0
    tanks: tuple[Tank, ...] = ()
    payloads: tuple[Payload, ...] = ()
    contacts: tuple[Contact, ...] = ()
    early_declarations: tuple[Declaration, ...] = ()  # loaded before the controls
    late_declarations: tuple[Declaration, ...] = ()  # in <aerodynamics>, loaded after the controls


def read_equipment(parts: Mapping[str, Part], reader: Reader) -> Equipment:
    def within(tag: str, child: str) -> list[Element]:
        return parts[tag].children(child) if tag in parts else []

    each = reader.obstacles.each
    early = each(Part.declarations, (p for tag, p in parts.items() if tag != "aerodynamics"))
    late = each(Part.declarations, (p for tag, p in parts.items() if tag == "aerodynamics"))
    return Equipment(
        has_propulsion="propulsion" in parts,
        engine_count=len(within("propulsion", "engine")),
        tanks=each(lambda tank: read_tank(tank, reader), within("propulsion", "tank")),
        payloads=each(read_payload, within("mass_balance", "pointmass")),
        contacts=each(_contact, within("ground_reactions", "contact")),
        early_declarations=sum(early, ()),
        late_declarations=sum(late, ()),
    )


def _contact(element: Element) -> Contact:
    element.accept(*_GROUND_TAGS)
    is_wheel, location = element.get("type") == "BOGEY", element.child("location")
    max_steer, usual = element.quantity("max_steer", 0.0, "DEG"), 0.0 if is_wheel else 1.0
    friction = {"static": usual, "dynamic": usual, "rolling": 0.0}
    return Contact(
        is_wheel=is_wheel,
        max_steer=max_steer,
        is_castered=bool(element.quantity("castered", max_steer == 360)),
        location=location.triplet("IN") if location else (0.0, 0.0, 0.0),
        retracts=element.quantity("retractable", 0.0) >= 1,
        friction={kind: element.quantity(f"{kind}_friction", x) for kind, x in friction.items()},
    )
