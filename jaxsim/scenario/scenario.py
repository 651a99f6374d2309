"""A scenario file, checked against its aircraft and ready to fly or to tune."""

from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Case, Flight, ModelError, State, load, shard
from jaxsim.devices import device_of, local_devices
from jaxsim.dynamics.conditions import is_condition, is_rival
from jaxsim.loading import BUILTIN_FOLDER, locate
from jaxsim.loops import check_loops
from jaxsim.optimize import Term, Tuning, default_optimizer, mean_squares, tune
from jaxsim.optimize.goals import MarginGoal, SignalGoal
from jaxsim.optimize.space import Space
from jaxsim.parsers.errors import suggest
from jaxsim.scenario.cases import Draws
from jaxsim.scenario.reading import ScenarioText, read_scenario
from jaxsim.scenario.schema import Amount
from jaxsim.scenario.tuning_keys import Tune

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
        self, cases: int, most: int | None = None, engine: str = "auto"
    ) -> Iterator[Flight]:
        """The flights in order, as NumPy arrays, in parts that the devices hold with ease."""
        timed = sum(bool(signal.steps or signal.ramps) for signal in self.file.inputs.values())
        numbers = len(self.record) * (self.frames // self.every) + timed * self.frames
        devices = len(local_devices())
        most = most or max(_numbers_at_once() // (numbers + _NUMBERS_IN_A_STATE), 1) * devices
        size = -(-cases // -(-cases // most))  # even parts, so that one compilation serves all
        size += -size % devices
        fly = jax.jit(jax.vmap(lambda n: self.fly({}, self.case_key(n), engine=engine)))
        for first in range(0, cases, size):
            flights = fly(shard(np.arange(first, first + size, dtype=np.uint32)))
            yield jax.tree.map(lambda x, count=cases - first: np.asarray(x)[:count], flights)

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
        with self.text.at("start"):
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
                    points = getattr(amount, "steps", None) or getattr(amount, "ramps", None) or []
                    for part in (amount, *(point for _, point in points)):
                        self._check_base(part)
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
