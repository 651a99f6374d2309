"""``load_script``, and the ``Script`` that it returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import jax
import numpy as np

from jaxsim.airframe.run_settings import STARTING_CONDITIONS
from jaxsim.controls.functions import evaluate
from jaxsim.core.clock import TIME
from jaxsim.events.firing import count_name
from jaxsim.events.names import unknown_error
from jaxsim.loading import BUILTIN_FOLDER, system_folders
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.base import LoadOptions, rebuild
from jaxsim.parsers.errors import ModelError, Source, warn
from jaxsim.parsers.events import Assignment, EventRule
from jaxsim.parsers.names import canonical
from jaxsim.parsers.script import ScriptFile, read_script
from jaxsim.parsers.unsupported import why_unsupported
from jaxsim.scripts import actions
from jaxsim.scripts.actions import PreludeModel, ScriptModel
from jaxsim.scripts.availability import unavailable
from jaxsim.scripts.handover import batch_state
from jaxsim.scripts.notices import Notice, NoticeFinder
from jaxsim.scripts.output_files import OutputFile, output_paths, output_settings
from jaxsim.scripts.runner import Rows, Runner
from jaxsim.simulation.case import Case


@dataclass(frozen=True)
class ScriptRun:
    """The result of a script. ``run[name]`` is a recorded property, with a value for each frame.

    Attributes:
        time: the time after each frame, in seconds. A reset takes it back.
        records: the recorded properties by canonical name, in float64.
        notices: every firing of an event, in order.
        files: the files that were written.
    """

    time: np.ndarray
    records: dict[str, np.ndarray]
    notices: list[Notice]
    files: list[Path]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.records[canonical(name) or name]


class Script:
    """A JSBSim ``<runscript>`` with its aircraft, as ``load_script`` returns it.

    Args:
        file: the internal description, which may change between releases.
        zero_missing: hold at zero each property that is read but that nothing defines.
    """

    def __init__(self, file: ScriptFile, zero_missing: bool) -> None:
        self.file = file
        self._failures: dict[Source, ModelError] = {}
        own = output_settings(file.outputs) | {each.name: 0.0 for each in file.declarations}
        options = LoadOptions(file.dt, zero_missing, ground=True, own_properties=tuple(own.items()))
        plain = ScriptModel(file.aircraft, options)
        for problem in (each for each in file.problems if not each.is_harmless):
            warn(str(problem))
        noted = {each.name: each.value for rule in file.events for each in rule.recordings}
        lacking = unavailable(plain, {name: partial(evaluate, x) for name, x in noted.items()})
        rules = tuple(self._checked(rule, plain, lacking) for rule in file.events)
        self._options = replace(options, events=rules)
        self._model = rebuild(ScriptModel, file.aircraft, self._options)

    def run(
        self,
        record: Iterable[str] = (),
        *,
        folder: str | PathLike[str] | None = None,
        overwrite: bool = False,
        engine: str = "auto",
    ) -> ScriptRun:
        """Run the script from its start to its end, in float64, as the ``jsbsim`` command does.

        Args:
            record: the properties to record after every frame.
            folder: where to write the CSV files that the script and its aircraft ask for. By
                default none is written.
            overwrite: also replace files that jaxsim didn't write, or that have changed since.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

        Returns:
            The records, the notices and the files.

        Raises:
            ModelError: if a name is unknown, a trim that an event asks for fails, or a file may not
                be written.
        """
        notices: list[Notice] = []
        files: list[Path] = []
        names = [record] if isinstance(record, str) else list(record)
        paths = {} if folder is None else output_paths(self.file, Path(folder), None, overwrite)
        parts = list(self.stream(names, paths, overwrite, engine, notices.append, files))
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        time = found[TIME] if TIME in map(canonical, names) else found.pop(TIME)
        return ScriptRun(time, found, notices, files)

    def stream(
        self,
        record: Sequence[str],
        paths: dict[int, Path],
        overwrite: bool,
        engine: str,
        notify: Callable[[Notice], None],
        files: list[Path],
    ) -> Iterator[dict[str, np.ndarray]]:
        """Run the script in parts, so that a long run needs little memory. ``run`` calls this.

        Args:
            record: the properties to record after every frame.
            paths: the file to write for each ``<output>``, by its number.
            overwrite: also replace files that jaxsim didn't write, or that have changed since.
            engine: the back end.
            notify: a function that is called with each notice, as the run reaches it.
            files: a list to which the paths of the written files are added.

        Returns:
            An iterator over the parts. Each has the time and the records, by canonical name.
        """
        shows_components = any("fcs" in self.file.outputs[index].groups for index in paths)
        derived = dict(self._model.layout.derived)  # the files add their columns to it
        model = self._model.variant(derived=derived, keeps_outputs=shows_components)
        names = list(dict.fromkeys([TIME, *map(model.readable, record)]))
        outputs = [OutputFile(self.file, index, model, path) for index, path in paths.items()]
        finder = NoticeFinder(self._options.events)
        recorded = [*names, *finder.recorded, *(n for each in outputs for n in each.recorded)]
        with ExitStack() as open_files:
            for rows in _in_float64(Runner(self.file, model, recorded, self._failures, engine)):
                for notice in finder.find(rows):
                    notify(notice)
                for output in outputs:
                    output.add(rows, open_files, overwrite)
                if not rows.is_start:
                    yield {name: rows.columns[name] for name in names}
        files += [path for output in outputs for path in output.paths]

    def case(self) -> Case:
        """Return the script as a flight that can be batched, dispersed and differentiated.

        A kernel can't trim or set engines running, so the script first runs up to the last event
        that does. The case starts there, and fires the other events itself. Give ``params`` to
        change properties, gains, and the events' thresholds, delays and values.

        Returns:
            The case. It has ground contact on, and JSBSim's default integrators.

        Raises:
            ModelError: if the script resets, moves the aircraft, or trims more than once in one
                event, or if such an event never fires.
        """
        rules = self._options.events
        waited = [rule for rule in rules if any(map(_needs_prelude, rule.assignments))]
        for rule in waited:
            for each in filter(_needs_prelude, rule.assignments):
                if (
                    rule.repeats
                    or each.name == actions.RESET
                    or actions.POSITION.fullmatch(each.name)
                ):
                    how = "in an event that repeats" if rule.repeats else "at all"
                    raise ModelError(f"a batch can't set {each.name} {how}", each.source)
        model = rebuild(PreludeModel, self.file.aircraft, self._options)
        runner = Runner(self.file, model, [TIME], self._failures, "auto")
        for _ in _in_float64(runner):
            if all(runner.host.values.get(count_name(rule)) for rule in waited):
                break
        else:
            late = next(rule for rule in waited if not runner.host.values.get(count_name(rule)))
            raise ModelError("a batch starts after this event, but it never fires", late.source)
        own = dict(self._options.own_properties) | dict.fromkeys(
            (actions.IGNORED, *STARTING_CONDITIONS), 0.0
        )
        options = replace(
            self._options, events=tuple(map(_for_batch, rules)), own_properties=tuple(own.items())
        )
        batch = rebuild(AircraftModel, self.file.aircraft, options)
        seconds = max(self.file.end - runner.host.values[TIME], self.file.dt)
        return Case(Aircraft(batch), batch_state(runner.host, batch), seconds)

    def _checked(self, rule: EventRule, model: ScriptModel, lacking: set[str]) -> EventRule:
        """Return the event without what JSBSim ignores, and with its unknown names noted."""
        known = set(model.properties) - set(model.missing) | model.layout.branches
        known |= set(model.missing) if model.options.zero_missing else set()
        assignments = []
        for each in rule.assignments:
            if not actions.is_action(each.name) and (cause := why_unsupported(each.name)):
                raise ModelError(cause, each.source)
            if each.name not in known:
                self._failures[each.source] = unknown_error(each.name, known, each.source)
                warn(f"{self._failures[each.source]}; the run fails if this event fires")
                each = actions.renamed(each, actions.UNKNOWN)
            elif not actions.is_action(each.name) and not model.is_writable(each.name):
                warn(f"{each.source}: {each.name} is read-only, so this is ignored, as in JSBSim")
                each = actions.renamed(each, actions.IGNORED)
            assignments.append(each)
        for name in (each.name for each in rule.recordings if each.name in lacking):
            warn(f"{rule.source}: there is no value of {name}, so the notice leaves it out")
        recordings = (each for each in rule.recordings if each.name not in lacking)
        return replace(rule, assignments=tuple(assignments), recordings=tuple(recordings))


def _needs_prelude(assignment: Assignment) -> bool:
    return actions.is_action(assignment.name) and assignment.name not in actions.FILE_WRITERS


def _for_batch(rule: EventRule) -> EventRule:
    assignments = (
        actions.renamed(each, actions.IGNORED) if actions.is_action(each.name) else each
        for each in rule.assignments
    )
    return replace(rule, assignments=tuple(assignments))


def _in_float64(runner: Runner) -> Iterator[Rows]:
    """Yield a run's rows. The caller's own code between them keeps its precision."""
    rows = runner.rows()
    while True:
        with jax.enable_x64():
            found = next(rows, None)
        if found is None:
            return
        yield found


def load_script(
    path: str | PathLike[str],
    *,
    systems: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
    zero_missing: bool = False,
) -> Script:
    """Load a JSBSim ``<runscript>``, with its aircraft and its ``<initialize>`` file.

    The aircraft is looked for in ``aircraft/`` beside the script's folder, then in the ``jsbsim``
    package, and then among the built-in aircraft.

    Args:
        path: the script.
        systems: more folders to search for the files that ``<system>`` includes.
        zero_missing: hold at zero each property that is read but that nothing defines.

    Returns:
        The script.

    Raises:
        ModelError: if a file is missing or invalid, with its line and the cause.

    Example:
        >>> import pathlib, tempfile, jaxsim
        >>> start = "<initialize><altitude>3000</altitude><vc>90</vc></initialize>"
        >>> glide = (
        ...     '<runscript><use aircraft="trainer" initialize="high"/><run end="60" dt="0.01">'
        ...     '<event name="low"><condition>position/h-agl-ft lt 2900</condition>'
        ...     '<set name="simulation/terminate" value="1"/></event></run></runscript>'
        ... )
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "high.xml").write_text(start)
        ...     _ = pathlib.Path(folder, "glide.xml").write_text(glide)
        ...     script = jaxsim.load_script(pathlib.Path(folder, "glide.xml"))
        >>> run = script.run(["position/h-agl-ft"])
        >>> run.notices[0].event, round(float(run["position/h-agl-ft"][-1]), -1)
        ('low', 2900.0)
    """
    return Script(read_script(Path(path), BUILTIN_FOLDER, system_folders(systems)), zero_missing)
