"""A scenario file, checked against its aircraft and ready to fly or to tune."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Case, Flight, State
from jaxsim.backends.memory_limits import MemoryLimitError
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.graph.noise import stream_key
from jaxsim.model.aircraft import Aircraft
from jaxsim.montecarlo import Dispersions, Sample
from jaxsim.montecarlo.parts import most_that_fit, part_size
from jaxsim.optimize import Term, Tuning, mean_squares, tune
from jaxsim.optimize.goals.goal import Goal
from jaxsim.optimize.goals.in_flight import GoalMeter
from jaxsim.scenario.amounts import Amounts, input_stream, param_stream, start_stream
from jaxsim.scenario.flyer import CaseFlyer
from jaxsim.scenario.goal_evaluation import GoalEvaluator
from jaxsim.scenario.schedules import ramps, steps
from jaxsim.scenario.schema.draw_keys import Amount
from jaxsim.scenario.schema.top_level import ScenarioFile
from jaxsim.scenario.schema.tuning_keys import Tune
from jaxsim.scenario.toml_file import ScenarioText


@dataclass(frozen=True, eq=False)
class Scenario:
    """A scenario file that has been checked against its aircraft. ``load_scenario`` makes one.

    Attributes:
        text: the file's path and text, which errors use to report a line.
        file: the file's keys, with their defaults filled in.
        systems: additional folders to search for the aircraft's systems.
        aircraft: the loaded aircraft, with the scenario's events.
        start: the distribution of each initial condition.
        terms: the terms of the cost.
        goals: the design goals.
        amounts: the file's constant and drawn amounts.
        every: the number of frames between two samples of the records.
        record: the properties that each case records.
        params: the parameters to tune, with their values in the XML or in their events.
    """

    text: ScenarioText
    file: ScenarioFile
    systems: Sequence[Path]
    aircraft: Aircraft
    start: Mapping[str, Amount]
    terms: Sequence[Term]
    goals: Sequence[Goal]
    amounts: Amounts
    every: int
    record: list[str] = field(default_factory=list)
    params: dict[str, float] = field(default_factory=dict)

    @property
    def dispersions(self) -> Dispersions:
        """The joint distribution of what the cases draw, before ``from`` adds to it."""
        return self.amounts.dispersions

    @property
    def cases(self) -> int:
        """The size of the scenario's own batch: its ``cases``, or else the size of its grid."""
        return self.dispersions.size

    @property
    def timed_inputs(self) -> list[str]:
        """The inputs that have steps or ramps."""
        return [name for name, signal in self.file.inputs.items() if signal.points]

    @property
    def frames(self) -> int:
        """The number of time steps in each flight."""
        return round(self.file.seconds / self.file.dt)

    @property
    def files(self) -> list[Path]:
        """The paths of the scenario file, the model's XML files and any tables, in that order."""
        return [
            self.text.path,
            *self.aircraft.model.description.relative_paths,
            *self.amounts.tables,
        ]

    @property
    def provenance(self) -> dict[str, Any]:
        """What a file of results says of where it came from."""
        names = {"aircraft": self.aircraft.name, "dynamics": self.aircraft.dynamics.name}
        return {"seed": self.file.seed, **names, "scenario": self.text.text}

    def conditions(self, key: jax.Array | Sample) -> dict[str, ArrayLike]:
        """Draw the initial conditions of one case.

        Args:
            key: a JAX key, or a case from ``sample``.

        Returns:
            The value of each condition in ``start``, in the unit that its name gives.
        """
        sample = self._sample_of(key)
        return {name: self.amounts.value(start_stream(name), sample) for name in self.start}

    def drawn(self, sample: Sample) -> dict[str, ArrayLike]:
        """Return what one case, or a batch of them, has drawn.

        Args:
            sample: a case from ``sample``, or a batch from ``dispersions.cases``.

        Returns:
            Each drawn value by its name, with what ``from`` adds to it.
        """
        return self.amounts.drawn(sample)

    def case(
        self, params: Mapping[str, ArrayLike], key: jax.Array | Sample, engine: str = "auto"
    ) -> Case:
        """Draw one case and trim it, unless the file sets ``trim = false``.

        Args:
            params: values to use in place of those in the XML. They all apply to the start, and
                those that ``[tune]`` selects also apply to the flight.
            key: a JAX key, which draws a case at random, or a numbered case from ``sample``.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

        Returns:
            The case, ready to fly.

        Raises:
            ModelError: if a name in ``params`` is unknown, or the conditions are inconsistent.
            TrimError: if the case has no trim. Under ``jit`` or ``vmap``, its status reports that
                instead.
        """
        file, sample = self.file, self._sample_of(key)
        with self.text.at("start"):
            begin = self.aircraft.trim if file.trim else self.aircraft.start
            start = begin(self.conditions(sample), params)
        drawn = {n: self.amounts.value(param_stream(n), sample) for n in self.amounts.params}
        return Case(
            self.aircraft,
            start,
            file.seconds,
            params={name: params[name] for name in params if name in self.params} | drawn,
            inputs={name: self._input(name, sample, start) for name in file.inputs},
            cost=mean_squares(self.terms, file.seconds) if self.terms else None,
            key=stream_key(sample.key, "noise"),
            noise=sample.noise,
            engine=engine,
            record=self.record,
            every=self.every,
        )

    def fly(
        self,
        params: Mapping[str, ArrayLike],
        key: jax.Array | Sample,
        record: list[str] | None = None,
        engine: str = "auto",
    ) -> Flight:
        """Draw one case, trim it and fly it. Use ``jax.vmap`` over keys to fly a batch.

        Args:
            params: values to use in place of those in the XML. They all apply to the start, and
                those that ``[tune]`` selects also apply to the flight.
            key: a JAX key, which draws a case at random, or a numbered case from ``sample``.
            record: the properties to record, in place of the scenario's own.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

        Returns:
            The flight.

        Raises:
            ModelError: if a name in ``params`` or ``record`` is unknown.
            TrimError: if the case has no trim. Under ``jit`` or ``vmap``, its status reports that
                instead.

        Example:
            >>> from jaxsim.scenario import load_scenario
            >>> scenario = load_scenario()
            >>> flight = scenario.fly({}, scenario.sample(0), ["position/h-sl-ft"])
            >>> flight["position/h-sl-ft"].shape, bool(flight.stopped)
            ((600,), False)
        """
        return self.case(params, key, engine).fly(record)

    def sample(self, number: ArrayLike) -> Sample:
        """Draw a numbered case, which is the same flight in a batch of any size.

        Args:
            number: the case's index in the batch, from 0.

        Returns:
            The case's draws, to give to ``case`` or ``fly`` in place of a key.
        """
        return self.dispersions.case(number)

    def batches(
        self,
        cases: int | Sequence[int],
        most: int | None = None,
        engine: str = "auto",
        judging: GoalEvaluator | None = None,
    ) -> Iterator[Flight]:
        """Fly a batch of any size, in parts that fit in the devices' memory.

        Args:
            cases: the number of cases to fly, starting from case 0; or their numbers.
            most: the maximum number of cases in a part, which is rounded up to a multiple of the
                number of devices. By default it is chosen from their memory.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
            judging: an evaluator from ``judging()``, to which each part is added.

        Returns:
            An iterator over the parts, in order. Each is a batched ``Flight`` of NumPy arrays.

        Raises:
            ModelError: if the file's ``dt`` is too coarse for the aircraft, or a goal can't be
                measured.
        """
        evaluator = judging or GoalEvaluator(self.aircraft, [], [], [])
        numbers = cases if isinstance(cases, Sequence) else range(cases)
        values = self.values_per_case(evaluator.meter, self.frames // self.every)
        flyer = CaseFlyer(
            partial(self.case, {}, engine=engine),
            evaluator.meter,
            lambda case, flown: (flown.flight, flown.measured, evaluator.engaged(case)),
            part_size(len(numbers), most or most_that_fit(values)),
        )
        largest_steps = flyer.largest_steps(self.dispersions)
        for first in range(0, len(numbers), flyer.size):
            part = np.asarray(numbers[first : first + flyer.size])
            ((flights, measured, engaged),) = flyer(self.dispersions.cases(part), largest_steps)
            self.check_step(flights)
            with self.text.at("goal"):
                evaluator.add(part, flights, measured, engaged)
            yield flights

    def values_per_case(self, meter: GoalMeter, samples: int) -> int:
        """Count the values of one case that grow with its length, to size the parts of a batch.

        Args:
            meter: the ``meter`` of an evaluator from ``judging()``.
            samples: the number of samples in each record, or 0 to record nothing.

        Returns:
            The count.
        """
        # A goal that needs traces has every record taken at every frame.
        records = len(self.record) * (self.frames if samples and meter.traced else samples)
        return records + (len(meter.traced) + len(self.timed_inputs)) * self.frames

    def check_step(self, flights: Flight) -> None:
        """Check that the file's ``dt`` is short enough for a batch that has been flown.

        Args:
            flights: the batch.

        Raises:
            ModelError: if it is too coarse for any case.
        """
        with self.text.at("dt"):
            refuse_coarse_step(flights.final, self.aircraft.name, self.file.dt)

    def digest(self, options: object = None) -> str:
        """Identify the scenario and its files, so that no run resumes another's checkpoint.

        Args:
            options: whatever else the run depends on.

        Returns:
            Ten hexadecimal digits.
        """
        given = repr((self.file.model_dump(), dict(self.start), self.goals, self.record, options))
        sources = [given.encode(), *map(Path.read_bytes, self.files[1:])]
        return hashlib.sha256(b"\0".join(sources)).hexdigest()[:10]

    def judging(self) -> GoalEvaluator:
        """Create an evaluator of the scenario's goals, to pass to ``batches``.

        Returns:
            The evaluator. After the last part, its ``scores()`` gives the score of each goal.

        Raises:
            ModelError: if a margin goal has no loop to measure.
        """
        with self.text.at("goal"):
            return GoalEvaluator(self.aircraft, self.goals, [*self.params], self.timed_inputs)

    def tuning_settings(self) -> Tune:
        """Check that the scenario can be tuned, and return its settings.

        Returns:
            The keys of ``[tune]``, with their defaults filled in.

        Raises:
            ModelError: if the file has no ``[tune]``, or has neither a cost nor a goal.
        """
        if not self.file.tune:
            raise self.text.error(
                ["tune"], "this table is missing; add it, with the params to tune"
            )
        if not self.terms and not self.goals:
            raise self.text.error(["cost"], "tuning needs at least one [[cost]] or [[goal]] table")
        return self.file.tune

    def tune(
        self,
        progress: Callable[[int, float], None] | None = None,
        engine: str = "auto",
        checkpoint: str | PathLike[str] | None = None,
    ) -> Tuning:
        """Tune the parameters that ``[tune]`` selects, with its settings.

        Args:
            progress: a function that is called after each step, with its number and its mean cost.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
            checkpoint: a file that holds the run's progress until it ends. If the file exists, the
                run resumes from it.

        Returns:
            The result of ``jaxsim.optimize.tune``. Pass its ``params`` to ``aircraft.save`` to
            write the tuned XML.

        Raises:
            ModelError: if the scenario can't be tuned, or the batch doesn't fit in memory.
            TuningInterrupted: on Ctrl-C. It carries the best result so far.
        """
        settings = self.tuning_settings()
        optimizer = None
        if settings.optimizer:
            rate = optax.cosine_decay_schedule(settings.learning_rate, settings.steps)
            optimizer = getattr(optax, settings.optimizer.lower())(rate)
        with self.text.at("start"), self.text.at("tune", "batch", only=MemoryLimitError):
            return tune(
                lambda params, key: self.case(params, key, engine),
                self.params,
                goals=self.goals,
                bounds={pattern: table.bounds() for pattern, table in settings.bounds.items()},
                optimizer=optimizer,
                key=self.sample,
                progress=progress,
                checkpoint=checkpoint,
                **settings.model_dump(exclude={"params", "bounds", "optimizer"}),
            )

    def _sample_of(self, key: jax.Array | Sample) -> Sample:
        return key if isinstance(key, Sample) else self.dispersions.draw(key)

    def _input(self, name: str, sample: Sample, start: State) -> ArrayLike:
        """Return an input: one number, or one for each frame."""
        signal, dt, frames = self.file.inputs[name], self.file.dt, np.arange(self.frames)

        def value(part: str | int = "") -> Any:
            return self.amounts.value(input_stream(name, part), sample)

        if not (points := range(len(signal.points))):
            return value()
        times, values = [value("delay") + value(f"time {i}") for i in points], [*map(value, points)]
        if signal.ramps:
            return ramps(frames * dt, times, values)
        return steps(frames, [time / dt for time in times], values, self._initial(start, name))

    def _initial(self, start: State, name: str) -> ArrayLike:
        """Return the value that an input has before its first step."""
        ((stored, sign),) = self.aircraft.model.settings({name: 1.0}).items()
        default = self.aircraft.model.layout.defaults.get(stored, 0.0)
        if tunable := self.aircraft.model.tunable(name):
            default = tunable.stored
        return sign * start.held.get(stored, default)
