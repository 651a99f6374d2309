"""Sobol and Latin-hypercube designs, as pure functions of a case's number.

Each gives a standard normal score for each dimension. Neither depends on the size of the batch, so
any case can be drawn alone.
"""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri

from jaxsim.graph.noise import threefry

_SOBOL_BITS = 20  # each block of 2²⁰ cases is the same sequence, under a digital shift of its own
_FEISTEL_ROUNDS = 6


def sobol_scores(number: jax.Array, dimensions: int, seed: int, key: jax.Array) -> jax.Array:
    """Return one point of a scrambled Sobol sequence."""
    bits = (number >> np.arange(_SOBOL_BITS, dtype=np.uint32)) & 1
    terms = bits[:, None] * _sobol_directions(dimensions, seed)
    shift = jax.random.bits(jax.random.fold_in(key, number >> _SOBOL_BITS), (dimensions,), "uint32")
    point = shift ^ lax.reduce(terms, np.uint32(0), lax.bitwise_xor, (0,))
    return _score(point.astype(float) + 0.5, (~point).astype(float) + 0.5)


def latin_scores(number: jax.Array, dimensions: int, size: int, key: jax.Array) -> jax.Array:
    """Return one point of a Latin hypercube. Each block of ``size`` cases is a hypercube."""
    block, index = jnp.divmod(number, np.uint32(size))
    words = jax.random.bits(jax.random.fold_in(key, block), (3, dimensions), "uint32")
    stratum = _permuted(jnp.full(dimensions, index), size, (words[0], words[1]))
    bits, _ = threefry((words[0], words[2]), (index, np.uint32(0)))
    within = ((bits >> 9).astype(float) + 0.5) * 2.0**-23
    return _score(stratum + within, (np.uint32(size - 1) - stratum) + (1 - within))


def _score(below: jax.Array, above: jax.Array) -> jax.Array:
    """Return the score that splits the probability in this ratio, as exactly in either tail."""
    return jnp.where(below < above, 1, -1) * ndtri(jnp.minimum(below, above) / (below + above))


@lru_cache(maxsize=8)
def _sobol_directions(dimensions: int, seed: int) -> np.ndarray:
    """Return the direction numbers of SciPy's scrambled sequence, with a row for each bit."""
    from scipy.stats import qmc  # it is slow to import

    sequence, rows = qmc.Sobol(dimensions, bits=32, seed=seed), []

    def next_point() -> np.ndarray:
        return (sequence.random(1)[0] * 2.0**32).astype(np.uint32)

    last = next_point()
    for bit in range(_SOBOL_BITS):
        # In Gray-code order, points 2ᵏ − 1 and 2ᵏ differ by direction k alone.
        if sequence.num_generated < 2**bit:
            sequence.fast_forward(2**bit - 1 - sequence.num_generated)
            last = next_point()
        rows.append(last ^ (last := next_point()))
    return np.array(rows)


def _permuted(index: jax.Array, size: int, key: tuple[jax.Array, jax.Array]) -> jax.Array:
    """Map indices through random permutations of ``range(size)``, which are never stored.

    A Feistel network permutes the next power of four, and is applied until the result is in range
    (Black and Rogaway, 2002).
    """
    half = ((size - 1).bit_length() + 1) // 2
    mask = np.uint32(2**half - 1)

    def mix(round_number: jax.Array, x: jax.Array) -> jax.Array:
        bits, _ = threefry(key, (x & mask, round_number.astype(np.uint32)))
        return (x & mask) << half | ((x >> half) ^ bits) & mask

    def step(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        x, is_pending = state
        x = jnp.where(is_pending, lax.fori_loop(0, _FEISTEL_ROUNDS, mix, x), x)
        return x, x >= np.uint32(size)

    return lax.while_loop(lambda state: state[1].any(), step, (index, index == index))[0]
