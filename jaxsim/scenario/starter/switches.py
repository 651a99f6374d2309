"""Finds the switches that engage loops, and a set of them that work together."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim.graph.nodes import AT_MOST, EQUAL, LESS, MULTIPLY, Input, Value, is_constant
from jaxsim.graph.program import ancestors
from jaxsim.scenario.starter.bench import Bench, Settings, differs
from jaxsim.scenario.starter.quantities import QUANTITIES
from jaxsim.scenario.starter.setpoints import Setpoint

_DISTURBANCE = 0.02  # in radians, or rad/s: more than a deadband

Positions = Mapping[str, Sequence[float]]  # the values to try for each switch


@dataclass(frozen=True)
class AutopilotMode:
    """Some switches' positions, and what the controls do with them."""

    switches: Settings
    setpoints: tuple[Setpoint, ...]  # those that reach a surface or a throttle
    fed_back: frozenset[str]  # the surfaces that respond to the aircraft's motion

    @property
    def held(self) -> list[Setpoint]:
        """The setpoint of each axis's outermost loop."""
        first: dict[str, Setpoint] = {}
        for each in self.setpoints:
            first.setdefault(each.quantity.axis, each)
        return list(first.values())

    @property
    def merit(self) -> tuple[int, ...]:
        """Prefer more axes, outer loops, and more surfaces; then fewer switches and setpoints."""
        depth = sum(QUANTITIES.index(each.quantity) for each in self.held)
        return len(self.held), -depth, len(self.fed_back), -len(self.switches), -len(self.setpoints)


def switch_positions(bench: Bench, surfaces: Collection[str]) -> dict[str, list[float]]:
    """Return the inputs that start at 0 and that the controls test or multiply by.

    Each comes with 1, and with any other whole number that it is compared with.
    """
    wiring, positions = bench.model.wiring, defaultdict[str, set[float]](set)
    sources = wiring.sources(surfaces)
    off = {name for name in bench.free if name in sources and bench.rest[name] == 0}
    # The wiring reads each literal that could be tuned from a slot.
    tunables = (*bench.model.tunables.values(), *bench.model.inner_parameters.values())
    literals = {each.name: each.stored for each in tunables if not each.is_declared}
    for node in ancestors(wiring.written.values()):
        if node.op not in (EQUAL, LESS, AT_MOST, MULTIPLY):
            continue
        operands: list[Value] = [
            literals.get(x.name) if isinstance(x, Input) else x for x in node.operands
        ]
        numbers = {float(x) for x in operands if is_constant(x)}
        if node.op is MULTIPLY and numbers:
            continue  # the input is scaled, and is no gain itself
        for each in node.operands:
            # A trigger, or a negated switch, is tested through one more operation.
            inner: Sequence[Value] = getattr(each, "operands", ())
            tested = inner[0] if len(inner) == 1 else each
            if isinstance(tested, Input) and tested.name in off:
                whole = {x for x in numbers if x and x.is_integer() and node.op is EQUAL}
                positions[tested.name] |= {1.0, *whole}
    return {name: sorted(positions[name]) for name in sorted(positions)}


def modes_to_try(positions: Positions) -> list[Settings]:
    """Return all switches off, all on, and all on with one at each of its further positions."""
    on = dict.fromkeys(positions, 1.0)
    others = (on | {name: x} for name, values in positions.items() for x in values if x != 1)
    return [{}, on, *others]


class ModeSearch:
    """Tries switches on the bench, with every setpoint at the value that commands no change."""

    def __init__(
        self,
        bench: Bench,
        positions: Positions,
        setpoints: Sequence[Setpoint],
        surfaces: Collection[str],
    ) -> None:
        self._bench, self._setpoints, self._surfaces = bench, setpoints, surfaces
        self._rest = {each.name: each.rest for each in setpoints}
        self._positions = {name: x for name, x in positions.items() if name not in self._rest}

    def best(self) -> AutopilotMode:
        """Climb from all off, and from all on: a mode may need a master switch too."""
        starts = self._measure([{}, dict.fromkeys(self._positions, 1.0)])
        return max(map(self._climb, starts), key=lambda mode: mode.merit)

    def alternatives(self, chosen: AutopilotMode) -> list[tuple[str, float]]:
        """Return the other positions that close a loop, alone or in place of a chosen switch."""
        on, found = chosen.switches, []
        bases = self._measure([{}, *(_without(on, name) for name in on)])
        for name, values in self._positions.items():
            for value in (value for value in values if on.get(name) != value):
                tried = self._measure([{**base.switches, name: value} for base in bases])
                if any(a.merit[:3] > b.merit[:3] for a, b in zip(tried, bases, strict=True)):
                    found.append((name, value))
        return found

    def _climb(self, mode: AutopilotMode) -> AutopilotMode:
        while True:
            on = mode.switches
            changes: list[Settings] = [_without(on, name) for name in on]
            changes += [{**on, name: x} for name, xs in self._positions.items() for x in xs]
            best = max([mode, *self._measure(changes)], key=lambda each: each.merit)
            if best is mode:
                return mode
            mode = best

    def _measure(self, modes: Sequence[Settings]) -> list[AutopilotMode]:
        nudges = [{}, self._bench.disturbed(_DISTURBANCE), self._bench.disturbed(-_DISTURBANCE)]
        nudges += [each.nudged for each in self._setpoints]
        outputs = self._bench.run([{**self._rest, **m, **x} for m in modes for x in nudges])
        names = [name for name in self._surfaces if name in outputs]
        table = np.reshape([outputs[name] for name in names], (len(names), len(modes), len(nudges)))
        found = []
        for switches, moves in zip(
            modes, differs(table, table[..., :1]).swapaxes(0, 1), strict=True
        ):
            setpoints = tuple(x for i, x in enumerate(self._setpoints) if moves[:, 3 + i].any())
            fed_back = frozenset(name for i, name in enumerate(names) if moves[i, 1:].any())
            found.append(AutopilotMode(switches, setpoints, fed_back))
        return found


def _without(switches: Settings, name: str) -> dict[str, float]:
    return {other: value for other, value in switches.items() if other != name}
