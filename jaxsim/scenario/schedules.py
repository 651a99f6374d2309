"""An input's value in each frame, from its timed points. Any time or value may be traced.

A point whose drawn time comes before that of an earlier point takes effect together with it.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_MAX_UNROLLED = 16  # a search is faster for more points


def steps(frames: np.ndarray, firsts: Sequence[Any], values: Sequence[Any], initial: Any) -> Any:
    """Return each value from its first frame on, and ``initial`` before them all."""
    if all(isinstance(each, float) for each in firsts):
        passed: Any = np.searchsorted(np.round(firsts), frames, side="right")
    else:
        passed = _passed(jnp.round(_ascending(firsts)), frames)
    return jnp.array([initial, *values], float)[passed]


def ramps(time: np.ndarray, times: Sequence[Any], values: Sequence[Any]) -> jax.Array:
    """Return the straight lines between the points, and the end values beyond them."""
    if len(times) > _MAX_UNROLLED:
        return jnp.interp(time, _ascending(times), jnp.array(values, float))
    found, ends = jnp.full(len(time), values[0], float), _ascending(times)
    for i in range(1, len(times)):
        fraction = (time - ends[i - 1]) / jnp.maximum(ends[i] - ends[i - 1], 1e-9)
        line = jnp.where(
            fraction < 1, values[i - 1] + fraction * (values[i] - values[i - 1]), values[i]
        )
        found = jnp.where(fraction >= 0, line, found)
    return found


def _ascending(times: Sequence[Any]) -> jax.Array:
    return lax.cummax(jnp.array(times, float))


def _passed(firsts: jax.Array, frames: np.ndarray) -> jax.Array:
    method = "scan" if len(firsts) > _MAX_UNROLLED else "compare_all"
    return jnp.searchsorted(firsts, frames.astype(np.float32), side="right", method=method)
