"""A scenario file, checked against its aircraft and ready to fly or to tune."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Case, Flight, State, shard
from jaxsim.analysis.engaged import Engagement
from jaxsim.backends.devices import device_of, local_devices
from jaxsim.backends.memory_limits import MemoryLimitError
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.model.aircraft import Aircraft
from jaxsim.montecarlo.draws import Draws
from jaxsim.optimize import Term, Tuning, mean_squares, tune
from jaxsim.optimize.goals.goal import Goal, Measured
from jaxsim.optimize.tuning.sampling import take
from jaxsim.scenario.goal_evaluation import GoalEvaluator
from jaxsim.scenario.schema.top_level import Amount, ScenarioFile
from jaxsim.scenario.schema.tuning_keys import Tune
from jaxsim.scenario.toml_file import ScenarioText

_VALUES_PER_STATE = 1000  # including the working memory of its trim


def _max_values_per_device() -> int:
    """Return how many values one part of a batch may hold on each device.

    The limit is higher on a GPU, which needs about 50,000 aircraft to stay busy.
    """
    memory = (device_of().memory_stats() or {}).get("bytes_limit")
    return min(memory // 32, 2**29) if memory else 2**25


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
        every: the number of frames between two samples of the records.
        record: the properties that each case records.
        params: the parameters to tune, with their values in the XML or in their events.
        dispersions: what is set after the start: ``[params]``, and the events' random amounts.
    """

    text: ScenarioText
    file: ScenarioFile
    systems: Sequence[Path]
    aircraft: Aircraft
    start: Mapping[str, Amount]
    terms: Sequence[Term]
    goals: Sequence[Goal]
    every: int
    record: list[str] = field(default_factory=list)
    params: dict[str, float] = field(default_factory=dict)
    dispersions: Mapping[str, Amount] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        """The number of time steps in each flight."""
        return round(self.file.seconds / self.file.dt)

    @property
    def files(self) -> list[Path]:
        """The paths of the scenario file and of the model's XML files, in that order."""
        return [self.text.path, *self.aircraft.model.description.relative_paths]

    def conditions(self, key: jax.Array) -> dict[str, ArrayLike]:
        """Draw the initial conditions of one case.

        Args:
            key: a JAX key, such as one from ``case_key``.

        Returns:
            The value of each condition in ``start``, in the unit that its name gives.
        """
        return Draws(key, self.start).conditions()

    def case(self, params: Mapping[str, ArrayLike], key: jax.Array, engine: str = "auto") -> Case:
        """Draw one case and trim it, unless the file sets ``trim = false``.

        Args:
            params: values to use in place of those in the XML. They all apply to the start, and
                those that ``[tune]`` selects also apply to the flight.
            key: the JAX key that determines every random draw, such as one from ``case_key``.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

        Returns:
            The case, ready to fly.

        Raises:
            ModelError: if a name in ``params`` is unknown, or the conditions are inconsistent.
            TrimError: if the case has no trim. Under ``jit`` or ``vmap``, its status reports that
                instead.
        """
        file, draws = self.file, Draws(key, self.start)
        with self.text.at("start"):
            begin = self.aircraft.trim if file.trim else self.aircraft.start
            start = begin(draws.conditions(), params)
        drawn = {name: draws.draw(x, f"param {name}") for name, x in self.dispersions.items()}
        return Case(
            self.aircraft,
            start,
            file.seconds,
            params={name: params[name] for name in params if name in self.params} | drawn,
            inputs={
                name: draws.signal(name, signal, self.frames, file.dt, self._initial(start, name))
                for name, signal in file.inputs.items()
            },
            cost=mean_squares(self.terms, file.seconds) if self.terms else None,
            key=draws.stream("noise"),
            engine=engine,
            record=self.record,
            every=self.every,
        )

    def fly(
        self,
        params: Mapping[str, ArrayLike],
        key: jax.Array,
        record: list[str] | None = None,
        engine: str = "auto",
    ) -> Flight:
        """Draw one case, trim it and fly it. Use ``jax.vmap`` over keys to fly a batch.

        Args:
            params: values to use in place of those in the XML. They all apply to the start, and
                those that ``[tune]`` selects also apply to the flight.
            key: the JAX key that determines every random draw, such as one from ``case_key``.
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
            >>> flight = scenario.fly({}, scenario.case_key(0), ["position/h-sl-ft"])
            >>> flight["position/h-sl-ft"].shape, bool(flight.stopped)
            ((600,), False)
        """
        return self.case(params, key, engine).fly(record)

    def case_key(self, number: ArrayLike) -> jax.Array:
        """Return the key of a numbered case, so that it is the same flight in a batch of any size.

        Args:
            number: the case's index in the batch, from 0.

        Returns:
            A JAX key, which depends only on ``number`` and the file's ``seed``.
        """
        return jax.random.fold_in(jax.random.key(self.file.seed), number)

    def batches(
        self,
        cases: int,
        most: int | None = None,
        engine: str = "auto",
        judging: GoalEvaluator | None = None,
    ) -> Iterator[Flight]:
        """Fly a batch of any size, in parts that fit in the devices' memory.

        Args:
            cases: the number of cases to fly, starting from case 0.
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
        evaluator = judging or GoalEvaluator(self.aircraft, [], [])
        # Goals are measured on every frame, so the records are subsampled afterwards.
        record, every = [*self.record, *evaluator.signals], 1 if evaluator.signals else self.every
        timed = sum(bool(signal.steps or signal.ramps) for signal in self.file.inputs.values())
        values = len({*record}) * (self.frames // every) + timed * self.frames
        devices = len(local_devices())
        most = most or max(_max_values_per_device() // (values + _VALUES_PER_STATE), 1) * devices
        size = -(-cases // -(-cases // most))  # equal parts need only one compilation
        size += -size % devices

        def fly_one(number: jax.Array) -> tuple[Flight, dict[str, jax.Array], Engagement | None]:
            case = self.case({}, self.case_key(number), engine)
            return case.fly(record, every), evaluator.initial_values(case), evaluator.engaged(case)

        @jax.jit
        def fly(case_numbers: jax.Array) -> tuple[Flight, list[Measured], Engagement | None]:
            flights, rest, engaged = jax.vmap(fly_one)(case_numbers)
            stride, samples = self.every // every, self.frames // self.every
            records = {name: flights[name][:, stride - 1 :: stride] for name in self.record}
            sampled = replace(flights, records=records, every=self.every, samples=samples)
            return sampled, evaluator.measure(flights, rest), engaged

        for first in range(0, cases, size):
            # The last part is padded with copies of the last case.
            found = fly(shard(np.arange(first, first + size).clip(0, cases - 1).astype(np.uint32)))
            flights, measured, engaged = take(found, slice(cases - first))
            with self.text.at("dt"):
                refuse_coarse_step(flights.final, self.aircraft.name, self.file.dt)
            with self.text.at("goal"):
                evaluator.add(flights, measured, engaged)
            yield flights

    def judging(self) -> GoalEvaluator:
        """Create an evaluator of the scenario's goals, to pass to ``batches``.

        Returns:
            The evaluator. After the last part, its ``scores()`` gives the score of each goal.

        Raises:
            ModelError: if a margin goal has no loop to measure.
        """
        with self.text.at("goal"):
            return GoalEvaluator(self.aircraft, self.goals, [*self.params])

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
                key=jax.random.key(self.file.seed),
                progress=progress,
                checkpoint=checkpoint,
                **settings.model_dump(exclude={"params", "bounds", "optimizer"}),
            )

    def _initial(self, start: State, name: str) -> Callable[[], ArrayLike]:
        """Return a function that reads the value that an input has before its first step."""

        def read() -> ArrayLike:
            ((stored, sign),) = self.aircraft.model.settings({name: 1.0}).items()
            default = self.aircraft.model.layout.defaults.get(stored, 0.0)
            if tunable := self.aircraft.model.tunable(name):
                default = tunable.stored
            return sign * start.held.get(stored, default)

        return read
