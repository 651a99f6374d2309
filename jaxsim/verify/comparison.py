"""The same cases in both simulators."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import ModelError, State, Status, TrimError, simulate
from jaxsim.airframe import turbulence, wind
from jaxsim.airframe.motion import publish_motion
from jaxsim.dynamics.conditions import TURNS, is_condition
from jaxsim.dynamics.trim import moved_levers
from jaxsim.frame import Frame
from jaxsim.parsers.engines import Turboprop
from jaxsim.scenario import Scenario
from jaxsim.verify.copying import as_in_copy, is_in_xml, write_copy
from jaxsim.verify.peer import STATE, Peer, quiet_jsbsim

_WINDS = {wind.WIND.format(axis): f"atmosphere/total-wind-{axis}-fps" for axis in wind.NED}
_ROUGH = [f"atmosphere/turb-{axis}-fps" for axis in wind.NED]
_LEAST_RANGE = 1e-4  # of a signal's size, plus one: float32 shows little below that
_WRAPPED = re.compile(
    r"(attitude|flight-path|position)/(phi|psi|roll|heading|long)[\w-]*-(deg|rad)"
)


@dataclass(frozen=True)
class Comparison:
    """Arrays have a row for each case. They are NaN after an aircraft stops."""

    time: np.ndarray
    ours: dict[str, np.ndarray]
    theirs: dict[str, np.ndarray]
    notes: list[str]
    is_whole: bool  # no case was left out, and none diverged in either simulator

    def largest(self, name: str) -> tuple[float, float]:
        """The largest difference, and the largest as a share of its case's range in JSBSim."""
        theirs = np.ma.masked_invalid(self.theirs[name] + 0 * self.ours[name])
        errors = abs(self.ours[name] - theirs).max(axis=1)
        least = np.ma.maximum(errors, _LEAST_RANGE * (1 + abs(theirs).max(axis=1)))
        shares = errors / np.ma.maximum(theirs.ptp(axis=1), least)
        return float(np.ma.filled(errors.max(), np.nan)), float(np.ma.filled(shares.max(), np.nan))


@quiet_jsbsim()
def compare(scenario: Scenario, cases: int = 4, engine: str = "auto") -> Comparison:
    """The scenario's first ``cases``, as ``jaxsim fly`` draws them."""
    aircraft = scenario.aircraft
    notes: list[str] = []
    if not aircraft.description.is_aircraft or aircraft.command != "surfaces":
        raise scenario.text.error(
            ["aircraft"], "JSBSim flies only a whole aircraft, by its surfaces"
        )
    for name in {*scenario.file.params, *scenario.file.inputs} & {*aircraft.dynamics.states}:
        cause = f"JSBSim can't be given {name}; for an upset, use [start] with trim = false"
        raise scenario.text.error(
            ["params" if name in scenario.file.params else "inputs", name], cause
        )
    flown = []
    for case in range(cases):
        try:
            flown.append(_fly_both(scenario, case, engine, notes))
        except TrimError as error:
            notes.append(f"case {case} is left out: {error.status.cause}")
    if not flown:
        raise scenario.text.error(["start"], notes[0])
    ours, theirs = (
        {name: np.array([case[name] for case in side]) for name in side[0]}
        for side in list(zip(*flown, strict=True))[:2]
    )
    for name in theirs:
        if found := _WRAPPED.fullmatch(name):
            period = 360 if found[3] == "deg" else 2 * np.pi
            theirs[name] = np.unwrap(theirs[name], period=period)
            ours[name] += period * np.round((theirs[name] - ours[name]) / period)
    is_whole = len(flown) == cases and all(is_finite for _, _, is_finite in flown)
    time = np.arange(1, scenario.frames // scenario.every + 1) * scenario.every * aircraft.dt
    return Comparison(time, ours, theirs, list(dict.fromkeys(notes)), is_whole)


def _fly_both(
    scenario: Scenario, case: int, engine: str, notes: list[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], bool]:
    """Our samples, JSBSim's, and whether neither diverged."""
    aircraft, every = scenario.aircraft, scenario.every
    drawn = scenario.draw({}, scenario.case_key(case))
    given = {n: float(x) for n, x in drawn.conditions.items() if not is_condition(n)}
    params = {name: float(x) for name, x in drawn.params.items()}
    flight = simulate(
        aircraft,
        drawn.start,
        seconds=scenario.file.seconds,
        params=drawn.params,
        inputs=drawn.inputs | {turbulence.ROTATION: 0.0},
        record=[*scenario.record, *_WINDS.values(), *_ROUGH],
        key=drawn.key,
        engine=engine,
    )
    if any(np.any(flight[name]) for name in _ROUGH):
        notes.append(
            "both fly the turbulence without its rates of turn, which JSBSim can't be given"
        )
    numbers = {n: x for n, x in (given | params).items() if is_in_xml(aircraft, n)}

    def for_peer(values: Mapping[str, Any]) -> dict[str, Any]:
        named = aircraft.settings(values).items()
        return {
            n: as_in_copy(n, np.asarray(x)[()], numbers) for n, x in named if n not in wind.SETTINGS
        }

    settings, changes = (
        for_peer({n: x for n, x in values.items() if n not in numbers})
        for values in (given, params)
    )
    # JSBSim is given the wind that jaxsim met, whatever made it.
    inputs = for_peer(drawn.inputs) | {name: np.asarray(flight[t]) for name, t in _WINDS.items()}
    with tempfile.TemporaryDirectory() as folder:
        copy = write_copy(aircraft, numbers, Path(folder))
        peer = _started(scenario, copy, drawn.start, drawn.conditions, settings, notes)
    notes += [f"{name} doesn't run in JSBSim" for name in peer.stopped_engines]
    for name in (*settings, *changes, *inputs):
        if not peer.has(name):
            raise ModelError(f"JSBSim has no {name.partition(' ')[0]} to set as it flies")
    parts = {*wind.SETTINGS, *_ROUGH}  # it is given only their total
    record = [name for name in scenario.record if peer.has(name) and name not in parts]
    notes += [f"JSBSim has no {name} to compare" for name in scenario.record if name not in record]
    peer.set(changes)
    theirs = dict(zip(record, peer.fly(inputs, record, scenario.frames, every), strict=True))
    if status := Status(int(flight.status)):
        notes.append(f"case {case} ends at {flight.stop_time:.4g} s: {status.cause}")
    is_flying = (flight.time <= flight.stop_time)[every - 1 :: every]
    samples = {name: np.asarray(flight[name], float)[every - 1 :: every] for name in record}
    if has_lost := any(
        np.any(np.isnan(theirs[n]) & np.isfinite(samples[n]) & is_flying) for n in record
    ):
        notes.append(f"case {case} diverges in JSBSim")
    ours = {name: np.where(is_flying, x, np.nan) for name, x in samples.items()}
    return ours, theirs, not has_lost and status != Status.DIVERGED


def _started(
    scenario: Scenario,
    copy: Path,
    start: State,
    conditions: Mapping[str, Any],
    settings: dict[str, float],
    notes: list[str],
) -> Peer:
    """By its own trim where it has a sound one, and else from ours."""
    aircraft = scenario.aircraft
    frame = Frame(
        aircraft.layout,
        {n: np.asarray(x).tolist() for n, x in start.held.items()}.get,
        settling=True,
    )
    publish_motion(aircraft.dynamics.observe(frame)[0], frame)
    state = {name: frame[name] for name in (*STATE.values(), *_WINDS.values())}
    winds = {name: state[total] for name, total in _WINDS.items()}
    obstacles = {
        "the case isn't trimmed": not scenario.file.trim,
        "[params] changes its XML": any(is_in_xml(aircraft, n) for n in scenario.file.params),
        "there is wind": any(winds.values()),
        "it is a turn": any(name in conditions for name in TURNS),
        "it has no engine": not aircraft.airframe.engines,
        "its turboprops fall to idle after a trim": any(
            isinstance(engine.core, Turboprop) for engine in aircraft.airframe.engines
        ),
    }
    why = next((reason for reason, holds in obstacles.items() if holds), None)
    if not why and (peer := Peer(aircraft, copy)).trim(state, settings):
        return peer
    notes.append(f"JSBSim starts from jaxsim's state, as {why or 'its own trim failed'}")
    peer = Peer(aircraft, copy)
    peer.hold(state, settings | winds | {n: float(x) for n, x in moved_levers(start).items()})
    return peer
