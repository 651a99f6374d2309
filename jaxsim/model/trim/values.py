"""The properties at the point where trim's solver stopped, and the inputs that they come from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxsim.core.frame import Frame
from jaxsim.core.slots import is_slot
from jaxsim.graph.program import Program, computable
from jaxsim.model.aircraft_model import AircraftModel

_MAX_LISTED = 8


def listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_MAX_LISTED]) + " and others" * (len(items) > _MAX_LISTED)


def own_inputs(model: AircraftModel, names: Iterable[str]) -> list[str]:
    """Return the aircraft's own inputs that the controls compute these from, the nearest first."""
    layout, names = model.layout, list(names)
    others = {*names, *model.written, *model.computed, *layout.settings, *layout.setters}
    sources = (name for name in model.wiring.sources(names) if name not in others)
    return [name for name in sources if not is_slot(name) and "/malfunction/" not in name]


class Values:
    """The values of a settled ``frame``, whose conditions and unknowns are ``inputs``."""

    def __init__(self, model: AircraftModel, frame: Frame, inputs: Mapping[str, Any]) -> None:
        self.model, self._frame, self._inputs = model, frame, inputs

    def __getitem__(self, name: str) -> float:
        return self.of([name])[name]

    def of(self, names: Sequence[str]) -> dict[str, float]:
        """Return several values for the cost of one. One that can't be computed is NaN."""
        program = Program.of(computable({name: self._frame[name] for name in names}))
        found = program.eager(self._inputs)
        return {name: float(found.get(name, np.nan)) for name in names}

    def shown(self, name: str) -> str:
        return f"{name} = {self[name]:.4g}"

    def traced(self, name: str) -> str:
        """Show a property with the inputs that the controls compute it from, those at 0 first."""
        switches = self.of(own_inputs(self.model, [name]))
        ordered = sorted(switches, key=lambda each: switches[each] != 0)
        shown = listed([f"{each} = {switches[each]:.4g}" for each in ordered])
        return self.shown(name) + (shown and f", which the controls set from {shown}")
