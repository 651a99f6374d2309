"""Flies a study's cases, and reduces each to one row of numbers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, Flight, Status
from jaxsim.analysis.engaged import Engagement
from jaxsim.backends.devices import device_of
from jaxsim.core.slots import FRAMES
from jaxsim.core.status import is_failure, is_trim_failure
from jaxsim.events.firing import count_name, reported_names
from jaxsim.graph.ops import wrapped
from jaxsim.montecarlo import Reducer, Sample
from jaxsim.montecarlo.parts import device_count, joined, most_that_fit, part_size, take
from jaxsim.optimize.goals.at_event import EVENT_TIME, AtEvent
from jaxsim.optimize.goals.goal import Measured, SignalGoal
from jaxsim.optimize.goals.in_flight import FlownGoals, GoalMeter
from jaxsim.optimize.tuning.scoring import PASSES
from jaxsim.parsers.names import period_of
from jaxsim.scenario import Scenario
from jaxsim.scenario.amounts import start_stream
from jaxsim.scenario.flyer import CaseFlyer
from jaxsim.scenario.schema.draw_keys import MeasureTable
from jaxsim.study.journal import Journal

MAX_SAMPLES = 1200  # of a trace in the report
_DEFAULT_MEASURES = ("minimum", "time-of-minimum", "maximum", "time-of-maximum")
_HEADINGS = {"ic/psi-true-deg": 360.0, "ic/psi-true-rad": 2 * np.pi}  # with their periods
_MAX_NOISE_SCORES = 4096  # of a case; they set the means of equal blocks of frames
_NOISE_COPIES = 2
_CASES_PER_CPU, _TRACED_PER_CPU = 1024, 256  # in one part, on each device


class TracedCases(NamedTuple):
    flights: Flight
    engaged: Engagement | None


class RowFlyer:
    """The flights of one study. A row is a NumPy record, whose fields this file names.

    Attributes:
        measures: the scenario's measures, or the extremes of its records if it measures nothing.
        events: the properties that report on the events.
    """

    def __init__(self, scenario: Scenario, cases: int, engine: str, journal: Journal) -> None:
        self._scenario, self._engine, self._journal = scenario, engine, journal
        self.evaluator = scenario.judging()
        self._meter, model = self.evaluator.meter, scenario.aircraft.model
        self.events = [
            name
            for rule in model.options.events
            for name in reported_names(rule)
            if (rule.repeats or name != count_name(rule)) and "/again-" not in name
        ]
        self.measures = scenario.file.measure
        if not (self.measures or self._meter.goals):
            self.measures = [
                MeasureTable(kind=kind, signal=name)
                for name in scenario.record
                for kind in _DEFAULT_MEASURES
            ]
        on_signals = (n for goal in self._meter.goals for n in _plotted(goal))
        self._shown = [*dict.fromkeys([*scenario.record, *map(model.readable, on_signals)])]
        self._every = scenario.every * -(-scenario.frames // scenario.every // MAX_SAMPLES)
        self._plain = self._flyer(cases, scenario.values_per_case(self._meter, 0), False)
        self._largest_steps = self._plain.largest_steps(scenario.dispersions)
        self._noisy: CaseFlyer | None = None
        self._tracer: CaseFlyer | None = None

    def rows(self, samples: Sample, advance: Callable[[int], None]) -> np.ndarray:
        """Return a row for each case. ``advance`` is told the size of each part."""
        flyer, count = self._flyer_for(samples), len(samples.key)

        def fly_from(first: int) -> Iterator[np.ndarray]:
            for fields, _ in flyer(take(samples, np.s_[first:]), self._largest_steps):
                layout = [(name, x.dtype) for name, x in fields.items()]
                yield np.rec.fromarrays([*fields.values()], layout).view(np.ndarray)

        found: Any = None
        done = 0
        for part in self._journal.rows(count, fly_from):
            found = found if done else np.empty(count, part.dtype)
            found[done : (done := done + len(part))] = part
            advance(len(part))
        for row in np.flatnonzero(found["status"] == Status.TRIM_STEP)[:1]:
            self._scenario.check_step(self.traces(take(samples, [row])).flights)
        return found

    def traces(self, samples: Sample) -> TracedCases:
        """Fly a few cases again, and keep their records."""
        if samples.noise:
            parts = self._flyer_for(samples)(samples, self._largest_steps)
            return TracedCases(joined([flights for _, flights in parts]), None)
        if not self._tracer:
            meter = GoalMeter(self._scenario.aircraft, [])
            most = most_that_fit(self._scenario.values_per_case(meter, MAX_SAMPLES))
            self._tracer = CaseFlyer(
                lambda sample: replace(self._case(sample), cost=None, reducers={}),
                meter,
                lambda case, flown: TracedCases(flown.flight, self.evaluator.engaged(case)),
                _part_size(len(samples.key), most, _TRACED_PER_CPU),
            )
        return joined(list(self._tracer(samples, np.zeros(0))))

    def noise_blocks(self) -> dict[str, int]:
        """Return how many block means of each noise stream the search for rare events moves."""
        streams: list[str] = []

        def find() -> None:
            case = self._case(self._scenario.sample(0))
            streams.extend(replace(case, record=self._meter.signals).noise_streams())

        jax.eval_shape(find)
        frames = self._scenario.frames
        size = -(-frames // max(_MAX_NOISE_SCORES // max(len(streams), 1), 1))
        return dict.fromkeys(streams, -(-frames // size))

    def _flyer_for(self, samples: Sample) -> CaseFlyer:
        if samples.noise and not self._noisy:
            values = self._scenario.values_per_case(self._meter, MAX_SAMPLES)
            values += _NOISE_COPIES * len(samples.noise) * self._scenario.frames
            self._noisy = self._flyer(len(samples.key), values, True)
        return self._noisy if samples.noise and self._noisy else self._plain

    def _flyer(self, cases: int, values: int, keeps_traces: bool) -> CaseFlyer:
        def case_of(sample: Sample) -> Case:
            return self._case(sample) if keeps_traces else replace(self._case(sample), record=())

        def keep(case: Case, flown: FlownGoals) -> tuple[dict[str, jax.Array], Flight | None]:
            return self._row(flown), flown.flight if keeps_traces else None

        size = _part_size(cases, most_that_fit(values), _CASES_PER_CPU)
        return CaseFlyer(case_of, self._meter, keep, size)

    def _case(self, sample: Sample) -> Case:
        reducers = {measure_field(i): self._reducer(each) for i, each in enumerate(self.measures)}
        case = self._scenario.case({}, sample, self._engine)
        return replace(case, record=self._shown, every=self._every, reducers=reducers)

    def _reducer(self, measure: MeasureTable) -> Reducer:
        """Return a measure's reducer. An angle is taken within half a turn of its usual value."""
        name = self._scenario.aircraft.model.readable(measure.signal)
        if not (period := period_of(name)):
            return measure.reducer()
        centre = 0.0
        if measure.at_least is not None and measure.at_most is not None:
            centre = (measure.at_least + measure.at_most) / 2
        elif "psi" in name or "heading" in name:
            for condition in self._scenario.start.keys() & _HEADINGS:
                typical = self._scenario.amounts.typical(start_stream(condition))
                centre = typical * period / _HEADINGS[condition]
        return replace(
            measure.reducer(), signal=lambda p: centre + wrapped(p[name] - centre, period)
        )

    def _row(self, flown: FlownGoals) -> dict[str, jax.Array]:
        flight = flown.flight
        row = {"seconds": flight.final.values[FRAMES] * flight.dt, **flight.reduced}
        row |= {"cost": flight.cost.sum()} if self._scenario.terms else {}
        for rule in self._scenario.aircraft.model.options.events:
            for key, value in flight.events[rule.name].items():
                if (name := f"{rule.prefix}/{key.lstrip('/')}") in self.events:
                    row[event_field(self.events.index(name))] = value
        for index, measured in enumerate(flown.measured):
            row |= {f"{name} {index}": x for name, x in measured._asdict().items()}
        row = {n: jnp.where(is_trim_failure(flight.status), jnp.nan, x) for n, x in row.items()}
        return row | {"status": flight.status.astype(np.int8)}


def _part_size(cases: int, most: int, per_cpu: int) -> int:
    """On CPUs the size is fixed, because XLA rounds differently for different sizes of array."""
    if device_of().platform == "cpu":
        return min(most, per_cpu * device_count())
    return part_size(cases, most)


def _plotted(goal: SignalGoal) -> list[str]:
    if isinstance(goal, AtEvent):
        return [] if goal.signal == EVENT_TIME else [goal.signal]
    return goal.reads


def measure_field(index: int) -> str:
    return f"measure {index}"


def event_field(index: int) -> str:
    return f"event {index}"


def measured_in(rows: np.ndarray, index: int) -> Measured:
    """Return the measurements of one of the goals on signals."""
    return Measured(*(rows[f"{name} {index}"] for name in Measured._fields))


def excess_of(measured: Measured, status: np.ndarray) -> np.ndarray:
    """Return how far each case is beyond a goal, on one scale for them all. Above zero is a miss.

    It is infinite for a flight that stopped, or went without the goal's event. It is NaN for a case
    with no trim, or with nothing to measure.
    """
    value, beyond = measured.value, np.nan_to_num(measured.surrogate - 1, nan=0.0)
    tiny: Any = np.finfo(beyond.dtype).tiny
    excess = np.where(value > PASSES, np.maximum(beyond, tiny), np.minimum(beyond, 0))
    excess[np.isnan(value)] = np.nan
    excess[is_failure(status) | np.isposinf(value)] = np.inf
    excess[is_trim_failure(status)] = np.nan
    return excess
