"""Describes a case's start to JSBSim."""

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import Case
from jaxsim.airframe import wind
from jaxsim.core.parameter_keys import canonical_key
from jaxsim.dynamics.initial_conditions import is_condition
from jaxsim.graph.vectors import NED
from jaxsim.peer.aircraft_copy import as_in_copy, is_in_xml, write_copy
from jaxsim.peer.overruling import IS_SETTLING
from jaxsim.peer.peer_events import plain_event
from jaxsim.peer.peer_process import STATE, PeerJob
from jaxsim.peer.peer_start import held_values, starting_state

# JSBSim has only a steady wind, which is given the total of jaxsim's.
WINDS = {wind.WIND.format(axis): wind.TOTAL.format(axis) for axis in NED}
WIND_SETTINGS = (*wind.SETTINGS, wind.SPEED, wind.DIRECTION)


class PeerStart:
    """A case's start, as JSBSim must be given it. ``conditions`` are those that it was made from.

    Attributes:
        winds: the wind at the start.
        held: what trim has moved.
    """

    def __init__(self, case: Case, conditions: Mapping[str, Any], is_trimmed: bool) -> None:
        self._aircraft = aircraft = case.aircraft
        self._given = {n: float(x) for n, x in conditions.items() if not is_condition(n)}
        self._params = {name: float(np.asarray(x)) for name, x in case.params.items()}
        both = self._given | self._params
        self._in_xml = {name: x for name, x in both.items() if is_in_xml(aircraft, name)}
        self._state = starting_state(aircraft, case.start, [*STATE.values(), *WINDS.values()])
        self.winds = {name: self._state[total] for name, total in WINDS.items()}
        self.held = held_values(aircraft.model, conditions, case.start, is_trimmed)

    def settings(self, values: Mapping[str, Any], skipped: Container[str] = ()) -> dict[str, Any]:
        """Return settings as JSBSim's copy of the aircraft takes them, without the wind's."""
        named = self._aircraft.model.settings({n: x for n, x in values.items() if n not in skipped})
        names = (name for name in named if name not in WIND_SETTINGS)
        return {name: as_in_copy(name, np.asarray(named[name])[()], self._in_xml) for name in names}

    def job(self, folder: Path, **flight: Any) -> PeerJob:
        """Write the aircraft's copy into a folder. ``flight`` has the job's other fields."""
        held, both, rules = (
            self.held,
            self._given | self._params,
            self._aircraft.model.options.events,
        )
        named = {canonical_key(name): name for name in both}
        keys = (number.key for rule in rules for number in rule.numbers)
        in_events = {key: both[named[key]] for key in keys if key and key in named}
        elsewhere = {*self._in_xml, *(named[key] for key in in_events)}
        switch = [IS_SETTLING] if held.overruled else []
        return PeerJob(
            copy=str(write_copy(self._aircraft, self._in_xml, folder, held.overruled)),
            conditions={name: self._state[source] for name, source in STATE.items()},
            settings=self.settings(self._given, elsewhere),
            held=self.winds | held.levers | dict.fromkeys(switch, 1.0),
            kept=held.kept | held.latches,
            increments=held.increments,
            changes=self.settings(self._params, elsewhere) | dict.fromkeys(switch, 0.0),
            events=[plain_event(rule, in_events, WIND_SETTINGS) for rule in rules],
            stopped_at_start=held.stopped_engines,
            **flight,
        )
