"""The properties whose writes act on a whole run, and the model that a script flies.

A kernel can't trim or restart, so a write to one of these makes it hand the frame to the host.
"""

import re
from dataclasses import dataclass, replace

from jaxsim.airframe.run_settings import STARTING_CONDITIONS, TERMINATE
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import slot_name
from jaxsim.core.stage import Stages
from jaxsim.dynamics.inertial_body import InertialBody
from jaxsim.dynamics.rigid_body import RigidBody
from jaxsim.events.firing import EventsStage
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import equal, negate, where
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.events import Assignment

TRIM, RESET = "simulation/do_simple_trim", "simulation/reset"
SET_RUNNING = "propulsion/set-running"
FILE_WRITERS = ("simulation/do_linearization", "simulation/write-state-file")
POSITION = re.compile(r"position/(h-(sl|agl)-\w+|(lat|long)-gc-(rad|deg))")
# An assignment to an unknown property is given this name. As in JSBSim, it fails only if it fires.
UNKNOWN = "simulation/unknown-property"
# An assignment that must have no effect is given this one.
IGNORED = "simulation/ignored-write"
NEEDS_HOST = slot_name("script", "needs-host")


def is_action(name: str) -> bool:
    """Return whether a write to this property must be carried out between two frames."""
    is_listed = name in (TRIM, RESET, SET_RUNNING, UNKNOWN, *FILE_WRITERS, *STARTING_CONDITIONS)
    return is_listed or bool(POSITION.fullmatch(name))


@dataclass(frozen=True)
class KernelEvents(EventsStage):
    """A script's events in the kernel, which notes an action but doesn't carry it out."""

    def declare(self, layout: Layout) -> None:
        super().declare(layout)
        layout.declare_slots(NEEDS_HOST)

    def step(self, frame: Frame) -> None:
        frame[NEEDS_HOST] = 0.0
        super().step(frame)

    def write(self, assignment: Assignment, value: Value, when: Value, frame: Frame) -> None:
        if not is_action(assignment.name) and assignment.name != TERMINATE:
            super().write(assignment, value, when, frame)
            return
        if assignment.name in (TERMINATE, *STARTING_CONDITIONS):
            when = when & negate(equal(value, frame[assignment.name]))
        frame[NEEDS_HOST] = where(when, 1.0, frame[NEEDS_HOST])


class PreludeModel(AircraftModel):
    """An aircraft whose events may call for actions. Its states are those of a batch's aircraft."""

    def _declare_stages(self) -> Stages:
        stages = super()._declare_stages()
        self.layout.defaults |= dict.fromkeys((UNKNOWN, IGNORED, *STARTING_CONDITIONS), 0.0)
        return stages

    def _events_stage(self) -> EventsStage:
        return KernelEvents(self.options.events, follows_moments=False)


class ScriptModel(PreludeModel):
    """The aircraft of a whole run, in JSBSim's own coordinates."""

    _rigid_body: type[RigidBody] = InertialBody


def renamed(assignment: Assignment, name: str) -> Assignment:
    return replace(assignment, name=name, is_delta=False)
