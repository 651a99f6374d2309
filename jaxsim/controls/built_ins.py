"""The properties that exist before any control file is loaded, and what a write to one does."""

import math
from collections.abc import Callable, Iterable
from functools import partial

from jaxsim.controls import catalogue
from jaxsim.controls.catalogue import expand
from jaxsim.core.clock import FRAME_NUMBER, TIME
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, indicator, nonzero, to_int32
from jaxsim.parsers.equipment import Equipment
from jaxsim.parsers.names import ROOT, SURFACES, indexed, tank_name

LEVERS = ("throttle", "mixture", "advance", "feather")
_DEFAULT_ZERO = """
    fcs/{aileron,elevator,rudder,flap,speedbrake,spoiler,steer}-cmd-norm
    fcs/{{pitch,roll,yaw}-trim,{left,right,center}-brake}-cmd-norm
    fcs/wing-fold-pos-norm gear/tailhook-pos-norm
"""
_DEFAULT_ONE = (
    "gear/gear-{cmd,pos}-norm ground/{solid,rolling_friction-factor,static-friction-factor}"
)
_STEER = "fcs/steer-cmd-norm"
# In JSBSim's codes, 1 is Euler, and 3 and 4 are Adams-Bashforth of the second and third order.
INTEGRATORS = {
    "simulation/integrator/rate/rotational": 1.0,
    "simulation/integrator/position/rotational": 1.0,
    "simulation/integrator/rate/translational": 3.0,
    "simulation/integrator/position/translational": 4.0,
}


def declare_built_ins(equipment: Equipment, layout: Layout) -> None:
    zero = [*expand(_DEFAULT_ZERO), TIME, FRAME_NUMBER, ROOT]
    for surface in SURFACES:
        zero += [f"fcs/{surface}-pos-{unit}" for unit in ("rad", "deg", "norm")]
        layout.setters[f"fcs/{surface}-pos-rad"] = partial(_set_angle, surface, 1.0, 180 / math.pi)
        layout.setters[f"fcs/{surface}-pos-deg"] = partial(_set_angle, surface, math.pi / 180, 1.0)
        if surface != "flap":
            layout.derived[f"fcs/mag-{surface}-pos-rad"] = partial(_magnitude, surface)
    for engine in range(equipment.engine_count):
        for end in ("cmd", "pos"):
            zero += [indexed(f"fcs/{lever}-{end}-norm", engine) for lever in LEVERS]
            feather = indexed(f"fcs/feather-{end}-norm", engine)
            layout.setters[feather] = partial(set_flag, feather)
    wheels = {
        indexed("fcs/steer-pos-deg", index): 0.0 if contact.is_castered else contact.max_steer
        for index, contact in enumerate(equipment.contacts)
        if contact.max_steer or contact.is_castered
    }
    layout.setters[_STEER] = partial(_steer, wheels)
    layout.defaults |= dict.fromkeys([*zero, *wheels], 0.0) | dict.fromkeys(
        expand(_DEFAULT_ONE), 1.0
    )
    layout.defaults |= dict.fromkeys(("simulation/dt", "simulation/channel-dt"), layout.dt)
    layout.defaults |= INTEGRATORS
    _declare_types(equipment, layout)


def initial_values(equipment: Equipment) -> dict[str, float]:
    """Return the initial values of the airframe properties that controls often read and write."""
    values = {}
    for index, payload in enumerate(equipment.payloads):
        values[indexed("inertia/pointmass-weight-lbs", index)] = payload.weight
        for axis, inches in zip("XYZ", payload.location, strict=True):
            values[indexed(f"inertia/pointmass-location-{axis}-inches", index)] = inches
    for index, tank in enumerate(equipment.tanks):
        name = tank_name(index)
        values |= {f"{name}/contents-lbs": tank.contents, f"{name}/priority": tank.priority}
    return values


def set_flag(name: str, frame: Frame, value: Value) -> None:
    frame.values[name] = _flag(value)


def _declare_types(equipment: Equipment, layout: Layout) -> None:
    def each(stem: str, count: int, leaves: str) -> list[str]:
        return [
            f"{indexed(stem, index)}/{leaf}" for index in range(count) for leaf in expand(leaves)
        ]

    def convert(names: Iterable[str], conversion: Callable[[Value], Value]) -> None:
        layout.conversions |= dict.fromkeys(names, conversion)

    engines, tanks = equipment.engine_count, len(equipment.tanks)
    layout.read_only |= set(expand(catalogue.READ_ONLY))
    layout.write_only |= set(expand(catalogue.WRITE_ONLY))
    convert(expand(catalogue.FLAGS), _flag)
    convert(expand(catalogue.INTEGERS), to_int32)
    if equipment.has_propulsion:
        layout.read_only |= set(expand(catalogue.PROPULSION_READ_ONLY))
        layout.write_only |= set(expand(catalogue.PROPULSION_WRITE_ONLY))
        convert(expand(catalogue.PROPULSION_FLAGS), _flag)
        convert(expand(catalogue.PROPULSION_INTEGER_FLAGS), lambda x: _flag(to_int32(x)))
    layout.read_only |= set(each("propulsion/engine", engines, catalogue.ENGINE_READ_ONLY))
    layout.read_only |= set(each("propulsion/tank", tanks, catalogue.TANK_READ_ONLY))
    convert(each("propulsion/engine", engines, "set-running"), _flag)
    convert(each("propulsion/engine", engines, "boost-speed"), to_int32)
    convert(each("propulsion/tank", tanks, "priority"), to_int32)
    for index, tank in enumerate(equipment.tanks):
        contents = f"{tank_name(index)}/contents-lbs"
        convert([contents], partial(at_most, high=tank.capacity))
    for index, contact in enumerate(equipment.contacts):
        convert([f"{indexed(contact.prefix, index)}/WOW"], _flag)
        if contact.is_castered:
            layout.read_only.add(indexed("fcs/steer-pos-deg", index))


def _flag(value: Value) -> Value:
    return indicator(nonzero(value))


def _set_angle(surface: str, to_rad: float, to_deg: float, frame: Frame, angle: Value) -> None:
    if (pinned := frame.pinned.get(f"fcs/{surface}-pos-rad")) is not None:
        angle, to_rad, to_deg = pinned, 1.0, 180 / math.pi
    frame.values[f"fcs/{surface}-pos-rad"] = angle * to_rad
    frame.values[f"fcs/{surface}-pos-deg"] = angle * to_deg


def _magnitude(surface: str, frame: Frame) -> Value:
    return abs(frame[f"fcs/{surface}-pos-rad"])


def _steer(wheels: dict[str, float], frame: Frame, command: Value) -> None:
    frame.values |= {_STEER: command} | {
        name: command * max_steer_deg for name, max_steer_deg in wheels.items()
    }
