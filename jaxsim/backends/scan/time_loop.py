"""The reference engine: ``lax.scan``, on any device and with any JAX code in the step."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.memory_limits import within_memory
from jaxsim.backends.scan.region import region


@partial(jax.jit, static_argnums=0)
def run(loop: Loop, held: Values, carry: Values, rows: Values) -> tuple[Values, Values]:
    """Three nested scans: blocks, the samples in a block, and the steps between two samples.

    A gradient keeps the carry at the start of each block, and at each step of one block, so its
    memory grows as the square root of the flight's length.
    """
    shape = _nesting(loop)
    spare = math.prod(shape) - loop.steps

    def nested(row: jax.Array) -> jax.Array:
        padded = jnp.pad(row, [(0, spare)] + [(0, 0)] * (row.ndim - 1), "edge")
        return padded.reshape(*shape, *row.shape[1:])

    rows = {name: nested(row) for name, row in rows.items()}
    is_real = (jnp.arange(math.prod(shape)) < loop.steps).reshape(shape) if spare else None

    def step(carry: Values, row: Any) -> tuple[Values, None]:
        def of_leaves(*leaves: jax.Array) -> list[jax.Array]:
            fixed, old, (inputs, counts) = jax.tree.unflatten(structure, leaves)
            new = loop.step(fixed, old, inputs)
            return jax.tree.leaves(
                jax.tree.map(partial(lax.select, counts), new, old) if spare else new
            )

        leaves, structure = jax.tree.flatten((held, carry, row))
        new = region(
            of_leaves, jax.tree.leaves(carry), *leaves, batch=() if loop.is_large else None
        )
        return dict(zip(sorted(carry), new, strict=True)), None

    def sample(carry: Values, rows: Any) -> tuple[Values, Values]:
        carry, _ = lax.scan(step, carry, rows, length=shape[2])
        return carry, {name: carry[name] for name in loop.watched}

    @partial(jax.checkpoint, prevent_cse=False)
    def block(carry: Values, rows: Any) -> tuple[Values, Values]:
        return lax.scan(sample, carry, rows, length=shape[1])

    carry, samples = lax.scan(block, carry, (rows, is_real), length=shape[0])
    stride = loop.every // shape[2]
    kept = slice(stride - 1, loop.steps // loop.every * stride, stride)
    samples = {name: lax.collapse(values, 0, 2)[kept] for name, values in samples.items()}
    return carry, within_memory(samples)


def _nesting(loop: Loop) -> tuple[int, int, int]:
    """Blocks of about the square root of the steps, which divide them evenly if any such does."""
    root = math.sqrt(loop.steps)
    between = 1
    if loop.watched:
        between = max(n for n in range(1, int(2 * root) + 1) if loop.every % n == 0)
    samples = -(-loop.steps // between)
    ideal = max(root / between, 1)
    sizes = range(math.ceil(ideal / 2), int(2 * ideal) + 1)
    per_block = min(sizes, key=lambda size: (samples % size > 0, abs(size - ideal)))
    return -(-samples // per_block), per_block, between
