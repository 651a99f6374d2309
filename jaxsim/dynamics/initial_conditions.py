"""JSBSim's ``ic/`` properties, turned into one description of how a flight starts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from jaxsim.airframe.ambient import ambient_air
from jaxsim.airframe.atmosphere import SEA_LEVEL_DENSITY
from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.airframe.motion import ORIGIN_ALTITUDE, ORIGIN_LATITUDE, ORIGIN_LONGITUDE, TERRAIN
from jaxsim.airframe.pitot import true_speed
from jaxsim.airframe.wind import wind_axes
from jaxsim.core.earth import meridian_place
from jaxsim.core.frame import Frame
from jaxsim.core.status import Status, TrimError
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import asin, atan2, cos, equal, floor, length, sin, sqrt, times, where
from jaxsim.graph.vectors import Axes, Vector
from jaxsim.parsers.errors import ModelError, suggest

Rules = dict[str, Callable[[Value], Value]]


def _angle(stem: str, per: str = "") -> Rules:
    return {
        f"ic/{stem}-deg{per}": lambda x: x * (math.pi / 180),
        f"ic/{stem}-rad{per}": lambda x: x,
    }


_ANGLES = ("psi-true", "phi", "theta", "alpha", "beta", "lat-geod", "lat-gc", "long-gc")
SPEEDS = ("ic/vc-kts", "ic/ve-kts", "ic/vt-kts", "ic/vt-fps", "ic/mach")
VELOCITY, _TURN = tuple(f"ic/{axis}-fps" for axis in "uvw"), _angle("turn-rate", "_sec")
RATES = tuple(f"ic/{axis}-rad_sec" for axis in "pqr")
TURNS = (*_angle("phi"), *_TURN)
CLIMBS = (*_angle("gamma"), "ic/roc-fpm", "ic/roc-fps")
SIDESLIPS = (*_angle("beta"), "ic/v-fps")
_WITHIN_90_DEGREES = [
    name for stem in ("lat-geod", "lat-gc", "gamma", "beta") for name in _angle(stem)
]
CONDITIONS = (
    *("ic/h-sl-ft", "ic/h-agl-ft", "ic/terrain-elevation-ft"),
    *(*SPEEDS, *VELOCITY, *CLIMBS, *RATES, *_TURN),
    *(name for stem in _ANGLES for name in _angle(stem)),
)


@dataclass(frozen=True)
class Initial:
    """The start of a flight. Speeds and angles are relative to the air; None means not given."""

    altitude: Value
    airspeed: Value
    flight_path: Value
    heading: Value
    alpha: Value
    beta: Value
    roll: Value | None = None
    turn_rate: Value | None = None
    rates: Vector | None = None
    given_pitch: Value | None = None

    @property
    def euler(self) -> Vector:
        """The Euler angles. Unless the pitch was given, it follows from the flight-path angle."""
        roll, pitch = 0.0 if self.roll is None else self.roll, self.given_pitch
        if pitch is None:
            pitch = pitch_for(self.flight_path, roll, self.alpha, self.beta)
        return Vector(roll, pitch, self.heading)

    @property
    def body_rates(self) -> Vector:
        turn = Vector(z=0.0 if self.turn_rate is None else self.turn_rate)
        return self.rates or Axes.turned(*self.euler).resolve(turn)


def pitch_for(flight_path: Value, roll: Value, alpha: Value, beta: Value) -> Value:
    """Return the pitch angle that gives this flight-path angle."""
    x, y, z = wind_axes(alpha, beta).x
    below = times(y, sin(roll)) + z * cos(roll)
    return atan2(below, x) + asin(sin(flight_path) / length(x, below))


def air_angles(velocity: Vector) -> tuple[Value, Value, Value]:
    """Return the speed, α and β of a velocity in body axes."""
    u, v, w = velocity
    return length(u, v, w), atan2(w, u), atan2(v, length(u, w))


def is_condition(name: str) -> bool:
    """Return whether a name is an initial condition. Raise for an unsupported ``ic/`` name."""
    if name.startswith("ic/") and name not in CONDITIONS:
        raise ModelError(f"trim doesn't take {name}{suggest(name, CONDITIONS)}")
    return name in CONDITIONS


def is_possible(name: str, value: Value) -> Value:
    """Return whether a condition, or a setting given with the conditions, can have this value."""
    if name not in CONDITIONS:
        return equal(value, value)
    if name not in _WITHIN_90_DEGREES:
        return abs(value) < math.inf
    return abs(value) <= (90.0 if name.endswith("deg") else math.pi / 2 + 1e-7)


def refuse_impossible(name: str, value: float) -> None:
    """Raise ``TrimError`` if the condition can't have this value."""
    if not is_possible(name, value):
        expected = "a number"
        if name in _WITHIN_90_DEGREES:
            expected = "from -90 to 90" if name.endswith("deg") else "from -pi/2 to pi/2"
        raise TrimError(f"{name} is {value:g}; it must be {expected}", Status.TRIM_CONDITIONS)


def is_rival(name: str, other: str) -> bool:
    """Return whether two conditions specify the same quantity."""
    groups = [
        ("ic/h-sl-ft", "ic/h-agl-ft"),
        SPEEDS,
        CLIMBS,
        (*_angle("lat-geod"), *_angle("lat-gc")),
    ]
    groups += [tuple(_angle(stem)) for stem in _ANGLES]
    return name == other or any(name in group and other in group for group in groups)


def read_conditions(given: Mapping[str, Value], frame: Frame) -> Initial:
    """Convert ``ic/`` properties to an ``Initial``, and set the frame's terrain and origin."""

    def choose(what: str, rules: Rules, default: Value = None) -> Value:
        names = [name for name in rules if name in given]
        if len(names) > 1:
            raise ModelError(f"{' and '.join(names)} both give the {what}; keep one")
        return rules[names[0]](given[names[0]]) if names else default

    def needed(what: str, rules: Rules, default: Value = None) -> Value:
        if (value := choose(what, rules, default)) is None:
            raise ModelError(f"trim needs the {what}: give one of {', '.join(rules)}")
        return value

    terrain = frame[TERRAIN] = given.get("ic/terrain-elevation-ft", frame[TERRAIN])
    altitude = needed("altitude", {"ic/h-sl-ft": lambda h: h, "ic/h-agl-ft": lambda h: h + terrain})
    geocentric = {n: lambda x, f=f: _geodetic(f(x), altitude) for n, f in _angle("lat-gc").items()}
    frame[ORIGIN_LATITUDE] = choose("latitude", _angle("lat-geod") | geocentric, 0.0)
    frame[ORIGIN_LONGITUDE] = choose("longitude", _angle("long-gc"), 0.0)
    frame[ORIGIN_ALTITUDE] = altitude

    speed, alpha, beta, pitch = None, 0.0, 0.0, None
    if parts := sorted(given.keys() & VELOCITY):
        for name in sorted(given.keys() & {*SPEEDS, *_angle("alpha"), *_angle("beta")}):
            raise ModelError(f"{parts[0]} and {name} both give the velocity; keep one")
        velocity, pitch = Vector(*(given.get(name, 0.0) for name in VELOCITY)), 0.0
        speed, alpha, beta = air_angles(velocity)
    air = ambient_air(altitude, frame)
    speeds: Rules = {
        "ic/vc-kts": lambda v: true_speed(v * FPS_PER_KNOT, air) * where(v < 0.0, -1.0, 1.0),
        "ic/ve-kts": lambda v: v * FPS_PER_KNOT * sqrt(SEA_LEVEL_DENSITY / air.density),
        "ic/vt-kts": lambda v: v * FPS_PER_KNOT,
        "ic/vt-fps": lambda v: v,
        "ic/mach": lambda mach: mach * air.sound_speed,
    }
    speed = needed("airspeed", speeds, speed)
    alpha, beta = choose("α", _angle("alpha"), alpha), choose("β", _angle("beta"), beta)
    roll, pitch = choose("bank", _angle("phi")), choose("pitch", _angle("theta"), pitch)
    climbs = _angle("gamma") | {
        "ic/roc-fpm": lambda rate: asin(rate / 60.0 / speed),
        "ic/roc-fps": lambda rate: asin(rate / speed),
    }
    if (flight_path := choose("climb", climbs)) is not None:
        pitch = None  # as in JSBSim, a given climb overrides a given pitch
    elif pitch is None:
        flight_path = 0.0
    else:
        body = Axes.turned(0.0 if roll is None else roll, pitch, 0.0)
        flight_path = asin(-body.compose(wind_axes(alpha, beta).x).z)
    heading = choose("heading", _angle("psi-true"), 0.0)
    return Initial(
        altitude=altitude,
        airspeed=speed,
        flight_path=flight_path,
        heading=heading - 2 * math.pi * floor(heading / (2 * math.pi)),
        alpha=alpha,
        beta=beta,
        roll=roll,
        turn_rate=choose("rate of turn", _TURN),
        rates=Vector(*(given.get(name, 0.0) for name in RATES)) if given.keys() & RATES else None,
        given_pitch=pitch,
    )


def _geodetic(geocentric: Value, height: Value) -> Value:
    latitude = geocentric
    for _ in range(4):  # each iteration gains two digits
        out, up = meridian_place(latitude, height)
        latitude += geocentric - atan2(up, out)
    return latitude
