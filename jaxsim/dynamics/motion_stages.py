"""The stages that join the equations of motion to the airframe."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from jaxsim.airframe import inertial
from jaxsim.airframe.load_stage import load_properties
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion, declare_motion, publish_motion
from jaxsim.airframe.run_settings import TERMINATE, is_frozen
from jaxsim.airframe.wind import declare_wind
from jaxsim.core.clock import TIME
from jaxsim.core.earth import ROTATION_RATE
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import BALANCED, STATUS
from jaxsim.core.stage import Stage, Stages
from jaxsim.core.status import Status
from jaxsim.dynamics.interface import (
    AXES,
    GROUND_AXES,
    HOLD_DOWN,
    SPECIFIC_FORCE,
    Dynamics,
    Instant,
    LoadFunction,
    imbalance_name,
)
from jaxsim.dynamics.sideslip import declare_trimmed_rudder, rudder_as_trimmed
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import equal, indicator, nonzero, where
from jaxsim.graph.vectors import Load, Vector

_EQUATIONS = (*AXES, *GROUND_AXES)


@dataclass(frozen=True)
class PropagationStage(Stage):
    """The stage that integrates the states over one step, with the previous frame's rates."""

    dynamics: Dynamics

    def declare(self, layout: Layout) -> None:
        self.dynamics.declare(layout)

    def step(self, frame: Frame) -> None:
        self.dynamics.integrate(frame)

    def settle(self, frame: Frame) -> None:
        """Leave the states where trim put them."""


@dataclass(frozen=True)
class KinematicsStage(Stage):
    """The stage that provides the ``Motion``: position, attitude, and ground and air velocity."""

    dynamics: Dynamics

    def declare(self, layout: Layout) -> None:
        declare_motion(layout)
        declare_wind(layout)
        layout.derived |= inertial.PROPERTIES

    def step(self, frame: Frame) -> None:
        frame[inertial.EARTH_ANGLE] = frame[TIME] * ROTATION_RATE
        instant = self.dynamics.observe(frame)
        publish_motion(instant.motion, frame)
        frame.provide(Instant, instant)
        frame.provide(Motion, instant.motion)


class TotalLoadStage(Stages):
    """The stages that depend on the motion through the air, and the sum of their loads.

    It provides the total ``Load``, which leaves out gravity, and a ``LoadFunction``.
    """

    def __init__(self, dynamics: Dynamics, *stages: Stage) -> None:
        super().__init__(*stages)
        self._holds_rudder = not dynamics.can_slip

    def declare(self, layout: Layout) -> None:
        super().declare(layout)
        if self._holds_rudder:
            declare_trimmed_rudder(layout)

    def step(self, frame: Frame) -> None:
        with rudder_as_trimmed(frame) if self._holds_rudder else nullcontext():
            frame.provide(LoadFunction, LoadFunction(partial(self._load_at, frame.fork())))
            self._sum_loads(frame)

    def _sum_loads(self, frame: Frame) -> None:
        frame.provide(Load, Load())
        super().step(frame)

    def _load_at(self, before: Frame, motion: Motion) -> Load:
        trial = before.fork()
        trial.provide(Motion, motion)
        self._sum_loads(trial)
        return trial.require(Load)


@dataclass(frozen=True)
class AccelerationsStage(Stage):
    """The stage that computes the states' rates, and decides whether the aircraft stops."""

    dynamics: Dynamics

    def declare(self, layout: Layout) -> None:
        specific_force = map(SPECIFIC_FORCE.format, "xyz")
        layout.declare_slots(STATUS, BALANCED, *specific_force, *map(imbalance_name, _EQUATIONS))

    def step(self, frame: Frame) -> None:
        instant, load, mass = frame.require(Instant), frame.require(Load), frame.require(Mass)
        frame.update(load_properties(load, "total"))
        self.dynamics.respond(instant, load, mass, frame)
        stops = {Status.FROZEN: is_frozen(frame), Status.ENDED: nonzero(frame[TERMINATE])}
        for code, applies in stops.items():
            frame[STATUS] = where(applies & equal(frame[STATUS], 0.0), float(code), frame[STATUS])
        body, position = instant.motion.body, instant.motion.position
        gravitation = self.dynamics.gravitation(position, frame)
        frame.update((body.resolve(gravitation) * mass.slugs).named("forces/fb{}-weight-lbs"))
        acceleration = body.compose(frame.vector(SPECIFIC_FORCE)) + gravitation
        acceleration = inertial.local_axes(frame).compose(acceleration)
        if (held := frame.visible(HOLD_DOWN)) is not None:  # it then turns with the Earth
            turning = Vector(frame["position/eci-x-ft"], frame["position/eci-y-ft"])
            turning *= -(ROTATION_RATE**2)
            acceleration = Vector(*map(partial(where, nonzero(held)), turning, acceleration))
        frame.update(acceleration.named("accelerations/{}idot-ft_sec2", "uvw"))

    def trim_residuals(self, frame: Frame) -> dict[str, Value]:
        residuals = {axis: frame[imbalance_name(axis)] for axis in _EQUATIONS}
        return residuals | {"range": indicator(nonzero(frame[STATUS]))}
