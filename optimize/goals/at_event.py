"""The goal on a value at the moment of an event, such as the sink rate at touch-down."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, Over, SignalGoal, Traces, require_positive
from jaxsim.parsers.events import event_name
from jaxsim.parsers.names import canonical

EVENT_TIME = "time-sec"


@dataclass(frozen=True)
class AtEvent(SignalGoal):
    """Bounds on a property when an event fires, or on its distance from a target then.

    With a ``target``, the value is the distance divided by ``at_most``, and a soft goal takes its
    RMS over the cases. That bounds the bias and the spread together. Otherwise the value is 1 at a
    bound, and 0 midway between two bounds, or at a single bound's own size inside it.

    The goal is missed if, in any case, the event doesn't fire within the case's own seconds. If it
    fires several times, the last counts. The goal also takes the keywords of ``Goal``.

    Attributes:
        signal: a property in the event's ``record``, or ``"time-sec"`` for the event's time.
        event: the event's name.
        target: the signal's desired value, in its own units.
        at_least: the lower bound. It can't be given with a target.
        at_most: the upper bound or, with a target, the largest acceptable distance from it.
        after: a firing before this time doesn't count, in seconds.
        until: nor does one after this time, in seconds.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.

    Raises:
        ValueError: if there is no bound, or the bounds are out of order.

    Example:
        >>> from jaxsim.optimize import AtEvent
        >>> goal = AtEvent("velocities/v-down-fps", "touch-down", at_most=4, hard=True)
        >>> goal.label, goal.demand, goal.judged_over
        ('velocities/v-down-fps at touch-down', '≤ 4', 'worst')
        >>> goal = AtEvent("time-sec", "touch-down", target=40, at_most=2)
        >>> goal.demand, goal.judged_over
        ('within 2 of 40', 'rms')
    """

    event: str
    _: KW_ONLY
    target: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    usually_over = "worst"

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.target, str):
            raise ValueError("the target at an event is a number, not a property")
        if self.target is not None:
            if self.at_most is None or self.at_least is not None:
                raise ValueError("a target needs at_most, the largest distance, and no at_least")
            require_positive(self, "at_most")
        elif self.at_least is None and self.at_most is None:
            raise ValueError("a goal at an event needs at_least, at_most or both")
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError("at_least must be below at_most")

    @property
    def judged_over(self) -> Over:
        """The value of ``over``, with its default applied."""
        is_spread = self.target is not None and not (self.over or self.hard)
        return "rms" if is_spread else super().judged_over

    @property
    def subject(self) -> str:
        """A description of what the goal measures."""
        return f"{'time' if self.signal == EVENT_TIME else self.signal} at {self.event}"

    @property
    def demand(self) -> str:
        """The requirement as text, such as ``"within 50 of 400"``."""
        if self.target is not None:
            return f"within {self.at_most:g} of {self.target:g}"
        sides = {"≥": self.at_least, "≤": self.at_most}
        return ", ".join(f"{side} {x:g}" for side, x in sides.items() if x is not None)

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        """The signal's lowest and highest acceptable values. Either may be None."""
        if self.target is None or self.at_most is None:
            return self.at_least, self.at_most
        return self.target - self.at_most, self.target + self.at_most

    @property
    def reads(self) -> list[str]:
        """The properties that a flight must record for this goal: the event's count and value."""
        prefix, name = f"event/{event_name(self.event)}", canonical(self.signal) or self.signal
        return [f"{prefix}/count", f"{prefix}/{name.lstrip('/')}"]

    def sampled(self, traces: Traces) -> tuple[jax.Array, jax.Array]:
        """Return what the event recorded in each flight.

        Args:
            traces: the recorded flights.

        Returns:
            The signal at the event, and whether the event fired; each of shape ``(flights,)``.
        """
        window, (count, value) = self.window(traces), self.reads
        own = np.searchsorted(traces.time, traces.seconds + traces.interval / 2)
        last = min(window.stop, own) - 1
        earlier = traces[count][:, window.start - 1] if window.start else 0.0
        return traces[value][:, last], traces[count][:, last] > earlier

    def measure(self, traces: Traces) -> Measured:
        """Measure each flight's signal at the event, or its distance from the target.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight. Where the event didn't fire,
            the value is infinite and the others are NaN.
        """
        return from_firing(self, *self.sampled(traces))


def from_firing(goal: AtEvent, reading: Any, has_fired: Any) -> Measured:
    """Measure a goal from its signal at the event, and from whether the event fired."""
    low, high = goal.bounds
    if low is not None and high is not None:
        offset = wrapped(reading - (low + high) / 2, goal.period)
        value = abs(offset) / ((high - low) / 2)
        reading = (low + high) / 2 + offset if goal.target is None else abs(offset)
    else:
        side, bound = (1, high or 0.0) if low is None else (-1, low)
        value = 1 + side * wrapped(reading - bound, goal.wrap) / (abs(bound) or 1.0)
    return Measured(
        jnp.where(has_fired, value, jnp.inf),
        jnp.where(has_fired, reading, jnp.nan),
        jnp.where(has_fired, value, jnp.nan),
    )
