"""The base classes of design goals, and the goals on stability margins."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Flight, Margins, ModelError
from jaxsim.analysis.feedback import check_loops
from jaxsim.optimize.costs import error_from_target
from jaxsim.parsers.names import canonical, period_of

Over = Literal["mean", "rms", "tail", "worst"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Traces:
    """The recorded signals of a batch of flights, from jaxsim or JSBSim. Each case is a row.

    Attributes:
        records: each property's samples, of shape ``(cases, samples)``.
        rest: each property's value before the first frame.
        counts: whether each case counts in the score. It is false for a case that had no trim.
        interval: the time between samples, in seconds.
        seconds: the case's own length. Later samples belong to the tuner's longer flight.
        largest_steps: for each step-response goal's label, the largest step of all the cases, if
            these flights are only some of them.
        ends: the time at which an event ended each flight, in seconds, or infinity. Later samples
            only repeat the last one.
    """

    records: Mapping[str, Any]
    rest: Mapping[str, Any]
    counts: Any
    interval: float = field(metadata={"static": True})
    seconds: float = field(metadata={"static": True})
    largest_steps: Mapping[str, Any] = field(default_factory=dict)
    ends: Any = math.inf

    def __getitem__(self, name: str) -> Any:
        return self.records[canonical(name) or name]

    def at_rest(self, name: str) -> Any:
        """Return a property's value in each case before the first frame."""
        return self.rest[canonical(name) or name]

    @property
    def time(self) -> np.ndarray:
        """The time of each sample, in seconds."""
        return self.interval * np.arange(1, next(iter(self.records.values())).shape[1] + 1)

    @property
    def is_flown(self) -> Any:
        """Whether each sample is from before its flight's end, of shape ``(cases, samples)``."""
        ends = self.ends + np.zeros(len(self.counts), np.float32)
        return ends[:, None] + self.interval / 2 >= self.time


def end_times(flights: Flight) -> jax.Array:
    """Return ``Traces.ends`` for a batch: the seconds from each flight's start to its end."""
    return jnp.where(flights.ended, flights.stop_time - flights.first_frame * flights.dt, jnp.inf)


class Measured(NamedTuple):
    """A goal's measurements, with one element for each case.

    Attributes:
        value: the normalised value. Below 1 passes. It is NaN if the case has nothing to measure,
            and infinite if the goal's event didn't fire.
        reading: the measurement in the goal's own units.
        surrogate: what the tuner differentiates. It is the value, unless the value's gradient is
            zero and so of no use.
    """

    value: Any
    reading: Any
    surrogate: Any


@dataclass(frozen=True)
class Goal(ABC):
    """A design requirement: the base class of every goal.

    Each goal has a value, which is normalised so that below 1 passes. No goal passes if a flight
    stops.

    Attributes:
        hard: the goal is a constraint, to be met at any cost. A soft goal adds ``weight · value²``
            to the cost.
        over: how the cases' values are combined: their ``"mean"``, their ``"rms"``, the mean of
            their worst ``"tail"`` (CVaR), or their ``"worst"``. The default is the worst for a
            hard goal, a limit or a margin, and otherwise the mean.
        tail: the fraction of the cases in the tail.
        weight: a soft goal's weight in the cost.
        risk: the acceptable probability that a case misses the goal. Only a study reads it, and
            then judges the goal by it, in place of ``over``.
        name: the goal's name in reports. The default describes what it measures.
        unit: the unit that reports print after a reading. It is a class attribute.
        usually_over: the default of ``over`` for a soft goal. It is a class attribute.

    Raises:
        ValueError: if an argument is out of range.
    """

    _: KW_ONLY
    hard: bool = False
    over: Over | None = None
    tail: float = 0.1
    weight: float = 1.0
    risk: float | None = None
    name: str | None = None

    unit: ClassVar[str] = ""
    usually_over: ClassVar[Over] = "mean"

    def __post_init__(self) -> None:
        if self.over not in (None, *get_args(Over)):
            raise ValueError(f"over is {self.over!r}; expected one of {', '.join(get_args(Over))}")
        if not (0 < self.tail <= 1 and self.weight >= 0):
            raise ValueError("tail must be above 0 and at most 1, and weight can't be negative")
        if self.risk is not None and not 0 < self.risk < 1:
            raise ValueError(f"risk is a probability between 0 and 1, found {self.risk:g}")

    @property
    def judged_over(self) -> Over:
        """The value of ``over``, with its default applied."""
        return self.over or ("worst" if self.hard else self.usually_over)

    @property
    def label(self) -> str:
        """The goal's name in reports: ``name``, or else ``subject``."""
        return self.name or self.subject

    @property
    @abstractmethod
    def subject(self) -> str:
        """A description of what the goal measures."""

    @property
    @abstractmethod
    def demand(self) -> str:
        """The requirement as text, such as ``"≤ 10 %"``."""


def require_positive(goal: Goal, *names: str) -> None:
    for name in names:
        if (given := getattr(goal, name)) is not None and not 0 < given < math.inf:
            raise ValueError(f"{name} must be above zero, found {given}")


@dataclass(frozen=True)
class SignalGoal(Goal):
    """A goal on the time history of one property, up to the end of each flight.

    Attributes:
        signal: the property to measure.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

    signal: str
    _: KW_ONLY
    after: float = 0.0
    until: float | None = None
    wrap: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "until", "wrap")
        if not 0 <= self.after < (self.until or math.inf):
            raise ValueError("after must be at least 0, and before until")

    @property
    def reads(self) -> list[str]:
        """The properties that a flight must record for this goal."""
        target = getattr(self, "target", None)
        return [self.signal, *([target] if isinstance(target, str) else [])]

    @property
    def period(self) -> float | None:
        """The signal's period if it is an angle that wraps, or else None."""
        return self.wrap or period_of(self.signal)

    @abstractmethod
    def measure(self, traces: Traces) -> Measured:
        """Measure the goal on each flight.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """

    def window(self, traces: Traces) -> slice:
        """Return the samples between ``after`` and ``until``.

        Args:
            traces: the recorded flights.

        Returns:
            A slice of the time axis.

        Raises:
            ModelError: if the window is too short to measure the goal.
        """
        self.check_time(traces.seconds, traces.interval)
        ends = np.array([self.after, self.until or math.inf]) + traces.interval / 100
        return slice(*np.searchsorted(traces.time, ends))

    def if_flown(self, traces: Traces, measured: Measured) -> Measured:
        """Blank the measurements of the flights that an event ended before ``after``.

        Args:
            traces: the recorded flights.
            measured: the goal's measurements on them.

        Returns:
            The same measurements, with NaN for those flights.
        """
        is_flown = traces.is_flown[:, self.window(traces).start]
        return Measured(*(jnp.where(is_flown, x, jnp.nan) for x in measured))

    def check_time(self, seconds: float, interval: float) -> None:
        """Check that a flight is long enough to measure the goal.

        Args:
            seconds: the flight's length.
            interval: the time between samples, in seconds.

        Raises:
            ModelError: if the flight, or ``until``, ends too soon.
        """
        if self.after + self.seconds_needed + interval > min(seconds, self.until or math.inf):
            raise ModelError(f"the flight, or until, ends too soon to show the {self.subject}")

    @property
    def seconds_needed(self) -> float:
        """The time after ``after`` that the measurement needs, in seconds."""
        return 0.0

    def error(self, traces: Traces, target: str | float | None) -> jax.Array:
        """Return the signal minus a target, taken the short way round for an angle.

        Args:
            traces: the recorded flights.
            target: a property, a number, or None for the signal's initial value.

        Returns:
            An array of shape ``(flights, samples)``.
        """
        desired = traces.at_rest(self.signal)[:, None] if target is None else target
        return error_from_target(traces, self.signal, desired, self.wrap)


@dataclass(frozen=True)
class MarginGoal(Goal):
    """A lower bound on a stability margin, at each case's trim with its loops engaged.

    The value is 2/(1 + margin/``at_least``), and above 2 where the aircraft is unstable.

    Attributes:
        loop: the component at whose output the loop is cut. By default the goal takes the smallest
            margin of the tuned loops.
        at_least: the required margin.
        kind: the field of ``Margins`` that is measured. It is a class attribute.
    """

    loop: str | None = None
    _: KW_ONLY
    at_least: float

    kind: ClassVar[str]
    usually_over = "worst"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "at_least")

    def loops(self, aircraft: Aircraft, tuned_loops: Sequence[str]) -> list[str]:
        """Return the loops whose margins the goal applies to.

        Args:
            aircraft: the aircraft that has the loops.
            tuned_loops: the loops of the tuned parameters, which apply if ``loop`` is None.

        Returns:
            The names of the components at which the loops are cut.

        Raises:
            ModelError: if there is no such loop.
        """
        if not (loops := check_loops(aircraft.model, self.loop or tuned_loops)):
            raise ModelError(
                f"no tuned parameter is in a loop, so name a loop for the {self.kind} margin"
            )
        return loops

    @property
    def subject(self) -> str:
        """A description of what the goal measures."""
        return f"{self.kind} margin of {self.loop or 'each loop'}"

    @property
    def demand(self) -> str:
        """The requirement as text, such as ``"≥ 6 dB"``."""
        return f"≥ {self.at_least:g}{self.unit}"

    def measure(self, loops: list[Margins]) -> Measured:
        """Measure the goal on each case.

        Args:
            loops: the margins of each loop, for a batch of cases.

        Returns:
            The goal's value, reading and surrogate. They are NaN for a case in which every loop is
            open.
        """
        margin = np.fmin.reduce([getattr(loop, self.kind) for loop in loops])
        growth = np.where(
            margin == 0, np.nan_to_num(np.max([x.growth for x in loops], 0), nan=1.0), 0.0
        )
        value = self.value_of(margin, growth)
        return Measured(value, margin, value)

    def value_of(self, margin: Any, growth: Any = 0.0) -> Any:
        """Normalise a margin.

        Args:
            margin: the margin, in the goal's units.
            growth: the growth rate of an unstable mode, in 1/s.

        Returns:
            The goal's value.
        """
        return 2 / (1 + margin / self.at_least) + np.log1p(np.maximum(growth, 0.0))

    def slope_at(self, margin: float) -> float:
        """Differentiate the value.

        Args:
            margin: the margin, in the goal's units.

        Returns:
            The derivative of the value with respect to the margin.
        """
        return -(self.value_of(margin) ** 2) / (2 * self.at_least)


class GainMargin(MarginGoal):
    """A lower bound on the gain margin, at each case's trim with its loops engaged.

    The value is 2/(1 + margin/``at_least``), and above 2 where the aircraft is unstable. It also
    takes the keywords of ``Goal``.

    Attributes:
        loop: the component at whose output the loop is cut. By default the goal takes the smallest
            margin of the tuned loops.
        at_least: the required margin, in dB.

    Example:
        >>> from jaxsim.optimize import GainMargin
        >>> goal = GainMargin("ap/climb-pid", at_least=6, hard=True)
        >>> goal.label, goal.demand
        ('gain margin of ap/climb-pid', '≥ 6 dB')
    """

    kind, unit = "gain", " dB"


class PhaseMargin(MarginGoal):
    """A lower bound on the phase margin, at each case's trim with its loops engaged.

    The value is 2/(1 + margin/``at_least``), and above 2 where the aircraft is unstable. It also
    takes the keywords of ``Goal``.

    Attributes:
        loop: the component at whose output the loop is cut. By default the goal takes the smallest
            margin of the tuned loops.
        at_least: the required margin, in degrees.
    """

    kind, unit = "phase", "°"


class DelayMargin(MarginGoal):
    """A lower bound on the delay margin, at each case's trim with its loops engaged.

    The value is 2/(1 + margin/``at_least``), and above 2 where the aircraft is unstable. It also
    takes the keywords of ``Goal``.

    Attributes:
        loop: the component at whose output the loop is cut. By default the goal takes the smallest
            margin of the tuned loops.
        at_least: the required margin, in seconds.
    """

    kind, unit = "delay", " s"


class DiskMargin(MarginGoal):
    """A lower bound on the balanced disk margin, at each case's trim with its loops engaged.

    It allows for changes of gain and phase together: 0.67 guarantees 6 dB and 37°. The value is
    2/(1 + margin/``at_least``), and above 2 where the aircraft is unstable. It also takes the
    keywords of ``Goal``.

    Attributes:
        loop: the component at whose output the loop is cut. By default the goal takes the smallest
            margin of the tuned loops.
        at_least: the required margin α, which has no unit.
    """

    kind = "disk"
