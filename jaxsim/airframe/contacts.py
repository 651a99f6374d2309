"""The properties of the landing gear in free flight. Ground contact is not simulated."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.airframe.load_stage import load_properties
from jaxsim.core.layout import Layout
from jaxsim.core.stage import Stage
from jaxsim.graph.vectors import Load
from jaxsim.parsers.equipment import Contact
from jaxsim.parsers.names import indexed

_ZERO_IN_FLIGHT = ("WOW", "compression-ft", "compression-velocity-fps", "wheel-speed-fps")


@dataclass(frozen=True)
class ContactsStage(Stage):
    """The stage that declares the gear's properties, all of which are constant in flight."""

    contacts: Sequence[Contact]

    def declare(self, layout: Layout) -> None:
        constants = {"gear/num-units": float(len(self.contacts)), "gear/wow": 0.0}
        for index, contact in enumerate(self.contacts):
            unit = indexed(contact.stem, index)
            constants |= {f"{unit}/{name}": 0.0 for name in _ZERO_IN_FLIGHT}
            if contact.retracts:  # JSBSim leaves this at 1, and uses gear/gear-pos-norm
                constants[f"{unit}/pos-norm"] = 1.0
        layout.declare_constants(constants | load_properties(Load(), "gear"))
