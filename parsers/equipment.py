"""The parts of an airframe that define properties which the controls can use.

These parts are read even if jaxsim can't fly the airframe.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jaxsim.parsers.document import Element
from jaxsim.parsers.mass import Payload, Tank, Triplet, read_payload, read_tank
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import Declaration, read_declarations

# JSBSim loads these parts in this order, before the controls.
_EARLY_PARTS = (
    "mass_balance",
    "ground_reactions",
    "external_reactions",
    "buoyant_forces",
    "propulsion",
)


@dataclass(frozen=True)
class Contact:
    stem: str  # prefix of the contact's property names
    max_steer: float  # degrees
    location: Triplet
    retracts: bool


@dataclass(frozen=True)
class Equipment:
    has_propulsion: bool = False
    engine_count: int = 0
    tanks: tuple[Tank, ...] = ()
    payloads: tuple[Payload, ...] = ()
    contacts: tuple[Contact, ...] = ()
    early_declarations: tuple[Declaration, ...] = ()  # loaded before the controls
    late_declarations: tuple[Declaration, ...] = ()  # in <aerodynamics>, loaded after the controls


def read_equipment(root: Element, folder: Path, reader: Reader) -> Equipment:
    within = partial(reader.within, root, folder)

    def declarations(*tags: str) -> tuple[Declaration, ...]:
        parts = (part for tag in tags for part in reader.parts(root, tag, folder))
        return tuple(declaration for part in parts for declaration in read_declarations(part))

    return Equipment(
        has_propulsion=bool(root.child("propulsion")),
        engine_count=len(within("propulsion", "engine")),
        tanks=tuple(map(read_tank, within("propulsion", "tank"))),
        payloads=tuple(map(read_payload, within("mass_balance", "pointmass"))),
        contacts=tuple(map(_contact, within("ground_reactions", "contact"))),
        early_declarations=declarations(*_EARLY_PARTS),
        late_declarations=declarations("aerodynamics"),
    )


def _contact(element: Element) -> Contact:
    stem = "gear/unit" if element.get("type") == "BOGEY" else "contact/unit"
    location = element.child("location")
    return Contact(
        stem,
        element.quantity("max_steer", 0.0, "DEG"),
        location.triplet("IN") if location else (0.0, 0.0, 0.0),
        bool(element.quantity("retractable", 0.0)),
    )
