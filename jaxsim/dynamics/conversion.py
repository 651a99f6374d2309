"""One dynamics' states from another's."""

from jaxsim.airframe.motion import Motion
from jaxsim.dynamics.initial_conditions import Initial
from jaxsim.dynamics.interface import LINEAR_STATES
from jaxsim.graph.nodes import Value
from jaxsim.graph.vectors import Vector


def linear_states(motion: Motion) -> dict[str, Value]:
    values = (motion.airspeed, motion.alpha, motion.beta, *motion.rates, *motion.euler)
    return dict(zip(LINEAR_STATES, (*values, motion.place.altitude), strict=True))


def as_initial(states: dict[str, Value]) -> Initial:
    """The inverse of ``linear_states``, for ``Dynamics.initial``."""
    speed, alpha, beta, p, q, r, roll, pitch, heading, altitude = states.values()
    return Initial(altitude, speed, None, heading, alpha, beta, roll, None, Vector(p, q, r), pitch)
