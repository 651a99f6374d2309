"""An airframe with its controls, on the point mass."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import get_args

import jax
from jax.typing import ArrayLike

from jaxsim.airframe.atmosphere import update_atmosphere
from jaxsim.airframe.loads import airframe_constants, airframe_settings, total_load
from jaxsim.airframe.mass import update_mass
from jaxsim.airframe.motion import publish_motion
from jaxsim.airframe.unmodelled import is_acted_on_by_jsbsim_alone, is_computed_by_jsbsim_alone
from jaxsim.controls.system import run_controls
from jaxsim.dynamics import attitude, coordinated, trim
from jaxsim.dynamics.attitude import Command
from jaxsim.dynamics.conditions import is_condition
from jaxsim.dynamics.coordinated import POSITION, STATES, WIND, rate_name
from jaxsim.frame import FRAMES, STATUS, Frame, Layout
from jaxsim.graph.nodes import Value
from jaxsim.model import Model, refuse_batches
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.model import Description
from jaxsim.state import State
from jaxsim.status import Status, TrimError

_DEFAULT_ALPHA_LIMITS = (math.radians(-5), math.radians(20))


class Aircraft(Model):
    """What ``jaxsim.load`` returns."""

    essential = (*STATES, FRAMES)

    def __init__(
        self, description: Description, dt: float, command: Command | None, zero_missing: bool
    ) -> None:
        assert description.airframe
        self.airframe = description.airframe
        self.alpha_limits = self.airframe.aerodynamics.alpha_limits or _DEFAULT_ALPHA_LIMITS
        self.command = _choose_command(description, command)
        settings = airframe_settings(self.airframe) | dict.fromkeys((*STATES, *WIND), 0.0)
        if self.command != "surfaces":
            settings |= attitude.attitude_settings(self.command, self.alpha_limits)
        constants = airframe_constants(self.airframe)
        self.layout = Layout(
            dt, settings | constants, zero_missing, is_unmodelled=is_computed_by_jsbsim_alone
        )
        outputs, _ = self.survey(partial(self.advance, with_controls=False))
        self.computed = frozenset(outputs - settings.keys() | constants.keys())
        self.layout.defaults |= dict.fromkeys(outputs - settings.keys(), 0.0)
        super().__init__(description, self.layout)
        self._refuse_unmodelled_writes()
        self._trim_problem = lru_cache(maxsize=32)(partial(trim.pose, self))

    def advance(self, frame: Frame, with_controls: bool = True) -> None:
        frame.tick()
        coordinated.integrate(frame)
        instant = coordinated.observe(frame)
        publish_motion(instant.motion, frame)
        air = update_atmosphere(instant.motion.altitude, frame)
        if with_controls:
            run_controls(self.description, frame)
        mass = update_mass(self.airframe, frame)
        load_at = partial(total_load, self.airframe, air=air, mass=mass, frame=frame.fork())
        load = total_load(self.airframe, instant.motion, air, mass, frame)
        rates = coordinated.free_rates(instant, load, mass)
        if self.command != "surfaces":
            rates = attitude.commanded_rates(
                self.command, rates, instant, load, mass, load_at, frame
            )
        coordinated.publish_accelerations(instant, rates, frame)
        frame[STATUS] = coordinated.range_status(rates, frame)
        if frame.settling:
            spin = coordinated.angular_acceleration(instant.motion, load, mass)
            for name, rate in (rates | spin.named("{}", ("roll", "pitch", "yaw"))).items():
                frame[trim.imbalance_name(name)] = rate
            rates = {name: rate if name in POSITION else 0.0 for name, rate in rates.items()}
        frame.update({rate_name(name): rate for name, rate in rates.items()})

    def trim(
        self, conditions: Mapping[str, ArrayLike], params: Mapping[str, ArrayLike] | None = None
    ) -> State:
        """Steady, straight flight with the engines running. It vmaps and differentiates.

        ``conditions`` holds a height and a speed (``ic/h-sl-ft``, ``ic/vc-kts``), and any other
        ``ic/`` property or setting. Trim moves α, the throttles, and the pitch trim, aileron and
        rudder commands. Filters start steady, actuators at their commands, integrators at zero.

        Failure raises ``TrimError``. Inside a JAX transform it is the state's ``status``, which
        every flight from that state reports.
        """
        given: dict[str, Value] = {n: v for n, v in conditions.items() if is_condition(n)}
        given |= self.settings({n: v for n, v in conditions.items() if n not in given})
        given |= self.settings(params or {})
        for name in given:
            if name in STATES:
                raise ModelError(f"trim sets {name} itself; to disturb it, give it in params=")
        refuse_batches(given)
        self.warn_of_idle([name for name in given if name in self.written])
        state = replace(self._trim_problem(frozenset(given)).solve(given), signature=self.signature)
        code = state.status
        if not isinstance(code, jax.core.Tracer) and (status := Status(int(code))):
            asked = ", ".join(f"{name} = {value}" for name, value in conditions.items())
            raise TrimError(f"{self.name} at {asked}: {status.cause}", status)
        return state

    def _refuse_unmodelled_writes(self) -> None:
        for component in self.description.components:
            for target in sorted(set(component.writes) - self.layout.read_only):
                if target in self.computed or is_acted_on_by_jsbsim_alone(target):
                    cause = f"a control that writes to {target} is not supported"
                    raise ModelError(cause, component.source)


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
