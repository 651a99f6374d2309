"""A script's aircraft between two runs of the kernel, where frames are computed in NumPy."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsim.airframe.wind import WIND
from jaxsim.controls.channels import WAITED_FRAMES, ControlsStage
from jaxsim.core.clock import ClockStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import BALANCED, GROUND, owner_of, split_slot
from jaxsim.dynamics.initial_conditions import CONDITIONS, Initial, read_conditions
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.noise import key_inputs
from jaxsim.graph.program import Program, computable
from jaxsim.graph.vectors import NED, Vector
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.engines import Turbine
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.engine_run import gauges_of
from jaxsim.propulsion.ignition import CUTOFF, switch_slot

_ENGINE_STATES = ("n1", "n2", "set-running", "stalled", "itt-c", "engtemp-c", "oil-pressure-psi")
_LONG_AGO = 1e9  # frames


class Host:
    """The values of one aircraft's properties and slots, as plain numbers."""

    def __init__(self, model: AircraftModel) -> None:
        self.model, self.layout = model, model.layout
        self.values: dict[str, Any] = {}  # any other has its default
        self._key = key_inputs(None)

    def __getitem__(self, name: str) -> Any:
        return self.evaluated({name: self.frame()[name]})[name]

    def known(self, name: str) -> Any:
        """Return a name's value for a frame that folds it, or None if it has its default."""
        return 1.0 if name == GROUND else self.values.get(name)

    def frame(self, in_trim: bool = False) -> Frame:
        """Return a frame that reads the values as inputs, as the kernel's does."""

        def before(name: str) -> Value | None:
            return Input(name) if name in self.values else self.known(name)

        return Frame(self.layout, before, in_trim)

    def evaluated(self, values: Mapping[str, Value], extra: Mapping[str, Any] = {}) -> dict:
        return self.run(Program.of(computable(values)), extra)

    def run_all(self, values: Mapping[str, Value]) -> dict[str, Any]:
        """Evaluate values, and raise ``ModelError`` if one of them can't be computed."""
        return self.run(Program.of(values))

    def run(self, program: Program, extra: Mapping[str, Any] = {}) -> dict[str, Any]:
        found = program.eager({**self._key, **self.values, **extra})
        return {name: x if np.ndim(x) else float(x) for name, x in found.items()}

    def commit(self, frame: Frame, extra: Mapping[str, Any] = {}) -> None:
        """Store what a frame wrote."""
        frame.values.pop(BALANCED, None)
        self.values |= self.evaluated(frame.values, extra)

    def write(self, values: Mapping[str, float]) -> None:
        """Write properties as a file does."""
        frame = self.frame()
        for name, value in values.items():
            frame.output(name, value)
        self.commit(frame)

    def forget(self, is_chosen: Callable[[str], bool]) -> None:
        """Give these names their defaults again."""
        self.values = {name: x for name, x in self.values.items() if not is_chosen(name)}

    def step(self) -> Frame:
        """Return the part of a frame that follows the clock and the events."""
        self.model.stages.without(ClockStage).run(frame := self.frame())
        return frame

    def start_at(self, conditions: Mapping[str, float], frame: Frame) -> Initial:
        """Write the wind and the origin that the conditions give, and return their start."""
        frame.update(Vector().named(WIND, NED))
        frame.update({name: x for name, x in conditions.items() if name not in CONDITIONS})
        return read_conditions({n: x for n, x in conditions.items() if n in CONDITIONS}, frame)

    def place(self, start: Initial, earth_angle: float, frame: Frame) -> None:
        dynamics = self.model.dynamics
        frame.update(
            dict.fromkeys(dynamics.track, earth_angle if len(dynamics.track) == 1 else 0.0)
        )
        frame.update(dynamics.initial(start, frame))

    def pause(
        self, frame: Frame, passes: int, held: Iterable[Engine], steps_controls: bool = False
    ) -> None:
        """Run frames of no length. The ``held`` engines and the tanks keep their states.

        As in JSBSim, a turbine gives its running thrust in such a frame, even if it is stopped.
        """
        held, engines = list(held), self.model.airframe.engines
        turbines = [switch_slot(e, CUTOFF) for e in engines if isinstance(e.core, Turbine)]
        for _ in range(passes):
            frame.update(dict.fromkeys(turbines, 0.0))
            for stage in self.model.stages.without(ClockStage).stages:
                if steps_controls and isinstance(stage, ControlsStage):
                    frame.update(dict.fromkeys(self._channel_counters(), _LONG_AGO))
                    stage.run(replace(frame, in_trim=False))
                else:
                    stage.run(frame)
            for name in [*turbines, *engine_states(held, frame.values)]:
                frame.values.pop(name, None)
            for name in [name for name in frame.values if name.endswith("/contents-lbs")]:
                if name not in self.model.wiring.written:
                    del frame.values[name]

    def _channel_counters(self) -> list[str]:
        return [name for name in self.model.written if split_slot(name)[1] == WAITED_FRAMES]


def engine_states(engines: Iterable[Engine], names: Collection[str]) -> list[str]:
    """Return those of the names that these engines carry through time."""
    engines = list(engines)
    owners = {owner for engine in engines for owner in (engine.name, gauges_of(engine))}
    leaves = {f"{engine.name}/{leaf}" for engine in engines for leaf in _ENGINE_STATES}
    return [
        name
        for name in names
        if name in leaves or (owner_of(name) in owners and split_slot(name)[1] != "fed")
    ]
