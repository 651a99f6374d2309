"""The conversion of an ``<initialize>`` file to initial conditions.

JSBSim applies the file's values one at a time, and each can change those before it.
"""

import math
from collections.abc import Mapping

from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.airframe.motion import ORIGIN_LATITUDE, ORIGIN_LONGITUDE
from jaxsim.airframe.wind import WIND
from jaxsim.core import earth
from jaxsim.core.frame import Frame
from jaxsim.dynamics.attitude import air_angles, pitched_to_alpha, turned_to_angles
from jaxsim.dynamics.initial_conditions import RATES, read_conditions
from jaxsim.graph.vectors import Axes, Vector
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.initial import InitializeFile

_PLACE = {
    "altitude": "ic/h-agl-ft",
    "altitudeAGL": "ic/h-agl-ft",
    "altitudeMSL": "ic/h-sl-ft",
    "elevation": "ic/terrain-elevation-ft",
    "latitude": "ic/lat-gc-rad",
    "geodetic latitude": "ic/lat-geod-rad",
    "longitude": "ic/long-gc-rad",
}
_AIRSPEEDS = {"vc": "ic/vc-kts", "vt": "ic/vt-kts", "mach": "ic/mach"}  # in JSBSim's order
_EULER = ("ic/phi-rad", "ic/theta-rad", "ic/psi-true-rad")
_SPIN = Vector(z=earth.ROTATION_RATE)


def file_conditions(file: InitializeFile, frame: Frame, crabs: bool) -> dict[str, float]:
    """Return the file's start as a consistent set of conditions, whose order doesn't matter.

    If ``crabs`` is true, the nose turns into the wind. Otherwise a crosswind causes sideslip.
    """
    found, values = _place(file), file.values
    airspeeds = {name: values[tag] for tag, name in _AIRSPEEDS.items() if tag in values}
    if "vc" in values:
        airspeeds["ic/vc-kts"] = abs(values["vc"])
    if file.vectors:
        euler, velocity, rates = _version_2_motion(file, found, frame)
        # Zero rates in another frame leave only that frame's own rotation, which trim neglects.
        if "attitude_rate" in file.vectors and (
            any(file.vectors["attitude_rate"].parts) or not crabs
        ):
            found |= dict(zip(RATES, rates, strict=True))
    else:
        speeds = [read_conditions(found | {n: x}, frame).airspeed for n, x in airspeeds.items()]
        euler, velocity = _version_1_motion(values, speeds)

    # The wind is applied last, and leaves the velocity over the ground unchanged.
    wind = _wind(values, euler.z)
    if any(wind):
        found |= {WIND.format("north"): wind.x, WIND.format("east"): wind.y}
        if crabs and any(velocity) and any(velocity - wind):
            euler = turned_to_angles(euler, velocity - wind, *_air_data(euler, velocity)[1:])
    if any(map(math.isnan, euler)):
        raise ModelError("no flight has this speed, climb and attitude together")

    speed, alpha, beta = _air_data(euler, velocity - wind)
    if any(wind) and not any(velocity):  # parked, or about to be dropped
        found["ic/vg-fps"] = 0.0
    elif airspeeds and not any(wind) and "vground" not in values:
        name, value = airspeeds.popitem()
        found[name] = abs(value)
    else:
        found["ic/vt-fps"] = speed
    found |= dict(zip(_EULER, euler, strict=True))
    if "ic/vg-fps" not in found:
        found |= {"ic/alpha-deg": math.degrees(alpha), "ic/beta-deg": math.degrees(beta)}
    # Files often list zeros, which are dropped because any given bank would ask trim for a turn.
    optional = (_EULER[0], "ic/beta-deg", *RATES)
    return {name: float(x) for name, x in found.items() if abs(x) > 1e-12 or name not in optional}


def _place(file: InitializeFile) -> dict[str, float]:
    """Return the conditions that give the position and the terrain."""
    found = {name: file.values[tag] for tag, name in _PLACE.items() if tag in file.values}
    if "position" in file.vectors:
        kind, parts = file.vectors["position"]
        x, y, z = _earth_axes(file).resolve(Vector(*parts)) if kind == "ECI" else parts
        latitude = math.atan2(z, math.hypot(x, y))
        sea_level = earth.POLAR_RADIUS / math.sqrt(
            1 - earth.ECCENTRICITY_SQUARED * math.cos(latitude) ** 2
        )
        found["ic/h-sl-ft"] = math.hypot(x, y, z) - sea_level
        found |= {"ic/lat-gc-rad": latitude, "ic/long-gc-rad": math.atan2(y, x)}
    elif "radius" in file.values:
        # JSBSim applies the radius at the equator, and keeps that altitude at any latitude.
        found["ic/h-sl-ft"] = file.values["radius"] - earth.EQUATORIAL_RADIUS
    elif "ic/h-agl-ft" not in found:
        found.setdefault("ic/h-sl-ft", 0.0)
    return found


def _version_1_motion(values: Mapping[str, float], speeds: list[float]) -> tuple[Vector, Vector]:
    """Return the Euler angles, and the velocity over the ground in north, east and down."""
    euler = Vector(*(values.get(tag, 0.0) for tag in ("phi", "theta", "psi")))
    if abs(euler.y) > math.pi / 2:
        euler = _euler_angles(Axes.turned(*euler))
    body = Axes.turned(*euler)
    velocity = body.compose(Vector(*(values.get(f"{axis}body", 0.0) for axis in "uvw")))
    velocity = Vector(*map(values.get, ("vnorth", "veast", "vdown"), velocity))
    for speed in speeds:
        velocity = velocity * (speed / math.hypot(*velocity)) if any(velocity) else body.x * speed
    speed, alpha, _ = _air_data(euler, velocity)

    climbs = [speed * math.sin(math.radians(values["gamma"]))] if "gamma" in values else []
    climbs += [values["roc"]] if "roc" in values and (speed or not values["roc"]) else []
    for climb in climbs:
        if abs(climb) > speed:
            raise ModelError("no flight has this speed and climb together")
        course = math.atan2(velocity.y, velocity.x) if velocity.x or velocity.y else euler.z
        velocity = _level(course) * math.sqrt(speed * speed - climb * climb) - Vector(z=climb)
        euler = _pitched(euler, velocity, alpha)
    if "vground" in values:
        velocity = _level(euler.z) * (values["vground"] * FPS_PER_KNOT)
        _, alpha, _ = _air_data(euler, velocity)
    if "alpha" in values:
        euler = _pitched(euler, velocity, alpha := math.radians(values["alpha"]))
    if "beta" in values and any(velocity):
        euler = turned_to_angles(euler, velocity, alpha, math.radians(values["beta"]))
    elif "beta" in values:
        euler = Vector(euler.x)  # at rest, JSBSim resets the pitch and the heading
    return euler, velocity


def _pitched(euler: Vector, velocity: Vector, alpha: float) -> Vector:
    if not any(velocity):
        return Vector(euler.x, 0.0, euler.z)  # at rest, JSBSim resets the pitch
    return pitched_to_alpha(euler, velocity, alpha)


def _wind(values: Mapping[str, float], heading: float) -> Vector:
    """Return the wind in north, east and down. As in JSBSim, it blows towards ``winddir``."""
    wind = Vector(values.get("vwind", 0.0))
    if "winddir" in values:
        wind = _level(math.radians(values["winddir"])) * abs(wind.x)
    if "hwind" in values or "xwind" in values:
        axes = Axes.turned(0.0, 0.0, heading)
        tail, cross, _ = axes.resolve(wind)
        wind = axes.compose(Vector(-values.get("hwind", -tail), values.get("xwind", cross)))
    return wind * FPS_PER_KNOT


def _version_2_motion(
    file: InitializeFile, place: Mapping[str, float], frame: Frame
) -> tuple[Vector, Vector, Vector]:
    """Return the Euler angles, the velocity in north, east and down, and the body's rates."""

    def given(tag: str) -> tuple[str, Vector]:
        kind, parts = file.vectors.get(tag, ("LOCAL", (0.0, 0.0, 0.0)))
        return kind, Vector(*parts)

    altitude = read_conditions({**place, "ic/vt-fps": 0.0}, frame).altitude
    latitude, longitude = frame[ORIGIN_LATITUDE], frame[ORIGIN_LONGITUDE]
    out, up = earth.meridian_place(latitude, altitude / earth.radial_stretch(latitude))
    # These are the north, east and down axes, as seen from each of the Earth-centred frames.
    local = {"ECEF": Axes.turned(0.0, -math.pi / 2 - latitude, longitude)}
    local["ECI"] = _earth_axes(file).carry(local["ECEF"])

    kind, euler = given("orientation")
    if kind in local:
        euler = _euler_angles(Axes(*map(local[kind].resolve, Axes.turned(*euler))))
    body = Axes.turned(*euler)

    kind, velocity = given("velocity")
    if kind == "ECI":
        velocity -= local["ECI"].y * (out * earth.ROTATION_RATE)
    if kind in local:  # JSBSim resolves even an ECI velocity as if it were in ECEF axes
        velocity = local["ECEF"].resolve(velocity)
    elif kind == "BODY":
        velocity = body.compose(velocity)

    kind, rates = given("attitude_rate")
    if kind in local:
        rates = local[kind].resolve(rates - _SPIN if kind == "ECI" else rates)
    elif kind == "LOCAL":  # add the rotation of the local axes as they move over a sphere
        rates += Vector(velocity.y, -velocity.x, -velocity.y * up / out) * (1 / math.hypot(out, up))
    return euler, velocity, rates if kind == "BODY" else body.resolve(rates)


def _earth_axes(file: InitializeFile) -> Axes:
    """Return the Earth-fixed axes in the inertial frame."""
    return Axes.turned(0.0, 0.0, file.values["earth_position_angle"])


def _euler_angles(body: Axes) -> Vector:
    """Return the Euler angles. The roll suits the heading even if the nose is vertical."""
    _, pitch, heading = body.euler
    right = _level(heading + math.pi / 2)
    return Vector(math.atan2(-body.z.dot(right), body.y.dot(right)), pitch, heading)


def _air_data(euler: Vector, velocity: Vector) -> tuple[float, float, float]:
    return air_angles(Axes.turned(*euler).resolve(velocity)) if any(velocity) else (0.0, 0.0, 0.0)


def _level(bearing: float) -> Vector:
    return Vector(math.cos(bearing), math.sin(bearing))
