"""An airframe with its controls and its equations of motion."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxsim.airframe import inertial
from jaxsim.airframe.aerodynamics import aerodynamic_load
from jaxsim.airframe.air_data import update_air_data
from jaxsim.airframe.atmosphere import update_atmosphere
from jaxsim.airframe.mass import update_mass
from jaxsim.airframe.motion import Motion, publish_motion
from jaxsim.airframe.unmodelled import is_acted_on_by_jsbsim_alone, is_computed_by_jsbsim_alone
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.controls.channels import run_controls
from jaxsim.controls.declarations import Loading
from jaxsim.core.frame import FRAMES, STATUS, Frame, Layout, is_cell
from jaxsim.core.state import State
from jaxsim.core.status import Status, TrimError
from jaxsim.dynamics.initial_conditions import RATES, SIDESLIPS, is_condition, refuse_impossible
from jaxsim.dynamics.initialize_files import file_conditions
from jaxsim.dynamics.interface import Dynamics
from jaxsim.dynamics.point_mass import attitude_commands as attitude
from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.dynamics.point_mass.coordinated import Coordinated
from jaxsim.dynamics.rigid_body import RigidBody
from jaxsim.dynamics.sideslip import (
    Wiring,
    is_about_sideslip,
    rudder_as_trimmed,
    uneven_engine_setting,
)
from jaxsim.dynamics.stiffness import longest_step, refuse_coarse_step
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.vectors import Load
from jaxsim.model.base import Model, check_step, rebuild, refuse_batches
from jaxsim.model.stages import airframe_constants, airframe_settings, total_load
from jaxsim.model.trim import equations as trim
from jaxsim.parsers.description import Description
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.initial import read_initial
from jaxsim.parsers.names import canonical, tank_name
from jaxsim.propulsion.tanks import fill

DynamicsName = Literal["point-mass", "rigid-body"]
DYNAMICS = get_args(DynamicsName)
_DEFAULT_ALPHA_LIMITS = (math.radians(-5), math.radians(20))

Conditions = Mapping[str, ArrayLike] | str | PathLike[str]


class Aircraft(Model):
    """What ``jaxsim.load`` returns."""

    def __init__(
        self,
        description: Description,
        dynamics: str | None,
        dt: float,
        command: Command | None,
        zero_missing: bool,
    ) -> None:
        assert description.airframe
        check_step(dt)
        self._options = (dynamics, dt, command, zero_missing)
        self.airframe = airframe = description.airframe
        self.alpha_limits = airframe.aerodynamics.alpha_limits or _DEFAULT_ALPHA_LIMITS
        self.command = _choose_command(description, command)
        self.wiring = _wiring(description, dt)
        dynamics, self.dynamics_reason = self._choose_dynamics(dynamics)
        if dynamics == "rigid-body" and self.command != "surfaces":
            raise ModelError(f"a rigid body is flown by its surfaces, not by {self.command!r}")
        self.dynamics: Dynamics = (
            RigidBody(airframe)
            if dynamics == "rigid-body"
            else Coordinated(airframe.metrics.span, self.command, self.alpha_limits)
        )
        # No force on a point mass depends on the rudder, but a later flight may record it.
        self.essential = (*self.dynamics.states, FRAMES, *sorted(self.wiring.to_rudder))
        settings = airframe_settings(airframe) | self.dynamics.settings
        constants = airframe_constants(airframe)
        self.layout = Layout(dt, settings | constants, zero_missing)
        self.layout.is_unmodelled = is_computed_by_jsbsim_alone
        self.layout.derived |= inertial.PROPERTIES
        for index, tank in enumerate(airframe.equipment.tanks):
            name = f"{tank_name(index)}/contents-lbs"
            self.layout.setters[name] = partial(fill, tank, name)
        outputs, _ = self.survey(partial(self.advance, with_controls=False))
        self.computed = frozenset(outputs - settings.keys() | constants.keys())
        self.layout.defaults |= dict.fromkeys(outputs - settings.keys(), 0.0)
        super().__init__(description, self.layout)
        self._refuse_unmodelled_writes()
        self._problem = lru_cache(maxsize=32)(partial(trim.pose, self))

    def __reduce__(self) -> tuple:
        return *super().__reduce__(), {"dynamics_reason": self.dynamics_reason}

    def _choose_dynamics(self, asked: str | None) -> tuple[str, str]:
        if asked:
            return asked, "it was asked for"
        if self.command != "surfaces":
            return "point-mass", "it is commanded by attitude"
        if signal := self.wiring.lateral_source(self.wiring.to_rudder):
            return "rigid-body", f"the controls move the rudder by feedback of {signal}"
        return "point-mass", "nothing needs sideslip"

    @cached_property
    def as_rigid_body(self) -> "Aircraft":
        return self._with_dynamics("rigid-body", "it was asked for")

    def suited_to(self, settings: Collection[str], reads: Collection[str] = ()) -> "Aircraft":
        """Unless its dynamics were asked for, the aircraft whose own suit these properties."""
        names = [canonical(name) or name for name in (*settings, *reads)]
        given = names[: len(settings)]
        if self._options[0] or self.command != "surfaces":
            return self
        for kind in DYNAMICS:
            if own := next((name for name in names if name.startswith(f"{kind}/")), None):
                return self._with_dynamics(kind, f"{own} is one of its states")
        need = uneven_engine_setting(given, len(self.airframe.engines)) or next(
            chain(filter(self._yaws, given), filter(is_about_sideslip, names)), None
        )
        if need and not self.dynamics.can_slip:
            return self._with_dynamics("rigid-body", f"{need} needs sideslip")
        return self

    def _with_dynamics(self, dynamics: str, reason: str) -> "Aircraft":
        other = rebuild(Aircraft, self.description, (dynamics, *self._options[1:]))
        other.dynamics_reason = reason
        return other

    def _yaws(self, name: str) -> bool:
        return name in self.wiring.yaw_inputs and name not in self.computed

    def refuse_rudder(self, settings: Mapping[str, Any]) -> None:
        """On a point mass. A plain number that leaves a setting at its default does no harm."""
        for name, value in () if self.dynamics.can_slip else settings.items():
            if self._yaws(name) and (
                is_traced(value) or np.any(value != self.layout.defaults.get(name))
            ):
                raise _needs_sideslip(name)

    def advance(self, frame: Frame, with_controls: bool = True) -> None:
        frame.tick()
        self.dynamics.integrate(frame)
        self.evaluate(frame, self.run_controls if with_controls else lambda _: None)

    def evaluate(self, frame: Frame, controls: Callable[[Frame], None]) -> None:
        """From the state to its rates, in JSBSim's order."""
        motion, instant = self.dynamics.observe(frame)
        publish_motion(motion, frame)
        air = update_atmosphere(motion.place.altitude, frame)
        controls(frame)
        mass = update_mass(self.airframe, frame)
        with nullcontext() if self.dynamics.can_slip else rudder_as_trimmed(frame):
            load_at = partial(total_load, self.airframe, air=air, mass=mass, frame=frame.fork())
            load = total_load(self.airframe, motion, air, mass, frame)
            self.dynamics.respond(instant, load, mass, load_at, frame)

    def longest_step(self, settled: Frame) -> Value:
        """The longest ``dt`` that suits the airframe's modes, as trim has left it."""
        if self.command != "surfaces":
            return math.inf
        frame = settled.fork()
        motion, _ = self.dynamics.observe(frame)
        air, mass = (
            update_atmosphere(motion.place.altitude, frame),
            update_mass(self.airframe, frame),
        )

        def load_at(motion: Motion) -> Load:
            publish_motion(motion, trial := frame.fork())
            update_air_data(self.airframe.metrics, motion, air, mass, trial)
            aerodynamics, metrics = self.airframe.aerodynamics, self.airframe.metrics
            return aerodynamic_load(aerodynamics, metrics, motion, mass, trial)

        return longest_step(motion, mass, load_at, self.dynamics.can_slip, self.dt)

    def run_controls(self, frame: Frame) -> None:
        run_controls(self.description, frame)

    def trim(self, conditions: Conditions, params: Mapping[str, ArrayLike] | None = None) -> State:
        """Steady flight with the engines running. It vmaps and differentiates.

        ``conditions`` holds a height and a speed (``ic/h-sl-ft``, ``ic/vc-kts``), and any other
        ``ic/`` property or setting; or it names an ``<initialize>`` file. With ``ic/phi-deg`` or
        ``ic/turn-rate-deg_sec`` it is a turn. Trim moves α, the throttles, and the pitch trim,
        aileron and rudder commands. Filters start steady, actuators at their commands, and
        integrators at zero.

        Failure raises ``TrimError``. Inside a JAX transform it is the state's ``status``, which
        every flight from that state reports.
        """
        return self._begin(conditions, params, is_trimmed=True)

    def start(self, conditions: Conditions, params: Mapping[str, ArrayLike] | None = None) -> State:
        """Like ``trim``, but the state is as it is given, whatever is out of balance.

        It also takes α, the attitude and the body rates. Engines are steady at their throttles.
        """
        return self._begin(conditions, params, is_trimmed=False)

    def conditions(self, file: str | PathLike[str], trim: bool = True) -> dict[str, float]:
        """Those of an ``<initialize>`` file: a path, or a name in the aircraft's folder.

        They are for ``trim``, or else for ``start``.
        """
        beside = self.description.path.parent / file
        found = (p for p in (Path(file), beside, Path(f"{beside}.xml")) if p.is_file())
        path = next(found, Path(file))
        written = read_initial(path)
        try:
            return file_conditions(written, Frame(self.layout), trim or not self.dynamics.can_slip)
        except ModelError as error:
            raise ModelError(error.cause, Source(path)) from None

    def check(self, state: State) -> None:
        if state.signature != self.signature:
            raise ValueError(
                f"start comes from an aircraft with other controls, dynamics or dt than {self}"
            )
        if jnp.shape(state.values[STATUS]):
            raise ValueError("start holds a batch of aircraft; fly it under jax.vmap")

    def _begin(
        self, conditions: Conditions, params: Mapping[str, ArrayLike] | None, is_trimmed: bool
    ) -> State:
        if not isinstance(conditions, Mapping):
            conditions = self.conditions(conditions, is_trimmed)
        given = {**conditions, **(params or {})}
        refuse_batches(given)
        for name, value in given.items():
            if not is_traced(value):
                refuse_impossible(name, float(np.asarray(value)))
        state = self.steady_states(conditions, params, is_trimmed)
        code = state.status
        if not is_traced(code) and (status := Status(int(code))):
            refuse_coarse_step(state, self.name, self.dt)
            asked = ", ".join(f"{name} = {value}" for name, value in conditions.items())
            raise TrimError(f"{self.name} at {asked}: {status.cause}", status)
        return state

    def steady_states(
        self,
        conditions: Mapping[str, ArrayLike],
        params: Mapping[str, ArrayLike] | None = None,
        is_trimmed: bool = True,
    ) -> State:
        """Like ``trim`` or ``start``, but a failure is only a status. Arrays of plain numbers give
        a batch, with nothing to compile."""
        given: dict[str, Value] = {n: v for n, v in conditions.items() if is_condition(n)}
        given |= self.settings({n: v for n, v in conditions.items() if n not in given})
        given |= self.settings(params or {})
        for name in given:
            if name in self.dynamics.states:
                raise ModelError(f"trim sets {name} itself; to disturb it, give it in params=")
            if name in SIDESLIPS and not self.dynamics.can_slip:
                raise _needs_sideslip(name)
            if name in RATES and is_trimmed:
                raise ModelError(
                    f"trim sets {name} itself; give ic/turn-rate-deg_sec, or use start"
                )
        self.refuse_rudder({} if is_trimmed else given)
        self.warn_of_idle([name for name in given if name in self.written])
        problem = self._problem(frozenset(given), is_trimmed)
        return replace(problem.solve(given), signature=self.signature)

    def _refuse_unmodelled_writes(self) -> None:
        for component in self.description.components:
            for target in sorted(set(component.writes) - self.layout.read_only):
                if target in self.computed or is_acted_on_by_jsbsim_alone(target):
                    cause = f"a control that writes to {target} is not supported"
                    raise ModelError(cause, component.source)


def _needs_sideslip(name: str) -> ModelError:
    return ModelError(f'{name} needs dynamics="rigid-body": a point mass has no sideslip')


def _wiring(description: Description, dt: float) -> Wiring:
    layout = Layout(dt, zero_missing=True)
    Loading(description, layout)
    frame = Frame(layout, lambda name: None if is_cell(name) else Input(name))
    run_controls(description, frame)
    return Wiring(frame.values)


def _choose_command(description: Description, command: Command | None) -> Command:
    if command is not None and command not in get_args(Command):
        raise ValueError(f"command is {command!r}; expected one of {get_args(Command)}")
    written = {target for component in description.components for target in component.writes}
    found: list[Command] = []
    if attitude.ALPHA_COMMAND in written:
        found.append("alpha")
    if attitude.LOAD_FACTOR_COMMAND in written:
        found.append("load-factor")
    if not found and attitude.BANK_COMMAND in written:
        found.append(command if command and command != "surfaces" else "alpha")
    if len({*found, command} - {None}) > 1:
        cause = f"the controls command {' and '.join(found)}; an aircraft is flown by one thing"
        raise ModelError(cause + (f", and command is {command!r}" if command else ""))
    return command or (found[0] if found else "surfaces")
