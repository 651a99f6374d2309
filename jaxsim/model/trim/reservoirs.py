"""Reservoirs: components that add to their own output each frame, as a hydraulic pressure does.

One fills over thousands of frames, which trim's few passes can't wait for.
"""

from collections.abc import Callable, Collection

from jaxsim.core.frame import Frame
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.ops import at_least, where
from jaxsim.graph.program import ancestors
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.governors import root_between
from jaxsim.model.trim.integrators import after_controls
from jaxsim.parsers.components import Component, FcsFunction, Summer

# One that takes longer, such as a count of wear, is meant to change during the flight.
_MAX_SECONDS = 60.0
_SAMPLES = 4  # of the rate, to estimate the time to fill


def reservoirs_of(model: AircraftModel) -> dict[str, Component]:
    """Return the components that feed themselves, have a ceiling, and affect the airframe."""
    found = {
        name: component
        for component in model.description.components
        if isinstance(component.rule, Summer | FcsFunction)
        and (clip := component.clip)
        and clip.low
        and clip.high
        and not clip.cyclic
        for name in component.targets
        if name in component.reads
    }
    affecting = model.wiring.sources(model.effectors) if found else ()
    return {name: component for name, component in found.items() if name in affecting}


def filled_levels(
    model: AircraftModel, frame: Frame, given: Collection[str]
) -> dict[str, tuple[Value, Value]]:
    """Return whether each reservoir fills, and the level at which it stops. ``given`` ones stay."""
    levels = {}
    for name, component in model.cached(reservoirs_of).items():
        low, high = frame.param(component.clip.low), frame.param(component.clip.high)
        # A signed sum is an integrator of some error, and at its limit it would spoil the trim.
        if name in given or name in frame.pinned or (is_unsigned := low >= 0.0) is False:
            continue
        probe, level = frame.fork(), Input(name)
        probe.values[name] = level
        gain = _as_function(after_controls(model, probe)[name] - level, level)
        start = frame[name]
        full = root_between(gain, start, high)
        part = (full - start) / _SAMPLES
        gains = (gain(start + part * (index + 0.5)) for index in range(_SAMPLES))
        frames = sum(part / at_least(each, 1e-20) for each in gains)
        fills = (full > start) & (frames * model.dt < _MAX_SECONDS) & is_unsigned
        levels[name] = fills, full
    return levels


def fill(levels: dict[str, tuple[Value, Value]], frame: Frame) -> None:
    frame.update({name: where(fills, full, frame[name]) for name, (fills, full) in levels.items()})


def _as_function(result: Value, argument: Input) -> Callable[[Value], Value]:
    """Return a function that repeats only the operations from ``argument`` to ``result``."""
    reached, steps = {argument.serial}, []
    for node in ancestors([result]):
        if any(getattr(operand, "serial", None) in reached for operand in node.operands):
            reached.add(node.serial)
            steps.append(node)

    def repeat(value: Value) -> Value:
        values = {argument.serial: value}
        for node in steps:
            assert node.op
            operands = (values.get(getattr(each, "serial", -1), each) for each in node.operands)
            value = values[node.serial] = node.op(*operands)
        return value

    return repeat
