"""One frame of the flight-control system, in JSBSim's order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxsim.controls import gains
from jaxsim.controls.actuator import ACTUATOR_SLOTS, actuator, report_saturation
from jaxsim.controls.built_ins import LEVERS
from jaxsim.controls.clip import clipped
from jaxsim.controls.declarations import declare_properties
from jaxsim.controls.delay import LINE
from jaxsim.controls.execution import Execution
from jaxsim.controls.filters import FILTER_SLOTS, linear_filter
from jaxsim.controls.functions import bounded_nesting, latch, refuse
from jaxsim.controls.kinematic import kinematic
from jaxsim.controls.linear_actuator import LINEAR_ACTUATOR_SLOTS, linear_actuator
from jaxsim.controls.navigation import angle, waypoint
from jaxsim.controls.pid import PID_SLOTS, pid
from jaxsim.controls.probe import probed
from jaxsim.controls.sensor import SENSOR_SLOTS, sensor
from jaxsim.controls.switch import distribute, switch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import nonzero, where
from jaxsim.parsers import components as c
from jaxsim.parsers.description import Description
from jaxsim.parsers.expressions import Unsupported
from jaxsim.parsers.names import indexed
from jaxsim.parsers.sections import Channel

OUTPUT = "output"  # a slot of each component, if the layout ``keeps_outputs``
WAITED_FRAMES = "channel-frames"  # a slot of the first component in a channel with an execrate


class _Rule(NamedTuple):
    update: Callable[[Any, Execution], Value]  # it returns the component's output
    slots: Sequence[str] = ()  # the memory that the update uses


_RULES: dict[type, _Rule] = {
    c.Actuator: _Rule(actuator, ACTUATOR_SLOTS),
    c.Angle: _Rule(angle),
    c.Deadband: _Rule(gains.deadband),
    c.Distributor: _Rule(distribute),
    c.FcsFunction: _Rule(gains.fcs_function),
    c.Filter: _Rule(linear_filter, FILTER_SLOTS),
    c.Gain: _Rule(gains.gain),
    c.Kinematic: _Rule(kinematic),
    c.LinearActuator: _Rule(linear_actuator, LINEAR_ACTUATOR_SLOTS),
    c.Pid: _Rule(pid, PID_SLOTS),
    c.Sensor: _Rule(sensor, SENSOR_SLOTS),
    c.Summer: _Rule(gains.summer),
    c.SurfaceScale: _Rule(gains.surface_scale),
    c.Switch: _Rule(switch, [LINE]),
    c.WaypointComponent: _Rule(waypoint),
    Unsupported: _Rule(lambda rule, _: refuse(rule)),
}


@dataclass(frozen=True)
class ControlsStage(Stage):
    """The stage that runs every system, autopilot and flight-control channel of a model."""

    description: Description

    def declare(self, layout: Layout) -> None:
        declare_properties(self.description, layout)
        for component in self.description.components:
            layout.declare_memory(component.label, (OUTPUT, *_RULES[type(component.rule)].slots))
        for channel in (each for section in self.description.sections for each in section.channels):
            if channel.components and channel.rate > 1:
                layout.declare_memory(channel.components[0].label, [WAITED_FRAMES])

    def step(self, frame: Frame) -> None:
        _run_sections(self.description, frame)


def _run_sections(model: Description, frame: Frame) -> None:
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
    if channel.rate > 1 and not frame.in_trim:
        counter = Memory(frame, channel.components[0].label)
        waited = counter[WAITED_FRAMES] + where(is_due, 1.0, 0.0)
        is_due = waited >= float(channel.rate)
        counter[WAITED_FRAMES] = where(is_due, 0.0, waited)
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
    y = _RULES[type(rule)].update(rule, run)
    if isinstance(rule, c.Distributor):  # a distributor makes its own writes, and has no output
        return
    if run.component.label in run.frame.layout.probes:
        y = probed(y, run)
    if not isinstance(rule, c.Sensor):  # a sensor clips itself, to hold that value when stuck
        y = clipped(y, run)
    if isinstance(rule, c.Actuator):
        report_saturation(y, run)
    if run.frame.layout.keeps_outputs:
        run.memory[OUTPUT] = y
    for target in run.component.targets:
        run.frame.output(target, y)
