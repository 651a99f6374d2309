"""The normal force of one contact. Vectors are in north, east and down, from the CG."""

from dataclasses import dataclass

from jaxsim.controls.functions import evaluate
from jaxsim.core.earth import MEAN_RADIUS
from jaxsim.core.frame import Frame
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, times, where
from jaxsim.graph.vectors import Axes, Vector
from jaxsim.parsers.contacts import Contact, Damper

_MIN_PROJECTION = 1e-6  # a strut that points above the horizon bears nothing


@dataclass(frozen=True)
class Strut:
    """One contact in one frame. If it doesn't touch, its compression and its force are zero."""

    touches: Value
    axes: Axes  # the strut's own
    point: Vector  # where the forces act
    velocity: Vector  # of that point, over the ground
    compression: Value  # ft
    compression_rate: Value  # ft/s
    per_projection: Value  # the ratio of the normal force to the strut's


def compressed(
    contact: Contact,
    touches: Value,
    gap: Value,
    offset: Vector,
    axes: Axes,
    velocity: Vector,
    spin: Vector,
    frame: Frame,
) -> Strut:
    """Return the strut whose unloaded end is at ``offset``, and ``gap`` ft above the ground.

    ``velocity`` and ``spin`` are the aircraft's. A point of the structure yields vertically.
    """
    along = axes.z if contact.is_wheel else Vector(z=1.0)
    per_projection = 1.0 / at_least(along.z, _MIN_PROJECTION)
    compression = where(touches & (along.z > _MIN_PROJECTION), gap * -per_projection, 0.0)
    point = offset - along * compression
    velocity += spin.cross(point)
    rate: Value = 0.0
    if not frame.in_trim:  # the limit makes the damper's force rise from zero at touch-down
        fastest = compression * (1 / frame.dt)
        # The ground curves away under a fast aircraft, by enough to load a stiff damper.
        closing = velocity.z - (velocity.x * offset.x + velocity.y * offset.y) * (1 / MEAN_RADIUS)
        rate = at_least(at_most(closing * per_projection, fastest), -fastest)
    return Strut(touches, axes, point, velocity, compression, rate, per_projection)


def strut_force(contact: Contact, strut: Strut, frame: Frame) -> Value:
    """Return the force along the strut, in lbf. It never pulls."""
    if contact.strut_force:
        return where(strut.touches, at_least(-evaluate(contact.strut_force, frame), 0.0), 0.0)
    rate = strut.compression_rate
    damping = _damping(contact.damper, rate)
    if contact.rebound != contact.damper:
        damping = where(rate < 0.0, _damping(contact.rebound, rate), damping)
    return at_least(times(contact.spring, strut.compression) + damping, 0.0)


def _damping(damper: Damper, rate: Value) -> Value:
    return times(damper.coefficient, rate, abs(rate) if damper.is_square else 1.0)
