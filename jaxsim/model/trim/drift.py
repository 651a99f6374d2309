"""Finds a trim that the controls leave by themselves, by running them with the airframe held."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from jaxsim.controls.channels import ControlsStage
from jaxsim.controls.pid import INTEGRAL
from jaxsim.core.frame import Frame
from jaxsim.core.slots import is_override, is_slot, owner_of, slot_name
from jaxsim.graph.nodes import Input, Value, is_constant
from jaxsim.graph.noise import KEY_WORDS
from jaxsim.graph.program import Program, computable, input_names
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.lever import usual_travel
from jaxsim.model.specialise import needed_state
from jaxsim.model.trim.integrators import integrators_of
from jaxsim.model.trim.takeover import is_autopilot_input
from jaxsim.model.trim.values import Values, listed, own_inputs
from jaxsim.parsers.errors import warn
from jaxsim.parsers.names import indexed

_THROTTLE = "fcs/throttle-pos-norm"
_SECONDS = 3.0
_MAX_OPERATIONS = 300_000  # about a second of work, which shortens the check of a huge model
_MAX_DRIFT = 0.01  # of a control's travel
_ROUNDING = 1e-9  # a smaller relative change in one frame is no motion


class _QuietFrame(Frame):
    def random(self, stream: str, gaussian: bool) -> Value:
        return 0.0


class DriftCheck:
    """The check for one ``settled`` trim frame, at any values of its conditions and unknowns."""

    def __init__(self, model: AircraftModel, settled: Frame) -> None:
        self.model, self.settled = model, settled
        engines = range(len(model.airframe.engines))
        self.controls = sorted(model.surfaces) + [indexed(_THROTTLE, index) for index in engines]

    @cached_property
    def _at_trim(self) -> Program:
        """The program for all that the controls read or write."""
        model, frame = self.model, self.settled
        written, read = model.survey(ControlsStage(model.description))
        names = {name for name in written | read if not is_override(name)}
        names -= {*model.layout.derived, *KEY_WORDS}
        names |= {*self.controls, *filter(is_override, frame.values)}
        return Program.of(computable({name: frame[name] for name in names}))

    def warn(self, inputs: Mapping[str, Any], pinned: Collection[str]) -> None:
        """Warn if a surface or a throttle leaves its trim although the airframe doesn't move.

        Args:
            inputs: the values of the conditions and the unknowns.
            pinned: the levers that the controls take over, which have their own warning.
        """
        model = self.model
        start = {name: float(value) for name, value in self._at_trim.eager(inputs).items()}
        watched = [name for name in self.controls if name in start and name not in pinned]
        step, first_moved = _step(model, start, watched, pinned)
        frames = min(
            round(_SECONDS / model.dt), max(_MAX_OPERATIONS // (len(step.instructions) + 1), 2)
        )
        end, seconds = _run(step, start, frames), frames * model.dt
        drifts = {n: abs(end[n] - start[n]) / max(usual_travel(n), abs(start[n])) for n in watched}
        drifting = [name for name in watched if drifts[name] > _MAX_DRIFT]
        for name in sorted(drifting, key=lambda name: -drifts[name]):
            drivers = _drivers(model, name, first_moved)
            sources = model.wiring.sources(drivers)
            # An autopilot that was given a setpoint is meant to fly towards it.
            if not any(is_autopilot_input(each) and each in sources for each in inputs):
                values, is_lever = Values(model, self.settled, inputs), name in self.settled.pinned
                cause = _cause(drivers, values, start, end, is_lever)
                return warn(
                    f"the trim isn't steady: with the airframe held, the controls move {name} "
                    f"from {start[name]:.4g} to {end[name]:.4g} in {seconds:.2g} s{cause}"
                )


def _step(
    model: AircraftModel, start: Mapping[str, float], watched: list[str], pinned: Collection[str]
) -> tuple[Program, set[str]]:
    """Return one frame of only what moves and matters, and the names that move in the first."""
    layout = replace(model.layout, lengths={})  # a delay changes when, but not whether
    held = {name: start[name] for name in pinned if name in start}
    moving, first_moved = set[str](), None

    def has_moved(name: str, value: Value) -> bool:
        return not is_constant(value) or abs(value - start[name]) > _ROUNDING * (1 + abs(value))

    def before(name: str) -> Value | None:
        return Input(name) if name in moving else start.get(name)

    while True:
        frame = _QuietFrame(layout, before, pinned=held)
        ControlsStage(model.description).step(frame)
        written = {n: x for n, x in frame.values.items() if n in start and n not in model.computed}
        moved = {name for name, value in written.items() if has_moved(name, value)}
        first_moved = moved if first_moved is None else first_moved
        if moved <= moving:
            break
        moving |= moved
    changing = computable({name: frame[name] for name in moving})
    wanted = {name: changing[name] for name in watched if name in changing}
    needed = {*wanted, *needed_state(wanted, changing, set())}
    return Program.of({name: changing[name] for name in needed}), first_moved


def _run(step: Program, start: Mapping[str, float], frames: int) -> dict[str, float]:
    state = dict(start)
    for _ in range(frames):
        new = step.eager(state)
        if all(value == state[name] for name, value in new.items()):
            break
        state |= new
    return state


def _drivers(model: AircraftModel, name: str, first_moved: set[str]) -> list[str]:
    """Return the states behind a control that move at once, with any that accumulate first."""
    written = model.wiring.written
    moved = [each for each in model.wiring.sources([name]) if each in first_moved]
    integrals = [slot_name(label, INTEGRAL) for label in integrators_of(model)]
    accumulating = [each for each in integrals if each in moved] or [
        each for each in moved if not is_slot(each) and each in input_names([written[each]])
    ]
    return accumulating or moved


def _cause(
    drivers: list[str],
    values: Values,
    start: Mapping[str, float],
    end: Mapping[str, float],
    is_lever: bool,
) -> str:
    if not drivers:
        return ""
    model, driver = values.model, drivers[0]
    rule = integrators_of(model).get(owner_of(driver))
    if not rule:
        name = owner_of(driver)
        advice = "" if is_slot(driver) else "; give it its steady value in the conditions"
        return f", because {name} goes from {start[driver]:.4g} to {end[driver]:.4g}{advice}"
    error = rule.input.name
    cause = f", because the integrator {owner_of(driver)} has the input {values.shown(error)}"
    missing = set(model.missing)
    if unknown := [n for n in own_inputs(model, [error]) if n in missing and not values[n]]:
        return f"{cause}, which depends on what zero_missing holds at 0: {listed(unknown)}"
    if is_lever:
        return cause
    return f"{cause}; give the setpoint that makes it 0, or name what moves in levers"
