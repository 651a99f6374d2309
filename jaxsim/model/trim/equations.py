"""Poses steady flight as equations: what trim moves, and what must balance."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from jaxsim.airframe.constants import GRAVITY
from jaxsim.core.frame import STATUS, Frame, is_cell, memory_name
from jaxsim.core.state import State
from jaxsim.dynamics.initial_conditions import (
    CLIMBS,
    CONDITIONS,
    Initial,
    is_possible,
    read_conditions,
)
from jaxsim.dynamics.interface import BALANCED, imbalance_name
from jaxsim.dynamics.stiffness import LONGEST_STEP
from jaxsim.graph.nodes import Input, Value, is_constant
from jaxsim.graph.ops import at_least, atan, equal, indicator, nonzero, tan, where
from jaxsim.graph.program import Program, computable, input_names
from jaxsim.model.trim import newton
from jaxsim.model.trim.solve import TrimProblem, residual_name
from jaxsim.parsers.errors import ModelError, ModelWarning
from jaxsim.parsers.names import indexed, unindexed
from jaxsim.propulsion.propeller import ACCELERATION, BALANCE, first_balance
from jaxsim.propulsion.turboprop import LIMITED

if TYPE_CHECKING:
    from jaxsim.model.aircraft import Aircraft

# Frames that it takes a value to get through every read of something not yet written. Work that
# repeats from one to the next is merged, so they cost little.
_PASSES = 10
_SETTLED = 0.01  # g and rad/s², from the last pass but one to the last
_SLOWEST = 0.025  # of a propeller's balance

_THROTTLES = ("fcs/throttle-cmd-norm", "fcs/throttle-pos-norm")
# For each axis, the first of these that is free and has an effect is the one that trim moves.
_LEVERS = {
    "pitch": ("fcs/pitch-trim-cmd-norm", "fcs/elevator-cmd-norm", "fcs/elevator-pos-rad"),
    "roll": ("fcs/aileron-cmd-norm", "fcs/roll-trim-cmd-norm", "fcs/left-aileron-pos-rad"),
    "yaw": ("fcs/rudder-cmd-norm", "fcs/yaw-trim-cmd-norm", "fcs/rudder-pos-rad"),
}

_Levers = Mapping[str, tuple[str, bool]]  # by axis: the lever, and whether it is held


@dataclass(frozen=True)
class _Settled:
    imbalances: dict[str, Value]
    stored: dict[str, Value]  # what the state must hold
    lost: set[str]  # the axes whose levers the controls wrote over


def pose(aircraft: Aircraft, names: frozenset[str], is_trimmed: bool) -> TrimProblem:
    """``names`` are the conditions and settings that will be given.

    Unless it ``is_trimmed``, only the propellers are balanced.
    """
    propellers = {
        e.name: first_balance(e.propeller) for e in aircraft.airframe.engines if e.propeller
    }
    witnesses = {"thrust": next(iter(propellers))} if propellers else {}
    # Each equation, with the range and first guess of the unknown that answers for it.
    ranges: dict[str, tuple[float, float, float]] = {}
    if is_trimmed:
        levers, settled = _choose_levers(aircraft, names, witnesses)
        low, high = aircraft.alpha_limits
        ranges["lift"] = (low, high, min(max(0.03, low), high))
        ranges |= {"side": (-0.5, 0.5, 0.0)} if aircraft.dynamics.can_slip else {}
        ranges |= {a: (0.0, 1.0, 0.7) if a == "thrust" else (-1.0, 1.0, 0.0) for a in levers}
        ranges |= {"thrust": (-1.5, 0.0, -0.05)} if _glides(aircraft, names) else {}
    else:
        settled = _settle(aircraft, names, None)
    ranges |= {name: (_SLOWEST if is_trimmed else 0.0, 1.0, x) for name, x in propellers.items()}
    equations = list(ranges)
    unknowns = tuple(
        newton.Unknown(_trial(name), *ranges[name], equations.index(witnesses.get(name, name)))
        for name in equations
    )
    # These must balance even with nothing to move.
    equations += [name for name in aircraft.dynamics.balances if is_trimmed and name not in ranges]
    equations += ["torque", "unsettled", "stopped engines", "range", "step"]

    known, leaves = (
        computable(settled.stored),
        (*aircraft.dynamics.states, *aircraft.dynamics.reported, LONGEST_STEP),
    )
    constants = {n: v for n, v in known.items() if is_constant(v) and n not in leaves and v == v}
    for name in sorted(names):
        settled.imbalances["range"] += 1.0 - indicator(is_possible(name, Input(name)))
    residuals = {residual_name(name): settled.imbalances[name] for name in equations}
    return TrimProblem(
        unknowns=unknowns,
        equations=tuple(equations),
        residuals=Program.of({n: settled.imbalances[n] for n in equations[: len(unknowns)]}),
        state=Program.of(residuals | {n: v for n, v in known.items() if n not in constants}),
        constants=aircraft.notable(constants),
        frozen=frozenset(settled.stored.keys() - known.keys()),
        must_balance=is_trimmed,
    )


def _choose_levers(
    aircraft: Aircraft, names: frozenset[str], witnesses: Mapping[str, str]
) -> tuple[_Levers, _Settled]:
    # A lever that the controls write is the last resort: they are then kept from it while trimming.
    axes = _LEVERS | ({"thrust": _THROTTLES} if aircraft.airframe.engines else {})
    options = {
        axis: [(lever, is_held) for is_held in (False, True) for lever in levers]
        for axis, levers in axes.items()
    }
    while True:
        levers = {axis: choices[0] for axis, choices in options.items() if choices}
        settled = _settle(aircraft, names, levers)
        felt = {
            axis: input_names([settled.imbalances[witnesses.get(axis, axis)]]) for axis in levers
        }
        if not (
            useless := {axis for axis in levers if _trial(axis) not in felt[axis]} | settled.lost
        ):
            break
        for axis in useless:
            options[axis].pop(0)
    for lever in (lever for lever, is_held in levers.values() if is_held):
        cause = f"the controls write {lever}, so they take it over from trim in the first frame"
        warnings.warn(cause, ModelWarning, stacklevel=5)
    return levers, settled


def moved_levers(state: State) -> dict[str, Value]:
    """The throttles and the levers of each axis, as a state has them."""
    levers = {*_THROTTLES, *(lever for axis in _LEVERS.values() for lever in axis)}
    return {name: x for name, x in state.values.items() if unindexed(name) in levers}


def _trial(equation: str) -> str:
    return memory_name("trial", equation)


def _glides(aircraft: Aircraft, names: frozenset[str]) -> bool:
    return not aircraft.airframe.engines and names.isdisjoint(CLIMBS)


def _steady(aircraft: Aircraft, names: frozenset[str], start: Initial) -> Initial:
    """With trim's unknowns in it. The side force is met by the bank; or, given that, by turning."""
    if start.roll is not None and start.turn_rate is not None:
        raise ModelError("the bank and the rate of turn both give the turn; keep one")
    start = replace(start, alpha=Input(_trial("lift")), given_pitch=None)
    if _glides(aircraft, names):
        start = replace(start, flight_path=Input(_trial("thrust")))
    if not aircraft.dynamics.can_slip:
        return start
    extra, per_slope = Input(_trial("side")), GRAVITY / start.airspeed
    if start.roll is not None:
        return replace(start, turn_rate=(tan(start.roll) + extra) * per_slope)
    coordinated = 0.0 if start.turn_rate is None else atan(start.turn_rate / per_slope)
    return replace(start, roll=coordinated + extra)


def _settle(aircraft: Aircraft, names: frozenset[str], levers: _Levers | None) -> _Settled:
    engines, dynamics = aircraft.airframe.engines, aircraft.dynamics
    frame = Frame(aircraft.layout, settling=True)
    frame[BALANCED] = float(levers is not None)
    frame.update({indexed("fcs/mixture-cmd-norm", index): 1.0 for index in range(len(engines))})
    frame.update({name: Input(name) for name in sorted(names) if name not in CONDITIONS})
    start = read_conditions({name: Input(name) for name in names if name in CONDITIONS}, frame)
    start = start if levers is None else _steady(aircraft, names, start)
    frame.update(dict.fromkeys(dynamics.track, 0.0) | dynamics.initial(start, frame))
    frame.update(
        {memory_name(e.name, BALANCE): Input(_trial(e.name)) for e in engines if e.propeller}
    )

    trials = {}
    pinned: dict[str, Value] = {}
    for axis, (lever, is_held) in (levers or {}).items():
        for index in range(len(engines) if axis == "thrust" else 1):
            name = indexed(lever, index)
            trials[axis, name] = frame[name] = Input(_trial(axis))
            pinned |= {name: frame[name]} if is_held else {}
    frame.pinned = pinned
    # The airframe goes first, so that the controls never latch on air data that isn't there yet.
    for _ in range(2):
        aircraft.advance(frame, with_controls=False)
    for _ in range(_PASSES - 1):
        aircraft.advance(frame)
    before = _imbalances(aircraft, frame)
    aircraft.advance(frame)
    imbalances = _imbalances(aircraft, frame)
    change = sum(abs(imbalances[name] - before[name]) for name in dynamics.balances)
    imbalances["unsettled"] = indicator(change > _SETTLED)
    longest = aircraft.longest_step(frame)
    imbalances["step"] = indicator(longest < aircraft.dt)
    stored = {LONGEST_STEP: longest} | {
        name: value
        for name, value in frame.values.items()
        if name in aircraft.carried
        or name in dynamics.reported
        or (name not in aircraft.written and _is_setting(aircraft, name))
    }
    lost = {axis for (axis, name), trial in trials.items() if frame[name] is not trial}
    return _Settled(imbalances, stored, lost)


def _is_setting(aircraft: Aircraft, name: str) -> bool:
    is_literal = name.endswith(" value") or is_cell(name)
    return name in aircraft.layout.defaults or name in aircraft.needed or is_literal


def _imbalances(aircraft: Aircraft, frame: Frame) -> dict[str, Value]:
    """Each of about the size of one, when it is far from balance."""
    engines = aircraft.airframe.engines
    found = {axis: frame[imbalance_name(axis)] for axis in ("lift", "thrust", "side", *_LEVERS)}
    found |= {"torque": 0.0, "stopped engines": 0.0, "range": indicator(nonzero(frame[STATUS]))}
    for index, engine in enumerate(engines):
        # An engine that was failed on purpose is no reason to give up, if there is another.
        is_cut = equal(frame[indexed("fcs/mixture-cmd-norm", index)], 0.0)
        is_seized = nonzero(frame.values.get(f"{engine.name}/seized", 0.0))
        has_failed = (is_cut | is_seized) & (len(engines) > 1)
        found["stopped engines"] += where(
            has_failed, 0.0, 1.0 - frame[f"{engine.name}/set-running"]
        )
        found["torque"] += frame.values.get(f"{engine.name}/{LIMITED}", 0.0)
        if engine.propeller:  # a failed engine's may windmill, or come to rest
            speeding = frame[memory_name(engine.name, ACCELERATION)] / 10.0
            at_rest = _SLOWEST - frame[memory_name(engine.name, BALANCE)]
            found[engine.name] = where(has_failed, at_least(speeding, at_rest), speeding)
    # The first propeller's equation is the throttle's witness, so it must feel every engine.
    if names := [engine.name for engine in engines if engine.propeller]:
        found[names[0]] = sum(found[name] for name in names)
    return found
