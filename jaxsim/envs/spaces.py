"""The observation and action spaces of an ``Env``."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp


@dataclass(frozen=True)
class Box:
    """The arrays of one shape whose elements lie between two bounds, as in gymnax.

    Attributes:
        low: the lower bound of every element.
        high: the upper bound of every element.
        shape: the shape of the arrays.
    """

    low: float
    high: float
    shape: tuple[int, ...]

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw an array uniformly from the box."""
        return jax.random.uniform(key, self.shape, minval=self.low, maxval=self.high)

    def contains(self, x: jax.Array) -> jax.Array:
        """Return whether every element of ``x`` is within the bounds."""
        return jnp.all((x >= self.low) & (x <= self.high))
