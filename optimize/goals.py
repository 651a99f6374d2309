"""What a design must do, in an engineer's words. Each is scaled so that below 1 passes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim import Margins, ModelError
from jaxsim.optimize.costs import wrapped
from jaxsim.parsers.names import canonical

Over = Literal["mean", "tail", "worst"]

_SETTLED = 0.05  # of the step
_SMALLEST_STEP = 0.25  # of the batch's largest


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


def _require_positive(goal: Goal, *names: str) -> None:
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
        _require_positive(self, "until", "wrap")
        if not 0 <= self.after < (self.until or math.inf):
            raise ValueError("after must be at least 0, and before until")

    @property
    def reads(self) -> list[str]:
        target = getattr(self, "target", None)
        return [self.signal, *([target] if isinstance(target, str) else [])]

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
        if target is None:
            aim = traces.at_rest(self.signal)[:, None]
        else:
            aim = traces[target] if isinstance(target, str) else target
        return wrapped(traces[self.signal] - aim, self.wrap)


@dataclass(frozen=True, kw_only=True)
class _Capped(SignalGoal):
    at_most: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "at_most")

    @property
    def demand(self) -> str:
        return f"≤ {self.at_most:g}{self.unit}"

    def scaled(self, reading: jax.Array) -> Measured:
        return Measured(reading / self.at_most, reading, reading / self.at_most)


@dataclass(frozen=True, kw_only=True)
class _Size(_Capped):
    """The root mean square of something over time; or, with ``peak``, its largest size."""

    peak: bool = False
    noun: ClassVar[str]

    @property
    def subject(self) -> str:
        return f"{'peak' if self.peak else 'RMS'} {self.noun} of {self.signal}"

    @abstractmethod
    def quantity(self, traces: Traces) -> jax.Array: ...

    def measure(self, traces: Traces) -> Measured:
        window = self.window(traces)
        quantity = self.quantity(traces)[:, window]
        if self.peak:
            return self.scaled(abs(quantity).max(axis=1))
        # A long quiet ending must not thin out the start, nor a good start hide the ending.
        split = np.searchsorted(traces.time[window], traces.seconds + traces.interval / 2)
        parts = [part for part in (quantity[:, :split], quantity[:, split:]) if part.size]
        squares = jnp.stack([jnp.square(part).mean(axis=1) for part in parts])
        return self.scaled(jnp.sqrt(squares.max(axis=0) + 1e-30))


@dataclass(frozen=True)
class Tracking(_Size):
    """The error from ``target``, a property or a number."""

    target: str | float = 0.0
    noun = "error"

    def quantity(self, traces: Traces) -> jax.Array:
        return self.error(traces, self.target)


@dataclass(frozen=True)
class Rejection(_Size):
    """How far the case's disturbances push a signal from ``target``, or from where it began."""

    target: str | float | None = None
    peak: bool = field(default=True, kw_only=True)
    noun = "upset"

    def quantity(self, traces: Traces) -> jax.Array:
        return self.error(traces, self.target)


@dataclass(frozen=True)
class Effort(_Size):
    """How far a control moves from its trim."""

    noun = "effort"

    def quantity(self, traces: Traces) -> jax.Array:
        return self.error(traces, None)


@dataclass(frozen=True)
class Rate(_Size):
    """How fast a control moves, per second."""

    noun = "rate"

    def quantity(self, traces: Traces) -> jax.Array:
        changes = jnp.diff(
            traces[self.signal], axis=1, prepend=traces.at_rest(self.signal)[:, None]
        )
        return wrapped(changes, self.wrap) / traces.interval


@dataclass(frozen=True)
class _Step(_Capped):
    """A step is from the signal at ``after`` to the target at the end.

    One below ``smallest_step`` counts as that large: by default, a quarter of the batch's largest.
    """

    target: str | float
    _: KW_ONLY
    smallest_step: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "smallest_step")

    def response(self, traces: Traces) -> tuple[jax.Array, jax.Array]:
        """The error, which is positive past the target, and the step's size."""
        window, aim = self.window(traces), self.target
        last = traces[aim][:, window][:, -1:] if isinstance(aim, str) else aim
        error = wrapped(traces[self.signal][:, window] - last, self.wrap)
        step = lax.stop_gradient(-error[:, :1])
        largest = jnp.where(traces.counts, jnp.nan_to_num(abs(step[:, 0])), 0.0).max()
        least = self.smallest_step or _SMALLEST_STEP * largest + 1e-12
        return jnp.where(step < 0, -error, error), jnp.maximum(abs(step), least)


@dataclass(frozen=True)
class Overshoot(_Step):
    """In per cent of the step."""

    unit = " %"

    @property
    def subject(self) -> str:
        return f"overshoot of {self.signal}"

    def measure(self, traces: Traces) -> Measured:
        error, step = self.response(traces)
        return self.scaled(100 * jnp.maximum((error / step).max(axis=1), 0.0))


@dataclass(frozen=True)
class Settling(_Step):
    """Seconds from ``after`` until the error stays within ``band``, or 5 % of the step."""

    band: float | None = field(default=None, kw_only=True)
    unit = " s"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "band")

    @property
    def subject(self) -> str:
        return f"settling time of {self.signal}"

    @property
    def seconds_needed(self) -> float:
        return self.at_most

    def measure(self, traces: Traces) -> Measured:
        error, step = self.response(traces)
        bands = abs(error) / (self.band or _SETTLED * step)
        time = traces.time[self.window(traces)] - self.after
        value, reading, _ = self.scaled(jnp.where(bands <= 1, 0.0, time).max(axis=1))
        # The time moves in jumps. The largest error after the deadline passes 1 just when it does.
        late = bands[:, np.searchsorted(time, self.at_most, "right") :]
        return Measured(value, reading, jnp.log2(1 + late.max(axis=1)))


@dataclass(frozen=True, kw_only=True)
class Limit(SignalGoal):
    """Bounds on any property. The value is the share that it uses of its room at the start."""

    at_least: float | None = None
    at_most: float | None = None
    usually_over = "worst"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._bounds:
            raise ValueError("a limit needs at_least, at_most or both")
        if len(self._bounds) == 2 and not self._bounds[-1] < self._bounds[1]:
            raise ValueError("at_least must be below at_most")

    @property
    def _bounds(self) -> dict[int, float]:
        sides = {-1: self.at_least, 1: self.at_most}
        return {side: bound for side, bound in sides.items() if bound is not None}

    @property
    def subject(self) -> str:
        return self.signal

    @property
    def demand(self) -> str:
        return ", ".join(f"{'≤' if side > 0 else '≥'} {x:g}" for side, x in self._bounds.items())

    def measure(self, traces: Traces) -> Measured:
        signal, rest = traces[self.signal][:, self.window(traces)], traces.at_rest(self.signal)
        if self.wrap:
            # It wraps opposite the middle of two bounds; or, with one, opposite the start.
            middle = sum(self._bounds.values()) / len(self._bounds)
            rest = middle + wrapped(rest - middle, self.wrap)
            centre = middle if len(self._bounds) == 2 else rest[:, None]
            signal = centre + wrapped(signal - centre, self.wrap)
        values, readings = [], []
        for side, bound in self._bounds.items():
            readings.append(side * (side * signal).max(axis=1))
            room = jnp.maximum(abs(bound - rest), 0.1 * jnp.ptp(signal, axis=1)) + 1e-12
            values.append(1 + side * (readings[-1] - bound) / lax.stop_gradient(room))
        value = jnp.maximum(values[0], values[-1])
        return Measured(value, jnp.where(values[0] > values[-1], readings[0], readings[-1]), value)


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
        _require_positive(self, "at_least")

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
