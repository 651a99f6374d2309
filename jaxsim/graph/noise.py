"""Random numbers that are a pure function of a key, a frame's number and a stream's name.

The search for rare events must move them in small steps, which a key can't do. So a program can
also read a stream as an input.
"""

import math
import zlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.graph.lookup import op_of
from jaxsim.graph.nodes import Input, Op, Value
from jaxsim.graph.program import Program

KEY_WORDS = ("key 0", "key 1")
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)
_GIVEN = Op(jnp.asarray, np.asarray, linear=True)


def key_inputs(key: jax.Array | None) -> dict[str, Any]:
    """Return the two words that a program with noise reads as inputs, derived from a JAX key."""
    words = np.zeros(2, np.uint32) if key is None else jax.random.bits(key, (2,), jnp.uint32)
    return dict(zip(KEY_WORDS, words, strict=True))


def draw(stream: str, gaussian: bool, frames: Value, excess: Value) -> Value:
    """Draw a standard normal sample, or a uniform one in (−1, 1), for frame ``frames − excess``."""
    op = op_of(_Draw(stream, gaussian))
    return op(*map(Input, KEY_WORDS), frames, excess)


def streams_of(program: Program) -> dict[str, bool]:
    """Return the noise streams that a program draws, and whether each is Gaussian."""
    draws = (_draw_in(op) for op, _ in program.instructions)
    return {each.stream: each.gaussian for each in draws if each}


def given_name(stream: str) -> str:
    return f"noise {stream}"


def with_given(program: Program, streams: Collection[str]) -> Program:
    """Return the program with these streams read from inputs, by ``given_name``, and not drawn."""
    given = {name: index for index, name in enumerate(sorted(streams))}
    instructions = tuple(
        (_GIVEN, (given[each.stream],))
        if (each := _draw_in(op)) and each.stream in given
        else (op, tuple(index + len(given) for index in operands))
        for op, operands in program.instructions
    )
    outputs = tuple((name, index + len(given)) for name, index in program.outputs)
    inputs = (*map(given_name, given), *program.inputs)
    return replace(program, inputs=inputs, instructions=instructions, outputs=outputs)


def stream_key(key: jax.Array, stream: str) -> jax.Array:
    """Return the key of a named random stream. Adding a stream changes none of the others."""
    return jax.random.fold_in(key, zlib.crc32(stream.encode()))


def from_block_means(scores: Any, key: jax.Array, frames: int, gaussian: bool) -> jax.Array:
    """Return a sample for each frame, given the normal score of each block of frames' mean.

    The key fills in the rest, so independent standard normal scores give exactly white noise.
    """
    blocks = len(scores)
    size = -(-frames // blocks)
    white = jax.random.normal(key, (blocks, size))
    white += (scores / math.sqrt(size) - white.mean(axis=1))[:, None]
    return (white if gaussian else jax.lax.erf(white / math.sqrt(2))).ravel()[:frames]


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
    stream: str
    gaussian: bool

    def traced(self, key0: jax.Array, key1: jax.Array, frames: Any, excess: Any) -> jax.Array:
        frame = jnp.asarray(frames).astype(np.int32) - jnp.asarray(excess).astype(np.int32)
        stream = np.uint32(zlib.crc32(self.stream.encode()))
        words = threefry((key0, key1), (frame.astype(np.uint32), stream))
        # A 23-bit integer plus 0.5 is exact in float32, and keeps u and v strictly inside (0, 1).
        u, v = (((word >> np.uint32(9)).astype(float) + 0.5) * 2.0**-23 for word in words)
        if self.gaussian:
            return jnp.sqrt(-2 * jnp.log(u)) * jnp.cos(2 * math.pi * v)
        return 2 * u - 1

    def eager(self, *operands: Any) -> np.ndarray:
        return np.asarray(self.traced(*map(jnp.asarray, operands)))


def _draw_in(op: Op | str) -> _Draw | None:
    owner = None if isinstance(op, str) else getattr(op.traced, "owner", None)
    return owner if isinstance(owner, _Draw) else None
