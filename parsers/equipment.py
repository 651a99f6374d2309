"""The parts of an airframe that define properties which the controls can use.

These parts are read even if jaxsim can't fly the airframe.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from jaxsim.parsers.contacts import Contact, read_contact
from jaxsim.parsers.document import Element
from jaxsim.parsers.mass import Payload, read_payload
from jaxsim.parsers.parts import Part
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import Declaration
from jaxsim.parsers.tanks import Tank, read_tank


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
        contacts=each(
            lambda each: read_contact(each, reader), within("ground_reactions", "contact")
        ),
        early_declarations=sum(early, ()),
        late_declarations=sum(late, ()),
    )
