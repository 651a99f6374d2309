"""Surveys an aircraft: where it trims, and what its controls can hold."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxsim import ModelError, ModelWarning, Status, TrimError, load
from jaxsim.loading import DEFAULT_DT
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.lever_search import search_levers
from jaxsim.parsers.names import indexed
from jaxsim.scenario.starter.bench import Bench, Settings
from jaxsim.scenario.starter.envelope import (
    HEIGHT,
    SPEED,
    Envelope,
    Given,
    find_envelope,
    guess_envelope,
    nearest_miss,
    trim_at,
)
from jaxsim.scenario.starter.loop_gains import candidate_gains, closed_loop_gains, to_tune
from jaxsim.scenario.starter.setpoints import Setpoint, find_setpoints
from jaxsim.scenario.starter.switches import (
    AutopilotMode,
    ModeSearch,
    modes_to_try,
    switch_positions,
)

GEAR = "gear/gear-cmd-norm"
_TIME_STEPS = (DEFAULT_DT, 0.004, 0.001)


@dataclass(frozen=True)
class Survey:
    """What a first scenario needs to know about an aircraft."""

    aircraft: Aircraft
    settings: Settings  # those that trim is given, such as the gear's
    envelope: Envelope
    trim_failure: str | None  # trim's explanation, if the envelope is only a guess
    surfaces: dict[str, str]  # by axis
    setpoints: list[Setpoint]
    mode: AutopilotMode
    other_switches: list[tuple[str, float]]
    tuned: list[str]
    other_gains: list[str]


def survey(path: Path, systems: Sequence[Path] = ()) -> Survey:
    """Load an aircraft, and find its envelope, its modes and its gains."""
    # Any flight of the scenario repeats the warnings that apply to it.
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        aircraft, settings, envelope = _find_trim(path, systems)
        found = _survey_in(envelope, aircraft, settings, {})
        # An autopilot that is always on may saturate, and defeat trim, until it has its setpoints.
        setpoints = {each.name: each.condition for each in found.mode.held if each.condition}
        retries = setpoints and not envelope
        if retries and (envelope := find_envelope(aircraft.model, {**settings, **setpoints})):
            return _survey_in(envelope, aircraft, settings, setpoints)
        return found


def _survey_in(
    found: Envelope | None, aircraft: Aircraft, settings: Settings, known_setpoints: Given
) -> Survey:
    """Survey the controls in the middle of the envelope or, if there is none, at a guess."""
    model, envelope = aircraft.model, found or nearest_miss(aircraft.model, settings)
    failure = None if found else _trim_failure(aircraft, {**envelope.centre, **settings})
    feet, knots = envelope.centre[HEIGHT], envelope.centre[SPEED]
    state = trim_at(model, {**settings, **known_setpoints}, feet, knots)
    surfaces = _surfaces(model)
    moved = list(dict.fromkeys(surfaces.values())) or model.effectors
    gains = candidate_gains(model)
    numbers = {t.name: t.stored for matched in gains.values() for t in matched.values()}
    bench = Bench(model, state, [*moved, *model.outputs], numbers)
    positions = switch_positions(bench, moved)
    setpoints = find_setpoints(bench, knots, modes_to_try(positions))
    search = ModeSearch(bench, positions, setpoints, moved)
    mode = search.best()
    closed = closed_loop_gains(bench, gains, mode, setpoints, moved)
    tuned = to_tune(model, closed)
    return Survey(
        aircraft=aircraft,
        settings=settings,
        envelope=envelope,
        trim_failure=failure,
        surfaces=surfaces,
        setpoints=setpoints,
        mode=mode,
        other_switches=search.alternatives(mode),
        tuned=tuned,
        other_gains=[pattern for pattern in closed if pattern not in tuned],
    )


def _find_trim(path: Path, systems: Sequence[Path]) -> tuple[Aircraft, Settings, Envelope | None]:
    """Find an envelope, with a shorter time step if the airframe is too quick for the usual one."""
    for dt in _TIME_STEPS:
        aircraft = load(path, dt=dt, systems=systems, zero_missing=True)
        if aircraft.model.command == "surfaces":  # only the rigid body flies as JSBSim does
            aircraft = Aircraft(aircraft.model.as_rigid_body)
        model, choices = aircraft.model, list(_configurations(aircraft.model))
        for settings in choices:
            if envelope := find_envelope(model, settings):
                return aircraft, settings, envelope
        guess = guess_envelope(model).centre
        if trim_at(model, choices[0], guess[HEIGHT], guess[SPEED]).status != Status.TRIM_STEP:
            break
    return aircraft, choices[0], None


def _configurations(model: AircraftModel) -> Iterator[dict[str, float]]:
    """Yield the settings to trim with: gear up, and then also the propeller levers forward."""
    read = model.wiring.sources(model.effectors)
    clean = {GEAR: 0.0} if GEAR in read and GEAR not in model.written else {}
    yield clean
    levers = [indexed("fcs/advance-cmd-norm", i) for i in range(len(model.airframe.engines))]
    if forward := {name: 1.0 for name in levers if name in read and name not in model.written}:
        yield clean | forward


def _trim_failure(aircraft: Aircraft, conditions: Settings) -> str | None:
    try:
        aircraft.trim(conditions)
    except (TrimError, ModelError) as error:
        return str(error)
    return None


def _surfaces(model: AircraftModel) -> dict[str, str]:
    """Return the property that moves the airframe most on each axis, and the first throttle."""
    if model.command != "surfaces":
        return {}
    levers = search_levers(model, frozenset(), tuple(model.effectors), True)
    found = {axis: lever.names[0] for axis, lever in levers.items()}
    return found | ({"thrust": "fcs/throttle-pos-norm"} if model.airframe.engines else {})
