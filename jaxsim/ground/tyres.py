"""The directions in which one contact resists sliding, and the limits of its friction."""

import math
from dataclasses import dataclass
from functools import cached_property

from jaxsim.airframe.constants import DEGREES_PER_RADIAN
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.core.slots import slot_name
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import (
    at_least,
    atan,
    atan2,
    cos,
    length,
    negate,
    nonzero,
    sin,
    times,
    where,
    with_gradient_of,
)
from jaxsim.graph.vectors import Vector
from jaxsim.ground.struts import Strut
from jaxsim.parsers.contacts import Contact
from jaxsim.parsers.names import indexed

FRICTION_SLOTS = ("rolling", "side")
WHEEL_SLOTS = ("forward", "right")

_MIN_SLIDING_SPEED, _MIN_CASTERING_SPEED = 0.001, 0.1  # ft/s
# Below this many ft/s² times the step, a direction of motion turns so quickly with the velocity
# that its exact gradient would grow from frame to frame. Gradients take that speed as the least.
_STIFF_ACCELERATION = 1500.0
_SPIN_DOWN = 13.0  # ft/s², of a wheel's rim in the air


@dataclass(frozen=True)
class Grip:
    """A friction force of unknown size along a horizontal direction, between two limits."""

    slot: str  # it holds the force from frame to frame, as the solver's first guess
    direction: Vector
    point: Vector
    low: Value
    high: Value

    @cached_property
    def lever(self) -> Vector:
        """The moment of a unit force."""
        return self.point.cross(self.direction)


def wheel_owner(unit: str) -> str:
    return f"{unit}/wheel-speed-fps"


def wheel_grips(
    contact: Contact, index: int, strut: Strut, normal: Value, has_weight: Value, frame: Frame
) -> list[Grip]:
    """Return a tyre's grips along its rolling direction and to its left. Publish its slip.

    A wheel that was retracted on the ground doesn't touch, but still ``has_weight``.
    """
    unit, touches = indexed(contact.prefix, index), strut.touches
    steering = _steering(contact, index, strut, frame)
    heading = Vector(cos(steering), sin(steering))
    rolling, left = _level_axes(strut.axes.compose(heading))
    ahead, aside = rolling.dot(strut.velocity), left.dot(strut.velocity)
    slides = ahead * ahead + aside * aside > _MIN_SLIDING_SPEED**2
    slip = _drift_angle(aside, ahead, frame) * -DEGREES_PER_RADIAN
    slip = where(touches, where(slides, slip, frame[f"{unit}/slip-angle-deg"]), 0.0)

    static, free = (frame[f"{unit}/{kind}_friction_coeff"] for kind in ("static", "rolling"))
    factor = frame["ground/static-friction-factor"]
    side = interpolate(contact.cornering, slip) if contact.cornering else static * _cornering(slip)
    side *= factor
    braking = times(frame[contact.brake] if contact.brake else 0.0, factor, static - free)
    along = times(frame["ground/rolling_friction-factor"], free) + braking

    frame[f"{unit}/slip-angle-deg"] = slip
    frame[f"{unit}/side_friction_coeff"] = where(
        touches, side, frame[f"{unit}/side_friction_coeff"]
    )
    rim = _wheel_velocity(unit, strut, has_weight, frame)
    frame[f"{unit}/wheel-speed-fps"] = heading.dot(rim)
    limits = (abs(times(along, normal)), abs(times(side, normal)))
    return [
        Grip(slot_name(unit, slot), direction, strut.point, -limit, limit)
        for slot, direction, limit in zip(FRICTION_SLOTS, (rolling, left), limits, strict=True)
    ]


def structure_grips(unit: str, strut: Strut, normal: Value, frame: Frame) -> list[Grip]:
    """Return a bare point's grips: one against its sliding, or two that hold it still."""
    north, east, _ = strut.velocity
    speed, (forward, left) = length(north, east), _level_axes(strut.axes.x)
    slides, pressure = speed > _MIN_SLIDING_SPEED, frame["ground/static-friction-factor"] * normal
    exact, smooth = (
        Vector(north, east) * (1.0 / at_least(speed, floor))
        for floor in (_MIN_SLIDING_SPEED, _STIFF_ACCELERATION * frame.dt)
    )
    sliding = Vector(*map(with_gradient_of, exact, smooth))
    first = Vector(where(slides, sliding.x, forward.x), where(slides, sliding.y, forward.y))
    holding = where(slides, 0.0, abs(times(frame[f"{unit}/static_friction_coeff"], pressure)))
    dragging = where(slides, abs(times(frame[f"{unit}/dynamic_friction_coeff"], pressure)), holding)
    slots = [slot_name(unit, slot) for slot in FRICTION_SLOTS]
    return [
        Grip(slots[0], first, strut.point, -dragging, holding),
        Grip(slots[1], left, strut.point, -holding, holding),
    ]


def _drift_angle(aside: Value, ahead: Value, frame: Frame) -> Value:
    exact, smooth = (
        atan2(aside, at_least(abs(ahead), floor))
        for floor in (1e-9, _STIFF_ACCELERATION * frame.dt)
    )
    return with_gradient_of(exact, smooth)


def _level_axes(pointing: Vector) -> tuple[Vector, Vector]:
    """Return the horizontal unit vectors along a direction, and to its left."""
    north = pointing.x + 1e-12  # so that a vertical direction has axes too
    ahead = Vector(north, pointing.y) * (1.0 / length(north, pointing.y))
    return ahead, Vector(ahead.y, -ahead.x)


def _cornering(slip_degrees: Value) -> Value:
    """Return Pacejka's formula with JSBSim's coefficients. It peaks at 1, near 12°."""
    x = 0.06 * slip_degrees
    return sin(2.8 * atan(x - 1.03 * (x - atan(x))))


def _steering(contact: Contact, index: int, strut: Strut, frame: Frame) -> Value:
    """Return the wheel's angle to the right, in rad. A caster turns to follow its own motion."""
    if not contact.is_castered:
        degrees = frame[indexed("fcs/steer-pos-deg", index)] if contact.max_steer else 0.0
        return degrees * (math.pi / 180)
    unit, (forward, right, _) = indexed(contact.prefix, index), strut.axes.resolve(strut.velocity)
    turns = strut.touches & (forward * forward + right * right > _MIN_CASTERING_SPEED**2)
    trailing = _drift_angle(right, forward, frame) * DEGREES_PER_RADIAN
    degrees = where(turns, trailing, frame[f"{unit}/steering-angle-deg"])
    is_steered = negate(nonzero(frame[f"{unit}/castered"]))
    degrees = where(is_steered, frame["fcs/steer-cmd-norm"] * contact.max_steer, degrees)
    frame[f"{unit}/steering-angle-deg"] = degrees
    return degrees * (math.pi / 180)


def _wheel_velocity(unit: str, strut: Strut, has_weight: Value, frame: Frame) -> Vector:
    """Return the wheel's velocity in its strut's axes. In the air, the wheel spins down."""
    memory = Memory(frame, wheel_owner(unit))
    forward, right, _ = strut.axes.resolve(strut.velocity)
    slowed = at_least(memory["forward"] - _SPIN_DOWN * frame.elapsed, 0.0)
    slowed = where(has_weight, memory["forward"], slowed)
    memory["forward"] = where(strut.touches, forward, slowed)
    memory["right"] = where(strut.touches, right, memory["right"])
    return Vector(memory["forward"], memory["right"])
