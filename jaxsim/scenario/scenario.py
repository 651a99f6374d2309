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
from jaxsim.backends.devices import device_of, local_devices
from jaxsim.backends.memory_limits import MemoryLimitError
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.model.aircraft import Aircraft
from jaxsim.montecarlo.draws import Draws
from jaxsim.optimize import Term, Tuning, default_optimizer, mean_squares, tune
from jaxsim.optimize.goals.goal import Goal, Measured
from jaxsim.scenario.goal_evaluation import Judging
from jaxsim.scenario.schema.top_level import Amount, ScenarioFile
from jaxsim.scenario.schema.tuning_keys import Tune
from jaxsim.scenario.toml_file import ScenarioText

_NUMBERS_IN_A_STATE = 1000  # with the work of trimming it


def _numbers_at_once() -> int:
    """What one device holds of a batch. A GPU needs some 50,000 aircraft to keep it busy."""
    memory = (device_of().memory_stats() or {}).get("bytes_limit")
    return min(memory // 32, 2**29) if memory else 2**25


@dataclass(frozen=True, eq=False)
class Scenario:
    """A scenario file that has been checked against its aircraft. ``load_scenario`` makes one.

    Attributes:
        text: the file's path and text, by which errors find their line.
        file: the file's keys, with their defaults filled in.
        systems: more folders in which the aircraft's systems are looked for.
        aircraft: what flies.
        start: the distribution of each condition of the start.
        terms: the terms of the cost.
        goals: the design goals.
        every: the number of frames between two samples of the records.
        record: the properties that each case records.
        params: the parameters to tune, with their values in the XML.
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

    @property
    def frames(self) -> int:
        """The number of time steps in each flight."""
        return round(self.file.seconds / self.file.dt)

    @property
    def files(self) -> list[Path]:
        """Those that it was read from."""
        return [self.text.path, *self.aircraft.model.description.relative_paths]

    def conditions(self, key: jax.Array) -> dict[str, ArrayLike]:
        return Draws(key, self.start).conditions()

    def case(self, params: Mapping[str, ArrayLike], key: jax.Array, engine: str = "auto") -> Case:
        """One case, drawn from ``key``, trimmed and ready to fly."""
        file, draws = self.file, Draws(key, self.start)
        with self.text.at("start"):
            begin = self.aircraft.trim if file.trim else self.aircraft.start
            start = begin(draws.conditions(), params)
        drawn = {name: draws.draw(amount, f"param {name}") for name, amount in file.params.items()}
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
        """Draws one case from ``key``, trims it and flies it. ``jax.vmap`` makes a batch."""
        return self.case(params, key, engine).fly(record)

    def case_key(self, number: ArrayLike) -> jax.Array:
        """Case ``number`` is the same flight however many others are flown with it."""
        return jax.random.fold_in(jax.random.key(self.file.seed), number)

    def batches(
        self,
        cases: int,
        most: int | None = None,
        engine: str = "auto",
        judging: Judging | None = None,
    ) -> Iterator[Flight]:
        """The flights in order, as NumPy arrays, in parts that the devices hold with ease.

        Each part is added to the ``judging``, if there is one.
        """
        judge = judging or Judging(self.aircraft, [], [])
        # Goals see every frame.
        record, every = [*self.record, *judge.signals], 1 if judge.signals else self.every
        timed = sum(bool(signal.steps or signal.ramps) for signal in self.file.inputs.values())
        numbers = len({*record}) * (self.frames // every) + timed * self.frames
        devices = len(local_devices())
        most = most or max(_numbers_at_once() // (numbers + _NUMBERS_IN_A_STATE), 1) * devices
        size = -(-cases // -(-cases // most))  # even parts, so that one compilation serves all
        size += -size % devices

        def fly_one(number: jax.Array) -> tuple[Flight, dict[str, jax.Array]]:
            case = self.case({}, self.case_key(number), engine)
            return case.fly(record, every), judge.rest(case)

        @jax.jit
        def fly(numbers: jax.Array) -> tuple[Flight, list[Measured]]:
            flights, rest = jax.vmap(fly_one)(numbers)
            stride, samples = self.every // every, self.frames // self.every
            records = {name: flights[name][:, stride - 1 :: stride] for name in self.record}
            sampled = replace(flights, records=records, every=self.every, samples=samples)
            return sampled, judge.measure(flights, rest)

        for first in range(0, cases, size):
            # The last part is filled up with its own last case.
            found = fly(shard(np.arange(first, first + size).clip(0, cases - 1).astype(np.uint32)))
            flights, measured = jax.tree.map(lambda x, n=cases - first: np.asarray(x)[:n], found)
            with self.text.at("dt"):
                refuse_coarse_step(flights.final, self.aircraft.name, self.file.dt)
            with self.text.at("goal"):
                judge.add(flights, measured)
            yield flights

    def judging(self) -> Judging:
        with self.text.at("goal"):
            return Judging(self.aircraft, self.goals, [*self.params])

    def tuning_settings(self) -> Tune:
        if not self.file.tune:
            raise self.text.error(["tune"], "it is missing: say which params to tune")
        if not self.terms and not self.goals:
            raise self.text.error(["cost"], "it is missing: tuning needs a [[cost]] or a [[goal]]")
        return self.file.tune

    def tune(
        self,
        progress: Callable[[int, float], None] | None = None,
        engine: str = "auto",
        checkpoint: str | PathLike[str] | None = None,
    ) -> Tuning:
        settings = self.tuning_settings()
        optimizer = default_optimizer(settings.steps, settings.learning_rate)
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
                **settings.model_dump(exclude={"params", "bounds", "optimizer", "learning_rate"}),
            )

    def _initial(self, start: State, name: str) -> Callable[[], ArrayLike]:
        def read() -> ArrayLike:
            ((stored, sign),) = self.aircraft.model.settings({name: 1.0}).items()
            default = self.aircraft.model.layout.defaults.get(stored, 0.0)
            if tunable := self.aircraft.model.tunable(name):
                default = tunable.stored
            return sign * start.held.get(stored, default)

        return read
