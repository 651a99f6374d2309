"""The stage that finds which contacts touch the ground, and adds their normal forces."""

import operator
from dataclasses import dataclass
from functools import reduce

from jaxsim.airframe.constants import METRES_PER_FOOT
from jaxsim.airframe.contacts import (
    IS_SINKING,
    ContactsStage,
    curvature_drop,
    has_ground,
    is_down,
    publish_contact,
)
from jaxsim.airframe.load_stage import load_properties
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.dynamics.interface import HOLD_DOWN
from jaxsim.dynamics.rigid_body import RigidBody
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import (
    at_most,
    crossing_delay,
    in_float32,
    indicator,
    negate,
    nonzero,
    plus_gradient_of,
    where,
    with_gradient_of,
)
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.ground import tyres
from jaxsim.ground.struts import Strut, compressed, strut_force
from jaxsim.ground.tyres import Grip
from jaxsim.parsers.names import indexed

WEIGHT_ON_WHEELS = "gear/wow"
_FAR = 1e6  # ft; the gap that stands for a wheel that can't touch


@dataclass(frozen=True)
class Reaction:
    """What the ground does to one contact, before friction is solved."""

    is_wheel: bool
    strut: Strut
    force: Value  # along the strut, lbf
    grips: list[Grip]

    @property
    def normal(self) -> Vector:
        """The normal force, in north, east and down."""
        return Vector(z=-(self.force * self.strut.per_projection))


@dataclass(frozen=True)
class Reactions:
    """Each contact's reaction, and the load of their normal forces in body axes."""

    each: list[Reaction]
    load: Load


@dataclass(frozen=True)
class GroundStage(ContactsStage):
    """The contacts of a rigid body. With ground contact on, it provides the ``Reactions``."""

    dynamics: RigidBody

    def declare(self, layout: Layout) -> None:
        super().declare(layout)
        layout.declare_memory("last-cg", (*"xyz", "is-known", "on-wheels"))
        layout.declare_memory(WEIGHT_ON_WHEELS, ["gap"])
        for index, contact in enumerate(self.contacts):
            unit = indexed(contact.prefix, index)
            layout.declare_memory(unit, tyres.FRICTION_SLOTS)
            layout.declare_memory(tyres.wheel_owner(unit), tyres.WHEEL_SLOTS)
            layout.declare_memory(f"{unit}/WOW", ["gap"])

    def step(self, frame: Frame) -> None:
        if not has_ground(frame):
            super().step(frame)
            return
        motion, mass = frame.require(Motion), frame.require(Mass)
        height = self._height_after_cg_shift(motion, mass, frame)
        found = [self._react(index, height, frame) for index in range(len(self.contacts))]
        reactions, total = [reaction for reaction, _, _ in found], Load()
        for reaction in reactions:
            total += Load(reaction.normal, reaction.strut.point.cross(reaction.normal))
        load = Load(motion.body.resolve(total.force), motion.body.resolve(total.moment))

        wheels = [each for each, c in zip(found, self.contacts, strict=True) if c.is_wheel]
        on_wheels = reduce(operator.or_, (reports for _, reports, _ in wheels), False)
        lowest = reduce(at_most, (gap for _, _, gap in wheels), _FAR)
        frame[WEIGHT_ON_WHEELS] = _touch_flag(WEIGHT_ON_WHEELS, on_wheels, lowest, frame)
        Memory(frame, "last-cg")["on-wheels"] = indicator(on_wheels)
        is_borne = reduce(operator.or_, (each.force > 0.0 for each in reactions), False)
        frame[IS_SINKING] = indicator((height < 0.0) & negate(is_borne))
        frame.update(load_properties(load, "gear"))
        frame.provide(Load, frame.require(Load) + load)
        frame.provide(Reactions, Reactions(reactions, load))

    def _react(self, index: int, height: Value, frame: Frame) -> tuple[Reaction, Value, Value]:
        """Return a contact's reaction, whether it reports weight, and its gap to the ground."""
        contact, motion, mass = self.contacts[index], frame.require(Motion), frame.require(Mass)
        unit, body = indexed(contact.prefix, index), motion.body
        offset = body.compose(mass.arm(frame.vector(f"{unit}/{{}}-position")))
        gap = height - offset.z + where(in_float32(), 0.0, curvature_drop(offset))
        is_extended = is_down(contact, index, frame)
        can_touch = is_extended & (nonzero(frame["ground/solid"]) | (not contact.is_wheel))
        touches = can_touch & (gap < 0.0)
        # JSBSim's angles turn the body's axes from the strut's, so a positive pitch rakes it aft.
        axes = body.carry(Axes.turned(*contact.orientation).inverse)
        spin = body.compose(motion.rates)
        strut = compressed(contact, touches, gap, offset, axes, motion.velocity, spin, frame)

        reports = touches | (negate(is_extended) & nonzero(frame[f"{unit}/WOW"]))
        state = {
            "WOW": _touch_flag(f"{unit}/WOW", touches, gap, frame),
            "compression-ft": strut.compression,
            "compression-velocity-fps": strut.compression_rate,
        }
        publish_contact(unit, gap, state, is_extended, frame)
        force = strut_force(contact, strut, frame)
        normal = force * strut.per_projection
        if contact.is_wheel:
            grips = tyres.wheel_grips(contact, index, strut, normal, reports, frame)
        else:
            grips = tyres.structure_grips(unit, strut, normal, frame)
        return Reaction(contact.is_wheel, strut, force, grips), reports, where(can_touch, gap, _FAR)

    def _height_after_cg_shift(self, motion: Motion, mass: Mass, frame: Frame) -> Value:
        """Return the CG's height. On its wheels the structure stays put, and the CG moves in it."""
        memory, height = Memory(frame, "last-cg"), self.dynamics.height(frame)
        change = mass.arm(Vector(*map(memory.exchange, "xyz", mass.cg)))
        is_known = memory.exchange("is-known", 1.0) > 0.0
        if frame.in_trim:
            return height
        is_fixed = is_known & ((memory["on-wheels"] > 0.0) | nonzero(frame[HOLD_DOWN]))
        shift = motion.body.compose(change * where(is_fixed, -1.0, 0.0))
        self.dynamics.displace(shift, motion, frame)
        for name in ("h-sl-ft", "h-agl-ft", "geod-alt-ft"):
            frame[f"position/{name}"] -= shift.z
        frame["position/h-sl-meters"] -= shift.z * METRES_PER_FOOT
        return height - shift.z


def _touch_flag(owner: str, touches: Value, gap: Value, frame: Frame) -> Value:
    """Return 1 or 0. In the frame in which it changes, its gradient is that of its integral."""
    previous = Memory(frame, owner).exchange("gap", gap)
    if frame.in_trim:
        return indicator(touches)
    lands, leaves = (gap < 0.0) & (previous >= 0.0), (gap >= 0.0) & (previous < 0.0)
    # The gap's change is that of the middle of the frame, so its gradient must be too.
    delay = crossing_delay(with_gradient_of(gap, 0.5 * (gap + previous)), previous, lands | leaves)
    return plus_gradient_of(indicator(touches), where(lands, -delay, delay))
