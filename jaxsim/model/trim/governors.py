"""Propeller governors that an aircraft's own controls implement, by integrating a speed error."""

from collections.abc import Callable
from functools import partial

from jaxsim.controls.pid import INTEGRAL
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.ops import equal, nonzero, where
from jaxsim.graph.program import input_names
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.integrators import Influences, after_controls, integrators_of
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.blades import HELD_RPM, top_speed

_BISECTIONS = 16  # down to a tenth of an rpm, within which the error is linear
_MAX_INTEGRAL = 150.0


def controlled_blades(model: AircraftModel) -> dict[str, Engine]:
    """Return the engines whose blade angle the controls write, by the name of that property."""
    engines = (e for e in model.airframe.engines if e.propeller and e.propeller.blades.is_variable)
    by_angle = {f"{engine.name}/blade-angle": engine for engine in engines}
    return {name: engine for name, engine in by_angle.items() if name in model.wiring.written}


def find_held_speeds(model: AircraftModel, frame: Frame) -> None:
    """Tell each such propeller the speed at which its governor's integrator is at rest."""
    for angle, engine in controlled_blades(model).items():
        assert engine.propeller
        influences, top = Influences(model, frame), 60 * top_speed(engine.propeller, engine.core)
        for label in influences.on([influences.frame[angle]]):
            error = partial(_error_at, label, engine, model, frame)
            if "rpm" in input_names([error(Input("rpm"))]):
                Memory(frame, engine.name)[HELD_RPM] = root_between(error, 0.0, top)
                break


def preload_governors(model: AircraftModel, frame: Frame) -> None:
    """Start each governor's integrator at the value that gives the settled blade angle."""
    for angle in controlled_blades(model):
        influences = Influences(model, frame)
        for label in influences.on([influences.frame[angle]])[:1]:
            excess = partial(_excess_angle, label, angle, model, frame)
            Memory(frame, label)[INTEGRAL] = root_between(excess, -_MAX_INTEGRAL, _MAX_INTEGRAL)


def _error_at(label: str, engine: Engine, model: AircraftModel, frame: Frame, rpm: Value) -> Value:
    assert engine.propeller
    trial = frame.fork()
    trial[f"{engine.name}/propeller-rpm"] = rpm
    trial[f"{engine.name}/engine-rpm"] = rpm * engine.propeller.gear_ratio
    return after_controls(model, trial).param(integrators_of(model)[label].input)


def _excess_angle(
    label: str, angle: str, model: AircraftModel, frame: Frame, integral: Value
) -> Value:
    trial = frame.fork()
    Memory(trial, label)[INTEGRAL] = integral
    return after_controls(model, trial)[angle] - frame[angle]


def root_between(function: Callable[[Value], Value], low: float, high: float) -> Value:
    """Return where a function reaches zero between two bounds, or 0 if it never does.

    A governor's signals are often limited to a narrow band, in which Newton's method would never
    land. Bisection finds it, and a last secant step gives the root its gradient.
    """
    ends: list[Value] = [low, high]
    values = [function(end) for end in ends]
    has_root = (values[0] * values[1] <= 0.0) & nonzero(values[0] - values[1])
    is_rising = values[1] > values[0]
    for _ in range(_BISECTIONS):
        middle = 0.5 * (ends[0] + ends[1])
        value = function(middle)
        # If the function is zero all the way to a bound, this finds where that stretch begins.
        is_short = where(equal(value, 0.0), equal(values[0], 0.0), equal(value < 0.0, is_rising))
        ends = [where(is_short, middle, ends[0]), where(is_short, ends[1], middle)]
        values = [where(is_short, value, values[0]), where(is_short, values[1], value)]
    fraction = values[0] / where(has_root, values[0] - values[1], 1.0)
    return where(has_root, ends[0] + (ends[1] - ends[0]) * fraction, 0.0)
