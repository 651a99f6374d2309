"""The goal that keeps a signal within bounds."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import lax

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, SignalGoal, Traces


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
            longitudes need none between two bounds.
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
        signal = unwrapped(self, signal, rest[:, None])
        value, reading, _ = from_extremes(self, signal.min(axis=1), signal.max(axis=1), rest)
        return self.if_flown(traces, Measured(value, reading, value))


def unwrapped(goal: Limit, signal: Any, rest: Any) -> Any:
    """Put an angle's discontinuity opposite the middle of two bounds, or else opposite ``rest``."""
    # Without wrap, one bound doesn't say which way round the permitted angles lie.
    if not (period := goal.period if len(goal._bounds) == 2 else goal.wrap):
        return signal
    middle = sum(goal._bounds.values()) / len(goal._bounds)
    centre = middle if len(goal._bounds) == 2 else middle + wrapped(rest - middle, period)
    return centre + wrapped(signal - centre, period)


def from_extremes(goal: Limit, low: Any, high: Any, rest: Any) -> Measured:
    """Measure a limit from the signal's extremes, and from its initial value.

    The surrogate has the same scale in every case. The value doesn't: it is near zero for a signal
    that stays where it started, however near to the bound that is.
    """
    rest, scale = unwrapped(goal, rest, rest), max(map(abs, goal._bounds.values())) or 1.0
    values, readings, excesses = [], [], []
    for side, bound in goal._bounds.items():
        readings.append(high if side > 0 else low)
        excesses.append(side * (readings[-1] - bound))
        room = jnp.maximum(abs(bound - rest), 0.1 * (high - low)) + 1e-12
        values.append(1 + excesses[-1] / lax.stop_gradient(room))
    reading = jnp.where(values[0] > values[-1], readings[0], readings[-1])
    surrogate = 1 + jnp.maximum(excesses[0], excesses[-1]) / scale
    return Measured(jnp.maximum(values[0], values[-1]), reading, surrogate)
