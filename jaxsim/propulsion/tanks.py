"""Fuel tanks: which ones an engine draws from, and how their contents change."""

from collections.abc import Sequence
from functools import partial
from itertools import permutations

from jaxsim.airframe.mass import LOCAL_INERTIA, tank_contents, tank_inertia
from jaxsim.controls.built_ins import set_flag
from jaxsim.controls.functions import evaluate
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import MOVE_ERROR, Memory
from jaxsim.core.slots import slot_name
from jaxsim.graph.lookup import choose
from jaxsim.graph.nodes import Value, is_constant, is_exactly
from jaxsim.graph.ops import (
    accumulate,
    at_least,
    at_most,
    clamp,
    indicator,
    negate,
    nonzero,
    times,
    where,
)
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.names import tank_name
from jaxsim.parsers.tanks import Tank

FREEZE, _REFUEL, _DUMP = "propulsion/fuel_freeze", "propulsion/refuel", "propulsion/fuel_dump"
_FULL = 0.9999  # refuelling stops at this fraction of the capacity
_PRIMING_FRAMES = 3
_WAS_FILLED = "was-filled"  # something has written the tank's contents since the start


class Fuel:
    """The flows into and out of the tanks during one frame."""

    def __init__(self, airframe: Airframe, frame: Frame) -> None:
        self.airframe, self.tanks, self.frame = airframe, airframe.equipment.tanks, frame
        self._flows: list[Value] = [0.0] * len(self.tanks)  # lb/s, out of each tank
        self.seconds = where(nonzero(frame[FREEZE]), 0.0, frame.elapsed)  # for which engines burn
        for index in range(len(self.tanks)) if frame.in_trim else ():
            self._prime(index)

    def supply(self, feeds: Sequence[int], oxidiser: bool, in_turn: bool) -> dict[int, Value]:
        """Return whether each fuel feed is in use, or each oxidiser feed if ``oxidiser``.

        Of the tanks that aren't empty, those with the lowest priority number are in use. As in
        JSBSim, that number must be from 1 to the number of tanks. If the engines draw
        ``in_turn``, what earlier ones drew in this frame is gone: that matters only to a rocket.
        """
        priorities = {
            feed: self.frame[f"{tank_name(feed)}/priority"]
            for feed in feeds
            if self.tanks[feed].holds_oxidiser == oxidiser
        }
        is_usable = {
            feed: (self._left(feed, in_turn) > self._unusable(feed))
            & (priority >= 1.0)
            & (priority <= float(len(self.tanks)))
            for feed, priority in priorities.items()
        }
        in_use = dict(is_usable)
        for feed, other in permutations(priorities, 2):
            in_use[feed] &= negate((priorities[other] < priorities[feed]) & is_usable[other])
        return in_use

    def may_return(self, feeds: Sequence[int]) -> bool:
        """Return whether anything in this flight could bring fuel back to feeds that ran dry."""
        frame, names = self.frame, [tank_name(feed) for feed in feeds]
        inflows = [_REFUEL, *(f"{name}/external-flow-rate-pps" for name in names)]
        inflows += [slot_name(name, _WAS_FILLED) for name in names]
        settings = (
            f"{name}/{leaf}" for name in names for leaf in ("priority", "unusable-volume-gal")
        )
        has_inflow = not all(is_exactly(frame[name], 0.0) for name in inflows)
        return has_inflow or not all(is_constant(frame[name]) for name in settings)

    def draw(self, feeds: Sequence[int], supply: dict[int, Value], flow: Value) -> None:
        """Split a flow equally among the feeds in use. A tank that is listed twice gives double."""
        feeds = [feed for feed in feeds if feed in supply]
        for feed, part in zip(feeds, _split(flow, [supply[feed] for feed in feeds]), strict=True):
            self._flows[feed] += part

    def burn(self) -> None:
        """Apply this frame's flows to the tanks' contents, and publish the totals."""
        frame, seconds, indices = self.frame, self.frame.elapsed, range(len(self.tanks))
        for index, flow in enumerate(self._flows):
            self._add(index, -times(flow, self.seconds))
            self._add(index, times(frame[f"{tank_name(index)}/external-flow-rate-pps"], seconds))
        for name, is_oxidiser in (("fuel", False), ("oxidizer", True)):
            own = (i for i in indices if self.tanks[i].holds_oxidiser == is_oxidiser)
            frame[f"propulsion/total-{name}-lbs"] = sum((tank_contents(i, frame) for i in own), 0.0)

        has_room = [tank_contents(i, frame) < _FULL * self.tanks[i].capacity for i in indices]
        pounds = times(frame[_REFUEL], self.airframe.refuel_rate * seconds)
        for index, part in enumerate(_split(pounds, has_room)):
            self._add(index, part)
        can_dump = [tank_contents(i, frame) > self.tanks[i].standpipe for i in indices]
        pounds = times(frame[_DUMP], self.airframe.dump_rate * seconds)
        for index, part in enumerate(_split(pounds, can_dump)):
            self._add(index, -part)

        for index, tank in enumerate(self.tanks):
            name = tank_name(index)
            frame[f"{name}/pct-full"] = tank_contents(index, frame) * (100 / tank.capacity)
            if tank.inertia_functions:
                own_inertia = Vector(*(evaluate(each, frame) for each in tank.inertia_functions))
                frame.update(own_inertia.named(f"{name}/{LOCAL_INERTIA}"))

    def _left(self, index: int, in_turn: bool) -> Value:
        drawn = times(self._flows[index], self.seconds) if in_turn else 0.0
        return tank_contents(index, self.frame) - drawn

    def _unusable(self, index: int) -> Value:
        gallons = self.frame[f"{tank_name(index)}/unusable-volume-gal"]
        return times(gallons, self.tanks[index].density)

    def _add(self, index: int, pounds: Value) -> None:
        """Fill or drain a tank. Nothing drains its unusable fuel."""
        if is_exactly(pounds, 0.0):
            return
        name, unusable = tank_name(index), self._unusable(index)
        if not is_exactly(unusable, 0.0):
            pounds = at_least(pounds, at_most(unusable - tank_contents(index, self.frame), 0.0))
        # Use a compensated sum: one frame's fuel is near the float32 resolution of a tank.
        memory, capacity = Memory(self.frame, name), self.tanks[index].capacity
        total, error = accumulate(tank_contents(index, self.frame), memory[MOVE_ERROR], pounds)
        memory[MOVE_ERROR] = where(total > 0.0, error, 0.0)  # or it would wet an empty tank
        self.frame.values[f"{name}/contents-lbs"] = clamp(total, 0.0, capacity)

    def _prime(self, index: int) -> None:
        """Give an empty tank that is being filled a few frames' inflow, so that its engine runs."""
        name, unusable = tank_name(index), self._unusable(index)
        inflow, contents = self.frame[f"{name}/external-flow-rate-pps"], f"{name}/contents-lbs"
        is_filling = (inflow > 0.0) & (self.frame[contents] <= unusable)
        if not is_exactly(is_filling, False):
            primed = unusable + inflow * (_PRIMING_FRAMES * self.frame.dt)
            self.frame[contents] = where(is_filling, primed, self.frame[contents])


def _split(amount: Value, takes_part: Sequence[Value]) -> list[Value]:
    """Divide an amount equally among those that take part."""
    fractions = [1 / max(count, 1) for count in range(len(takes_part) + 1)]
    part = times(amount, choose(fractions, sum(map(indicator, takes_part), 0.0)))
    return [where(each, part, 0.0) for each in takes_part]


def declare_tanks(tanks: Sequence[Tank], layout: Layout) -> None:
    layout.declare_settings(dict.fromkeys((FREEZE, _REFUEL, _DUMP), 0.0))
    layout.setters |= {name: partial(set_flag, name) for name in (_REFUEL, _DUMP)}
    for index, tank in enumerate(tanks):
        name = tank_name(index)
        settings = {"external-flow-rate-pps": 0.0, "unusable-volume-gal": tank.unusable_gallons}
        layout.declare_settings({f"{name}/{leaf}": value for leaf, value in settings.items()})
        layout.declare_constants({f"{name}/density-lbs_per_gal": tank.density})
        layout.declare_memory(name, [MOVE_ERROR, _WAS_FILLED])
        layout.setters[f"{name}/contents-lbs"] = partial(_fill, tank, name)
        for axis in () if tank.inertia_functions else "xyz":
            read = partial(_own_inertia, tank, index, axis)
            layout.derived[f"{name}/{LOCAL_INERTIA.format(axis)}"] = read


def _own_inertia(tank: Tank, index: int, axis: str, frame: Frame) -> Value:
    return getattr(tank_inertia(tank, index, frame), axis)


def _fill(tank: Tank, name: str, frame: Frame, pounds: Value) -> None:
    """Set a tank's contents, limited to between empty and its capacity."""
    frame.values[f"{name}/contents-lbs"] = clamp(pounds, 0.0, tank.capacity)
    if not frame.in_trim:
        memory = Memory(frame, name)
        memory[_WAS_FILLED], memory[MOVE_ERROR] = 1.0, 0.0
