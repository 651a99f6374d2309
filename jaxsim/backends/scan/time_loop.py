"""The reference back end, which uses ``lax.scan`` and runs any JAX code on any device."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.memory_limits import with_memory_check
from jaxsim.backends.scan.region import region


@partial(jax.jit, static_argnums=0)
def run(loop: Loop, constants: Values, carry: Values, rows: Values) -> tuple[Values, Values]:
    """Run the loop as three nested scans: over blocks, samples in a block, and steps in a sample.

    A gradient stores the carry at the start of each block and at each step of one block, so its
    memory grows as the square root of the flight's length.
    """
    shape = _nesting(loop)
    padding = math.prod(shape) - loop.steps

    def nested(row: jax.Array) -> jax.Array:
        padded = jnp.pad(row, [(0, padding)] + [(0, 0)] * (row.ndim - 1), "edge")
        return padded.reshape(*shape, *row.shape[1:])

    rows = {name: nested(row) for name, row in rows.items()}
    is_unpadded = (jnp.arange(math.prod(shape)) < loop.steps).reshape(shape) if padding else None

    def step(carry: Values, row: Any) -> tuple[Values, None]:
        def flat_step(*leaves: jax.Array) -> list[jax.Array]:
            step_constants, old, (inputs, is_kept) = jax.tree.unflatten(structure, leaves)
            new = loop.step(step_constants, old, inputs)
            return jax.tree.leaves(
                jax.tree.map(partial(lax.select, is_kept), new, old) if padding else new
            )

        leaves, structure = jax.tree.flatten((constants, carry, row))
        new = region(
            flat_step, jax.tree.leaves(carry), *leaves, batch=() if loop.is_large else None
        )
        return dict(zip(sorted(carry), new, strict=True)), None

    def sample(carry: Values, rows: Any) -> tuple[Values, Values]:
        carry, _ = lax.scan(step, carry, rows, length=shape[2])
        return carry, {name: carry[name] for name in loop.recorded}

    @partial(jax.checkpoint, prevent_cse=False)
    def block(carry: Values, rows: Any) -> tuple[Values, Values]:
        return lax.scan(sample, carry, rows, length=shape[1])

    carry, samples = lax.scan(block, carry, (rows, is_unpadded), length=shape[0])
    stride = loop.every // shape[2]
    kept = slice(stride - 1, loop.steps // loop.every * stride, stride)
    samples = {name: lax.collapse(values, 0, 2)[kept] for name, values in samples.items()}
    return carry, with_memory_check(samples)


def _nesting(loop: Loop) -> tuple[int, int, int]:
    """Return the lengths of the three scans, outermost first.

    A block has about the square root of the number of steps. A size that divides the steps evenly
    is preferred, because it needs no padding.
    """
    root = math.sqrt(loop.steps)
    per_sample = 1
    if loop.recorded:
        per_sample = max(n for n in range(1, int(2 * root) + 1) if loop.every % n == 0)
    samples = -(-loop.steps // per_sample)
    ideal = max(root / per_sample, 1)
    sizes = range(math.ceil(ideal / 2), int(2 * ideal) + 1)
    per_block = min(sizes, key=lambda size: (samples % size > 0, abs(size - ideal)))
    return -(-samples // per_block), per_block, per_sample
