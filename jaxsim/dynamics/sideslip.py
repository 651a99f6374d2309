"""Detection of inputs and properties that need sideslip, which the point mass doesn't model.

A rudder rolls an aircraft mostly through the sideslip that it causes. Without sideslip, only the
rudder's own small rolling moment is left, which has the opposite sign.
"""

import re
from collections.abc import Iterable, Iterator, KeysView, Mapping
from contextlib import contextmanager
from functools import cached_property

from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import slot_name
from jaxsim.graph.nodes import Input, Node, Value
from jaxsim.graph.program import ancestors
from jaxsim.parsers.names import unindexed

RUDDER = tuple(f"fcs/rudder-pos-{unit}" for unit in ("rad", "deg", "norm"))
_YAWING = {
    *(*RUDDER, "fcs/rudder-cmd-norm", "fcs/yaw-trim-cmd-norm"),
    *("moments/n-extra-lbsft", "forces/fby-extra-lbs"),
}
_USUAL_SURFACE = re.compile(r"fcs/(elevator|\w+-aileron|rudder)-pos-")
_SURFACE = re.compile(r"elev(ator|on)|aileron|flaperon|rudder|stabil|canard", re.IGNORECASE)
_POSITION = re.compile(r"pos|deflection|[-_](rad|deg|norm)$", re.IGNORECASE)
_AILERON = re.compile(r"fcs/\w+-aileron-pos-")
_OTHER_CONTROLS = re.compile(r"(elevator|aileron|flap|speedbrake|spoiler|throttle)\S*-pos")
# A command is not a memory slot, a failure flag, or an airframe property that may schedule a gain.
_COMMAND = re.compile(r"(?!(atmosphere|gear|inertia|position|propulsion|simulation)/|.*/malf)\S+")
_SLIPPING = re.compile(
    r"(aero|ic)/(mag-)?beta|ic/v-fps|velocities/v-aero-fps|accelerations/(Ny|[an]-pilot-y)"
)
_LATERAL = re.compile(
    rf"{_SLIPPING.pattern}|attitude/(phi|psi|roll|heading)|flight-path/psi"
    r"|velocities/([prv]i?-|phidot|psidot)(?!down)|accelerations/[prv]i?dot"
    r"|position/(lat|long|from-start-neu-[ne]|distance)"
)


def is_about_sideslip(name: str) -> bool:
    """Return whether the point mass holds this property at zero, or can't compute it."""
    return bool(_SLIPPING.match(name))


def uneven_engine_setting(names: Iterable[str], engines: int) -> str | None:
    """Return a setting that only some engines are given, which would yaw the aircraft, or None."""
    own = [n for n in names if re.match(r"propulsion/engine|fcs/(throttle|mixture|feather)", n)]
    kinds = [unindexed(name) for name in own]
    return next((n for n in own if kinds.count(unindexed(n)) < engines), None)


class Wiring:
    """The dependency graph of the controls' outputs, over any number of frames.

    ``written`` is one frame of the controls alone, with an ``Input`` for each value that they read.
    """

    def __init__(self, written: Mapping[str, Value]) -> None:
        self.written = written
        # An aircraft may give its rudder a non-standard property name.
        own = (name for name in written if re.search(r"rudder[\w-]*-(rad|deg)$", name))
        self.to_rudder = self.sources({*RUDDER, *own})

    def sources(self, names: Iterable[str]) -> KeysView[str]:
        """Return these names and every name that they depend on, with the fewest frames first."""
        found, seen = dict.fromkeys(names), dict[int, Node]()
        pending = list(found)
        while pending:
            nodes = ancestors([self.written.get(name) for name in pending], seen)
            pending = sorted({n.name for n in nodes if isinstance(n, Input)} - found.keys())
            found |= dict.fromkeys(pending)
        return found.keys()

    def lateral_source(self, names: Iterable[str]) -> str | None:
        """Return a lateral-directional signal that any of these names depends on, or None."""
        return min(filter(_LATERAL.match, self.sources(names)), default=None)

    def unusual_surface(self, aerodynamic_inputs: Iterable[str]) -> str | None:
        """Return a surface that the controls move, if none has one of JSBSim's own names.

        A point mass must hold the rudder still, and can't tell which of such surfaces that is.
        """
        moved = self.written.keys() & aerodynamic_inputs
        is_usual = any(map(_USUAL_SURFACE.search, moved))
        # The aerodynamics may also read factors, which would make poor examples.
        likely = [name for name in moved if _SURFACE.search(name)]
        likely = [name for name in likely if _POSITION.search(name)] or likely
        return None if is_usual else min(likely or moved, default=None)

    def roll_feedback(self, rolling_inputs: Iterable[str]) -> str | None:
        """Return a lateral-directional signal that moves the roll control, or None.

        That control is the ailerons, or whatever else the rolling moment reads as a position.
        """
        ailerons = [name for name in self.written if _AILERON.search(name)]
        others = (n for n in rolling_inputs if n in self.written and _POSITION.search(n))
        return self.lateral_source([*ailerons, *others])

    @cached_property
    def yaw_inputs(self) -> set[str]:
        """The properties whose only effect is to yaw the aircraft."""
        others = self.sources(filter(_OTHER_CONTROLS.search, self.written))
        own = self.to_rudder - others - self.written.keys()
        return _YAWING | {name for name in own if _COMMAND.fullmatch(name)}


def declare_trimmed_rudder(layout: Layout) -> None:
    for name in RUDDER:
        layout.declare_memory(name, ["trimmed"])


@contextmanager
def rudder_as_trimmed(frame: Frame) -> Iterator[None]:
    """Hold the rudder at its trimmed position within the block, whatever the controls command."""
    moved = {name: frame.values[name] for name in RUDDER if name in frame.values}
    if frame.in_trim:
        frame.update({slot_name(name, "trimmed"): frame[name] for name in RUDDER})
    frame.values |= {name: frame[slot_name(name, "trimmed")] for name in RUDDER}
    yield
    for name in RUDDER:
        del frame.values[name]
    frame.values |= moved
