"""A scenario file, checked against its aircraft and ready to fly or to tune."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Case, Flight, ModelError, State, TrimError, load, shard
from jaxsim.analysis.feedback import check_loops
from jaxsim.backends.devices import device_of, local_devices
from jaxsim.backends.memory_limits import MemoryLimitError
from jaxsim.dynamics.initial_conditions import is_condition, is_rival, refuse_impossible
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.loading import BUILTIN_FOLDER, locate
from jaxsim.optimize import Term, Tuning, default_optimizer, mean_squares, tune
from jaxsim.optimize.goals.goal import MarginGoal, Measured, SignalGoal
from jaxsim.optimize.parameter_space import Space
from jaxsim.parsers.errors import suggest
from jaxsim.scenario.draws import Draws
from jaxsim.scenario.goal_evaluation import Judging
from jaxsim.scenario.schema.top_level import Amount
from jaxsim.scenario.schema.tuning_keys import Tune
from jaxsim.scenario.toml_file import ScenarioText, read_scenario

BUILTIN_SCENARIO = BUILTIN_FOLDER / "trainer.toml"

_USUAL_RECORD = ("position/h-sl-ft", "velocities/vc-kts", "attitude/psi-deg")
_OPTIMIZERS = [
    "adabelief",
    "adagrad",
    "adam",
    "adamax",
    "amsgrad",
    "lion",
    "nadam",
    "radam",
    "rmsprop",
    "sgd",
    "yogi",
]
_NUMBERS_IN_A_STATE = 1000  # with the work of trimming it


def load_scenario(path: str | PathLike[str] = BUILTIN_SCENARIO) -> "Scenario":
    return Scenario(read_scenario(Path(path)))


def _check_condition(name: str, amount: Amount) -> None:
    try:
        for value in amount.uniform or amount.choice or [amount.value or 0.0]:
            refuse_impossible(name, value)
    except TrimError as error:
        raise ModelError(str(error)) from None


def _numbers_at_once() -> int:
    """What one device holds of a batch. A GPU needs some 50,000 aircraft to keep it busy."""
    memory = (device_of().memory_stats() or {}).get("bytes_limit")
    return min(memory // 32, 2**29) if memory else 2**25


class Scenario:
    def __init__(self, text: ScenarioText) -> None:
        self.text = text
        self.file = file = text.parse()
        self.systems = [text.path.parent / Path(folder).expanduser() for folder in file.systems]
        with text.at("aircraft"):
            model = locate(file.aircraft, text.path.parent)
        with text.at("airframe"):
            airframe = locate(file.airframe, text.path.parent) if file.airframe else None
        with text.at("aircraft"):
            self.aircraft = load(
                model,
                dynamics=file.dynamics,
                dt=file.dt,
                airframe=airframe,
                command=file.command,
                systems=self.systems,
                zero_missing=file.zero_missing,
            )
        self.aircraft = self.aircraft.suited_to(*self._names_used())
        self.start = dict(file.start)
        if file.initialize:
            beside = text.path.parent / file.initialize
            with text.at("initialize"):
                chosen = beside if beside.is_file() else file.initialize
                found = self.aircraft.conditions(chosen, file.trim)
            kept = {n: x for n, x in found.items() if not any(is_rival(n, o) for o in file.start)}
            self.start |= {name: Amount.model_validate(value) for name, value in kept.items()}
        self.frames = round(file.seconds / file.dt)
        self.every = min(max(round(file.sample_seconds / file.dt), 1), self.frames)
        self.terms = [Term(**term.model_dump()) for term in file.cost]
        self.goals = [table.goal() for table in file.goal]
        self._check_names()
        judged: list[Term | SignalGoal] = [
            *self.terms,
            *(goal for goal in self.goals if isinstance(goal, SignalGoal)),
        ]
        named = file.record or [each.signal for each in judged] or _USUAL_RECORD
        self.record = list(dict.fromkeys(map(self.aircraft.readable, named)))
        with text.at("tune", "params"):
            self.params = self.aircraft.params(*file.tune.params) if file.tune else {}
        with text.at("params"):
            self.aircraft.settings(dict.fromkeys([*file.params, *self.params], 0.0))
        for name in sorted(self.params.keys() & {*file.start, *file.params, *file.inputs}):
            raise text.error(["tune", "params"], f"{name} can't be both tuned and set")
        self._check_tuning()

    @property
    def files(self) -> list[Path]:
        """Those that it was read from."""
        return [self.text.path, *self.aircraft.description.places]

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
        )

    def fly(
        self,
        params: Mapping[str, ArrayLike],
        key: jax.Array,
        record: list[str] | None = None,
        engine: str = "auto",
    ) -> Flight:
        """Draws one case from ``key``, trims it and flies it. ``jax.vmap`` makes a batch."""
        return self.case(params, key, engine).fly(
            self.record if record is None else record, self.every
        )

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

    def _names_used(self) -> tuple[list[str], list[str]]:
        """Returns the properties that it sets, and those that it reads."""
        file, plan = self.file, self.file.plan
        settings = [*file.start, *file.params, *file.inputs, *(plan.controls if plan else ())]
        with suppress(ModelError):  # it is reported with its line, later
            settings += self.aircraft.params(*file.tune.params) if file.tune else ()
        tables: list[Any] = [*file.cost, *file.goal]
        judged = (name for table in tables for name in (table.signal, table.target))
        reads = [*file.record, *(plan.limits if plan else ()), *judged]
        return settings, [name for name in reads if isinstance(name, str)]

    def _initial(self, start: State, name: str) -> Callable[[], ArrayLike]:
        def read() -> ArrayLike:
            ((stored, sign),) = self.aircraft.settings({name: 1.0}).items()
            default = self.aircraft.layout.defaults.get(stored, 0.0)
            if tunable := self.aircraft.tunable(name):
                default = tunable.stored
            return sign * start.held.get(stored, default)

        return read

    def _check_names(self) -> None:
        file, at = self.file, self.text.at
        for section in ("start", "params", "inputs"):
            for name, amount in getattr(file, section).items():
                with at(section, name):
                    if not (section == "start" and is_condition(name)):
                        self.aircraft.settings({name: 0.0})
                    elif not amount.base:
                        _check_condition(name, amount)
                    points = getattr(amount, "steps", None) or getattr(amount, "ramps", None) or []
                    for part in (amount, *(point for _, point in points)):
                        self._check_base(part)
                    if section != "start":
                        value = amount.value if amount.model_fields_set == {"value"} else np.nan
                        self.aircraft.refuse_rudder(self.aircraft.settings({name: value}))
        with at("inputs"):
            self.aircraft.settings(dict.fromkeys(file.inputs, 0.0))
        with at("record"):
            for name in file.record:
                self.aircraft.readable(name)
        for section in ("cost", "goal"):
            for place, table in enumerate(getattr(file, section)):
                for field, name in (("signal", table.signal), ("target", table.target)):
                    with at(section, place, field):
                        if isinstance(name, str):
                            self.aircraft.readable(name)

    def _check_tuning(self) -> None:
        settings, at = self.file.tune, self.text.at
        for place, goal in enumerate(self.goals):
            with at("goal", place):
                if isinstance(goal, SignalGoal):
                    goal.check_time(self.file.seconds, self.file.dt)
                elif isinstance(goal, MarginGoal):
                    check_loops(self.aircraft, goal.loop or ())
        if not settings:
            return
        with at("tune", "loops"):
            check_loops(self.aircraft, settings.loops or ())
        for pattern, table in settings.bounds.items():
            with at("tune", "bounds", pattern):
                Space.of(self.params, {pattern: table.bounds()})
        if (settings.optimizer or "adam").lower() not in _OPTIMIZERS:
            cause = f"expected one of {', '.join(_OPTIMIZERS)}"
            raise self.text.error(["tune", "optimizer"], cause)

    def _check_base(self, amount: Amount) -> None:
        start, seen = self.start, set()
        while amount.base:
            if amount.base not in start:
                raise ModelError(f"[start] has no {amount.base}{suggest(amount.base, start)}")
            if amount.base in seen:
                raise ModelError(f"{amount.base} comes from itself")
            seen.add(amount.base)
            amount = start[amount.base]
