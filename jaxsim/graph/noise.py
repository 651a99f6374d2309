"""Random numbers that are a pure function of a key, a frame's number and a stream's name."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.graph.lookup import op_of
from jaxsim.graph.nodes import Input, Value

KEY_WORDS = ("key 0", "key 1")
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


def key_inputs(key: jax.Array | None) -> dict[str, Any]:
    """Return the two words that a program with noise reads as inputs, derived from a JAX key."""
    words = np.zeros(2, np.uint32) if key is None else jax.random.bits(key, (2,), jnp.uint32)
    return dict(zip(KEY_WORDS, words, strict=True))


def draw(stream: str, gaussian: bool, frames: Value, excess: Value) -> Value:
    """Draw a standard normal sample, or a uniform one in (−1, 1), for frame ``frames − excess``."""
    op = op_of(_Draw(zlib.crc32(stream.encode()), gaussian))
    return op(*map(Input, KEY_WORDS), frames, excess)


def threefry(key: tuple[Any, Any], counter: tuple[Any, Any]) -> tuple[Any, Any]:
    """Compute Threefry-2x32 (Salmon et al., 2011) as JAX does, but on scalars and unrolled."""
    schedule = (*key, key[0] ^ key[1] ^ _PARITY)
    a, b = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            a = a + b
            b = ((b << np.uint32(bits)) | (b >> np.uint32(32 - bits))) ^ a
        a, b = a + schedule[group % 3], b + schedule[(group + 1) % 3] + np.uint32(group)
    return a, b


@dataclass(frozen=True)
class _Draw:
    stream: int
    gaussian: bool

    def traced(self, key0: jax.Array, key1: jax.Array, frames: Any, excess: Any) -> jax.Array:
        frame = jnp.asarray(frames).astype(np.int32) - jnp.asarray(excess).astype(np.int32)
        words = threefry((key0, key1), (frame.astype(np.uint32), np.uint32(self.stream)))
        # A 23-bit integer plus 0.5 is exact in float32, and keeps u and v strictly inside (0, 1).
        u, v = (((word >> np.uint32(9)).astype(float) + 0.5) * 2.0**-23 for word in words)
        if self.gaussian:
            return jnp.sqrt(-2 * jnp.log(u)) * jnp.cos(2 * math.pi * v)
        return 2 * u - 1

    def eager(self, *operands: Any) -> np.ndarray:
        return np.asarray(self.traced(*map(jnp.asarray, operands)))
