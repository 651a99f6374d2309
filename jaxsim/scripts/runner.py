"""One run of a script: its start, its frames, and the actions that its events call for."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim.airframe.constants import METRES_PER_FOOT
from jaxsim.airframe.run_settings import TERMINATE, starting_conditions
from jaxsim.controls.built_ins import INTEGRATORS
from jaxsim.core.clock import TIME, ClockStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import FRAMES, STATUS, is_slot, owner_of, slot_name
from jaxsim.core.status import Status
from jaxsim.dynamics.inertial_body import moved_to
from jaxsim.dynamics.motion_stages import KinematicsStage
from jaxsim.events.firing import EventsStage
from jaxsim.graph.nodes import Value
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.errors import ModelError, Source, warn
from jaxsim.parsers.events import Assignment
from jaxsim.parsers.initial import TrimMode
from jaxsim.parsers.names import unindexed
from jaxsim.parsers.script import ScriptFile
from jaxsim.parsers.sections import Declaration
from jaxsim.propulsion.ignition import MAGNETOS, switch_slot
from jaxsim.scripts import actions
from jaxsim.scripts.engine_setup import make_cold, note_pause, set_running
from jaxsim.scripts.host import Host
from jaxsim.scripts.kernel import ScriptKernel
from jaxsim.scripts.simple_trim import simple_trim
from jaxsim.scripts.stored_start import StoredStart

# A reset gives these their first values again, with all memory and every declared property.
_RESET = re.compile(
    r"""fcs/(aileron|elevator|rudder|flap|speedbrake|spoiler|\w+-trim|throttle|mixture)-cmd-norm
    | fcs/(\w+-aileron|elevator|rudder|flap|speedbrake|spoiler|wing-fold)-pos-\w+
    | propulsion/(tank/(contents-lbs|priority)|engine/.*|refuel|fuel_dump)
    | atmosphere/((SL-graded-)?delta-T|P-sl-psf|gust-.*|cosine-gust/start) | aero/.*""",
    re.VERBOSE,
)
_PAST_RATE = re.compile(slot_name(r"\S+", "rate[1-9]"))
_NEW_FILE, _SKIP_START = 1, 2  # the bits of simulation/reset


@dataclass(frozen=True)
class Rows:
    """The recorded properties after consecutive frames, or else at a start."""

    columns: dict[str, np.ndarray]
    is_start: bool = False
    begins_file: bool = False


@dataclass(frozen=True)
class _HostEvents(EventsStage):
    """A script's events on plain numbers, which carry out each action at once."""

    act: Callable[[str, float, Source], None] = lambda *_: None
    host: Host | None = None

    def write(self, assignment: Assignment, value: Value, when: Value, frame: Frame) -> None:
        if not actions.is_action(assignment.name):
            super().write(assignment, value, when, frame)
        elif when and self.host:
            self.host.commit(frame)
            frame.values.clear()
            self.act(assignment.name, self.host.run_all({"": value})[""], assignment.source)


class Runner:
    """A run in progress. ``failures`` has the error of each assignment to an unknown property."""

    def __init__(
        self,
        file: ScriptFile,
        model: AircraftModel,
        recorded: Sequence[str],
        failures: dict[Source, ModelError],
        engine: str,
    ) -> None:
        self.file, self.model, self._recorded, self._failures = file, model, recorded, failures
        self.host = Host(model)
        self._start = StoredStart(file, self.host)
        self._end = file.end + 0.99 * file.dt
        self._kernel = ScriptKernel(self.host, recorded, self._end, engine)
        self._pending: list[Rows] = []

    def rows(self) -> Iterator[Rows]:
        """Run the script. The host is up to date whenever this yields."""
        self._begin()
        is_over = False
        while True:
            yield from self._pending
            self._pending.clear()
            if is_over:
                return
            columns, needs_host = self._kernel.run()
            yield Rows(columns)  # before the host's frame, which may fail
            is_over = needs_host and self._frame_on_host()

    def _begin(self) -> None:
        self._prepare()
        for each in self.file.declarations:
            self._declare(each)
        self._initialise()
        if (mode := self.file.initial.trim) is not None and (cause := self._trim(mode)):
            warn(f"{self.file.initial_source}: the trim fails, so the run starts without: {cause}")

    def _prepare(self) -> None:
        make_cold(self.host)
        self.host.values |= dict.fromkeys((TIME, slot_name("clock", "seconds")), self.file.start)

    def _declare(self, each: Declaration) -> None:
        if each.name.startswith("ic/"):
            self._act(each.name, each.value, each.source)
        elif not actions.is_action(each.name):
            self.host.write({each.name: each.value})

    def _initialise(self, begins_file: bool = False) -> None:
        """Do what JSBSim's ``run_ic`` does: two frames of no length, then start engines."""
        host, frame, engines = self.host, self.host.frame(in_trim=True), self.model.airframe.engines
        host.place(host.start_at(self._start.conditions, frame), self._start.earth_angle, frame)
        host.pause(frame, 1, engines, steps_controls=True)
        past = {name: x for name, x in frame.values.items() if _PAST_RATE.fullmatch(name)}
        host.pause(frame, 1, engines, steps_controls=True)
        frame.update(past)  # the integrators take the first frame's rates as their past
        frame.update(starting_conditions(frame) | {"ic/targetNlf": self._start.load_factor})
        self._record(frame, is_start=True, begins_file=begins_file)
        note_pause(host)
        running = self.file.initial.running
        if indices := [i for i in range(len(engines)) if i in running or -1 in running]:
            set_running(host, indices)

    def _record(self, frame: Frame, **flags: bool) -> None:
        """Store a frame's results, and note its row."""
        found = self.host.run_all({name: frame.branch()[name] for name in self._recorded})
        self._pending.append(Rows({name: np.array([x]) for name, x in found.items()}, **flags))
        self.host.commit(frame)

    def _frame_on_host(self) -> bool:
        """Run one frame with its actions. Return whether it was the last."""
        host = self.host
        ClockStage().run(frame := host.frame())
        host.commit(frame)
        if not (is_over := host.values[TIME] > self._end) and self.model.options.events:
            events = _HostEvents(self.model.options.events, False, self._act, host)
            events.run(frame := Frame(host.layout, host.known))
            host.commit(frame)
        self._record(host.step())
        if host.values[STATUS] == Status.DIVERGED:
            self._pending.pop()
            cause = Status.DIVERGED.cause
            warn(f"{self.file.path}: the run ends at {host.values[TIME]:.6g} s: {cause}")
            return True
        return is_over or bool(host[TERMINATE])

    def _act(self, name: str, value: float, source: Source) -> None:
        host = self.host
        if not math.isfinite(value):
            raise ModelError(f"{name} is set to {value}", source)
        if name == actions.UNKNOWN:
            raise self._failures[source]
        if name in actions.FILE_WRITERS:
            warn(f"{source}: jaxsim skips {name}, which writes a file of JSBSim's own")
        elif name.startswith("ic/"):
            self._start.write(name, value)
            host.values[name] = value
        elif name == actions.RESET:
            self._reset(int(value))
        elif name == actions.SET_RUNNING:
            if (index := int(value)) >= (count := len(self.model.airframe.engines)):
                raise ModelError(f"there is no engine {index}; the aircraft has {count}", source)
            set_running(host, range(count) if index < 0 else [index])
        elif name == actions.TRIM:
            if int(value) not in list(TrimMode):
                raise ModelError(f"{name} is {value:g}; the modes are 0 to 6", source)
            if cause := self._trim(TrimMode(int(value))):
                raise ModelError(f"the trim at {host.values[TIME]:.6g} s fails: {cause}", source)
        else:
            self._move(name, value)

    def _trim(self, mode: TrimMode) -> str | None:
        start, cause = self._start, None
        if mode not in (TrimMode.CUSTOM, TrimMode.NONE):
            cause = simple_trim(
                self.host, mode, start.conditions, start.earth_angle, start.load_factor
            )
        if not cause:
            self.host.values["simulation/trim-completed"] = 1.0
        return cause

    def _move(self, name: str, value: float) -> None:
        host, frame = self.host, self.host.frame(in_trim=True)
        KinematicsStage(self.model.dynamics).run(frame)
        stem, _, unit = name.rpartition("-")
        scale = {"deg": math.pi / 180, "meters": 1 / METRES_PER_FOOT, "km": 1e3 / METRES_PER_FOOT}
        target = f"{stem}-{'rad' if unit in ('deg', 'rad') else 'ft'}"
        moved = moved_to(target, value * scale.get(unit, 1.0), frame)
        host.values |= host.evaluated(moved) | {name: value}

    def _reset(self, bits: int) -> None:
        host, layout, engines = self.host, self.host.layout, self.model.airframe.engines
        kept = {FRAMES, *(switch_slot(engine, MAGNETOS) for engine in engines)}
        kept |= {name for name in host.values if owner_of(name) in self.model.dynamics.states}
        declared = {*layout.declarations, *INTEGRATORS}

        def is_reset(name: str) -> bool:
            if name in kept or name.startswith("origin "):
                return False
            return is_slot(name) or name in declared or bool(_RESET.fullmatch(unindexed(name)))

        host.forget(is_reset)
        self._prepare()
        for each in self.file.declarations:
            if each.name not in self.file.persistent:
                self._declare(each)
        if not bits & _SKIP_START:
            self._initialise(begins_file=bool(bits & _NEW_FILE))
