"""Random draws of one case's dispersed values from its key."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


class Distribution(Protocol):
    """A constant or one kind of random draw. It is added to the condition that ``base`` names."""

    @property
    def base(self) -> str | None: ...
    @property
    def value(self) -> float | None: ...
    @property
    def uniform(self) -> tuple[float, float] | None: ...
    @property
    def normal(self) -> tuple[float, float] | None: ...
    @property
    def choice(self) -> Sequence[float] | None: ...


class Schedule(Distribution, Protocol):
    """An input over time: values at given seconds, joined by steps or by straight lines."""

    @property
    def steps(self) -> Sequence[tuple[float, Distribution]] | None: ...
    @property
    def ramps(self) -> Sequence[tuple[float, Distribution]] | None: ...


@dataclass(frozen=True)
class Draws:
    """The random draws of one case.

    Each value has its own random stream, so adding one to a scenario changes none of the others.
    """

    key: jax.Array
    start: Mapping[str, Distribution]

    def conditions(self) -> dict[str, ArrayLike]:
        """Draw the initial conditions."""
        return {name: self.draw(amount, f"start {name}") for name, amount in self.start.items()}

    def draw(self, amount: Distribution, stream: str) -> ArrayLike:
        """Draw one value from the random stream of this name."""
        key = self.stream(stream)
        value: ArrayLike = amount.value or 0.0
        if amount.uniform:
            value = jax.random.uniform(key, minval=amount.uniform[0], maxval=amount.uniform[1])
        elif amount.normal:
            value = amount.normal[0] + amount.normal[1] * jax.random.normal(key)
        elif amount.choice:
            value = jax.random.choice(key, jnp.array(amount.choice))
        if amount.base:
            value += self.draw(self.start[amount.base], f"start {amount.base}")
        return value

    def signal(
        self, name: str, signal: Schedule, frames: int, dt: float, initial: Callable[[], ArrayLike]
    ) -> ArrayLike:
        """Draw an input: one number, or one a frame. Before its first step it is ``initial()``."""
        held = self.draw(signal, f"input {name}")
        if not (points := signal.steps or signal.ramps):
            return held
        times = np.array([time for time, _ in points])
        values = [
            held + self.draw(amount, f"input {name} {i}") for i, (_, amount) in enumerate(points)
        ]
        if signal.ramps:
            return jnp.interp(np.arange(frames) * dt, times, jnp.array(values, float))
        passed = np.searchsorted(np.round(times / dt), np.arange(frames), side="right")
        return jnp.array([initial(), *values], float)[passed]

    def stream(self, name: str) -> jax.Array:
        """Return the key of the random stream of this name."""
        return jax.random.fold_in(self.key, zlib.crc32(name.encode()))
