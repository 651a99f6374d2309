"""JSBSim's ``ic/`` properties, turned into the point mass's state."""

import math
from collections.abc import Callable, Mapping

from jaxsim.airframe.atmosphere import SEA_LEVEL_DENSITY, standard_air
from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.airframe.motion import ORIGIN_ALTITUDE, ORIGIN_LATITUDE, ORIGIN_LONGITUDE, TERRAIN
from jaxsim.airframe.pitot import true_speed
from jaxsim.dynamics.coordinated import AIRSPEED, ALTITUDE, FLIGHT_PATH, HEADING
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import asin, floor, sqrt, where
from jaxsim.parsers.errors import ModelError, suggest

_RADIANS = {"deg": math.pi / 180, "rad": 1.0}
_ALTITUDES = ("ic/h-sl-ft", "ic/h-agl-ft")
_SPEEDS = ("ic/vc-kts", "ic/ve-kts", "ic/vt-kts", "ic/vt-fps", "ic/mach")
CLIMBS = ("ic/gamma-deg", "ic/gamma-rad", "ic/roc-fpm", "ic/roc-fps")
_ANGLES = {
    HEADING: "ic/psi-true",
    ORIGIN_LATITUDE: "ic/lat-geod",
    ORIGIN_LONGITUDE: "ic/long-gc",
}
CONDITIONS = (
    *_ALTITUDES,
    *_SPEEDS,
    *CLIMBS,
    *(f"{stem}-{unit}" for stem in _ANGLES.values() for unit in _RADIANS),
    "ic/terrain-elevation-ft",
)


def is_condition(name: str) -> bool:
    """Raises for an ``ic/`` property that trim doesn't take."""
    if name.startswith("ic/") and name not in CONDITIONS:
        raise ModelError(f"trim doesn't take {name}{suggest(name, CONDITIONS)}")
    return name in CONDITIONS


def initial_values(given: Mapping[str, Value], terrain: Value) -> dict[str, Value]:
    def choose(what: str, rules: Mapping[str, Callable[[Value], Value]], default: Value) -> Value:
        names = [name for name in rules if name in given]
        if len(names) > 1:
            raise ModelError(f"{' and '.join(names)} both give the {what}; keep one")
        if not names and default is None:
            raise ModelError(f"trim needs the {what}: give one of {', '.join(rules)}")
        return rules[names[0]](given[names[0]]) if names else default

    def angle(stem: str) -> dict[str, Callable[[Value], Value]]:
        return {f"{stem}-deg": lambda x: x * _RADIANS["deg"], f"{stem}-rad": lambda x: x}

    terrain = given.get("ic/terrain-elevation-ft", terrain)
    altitude = choose(
        "altitude", {"ic/h-sl-ft": lambda h: h, "ic/h-agl-ft": lambda h: h + terrain}, None
    )
    air = standard_air(altitude)
    speeds: dict[str, Callable[[Value], Value]] = {
        "ic/vc-kts": lambda v: true_speed(v * FPS_PER_KNOT, air) * where(v < 0.0, -1.0, 1.0),
        "ic/ve-kts": lambda v: v * FPS_PER_KNOT * sqrt(SEA_LEVEL_DENSITY / air.density),
        "ic/vt-kts": lambda v: v * FPS_PER_KNOT,
        "ic/vt-fps": lambda v: v,
        "ic/mach": lambda mach: mach * air.sound_speed,
    }
    speed = choose("airspeed", speeds, None)
    climbs = angle("ic/gamma") | {
        "ic/roc-fpm": lambda rate: asin(rate / 60.0 / speed),
        "ic/roc-fps": lambda rate: asin(rate / speed),
    }
    values = {name: choose(stem, angle(stem), 0.0) for name, stem in _ANGLES.items()}
    values[HEADING] -= 2 * math.pi * floor(values[HEADING] / (2 * math.pi))
    return values | {
        ALTITUDE: altitude,
        ORIGIN_ALTITUDE: altitude,
        TERRAIN: terrain,
        AIRSPEED: speed,
        FLIGHT_PATH: choose("climb", climbs, 0.0),
    }
