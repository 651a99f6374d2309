"""The linear models of broken loops: their open-loop responses, and their stability."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsim.analysis.feedback import is_lateral, with_probes
from jaxsim.analysis.periodic import PeriodicSystem, execrates, periodic_systems
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.controls import probe
from jaxsim.core.frame import Frame
from jaxsim.core.slots import STATUS, slot_name
from jaxsim.core.state import State
from jaxsim.dynamics.conversion import as_initial, linear_states
from jaxsim.graph.nodes import Input
from jaxsim.graph.program import Program
from jaxsim.model.aircraft_model import AircraftModel

MIN_FREQUENCY = 0.01  # rad/s: a period of ten minutes
MAX_GROWTH = math.log(2) / 20  # 1/s; this allows the slowly diverging spiral mode of many aircraft
_FREQUENCY_COUNT = 400
_SLOW_MODE_FREQUENCY = 0.5  # rad/s


def frequency_grid(step: float) -> np.ndarray:
    """Return frequencies in rad/s, up to the Nyquist frequency of this sampling interval."""
    return np.geomspace(MIN_FREQUENCY, math.pi / step, _FREQUENCY_COUNT)


@dataclass(frozen=True)
class LoopGroup:
    """Loops that share their linear models and their sampling interval."""

    labels: tuple[str, ...]
    every: int  # the execrate of their channels
    frequencies: np.ndarray
    systems: list[PeriodicSystem | None]  # one for each state of the batch

    def open_loop(self, case: int, frequencies: np.ndarray | None = None) -> np.ndarray:
        """Return each loop's transfer function for negative feedback. It is NaN after a stop."""
        frequencies = self.frequencies if frequencies is None else frequencies
        if not (system := self.systems[case]):
            return np.full((len(self.labels), len(frequencies)), np.nan, complex)
        closed = system.responses(frequencies, self.every)
        return -closed / (1 + closed)

    def growth(self, case: int) -> np.ndarray:
        """Return, for each loop, the growth rate of the least stable mode, in 1/s.

        Slow modes that the loop barely moves, such as those of a turn or a climb, are ignored.
        """
        if not (system := self.systems[case]):
            return np.full(len(self.labels), np.nan)
        rates = system.rates
        is_suspect = (rates.real > MAX_GROWTH) & (abs(rates) < _SLOW_MODE_FREQUENCY)
        found = np.full(len(self.labels), rates.real.max())
        for loop in range(len(found)) if is_suspect.any() else ():
            moved = abs(system.opened(loop).rates[:, None] - rates).min(axis=0)
            found[loop] = rates.real[~(is_suspect & (moved < 0.3 * abs(rates)))].max()
        return found


def check_states(model: AircraftModel, states: State, caller: str) -> None:
    if is_traced(states):
        raise TypeError(f"{caller} takes states of plain numbers, outside jit and vmap")
    model.check(replace(states, values={STATUS: np.zeros(())}))  # type: ignore[dict-item]


def loop_groups(
    model: AircraftModel, states: State, labels: Sequence[str], together: bool = False
) -> Iterator[LoopGroup]:
    """Linearise about each state, with a probe in each loop.

    A point mass has no sideslip, so its lateral loops are measured on the rigid body. With
    ``together``, so are its other loops then, which saves building a second linear model.
    """
    groups, rates = defaultdict(list), execrates(model)
    has_no_yaw = not model.dynamics.can_slip and model.command == "surfaces"
    lateral = [label for label in labels if has_no_yaw and model.cached(is_lateral, label)]
    for label in labels:
        groups[label in lateral or (together and bool(lateral)), rates[label]].append(label)
    for (needs_rigid, every), own in groups.items():
        flown, at = (
            (model.as_rigid_body, _as_rigid(model, states)) if needs_rigid else (model, states)
        )
        injections, seen = ([slot_name(n, slot) for n in own] for slot in (probe.PUSH, probe.SEEN))
        systems = periodic_systems(with_probes(flown, (*own,), is_ideal=True), at, injections, seen)
        yield LoopGroup((*own,), every, frequency_grid(every * model.dt), systems)


def _as_rigid(model: AircraftModel, states: State) -> State:
    """Convert point-mass states to rigid-body ones with no sideslip and the same memory."""
    held = {n: np.asarray(x, float) for n, x in states.held.items()}
    frame = Frame(model.layout, lambda n: Input(n) if n in held else None, in_trim=True)
    start = as_initial(linear_states(model.dynamics.observe(frame).motion))
    rigid = model.as_rigid_body.dynamics
    frame.update(dict.fromkeys(rigid.track, 0.0))
    found = Program.of(rigid.initial(start, frame)).eager(held)
    moved: dict[str, Any] = {n: np.broadcast_to(x, held[STATUS].shape) for n, x in found.items()}
    return replace(states, values=states.values | moved)
