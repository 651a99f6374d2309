"""An estimate of how an aircraft rests on its contacts, from which a trim on the ground starts."""

import math
from typing import NamedTuple

import numpy as np

from jaxsim.airframe.mass import Mass, MassStage
from jaxsim.core.frame import Frame
from jaxsim.graph.vectors import Axes
from jaxsim.parsers.airframe import Airframe

_USUAL_COMPRESSION = 0.1  # as a fraction of the height, for a strut whose force is a function
_MAX_TILT = math.radians(45)
_ANGLE_RANGE = math.radians(5)
_LEAN = 0.01  # rad; a glider on one wheel must fall to one side


class Stance(NamedTuple):
    """The CG's height above the ground in ft, and the attitude in rad."""

    height: float
    pitch: float
    roll: float

    def ranges(self) -> dict[str, tuple[float, float, float]]:
        """Return each unknown's bounds and first guess. The first is minus the height."""
        reach = 0.5 * abs(self.height) + 0.1
        return {
            name: (guess - span, guess + span, guess)
            for name, guess, span in zip(
                self._fields,
                (-self.height, self.pitch, self.roll),
                (reach, _ANGLE_RANGE, _ANGLE_RANGE),
                strict=True,
            )
        }


def pressed_in(depth: float) -> float:
    """Return a lower guess of minus the height, at which all wheels touch under another loading.

    From a guess with one wheel in the air, Newton's method heads for the balance on the other two.
    """
    return depth + _USUAL_COMPRESSION * abs(depth)


def contact_arms(airframe: Airframe, frame: Frame) -> tuple[np.ndarray, float]:
    """Return each contact's position in body axes, and the weight. ``frame`` holds constants."""
    MassStage(airframe).step(frame)
    mass = frame.require(Mass)
    arms = [tuple(mass.arm(contact.location)) for contact in airframe.equipment.contacts]
    return np.array(arms).reshape(-1, 3), mass.weight


def resting_stance(airframe: Airframe, frame: Frame) -> Stance:
    """Return the stance of least potential energy nearest to upright, with the gear down."""
    from scipy.optimize import minimize  # it is slow to import

    (arms, weight), contacts = contact_arms(airframe, frame), airframe.equipment.contacts
    scale = max(abs(arms[:, 2]).max(), 0.1)
    usual = weight / (3 * _USUAL_COMPRESSION * scale)
    springs = np.array([usual if contact.strut_force else contact.spring for contact in contacts])

    def energy(x: np.ndarray) -> float:
        height, pitch, roll = float(x[0] * scale), float(x[1]), float(x[2])
        down = [axis.z for axis in Axes.turned(roll, pitch, 0.0)]
        compression = np.maximum(arms @ down - height, 0.0)
        return (height + 0.5 * springs @ compression**2 / weight) / scale

    bounds = [(-100.0, None), *[(-_MAX_TILT, _MAX_TILT)] * 2]
    start = (arms[:, 2].max() / scale, 0.0, _LEAN)
    found = minimize(
        energy, start, method="SLSQP", bounds=bounds, tol=1e-14, options={"maxiter": 300}
    )
    return Stance(float(found.x[0] * scale), *found.x[1:].tolist())
