"""Propeller governors that an aircraft's own controls implement, by integrating a speed error."""

from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.ops import where
from jaxsim.graph.program import input_names
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.integrators import Influences, after_controls, integrators_of
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.blades import HELD_RPM, top_speed

_BISECTIONS = 16  # down to a tenth of an rpm, within which the error is linear


def controlled_blades(model: AircraftModel) -> dict[str, Engine]:
    """Return the engines whose blade angle the controls write, by the name of that property."""
    engines = (e for e in model.airframe.engines if e.propeller and e.propeller.blades.is_variable)
    by_angle = {f"{engine.name}/blade-angle": engine for engine in engines}
    return {name: engine for name, engine in by_angle.items() if name in model.wiring.written}


def find_held_speeds(model: AircraftModel, frame: Frame) -> None:
    """Tell each such propeller the speed at which its governor's integrator is at rest.

    A governor's error is often limited to a narrow band, in which Newton's method would never land.
    Bisection finds it, and a last secant step gives the speed its gradient.
    """
    for angle, engine in controlled_blades(model).items():
        influences = Influences(model, frame)
        for label in influences.on([influences.frame[angle]]):
            if "rpm" in input_names([_error_at(Input("rpm"), label, engine, model, frame)]):
                Memory(frame, engine.name)[HELD_RPM] = _speed_of_rest(label, engine, model, frame)
                break


def _error_at(rpm: Value, label: str, engine: Engine, model: AircraftModel, frame: Frame) -> Value:
    assert engine.propeller
    trial = frame.fork()
    trial[f"{engine.name}/propeller-rpm"] = rpm
    trial[f"{engine.name}/engine-rpm"] = rpm * engine.propeller.gear_ratio
    return after_controls(model, trial).param(integrators_of(model)[label].input)


def _speed_of_rest(label: str, engine: Engine, model: AircraftModel, frame: Frame) -> Value:
    """Return the rpm at which the integrator's input changes sign, or 0 if it never does."""
    assert engine.propeller
    ends: list[Value] = [0.0, 60 * top_speed(engine.propeller, engine.core)]
    errors = [_error_at(rpm, label, engine, model, frame) for rpm in ends]
    has_root = errors[0] * errors[1] < 0.0
    for _ in range(_BISECTIONS):
        middle = 0.5 * (ends[0] + ends[1])
        error = _error_at(middle, label, engine, model, frame)
        is_below = error * errors[0] > 0.0
        ends = [where(is_below, middle, ends[0]), where(is_below, ends[1], middle)]
        errors = [where(is_below, error, errors[0]), where(is_below, errors[1], error)]
    fraction = errors[0] / where(has_root, errors[0] - errors[1], 1.0)
    return where(has_root, ends[0] + (ends[1] - ends[0]) * fraction, 0.0)
