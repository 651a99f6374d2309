"""The quantities that an autopilot may hold, with their units and JSBSim's names for them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.scenario.starter.envelope import HEADING, HEIGHT, SPEED

_METRES, _RADIANS = 0.3048, math.pi / 180


@dataclass(frozen=True, eq=False)
class Quantity:
    """A quantity. Each unit is given as its number for one foot, knot, degree or ft/s."""

    name: str
    axis: str  # only one quantity of an axis can be held at a time
    signals: Mapping[str, float]  # the properties that measure it, with their units
    units: tuple[float, ...]  # those that a setpoint may have
    step: float  # the largest step to command
    step_per_knot: float = 0.0  # the part of that step which grows with the aircraft's speed
    condition: str | None = None  # the initial condition that gives it, in the unit 1
    varies_with: tuple[str, ...] = ()  # the drawn conditions that change its initial value
    period: float | None = None


def _angles(*stems: str) -> dict[str, float]:
    units = {"deg": 1.0, "rad": _RADIANS}
    return {f"{stem}-{name}": unit for stem in stems for name, unit in units.items()}


def _speed(name: str, signals: Mapping[str, float], condition: str | None = None) -> Quantity:
    units = (1.0, FPS_PER_KNOT, FPS_PER_KNOT * _METRES, 1.852)
    signals = {f"velocities/{signal}": unit for signal, unit in signals.items()}
    drawn = (SPEED,) if condition else (SPEED, HEIGHT)
    return Quantity(name, "speed", signals, units, 1.5, 0.03, condition, drawn)


_DEGREES = (1.0, _RADIANS)
_HEIGHTS = dict.fromkeys(("position/h-sl-ft", "position/h-agl-ft", "position/geod-alt-ft"), 1.0) | {
    "position/h-sl-meters": _METRES,
    "atmosphere/pressure-altitude": 1.0,
    "atmosphere/density-altitude": 1.0,
}
_HEADINGS = _angles("attitude/psi", "attitude/heading-true", "flight-path/psi-gt")
_CLIMBS = {"velocities/h-dot-fps": 1.0, "velocities/v-down-fps": -1.0}
_TRUE_SPEEDS = {"vtrue-kts": 1.0} | dict.fromkeys(
    ("vt-fps", "vtrue-fps", "vg-fps", "u-aero-fps", "u-fps"), FPS_PER_KNOT
)

# On each axis, the outer loop's quantity comes first.
QUANTITIES = (
    Quantity("height", "vertical", _HEIGHTS, (1.0, _METRES), 0.0, 1.4, HEIGHT, (HEIGHT,)),
    Quantity("rate of climb", "vertical", _CLIMBS, (1.0, 60.0, _METRES), 0.0, 0.03),
    Quantity("flight-path angle", "vertical", _angles("flight-path/gamma"), _DEGREES, 1.0),
    Quantity("pitch", "vertical", _angles("attitude/theta", "attitude/pitch"), _DEGREES, 2.0),
    Quantity("heading", "lateral", _HEADINGS, _DEGREES, 30.0, condition=HEADING, period=360.0),
    Quantity("bank", "lateral", _angles("attitude/phi", "attitude/roll"), _DEGREES, 15.0),
    _speed("calibrated speed", {"vc-kts": 1.0, "vc-fps": FPS_PER_KNOT}, SPEED),
    _speed("equivalent speed", {"ve-kts": 1.0, "ve-fps": FPS_PER_KNOT}),
    _speed("true speed", _TRUE_SPEEDS),
    Quantity(
        "Mach number", "speed", {"velocities/mach": 1.0}, (1.0,), 0.01, varies_with=(SPEED, HEIGHT)
    ),
)
