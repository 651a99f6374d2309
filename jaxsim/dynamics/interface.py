"""The interface between an aircraft and its equations of motion."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import GeodeticPosition, Motion
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import BALANCED, slot_name
from jaxsim.core.status import Status
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import where
from jaxsim.graph.vectors import Load, Vector

SPECIFIC_FORCE = "specific-force {}"  # the previous frame's non-gravitational force per unit mass
AXES = ("lift", "thrust", "side", "pitch", "roll", "yaw")  # the equations that trim may balance
GROUND_AXES = ("height", "pitch", "roll")  # and those that it balances on the ground
GRAVITY_MODEL, GRAVITY_TORQUE = "simulation/gravity-model", "simulation/gravitational-torque"
HOLD_DOWN = "forces/hold-down"  # it fixes the aircraft to the Earth
# Gravity model 0 leaves out the J2 term.
RIGID_BODY_OPTIONS = {GRAVITY_MODEL: 1.0, GRAVITY_TORQUE: 0.0, HOLD_DOWN: 0.0}
LINEAR_STATES = (
    *("velocities/vt-fps", "aero/alpha-rad", "aero/beta-rad"),
    *(f"velocities/{axis}-rad_sec" for axis in "pqr"),
    *(f"attitude/{angle}-rad" for angle in ("phi", "theta", "psi")),
    "position/h-sl-ft",
)
_MAX_RATE = 1e6


@dataclass(frozen=True)
class Instant:
    """The motion in one frame. Each dynamics model adds what it needs to compute its rates."""

    motion: Motion


@dataclass(frozen=True)
class LoadFunction:
    """A function that returns the total load that this frame would have with another motion."""

    at: Callable[[Motion], Load]


def is_balanced(frame: Frame) -> bool:
    """Return whether trim is assuming equilibrium.

    The forces are then taken to be those of steady flight, which breaks every loop through them.
    """
    return is_exactly(frame[BALANCED], 1.0) if frame.in_trim else False


def imbalance_name(equation: str) -> str:
    """Return the slot in which a trim frame stores an equation's residual, in g or rad/s²."""
    return slot_name("imbalance", equation)


def note_imbalance(lift: Value, thrust: Value, side: Value, spin: Vector, frame: Frame) -> None:
    """Store the residuals of the force equations, in g, and the moment equations, in rad/s²."""
    found = {"lift": lift, "thrust": thrust, "side": side}
    found |= spin.named("{}", ("roll", "pitch", "yaw"))
    frame.update({imbalance_name(name): value for name, value in found.items()})


def stop_status(limits: Mapping[Status, Value], rates: Iterable[Value]) -> Value:
    """Return the ``Status`` code that stops the aircraft in this frame, or zero.

    If several limits are exceeded, the last in ``limits`` is reported.
    """
    status: Value = 0.0
    for code, is_beyond in limits.items():
        status = where(is_beyond, float(code), status)
    total = sum(map(abs, rates))
    beyond = where(total < math.inf, float(Status.RUNAWAY), float(Status.DIVERGED))
    return where(total < _MAX_RATE, status, beyond)


class Dynamics(Protocol):
    """A set of equations of motion.

    As in JSBSim, a frame begins by integrating the rates that the previous frame computed.
    """

    name: str
    can_slip: bool
    states: tuple[str, ...]
    track: tuple[str, ...]  # the states that give the horizontal position
    balances: tuple[str, ...]  # the equations that trim must meet
    reported: tuple[str, ...]  # properties that a trimmed state holds for its user
    linear_states: tuple[str, ...]  # the members of `LINEAR_STATES` that this model has

    def declare(self, layout: Layout) -> None:
        """Declare the states, the settings and the integrators' memory."""

    def initial(self, start: Initial, frame: Frame) -> dict[str, Value]:
        """Return the initial values of the states, except those in ``track``."""

    def integrate(self, frame: Frame) -> None:
        """Advance the states by one time step."""

    def observe(self, frame: Frame) -> Instant:
        """Return the motion that the states describe."""

    def gravitation(self, position: GeodeticPosition, frame: Frame) -> Vector:
        """Return the gravitational acceleration, in north, east and down."""

    def respond(self, instant: Any, load: Load, mass: Mass, frame: Frame) -> None:
        """Write the states' rates, the accelerations and the status."""
