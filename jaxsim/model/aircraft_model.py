"""The structure of an aircraft: which dynamics fly it, and the stages of its frame."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, get_args

import jax.numpy as jnp
import numpy as np

from jaxsim.airframe.run_settings import STARTING_CONDITIONS, declare_run_settings
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.controls import catalogue
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import FRAMES, STATUS, is_cell
from jaxsim.core.stage import Stages
from jaxsim.core.state import State
from jaxsim.dynamics.interface import RIGID_BODY_OPTIONS, Dynamics
from jaxsim.dynamics.point_mass import attitude_commands
from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.dynamics.point_mass.coordinated import Coordinated
from jaxsim.dynamics.rigid_body import ATTITUDE, RigidBody
from jaxsim.dynamics.sideslip import (
    Wiring,
    is_about_sideslip,
    uneven_engine_setting,
)
from jaxsim.events.firing import EventsStage, reported_names
from jaxsim.events.names import declare_targets
from jaxsim.graph.nodes import Input
from jaxsim.model.base import LoadOptions, Model, rebuild
from jaxsim.model.stages import aircraft_stages, controls_stages
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.components import references
from jaxsim.parsers.description import Description
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.events import EventRule
from jaxsim.parsers.names import canonical, unindexed
from jaxsim.parsers.unsupported import why_unsupported

DynamicsName = Literal["point-mass", "rigid-body"]
DYNAMICS = get_args(DynamicsName)
_ROLL_AXIS = 3
_GROUND_CONTROL = re.compile(r"fcs/(steer-.*|\w+-brake-cmd-norm)")
_DEFAULT_ALPHA_LIMITS = (math.radians(-5), math.radians(20))


class AircraftModel(Model):
    """A model with an airframe and equations of motion, as well as a control system."""

    _rigid_body: type[RigidBody] = RigidBody

    def __init__(self, description: Description, options: LoadOptions) -> None:
        assert description.airframe
        self.airframe = airframe = description.airframe
        self.alpha_limits = airframe.aerodynamics.alpha_limits or _DEFAULT_ALPHA_LIMITS
        self.command = _choose_command(description, options.command)
        self.wiring = _wiring(description, options.dt)
        # These are all that the controls write for the aerodynamics to read.
        self.surfaces = self.wiring.written.keys() & _aerodynamic_inputs(airframe)
        dynamics, self.dynamics_reason = self._choose_dynamics(options)
        if options.ground and dynamics != "rigid-body":
            raise ModelError('ground contact needs a rigid body; remove dynamics="point-mass"')
        if dynamics == "rigid-body" and self.command != "surfaces":
            raise ModelError(f"a rigid body is flown by its surfaces, not by {self.command!r}")
        self.dynamics: Dynamics = (
            self._rigid_body(airframe)
            if dynamics == "rigid-body"
            else Coordinated(airframe.metrics.span, self.command, self.alpha_limits)
        )
        # No force on a point mass depends on the rudder, but a later flight may record it.
        self.essential = (*self.dynamics.states, FRAMES, *sorted(self.wiring.to_rudder))
        super().__init__(description, options)
        # Only those of the start's conditions that the XML reads are kept, so others cost nothing.
        self.remembered = sorted(self.needed.intersection(STARTING_CONDITIONS))
        self.layout.declare_constants(dict.fromkeys(self.remembered, 0.0))
        self.computed |= self.layout.constants
        for _, lever in options.levers:
            self.settings(dict(lever.travel))  # this raises for a name that can't be set

    def _declare_stages(self) -> Stages:
        """Declare the airframe first: as in JSBSim, the controls find its properties in place."""
        stages, layout = (
            aircraft_stages(self.description, self.airframe, self.dynamics),
            self.layout,
        )
        declare_run_settings(layout)
        (airframe_stages := stages.without(ControlsStage)).declare(layout)
        written, inputs = self.survey(airframe_stages)
        self.airframe_inputs = {name for name in inputs if not _GROUND_CONTROL.fullmatch(name)}
        outputs = written - layout.settings
        # These are what the controls move, such as the surfaces and the throttles.
        self.effectors = sorted(self.airframe_inputs & self.wiring.written.keys() - outputs)
        self.computed = outputs | layout.constants
        layout.defaults |= dict.fromkeys(outputs, 0.0)
        # JSBSim drops a write to any other property that it computes.
        writable = set(catalogue.expand(catalogue.RECOMPUTED))
        layout.read_only |= {name for name in self.computed if unindexed(name) not in writable}
        ControlsStage(self.description).declare(layout)
        for name, value in self.options.own_properties:
            if name not in layout.derived:
                layout.defaults.setdefault(name, value)
        return stages

    def _declare_events(self) -> EventsStage | None:
        if not (rules := self.options.events):
            return None
        (stage := self._events_stage()).declare(self.layout)
        declare_targets(rules, set(self.needed), self.layout)
        self.computed = self.computed.union(*map(reported_names, rules))
        return stage

    def _events_stage(self) -> EventsStage:
        for each in (assignment for rule in self.options.events for assignment in rule.assignments):
            if cause := why_unsupported(each.name):
                raise ModelError(cause, each.source)
            if not self.is_writable(each.name):
                raise ModelError(f"{each.name} can't be set: {self.name} computes it", each.source)
        return EventsStage(self.options.events)

    def is_writable(self, name: str) -> bool:
        """Return whether a file's or an event's write to this property takes effect."""
        layout = self.layout
        return name not in layout.read_only and (
            name in layout.setters or name not in layout.derived
        )

    def with_events(self, rules: tuple[EventRule, ...]) -> "AircraftModel":
        """Return the model with these events in place of its own. It takes the same states."""
        names = [rule.name for rule in rules]
        for name in (name for index, name in enumerate(names) if name in names[:index]):
            raise ModelError(f"two events are named {name}; give each a name of its own")
        options = replace(self.options, events=rules)
        return rebuild(AircraftModel, self.description, options, self._changes)

    @property
    def may_use_ground(self) -> bool:
        """Whether it is a rigid body, or may become one."""
        return self.command == "surfaces" and self.options.dynamics != "point-mass"

    def _choose_dynamics(self, options: LoadOptions) -> tuple[str, str]:
        if options.dynamics:
            return options.dynamics, options.dynamics_reason
        if options.ground:
            return "rigid-body", "ground contact needs it"
        if self.command != "surfaces":
            return "point-mass", "it is commanded by attitude"
        if option := min(self.wiring.written.keys() & RIGID_BODY_OPTIONS, default=None):
            return "rigid-body", f"the controls write {option}"
        if signal := self.wiring.lateral_source(self.wiring.to_rudder):
            return "rigid-body", f"the controls move the rudder by feedback of {signal}"
        if surface := self.wiring.unusual_surface(self.surfaces):
            return "rigid-body", f"its surfaces have names of their own, such as {surface}"
        return "point-mass", "nothing needs sideslip"

    @cached_property
    def as_rigid_body(self) -> "AircraftModel":
        return self.with_dynamics("rigid-body", "it was asked for")

    @cached_property
    def for_ground(self) -> "AircraftModel":
        """The rigid body on which this aircraft meets the ground."""
        if not self.may_use_ground:
            raise ModelError(f"ground contact needs a rigid body, and {self.name} is a point mass")
        if self.dynamics.can_slip:
            return self
        return self.with_dynamics("rigid-body", "ground contact needs it")

    def suited_to(
        self, settings: Collection[str], reads: Collection[str], is_piloted: bool
    ) -> "AircraftModel":
        """Return the model with the dynamics that these properties need, unless the user chose.

        Unless it ``is_piloted`` from outside, only the aircraft's own controls can hold its bank.
        """
        names = [canonical(name) or name for name in (*settings, *reads)]
        given = names[: len(settings)]
        if self.options.dynamics or self.command != "surfaces":
            return self
        for kind in DYNAMICS:
            if own := next((name for name in names if name.startswith(f"{kind}/")), None):
                return self.with_dynamics(kind, f"{own} is one of its states")
        need = uneven_engine_setting(given, len(self.airframe.engines)) or next(
            chain(filter(self._is_yaw_input, given), filter(is_about_sideslip, names)), None
        )
        if need and not self.dynamics.can_slip:
            return self.with_dynamics("rigid-body", f"{need} needs sideslip")
        rolling = references(self.airframe.aerodynamics.axes[_ROLL_AXIS])
        if not (is_piloted or self.dynamics.can_slip or self.wiring.roll_feedback(rolling)):
            return self.with_dynamics("rigid-body", "no control loop holds the wings level")
        return self

    def with_dynamics(self, dynamics: str, reason: str) -> "AircraftModel":
        options = replace(self.options, dynamics=dynamics, dynamics_reason=reason)
        return rebuild(AircraftModel, self.description, options)

    def _is_yaw_input(self, name: str) -> bool:
        return name in self.wiring.yaw_inputs and name not in self.computed

    def refuse_rudder(self, settings: Mapping[str, Any]) -> None:
        """Raise if a setting would yaw a point mass. An untraced default value is allowed."""
        for name, value in () if self.dynamics.can_slip else settings.items():
            if self._is_yaw_input(name) and (
                is_traced(value) or np.any(value != self.layout.defaults.get(name))
            ):
                raise needs_sideslip(name)

    def with_settings(self, state: State, settings: Mapping[str, Any]) -> State:
        state = super().with_settings(state, settings)
        if settings.keys().isdisjoint(ATTITUDE):
            return state
        # Normalise the quaternion, or it would scale the vectors that it rotates.
        norm = jnp.sqrt(sum(state.values[name] ** 2 for name in ATTITUDE))
        return state.assign({name: state.values[name] / norm for name in ATTITUDE}, self.layout)

    def check(self, state: State) -> None:
        """Raise ``ValueError`` unless ``state`` is a single state of this model."""
        if state.signature != self.signature:
            raise ValueError(
                f"start comes from an aircraft with other controls, dynamics or dt than {self.name}"
            )
        if jnp.shape(state.values[STATUS]):
            raise ValueError("start holds a batch of aircraft; fly it under jax.vmap")


def _aerodynamic_inputs(airframe: Airframe) -> list[str]:
    return references((airframe.aerodynamics.functions, airframe.aerodynamics.axes))


def needs_sideslip(name: str) -> ModelError:
    return ModelError(f'{name} needs dynamics="rigid-body": a point mass has no sideslip')


def _wiring(description: Description, dt: float) -> Wiring:
    """Trace one frame of the controls, to find which properties feed which."""
    layout = Layout(dt, zero_missing=True)
    controls_stages(description).declare(layout)
    frame = Frame(layout, lambda name: None if is_cell(name) else Input(name))
    ControlsStage(description).step(frame)
    return Wiring(frame.values)


def _choose_command(description: Description, command: Command | None) -> Command:
    """Return how the aircraft is commanded: as requested, or as its controls imply."""
    if command is not None and command not in get_args(Command):
        raise ValueError(f"command is {command!r}; expected one of {get_args(Command)}")
    written = {target for component in description.components for target in component.writes}
    found: list[Command] = []
    if attitude_commands.ALPHA_COMMAND in written:
        found.append("alpha")
    if attitude_commands.LOAD_FACTOR_COMMAND in written:
        found.append("load-factor")
    if not found and attitude_commands.BANK_COMMAND in written:
        found.append(command if command and command != "surfaces" else "alpha")
    if len({*found, command} - {None}) > 1:
        cause = f"the controls command {' and '.join(found)}; only one kind of command is allowed"
        raise ModelError(cause + (f", and command is {command!r}" if command else ""))
    return command or (found[0] if found else "surfaces")
