"""Conversion of states between the point mass and the rigid body."""

from jaxsim.airframe.motion import Motion
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.dynamics.interface import LINEAR_STATES
from jaxsim.graph.nodes import Value
from jaxsim.graph.vectors import Vector


def linear_states(motion: Motion) -> dict[str, Value]:
    """Return the values of ``LINEAR_STATES`` for a motion, by name."""
    values = (motion.airspeed, motion.alpha, motion.beta, *motion.rates, *motion.euler)
    return dict(zip(LINEAR_STATES, (*values, motion.position.altitude), strict=True))


def as_initial(states: dict[str, Value]) -> Initial:
    """Convert the result of ``linear_states`` into the argument of ``Dynamics.initial``."""
    speed, alpha, beta, p, q, r, roll, pitch, heading, altitude = states.values()
    return Initial(altitude, speed, None, heading, alpha, beta, roll, None, Vector(p, q, r), pitch)
