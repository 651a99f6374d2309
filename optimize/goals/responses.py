"""The goals that are read off one signal's response."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, SignalGoal, Traces, require_positive

_SETTLED = 0.05  # of the step
_SMALLEST_STEP = 0.25  # of the batch's largest


@dataclass(frozen=True, kw_only=True)
class _Capped(SignalGoal):
    at_most: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "at_most")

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
        return wrapped(changes, self.period) / traces.interval


@dataclass(frozen=True)
class _StepResponse(_Capped):
    """A step is from the signal at ``after`` to the target at the end.

    One below ``smallest_step`` counts as that large: by default, a quarter of the batch's largest.
    """

    target: str | float
    _: KW_ONLY
    smallest_step: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "smallest_step")

    def response(self, traces: Traces) -> tuple[jax.Array, jax.Array]:
        """The error, which is positive past the target, and the step's size."""
        window, aim = self.window(traces), self.target
        last = traces[aim][:, window][:, -1:] if isinstance(aim, str) else aim
        error = wrapped(traces[self.signal][:, window] - last, self.period)
        step = lax.stop_gradient(-error[:, :1])
        largest = jnp.where(traces.counts, jnp.nan_to_num(abs(step[:, 0])), 0.0).max()
        least = self.smallest_step or _SMALLEST_STEP * largest + 1e-12
        return jnp.where(step < 0, -error, error), jnp.maximum(abs(step), least)


@dataclass(frozen=True)
class Overshoot(_StepResponse):
    """In per cent of the step."""

    unit = " %"

    @property
    def subject(self) -> str:
        return f"overshoot of {self.signal}"

    def measure(self, traces: Traces) -> Measured:
        error, step = self.response(traces)
        return self.scaled(100 * jnp.maximum((error / step).max(axis=1), 0.0))


@dataclass(frozen=True)
class Settling(_StepResponse):
    """Seconds from ``after`` until the error stays within ``band``, or 5 % of the step."""

    band: float | None = field(default=None, kw_only=True)
    unit = " s"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "band")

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
