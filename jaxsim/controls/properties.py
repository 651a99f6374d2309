"""The properties that loading a control system creates, built-in ones among them."""

import math
from functools import partial
from itertools import chain

from jaxsim.controls.delay import LINE, line_length
from jaxsim.controls.functions import evaluate, latched_value
from jaxsim.controls.pid import INTEGRAL
from jaxsim.frame import TIME, Frame, Layout, Memory, memory_name
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import indicator, nonzero
from jaxsim.parsers.components import Actuator, Component, Pid, Sensor, Switch
from jaxsim.parsers.model import Description
from jaxsim.parsers.names import SURFACES, indexed
from jaxsim.parsers.sections import Declaration

LEVERS = ("throttle", "mixture", "advance", "feather")
_COMMANDS = (
    "aileron elevator rudder flap speedbrake spoiler steer "
    "pitch-trim roll-trim yaw-trim left-brake right-brake center-brake"
)


def declare_controls(model: Description, layout: Layout) -> dict[str, Declaration]:
    """Adds the controls' properties to ``layout``. Returns the declarations that took effect."""
    _declare_built_ins(model.engine_count, layout)
    for name, expression in model.definitions.items():
        layout.derived[name] = partial(evaluate, expression)
    functions = [f for s in model.sections for f in (*s.pre_functions, *s.post_functions)]
    if model.airframe:
        functions += chain(model.airframe.aerodynamics.functions, *model.airframe.aerodynamics.axes)
    layout.derived |= {f.name: partial(latched_value, f) for f in functions if f.name}
    effective: dict[str, Declaration] = {}

    def declare(declaration: Declaration) -> None:
        if layout.is_unmodelled(declaration.name):
            return
        if declaration.overrides or declaration.name not in layout.defaults:
            layout.defaults[declaration.name] = declaration.value
            effective[declaration.name] = declaration

    for declaration in model.airframe.declarations if model.airframe else ():
        declare(declaration)
    for section in model.sections:
        for declaration in section.declarations:
            declare(declaration)
        for channel in section.channels:
            for component in channel.components:
                _declare_component(component, channel.rate * layout.dt, layout)
    return effective


def _declare_built_ins(engine_count: int, layout: Layout) -> None:
    zero = [f"fcs/{command}-cmd-norm" for command in _COMMANDS.split()]
    zero += ["gear/tailhook-pos-norm", "fcs/wing-fold-pos-norm", TIME]
    for surface in SURFACES:
        zero += [f"fcs/{surface}-pos-{unit}" for unit in ("rad", "deg", "norm")]
        layout.setters[f"fcs/{surface}-pos-rad"] = partial(_set_angle, surface, 1.0, 180 / math.pi)
        layout.setters[f"fcs/{surface}-pos-deg"] = partial(_set_angle, surface, math.pi / 180, 1.0)
        if surface != "flap":
            layout.derived[f"fcs/mag-{surface}-pos-rad"] = partial(_magnitude, surface)
    for engine in range(engine_count):
        for end in ("cmd", "pos"):
            zero += [indexed(f"fcs/{lever}-{end}-norm", engine) for lever in LEVERS]
    layout.defaults |= dict.fromkeys(zero, 0.0)
    layout.defaults |= {"gear/gear-cmd-norm": 1.0, "gear/gear-pos-norm": 1.0}
    layout.defaults |= dict.fromkeys(("simulation/dt", "simulation/channel-dt"), layout.dt)


def _declare_component(component: Component, h: float, layout: Layout) -> None:
    rule, names = component.rule, list(component.targets)
    failures: tuple[str, ...] = ()
    if isinstance(rule, Actuator):
        names.append(f"{component.name}/saturated")
        failures = ("zero", "hardover", "stuck")
    elif isinstance(rule, Sensor):
        if rule.quantization and rule.quantization.level_name:
            names.append(rule.quantization.level_name)
        failures = ("low", "high", "stuck")
    elif isinstance(rule, Pid):
        names.append(f"{component.name}/initial-integrator-value")
        layout.setters[names[-1]] = partial(_set_integral, component.label)
    for failure in failures:
        names.append(f"{component.name}/malfunction/fail_{failure}")
        layout.setters[names[-1]] = partial(_set_flag, names[-1])
    if isinstance(rule, Actuator | Sensor | Switch) and rule.delay:
        length = line_length(rule.delay, h, layout.defaults)
        layout.lengths[memory_name(component.label, LINE)] = length
    for name in names:
        layout.defaults.setdefault(name, 0.0)


def _set_angle(surface: str, to_rad: float, to_deg: float, frame: Frame, angle: Value) -> None:
    if (pinned := frame.pinned.get(f"fcs/{surface}-pos-rad")) is not None:
        angle, to_rad, to_deg = pinned, 1.0, 180 / math.pi
    frame.values[f"fcs/{surface}-pos-rad"] = angle * to_rad
    frame.values[f"fcs/{surface}-pos-deg"] = angle * to_deg


def _magnitude(surface: str, frame: Frame) -> Value:
    return abs(frame[f"fcs/{surface}-pos-rad"])


def _set_integral(owner: str, frame: Frame, value: Value) -> None:
    Memory(frame, owner).reset(INTEGRAL, value)


def _set_flag(name: str, frame: Frame, value: Value) -> None:
    frame.values[name] = indicator(nonzero(value))
