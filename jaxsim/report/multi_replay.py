"""Saves an episode of several aircraft as one Tacview replay."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import ModelError
from jaxsim.airframe.constants import METRES_PER_FOOT
from jaxsim.core.earth import radii
from jaxsim.envs.multi import MultiEnv, MultiState
from jaxsim.envs.multi.relative_geometry import ANGLES
from jaxsim.parsers.errors import Source
from jaxsim.parsers.writing import writing
from jaxsim.report.files import stamped
from jaxsim.report.tacview import write_acmi

_COLOURS = ("Blue", "Red", "Green", "Orange", "Violet")
_POSE = ("local/north-ft", "local/east-ft", "local/down-ft", *ANGLES)


def save_episode(
    path: str | PathLike[str],
    env: MultiEnv,
    states: MultiState | Sequence[MultiState],
    *,
    origin: tuple[float, float] = (0.0, 0.0),
    overwrite: bool = False,
    **provenance: Any,
) -> None:
    """Save an episode as a Tacview replay that shows its aircraft together.

    Latitude and longitude are computed from the local frame in float64, so close formation is
    smooth. An aircraft disappears after the step in which it leaves the episode.

    Args:
        path: the file to write, whose name ends in ``.acmi``.
        env: the environment.
        states: the episode's states in order: a list, or stacked as ``jax.lax.scan`` returns them.
            Any after a reset are left out.
        origin: the latitude and longitude, in degrees, at which the local frame is shown.
        overwrite: replace the file even if jaxsim didn't write it, or it has changed since.
        **provenance: values to store in the file as JSON, beside jaxsim's version.

    Raises:
        ModelError: if the name has another suffix, or the file can't be written or replaced.
        ValueError: if ``states`` is not one history, or ``origin`` is at or beyond a pole.
    """
    if (path := Path(path)).suffix.lower() != ".acmi":
        raise ModelError("expected a file name that ends in .acmi", Source(path))
    if not abs(origin[0]) < 90:
        raise ValueError(f"origin's latitude is {origin[0]}; it must be between the poles")
    history = _first_episode(states)
    views = [env.view(history, name) for name in env.aircraft]
    north, east, down, *angles = (np.array([p[name] for p in views], float) for name in _POSE)
    # One radius serves every aircraft, so that one that is above another is shown above it.
    meridian, normal = (r - down[:, 0].mean() for r in radii(math.radians(origin[0])))
    latitude = origin[0] + np.degrees(north / meridian)
    longitude = origin[1] + np.degrees(east / (normal * math.cos(math.radians(origin[0]))))
    place = ((longitude + 180) % 360 - 180, latitude, -down * METRES_PER_FOOT)
    poses = np.stack([*place, *np.degrees(angles)], axis=-1)
    times = np.broadcast_to(history.steps * env.step_seconds, north.shape)
    active = np.array([p["local/active"] for p in views])
    was_active = np.concatenate([np.ones_like(active[:, :1]), active[:, :-1]], axis=1)
    labels = [
        {"Name": aircraft.name, "Pilot": name, "Color": _COLOURS[index % len(_COLOURS)]}
        for index, (name, aircraft) in enumerate(env.aircraft.items())
    ]
    with writing(path, overwrite) as partial:
        write_acmi(partial, times, poses, was_active, labels, stamped(provenance))


def _first_episode(states: MultiState | Sequence[MultiState]) -> MultiState:
    if not isinstance(states, MultiState) and states:
        states = jax.tree.map(lambda *values: np.stack(values), *states)
    if not isinstance(states, MultiState) or np.ndim(states.steps) != 1:
        raise ValueError("states must be one episode's history; index a batch to choose one")
    resets = np.flatnonzero(np.diff(states.steps) <= 0)
    end = resets[0] + 1 if resets.size else None
    return jax.tree.map(lambda x: np.asarray(x)[:end], states)
