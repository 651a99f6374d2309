"""Goals on the RMS or the peak of an error, an effort or a rate."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, SignalGoal, Traces, require_positive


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
class NormGoal(UpperBoundGoal):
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
class Tracking(NormGoal):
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
class Rejection(NormGoal):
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
class Effort(NormGoal):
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
class Rate(NormGoal):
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
