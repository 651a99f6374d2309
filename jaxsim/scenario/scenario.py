"""A scenario file, checked against its aircraft and ready to fly or to tune."""

from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Flight, ModelError, State, load, shard, simulate
from jaxsim.dynamics.conditions import is_condition, is_rival
from jaxsim.loading import BUILTIN_FOLDER, locate
from jaxsim.optimize import Term, Tuning, default_optimizer, mean_squares, tune
from jaxsim.parsers.errors import suggest
from jaxsim.scenario.cases import Case, Drawn
from jaxsim.scenario.reading import ScenarioText, read_scenario
from jaxsim.scenario.schema import Amount, Tune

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
_NUMBERS_AT_ONCE = 2**25  # what one device holds of a batch, between its inputs and its records
_NUMBERS_IN_A_STATE = 1000  # with the work of trimming it


def load_scenario(path: str | PathLike[str] = BUILTIN_SCENARIO) -> "Scenario":
    return Scenario(read_scenario(Path(path)))


class Scenario:
    def __init__(self, text: ScenarioText) -> None:
        self.text = text
        self.file = file = text.parse()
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
                systems=[text.path.parent / Path(folder).expanduser() for folder in file.systems],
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
        self._check_names()
        named = file.record or [term.signal for term in self.terms] or _USUAL_RECORD
        self.record = list(dict.fromkeys(map(self.aircraft.readable, named)))
        with text.at("tune", "params"):
            self.params = self.aircraft.params(*file.tune.params) if file.tune else {}
        with text.at("params"):
            self.aircraft.settings(dict.fromkeys([*file.params, *self.params], 0.0))
        for name in sorted(self.params.keys() & {*file.start, *file.params, *file.inputs}):
            raise text.error(["tune", "params"], f"{name} can't be both tuned and set")

    @property
    def files(self) -> list[Path]:
        """Those that it was read from."""
        return [self.text.path, *self.aircraft.description.places]

    def draw(self, params: Mapping[str, ArrayLike], key: jax.Array) -> Drawn:
        """One case, trimmed and ready to fly."""
        file, case = self.file, Case(key, self.start)
        conditions = case.conditions()
        with self.text.at("start"):
            start = (self.aircraft.trim if file.trim else self.aircraft.start)(conditions, params)
        return Drawn(
            conditions=conditions,
            start=start,
            params={n: case.draw(amount, f"param {n}") for n, amount in file.params.items()},
            inputs={
                name: case.signal(name, signal, self.frames, file.dt, self._initial(start, name))
                for name, signal in file.inputs.items()
            },
            key=case.stream("noise"),
        )

    def fly(
        self,
        params: Mapping[str, ArrayLike],
        key: jax.Array,
        record: list[str] | None = None,
        engine: str = "auto",
    ) -> Flight:
        """Draws one case from ``key``, trims it and flies it. ``jax.vmap`` makes a batch."""
        drawn = self.draw(params, key)
        return simulate(
            self.aircraft,
            drawn.start,
            seconds=self.file.seconds,
            params=drawn.params,
            inputs=drawn.inputs,
            record=self.record if record is None else record,
            every=self.every,
            cost=mean_squares(self.terms, self.file.seconds) if self.terms else None,
            key=drawn.key,
            engine=engine,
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
        devices = jax.local_device_count()
        most = most or max(_NUMBERS_AT_ONCE // (numbers + _NUMBERS_IN_A_STATE), 1) * devices
        size = -(-cases // -(-cases // most))  # even parts, so that one compilation serves all
        size += -size % devices
        fly = jax.jit(jax.vmap(lambda n: self.fly({}, self.case_key(n), engine=engine)))
        for first in range(0, cases, size):
            flights = fly(shard(np.arange(first, first + size, dtype=np.uint32)))
            yield jax.tree.map(lambda x, count=cases - first: np.asarray(x)[:count], flights)

    def tuning_settings(self) -> Tune:
        if not self.file.tune:
            raise self.text.error(["tune"], "it is missing: say which params to tune")
        if not self.terms:
            raise self.text.error(["cost"], "it is missing: tuning needs at least one [[cost]]")
        return self.file.tune

    def tune(
        self, progress: Callable[[int, float], None] | None = None, engine: str = "auto"
    ) -> Tuning:
        settings = self.tuning_settings()
        optimizer = default_optimizer(settings.steps, settings.learning_rate)
        if settings.optimizer:
            rate = optax.cosine_decay_schedule(settings.learning_rate, settings.steps)
            optimizer = getattr(optax, settings.optimizer.lower())(rate)
        with self.text.at("start"):
            return tune(
                lambda params, key: self.fly(params, key, [], engine),
                self.params,
                optimizer=optimizer,
                steps=settings.steps,
                batch=settings.batch,
                gain_spread=settings.gain_spread,
                key=jax.random.key(self.file.seed),
                progress=progress,
            )

    def _initial(self, start: State, name: str) -> Callable[[], ArrayLike]:
        def read() -> ArrayLike:
            ((stored, sign),) = self.aircraft.settings({name: 1.0}).items()
            default = self.aircraft.layout.defaults.get(stored, 0.0)
            if tunable := self.aircraft.tunables.get(name):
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
        for place, term in enumerate(file.cost):
            for field, name in (("signal", term.signal), ("target", term.target)):
                with at("cost", place, field):
                    if isinstance(name, str):
                        self.aircraft.readable(name)
        if file.tune and (file.tune.optimizer or "adam").lower() not in _OPTIMIZERS:
            raise self.text.error(
                ["tune", "optimizer"], f"expected one of {', '.join(_OPTIMIZERS)}"
            )

    def _check_base(self, amount: Amount) -> None:
        start, seen = self.start, set()
        while amount.base:
            if amount.base not in start:
                raise ModelError(f"[start] has no {amount.base}{suggest(amount.base, start)}")
            if amount.base in seen:
                raise ModelError(f"{amount.base} comes from itself")
            seen.add(amount.base)
            amount = start[amount.base]
