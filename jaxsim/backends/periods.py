"""A loop that is cut into periods, with any JAX code between them.

The code between the periods runs in XLA, so that a network's matrix products stay matrix products,
while each period runs on a back end.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxsim.backends import choice
from jaxsim.backends.loop import Loop, Values

# From the loop's carry and its own state, to constants and its next state.
Between = Callable[[Values, Any], tuple[Values, Any]]

_MAX_STORED = 400  # periods; the gradient of more flies each block of them again, to save memory


def run_in_periods(
    period: int,
    between: Between,
    state: Any,
    loop: Loop,
    constants: Values,
    carry: Values,
    rows: Values,
    engine: str,
) -> tuple[Values, Any, Values, choice.BackendChoice]:
    """Run the loop, calling ``between`` before each ``period`` steps.

    Return the final carry, the last state of ``between``, the samples and the choice of back end.
    """
    every, choices = math.gcd(loop.every, period) if loop.recorded else period, []

    def run_period(steps: int) -> Callable[[Any, Any], Any]:
        def advance(both: tuple[Values, Any], rows: Values) -> tuple[Any, Values]:
            carry, (held, state) = both[0], between(*both)
            own = replace(loop, steps=steps, every=every)
            carry, samples, chosen = choice.run(own, constants | held, carry, rows, engine)
            choices.append(chosen)
            return (carry, state), samples

        return advance

    whole, left = divmod(loop.steps, period)
    both, parts = (carry, state), []
    if whole:
        by_period = {name: x[: whole * period].reshape(whole, period) for name, x in rows.items()}
        both, samples = _scan(run_period(period), both, by_period, whole)
        parts.append(jax.tree.map(jnp.ravel, samples))
    if left:
        last = {name: x[whole * period :] for name, x in rows.items()}
        both, samples = run_period(left)(both, last)
        parts.append(samples)
    stride = loop.every // every
    samples = jax.tree.map(lambda *x: jnp.concatenate(x)[stride - 1 :: stride], *parts)
    return *both, samples, choices[0]


def _scan(step: Callable[[Any, Any], Any], first: Any, given: Any, length: int) -> tuple[Any, Any]:
    """Scan, with a gradient whose memory grows as the square root of a great length."""
    if length <= _MAX_STORED:
        return lax.scan(step, first, given, length)
    root = math.isqrt(length)
    size = min(range(root // 2, 2 * root), key=lambda n: (length % n > 0, abs(n - root)))
    whole = length // size * size

    @jax.checkpoint
    def block(carry: Any, part: Any) -> tuple[Any, Any]:
        return lax.scan(step, carry, part, size)

    blocks = jax.tree.map(lambda x: x[:whole].reshape(-1, size, *x.shape[1:]), given)
    carry, results = lax.scan(block, first, blocks, length // size)
    results = jax.tree.map(lambda x: lax.collapse(x, 0, 2), results)
    if whole < length:
        carry, rest = lax.scan(
            step, carry, jax.tree.map(lambda x: x[whole:], given), length - whole
        )
        results = jax.tree.map(lambda *x: jnp.concatenate(x), results, rest)
    return carry, results
