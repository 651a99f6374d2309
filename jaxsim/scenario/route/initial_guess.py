"""A first guess at a route: over a flat chart, in feet north and east, at a steady speed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsim.scenario.schema.plan_keys import Zone

_STEP_SECONDS = 0.5
_WIDE = 1.25  # of a zone's radius


class Sketch(NamedTuple):
    times: np.ndarray
    headings: np.ndarray  # in radians, unwrapped
    legs: list[float]  # seconds


def sketch(
    waypoints: Sequence[complex],
    zones: Sequence[Zone],
    speed: float,
    heading: float,
    turn_rate: float,
) -> Sketch:
    """It turns towards each point in order. Places are complex: north + i·east."""
    place, headings, legs = 0j, [heading], []
    for waypoint in waypoints:
        steps = len(headings)
        for aim in _around(place, waypoint, zones, len(zones)):
            for _ in range(
                round((abs(aim - place) / speed + 4 * math.pi / turn_rate) / _STEP_SECONDS)
            ):
                error = np.angle((aim - place) / np.exp(1j * headings[-1]))
                # A point within the turning circle is passed by.
                if abs(aim - place) < max(
                    speed * _STEP_SECONDS, speed / turn_rate * abs(math.sin(error))
                ):
                    break
                headings.append(
                    headings[-1]
                    + np.clip(error / _STEP_SECONDS, -turn_rate, turn_rate) * _STEP_SECONDS
                )
                place += speed * _STEP_SECONDS * np.exp(1j * headings[-1])
        headings.append(headings[-1])
        legs.append((len(headings) - steps) * _STEP_SECONDS)
    return Sketch(np.arange(len(headings)) * _STEP_SECONDS, np.array(headings), legs)


def _around(start: complex, end: complex, zones: Sequence[Zone], depth: int) -> list[complex]:
    """The points to fly through, on the nearer side of each zone that is in the way."""
    for zone in zones if depth and end != start else ():
        centre = complex(zone.north, zone.east)
        seen = (centre - start) / (end - start)  # along the leg, and to its right
        if 0 < seen.real < 1 and abs(seen.imag * (end - start)) < zone.radius:
            side = -1j if seen.imag > 0 else 1j
            beside = centre + side * _WIDE * zone.radius * (end - start) / abs(end - start)
            deeper = min(depth - 1, 3)
            return _around(start, beside, zones, deeper) + _around(beside, end, zones, deeper)
    return [end]
