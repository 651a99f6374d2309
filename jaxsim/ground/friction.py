"""The friction forces of all contacts together, by projected Gauss-Seidel.

The solver seeks the forces that would stop every contact within one step. Each is clipped to its
own limits, so a wheel that rolls or skids sits at a limit.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from jaxsim.airframe.contacts import has_ground
from jaxsim.airframe.load_stage import load_properties
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.core.frame import Frame
from jaxsim.core.stage import Stage
from jaxsim.dynamics.inertial_body import InertialBody
from jaxsim.dynamics.interface import HOLD_DOWN, Instant
from jaxsim.dynamics.rigid_body import RigidBody, RigidBodyInstant
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import clip, equal, where, with_gradient_of
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.ground.reactions import Reaction, Reactions
from jaxsim.ground.tyres import Grip

# JSBSim sweeps up to 50 times. From four on, the difference is that of a millionth of the weight,
# because each frame starts from the last one's forces. Trim has no last frame, so it takes more,
# and a script's start, which is never compiled, takes them all.
_SWEEPS, _TRIM_SWEEPS, _SCRIPT_SWEEPS = 4, 12, 50
_MAX_MATRIX_ROWS = 10  # beyond this, updating the accelerations is less work than a matrix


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
            linear += _per_step(motion.velocity, frame.dt)
            angular += _per_step(motion.body.compose(motion.rates), frame.dt)
        total = self._total(reactions.each, _Solver(linear, angular, frame), frame)
        load = Load(motion.body.resolve(total.force), motion.body.resolve(total.moment))
        frame.update(load_properties(reactions.load + load, "gear"))
        frame.provide(Load, others + load)

    def _total(self, reactions: list[Reaction], solver: "_Solver", frame: Frame) -> Load:
        """Return the friction's load, in north, east and down."""
        is_script = isinstance(self.dynamics, InertialBody)
        if frame.in_trim:
            return solver.solve(reactions, Load(), _SCRIPT_SWEEPS if is_script else _TRIM_SWEEPS)
        wheels = [each for each in reactions if each.is_wheel]
        if is_script or len(wheels) < 3:
            return solver.solve(reactions, Load(), _SWEEPS)
        # Three wheels need no skid to stand on. The structure is then solved on its own, with the
        # wheels' last forces, so that a kernel can skip it while it doesn't touch.
        grips = [grip for each in wheels for grip in each.grips]
        held = _load_of(grips, [clip(frame[x.slot], x.low, x.high) for x in grips])
        scraping = solver.solve([each for each in reactions if not each.is_wheel], held, _SWEEPS)
        return scraping + solver.solve(wheels, scraping, _SWEEPS)


def _per_step(velocity: Vector, dt: float) -> Vector:
    """Return the acceleration that equals a velocity over one step.

    With Adams-Bashforth, a contact that is stopped in one step chatters without decay. In a
    gradient it is stopped over a few steps instead, which is stable.
    """
    return Vector(*(with_gradient_of(x * (1 / dt), x * (0.4 / dt)) for x in velocity))


def _load_of(grips: Sequence[Grip], forces: Sequence[Value]) -> Load:
    pairs = zip(grips, forces, strict=True)
    return sum((Load(grip.direction * x, grip.lever * x) for grip, x in pairs), Load())


class _Solver:
    """The accelerations that friction must cancel, in north, east and down."""

    def __init__(self, linear: Vector, angular: Vector, frame: Frame) -> None:
        self._linear, self._angular, self._frame = linear, angular, frame
        mass = frame.require(Mass)
        self._per_slug, self._compliance = mass.per_slug, _inverse_inertia(frame, mass)

    def solve(self, reactions: Sequence[Reaction], known: Load, sweeps: int) -> Load:
        """Store these contacts' forces, and return their load. ``known`` is the others' load."""
        frame, grips = self._frame, [grip for each in reactions for grip in each.grips]
        linear = self._linear + known.force * self._per_slug
        angular = self._angular + self._compliance.compose(known.moment)
        first = [0.0 if frame.in_trim else clip(frame[x.slot], x.low, x.high) for x in grips]
        method = self._by_matrix if len(grips) <= _MAX_MATRIX_ROWS else self._by_accelerations
        forces = method(grips, first, linear, angular, sweeps)

        touches = reduce(operator.or_, (each.strut.touches for each in reactions), False)
        acts, total = touches & equal(frame[HOLD_DOWN], 0.0), _load_of(grips, forces)
        frame.update(
            {x.slot: where(acts, force, 0.0) for x, force in zip(grips, forces, strict=True)}
        )
        return Load(
            *(Vector(*(where(acts, x, 0.0) for x in v)) for v in (total.force, total.moment))
        )

    def _response(self, grip: Grip) -> tuple[Vector, Vector]:
        """Return the linear and the angular acceleration that a unit force gives."""
        return grip.direction * self._per_slug, self._compliance.compose(grip.lever)

    def _by_matrix(
        self, grips: list[Grip], forces: list[Value], linear: Vector, angular: Vector, sweeps: int
    ) -> list[Value]:
        responses, size = list(map(self._response, grips)), len(grips)

        def coupling(i: int, j: int) -> Value:
            return _slipping(grips[min(i, j)], *responses[max(i, j)])

        inertias = [-1.0 / coupling(i, i) for i in range(size)]
        rows = [[coupling(i, j) * inertias[i] for j in range(size)] for i in range(size)]
        free = [_slipping(x, linear, angular) * k for x, k in zip(grips, inertias, strict=True)]
        for i in list(range(size)) * sweeps:
            # The newest force comes last, so that the processor needn't wait for it.
            terms = (rows[i][j % size] * forces[j % size] for j in range(i + 1, i + size))
            forces[i] = clip(sum(terms, free[i]), grips[i].low, grips[i].high)
        return forces

    def _by_accelerations(
        self, grips: list[Grip], forces: list[Value], linear: Vector, angular: Vector, sweeps: int
    ) -> list[Value]:
        responses = list(map(self._response, grips))
        inertias = [1.0 / _slipping(x, *own) for x, own in zip(grips, responses, strict=True)]
        for (push, turn), force in zip(responses, forces, strict=True):
            linear, angular = linear + push * force, angular + turn * force
        for i in list(range(len(grips))) * sweeps:
            wanted = forces[i] - _slipping(grips[i], linear, angular) * inertias[i]
            force = clip(wanted, grips[i].low, grips[i].high)
            (push, turn), change, forces[i] = responses[i], force - forces[i], force
            linear, angular = linear + push * change, angular + turn * change
        return forces


def _slipping(grip: Grip, linear: Vector, angular: Vector) -> Value:
    """Return the acceleration of a grip's point along its direction."""
    return grip.direction.dot(linear) + grip.lever.dot(angular)


def _inverse_inertia(frame: Frame, mass: Mass) -> Axes:
    """Return the inverse of the inertia tensor in north, east and down. It is symmetric."""
    body = frame.require(Motion).body
    north, east, down = (Vector(*(getattr(axis, part) for axis in body)) for part in "xyz")
    x, y, z = map(mass.inertia.solve, (north, east, down))
    xx, xy, xz, yy, yz = north.dot(x), north.dot(y), north.dot(z), east.dot(y), east.dot(z)
    return Axes(Vector(xx, xy, xz), Vector(xy, yy, yz), Vector(xz, yz, down.dot(z)))
