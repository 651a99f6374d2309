"""The start that a script's trims and resets go back to, which writes to ``ic/`` change."""

import math

from jaxsim.airframe.motion import TERRAIN
from jaxsim.airframe.wind import WIND
from jaxsim.core.frame import Frame
from jaxsim.dynamics.attitude import path_direction
from jaxsim.dynamics.initial_conditions import (
    CLIMBS,
    CONDITIONS,
    GROUND_SPEEDS,
    GROUND_VELOCITY,
    SPEEDS,
    VELOCITY,
    is_rival,
)
from jaxsim.dynamics.initialize_files import file_conditions
from jaxsim.graph.vectors import NED, Axes, Vector
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.script import ScriptFile
from jaxsim.scripts.host import Host

_OVER_GROUND = (*GROUND_VELOCITY, "ic/vd-fps")
_AIR_ANGLES = ("ic/alpha-", "ic/beta-")
_MOTION = (*SPEEDS, *GROUND_SPEEDS, *_OVER_GROUND, *VELOCITY, *CLIMBS, *_AIR_ANGLES)
_WIND = ("ic/vw-mag-fps", "ic/vw-dir-deg")


class StoredStart:
    """The conditions of a script's ``<initialize>`` file, and the changes made to them."""

    def __init__(self, file: ScriptFile, host: Host) -> None:
        self._host = host
        self.earth_angle = file.initial.values.get("earth_position_angle", 0.0)
        self.load_factor = file.initial.load_factor
        try:
            self.conditions = file_conditions(file.initial, Frame(host.layout), crabs=False)
        except ModelError as error:
            raise ModelError(error.cause, file.initial_source) from None
        self.conditions.setdefault("ic/terrain-elevation-ft", 0.0)

    def write(self, name: str, value: float) -> None:
        """Change one condition. As in JSBSim, the others stay as far as they can."""
        if name == "ic/targetNlf":
            self.load_factor = value
        elif name in _WIND:
            self._set_wind(name, value)
        elif name in CONDITIONS:  # any other is read-only
            self._restate_for(name)
            kept = {n: x for n, x in self.conditions.items() if not is_rival(n, name)}
            self.conditions = kept | {name: value}
        if name == "ic/terrain-elevation-ft":
            self._host.values[TERRAIN] = value

    def _restate_for(self, name: str) -> None:
        """Give the same motion in the terms that a write to this condition changes one of."""
        start = self._host.start_at(self.conditions, frame := self._frame())
        path = path_direction(start.euler, start.alpha, start.beta)
        attitude = dict(
            zip(("ic/phi-rad", "ic/theta-rad", "ic/psi-true-rad"), start.euler, strict=True)
        )
        if name in VELOCITY:
            body = Axes.turned(*start.euler).resolve(path * start.airspeed)
            self._replace_motion(attitude | dict(zip(VELOCITY, body, strict=True)))
        elif name in (*_OVER_GROUND, *GROUND_SPEEDS):
            ground = path * start.airspeed + frame.vector(WIND, NED)
            parts = dict(zip(_OVER_GROUND, ground, strict=True))
            self._replace_motion(attitude | (parts if name in _OVER_GROUND else {}))
        elif name.startswith(_MOTION) or not self.conditions.keys().isdisjoint(CLIMBS):
            speed = {n: x for n, x in self.conditions.items() if n in SPEEDS}
            angles = {"ic/alpha-rad": start.alpha, "ic/beta-rad": start.beta}
            self._replace_motion(attitude | (speed or {"ic/vt-fps": start.airspeed}) | angles)
            if name.startswith(_AIR_ANGLES):  # the aircraft then turns about its flight path
                self.conditions["ic/gamma-rad"] = math.asin(-path.z)

    def _replace_motion(self, motion: dict[str, float]) -> None:
        kept = (n for n in self.conditions if not any(is_rival(n, other) for other in motion))
        self.conditions = {
            n: self.conditions[n] for n in kept if not n.startswith(_MOTION)
        } | motion

    def _set_wind(self, name: str, value: float) -> None:
        north, east = (self.conditions.get(WIND.format(axis), 0.0) for axis in NED[:2])
        speed = value if name == _WIND[0] else math.hypot(north, east)
        direction = math.radians(value) if name == _WIND[1] else math.atan2(east, north)
        self._restate_for(_OVER_GROUND[0])  # the velocity over the ground stays
        self.conditions |= (Vector(math.cos(direction), math.sin(direction)) * speed).named(
            WIND, NED
        )

    def _frame(self) -> Frame:
        return Frame(self._host.layout, self._host.known, in_trim=True)
