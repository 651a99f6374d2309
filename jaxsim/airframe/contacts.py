"""The landing gear's properties, and their values while ground contact is off."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from jaxsim.airframe.load_stage import load_properties
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.core.earth import MEAN_RADIUS
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import GROUND, slot_name
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import at_least, equal, indicator, nonzero, where
from jaxsim.graph.vectors import Load, Vector, structural_arm
from jaxsim.parsers.contacts import Contact
from jaxsim.parsers.names import indexed

IS_SINKING = slot_name("contacts", "sinking")  # the CG is under the ground, and nothing touches it
_ZERO_IN_FLIGHT = ("WOW", "compression-ft", "compression-velocity-fps")
# Each contact that is down copies these from the properties under ground/.
_SURFACE = {
    **dict.fromkeys(("solid", "rolling_friction-factor", "static-friction-factor"), 1.0),
    "bumpiness": 0.0,
    "maximum-force-lbs": float(np.finfo(np.float32).max),
}


@dataclass(frozen=True)
class ContactsStage(Stage):
    """The stage that publishes each contact's height, and resets those that are down."""

    contacts: Sequence[Contact]

    def declare(self, layout: Layout) -> None:
        constants = {"gear/num-units": float(len(self.contacts))} | load_properties(Load(), "gear")
        layout.declare_settings({f"ground/{name}": x for name, x in _SURFACE.items()})
        for index, contact in enumerate(self.contacts):
            unit = indexed(contact.prefix, index)
            settings = _SURFACE | dict.fromkeys(_ZERO_IN_FLIGHT, 0.0)
            settings |= Vector(*contact.location).named("{}-position")
            settings |= {f"{kind}_friction_coeff": x for kind, x in contact.friction.items()}
            settings |= {"pos-norm": 1.0} if contact.retracts else {}
            if contact.is_wheel:
                constants[f"{unit}/wheel-speed-fps"] = 0.0
                settings |= {"slip-angle-deg": 0.0, "side_friction_coeff": 0.0}
            else:
                del settings["rolling_friction_coeff"]
            if contact.is_wheel and contact.is_castered:
                constants[f"{unit}/steering-angle-deg"], settings["castered"] = 0.0, 1.0
            layout.declare_settings({f"{unit}/{name}": x for name, x in settings.items()})
        layout.declare_constants(constants)
        layout.declare_slots(GROUND, IS_SINKING)

    def step(self, frame: Frame) -> None:
        motion, mass = frame.require(Motion), frame.require(Mass)
        on_wheels = []
        for index, contact in enumerate(self.contacts):
            unit = indexed(contact.prefix, index)
            offset = motion.body.compose(mass.arm(frame.vector(f"{unit}/{{}}-position")))
            gap = frame["position/h-agl-ft"] - offset.z + curvature_drop(offset)
            cleared = dict.fromkeys((*_ZERO_IN_FLIGHT, *["slip-angle-deg"] * contact.is_wheel), 0.0)
            publish_contact(unit, gap, cleared, is_down(contact, index, frame), frame)
            on_wheels += [nonzero(frame[f"{unit}/WOW"])] * contact.is_wheel
        frame["gear/wow"] = indicator(reduce(operator.or_, on_wheels, False))


def has_ground(frame: Frame) -> bool:
    """Return whether ground contact is on. A frame that folds no constants counts as on."""
    return not is_exactly(frame[GROUND], 0.0)


def curvature_drop(offset: Vector) -> Value:
    """Return how far the ground falls away under a point at this offset (north, east, down)."""
    return (offset.x * offset.x + offset.y * offset.y) / (2 * MEAN_RADIUS)


def publish_contact(
    unit: str, gap: Value, values: dict[str, Value], is_extended: Value, frame: Frame
) -> None:
    """Write a contact's properties. As in JSBSim, a retracted one keeps all but its height."""
    frame[f"{unit}/AGL-ft"] = at_least(gap, 0.0)
    for name, value in (values | {name: frame[f"ground/{name}"] for name in _SURFACE}).items():
        frame[f"{unit}/{name}"] = where(is_extended, value, frame[f"{unit}/{name}"])


def clearance(contacts: Sequence[Contact], motion: Motion, mass: Mass, frame: Frame) -> Value:
    """Return the height above the ground of the lowest contact that is down, or of the CG."""
    down = Vector(*(axis.z for axis in motion.body))
    # Depths are taken from the structural origin, from which each contact's arm is constant.
    to_origin = down.dot(mass.arm(Vector()))
    lowest = -to_origin
    for index, contact in enumerate(contacts):
        location = frame.vector(f"{indexed(contact.prefix, index)}/{{}}-position")
        depth = down.dot(structural_arm(location, Vector()))
        lowest = where(is_down(contact, index, frame), at_least(lowest, depth), lowest)
    return frame["position/h-agl-ft"] - (lowest + to_origin)


def is_down(contact: Contact, index: int, frame: Frame) -> Value:
    """A retractable contact follows its own position while the common one is fully down."""
    if not contact.retracts:
        return True
    common, own = frame["gear/gear-pos-norm"], frame[f"{indexed(contact.prefix, index)}/pos-norm"]
    return where(equal(common, 1.0), own, common) > 0.99
