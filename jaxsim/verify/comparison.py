"""The same cases in both simulators."""

import tempfile
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsim import Aircraft, Case, Flight, State, Status, TrimError
from jaxsim.airframe import turbulence, wind
from jaxsim.airframe.motion import publish_motion
from jaxsim.backends.memory_limits import require_memory
from jaxsim.core.frame import Frame
from jaxsim.dynamics.initial_conditions import TURNS, is_condition
from jaxsim.graph.vectors import NED
from jaxsim.model.trim.equations import moved_levers
from jaxsim.parsers.engines import Turboprop
from jaxsim.parsers.names import period_of, unindexed
from jaxsim.scenario import Scenario
from jaxsim.verify.aircraft_copy import as_in_copy, is_in_xml, write_copy
from jaxsim.verify.peer_process import STATE, PeerJob, fly_in_jsbsim, require_jsbsim

_WINDS = {wind.WIND.format(axis): wind.TOTAL.format(axis) for axis in NED}
_ROUGH = [wind.ROUGH.format(axis) for axis in NED]
_LEAST_RANGE = 1e-4  # of a signal's size, plus one: float32 shows little below that
_DIVERGED = (Status.DIVERGED, Status.RUNAWAY)
_BYTES_A_SAMPLE = 64  # in both simulators, with the work of comparing them
_PLAIN = 0.25  # of a signal's range
# By unit: a difference that matters, however little the signal moves. Else a tenth of its size.
_FELT = {"deg": 3.0, "rad": 0.05, "deg_sec": 3.0, "rad_sec": 0.05, "norm": 0.15}
_FELT |= {"ft": 30.0, "meters": 10.0, "fps": 5.0, "kts": 3.0}


@dataclass(frozen=True)
class Comparison:
    """Arrays have a row for each case. They are NaN after an aircraft stops."""

    time: np.ndarray
    ours: dict[str, np.ndarray]
    theirs: dict[str, np.ndarray]  # of what JSBSim has
    rest: dict[str, np.ndarray]  # ours, before the first frame
    notes: list[str]
    is_whole: bool  # no case was left out
    has_diverged: bool  # a case did, in either simulator

    @property
    def parted(self) -> list[str]:
        """The signals in which the two plainly part: by much of the range, and enough to feel."""
        found = []
        for name in self.theirs:
            errors, shares = self._differences(name)
            ending = unindexed(name).rpartition("-")[2]
            felt = _FELT.get(ending, 0.1 * (1 + np.nanmax(abs(self.theirs[name]), initial=0.0)))
            found += [name] * bool(np.ma.filled((shares > _PLAIN) & (errors > felt), False).any())
        return found

    def largest(self, name: str) -> tuple[float, float]:
        """The largest difference, and the largest as a share of its case's range in JSBSim."""
        error, share = (float(np.ma.filled(x.max(), np.nan)) for x in self._differences(name))
        return error, share

    def _differences(self, name: str) -> tuple[Any, Any]:
        theirs = np.ma.masked_invalid(self.theirs[name] + 0 * self.ours[name])
        errors = abs(self.ours[name] - theirs).max(axis=1)
        least = np.ma.maximum(errors, _LEAST_RANGE * (1 + abs(theirs).max(axis=1)))
        return errors, errors / np.ma.maximum(theirs.ptp(axis=1), least)


class _Pair(NamedTuple):
    ours: dict[str, np.ndarray]
    theirs: dict[str, np.ndarray]
    rest: dict[str, jax.Array]
    is_finite: bool


def compare(
    scenario: Scenario,
    cases: int = 4,
    engine: str = "auto",
    params: Mapping[str, float] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Comparison:
    """The scenario's first ``cases``, as ``jaxsim fly`` draws them, with ``params`` in its XML."""
    require_jsbsim()
    _refuse_what_jsbsim_cannot_fly(scenario)
    samples = cases * len(scenario.record) * (scenario.frames // scenario.every)
    require_memory(_BYTES_A_SAMPLE * samples, "the traces", "fly fewer cases, or sample less often")
    notes: list[str] = []
    flown: list[_Pair] = []
    for case in range(cases):
        try:
            flown.append(_fly_both(scenario, case, params or {}, engine, notes))
        except TrimError as error:
            notes.append(f"case {case} is left out: {error.status.cause}")
        if progress:
            progress(case + 1)
    if not flown:
        raise scenario.text.error(["start"], notes[0])
    ours = {name: np.array([pair.ours[name] for pair in flown]) for name in flown[0].ours}
    theirs = {name: np.array([pair.theirs[name] for pair in flown]) for name in flown[0].theirs}
    rest = {name: np.array([pair.rest[name] for pair in flown]) for name in ours}
    for name in theirs:
        if period := period_of(name):
            theirs[name] = np.unwrap(theirs[name], period=period)
            ours[name] += period * np.round((theirs[name] - ours[name]) / period)
    is_whole, has_diverged = len(flown) == cases, not all(pair.is_finite for pair in flown)
    time = np.arange(1, scenario.frames // scenario.every + 1) * scenario.every * scenario.file.dt
    return Comparison(time, ours, theirs, rest, list(dict.fromkeys(notes)), is_whole, has_diverged)


def _refuse_what_jsbsim_cannot_fly(scenario: Scenario) -> None:
    aircraft, error = scenario.aircraft, scenario.text.error
    if not aircraft.model.description.is_aircraft or aircraft.model.command != "surfaces":
        raise error(["aircraft"], "JSBSim flies only a whole aircraft, by its surfaces")
    for section in ("params", "inputs"):
        for name in getattr(scenario.file, section).keys() & aircraft.dynamics.states:
            advice = "for an upset, use [start] with trim = false"
            raise error([section, name], f"JSBSim can't be given {name}; {advice}")


def _fly_both(
    scenario: Scenario, case: int, params: Mapping[str, float], engine: str, notes: list[str]
) -> _Pair:
    drawn = scenario.case(params, scenario.case_key(case), engine)
    inputs = {**drawn.inputs, turbulence.ROTATION: 0.0}  # JSBSim can't be given it
    flight = replace(drawn, inputs=inputs, cost=None).fly(
        [*scenario.record, *_WINDS.values(), *_ROUGH], every=1
    )
    conditions = scenario.conditions(scenario.case_key(case)) | dict(params)
    theirs = _fly_peer(scenario, drawn, conditions, flight, notes)
    if any(np.any(flight[name]) for name in _ROUGH):
        notes.append("both fly the turbulence without its rates of turn")
    if status := Status(int(flight.status)):
        notes.append(f"case {case} ends at {flight.stop_time:.4g} s: {status.cause}")
    is_flying, sampled = (
        flight.time <= flight.stop_time,
        np.s_[scenario.every - 1 :: scenario.every],
    )
    ours = {
        n: np.where(is_flying, np.asarray(flight[n], float), np.nan)[sampled]
        for n in scenario.record
    }
    if is_lost := any(np.any(np.isnan(theirs[name]) & np.isfinite(ours[name])) for name in theirs):
        notes.append(f"case {case} diverges in JSBSim")
    return _Pair(ours, theirs, drawn.at_rest(ours), not is_lost and status not in _DIVERGED)


def _fly_peer(
    scenario: Scenario, drawn: Case, conditions: Mapping[str, Any], flight: Flight, notes: list[str]
) -> dict[str, np.ndarray]:
    """It is given the wind that ``flight`` met, whatever made it."""
    aircraft = scenario.aircraft
    given = {n: float(x) for n, x in conditions.items() if not is_condition(n)}
    params = {name: float(np.asarray(x)) for name, x in drawn.params.items()}
    numbers = {n: x for n, x in (given | params).items() if is_in_xml(aircraft, n)}

    def for_peer(values: Mapping[str, Any], skipped: Container[str] = ()) -> dict[str, Any]:
        named = aircraft.model.settings({n: x for n, x in values.items() if n not in skipped})
        names = (name for name in named if name not in wind.SETTINGS)
        return {name: as_in_copy(name, np.asarray(named[name])[()], numbers) for name in names}

    settings, changes = for_peer(given, numbers), for_peer(params, numbers)
    inputs = for_peer(drawn.inputs) | {name: np.asarray(flight[t]) for name, t in _WINDS.items()}
    state = _starting_state(aircraft, drawn.start)
    winds = {name: state[total] for name, total in _WINDS.items()}
    why_not = _why_no_trim(scenario, conditions, winds)
    with tempfile.TemporaryDirectory() as folder:
        job = PeerJob(
            copy=str(write_copy(aircraft, numbers, Path(folder))),
            conditions={name: state[source] for name, source in STATE.items()},
            settings=settings,
            may_trim=not why_not,
            held=winds | {name: float(x) for name, x in moved_levers(drawn.start).items()},
            changes=changes,
            inputs=inputs,
            record=[name for name in scenario.record if name not in (*wind.SETTINGS, *_ROUGH)],
            frames=scenario.frames,
            every=scenario.every,
        )
        flown = fly_in_jsbsim(aircraft, job)
    if not flown.has_trimmed:
        notes.append(f"JSBSim starts from jaxsim's state, as {why_not or 'its own trim failed'}")
    notes += [f"{name} doesn't run in JSBSim" for name in flown.stopped_engines]
    notes += [f"JSBSim has no {n} to compare" for n in scenario.record if n not in flown.records]
    return flown.records


def _starting_state(aircraft: Aircraft, start: State) -> dict[str, float]:
    held = {name: np.asarray(value).tolist() for name, value in start.held.items()}
    frame = Frame(aircraft.model.layout, held.get, in_trim=True)
    publish_motion(aircraft.dynamics.observe(frame).motion, frame)
    return {name: frame[name] for name in (*STATE.values(), *_WINDS.values())}


def _why_no_trim(
    scenario: Scenario, conditions: Mapping[str, Any], winds: Mapping[str, float]
) -> str | None:
    """JSBSim starts by its own trim only where that is sound."""
    aircraft = scenario.aircraft
    obstacles = {
        "the case isn't trimmed": not scenario.file.trim,
        "[params] changes its XML": any(is_in_xml(aircraft, n) for n in scenario.file.params),
        "there is wind": any(winds.values()),
        "it is a turn": any(name in conditions for name in TURNS),
        "it has no engine": not aircraft.model.airframe.engines,
        "its turboprops fall to idle after a trim": any(
            isinstance(engine.core, Turboprop) for engine in aircraft.model.airframe.engines
        ),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)
