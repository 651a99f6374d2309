"""Builds a ``Scenario`` from its file, and checks the file against its aircraft."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import Event, ModelError, TrimError, load
from jaxsim.analysis.feedback import check_loops
from jaxsim.dynamics.initial_conditions import is_condition, is_rival, refuse_impossible
from jaxsim.loading import BUILTIN_FOLDER, locate
from jaxsim.model.aircraft import Aircraft, suited_to
from jaxsim.model.lever import named_levers
from jaxsim.model.trim.placement import is_on_ground
from jaxsim.optimize import Term
from jaxsim.optimize.goals.at_event import EVENT_TIME
from jaxsim.optimize.goals.goal import MarginGoal, SignalGoal
from jaxsim.optimize.parameter_space import Space
from jaxsim.parsers.names import canonical
from jaxsim.scenario import event_tables
from jaxsim.scenario.amounts import Amounts, event_parameter, start_stream
from jaxsim.scenario.scenario import Scenario
from jaxsim.scenario.schema.draw_keys import Amount
from jaxsim.scenario.schema.top_level import ScenarioFile
from jaxsim.scenario.toml_file import ScenarioText, read_scenario

BUILTIN_SCENARIO = BUILTIN_FOLDER / "trainer.toml"
"""The path of the built-in scenario, which tunes the trainer's altitude and heading holds."""

_DEFAULT_RECORD = ("position/h-sl-ft", "velocities/vc-kts", "attitude/psi-deg")
_OPTIMIZERS = [
    "adabelief",
    "adagrad",
    "adam",
    "adamax",
    "amsgrad",
    "lion",
    "nadam",
    "radam",
    "rmsprop",
    "sgd",
    "yogi",
]


def load_scenario(path: str | PathLike[str] = BUILTIN_SCENARIO) -> Scenario:
    """Read a scenario file, and load its aircraft.

    Args:
        path: the TOML file. The default is the built-in scenario, which flies the trainer.

    Returns:
        The scenario, ready to fly or to tune.

    Raises:
        ModelError: for any mistake in the file or its aircraft, with the file, line and key.

    Example:
        >>> from jaxsim.scenario import load_scenario
        >>> scenario = load_scenario()
        >>> case = scenario.case({}, scenario.sample(0))
        >>> case.aircraft.name, case.seconds
        ('trainer', 60.0)
    """
    text = read_scenario(Path(path))
    file = text.parse()
    systems = [text.path.parent / Path(folder).expanduser() for folder in file.systems]
    aircraft, goals = _load_aircraft(text, file, systems), [table.goal() for table in file.goal]
    start = _start_conditions(text, file, aircraft)
    event_tables.check_names(text, file.event)
    amounts = Amounts(text, file, start)
    typical = {name: amounts.typical(start_stream(name)) for name in start}
    starts_on_ground = is_on_ground(aircraft.model, typical)
    if starts_on_ground and not aircraft.dynamics.can_slip:
        aircraft = Aircraft(aircraft.model.with_dynamics("rigid-body", "it starts on the ground"))
    events = event_tables.read_events(text, file.event, amounts)
    aircraft = suited_to(aircraft, *_names_used(file, events, aircraft), is_piloted=bool(file.plan))
    events = event_tables.recording_for(text, events, goals, aircraft)
    aircraft = event_tables.with_events(text, file.event, events, aircraft)
    scenario = Scenario(
        text=text,
        file=file,
        systems=systems,
        aircraft=aircraft,
        start=start,
        terms=[Term(**term.model_dump()) for term in file.cost],
        goals=goals,
        amounts=amounts,
        every=min(max(round(file.sample_seconds / file.dt), 1), round(file.seconds / file.dt)),
    )
    _check_names(scenario)
    signals = [term.signal for term in scenario.terms]
    signals += [g.signal for g in goals if isinstance(g, SignalGoal) and g.signal != EVENT_TIME]
    record = dict.fromkeys(map(aircraft.model.readable, file.record or signals or _DEFAULT_RECORD))
    scenario = replace(scenario, record=list(record), params=_tuned_params(scenario))
    _check_tuning(scenario)
    return scenario


def _load_aircraft(text: ScenarioText, file: ScenarioFile, systems: list[Path]) -> Aircraft:
    with text.at("aircraft"):
        model = locate(file.aircraft, text.path.parent)
    with text.at("airframe"):
        airframe = locate(file.airframe, text.path.parent) if file.airframe else None
    with text.at("levers"):
        named_levers(file.levers)
    with text.at("aircraft"):
        return load(
            model,
            dynamics=file.dynamics,
            dt=file.dt,
            airframe=airframe,
            command=file.command,
            systems=systems,
            zero_missing=file.zero_missing,
            levers=file.levers,
            ground=file.ground,
        )


def _names_used(
    file: ScenarioFile, events: Sequence[Event], aircraft: Aircraft
) -> tuple[list[str], list[str]]:
    """Return the properties that a scenario sets, and those that it reads."""
    plan, (settings, read_by_events) = file.plan, event_tables.names_in(events)
    settings += [*file.start, *file.params, *file.inputs, *(plan.controls if plan else ())]
    for pattern in file.tune.params if file.tune else ():
        with suppress(ModelError):  # it is an event's, or a later check reports it with its line
            settings += aircraft.params(pattern)
    tables: list[Any] = [*file.cost, *file.goal]
    evaluated = (name for table in tables for name in (table.signal, table.target))
    measured = (table.signal for table in file.measure)
    reads = [*file.record, *measured, *(plan.limits if plan else ()), *evaluated, *read_by_events]
    return settings, [name for name in reads if isinstance(name, str)]


def _start_conditions(
    text: ScenarioText, file: ScenarioFile, aircraft: Aircraft
) -> dict[str, Amount]:
    """Return ``[start]``, plus the conditions that only the ``initialize`` file gives."""
    if not file.initialize:
        return dict(file.start)
    relative = text.path.parent / file.initialize
    with text.at("initialize"):
        in_file = aircraft.conditions(
            relative if relative.is_file() else file.initialize, file.trim
        )
    kept = {n: x for n, x in in_file.items() if not any(is_rival(n, o) for o in file.start)}
    return file.start | {name: Amount.model_validate(value) for name, value in kept.items()}


def _tuned_params(scenario: Scenario) -> dict[str, float]:
    text, file, aircraft = scenario.text, scenario.file, scenario.aircraft
    with text.at("tune", "params"):
        params = aircraft.params(*file.tune.params) if file.tune else {}
    with text.at("params"):
        aircraft.model.settings(dict.fromkeys([*file.params, *params], 0.0))
    for name in sorted(params.keys() & {*file.start, *scenario.amounts.params, *file.inputs}):
        raise text.error(["tune", "params"], f"{name} can't be both tuned and set")
    return params


def _check_condition(name: str, support: tuple[float, float]) -> None:
    try:
        for value in filter(math.isfinite, support):
            refuse_impossible(name, value)
    except TrimError as error:
        raise ModelError(str(error)) from None


def _check_names(scenario: Scenario) -> None:
    """Check every property that the scenario names, and report a bad one with its line."""
    file, at = scenario.file, scenario.text.at
    for section in ("start", "params", "inputs"):
        for name, amount in getattr(file, section).items():
            with at(section, name):
                if not (section == "start" and is_condition(name)):
                    scenario.aircraft.model.settings({name: 0.0})
                elif not amount.base:
                    _check_condition(name, scenario.amounts.support(start_stream(name)))
                if section != "start":
                    value = amount.value if amount.is_constant else np.nan
                    scenario.aircraft.model.refuse_rudder(
                        scenario.aircraft.model.settings({name: value})
                    )
    for index, event in enumerate(file.event):
        for key in (key for key, amount in event.amounts.items() if not amount.is_constant):
            with at("event", index, *key):
                scenario.aircraft.model.settings({event_parameter(event.name, key): 0.0})
        for name in event.set:
            with at("event", index, "set", name):
                scenario.aircraft.model.refuse_rudder({canonical(name) or name: np.nan})
    with at("inputs"):
        scenario.aircraft.model.settings(dict.fromkeys(file.inputs, 0.0))
    with at("record"):
        for name in file.record:
            scenario.aircraft.model.readable(name)
    for index, measure in enumerate(file.measure):
        with at("measure", index, "signal"):
            scenario.aircraft.model.readable(measure.signal)
        if measure.after + file.dt > file.seconds:
            raise scenario.text.error(["measure", index, "after"], "the flight ends before this")
    for section in ("cost", "goal"):
        for index, table in enumerate(getattr(file, section)):
            for field, name in (("signal", table.signal), ("target", table.target)):
                with at(section, index, field):
                    if isinstance(name, str) and not getattr(table, "event", None):
                        scenario.aircraft.model.readable(name)


def _check_tuning(scenario: Scenario) -> None:
    settings, at = scenario.file.tune, scenario.text.at
    for index, goal in enumerate(scenario.goals):
        with at("goal", index):
            if isinstance(goal, SignalGoal):
                goal.check_time(scenario.file.seconds, scenario.file.dt)
            elif isinstance(goal, MarginGoal):
                check_loops(scenario.aircraft.model, goal.loop or ())
    if not settings:
        return
    with at("tune", "loops"):
        check_loops(scenario.aircraft.model, settings.loops or ())
    for pattern, table in settings.bounds.items():
        with at("tune", "bounds", pattern):
            Space.of(scenario.params, {pattern: table.bounds()})
    if (settings.optimizer or "adam").lower() not in _OPTIMIZERS:
        cause = f"expected one of {', '.join(_OPTIMIZERS)}"
        raise scenario.text.error(["tune", "optimizer"], cause)
