"""Finds the outputs that a script asks for, but that depend on something that jaxsim lacks."""

from collections.abc import Callable, Mapping

from jaxsim.core.frame import Frame
from jaxsim.core.slots import is_override
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.program import computable
from jaxsim.model.aircraft_model import AircraftModel

Read = Callable[[Frame], Value]


def unavailable(model: AircraftModel, reads: Mapping[str, Read]) -> set[str]:
    """Return the keys of those values that can't be computed, such as a magnetometer's."""
    layout = model.layout

    def before(name: str) -> Value | None:
        return Input(name) if layout.defines(name) and not is_override(name) else None

    model.stages.run(frame := Frame(layout, before))
    wanted = {f"wanted {key}": read(frame.branch()) for key, read in reads.items()}
    found = computable(frame.values | wanted)
    return {key for key in reads if f"wanted {key}" not in found}
