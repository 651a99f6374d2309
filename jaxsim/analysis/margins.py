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

_MIN_FREQUENCY = 0.01  # rad/s: a period of ten minutes
_FREQUENCY_COUNT = 600
_MAX_GROWTH = math.log(2) / 20  # 1/s; this allows the slowly diverging spiral mode of many aircraft
_SLOW_MODE_FREQUENCY = 0.5  # rad/s


@dataclass(frozen=True)
class Margins:
    """The stability margins of one loop, with the other loops closed.

    Each field has the shape of the batch of states. A margin is infinite if there is no crossover.
    It is zero if the aircraft is unstable or has stopped, and NaN if the loop is open because it
    is switched off or saturated. Crossovers below 0.01 rad/s are ignored.

    Attributes:
        gain: the gain margin in dB, upward or downward, whichever is smaller.
        phase: the phase margin, in degrees.
        delay: the delay margin, in seconds.
        crossover: the gain crossover frequency at which the phase margin is taken, in rad/s.
        growth: the real part of the least stable closed-loop pole, in 1/s, ignoring slow unstable
            modes that the loop can't move. The aircraft counts as unstable if this mode doubles
            within 20 s.
    """

    gain: np.ndarray
    phase: np.ndarray
    delay: np.ndarray
    crossover: np.ndarray
    growth: np.ndarray


def margins(aircraft: Aircraft, state: State, loops: str | Iterable[str]) -> dict[str, Margins]:
    """Compute each loop's gain, phase and delay margins, from a linear model of one frame.

    Backlash, deadbands and rate limits count as unit gains, and delays count in full. A point
    mass's lateral loops are measured on the rigid body, in the same state.

    Args:
        aircraft: the aircraft.
        state: a steady, untraced state with the loops engaged, such as a flight's ``final``, or a
            batch of them.
        loops: the names of components. Each loop is broken at its component's output.

    Returns:
        The margins, by the component's canonical name.

    Raises:
        ModelError: if there is no such component, or a channel has an ``execrate`` above 1.
        TypeError: if ``state`` is traced.
        ValueError: if ``state`` is another aircraft's.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> level = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
        >>> state = aircraft.trim(level | {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0})
        >>> loop = jaxsim.margins(aircraft, state, "ap/climb-pid")["ap/climb-pid"]
        >>> round(float(loop.gain)), round(float(loop.phase))
        (38, 62)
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
    """Convert point-mass states to rigid-body ones with no sideslip and the same memory."""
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
    injections, seen = ([slot_name(n, slot) for n in labels] for slot in (probe.PUSH, probe.SEEN))
    cut = with_probes(model, (*labels,), is_ideal=True)
    jacobians, memory = frame_jacobians(cut, state, injections, seen, is_closed=True)
    if slow := [name for name in memory if split_slot(name)[1] == WAITED_FRAMES]:
        owner = owner_of(slow[0])
        raise ModelError(f"there are no margins, as the channel of {owner} has an execrate above 1")
    named = len(model.dynamics.linear_states)
    size = named + len(memory)
    is_flying = (np.ravel(state.values[STATUS]) == 0) & np.isfinite(jacobians).all(axis=(1, 2))
    frequencies = np.geomspace(_MIN_FREQUENCY, math.pi / model.dt, _FREQUENCY_COUNT)
    found = np.zeros((len(labels), 5, len(jacobians)))
    found[:, 3:] = np.nan
    for case in np.flatnonzero(is_flying):
        kept = coupled(jacobians[case], named, size)
        indices = [*kept, *range(size, size + len(labels))]
        system = jacobians[case][np.ix_(indices, indices)]
        poles, closed = _responses(system, len(kept), np.exp(1j * frequencies * model.dt))
        for loop, response in enumerate(closed):
            growth = _growth(system, poles, loop, model.dt)
            found[loop, :, case] = (*_crossings(-response / (1 + response), frequencies), growth)
            found[loop, :3, case] = 0.0 if growth > _MAX_GROWTH else found[loop, :3, case]
    return {n: Margins(*x.reshape(5, *batch)) for n, x in zip(labels, found, strict=True)}


def _growth(system: np.ndarray, poles: np.ndarray, loop: int, dt: float) -> float:
    """Return the growth rate of the least stable mode, in 1/s.

    Slow modes that the loop barely moves, such as those of a turn or a climb, are ignored.
    """
    size, rates = len(poles), np.log(poles + 1e-300) / dt
    if (is_suspect := (rates.real > _MAX_GROWTH) & (abs(rates) < _SLOW_MODE_FREQUENCY)).any():
        injection, reading = system[:size, size + loop], system[size + loop, :size]
        without = np.linalg.eigvals(system[:size, :size] - np.outer(injection, reading))
        moved = abs(np.log(without + 1e-300j)[:, None] / dt - rates).min(axis=0)
        rates = rates[~(is_suspect & (moved < 0.3 * abs(rates)))]
    return rates.real.max()


def _responses(system: np.ndarray, size: int, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the poles, and each output's frequency response to its own input.

    This uses the Schur form, because delay lines make the state matrix defective.
    """
    from scipy import linalg

    system, _ = linalg.matrix_balance(system, permute=False)
    triangle, basis = linalg.schur(system[:size, :size], output="complex")
    injections, readings = basis.conj().T @ system[:size, size:], system[size:, :size] @ basis
    x = np.zeros((size, injections.shape[1], len(z)), complex)
    for i in reversed(range(size)):
        later = np.einsum("j,jkf->kf", triangle[i, i + 1 :], x[i + 1 :])
        x[i] = (injections[i][:, None] + later) / (z - triangle[i, i])
    direct = np.diag(system[size:, size:])[:, None]
    return np.diag(triangle), np.einsum("ki,ikf->kf", readings, x) + direct


def _crossings(loop: np.ndarray, frequencies: np.ndarray) -> tuple[float, float, float, float]:
    """Return the gain, phase and delay margins and the crossover of an open-loop response."""
    if not abs(loop).max() > 1e-9:
        return (math.nan,) * 4
    level, angle = np.log(abs(loop) + 1e-300), np.unwrap(np.angle(-loop))

    def at_zeros(signal: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
        (i,) = np.nonzero((signal[:-1] > 0) != (signal[1:] > 0))
        fraction = signal[i] / (signal[i] - signal[i + 1])
        return [x[i] + fraction * (x[i + 1] - x[i]) for x in others]

    (levels,) = at_zeros(np.sin(angle / 2), level)
    # At both ends of the frequency range the response is real: it can reach -180° but not cross.
    levels = np.append(levels, level[[0, -1]][np.cos(angle[[0, -1]]) > 0.995])
    angles, logs = at_zeros(level, angle, np.log(frequencies))
    gain = abs(levels).min(initial=math.inf) * 20 / math.log(10)
    if not len(angles):
        return gain, math.inf, math.inf, math.nan
    lags = angles % (2 * math.pi)
    phases = np.minimum(lags, 2 * math.pi - lags)
    crossover = math.exp(logs[phases.argmin()])
    return gain, math.degrees(phases.min()), (lags / np.exp(logs)).min(), crossover
