"""What a design must do, in an engineer's words. Each is scaled so that below 1 passes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import jax
import numpy as np

from jaxsim import Aircraft, Margins, ModelError
from jaxsim.analysis.feedback import check_loops
from jaxsim.optimize.costs import error_from_target
from jaxsim.parsers.names import canonical, period_of

Over = Literal["mean", "tail", "worst"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Traces:
    """A batch of flights, from whichever simulator: a row for each case."""

    records: Mapping[str, Any]
    rest: Mapping[str, Any]  # each signal before the first frame
    counts: Any  # false for a case that had no trim
    interval: float = field(metadata={"static": True})
    seconds: float = field(metadata={"static": True})  # what follows is the longer flight's

    def __getitem__(self, name: str) -> Any:
        return self.records[canonical(name) or name]

    def at_rest(self, name: str) -> Any:
        return self.rest[canonical(name) or name]

    @property
    def time(self) -> np.ndarray:
        return self.interval * np.arange(1, next(iter(self.records.values())).shape[1] + 1)


class Measured(NamedTuple):
    """One of each for every case."""

    value: Any
    reading: Any  # in the goal's own units
    guide: Any  # what gradients are taken of: the value, unless its slope is uselessly zero


@dataclass(frozen=True)
class Goal(ABC):
    """
    Attributes:
        hard: must be met, whatever that costs. A soft goal adds ``weight · value²`` to the cost.
        over: the batch's ``"mean"``, the mean of its worst ``"tail"`` (CVaR), or its ``"worst"``.
            By default the worst for a hard goal, a limit or a margin, and else the mean.
        tail: the share of the cases in the tail.
    """

    _: KW_ONLY
    hard: bool = False
    over: Over | None = None
    tail: float = 0.1
    weight: float = 1.0
    name: str | None = None

    unit: ClassVar[str] = ""
    usually_over: ClassVar[Over] = "mean"

    def __post_init__(self) -> None:
        if self.over not in (None, *get_args(Over)):
            raise ValueError(f"over is {self.over!r}; expected one of {', '.join(get_args(Over))}")
        if not (0 < self.tail <= 1 and self.weight >= 0):
            raise ValueError("tail must be above 0 and at most 1, and weight can't be negative")

    @property
    def judged_over(self) -> Over:
        return self.over or ("worst" if self.hard else self.usually_over)

    @property
    def label(self) -> str:
        return self.name or self.subject

    @property
    @abstractmethod
    def subject(self) -> str: ...

    @property
    @abstractmethod
    def demand(self) -> str: ...


def require_positive(goal: Goal, *names: str) -> None:
    for name in names:
        if (given := getattr(goal, name)) is not None and not 0 < given < math.inf:
            raise ValueError(f"{name} must be above zero, found {given}")


@dataclass(frozen=True)
class SignalGoal(Goal):
    """On one property, from ``after`` to ``until`` seconds. ``wrap`` is an angle's period."""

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
        target = getattr(self, "target", None)
        return [self.signal, *([target] if isinstance(target, str) else [])]

    @property
    def period(self) -> float | None:
        return self.wrap or period_of(self.signal)

    @abstractmethod
    def measure(self, traces: Traces) -> Measured: ...

    def window(self, traces: Traces) -> slice:
        self.check_time(traces.seconds, traces.interval)
        ends = np.array([self.after, self.until or math.inf]) + traces.interval / 100
        return slice(*np.searchsorted(traces.time, ends))

    def check_time(self, seconds: float, interval: float) -> None:
        if self.after + self.seconds_needed + interval > min(seconds, self.until or math.inf):
            raise ModelError(f"the flight, or until, ends too soon to show the {self.subject}")

    @property
    def seconds_needed(self) -> float:
        return 0.0

    def error(self, traces: Traces, target: str | float | None) -> jax.Array:
        """With no target, from where the signal began."""
        aim = traces.at_rest(self.signal)[:, None] if target is None else target
        return error_from_target(traces, self.signal, aim, self.wrap)


@dataclass(frozen=True)
class MarginGoal(Goal):
    """Of the loop that is cut at the component ``loop``; by default, the least of the tuned loops'.

    The value is 2/(1 + margin/at_least), and above 2 where the aircraft is unstable.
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
        """Those whose margins it judges."""
        if not (loops := check_loops(aircraft.model, self.loop or tuned_loops)):
            raise ModelError(
                f"no tuned number is in a loop, so name one for the {self.kind} margin"
            )
        return loops

    @property
    def subject(self) -> str:
        return f"{self.kind} margin of {self.loop or 'each loop'}"

    @property
    def demand(self) -> str:
        return f"≥ {self.at_least:g}{self.unit}"

    def measure(self, loops: list[Margins]) -> Measured:
        """NaN for a case in which every loop is open."""
        margin = np.fmin.reduce([getattr(loop, self.kind) for loop in loops])
        growth = np.where(
            margin == 0, np.nan_to_num(np.max([x.growth for x in loops], 0), nan=1.0), 0.0
        )
        value = 2 / (1 + margin / self.at_least) + np.log1p(growth.clip(0))
        return Measured(value, margin, value)


class GainMargin(MarginGoal):
    kind, unit = "gain", " dB"


class PhaseMargin(MarginGoal):
    kind, unit = "phase", "°"


class DelayMargin(MarginGoal):
    kind, unit = "delay", " s"
