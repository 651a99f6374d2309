"""The friction forces of all contacts together, by projected Gauss-Seidel.

The solver seeks the forces that would stop every contact within one step. Each is clipped to its
own limits, so a wheel that rolls or skids sits at a limit.
"""

from dataclasses import dataclass

from jaxsim.airframe.contacts import has_ground
from jaxsim.airframe.load_stage import load_properties
from jaxsim.airframe.mass import Mass
from jaxsim.core.frame import Frame
from jaxsim.core.stage import Stage
from jaxsim.dynamics.interface import HOLD_DOWN, Instant
from jaxsim.dynamics.rigid_body import RigidBody, RigidBodyInstant
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, nonzero, where, with_gradient_of
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.ground.reactions import Reactions
from jaxsim.ground.tyres import Grip

# JSBSim sweeps up to 50 times. From four on, the difference is that of a millionth of the weight,
# because each frame starts from the last one's forces. Trim has no last frame, so it takes more.
_SWEEPS, _TRIM_SWEEPS = 4, 12


@dataclass(frozen=True)
class FrictionStage(Stage):
    """The last of the loads, because friction responds to all the others."""

    dynamics: RigidBody

    def step(self, frame: Frame) -> None:
        if not has_ground(frame):
            return
        instant, mass = frame.require(Instant), frame.require(Mass)
        assert isinstance(instant, RigidBodyInstant)
        motion, others, reactions = instant.motion, frame.require(Load), frame.require(Reactions)
        linear, angular = self.dynamics.relative_accelerations(instant, others, mass, frame)
        if not frame.in_trim:
            linear += _per_step(motion.body.resolve(motion.velocity), frame.dt)
            angular += _per_step(motion.rates, frame.dt)
        grips = [grip for reaction in reactions.each for grip in reaction.grips]
        forces = _solve(grips, linear, angular, motion.body, mass, frame)
        total, is_held = Load(), nonzero(frame[HOLD_DOWN])
        for grip, force in zip(grips, forces, strict=True):
            force = frame[grip.slot] = where(is_held, 0.0, force)
            total += Load(grip.direction * force, grip.point.cross(grip.direction) * force)
        load = Load(motion.body.resolve(total.force), motion.body.resolve(total.moment))
        frame.update(load_properties(reactions.load + load, "gear"))
        frame.provide(Load, others + load)


def _per_step(velocity: Vector, dt: float) -> Vector:
    """Return the acceleration that equals a velocity over one step.

    With Adams-Bashforth, a contact that is stopped in one step chatters without decay. In a
    gradient it is stopped over a few steps instead, which is stable.
    """
    return Vector(*(with_gradient_of(x * (1 / dt), x * (0.4 / dt)) for x in velocity))


def _solve(
    grips: list[Grip], linear: Vector, angular: Vector, body: Axes, mass: Mass, frame: Frame
) -> list[Value]:
    """Return the forces that cancel these accelerations, in body axes, at each grip."""
    linear, angular = body.compose(linear), body.compose(angular)
    compliance = _inverse_inertia(body, mass)
    levers = [grip.point.cross(grip.direction) for grip in grips]
    pushes = [grip.direction * mass.per_slug for grip in grips]
    turns = list(map(compliance.compose, levers))
    inertias = [1.0 / (mass.per_slug + a.dot(b)) for a, b in zip(levers, turns, strict=True)]
    forces: list[Value] = [0.0] * len(grips)

    def set_force(index: int, force: Value) -> None:
        nonlocal linear, angular
        force = at_least(at_most(force, grips[index].high), grips[index].low)
        change, forces[index] = force - forces[index], force
        linear, angular = linear + pushes[index] * change, angular + turns[index] * change

    for index, grip in () if frame.in_trim else enumerate(grips):
        set_force(index, frame[grip.slot])
    for _ in range(_TRIM_SWEEPS if frame.in_trim else _SWEEPS):
        for index, grip in enumerate(grips):
            slipping = grip.direction.dot(linear) + levers[index].dot(angular)
            set_force(index, forces[index] - slipping * inertias[index])
    return forces


def _inverse_inertia(body: Axes, mass: Mass) -> Axes:
    """Return the inverse of the inertia tensor in north, east and down. It is symmetric."""
    north, east, down = (Vector(*(getattr(axis, part) for axis in body)) for part in "xyz")
    x, y, z = map(mass.inertia.solve, (north, east, down))
    xy, xz, yz = north.dot(y), north.dot(z), east.dot(z)
    return Axes(
        Vector(north.dot(x), xy, xz), Vector(xy, east.dot(y), yz), Vector(xz, yz, down.dot(z))
    )
