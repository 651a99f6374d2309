"""An initial guess at a route, flown at constant speed over a flat Earth, in feet."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsim.scenario.schema.plan_keys import Zone

_STEP_SECONDS = 0.5
_DETOUR_RADII = 1.25  # the distance of a detour from a zone's centre, in radii


class RouteGuess(NamedTuple):
    times: np.ndarray
    headings: np.ndarray  # in radians, unwrapped
    legs: list[float]  # the duration of each leg, in seconds


def guess_route(
    waypoints: Sequence[complex],
    zones: Sequence[Zone],
    speed: float,
    heading: float,
    turn_rate: float,
) -> RouteGuess:
    """Steer towards each waypoint in order. Positions are complex numbers: north + i·east."""
    position, headings, legs = 0j, [heading], []
    for waypoint, after in zip(waypoints, [*waypoints[1:], None], strict=True):
        steps, course = len(headings), np.exp(1j * np.angle(waypoint - position))
        # A leg bows towards the first heading, and outwards for half of the turn at its end.
        next_turn = 0.0 if after is None else np.angle((after - waypoint) / course)
        turns = np.array([np.angle(np.exp(1j * headings[-1]) / course), -next_turn / 2])
        bows = np.sign(turns) * (1 - np.cos(turns)) * speed / turn_rate
        for target in _detour(position, waypoint, zones, len(zones), bows.tolist()):
            for _ in range(
                round((abs(target - position) / speed + 4 * math.pi / turn_rate) / _STEP_SECONDS)
            ):
                error = np.angle((target - position) / np.exp(1j * headings[-1]))
                # A target inside the turning circle can't be reached, so move on to the next.
                if abs(target - position) < max(
                    speed * _STEP_SECONDS, speed / turn_rate * abs(math.sin(error))
                ):
                    break
                headings.append(
                    headings[-1]
                    + np.clip(error / _STEP_SECONDS, -turn_rate, turn_rate) * _STEP_SECONDS
                )
                position += speed * _STEP_SECONDS * np.exp(1j * headings[-1])
        headings.append(headings[-1])
        legs.append((len(headings) - steps) * _STEP_SECONDS)
    return RouteGuess(np.arange(len(headings)) * _STEP_SECONDS, np.array(headings), legs)


def _detour(
    start: complex, end: complex, zones: Sequence[Zone], depth: int, bows: Sequence[float] = (0, 0)
) -> list[complex]:
    """Return the points to fly through, passing each zone in the way on its nearer side.

    ``bows`` are how far right of the straight line the path is, near its start and near its end.
    """
    for zone in zones if depth and end != start else ():
        centre = complex(zone.north, zone.east)
        relative = (centre - start) / (end - start)  # real: along the leg; imag: to its right
        if 0 < relative.real < 1 and abs(relative.imag * (end - start)) < zone.radius:
            bow = np.interp(relative.real, (0, 1), bows)
            side = -1j if relative.imag * abs(end - start) > bow else 1j
            beside = centre + side * _DETOUR_RADII * zone.radius * (end - start) / abs(end - start)
            deeper = min(depth - 1, 3)
            return _detour(start, beside, zones, deeper) + _detour(beside, end, zones, deeper)
    return [end]
