"""One frame of the flight-control system, in JSBSim's order."""

from collections.abc import Callable
from typing import Any

from jaxsim.controls import gains
from jaxsim.controls.actuator import actuator, report_saturation
from jaxsim.controls.built_ins import LEVERS
from jaxsim.controls.clip import clipped
from jaxsim.controls.execution import Execution
from jaxsim.controls.filters import linear_filter
from jaxsim.controls.functions import bounded_nesting, latch, refuse
from jaxsim.controls.kinematic import kinematic
from jaxsim.controls.linear_actuator import linear_actuator
from jaxsim.controls.navigation import angle, waypoint
from jaxsim.controls.pid import pid
from jaxsim.controls.probe import probed
from jaxsim.controls.sensor import sensor
from jaxsim.controls.switch import distribute, switch
from jaxsim.core.frame import Frame, Memory
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import nonzero, where
from jaxsim.parsers import components as c
from jaxsim.parsers.description import Description
from jaxsim.parsers.functions import Unsupported
from jaxsim.parsers.names import indexed
from jaxsim.parsers.sections import Channel

_RULES: dict[type, Callable[[Any, Execution], Value]] = {
    c.Actuator: actuator,
    c.Angle: angle,
    c.Deadband: gains.deadband,
    c.FcsFunction: gains.fcs_function,
    c.Filter: linear_filter,
    c.Gain: gains.gain,
    c.Kinematic: kinematic,
    c.LinearActuator: linear_actuator,
    c.Pid: pid,
    c.Sensor: sensor,
    c.Summer: gains.summer,
    c.SurfaceScale: gains.surface_scale,
    c.Switch: switch,
    c.WaypointComponent: waypoint,
    Unsupported: lambda rule, _: refuse(rule),
}


def run_controls(model: Description, frame: Frame) -> None:
    for section in model.sections:
        latch(section.pre_functions, frame)
    for engine in range(model.equipment.engine_count):
        for lever in LEVERS:
            command = frame[indexed(f"fcs/{lever}-cmd-norm", engine)]
            frame[indexed(f"fcs/{lever}-pos-norm", engine)] = command
    for section in model.sections:
        for channel in section.channels:
            _run_channel(channel, frame)
    for section in model.sections:
        latch(section.post_functions, frame)


def _run_channel(channel: Channel, frame: Frame) -> None:
    if not channel.components:
        return
    is_due = nonzero(frame.param(channel.execute)) if channel.execute else True
    if channel.rate > 1 and not frame.settling:
        counter = Memory(frame, channel.components[0].label)
        waited = counter["channel-frames"] + where(is_due, 1.0, 0.0)
        is_due = waited >= float(channel.rate)
        counter["channel-frames"] = where(is_due, 0.0, waited)
    h = channel.rate * frame.dt
    inner = frame if is_due is True and channel.rate == 1 else frame.branch()
    if inner is not frame:
        inner["simulation/channel-dt"] = h
    for component in channel.components:
        with bounded_nesting(component.source):
            _run_component(Execution(component, inner, h))
    if inner is not frame:
        del inner.values["simulation/channel-dt"]
        frame.merge(is_due, inner)


def _run_component(run: Execution) -> None:
    rule = run.component.rule
    if isinstance(rule, c.Distributor):
        return distribute(rule, run)
    y = _RULES[type(rule)](rule, run)
    if run.component.label in run.frame.layout.probes:
        y = probed(y, run)
    if not isinstance(rule, c.Sensor):  # a stuck sensor repeats its clipped reading, so it clips
        y = clipped(y, run)
    if isinstance(rule, c.Actuator):
        report_saturation(y, run)
    for target in run.component.targets:
        run.frame.output(target, y)
