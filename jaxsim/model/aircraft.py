"""``Aircraft``, the public class that trims an aircraft and makes its initial states."""

from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
from jax.typing import ArrayLike

from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.frame import Frame
from jaxsim.core.state import State
from jaxsim.core.status import Status, TrimError
from jaxsim.dynamics.initial_conditions import refuse_impossible
from jaxsim.dynamics.initialize_files import file_conditions
from jaxsim.dynamics.interface import Dynamics
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.events.event import Event
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.base import refuse_batches
from jaxsim.model.loaded import LoadedModel
from jaxsim.model.trim.diagnosis import explain
from jaxsim.model.trim.equations import placed, pose, steady_states
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.initial import read_initial

Conditions = Mapping[str, ArrayLike] | str | PathLike[str]


class Aircraft(LoadedModel[AircraftModel]):
    """An airframe with its controls and its equations of motion, as ``jaxsim.load`` returns it.

    It is static structure: close over it, or pass it to ``jax.jit`` as a static argument.
    """

    _events: tuple[Event, ...] | None = None  # those that ``with_events`` gave it

    @property
    def dynamics(self) -> Dynamics:
        """The equations of motion. ``dynamics.name`` is ``"point-mass"`` or ``"rigid-body"``."""
        return self.model.dynamics

    @property
    def dynamics_reason(self) -> str:
        """Why these equations of motion were chosen, as a phrase."""
        return self.model.dynamics_reason

    def trim(self, conditions: Conditions, params: Mapping[str, ArrayLike] | None = None) -> State:
        """Find steady flight with the engines running. This works under ``vmap`` and ``grad``.

        Trim moves α and one lever each for pitch, roll, yaw and thrust. It finds them itself,
        unless ``load`` was given ``levers``. Filters start steady, and actuators at their commands.
        Integrators start at zero or, in an engaged autopilot, at the values that hold the trim.

        With no speed, or with ``ic/h-agl-ft`` at 0, the aircraft is trimmed on the ground instead.
        Trim then finds the height, pitch and roll at which it rests on its contacts, moves no
        lever, and allows stopped engines. The state is a rigid body's, with ground contact on.

        Args:
            conditions: an altitude and a speed, such as ``ic/h-sl-ft`` and ``ic/vc-kts``, with any
                other ``ic/`` property or setting; each name ends in its unit. ``ic/phi-deg`` or
                ``ic/turn-rate-deg_sec`` makes it a turn. The name of an ``<initialize>`` file may
                be given instead.
            params: tunable parameters to trim with, in place of the XML's values.

        Returns:
            The trimmed state. Inside a JAX transform nothing can raise, so a failure is the
            state's ``status``, which every flight from that state reports.

        Raises:
            TrimError: if there is no steady flight at these conditions. The message gives the
                residuals, any lever at its limit, and what keeps any engine from running.
            ModelError: if a name is unknown, two conditions conflict, or ``dt`` is too coarse.

        Example:
            >>> import jaxsim
            >>> start = jaxsim.load("trainer").trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
            >>> round(float(start["fcs/throttle-cmd-norm"]), 2)
            0.8
        """
        return self._initial_state(conditions, params, is_trimmed=True)

    def start(self, conditions: Conditions, params: Mapping[str, ArrayLike] | None = None) -> State:
        """Make a state from conditions as they are given, without balancing the forces.

        Engines start steady at their throttles. Ground contact is on if the aircraft is so low
        that it touches, or is at rest within 50 ft of the ground.

        Args:
            conditions: as for ``trim``. They may also give α, the attitude and the body rates.
            params: tunable parameters, in place of the XML's values.

        Returns:
            The state, for ``simulate``.

        Raises:
            TrimError: if the conditions are under the ground, or beyond the equations' range, or a
                propeller has no steady speed.
            ModelError: if a name is unknown, two conditions conflict, or ``dt`` is too coarse.
        """
        return self._initial_state(conditions, params, is_trimmed=False)

    def conditions(self, file: str | PathLike[str], trim: bool = True) -> dict[str, float]:
        """Read an ``<initialize>`` file.

        Args:
            file: a path, or the name of a file in the aircraft's folder.
            trim: whether the conditions are for ``trim``, and not for ``start``. If so, the nose
                is turned into any wind.

        Returns:
            The ``ic/`` properties that give the same start.

        Raises:
            ModelError: if the file can't be read, or describes no possible flight.
        """
        beside = self.model.description.airframe_path.parent / file
        candidates = (Path(file), beside, Path(f"{beside}.xml"))
        path = next(filter(Path.is_file, candidates), Path(file))
        written, crabs = read_initial(path), trim or not self.dynamics.can_slip
        try:
            return file_conditions(written, Frame(self.model.layout), crabs)
        except ModelError as error:
            raise ModelError(error.cause, Source(path)) from None

    def with_events(self, events: Iterable[Event]) -> "Aircraft":
        """Return the aircraft with these events in place of its own. It takes the same states.

        ``params`` then lists the events' numbers too, so that they can be tuned.

        Args:
            events: the events, which run in this order in every flight.

        Returns:
            The aircraft.

        Raises:
            ModelError: if an event names an unknown property, or one that can't be set.
        """
        events = tuple(events)
        return self if events == self._events else self.model.cached(_with_events, events)

    def _initial_state(
        self, conditions: Conditions, params: Mapping[str, ArrayLike] | None, is_trimmed: bool
    ) -> State:
        if not isinstance(conditions, Mapping):
            conditions = self.conditions(conditions, is_trimmed)
        given = {**conditions, **(params or {})}
        refuse_batches(given)
        for name, value in given.items():
            if not is_traced(value):
                refuse_impossible(name, float(np.asarray(value)))
        state = steady_states(self.model, conditions, params, is_trimmed)
        code = state.status
        if not is_traced(code) and (status := Status(int(code))):
            if is_traced(given):  # under grad the status is known, but the conditions aren't
                raise TrimError(f"{self.name}: {status.cause}", status)
            refuse_coarse_step(state, self.name, self.dt)
            asked = ", ".join(f"{name} = {value}" for name, value in conditions.items())
            model, given, is_low = placed(self.model, conditions, params)
            posed = model.cached(pose, frozenset(given), is_trimmed, is_low)
            details = explain(model, posed, given, status)
            subject = f"{self.name} at {asked}" if asked else self.name
            raise TrimError(f"{subject}: {status.cause}{details}", status)
        return state


def _with_events(model: AircraftModel, events: tuple[Event, ...]) -> Aircraft:
    aircraft = Aircraft(model.with_events(tuple(event.rule() for event in events)))
    aircraft._events = events
    return aircraft


def on_ground(model: AircraftModel) -> Aircraft:
    """Return the aircraft as the rigid body that meets the ground."""
    return Aircraft(model.for_ground)


def suited_to(
    aircraft: Aircraft, settings: Collection[str], reads: Collection[str], is_piloted: bool = True
) -> Aircraft:
    """Return the aircraft with dynamics that suit these properties, unless the user chose."""
    model = aircraft.model.suited_to(settings, reads, is_piloted)
    return aircraft if model is aircraft.model else Aircraft(model)
