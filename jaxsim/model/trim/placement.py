"""Decides whether a flight starts on the ground. The decision can't depend on a traced value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxsim.airframe.motion import TERRAIN
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.frame import Frame
from jaxsim.dynamics.initial_conditions import GROUND_SPEEDS, GROUND_VELOCITY, SPEEDS, VELOCITY
from jaxsim.ground.resting import contact_arms
from jaxsim.model.aircraft_model import AircraftModel

_MAX_PARKED_HEIGHT = 50.0  # ft; files give a rough height, and leave the rest to trim
_MOTIONS = (*SPEEDS, *VELOCITY, *GROUND_SPEEDS, *GROUND_VELOCITY, "ic/vd-fps")
_HEIGHTS = ("ic/h-agl-ft", "ic/h-sl-ft")
_THROUGH_THE_AIR = ("ic/alpha-", "ic/beta-", "ic/gamma-", "ic/roc-")


def is_on_ground(model: AircraftModel, conditions: Mapping[str, Any]) -> bool:
    """Return whether the aircraft is at rest near the ground, or so low that a contact touches."""
    if not model.may_use_ground or not model.airframe.equipment.contacts:
        return False
    height = _height(conditions)
    if _is_at_rest(conditions):
        return height is None or bool(np.all((height >= 0) & (height <= _MAX_PARKED_HEIGHT)))
    return height is not None and bool(np.all((height >= 0) & (height <= model.cached(_depth))))


def ground_conditions(conditions: Mapping[str, Any]) -> dict[str, Any]:
    """Return the conditions with their defaults on the ground. At rest, the wind blows past."""
    found = dict(conditions)
    if _is_at_rest(conditions):
        dropped = (*_MOTIONS, *_THROUGH_THE_AIR)
        found = {name: x for name, x in found.items() if not name.startswith(dropped)}
        found["ic/vg-fps"] = 0.0
    return found if found.keys() & _HEIGHTS else found | {_HEIGHTS[0]: 0.0}


def _is_at_rest(conditions: Mapping[str, Any]) -> bool:
    speeds = [conditions[name] for name in _MOTIONS if name in conditions]
    return not is_traced(speeds) and not any(np.any(np.asarray(speed) != 0) for speed in speeds)


def _height(conditions: Mapping[str, Any]) -> Any:
    """Return the height above the terrain, or None if it is traced or not given."""
    height, terrain = conditions.get(_HEIGHTS[0]), 0.0
    if height is None:
        height = conditions.get(_HEIGHTS[1])
        terrain = conditions.get("ic/terrain-elevation-ft", conditions.get(TERRAIN, 0.0))
    if height is None or is_traced((height, terrain)):
        return None
    return np.asarray(height) - np.asarray(terrain)


def _depth(model: AircraftModel) -> float:
    """Return how far the lowest contact is below the CG, with the aircraft level."""
    arms, _ = contact_arms(model.airframe, Frame(model.layout, in_trim=True))
    return float(arms[:, 2].max())
