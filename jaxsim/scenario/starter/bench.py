"""The controls alone, at rest about one state, to measure what each of their inputs does."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from jaxsim.controls.channels import ControlsStage
from jaxsim.controls.pid import INTEGRAL
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.core.slots import is_slot
from jaxsim.core.state import State
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.ops import where
from jaxsim.graph.program import Program, computable
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.components import Component, Filter, Pid
from jaxsim.parsers.description import Description
from jaxsim.parsers.document import Number
from jaxsim.parsers.sections import Section
from jaxsim.simulation.run import at_rest

_SENSED = re.compile(
    r"(accelerations|attitude|flight-path|position|velocities)/"
    r"|aero/(alpha|beta)(dot)?-(deg|rad)|atmosphere/\w+-altitude"
)
_MOTION = re.compile(r"accelerations/|attitude/|aero/|flight-path/|velocities/([pqr]i?-|.*dot)")
_PASSES = 5  # each carries a signal through one more integrator, or into an earlier channel
_MAX_ROWS = 512  # a program holds all of its intermediate values, for each row

Settings = Mapping[str, float]


class Bench:
    """Runs the controls with every lag settled, and with the sensed signals set one by one.

    Attributes:
        rest: the value of each input in the state.
        sensed: the airframe's signals that the controls read.
        free: the aircraft's own inputs, which neither it nor JSBSim writes.
    """

    def __init__(
        self, model: AircraftModel, state: State, outputs: Collection[str], parameters: Settings
    ) -> None:
        """``parameters`` are the tunable numbers that trials may change."""
        self.model, layout = model, model.layout
        constants, slots = dict(state.constants), set(filter(is_slot, parameters))

        def before(name: str) -> Value:
            is_variable = not is_slot(name) or name in state.values or name in slots
            return Input(name) if is_variable else constants.get(name)

        derived = {name: rule for name, rule in layout.derived.items() if not _SENSED.match(name)}
        frame = Frame(replace(layout, derived=derived), before, in_trim=True)
        _settle(model, frame)
        self._program = Program.of(computable({name: frame[name] for name in outputs}))
        names = [name for name in self._program.inputs if name not in slots]
        rest = {**parameters, **at_rest(model, state, {}, names)}
        self.rest = {name: float(value) for name, value in rest.items()}
        supplied = model.computed | layout.derived.keys()
        self.sensed = [name for name in names if name in supplied and _SENSED.match(name)]
        own = {*layout.declarations, *model.description.host_values, *model.missing}
        self.free = sorted(own.intersection(names) - model.written - supplied - layout.settings)

    def run(self, trials: Sequence[Settings]) -> dict[str, np.ndarray]:
        """Return each output, with an element for each trial. A trial gives what isn't at rest."""
        parts = [self._run(trials[i : i + _MAX_ROWS]) for i in range(0, len(trials), _MAX_ROWS)]
        names = (name for name, _ in self._program.outputs)
        return {name: np.concatenate([[], *(part[name] for part in parts)]) for name in names}

    def _run(self, trials: Sequence[Settings]) -> dict[str, np.ndarray]:
        inputs: dict[str, Value] = {name: np.float64(x) for name, x in self.rest.items()}
        for name in inputs.keys() & {name for trial in trials for name in trial}:
            inputs[name] = np.array([trial.get(name, self.rest[name]) for trial in trials])
        found = self._program.eager(inputs)
        return {name: np.broadcast_to(x, len(trials)).astype(float) for name, x in found.items()}

    def disturbed(self, size: float) -> dict[str, float]:
        """Return the attitudes, rates and accelerations, each moved by about ``size``."""
        names = list(filter(_MOTION.match, self.sensed))
        # Unequal changes don't cancel in a sum.
        changes = size * np.random.default_rng(0).uniform(0.5, 1.0, len(names))
        return {name: self.rest[name] + x for name, x in zip(names, changes, strict=True)}


def differs(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return abs(one - other) > 1e-10


def _settle(model: AircraftModel, frame: Frame) -> None:
    """Run the controls. No time goes by, so each PID is given its I and D terms for one second."""
    controls = ControlsStage(_without_washouts(model.description))
    pids = {c.label: c.rule for c in model.description.components if isinstance(c.rule, Pid)}
    initial = {label: Memory(frame, label)[INTEGRAL] for label in pids}
    for _ in range(_PASSES):
        controls.run(frame)
        for label, rule in pids.items():
            error = frame.param(rule.input)
            added = 0.0 if rule.pvdot else frame.param(rule.kd) * error
            if rule.scheme:
                is_running = abs(frame.param(rule.trigger)) < 1e-6 if rule.trigger else True
                added += where(is_running, frame.param(rule.ki) * error, 0.0)
            Memory(frame, label)[INTEGRAL] = initial[label] + added


def _without_washouts(description: Description) -> Description:
    """Make each filter that blocks a steady signal pass it, or a yaw damper would look open."""

    def passing(component: Component) -> Component:
        rule = component.rule
        if isinstance(rule, Filter) and any(
            isinstance(last, Number) and last.value == 0
            for last in (rule.numerator[-1], rule.denominator[-1])
        ):
            unity = (Number(1.0),) * len(rule.numerator)
            return replace(component, rule=Filter(rule.input, unity, unity))
        return component

    def changed(section: Section) -> Section:
        channels = (
            replace(c, components=tuple(map(passing, c.components))) for c in section.channels
        )
        return replace(section, channels=tuple(channels))

    return replace(description, sections=tuple(map(changed, description.sections)))
