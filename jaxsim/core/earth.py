"""The WGS84 Earth: positions, gravitation and geodesics, in feet and radians."""

import math
import operator

from jaxsim.graph import ops
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, clamp, cos, equal, in_float32, sin, where
from jaxsim.graph.vectors import Vector

EQUATORIAL_RADIUS, POLAR_RADIUS = 20925646.32546, 20855486.5951
FLATTENING = 1 - POLAR_RADIUS / EQUATORIAL_RADIUS
ECCENTRICITY_SQUARED = FLATTENING * (2 - FLATTENING)
MEAN_RADIUS = (2 * EQUATORIAL_RADIUS + POLAR_RADIUS) / 3
GRAVITATIONAL_PARAMETER, ROTATION_RATE = 1.40764417572e16, 7.292115e-5
_J2 = 1.08262982e-3

_NEWTON_STEPS = 7
# A geodesic's integrands are series in t = e′²·cos²α₀·sin²σ, where σ is the arc from the equator.
# They expand √(1 + t) for the length, and 1/(1 + q·(√(1 + t) − 1)) for the longitude.
_Q = (1 - FLATTENING) / (2 - FLATTENING)
_LENGTH_SERIES = (1.0, 1 / 2, -1 / 8, 1 / 16, -5 / 128)
_LONGITUDE_SERIES = (1.0, -_Q / 2, _Q / 8 + _Q**2 / 4, -_Q / 16 - _Q**2 / 8 - _Q**3 / 8)
_atan2, _sqrt = ops.singular(ops.atan2), ops.singular(ops.sqrt)


def radii(latitude: Value) -> tuple[Value, Value]:
    """Return the meridional (north) and prime-vertical (east) radii of curvature."""
    per_w_squared = 1.0 / (1.0 - ECCENTRICITY_SQUARED * sin(latitude) * sin(latitude))
    east = EQUATORIAL_RADIUS * ops.sqrt(per_w_squared)
    return east * per_w_squared * (1 - ECCENTRICITY_SQUARED), east


def meridian_place(latitude: Value, height: Value) -> tuple[Value, Value]:
    """Return a point's distances from the Earth's axis and from the equatorial plane."""
    _, east = radii(latitude)
    return (east + height) * cos(latitude), (east * (1 - ECCENTRICITY_SQUARED) + height) * sin(
        latitude
    )


def geodetic_place(out: Value, up: Value) -> tuple[Value, Value]:
    """Invert ``meridian_place`` by Bowring's method: return the latitude and the height."""
    a, b, e2 = EQUATORIAL_RADIUS, POLAR_RADIUS, ECCENTRICITY_SQUARED
    latitude = ops.atan2(up, out * (1 - e2))
    for _ in range(2):
        s, c, _ = _reduced(latitude)
        latitude = ops.atan2(up + s * s * s * (e2 * a * a / b), out - c * c * c * (e2 * a))
    return latitude, out * cos(latitude) + up * sin(latitude) - a * a / radii(latitude)[1]


def radial_stretch(latitude: Value) -> Value:
    """Return the ratio of JSBSim's altitude, which is along the radius, to geodetic height."""
    flattened = sin(latitude) * ECCENTRICITY_SQUARED
    tilt = flattened * cos(latitude)
    return 1.0 + tilt * tilt * (0.5 + flattened * sin(latitude))


def gravitation(latitude: Value, height: Value, is_oblate: Value = True) -> Vector:
    """Return the J2 gravitation (north, east, down), without the centrifugal acceleration."""
    out, up = (part / EQUATORIAL_RADIUS for part in meridian_place(latitude, height))
    per_square = 1.0 / (out * out + up * up)
    central = per_square * ops.sqrt(per_square) * (GRAVITATIONAL_PARAMETER / EQUATORIAL_RADIUS**2)
    oblateness = where(is_oblate, 1.5 * _J2, 0.0) * per_square
    common = 1.0 + oblateness * (1.0 - 5.0 * up * up * per_square)
    inward, southward = central * out * common, central * up * (common + 2.0 * oblateness)
    s, c = sin(latitude), cos(latitude)
    return Vector(inward * s - southward * c, 0.0, inward * c + southward * s)


def displacement(latitude: Value, north: Value, east: Value, up: Value) -> Vector:
    """Return the vector (north, east, up) from sea level at ``latitude`` to another point.

    ``north`` and ``east`` are the changes in latitude and longitude, and ``up`` is the point's
    height. The formula subtracts no two large numbers, so it keeps its precision in float32.
    """
    s0, c0, c1 = sin(latitude), cos(latitude), cos(latitude + north)
    rise = 2.0 * cos(latitude + 0.5 * north) * sin(0.5 * north)  # the change in sin(latitude)
    (_, r0), (_, r1) = radii(latitude), radii(latitude + north)
    a, b = r0 / EQUATORIAL_RADIUS, r1 / EQUATORIAL_RADIUS
    growth = r0 * a * b * b * rise * (2.0 * s0 + rise) / (a + b) * ECCENTRICITY_SQUARED
    axial, radius = (r1 * rise + growth * s0) * ECCENTRICITY_SQUARED, r1 + up
    versine_north, versine_east = (
        2.0 * sin(0.5 * angle) * sin(0.5 * angle) for angle in (north, east)
    )
    return Vector(
        radius * (sin(north) + s0 * c1 * versine_east) - axial * c0,
        radius * c1 * sin(east),
        growth + up - radius * (versine_north + c0 * c1 * versine_east) - axial * s0,
    )


def geodesic(start: tuple[Value, Value], end: tuple[Value, Value]) -> tuple[Value, Value]:
    """Return the distance and initial azimuth between two (geodetic latitude, longitude) pairs.

    On Bessel's auxiliary sphere the path is a great circle. Newton's method finds by how much its
    longitude exceeds the ellipsoid's: the usual fixed-point iteration fails near the antipode.
    """
    f = FLATTENING
    (s1, c1, norm1), (s2, c2, norm2) = _reduced(start[0]), _reduced(end[0])
    # This form of the sines of the reduced latitudes' difference and sum avoids cancellation.
    sin_diff, sin_sum = (
        sin(end[0] + sign * start[0]) * ((1 - f) / (norm1 * norm2)) for sign in (-1, 1)
    )
    eastward, cos_gap = sin(end[1] - start[1]), cos(end[1] - start[1])
    sin_gap = abs(eastward)

    max_excess, remaining = f * math.pi * c1, _atan2(sin_gap, -cos_gap)
    # Between opposite latitudes near the antipode two paths tie. A perturbation picks one.
    perturbation = where(in_float32(), 1e-6, 1e-10)
    is_tie = (remaining < max_excess) & (abs(sin_sum) < perturbation)
    sin_sum = where(is_tie, where(s1 < 0.0, -perturbation, perturbation), sin_sum)
    max_excess = at_most(
        max_excess, remaining * _ratio(max_excess * c1, max_excess * c1 + abs(sin_sum))
    )
    excess = where(cos_gap < 0.0, max_excess, 0.0)
    for step in range(_NEWTON_STEPS + 1):
        sin_omega = at_least(sin_gap * cos(excess) + cos_gap * sin(excess), 0.0)
        cos_omega = cos_gap * cos(excess) - sin_gap * sin(excess)
        bulge = s1 * c2 * sin_omega * sin_omega / (1.0 + abs(cos_omega))
        north, east = where(cos_omega < 0.0, sin_sum - bulge, sin_diff + bulge), c2 * sin_omega
        sin_arc, cos_arc = _sqrt(north * north + east * east), s1 * s2 + c1 * c2 * cos_omega
        arc, per_sin_arc = _atan2(sin_arc, cos_arc), _ratio(1.0, sin_arc)
        clairaut, climb = c1 * east * per_sin_arc, c1 * north * per_sin_arc
        tilt = s1 * s1 + climb * climb  # cos² of the azimuth at the equator
        middle = clamp(cos_arc - _ratio(2.0 * s1 * s2, tilt), -1.0, 1.0)
        powers = _integrate_powers(arc, sin_arc, cos_arc, middle, tilt)
        if step < _NEWTON_STEPS:
            lag = f * sum(map(operator.mul, _LONGITUDE_SERIES, powers))
            bend = (c1 * c2 * cos_omega - clairaut * clairaut * cos_arc) * per_sin_arc
            derivative = lag * bend + f * clairaut * clairaut
            excess = at_least(excess + (lag * clairaut - excess) / (1.0 - derivative), 0.0)

    length = POLAR_RADIUS * sum(map(operator.mul, _LENGTH_SERIES, powers))
    azimuth = _atan2(east, north) * where(eastward < 0.0, -1.0, 1.0)
    # If the two points coincide, JSBSim's azimuth points to the equator.
    return length, where(equal(sin_arc, 0.0), where(s1 < 0.0, 0.0, math.pi), azimuth)


def _integrate_powers(
    arc: Value, sin_arc: Value, cos_arc: Value, middle: Value, tilt: Value
) -> list[Value]:
    """Return ∫tⁿ dσ along the arc, for n from 0 to 4. ``middle`` is cos 2σ at its midpoint."""
    k = tilt * (ECCENTRICITY_SQUARED / (1 - ECCENTRICITY_SQUARED))
    # These are the integrals of cos 2σ, cos 4σ and cos 6σ.
    two = sin_arc * middle
    four = sin_arc * cos_arc * (2.0 * middle * middle - 1.0)
    six = two * (1.0 - 4 / 3 * sin_arc * sin_arc) * (4.0 * middle * middle - 3.0)
    return [
        arc,
        k * (arc - two) / 2,
        k * k * (3.0 * arc - 4.0 * two + four) / 8,
        k * k * k * (10.0 * arc - 15.0 * two + 6.0 * four - six) / 32,
        k * k * k * k * (35.0 * arc - 56.0 * two + 28.0 * four - 8.0 * six) / 128,
    ]


def _reduced(latitude: Value) -> tuple[Value, Value, Value]:
    """Return the reduced latitude's sine and cosine, and the norm that they were divided by."""
    up, out = (1 - FLATTENING) * sin(latitude), cos(latitude)
    norm = _sqrt(up * up + out * out)
    return up / norm, out / norm, norm


def _ratio(x: Value, y: Value) -> Value:
    return where(equal(y, 0.0), 0.0, ops.divide(x, y))
