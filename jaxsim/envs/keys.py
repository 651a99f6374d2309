"""JAX keys made from NumPy's random bits, because each JAX key split is slow to compile."""

from typing import Any

import jax
import numpy as np


def draw_words(seed: int | None, count: int) -> np.ndarray:
    """Draw two 32-bit words for each of ``count`` keys."""
    return np.random.default_rng(seed).integers(2**32, size=(count, 2), dtype=np.uint32)


def key_of(words: Any) -> jax.Array:
    """Return the JAX key that consists of two 32-bit words, or a batch of such keys."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")
