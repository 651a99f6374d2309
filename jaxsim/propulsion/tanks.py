"""Fuel tanks: which ones an engine draws from, and how their contents change."""

from collections.abc import Sequence
from functools import partial
from itertools import permutations

from jaxsim.airframe.mass import tank_contents
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import MOVE_ERROR, Memory
from jaxsim.graph.lookup import choose
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import clamp, indicator, negate, nonzero, times, where
from jaxsim.parsers.mass import Tank
from jaxsim.parsers.names import tank_name

FREEZE = "propulsion/fuel_freeze"


class Fuel:
    """The flows out of the tanks during one frame."""

    def __init__(self, tanks: Sequence[Tank], frame: Frame) -> None:
        self.tanks, self.frame = tanks, frame
        self._flows: list[Value] = [0.0] * len(tanks)  # lb/s, out of each tank

    def supply(self, feeds: Sequence[int], oxidiser: bool) -> dict[int, Value]:
        """Return whether each fuel feed is in use, or each oxidiser feed if ``oxidiser``.

        Of the tanks that aren't empty, those with the lowest nonzero priority number are in use.
        """
        priorities = {
            feed: self.frame[f"{tank_name(feed)}/priority"]
            for feed in feeds
            if self.tanks[feed].holds_oxidiser == oxidiser
        }
        is_usable = {
            feed: (tank_contents(feed, self.frame) > self.tanks[feed].unusable) & nonzero(priority)
            for feed, priority in priorities.items()
        }
        in_use = dict(is_usable)
        for feed, other in permutations(priorities, 2):
            in_use[feed] &= negate((priorities[other] < priorities[feed]) & is_usable[other])
        return in_use

    def draw(self, feeds: Sequence[int], supply: dict[int, Value], flow: Value) -> None:
        """Split a flow equally among the feeds in use. A tank that is listed twice gives double."""
        feeds = [feed for feed in feeds if feed in supply]
        fractions = [1 / max(count, 1) for count in range(len(feeds) + 1)]
        flow = times(flow, choose(fractions, sum((indicator(supply[feed]) for feed in feeds), 0.0)))
        for feed in feeds:
            self._flows[feed] += where(supply[feed], flow, 0.0)

    def burn(self) -> None:
        """Apply this frame's flows to the tanks' contents, and publish the totals."""
        frame = self.frame
        seconds = frame.elapsed
        for index, (tank, flow) in enumerate(zip(self.tanks, self._flows, strict=True)):
            name = tank_name(index)
            burnt = where(nonzero(frame[FREEZE]), 0.0, times(flow, seconds))
            change = times(frame[f"{name}/external-flow-rate-pps"], seconds) - burnt
            if not is_exactly(change, 0.0):
                # Use a compensated sum: one frame's fuel is near the float32 resolution of a tank.
                Memory(frame, name).move(f"{name}/contents-lbs", change)
            frame[f"{name}/pct-full"] = tank_contents(index, self.frame) * (100 / tank.capacity)
        frame["propulsion/total-fuel-lbs"] = sum(
            (
                tank_contents(i, self.frame)
                for i, tank in enumerate(self.tanks)
                if not tank.holds_oxidiser
            ),
            0.0,
        )


def declare_tanks(tanks: Sequence[Tank], layout: Layout) -> None:
    layout.declare_settings({FREEZE: 0.0})
    for index, tank in enumerate(tanks):
        name = tank_name(index)
        layout.declare_settings({f"{name}/external-flow-rate-pps": 0.0})
        layout.declare_constants({f"{name}/density-lbs_per_gal": tank.density})
        layout.declare_memory(name, [MOVE_ERROR])
        layout.setters[f"{name}/contents-lbs"] = partial(_fill, tank, f"{name}/contents-lbs")


def _fill(tank: Tank, name: str, frame: Frame, pounds: Value) -> None:
    """Set a tank's contents, limited to between empty and its capacity."""
    frame.values[name] = clamp(pounds, 0.0, tank.capacity)
