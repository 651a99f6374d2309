"""A batch's gradient, which holds where some of its flights are chaotic.

The exact gradient of a flight in a limit cycle can be vast, and point anywhere. Clipping it would
hide the very flights that are unstable. So each case is flown twice, with its numbers nudged one
way and then the other. The two costs give a second estimate of the same slope, which is rough but
never explodes, and each estimate counts by the inverse of its variance (Parmas et al., 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

Params = dict[str, jax.Array]

_NUDGE = 0.2  # a standard deviation
_LARGEST_SLOPE = 1e12  # so that a variance stays within float32


@dataclass(frozen=True)
class PairedDraw:
    keys: jax.Array  # one for each flight; the second half repeats the first
    nudges: Params  # one for each pair

    @staticmethod
    def of(params: Params, pairs: int, key: jax.Array) -> "PairedDraw":
        cases, directions = jax.random.split(key)
        nudges = _NUDGE * jax.random.normal(directions, (len(params), pairs))
        keys = jax.random.split(cases, pairs)
        return PairedDraw(jnp.concatenate([keys, keys]), dict(zip(params, nudges, strict=True)))

    def around(self, params: Params) -> Params:
        """A copy of the numbers for each flight."""
        return {
            name: x + jnp.concatenate([self.nudges[name], -self.nudges[name]])
            for name, x in params.items()
        }

    def value_and_gradient(
        self, costs: Callable[[Params, jax.Array], jax.Array], params: Params
    ) -> tuple[jax.Array, Params]:
        """Of the mean of ``costs``, which takes each flight's numbers and key."""
        values, pull_back = jax.vjp(lambda each: costs(each, self.keys), self.around(params))
        (slopes,) = pull_back(jnp.ones_like(values))
        up, down = values.reshape(2, -1)

        def blend(slope: jax.Array, nudge: jax.Array) -> jax.Array:
            slope = jnp.where(abs(slope) < _LARGEST_SLOPE, slope, _LARGEST_SLOPE)
            exact = slope.reshape(2, -1).mean(axis=0)
            rough = (up - down) * nudge / (2 * _NUDGE**2)
            # Mean squares stand for the variances: they need no large batch to show an outlier.
            doubts = jnp.square(exact).mean(), jnp.square(rough).mean()
            share = doubts[0] / jnp.maximum(sum(doubts), jnp.finfo(slope.dtype).tiny)
            return (1 - share) * exact.mean() + share * rough.mean()

        return values.mean(), jax.tree.map(blend, slopes, self.nudges)
