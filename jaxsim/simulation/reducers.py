"""Reducers, which turn a signal into one number while the flight runs, so that no trace is kept."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from operator import itemgetter
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxsim.graph.ops import accumulate
from jaxsim.simulation.user_functions import BoundFunction, Properties, bind

Kept = tuple[Any, ...]


@dataclass(frozen=True)
class Reducer(ABC):
    """A statistic of one signal over a flight: the base class of them all.

    Give reducers to a ``Case``, and read their results in ``Flight.reduced``. They see every frame
    until the flight stops or ends. A result is NaN if no frame was flown within its window.

    Attributes:
        signal: a property, or a function of the ``Properties`` that returns one number.
        after: the time at which the window begins, in seconds since trim.
        until: the time at which it ends. The default is the end of the flight.
        initial: the numbers that the reducer keeps, before the first frame. It is a class
            attribute.

    Raises:
        ValueError: if ``after`` is negative, or not before ``until``.

    Example:
        >>> import jaxsim
        >>> from jaxsim.montecarlo import Maximum, TimeOfMaximum
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> reducers = {"top": Maximum("position/h-sl-ft"), "at": TimeOfMaximum("position/h-sl-ft")}
        >>> pull = {"fcs/elevator-cmd-norm": -0.1}
        >>> flight = jaxsim.Case(aircraft, start, 5.0, inputs=pull, reducers=reducers).fly()
        >>> bool(flight.reduced["top"] > 4020), round(float(flight.reduced["at"]))
        (True, 5)
    """

    signal: str | Callable[[Properties], Any]
    _: KW_ONLY
    after: float = 0.0
    until: float | None = None

    initial: ClassVar[Kept]

    def __init_subclass__(cls) -> None:
        """Make it a pytree, whose leaves are the values that a traced signal has closed over."""

        def flatten(reducer: Reducer) -> tuple[list[Any], Reducer]:
            if isinstance(reducer.signal, str):
                return [], reducer
            return [reducer.signal], replace(reducer, signal="")

        def unflatten(reducer: Reducer, signals: Any) -> Reducer:
            return replace(reducer, signal=signals[0]) if signals else reducer

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __post_init__(self) -> None:
        if not 0 <= self.after < (math.inf if self.until is None else self.until):
            raise ValueError("after must be at least 0, and before until")

    @abstractmethod
    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        """Take in one frame.

        Args:
            memory: the numbers that the reducer keeps.
            value: the signal after the frame.
            time: the time after the frame, in seconds since trim.

        Returns:
            The numbers to keep.
        """

    def result(self, memory: Kept, frames: jax.Array, dt: float) -> Any:
        """Return the statistic. By default it is the first number that the reducer keeps.

        Args:
            memory: the numbers after the last frame.
            frames: how many frames the reducer took in.
            dt: the time step, in seconds.

        Returns:
            An array, or a pytree of arrays.
        """
        return memory[0]


def bound_signal(reducer: Reducer, canonical: Callable[[str], str]) -> BoundFunction:
    """Trace a reducer's signal. ``canonical`` checks a name, and gives its one spelling."""
    signal = reducer.signal
    return bind(itemgetter(signal) if isinstance(signal, str) else signal, canonical)


def frame_window(reducer: Reducer, dt: float) -> tuple[int, float]:
    """Return the numbers of the last frame before a reducer's window, and of the last within it."""
    after, until = reducer.after, math.inf if reducer.until is None else reducer.until
    return math.floor(after / dt + 0.01), until if math.isinf(until) else (until / dt + 0.01) // 1


class Maximum(Reducer):
    """The signal's largest value."""

    initial = (-math.inf,)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        return (jnp.maximum(memory[0], value),)


class Minimum(Reducer):
    """The signal's smallest value."""

    initial = (math.inf,)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        return (jnp.minimum(memory[0], value),)


class TimeOfMaximum(Reducer):
    """The time at which the signal first has its largest value, in seconds since trim."""

    initial = (math.nan, -math.inf)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        is_higher = value > memory[1]
        return jnp.where(is_higher, time, memory[0]), jnp.where(is_higher, value, memory[1])


class TimeOfMinimum(TimeOfMaximum):
    """The time at which the signal first has its smallest value, in seconds since trim."""

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        return super().update(memory, -value, time)


class Final(Reducer):
    """The signal's last value."""

    initial = (0.0,)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        return (value,)


class Mean(Reducer):
    """The signal's mean over time."""

    initial = (0.0, 0.0)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        return accumulate(memory[0], memory[1], value)

    def result(self, memory: Kept, frames: jax.Array, dt: float) -> Any:
        return memory[0] / frames


class Rms(Mean):
    """The signal's root mean square over time."""

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        return super().update(memory, value * value, time)

    def result(self, memory: Kept, frames: jax.Array, dt: float) -> Any:
        return jnp.sqrt(super().result(memory, frames, dt) + 1e-30)  # its gradient stays finite


@dataclass(frozen=True, kw_only=True)
class TimeBeyond(Reducer):
    """The seconds that the signal spends beyond its limits.

    Attributes:
        at_least: the lower limit.
        at_most: the upper limit.
    """

    at_least: float | None = None
    at_most: float | None = None

    initial = (0.0, 0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at_least is None and self.at_most is None:
            raise ValueError("the time beyond a limit needs at_least, at_most or both")
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError("at_least must be below at_most")

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        is_low = self.at_least is not None and value < self.at_least
        is_high = self.at_most is not None and value > self.at_most
        return accumulate(memory[0], memory[1], jnp.where(is_low | is_high, 1.0, 0.0))

    def result(self, memory: Kept, frames: jax.Array, dt: float) -> Any:
        return memory[0] * dt
