"""Gain, phase and delay margins, from the linear model of one frame."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsim.analysis.feedback import check_loops, is_lateral, with_probes
from jaxsim.analysis.linear import coupled, frame_jacobians
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.controls import probe
from jaxsim.controls.channels import WAITED_FRAMES
from jaxsim.core.frame import Frame
from jaxsim.core.slots import STATUS, owner_of, slot_name, split_slot
from jaxsim.core.state import State
from jaxsim.dynamics.conversion import as_initial, linear_states
from jaxsim.graph.nodes import Input
from jaxsim.graph.program import Program
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.errors import ModelError

_SLOWEST = 0.01  # rad/s: a period of ten minutes
_FREQUENCIES = 600
_MOST_GROWTH = math.log(2) / 20  # 1/s; many a sound aircraft's spiral mode grows more slowly
_SLOW = 0.5  # rad/s


@dataclass(frozen=True)
class Margins:
    """How far one loop is from instability, with the others closed. Arrays follow the batch.

    A margin is infinite where there is no crossing, zero where the aircraft is unstable or has
    stopped, and NaN where the loop is open: switched off, or held by a limit.
    """

    gain: np.ndarray  # dB, up or down, whichever is the nearer
    phase: np.ndarray  # degrees
    delay: np.ndarray  # seconds
    crossover: np.ndarray  # rad/s, where the phase margin is
    growth: np.ndarray  # 1/s, of the least stable mode, but for slow ones that the loop can't move


def margins(aircraft: Aircraft, state: State, loops: str | Iterable[str]) -> dict[str, Margins]:
    """The margins of each loop, cut at the output of the component of that name.

    ``state`` is a steady one with the loops engaged, such as a flight's ``final``, or a batch of
    them. Backlash, deadbands and rate limits count as straight lines; delays count in full.
    A point mass's lateral loops are measured on the rigid body, in the same state.
    """
    model = aircraft.model
    labels = check_loops(model, loops)
    if is_traced(state):
        raise TypeError("margins takes states of plain numbers, outside jit and vmap")
    model.check(replace(state, values={STATUS: np.zeros(())}))  # type: ignore[dict-item]
    lateral = []
    if not model.dynamics.can_slip and model.command == "surfaces":
        lateral = [label for label in labels if is_lateral(model, label)]
    found = _margins(model, state, [label for label in labels if label not in lateral])
    if lateral:
        found |= _margins(model.as_rigid_body, _as_rigid(model, state), lateral)
    return {label: found[label] for label in labels}


def _as_rigid(model: AircraftModel, states: State) -> State:
    """The same motion, with no sideslip, and the same memory in the controls and the engines."""
    held = {n: np.asarray(x, float) for n, x in states.held.items()}
    frame = Frame(model.layout, lambda n: Input(n) if n in held else None, in_trim=True)
    start = as_initial(linear_states(model.dynamics.observe(frame).motion))
    rigid = model.as_rigid_body.dynamics
    frame.update(dict.fromkeys(rigid.track, 0.0))
    found = Program.of(rigid.initial(start, frame)).eager(held)
    moved: dict[str, Any] = {n: np.broadcast_to(x, held[STATUS].shape) for n, x in found.items()}
    return replace(states, values=states.values | moved)


def _margins(model: AircraftModel, state: State, labels: list[str]) -> dict[str, Margins]:
    if not labels:
        return {}
    batch = np.shape(state.values[STATUS])
    pushes, seen = ([slot_name(n, slot) for n in labels] for slot in (probe.PUSH, probe.SEEN))
    cut = with_probes(model, (*labels,), is_ideal=True)
    jacobians, memory = frame_jacobians(cut, state, pushes, seen, is_closed=True)
    if slow := [name for name in memory if split_slot(name)[1] == WAITED_FRAMES]:
        owner = owner_of(slow[0])
        raise ModelError(f"there are no margins, as the channel of {owner} has an execrate above 1")
    named = len(model.dynamics.linear_states)
    size = named + len(memory)
    is_flying = (np.ravel(state.values[STATUS]) == 0) & np.isfinite(jacobians).all(axis=(1, 2))
    frequencies = np.geomspace(_SLOWEST, math.pi / model.dt, _FREQUENCIES)
    found = np.zeros((len(labels), 5, len(jacobians)))
    found[:, 3:] = np.nan
    for case in np.flatnonzero(is_flying):
        kept = coupled(jacobians[case], named, size)
        places = [*kept, *range(size, size + len(labels))]
        system = jacobians[case][np.ix_(places, places)]
        poles, closed = _responses(system, len(kept), np.exp(1j * frequencies * model.dt))
        for loop, response in enumerate(closed):
            growth = _growth(system, poles, loop, model.dt)
            found[loop, :, case] = (*_crossings(-response / (1 + response), frequencies), growth)
            found[loop, :3, case] = 0.0 if growth > _MOST_GROWTH else found[loop, :3, case]
    return {n: Margins(*x.reshape(5, *batch)) for n, x in zip(labels, found, strict=True)}


def _growth(system: np.ndarray, poles: np.ndarray, loop: int, dt: float) -> float:
    """Slow modes that the loop barely moves, as a turn's or a climb's, are none of its doing."""
    size, rates = len(poles), np.log(poles + 1e-300) / dt
    if (is_suspect := (rates.real > _MOST_GROWTH) & (abs(rates) < _SLOW)).any():
        push, reading = system[:size, size + loop], system[size + loop, :size]
        without = np.linalg.eigvals(system[:size, :size] - np.outer(push, reading))
        moved = abs(np.log(without + 1e-300j)[:, None] / dt - rates).min(axis=0)
        rates = rates[~(is_suspect & (moved < 0.3 * abs(rates)))]
    return rates.real.max()


def _responses(system: np.ndarray, size: int, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The poles, and each output's response to its own input.

    It goes by Schur's form, as delay lines leave no basis of eigenvectors.
    """
    from scipy import linalg

    system, _ = linalg.matrix_balance(system, permute=False)
    triangle, basis = linalg.schur(system[:size, :size], output="complex")
    pushes, readings = basis.conj().T @ system[:size, size:], system[size:, :size] @ basis
    x = np.zeros((size, pushes.shape[1], len(z)), complex)
    for i in reversed(range(size)):
        later = np.einsum("j,jkf->kf", triangle[i, i + 1 :], x[i + 1 :])
        x[i] = (pushes[i][:, None] + later) / (z - triangle[i, i])
    direct = np.diag(system[size:, size:])[:, None]
    return np.diag(triangle), np.einsum("ki,ikf->kf", readings, x) + direct


def _crossings(loop: np.ndarray, frequencies: np.ndarray) -> tuple[float, float, float, float]:
    """The gain, phase and delay margins and the crossover of an open loop's response."""
    if not abs(loop).max() > 1e-9:
        return (math.nan,) * 4
    level, angle = np.log(abs(loop) + 1e-300), np.unwrap(np.angle(-loop))

    def at_zeros(signal: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
        (i,) = np.nonzero((signal[:-1] > 0) != (signal[1:] > 0))
        share = signal[i] / (signal[i] - signal[i + 1])
        return [x[i] + share * (x[i + 1] - x[i]) for x in others]

    (levels,) = at_zeros(np.sin(angle / 2), level)
    # At the two ends the response is real, so it meets the axis without crossing it.
    levels = np.append(levels, level[[0, -1]][np.cos(angle[[0, -1]]) > 0.995])
    angles, logs = at_zeros(level, angle, np.log(frequencies))
    gain = abs(levels).min(initial=math.inf) * 20 / math.log(10)
    if not len(angles):
        return gain, math.inf, math.inf, math.nan
    lags = angles % (2 * math.pi)
    phases = np.minimum(lags, 2 * math.pi - lags)
    crossover = math.exp(logs[phases.argmin()])
    return gain, math.degrees(phases.min()), (lags / np.exp(logs)).min(), crossover
