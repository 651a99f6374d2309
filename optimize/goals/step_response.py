"""Goals on a step response: its overshoot, and its settling time."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, Traces, require_positive
from jaxsim.optimize.goals.norms import UpperBoundGoal

_SETTLING_BAND = 0.05  # as a fraction of the step
_SMALLEST_STEP = 0.25  # as a fraction of the batch's largest step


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
        return jnp.where(step < 0, -error, error), step_size(self, step, largest)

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
        return self.if_flown(traces, from_peak(self, (error / step).max(axis=1)))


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
        bands = abs(error) / settling_band(self, step)
        time = traces.time[self.window(traces)] - self.after
        late = bands[:, np.searchsorted(time, self.at_most, "right") :].max(axis=1)
        settled = jnp.where(bands <= 1, 0.0, time).max(axis=1)
        return self.if_flown(traces, from_settling(self, settled, late))


def step_size(goal: StepResponse, step: Any, largest: Any) -> Any:
    """Return the magnitude that a step counts as, given the batch's largest step."""
    return jnp.maximum(abs(step), goal.smallest_step or _SMALLEST_STEP * largest + 1e-12)


def settling_band(goal: Settling, size: Any) -> Any:
    return goal.band or _SETTLING_BAND * size


def from_peak(goal: Overshoot, peak: Any) -> Measured:
    """Measure an overshoot from the largest error past the target, as a fraction of the step."""
    return goal.scaled(100 * jnp.maximum(peak, 0.0))


def from_settling(goal: Settling, seconds: Any, late_bands: Any) -> Measured:
    """Measure a settling time. ``late_bands`` is the largest error after the deadline, in bands.

    The settling time is piecewise constant, so it has no useful gradient. The surrogate comes from
    that error instead, and crosses 1 exactly when the value does.
    """
    value, reading, _ = goal.scaled(seconds)
    return Measured(value, reading, jnp.log2(1 + late_bands))
