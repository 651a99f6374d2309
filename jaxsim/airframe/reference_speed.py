"""A typical speed of an airframe, from its wing loading alone."""

import math

from jaxsim.airframe.atmosphere import SEA_LEVEL_DENSITY
from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.parsers.airframe import Airframe

_LIFT_COEFFICIENT = 0.5


def reference_knots(airframe: Airframe) -> float:
    """Return the calibrated airspeed of level flight at a lift coefficient of 0.5, without fuel."""
    weight = airframe.mass.empty_weight + sum(each.weight for each in airframe.equipment.payloads)
    loading = max(weight, 0.0) / (airframe.metrics.wing_area or 1.0)
    knots = math.sqrt(2 * loading / (SEA_LEVEL_DENSITY * _LIFT_COEFFICIENT)) / FPS_PER_KNOT
    return min(max(knots, 5.0), 300.0)
