"""JSBSim's ``ic/`` properties, turned into one description of how a flight starts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from jaxsim.airframe.ambient import ambient_air
from jaxsim.airframe.atmosphere import SEA_LEVEL_DENSITY
from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.airframe.motion import ORIGIN_ALTITUDE, ORIGIN_LATITUDE, ORIGIN_LONGITUDE, TERRAIN
from jaxsim.airframe.pitot import true_speed
from jaxsim.airframe.wind import WIND, mean_wind
from jaxsim.core.earth import meridian_place, radial_stretch
from jaxsim.core.frame import Frame
from jaxsim.core.slots import BALANCED
from jaxsim.core.status import Status, TrimError
from jaxsim.dynamics.attitude import (
    air_angles,
    path_direction,
    pitch_for,
    pitched_to_alpha,
    turned_to_angles,
)
from jaxsim.graph.nodes import Value, is_constant, is_exactly
from jaxsim.graph.ops import asin, atan2, cos, equal, floor, length, sin, sqrt, tan, where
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
CLIMBS = (*_angle("gamma"), "ic/roc-fpm", "ic/roc-fps", "ic/vd-fps")
SIDESLIPS = (*_angle("beta"), "ic/v-fps")
GROUND_SPEEDS, GROUND_VELOCITY = ("ic/vg-kts", "ic/vg-fps"), ("ic/vn-fps", "ic/ve-fps")
_WIND_SPEED, _WIND_DIRECTION = "ic/vw-mag-fps", "ic/vw-dir-deg"
_WIND_PARTS = (WIND.format("north"), WIND.format("east"))
_LOAD_FACTOR = "ic/targetNlf"
_WITHIN_90_DEGREES = [
    name for stem in ("lat-geod", "lat-gc", "gamma", "beta") for name in _angle(stem)
]
CONDITIONS = (
    *("ic/h-sl-ft", "ic/h-agl-ft", "ic/terrain-elevation-ft"),
    *(*SPEEDS, *VELOCITY, *CLIMBS, *RATES, *_TURN),
    *(*GROUND_SPEEDS, *GROUND_VELOCITY, _WIND_SPEED, _WIND_DIRECTION, _LOAD_FACTOR),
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
    is_heading_of_path: bool = False  # whether ``heading`` is the flight path's, not the nose's
    # A trim on the ground gives these, in place of the altitude and the motion through the air.
    ground_velocity: Vector | None = None  # north, east, down
    height: Value | None = None  # above the terrain

    @property
    def euler(self) -> Vector:
        """The Euler angles. Unless the pitch was given, it follows from the flight-path angle."""
        roll, pitch = 0.0 if self.roll is None else self.roll, self.given_pitch
        if pitch is None:
            pitch = pitch_for(self.flight_path, roll, self.alpha, self.beta)
        if not self.is_heading_of_path:
            return Vector(roll, pitch, self.heading)
        path = path_direction(Vector(roll, pitch), self.alpha, self.beta)
        return Vector(roll, pitch, self.heading - atan2(path.y, path.x))

    @property
    def body_rates(self) -> Vector:
        turn = Vector(z=0.0 if self.turn_rate is None else self.turn_rate)
        return self.rates or Axes.turned(*self.euler).resolve(turn)


def is_condition(name: str) -> bool:
    """Return whether a name is an initial condition. Raise for an unsupported ``ic/`` name."""
    if name.startswith("ic/") and name not in CONDITIONS:
        raise ModelError(f"trim doesn't take {name}{suggest(name, CONDITIONS)}")
    return name in CONDITIONS


def is_possible(name: str, value: Value) -> Value:
    """Return whether a condition, or a setting given with the conditions, can have this value."""
    if name not in CONDITIONS:
        return equal(value, value)
    if name == _LOAD_FACTOR:
        return equal(value, 1.0)
    if name not in _WITHIN_90_DEGREES:
        return abs(value) < math.inf
    return abs(value) <= (90.0 if name.endswith("deg") else math.pi / 2 + 1e-7)


def refuse_impossible(name: str, value: float) -> None:
    """Raise ``TrimError`` if the condition can't have this value.

    A load factor other than 1 is possible but unsupported, so it raises ``ModelError``.
    """
    if not is_possible(name, value):
        if name == _LOAD_FACTOR:
            raise ModelError(
                f"{name} is {value:g}; only 1 is supported, as there is no pull-up trim"
            )
        expected = "a number"
        if name in _WITHIN_90_DEGREES:
            expected = "from -90 to 90" if name.endswith("deg") else "from -pi/2 to pi/2"
        raise TrimError(f"{name} is {value:g}; it must be {expected}", Status.TRIM_CONDITIONS)


def is_rival(name: str, other: str) -> bool:
    """Return whether two conditions specify the same quantity."""
    groups = [
        ("ic/h-sl-ft", "ic/h-agl-ft"),
        (*SPEEDS, *GROUND_SPEEDS),
        CLIMBS,
        (*_angle("lat-geod"), *_angle("lat-gc")),
    ]
    groups += [tuple(_angle(stem)) for stem in _ANGLES]
    groups += [(a, b) for a in GROUND_VELOCITY for b in (*SPEEDS, *GROUND_SPEEDS)]
    groups += [(a, b) for a in _WIND_PARTS for b in (_WIND_SPEED, _WIND_DIRECTION)]
    return name == other or any(name in group and other in group for group in groups)


def read_conditions(given: Mapping[str, Value], frame: Frame) -> Initial:
    """Convert ``ic/`` properties to an ``Initial``, and set the frame's origin and wind."""
    altitude = _set_origin(given, frame)
    _set_wind(given, frame)
    _refuse_rival_velocities(given)
    heading = _choose(given, "heading", _angle("psi-true"), 0.0)
    start = Initial(
        altitude=altitude,
        airspeed=0.0,
        flight_path=0.0,
        heading=heading,
        alpha=_choose(given, "α", _angle("alpha"), 0.0),
        beta=_choose(given, "β", _angle("beta"), 0.0),
        roll=_choose(given, "bank", _angle("phi")),
        turn_rate=_choose(given, "rate of turn", _TURN),
        rates=Vector(*(given.get(name, 0.0) for name in RATES)) if given.keys() & RATES else None,
        given_pitch=_choose(given, "pitch", _angle("theta")),
    )
    is_falling = "ic/vd-fps" in given and given.keys().isdisjoint(SPEEDS)
    if is_falling or given.keys() & {*GROUND_SPEEDS, *GROUND_VELOCITY}:
        start = _with_ground_velocity(start, given, frame)
    else:
        start = _with_airspeed(start, given, frame)
    turns = floor(start.heading / (2 * math.pi))
    return replace(start, heading=start.heading - 2 * math.pi * turns)


def _choose(given: Mapping[str, Value], what: str, rules: Rules, default: Value = None) -> Value:
    names = [name for name in rules if name in given]
    if len(names) > 1:
        raise ModelError(f"{' and '.join(names)} both give the {what}; keep one")
    return rules[names[0]](given[names[0]]) if names else default


def _needed(given: Mapping[str, Value], what: str, rules: Rules, default: Value = None) -> Value:
    if (value := _choose(given, what, rules, default)) is None:
        raise ModelError(f"trim needs the {what}: give one of {', '.join(rules)}")
    return value


def _set_origin(given: Mapping[str, Value], frame: Frame) -> Value:
    """Set the frame's terrain and origin, and return the altitude."""
    terrain = frame[TERRAIN] = given.get("ic/terrain-elevation-ft", frame[TERRAIN])
    heights: Rules = {"ic/h-sl-ft": lambda h: h, "ic/h-agl-ft": lambda h: h + terrain}
    height = _needed(given, "altitude", heights)
    geocentric = {n: lambda x, f=f: _geodetic(f(x), height) for n, f in _angle("lat-gc").items()}
    latitude = _choose(given, "latitude", _angle("lat-geod") | geocentric, 0.0)
    # JSBSim's height above the ground is geodetic, but its altitude is along the radius.
    altitude = height * radial_stretch(latitude) if "ic/h-agl-ft" in given else height
    frame[ORIGIN_LATITUDE], frame[ORIGIN_ALTITUDE] = latitude, altitude
    frame[ORIGIN_LONGITUDE] = _choose(given, "longitude", _angle("long-gc"), 0.0)
    return altitude


def _set_wind(given: Mapping[str, Value], frame: Frame) -> None:
    """Set the frame's wind. As in JSBSim, it blows towards the given direction."""
    if not (names := [name for name in (_WIND_SPEED, _WIND_DIRECTION) if name in given]):
        return
    for part in _WIND_PARTS:
        if not is_constant(frame[part]):  # a setting that was given is an input, not its default
            raise ModelError(f"{names[0]} and {part} both give the wind; keep one")
    if _WIND_SPEED not in given:
        raise ModelError(f"{_WIND_DIRECTION} has no effect without {_WIND_SPEED}")
    speed, direction = given[_WIND_SPEED], given.get(_WIND_DIRECTION, 0.0) * (math.pi / 180)
    frame[_WIND_PARTS[0]], frame[_WIND_PARTS[1]] = speed * cos(direction), speed * sin(direction)


def _refuse_rival_velocities(given: Mapping[str, Value]) -> None:
    over_ground = (*GROUND_SPEEDS, *GROUND_VELOCITY)
    for these, those in (
        (VELOCITY, (*SPEEDS, *_angle("alpha"), *_angle("beta"), *over_ground, "ic/vd-fps")),
        (over_ground, SPEEDS),
        (GROUND_VELOCITY, GROUND_SPEEDS),
    ):
        if (one := given.keys() & these) and (other := given.keys() & those):
            raise ModelError(f"{min(one)} and {min(other)} both give the velocity; keep one")


def _ground_velocity(given: Mapping[str, Value], heading: Value) -> Vector:
    speeds: Rules = {"ic/vg-kts": lambda v: v * FPS_PER_KNOT, "ic/vg-fps": lambda v: v}
    if (speed := _choose(given, "ground speed", speeds)) is None:
        return Vector(*(given.get(name, 0.0) for name in GROUND_VELOCITY))
    return Vector(cos(heading), sin(heading)) * speed


def on_the_ground(
    given: Mapping[str, Value], height: Value, pitch: Value, roll: Value, frame: Frame
) -> Initial:
    """Return a start that rolls along its heading in this stance. Set the origin and the wind."""
    level = {name: x for name, x in given.items() if not is_rival(name, "ic/h-agl-ft")}
    start = read_conditions(level | {"ic/h-agl-ft": height}, frame)
    heading = _choose(given, "heading", _angle("psi-true"), 0.0)
    if given.keys() & {*GROUND_SPEEDS, *GROUND_VELOCITY}:
        velocity = _ground_velocity(given, heading)
    else:
        ahead = Vector(cos(heading), sin(heading))
        velocity = ahead * (start.airspeed + ahead.dot(mean_wind(start.altitude, frame)))
    level_start = Initial(start.altitude, 0.0, 0.0, heading, 0.0, 0.0, roll, given_pitch=pitch)
    return replace(level_start, ground_velocity=velocity, height=height)


def _with_ground_velocity(start: Initial, given: Mapping[str, Value], frame: Frame) -> Initial:
    """Return the start with the motion through the air that gives this velocity over the ground."""
    north, east, down = _ground_velocity(given, start.heading) - mean_wind(start.altitude, frame)
    level = length(north, east)
    angles = {n: lambda x, f=f: -tan(f(x)) * level for n, f in _angle("gamma").items()}
    rates: Rules = {
        "ic/roc-fpm": lambda rate: -rate / 60.0,
        "ic/roc-fps": lambda rate: -rate,
        "ic/vd-fps": lambda rate: rate + down,
    }
    air = Vector(north, east, _choose(given, "climb", angles | rates, down))
    start = replace(start, airspeed=length(*air), flight_path=atan2(-air.z, level))
    if is_exactly(frame[BALANCED], 1.0):  # trim, and not an untrimmed start
        return replace(start, heading=atan2(east, north), is_heading_of_path=True)

    # As in JSBSim, α and β follow from the attitude, and a given α or β then rotates the body.
    roll, pitch = (0.0 if angle is None else angle for angle in (start.roll, start.given_pitch))
    euler = Vector(roll, pitch, start.heading)
    if given.keys() & _angle("alpha"):
        euler = pitched_to_alpha(euler, air, start.alpha)
    _, alpha, beta = air_angles(Axes.turned(*euler).resolve(air))
    if given.keys() & _angle("beta"):
        euler = turned_to_angles(euler, air, alpha, beta := start.beta)
    return replace(start, alpha=alpha, beta=beta, given_pitch=euler.y, heading=euler.z)


def _with_airspeed(start: Initial, given: Mapping[str, Value], frame: Frame) -> Initial:
    """Return the start with its airspeed and flight-path angle."""
    altitude, speed = start.altitude, None
    if given.keys() & VELOCITY:
        speed, alpha, beta = air_angles(Vector(*(given.get(name, 0.0) for name in VELOCITY)))
        pitch = 0.0 if start.given_pitch is None else start.given_pitch
        start = replace(start, alpha=alpha, beta=beta, given_pitch=pitch)
    air = ambient_air(altitude, frame)
    speeds: Rules = {
        "ic/vc-kts": lambda v: true_speed(v * FPS_PER_KNOT, air) * where(v < 0.0, -1.0, 1.0),
        "ic/ve-kts": lambda v: v * FPS_PER_KNOT * sqrt(SEA_LEVEL_DENSITY / air.density),
        "ic/vt-kts": lambda v: v * FPS_PER_KNOT,
        "ic/vt-fps": lambda v: v,
        "ic/mach": lambda mach: mach * air.sound_speed,
    }
    speed = _needed(given, "airspeed", speeds, speed)
    climbs = _angle("gamma") | {
        "ic/roc-fpm": lambda rate: asin(rate / 60.0 / speed),
        "ic/roc-fps": lambda rate: asin(rate / speed),
        "ic/vd-fps": lambda rate: asin((mean_wind(altitude, frame).z - rate) / speed),
    }
    start = replace(start, airspeed=speed)
    if (flight_path := _choose(given, "climb", climbs)) is not None:
        # As in JSBSim, a given climb overrides a given pitch.
        return replace(start, flight_path=flight_path, given_pitch=None)
    if start.given_pitch is None:
        return start
    path = path_direction(replace(start.euler, z=0.0), start.alpha, start.beta)
    return replace(start, flight_path=asin(-path.z))


def _geodetic(geocentric: Value, height: Value) -> Value:
    latitude = geocentric
    for _ in range(4):  # each iteration gains two digits
        out, up = meridian_place(latitude, height)
        latitude += geocentric - atan2(up, out)
    return latitude
