"""Goals that are measured on the time response of one signal."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, SignalGoal, Traces, require_positive

_SETTLING_BAND = 0.05  # as a fraction of the step
_SMALLEST_STEP = 0.25  # as a fraction of the batch's largest step


@dataclass(frozen=True, kw_only=True)
class UpperBoundGoal(SignalGoal):
    """A goal whose value is its reading divided by ``at_most``."""

    at_most: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "at_most")

    @property
    def demand(self) -> str:
        """The requirement as text, such as ``"≤ 10 %"``."""
        return f"≤ {self.at_most:g}{self.unit}"

    def scaled(self, reading: jax.Array) -> Measured:
        """Normalise a reading by ``at_most``.

        Args:
            reading: each flight's measurement, in the goal's units.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """
        return Measured(reading / self.at_most, reading, reading / self.at_most)


@dataclass(frozen=True, kw_only=True)
class _NormGoal(UpperBoundGoal):
    """A bound on a quantity's RMS over time or, with ``peak``, on its largest magnitude."""

    peak: bool = False
    noun: ClassVar[str]

    @property
    def subject(self) -> str:
        """A description of what the goal measures."""
        return f"{'peak' if self.peak else 'RMS'} {self.noun} of {self.signal}"

    @abstractmethod
    def quantity(self, traces: Traces) -> jax.Array:
        """Return the quantity whose RMS or peak is bounded.

        Args:
            traces: the recorded flights.

        Returns:
            An array of shape ``(flights, samples)``.
        """

    def measure(self, traces: Traces) -> Measured:
        """Measure the RMS or the peak on each flight.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """
        window = self.window(traces)
        is_flown = traces.is_flown[:, window]
        quantity = jnp.where(is_flown, self.quantity(traces)[:, window], 0.0)
        if self.peak:
            return self.if_flown(traces, self.scaled(abs(quantity).max(axis=1)))
        # Take the larger RMS of the case's own seconds and of the longer flight's extension, so
        # that a long quiet ending can't dilute the start, nor a good start hide the ending.
        split = np.searchsorted(traces.time[window], traces.seconds + traces.interval / 2)
        squares = [
            jnp.square(quantity[part]).sum(axis=1) / jnp.maximum(is_flown[part].sum(axis=1), 1)
            for part in (np.s_[:, :split], np.s_[:, split:])
        ]
        return self.if_flown(traces, self.scaled(jnp.sqrt(jnp.maximum(*squares) + 1e-30)))


@dataclass(frozen=True)
class Tracking(_NormGoal):
    """An upper bound on the RMS error between a signal and its target.

    It also takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        target: the signal's desired value: a property or a number.
        at_most: the largest acceptable error, in the signal's units.
        peak: measure the largest magnitude in place of the RMS.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.

    Example:
        >>> from jaxsim.optimize import Tracking
        >>> goal = Tracking("position/h-sl-ft", "ap/altitude_setpoint", at_most=40, after=10)
        >>> goal.label, goal.demand, goal.judged_over
        ('RMS error of position/h-sl-ft', '≤ 40', 'mean')
    """

    target: str | float = 0.0
    noun = "error"

    def quantity(self, traces: Traces) -> jax.Array:
        """Return the signal's error from ``target``.

        Args:
            traces: the recorded flights.

        Returns:
            An array of shape ``(flights, samples)``.
        """
        return self.error(traces, self.target)


@dataclass(frozen=True)
class Rejection(_NormGoal):
    """An upper bound on how far the case's disturbances move a signal.

    It also takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        target: the property or number that the deviation is measured from. The default is the
            signal's initial value.
        at_most: the largest acceptable deviation, in the signal's units.
        peak: measure the largest magnitude, which is the default. False measures the RMS.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

    target: str | float | None = None
    peak: bool = field(default=True, kw_only=True)
    noun = "upset"

    def quantity(self, traces: Traces) -> jax.Array:
        """Return the signal's deviation from ``target``, or from its initial value.

        Args:
            traces: the recorded flights.

        Returns:
            An array of shape ``(flights, samples)``.
        """
        return self.error(traces, self.target)


@dataclass(frozen=True)
class Effort(_NormGoal):
    """An upper bound on a control's RMS deviation from its trim value.

    It also takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        at_most: the largest acceptable deviation, in the signal's units.
        peak: measure the largest magnitude in place of the RMS.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

    noun = "effort"

    def quantity(self, traces: Traces) -> jax.Array:
        """Return the signal's deviation from its initial value.

        Args:
            traces: the recorded flights.

        Returns:
            An array of shape ``(flights, samples)``.
        """
        return self.error(traces, None)


@dataclass(frozen=True)
class Rate(_NormGoal):
    """An upper bound on a control's RMS rate of change.

    It also takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        at_most: the largest acceptable rate, in the signal's units per second.
        peak: measure the largest magnitude in place of the RMS.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

    noun = "rate"

    def quantity(self, traces: Traces) -> jax.Array:
        """Return the signal's rate of change per second.

        Args:
            traces: the recorded flights.

        Returns:
            An array of shape ``(flights, samples)``.
        """
        changes = jnp.diff(
            traces[self.signal], axis=1, prepend=traces.at_rest(self.signal)[:, None]
        )
        return wrapped(changes, self.period) / traces.interval


@dataclass(frozen=True)
class StepResponse(UpperBoundGoal):
    """A goal on a step response.

    Attributes:
        target: the commanded value: a property or a number. The step runs from the signal at
            ``after`` to the target's last value.
        smallest_step: a smaller step counts as this large, in the signal's units. The default is a
            quarter of the batch's largest step.
    """

    target: str | float
    _: KW_ONLY
    smallest_step: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "smallest_step")

    def response(self, traces: Traces) -> tuple[jax.Array, jax.Array]:
        """Return the error from the target, and the size of the step.

        Args:
            traces: the recorded flights.

        Returns:
            The error, which is positive beyond the target, of shape ``(flights, samples)``; and the
            step's magnitude, of shape ``(flights, 1)``.
        """
        error = self._error(traces)
        step = lax.stop_gradient(-error[:, :1])
        largest = traces.largest_steps.get(self.label, 0.0)
        largest = jnp.where(largest > 0, largest, self.largest_step(traces, jnp))
        smallest = self.smallest_step or _SMALLEST_STEP * largest + 1e-12
        return jnp.where(step < 0, -error, error), jnp.maximum(abs(step), smallest)

    def largest_step(self, traces: Traces, xp: Any) -> Any:
        """Measure the largest step of a batch.

        Args:
            traces: the recorded flights.
            xp: NumPy or ``jax.numpy``.

        Returns:
            Its magnitude, in the signal's units.
        """
        steps = xp.where(traces.counts, xp.nan_to_num(abs(self._error(traces)[:, 0])), 0.0)
        return steps.max() if xp is np else lax.stop_gradient(steps.max())

    def _error(self, traces: Traces) -> Any:
        window, target = self.window(traces), self.target
        last = traces[target][:, window][:, -1:] if isinstance(target, str) else target
        return wrapped(traces[self.signal][:, window] - last, self.period)


@dataclass(frozen=True)
class Overshoot(StepResponse):
    """An upper bound on the overshoot of a step response.

    It also takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        target: the commanded value: a property or a number. The step runs from the signal at
            ``after`` to the target's last value.
        smallest_step: a smaller step counts as this large, in the signal's units. The default is a
            quarter of the batch's largest step.
        at_most: the largest acceptable overshoot, in per cent of the step.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.

    Example:
        >>> from jaxsim.optimize import Overshoot
        >>> goal = Overshoot("position/h-sl-ft", "ap/altitude_setpoint", at_most=10, hard=True)
        >>> goal.demand, goal.judged_over
        ('≤ 10 %', 'worst')
    """

    unit = " %"

    @property
    def subject(self) -> str:
        """A description of what the goal measures."""
        return f"overshoot of {self.signal}"

    def measure(self, traces: Traces) -> Measured:
        """Measure each flight's overshoot, in per cent of the step.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """
        error, step = self.response(traces)
        overshoot = 100 * jnp.maximum((error / step).max(axis=1), 0.0)
        return self.if_flown(traces, self.scaled(overshoot))


@dataclass(frozen=True)
class Settling(StepResponse):
    """An upper bound on the time until a step response stays within a band of its target.

    It also takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        target: the commanded value: a property or a number. The step runs from the signal at
            ``after`` to the target's last value.
        smallest_step: a smaller step counts as this large, in the signal's units. The default is a
            quarter of the batch's largest step.
        at_most: the longest acceptable settling time, in seconds from ``after``.
        band: the largest error that counts as settled, in the signal's units. The default is 5 % of
            the step.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

    band: float | None = field(default=None, kw_only=True)
    unit = " s"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "band")

    @property
    def subject(self) -> str:
        """A description of what the goal measures."""
        return f"settling time of {self.signal}"

    @property
    def seconds_needed(self) -> float:
        """The time after ``after`` that the measurement needs: ``at_most`` seconds."""
        return self.at_most

    def measure(self, traces: Traces) -> Measured:
        """Measure each flight's settling time, in seconds.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """
        error, step = self.response(traces)
        bands = abs(error) / (self.band or _SETTLING_BAND * step)
        time = traces.time[self.window(traces)] - self.after
        value, reading, _ = self.scaled(jnp.where(bands <= 1, 0.0, time).max(axis=1))
        # The settling time is piecewise constant, so it has no useful gradient. The surrogate is
        # the largest error after the deadline, which crosses 1 exactly when the value does.
        late = bands[:, np.searchsorted(time, self.at_most, "right") :]
        return self.if_flown(traces, Measured(value, reading, jnp.log2(1 + late.max(axis=1))))


@dataclass(frozen=True, kw_only=True)
class Limit(SignalGoal):
    """A lower bound, an upper bound or both on any property.

    The value is the fraction that the signal uses of its initial distance from the bound. It also
    takes the keywords of ``Goal``.

    Attributes:
        signal: the property to measure.
        at_least: the lower bound, in the signal's units.
        at_most: the upper bound, in the signal's units.
        after: the time at which the measurement begins, in seconds.
        until: the time at which it ends, in seconds. By default it includes the whole of the
            tuner's longer flights.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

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
        """The property that is limited."""
        return self.signal

    @property
    def demand(self) -> str:
        """The bounds as text, such as ``"≥ 70, ≤ 120"``."""
        return ", ".join(f"{'≤' if side > 0 else '≥'} {x:g}" for side, x in self._bounds.items())

    def measure(self, traces: Traces) -> Measured:
        """Measure each flight's closest approach to a bound, or its excursion beyond one.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """
        signal, rest = traces[self.signal][:, self.window(traces)], traces.at_rest(self.signal)
        if self.wrap:
            # Put the angle's discontinuity opposite the middle of two bounds or, if there is only
            # one bound, opposite the initial value.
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
        reading = jnp.where(values[0] > values[-1], readings[0], readings[-1])
        return self.if_flown(traces, Measured(value, reading, value))
