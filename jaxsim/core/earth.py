"""The WGS84 Earth, in feet: places on it, its gravity, and the shortest path between two."""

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
# In powers of t = e′²·cos²α₀·sin²σ, with σ the arc from the equator: √(1 + t) for the length,
# and 1/(1 + q·(√(1 + t) − 1)) for the longitude.
_Q = (1 - FLATTENING) / (2 - FLATTENING)
_LENGTH_SERIES = (1.0, 1 / 2, -1 / 8, 1 / 16, -5 / 128)
_LONGITUDE_SERIES = (1.0, -_Q / 2, _Q / 8 + _Q**2 / 4, -_Q / 16 - _Q**2 / 8 - _Q**3 / 8)
_atan2, _sqrt = ops.singular(ops.atan2), ops.singular(ops.sqrt)


def radii(latitude: Value) -> tuple[Value, Value]:
    """Of the surface's curvature: northwards, and eastwards."""
    per_squash = 1.0 / (1.0 - ECCENTRICITY_SQUARED * sin(latitude) * sin(latitude))
    east = EQUATORIAL_RADIUS * ops.sqrt(per_squash)
    return east * per_squash * (1 - ECCENTRICITY_SQUARED), east


def meridian_place(latitude: Value, height: Value) -> tuple[Value, Value]:
    """How far a place is from the Earth's axis, and from the equator's plane."""
    _, east = radii(latitude)
    return (east + height) * cos(latitude), (east * (1 - ECCENTRICITY_SQUARED) + height) * sin(
        latitude
    )


def gravitation(latitude: Value, height: Value) -> Vector:
    """North, east and down, without the centrifugal part."""
    out, up = (part / EQUATORIAL_RADIUS for part in meridian_place(latitude, height))
    per_square = 1.0 / (out * out + up * up)
    pull = per_square * ops.sqrt(per_square) * (GRAVITATIONAL_PARAMETER / EQUATORIAL_RADIUS**2)
    bulge = 1.5 * _J2 * per_square
    common = 1.0 + bulge * (1.0 - 5.0 * up * up * per_square)
    inward, southward = pull * out * common, pull * up * (common + 2.0 * bulge)
    s, c = sin(latitude), cos(latitude)
    return Vector(inward * s - southward * c, 0.0, inward * c + southward * s)


def displacement(latitude: Value, north: Value, east: Value, up: Value) -> Vector:
    """North, east and up, from the sea at a latitude to a height at other coordinates.

    ``north`` and ``east`` are the changes in those.
    No two large numbers cancel, so float32 keeps its digits.
    """
    s0, c0, c1 = sin(latitude), cos(latitude), cos(latitude + north)
    rise = 2.0 * cos(latitude + 0.5 * north) * sin(0.5 * north)  # in the latitude's sine
    (_, r0), (_, r1) = radii(latitude), radii(latitude + north)
    a, b = r0 / EQUATORIAL_RADIUS, r1 / EQUATORIAL_RADIUS
    growth = r0 * a * b * b * rise * (2.0 * s0 + rise) / (a + b) * ECCENTRICITY_SQUARED
    axial, radius = (r1 * rise + growth * s0) * ECCENTRICITY_SQUARED, r1 + up
    dip, swing = (2.0 * sin(0.5 * angle) * sin(0.5 * angle) for angle in (north, east))
    return Vector(
        radius * (sin(north) + s0 * c1 * swing) - axial * c0,
        radius * c1 * sin(east),
        growth + up - radius * (dip + c0 * c1 * swing) - axial * s0,
    )


def geodesic(start: tuple[Value, Value], end: tuple[Value, Value]) -> tuple[Value, Value]:
    """The length, and the first azimuth, between two pairs of geodetic latitude and longitude.

    On Bessel's auxiliary sphere the path is a great circle. Newton's method finds by how much its
    longitude exceeds the ellipsoid's: the usual fixed-point iteration fails near the antipode.
    """
    f = FLATTENING
    (s1, c1, size1), (s2, c2, size2) = _reduced(start[0]), _reduced(end[0])
    # Sines of the reduced latitudes' difference and sum, in a form where nothing cancels.
    rise, total = (sin(end[0] + sign * start[0]) * ((1 - f) / (size1 * size2)) for sign in (-1, 1))
    eastward, cos_gap = sin(end[1] - start[1]), cos(end[1] - start[1])
    sin_gap = abs(eastward)

    most, remaining = f * math.pi * c1, _atan2(sin_gap, -cos_gap)
    # Between opposite latitudes near the antipode two paths tie. A nudge picks one.
    nudge = where(in_float32(), 1e-6, 1e-10)
    is_tie = (remaining < most) & (abs(total) < nudge)
    total = where(is_tie, where(s1 < 0.0, -nudge, nudge), total)
    most = at_most(most, remaining * _ratio(most * c1, most * c1 + abs(total)))
    excess = where(cos_gap < 0.0, most, 0.0)
    for step in range(_NEWTON_STEPS + 1):
        sin_turn = at_least(sin_gap * cos(excess) + cos_gap * sin(excess), 0.0)
        cos_turn = cos_gap * cos(excess) - sin_gap * sin(excess)
        bulge = s1 * c2 * sin_turn * sin_turn / (1.0 + abs(cos_turn))
        north, east = where(cos_turn < 0.0, total - bulge, rise + bulge), c2 * sin_turn
        sin_arc, cos_arc = _sqrt(north * north + east * east), s1 * s2 + c1 * c2 * cos_turn
        arc, per_sin_arc = _atan2(sin_arc, cos_arc), _ratio(1.0, sin_arc)
        clairaut, climb = c1 * east * per_sin_arc, c1 * north * per_sin_arc
        tilt = s1 * s1 + climb * climb  # cos² of the azimuth at the equator
        middle = clamp(cos_arc - _ratio(2.0 * s1 * s2, tilt), -1.0, 1.0)
        powers = _integrate_powers(arc, sin_arc, cos_arc, middle, tilt)
        if step < _NEWTON_STEPS:
            lag = f * sum(map(operator.mul, _LONGITUDE_SERIES, powers))
            bend = (c1 * c2 * cos_turn - clairaut * clairaut * cos_arc) * per_sin_arc
            slope = lag * bend + f * clairaut * clairaut
            excess = at_least(excess + (lag * clairaut - excess) / (1.0 - slope), 0.0)

    length = POLAR_RADIUS * sum(map(operator.mul, _LENGTH_SERIES, powers))
    azimuth = _atan2(east, north) * where(eastward < 0.0, -1.0, 1.0)
    # From a place to itself, JSBSim heads for the equator.
    return length, where(equal(sin_arc, 0.0), where(s1 < 0.0, 0.0, math.pi), azimuth)


def _integrate_powers(
    arc: Value, sin_arc: Value, cos_arc: Value, middle: Value, tilt: Value
) -> list[Value]:
    """∫tⁿ dσ along the arc, for n up to 4. ``middle`` is cos 2σ halfway."""
    k = tilt * (ECCENTRICITY_SQUARED / (1 - ECCENTRICITY_SQUARED))
    # The integrals of cos 2σ, cos 4σ and cos 6σ.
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
    """The reduced latitude's sine and cosine, and what they were divided by."""
    up, out = (1 - FLATTENING) * sin(latitude), cos(latitude)
    size = _sqrt(up * up + out * out)
    return up / size, out / size, size


def _ratio(x: Value, y: Value) -> Value:
    return where(equal(y, 0.0), 0.0, ops.divide(x, y))
