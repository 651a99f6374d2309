"""Flies the same cases in jaxsim and in JSBSim, and measures the differences."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsim import Case, Flight, Status, TrimError
from jaxsim.airframe import turbulence, wind
from jaxsim.backends.memory_limits import require_memory
from jaxsim.dynamics.initial_conditions import TURNS
from jaxsim.events.firing import reported_names
from jaxsim.graph.vectors import NED
from jaxsim.model.trim.levers import USUAL_LEVERS
from jaxsim.parsers.engines import Turboprop
from jaxsim.parsers.names import period_of, unindexed
from jaxsim.peer.aircraft_copy import is_in_xml
from jaxsim.peer.jobs import WIND_SETTINGS, WINDS, PeerStart
from jaxsim.peer.peer_process import PeerResult, fly_in_jsbsim, require_jsbsim
from jaxsim.peer.peer_start import Held
from jaxsim.scenario import Scenario

_USUAL = {name for names in USUAL_LEVERS.values() for name in names}
_TURBULENCE = [wind.ROUGH.format(axis) for axis in NED]
_MIN_RANGE = 1e-4  # relative to 1 + a signal's magnitude; float32 resolves little below that
_EVENT = "event/"
_DIVERGED = (Status.DIVERGED, Status.RUNAWAY)
_BYTES_PER_SAMPLE = 64  # for both simulators, and the comparison's working memory
_SIGNIFICANT_FRACTION = 0.25  # of a signal's range
# The smallest difference that matters, by unit. For other units it is a tenth of 1 + the signal's
# magnitude.
_SIGNIFICANT_ERRORS = {"deg": 3.0, "rad": 0.05, "deg_sec": 3.0, "rad_sec": 0.05, "norm": 0.15}
_SIGNIFICANT_ERRORS |= {"ft": 30.0, "meters": 10.0, "fps": 5.0, "kts": 3.0, "sec": 1.0}
# A signal is flat if it varies by less than this fraction of that difference: 0.03°, or 0.3 ft.
_FLAT_FRACTION = 0.01


@dataclass(frozen=True)
class Comparison:
    """The traces of the same cases in jaxsim and in JSBSim. ``compare`` makes one.

    Each trace is an array with a row for each case and a column for each sample. jaxsim's traces
    are NaN after the aircraft stops, and JSBSim's after it fails. Both are NaN after an event ends
    their flight, except for the events' own properties, such as ``event/NAME/time-sec``.

    Attributes:
        time: the time of each sample, in seconds.
        ours: jaxsim's trace of each recorded property, and of each that reports on an event.
        theirs: JSBSim's trace of each recorded property that it has.
        rest: jaxsim's value of each property before the first frame, with one for each case.
        notes: remarks for the user, such as why a case was left out or how JSBSim was started.
        is_whole: whether every case was flown. A case that has no trim is left out.
        has_diverged: whether any case diverged, in either simulator.
        ends: the time at which an event ended each case, or infinity: a row for jaxsim, and one
            for JSBSim.
    """

    time: np.ndarray
    ours: dict[str, np.ndarray]
    theirs: dict[str, np.ndarray]
    rest: dict[str, np.ndarray]
    notes: list[str]
    is_whole: bool
    has_diverged: bool
    ends: np.ndarray = field(default_factory=lambda: np.full((2, 1), np.inf))

    @property
    def parted(self) -> list[str]:
        """The properties in which the two simulators clearly disagree, in any case.

        The difference must exceed both a quarter of the signal's range and an absolute threshold
        for its unit, such as 3°, 30 ft or 3 kt.
        """
        found = []
        for name in self.theirs:
            errors, fractions = self._differences(name)
            threshold = _SIGNIFICANT_ERRORS.get(
                _unit(name), 0.1 * (1 + np.nanmax(abs(self.theirs[name]), initial=0.0))
            )
            found += [name] * bool(
                np.ma.filled(
                    (fractions > _SIGNIFICANT_FRACTION) & (errors > threshold), False
                ).any()
            )
        return found

    def largest(self, name: str) -> tuple[float, float]:
        """Return the largest difference between the simulators in one property.

        The moments in which an event has fired in one simulator, and has yet to in the other, are
        left out. The difference in ``event/NAME/time-sec`` gives their length.

        Args:
            name: a property in ``theirs``.

        Returns:
            The largest absolute difference in the property's own unit, and the largest as a
            fraction of its case's range in JSBSim, which is at most 1. A flat signal's range
            counts as at least 0.03°, 0.3 ft, 0.03 kt or the like. Both are NaN if no sample can be
            compared.

        Raises:
            KeyError: if the property is not in ``theirs``.
        """
        error, fraction = (float(np.ma.filled(x.max(), np.nan)) for x in self._differences(name))
        return error, fraction

    @cached_property
    def _is_between_firings(self) -> Any:
        """Whether, at each sample, one simulator awaits an event that the other has fired."""
        found = np.False_
        for name in (n for n in self.theirs if n.startswith(_EVENT) and n.endswith("/count")):
            differs = self.ours[name] != self.theirs[name]
            found = found | (differs & ~differs[:, -1:])
        return found

    def _differences(self, name: str) -> tuple[Any, Any]:
        """Return each case's largest difference, both absolute and as a fraction of its range."""
        theirs = np.ma.masked_invalid(self.theirs[name] + 0 * self.ours[name])
        theirs = np.ma.masked_where(self._is_between_firings, theirs)
        errors = abs(self.ours[name] - theirs).max(axis=1)
        # A value at an event has no range of its own, and may well be near zero.
        flat = 1.0 if name.startswith(_EVENT) else _FLAT_FRACTION
        flat *= _SIGNIFICANT_ERRORS.get(_unit(name), 0.0)
        min_range = np.ma.maximum(_MIN_RANGE * (1 + abs(theirs).max(axis=1)), flat)
        min_range = np.ma.maximum(errors, min_range)
        return errors, errors / np.ma.maximum(theirs.ptp(axis=1), min_range)


def _unit(name: str) -> str:
    return unindexed(name).rpartition("-")[2]


def _recorded_property(name: str) -> str:
    return name.split("/", 2)[-1] if name.startswith(_EVENT) else name


class _CaseTraces(NamedTuple):
    ours: dict[str, np.ndarray]
    theirs: dict[str, np.ndarray]
    rest: dict[str, jax.Array]
    is_finite: bool
    ends: tuple[float, float]


def compare(
    scenario: Scenario,
    cases: int | Sequence[int] = 4,
    engine: str = "auto",
    params: Mapping[str, float] | None = None,
    progress: Callable[[int], None] | None = None,
) -> Comparison:
    """Fly a scenario's first cases in jaxsim and in JSBSim. This needs the ``jsbsim`` package.

    JSBSim flies a private copy of the aircraft, in a separate process. Each simulator fires the
    scenario's events on its own state.

    Args:
        scenario: the scenario, whose ``record`` names the properties to compare.
        cases: how many of the first cases that ``jaxsim fly`` draws, or their numbers.
        engine: jaxsim's back end: ``"fused"``, ``"scan"`` or ``"auto"``.
        params: parameter values to use in both simulators, in place of those in the XML.
        progress: a function that is called after each case, with the number of cases done.

    Returns:
        The traces from both simulators.

    Raises:
        ModelError: if JSBSim is not installed or can't fly the scenario, if no case has a trim, or
            if the traces don't fit in memory.

    Example:
        >>> from jaxsim.scenario import load_scenario
        >>> from jaxsim.verify import compare
        >>> comparison = compare(load_scenario(), cases=1)
        >>> comparison.theirs["position/h-sl-ft"].shape, comparison.parted
        ((1, 600), [])
    """
    require_jsbsim()
    _refuse_what_jsbsim_cannot_fly(scenario)
    reports = (
        name for rule in scenario.aircraft.model.options.events for name in reported_names(rule)
    )
    scenario = replace(scenario, record=list(dict.fromkeys([*scenario.record, *reports])))
    numbers = cases if isinstance(cases, Sequence) else range(cases)
    samples = len(numbers) * len(scenario.record) * (scenario.frames // scenario.every)
    require_memory(
        _BYTES_PER_SAMPLE * samples, "the traces", "fly fewer cases, or sample less often"
    )
    notes: list[str] = []
    flown: list[_CaseTraces] = []
    failure: TrimError | None = None
    for done, case in enumerate(numbers, start=1):
        try:
            flown.append(_fly_both(scenario, case, params or {}, engine, notes))
        except TrimError as error:
            notes.append(f"case {case} is left out: {error.status.cause}")
            failure = failure or error
        if progress:
            progress(done)
    if not flown:
        raise scenario.text.error(["start"], str(failure))
    ours = {name: np.array([traces.ours[name] for traces in flown]) for name in flown[0].ours}
    theirs = {name: np.array([traces.theirs[name] for traces in flown]) for name in flown[0].theirs}
    rest = {name: np.array([traces.rest[name] for traces in flown]) for name in ours}
    for name in theirs:
        if period := period_of(_recorded_property(name)):
            if not name.startswith(_EVENT):
                theirs[name] = np.unwrap(theirs[name], period=period)
            ours[name] += period * np.round(np.nan_to_num(theirs[name] - ours[name]) / period)
    is_whole, has_diverged = (
        len(flown) == len(numbers),
        not all(traces.is_finite for traces in flown),
    )
    time = np.arange(1, scenario.frames // scenario.every + 1) * scenario.every * scenario.file.dt
    ends, notes = np.transpose([traces.ends for traces in flown]), list(dict.fromkeys(notes))
    return Comparison(time, ours, theirs, rest, notes, is_whole, has_diverged, ends)


def _refuse_what_jsbsim_cannot_fly(scenario: Scenario) -> None:
    aircraft, error = scenario.aircraft, scenario.text.error
    if aircraft.model.command != "surfaces":
        raise error(["aircraft"], "JSBSim flies only an aircraft that its surfaces control")
    for section in ("params", "inputs"):
        for name in getattr(scenario.file, section).keys() & aircraft.dynamics.states:
            advice = "for an upset, use [start] with trim = false"
            raise error([section, name], f"JSBSim can't be given {name}; {advice}")


def _fly_both(
    scenario: Scenario, case: int, params: Mapping[str, float], engine: str, notes: list[str]
) -> _CaseTraces:
    drawn = scenario.case(params, scenario.sample(case), engine)
    inputs = {**drawn.inputs, turbulence.ROTATION: 0.0}  # JSBSim has no input for it
    flight = replace(drawn, inputs=inputs, cost=None).fly(
        [*scenario.record, *WINDS.values(), *_TURBULENCE], every=1
    )
    conditions = scenario.conditions(scenario.sample(case)) | dict(params)
    peer = _fly_peer(scenario, drawn, conditions, flight, notes)
    if any(np.any(flight[name]) for name in _TURBULENCE):
        notes.append("both simulators fly the turbulence without its angular rates")
    if (status := Status(int(flight.status))) and not flight.ended:
        notes.append(f"case {case} ends at {flight.stop_time:.4g} s: {status.cause}")
    sampled, stop = np.s_[scenario.every - 1 :: scenario.every], float(flight.stop_time)
    time = np.asarray(flight.time)[sampled] - flight.dt / 2
    ours = {name: np.asarray(flight[name], float)[sampled] for name in scenario.record}
    ours = _blanked(ours, time > stop, keeps_events=bool(flight.ended))
    if peer_diverged := any(
        np.any(np.isnan(x) & np.isfinite(ours[name])) for name, x in peer.records.items()
    ):
        notes.append(f"case {case} diverges in JSBSim")
    return _CaseTraces(
        ours,
        _blanked(peer.records, time > peer.end, keeps_events=True),
        drawn.at_rest(ours),
        not peer_diverged and status not in _DIVERGED,
        (stop if flight.ended else np.inf, peer.end),
    )


def _blanked(
    traces: Mapping[str, np.ndarray], is_over: np.ndarray, keeps_events: bool
) -> dict[str, np.ndarray]:
    return {
        name: x if keeps_events and name.startswith(_EVENT) else np.where(is_over, np.nan, x)
        for name, x in traces.items()
    }


def _fly_peer(
    scenario: Scenario, drawn: Case, conditions: Mapping[str, Any], flight: Flight, notes: list[str]
) -> PeerResult:
    """Fly one case in JSBSim, with the total wind that jaxsim's ``flight`` recorded as an input."""
    aircraft = scenario.aircraft
    rules, start = aircraft.model.options.events, PeerStart(drawn, conditions, scenario.file.trim)
    if any(each.name in WIND_SETTINGS for rule in rules for each in rule.assignments):
        notes.append("JSBSim meets the wind that an event sets when jaxsim does")
    winds = {name: np.asarray(flight[total]) for name, total in WINDS.items()}
    why_not = _why_no_trim(scenario, conditions, start.winds, start.held)
    with tempfile.TemporaryDirectory() as folder:
        job = start.job(
            Path(folder),
            may_trim=not why_not,
            inputs=start.settings(drawn.inputs) | winds,
            record=[n for n in scenario.record if n not in (*WIND_SETTINGS, *_TURBULENCE)],
            frames=scenario.frames,
            every=scenario.every,
        )
        flown = fly_in_jsbsim(aircraft, job)
    if not flown.has_trimmed:
        notes.append(f"JSBSim starts from jaxsim's state, as {why_not or 'its own trim failed'}")
    notes += [f"{name} doesn't run in JSBSim" for name in flown.stopped_engines]
    notes += [f"JSBSim has no {n} to compare" for n in scenario.record if n not in flown.records]
    return flown


def _why_no_trim(
    scenario: Scenario,
    conditions: Mapping[str, Any],
    winds: Mapping[str, float],
    held: Held,
) -> str | None:
    """Return why JSBSim's own trim can't be trusted for this case, or None if it can."""
    aircraft, engines = scenario.aircraft, scenario.aircraft.model.airframe.engines
    moved = (name for name, x in (held.levers | held.kept).items() if x and "contents" not in name)
    own = (*held.overruled, *(name for name in moved if unindexed(name) not in _USUAL))
    lever = next(iter(own), "").removesuffix("/initial-integrator-value")
    obstacles = {
        "the case starts on the ground": held.is_on_ground,
        "the case isn't trimmed": not scenario.file.trim,
        f"JSBSim's trim can't move {lever}": lever,
        "[params] changes the XML": any(is_in_xml(aircraft, n) for n in scenario.file.params),
        "there is wind": any(winds.values()),
        "the case starts in a turn": any(name in conditions for name in TURNS),
        "the aircraft has no engine": not engines,
        "JSBSim's turboprops fall to idle after a trim": any(
            isinstance(engine.core, Turboprop) for engine in engines
        ),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)
