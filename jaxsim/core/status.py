"""Status codes, which say why an aircraft stopped or had no trim, and ``TrimError``."""

from enum import IntEnum
from typing import Any

import numpy as np

# At most this fraction of a batch may be left out for having no trim. More would bias the result.
MAX_UNTRIMMED_FRACTION = 0.05


class Status(IntEnum):
    """The outcome of a trim or a flight: zero if the aircraft flies, or else why it doesn't.

    Nothing can raise inside a JAX transform, so states and flights hold these codes as integers.

    Attributes:
        FLYING: the aircraft is flying.
        GROUND: it reached the ground with ground contact off, or with nothing there to bear it.
        TOO_SLOW: a point mass's airspeed fell below 3 ft/s.
        VERTICAL: a point mass's flight-path angle passed ±88°.
        TUMBLING: a point mass's angle of attack passed ±80°.
        TOO_HIGH: the aircraft climbed out of the standard atmosphere.
        DIVERGED: a force or a moment was infinite or NaN.
        POLE: a rigid body came within 0.1° of a pole.
        RUNAWAY: the accelerations passed a million ft/s² or rad/s².
        FROZEN: a property under ``simulation/integrator/`` was set to 0, to freeze the aircraft.
        TRIM_CONDITIONS: the initial conditions are under the ground, too high, without airspeed,
            vertical, at a pole or not finite.
        TRIM_LIFT: no angle of attack within its limits gives enough lift.
        TRIM_NEGATIVE_LIFT: the lowest angle of attack gives too much lift.
        TRIM_THRUST: full throttle gives too little thrust.
        TRIM_IDLE: the aircraft gains speed even with the throttle closed.
        TRIM_PITCH: the elevator can't balance the pitching moment.
        TRIM_ROLL: the ailerons can't balance the rolling moment.
        TRIM_YAW: the rudder can't balance the yawing moment.
        TRIM_ENGINE: an engine doesn't run.
        TRIM_UNSETTLED: a feedback loop within the controls reaches no steady state.
        TRIM_SIDE: no bank angle or turn rate balances the side force.
        TRIM_JUMP: the forces are discontinuous where they would balance, as at a switch or a stall.
        TRIM_STEP: the time step is too long for the airframe's fastest mode.
        TRIM_PROPELLER: a propeller has no steady speed at an untrimmed start.
        TRIM_GROUND: the aircraft finds no attitude at which it rests on its contacts.
        ENDED: an event, or a write to ``simulation/terminate``, ended the flight as intended.

    Example:
        >>> import jaxsim
        >>> try:
        ...     jaxsim.load("trainer").trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 140.0})
        ... except jaxsim.TrimError as error:
        ...     status = error.status
        >>> status.name, status.is_trim_failure
        ('TRIM_THRUST', True)
        >>> status.cause
        'no trim: full throttle gives too little thrust'
        >>> jaxsim.Status(1).name
        'GROUND'
    """

    FLYING = 0
    GROUND = 1
    TOO_SLOW = 2
    VERTICAL = 3
    TUMBLING = 4
    TOO_HIGH = 5
    DIVERGED = 6
    POLE = 7
    RUNAWAY = 8
    FROZEN = 9
    # Result files store these codes. Those from 10 to 49 are kept for failures of trim.
    TRIM_CONDITIONS = 10
    TRIM_LIFT = 11
    TRIM_NEGATIVE_LIFT = 12
    TRIM_THRUST = 13
    TRIM_IDLE = 14
    TRIM_PITCH = 15
    TRIM_ROLL = 16
    TRIM_YAW = 17
    TRIM_ENGINE = 18
    TRIM_UNSETTLED = 19
    TRIM_SIDE = 20
    TRIM_JUMP = 21
    TRIM_STEP = 22
    TRIM_PROPELLER = 23
    TRIM_GROUND = 24
    ENDED = 50

    @property
    def cause(self) -> str:
        """The reason for this status, in words."""
        return _CAUSES[self]

    @property
    def is_trim_failure(self) -> bool:
        """Whether the aircraft never started, as opposed to flying or having stopped in flight."""
        return bool(is_trim_failure(self.value))


def is_trim_failure(codes: Any) -> Any:
    """Return ``Status.is_trim_failure`` for each of an array of codes, which may be traced."""
    return (codes >= 10) & (codes < 50)


def is_failure(codes: Any) -> Any:
    """Return whether each of an array of codes is that of a flight that went wrong."""
    return (codes != Status.FLYING.value) & (codes != Status.ENDED.value)


class TrimError(ValueError):
    """There is no steady flight at the conditions that were asked for.

    Inside a JAX transform trim can't raise this error, and sets ``State.status`` instead.

    Args:
        message: the error's text.
        status: the reason that trim failed.

    Attributes:
        status: the reason that trim failed, which is one of the ``TRIM_`` members of ``Status``.
    """

    def __init__(self, message: str, status: Status) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (str(self), self.status)


_CAUSES = {
    Status.FLYING: "flying",
    Status.GROUND: "reached the ground",
    Status.ENDED: "ended by an event",
    Status.TRIM_GROUND: "no trim: it finds no attitude at which it rests on its contacts",
    Status.TOO_SLOW: "lost its airspeed",
    Status.VERTICAL: "flew straight up or down, where the point mass has no heading",
    Status.TUMBLING: "reached an angle of attack of 80°",
    Status.TOO_HIGH: "left the standard atmosphere",
    Status.DIVERGED: "a force or a moment was infinite or not a number",
    Status.RUNAWAY: "its accelerations passed the limit of a million, in ft/s² or rad/s²",
    Status.FROZEN: "was frozen by a 0 under simulation/integrator/",
    Status.TRIM_STEP: "no start: dt is too coarse for the airframe's fastest mode",
    Status.POLE: "came within 0.1° of a pole, where north has no meaning",
    Status.TRIM_SIDE: "no trim: no bank or rate of turn balances the side force",
    Status.TRIM_CONDITIONS: (
        "no trim: the conditions are in the ground, too high, "
        "without airspeed, vertical, at a pole or not finite"
    ),
    Status.TRIM_LIFT: "no trim: too slow, as no angle of attack within its limits gives the lift",
    Status.TRIM_NEGATIVE_LIFT: "no trim: the lowest angle of attack still gives too much lift",
    Status.TRIM_THRUST: "no trim: full throttle gives too little thrust",
    Status.TRIM_IDLE: "no trim: it gains speed even with the throttle closed",
    Status.TRIM_PITCH: "no trim: the elevator can't balance the pitching moment",
    Status.TRIM_ROLL: "no trim: the ailerons can't balance the rolling moment",
    Status.TRIM_YAW: "no trim: the rudder can't balance the yawing moment",
    Status.TRIM_UNSETTLED: "no trim: a feedback loop within the controls doesn't come to rest",
    Status.TRIM_JUMP: "no trim: the forces jump past their balance, as at a switch or a stall",
    Status.TRIM_PROPELLER: "no start: a propeller has no steady speed",
    Status.TRIM_ENGINE: "no trim: an engine doesn't run; check its mixture, magnetos and fuel",
}


def commonest_failure(codes: Any) -> Status:
    return Status(int(np.bincount(codes[codes != 0]).argmax()))
