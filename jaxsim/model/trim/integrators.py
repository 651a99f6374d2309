"""The values at which an engaged autopilot's integrators must start, for it to hold the trim.

An inner loop's integrator makes the controls write what trim found for their lever. An outer loop's
makes the inner loop's error zero.
"""

from collections.abc import Collection, Iterable

from jaxsim.controls.channels import ControlsStage
from jaxsim.controls.pid import INTEGRAL
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.ops import exp
from jaxsim.graph.program import input_names
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.components import Pid

_SCALE, _STRETCH = 0.1, 8.0


def integrators_of(model: AircraftModel) -> dict[str, Pid]:
    """Return the components that have an integral term, by label, in the order that they run."""
    components = model.description.components
    return {c.label: c.rule for c in components if isinstance(c.rule, Pid) and c.rule.scheme}


def preload(label: str, position: Value, frame: Frame) -> None:
    """Set an integral from an unknown in −1…1. Its unit isn't known, so sinh spans ±150."""
    growth = exp(position * _STRETCH)
    Memory(frame, label)[INTEGRAL] = (growth - 1.0 / growth) * (_SCALE / 2)


def after_controls(model: AircraftModel, frame: Frame) -> Frame:
    """Return a copy of the frame after one more pass of the controls, with nothing pinned."""
    copy = frame.fork()
    copy.pinned = {}
    ControlsStage(model.description).run(copy)
    return copy


class Influences:
    """Which integrators each of the controls' values depends on, in one settled frame."""

    def __init__(self, model: AircraftModel, frame: Frame) -> None:
        self.integrators, probe = integrators_of(model), frame.fork()
        for label in self.integrators:
            Memory(probe, label)[INTEGRAL] = Input(label)
        # A second pass follows a value into a system that runs earlier.
        self.frame = after_controls(model, after_controls(model, probe))

    def on(self, values: Iterable[Value]) -> list[str]:
        """Return the integrators that these values depend on, with the innermost loop's first."""
        found = input_names(values)
        return [label for label in reversed(self.integrators) if label in found]

    def error_of(self, label: str) -> Value:
        return self.frame.param(self.integrators[label].input)


def pair_integrators(
    model: AircraftModel, frame: Frame, overruled: Collection[str]
) -> dict[str, str]:
    """Pair each integrator that needs a starting value with the condition that gives it.

    Args:
        model: the aircraft.
        frame: a settled frame.
        overruled: the properties that the controls write, but that trim sets.

    Returns:
        By integrator, either the overruled property that it must reproduce, or the label of the
        integrator whose input it must bring to zero.
    """
    if not integrators_of(model):
        return {}
    influences, pairs = Influences(model, frame), dict[str, str]()

    def pair(value: Value, condition: str) -> None:
        for label in influences.on([value]):
            if label not in pairs and label != condition:
                pairs[label] = condition
                return

    for name in overruled:
        pair(influences.frame[name], name)
    effects = (influences.frame[name] for name in (*model.effectors, *overruled))
    for label in influences.on(effects):
        pair(influences.error_of(label), label)
    return pairs


def preload_residuals(
    model: AircraftModel, frame: Frame, pairs: dict[str, str]
) -> dict[str, Value]:
    """Return, by integrator, the value that its starting value must bring to zero."""
    if not pairs:
        return {}
    rules, written = integrators_of(model), after_controls(model, frame)
    return {
        label: frame.param(rules[condition].input)
        if condition in rules and condition not in frame.pinned
        else written[condition] - frame[condition]
        for label, condition in pairs.items()
    }
