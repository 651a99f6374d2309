"""Packing of many small arrays into one.

XLA's compile time and memory grow as the square of the number of a loop's operands.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.backends.devices import by_platform
from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.scan.region import Flat, region
from jaxsim.compiler.jax_internals import host_callback

_MAX_RESULTS = 200  # arrays returned by one host callback


@dataclass(frozen=True)
class Packing:
    """The layout of named float arrays that are flattened and concatenated on the first axis.

    The arrays may have the same trailing axes beyond their ``shapes``, which the packed array
    keeps.
    """

    shapes: tuple[tuple[str, tuple[int, ...]], ...]

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Packing":
        return Packing(tuple((name, jnp.shape(values[name])) for name in sorted(values)))

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for _, shape in self.shapes]

    def pack(self, values: Mapping[str, Any]) -> jax.Array:
        parts = [
            lax.reshape(values[name], (math.prod(shape), *jnp.shape(values[name])[len(shape) :]))
            for name, shape in self.shapes
        ]
        return lax.concatenate(parts, 0)

    def unpack(self, packed: jax.Array) -> Values:
        parts = zip(self.shapes, lax.split(packed, self.sizes), strict=True)
        return {name: lax.reshape(x, (*shape, *x.shape[1:])) for (name, shape), x in parts}

    def views(self, packed: np.ndarray, trailing_axes: int) -> Iterator[tuple[str, np.ndarray]]:
        """Return each name with its view into ``packed``, which may have leading batch axes."""
        parts = np.split(packed, list(accumulate(self.sizes)), -1 - trailing_axes)
        return zip((name for name, _ in self.shapes), parts, strict=False)


# XLA's CPU back end would compile a kernel for each slice, at ten milliseconds and a megabyte
# apiece, so NumPy does the copying. It works directly on XLA's buffers, because `pure_callback`
# rounds to float32 when it runs in another thread.
@partial(jax.custom_jvp, nondiff_argnums=(0,))
def pack_on_host(packing: Packing, values: Values) -> jax.Array:
    first, first_shape = packing.shapes[0]
    trailing_shape = jnp.shape(values[first])[len(first_shape) :]

    def pack(_: Any, packed: Any, values: Values) -> None:
        for name, part in packing.views(np.asarray(packed), len(trailing_shape)):
            part[...] = np.asarray(values[name]).reshape(part.shape)

    packed = jax.ShapeDtypeStruct((sum(packing.sizes), *trailing_shape), jnp.result_type(float))
    on_host = host_callback(pack, packed)
    return by_platform(values, cpu=on_host, default=packing.pack)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def unpack_on_host(packing: Packing, packed: jax.Array) -> Values:
    starts = [0, *accumulate(packing.sizes)]
    values: Values = {}
    for first in range(0, len(packing.shapes), _MAX_RESULTS):
        chunk = Packing(packing.shapes[first : first + _MAX_RESULTS])
        values |= _unpack_chunk(chunk, starts[first], packed)
    return values


@partial(jax.jit, static_argnums=(0, 1))
def _unpack_chunk(chunk: Packing, start: int, packed: jax.Array) -> Values:
    trailing_shape = packed.shape[1:]

    def unpack(_: Any, values: Values, packed: Any) -> None:
        for name, part in chunk.views(np.asarray(packed), len(trailing_shape)):
            np.asarray(values[name]).reshape(part.shape)[...] = part

    types = {
        n: jax.ShapeDtypeStruct((*shape, *trailing_shape), packed.dtype)
        for n, shape in chunk.shapes
    }
    part = packed[start : start + sum(chunk.sizes)]
    on_host = host_callback(unpack, types)
    return by_platform(part, cpu=on_host, default=chunk.unpack)


pack_on_host.defjvp(lambda packing, x, dx: (pack_on_host(packing, *x), packing.pack(*dx)))
unpack_on_host.defjvp(lambda packing, x, dx: (unpack_on_host(packing, *x), packing.unpack(*dx)))


@dataclass(frozen=True)
class PackedStep:
    """A step that takes its floats in up to four packed arrays.

    They hold the constants, the recorded part of the carry, the rest of the carry, and the row of
    inputs. An array that would be empty is left out.
    """

    step: Callable[[Values, Values, Values], Values]
    packings: tuple[tuple[str, Packing], ...]

    def __call__(self, constants: Values, carry: Values, row: Values) -> Values:
        packs, unpacked = constants | carry | row, {}
        for pack, packing in self.packings:
            unpacked[pack] = packing.unpack(packs[pack])
        new = self.step(
            unpacked.get("constants", {}) | constants["others"],
            unpacked.get("recorded", {}) | unpacked.get("internal", {}),
            unpacked.get("row", {}),
        )
        return {pack: packing.pack(new) for pack, packing in self.packings if pack in carry}


@partial(jax.jit, static_argnums=0)
def pack_operands(
    step: PackedStep, constants: Values, carry: Values, rows: Values
) -> tuple[Values, Values, Values]:
    sources = {"constants": constants, "recorded": carry, "internal": carry, "row": rows}
    packs = {
        pack: pack_on_host(packing, {name: sources[pack][name] for name, _ in packing.shapes})
        for pack, packing in step.packings
    }

    def subset(*names: str) -> Values:
        return {name: packs[name] for name in names if name in packs}

    others = {name: value for name, value in constants.items() if not _is_float(value)}
    rows = {"row": packs["row"].T} if rows else {}
    return subset("constants") | {"others": others}, subset("recorded", "internal"), rows


def unpack_results(step: PackedStep, carry: Values, samples: Values) -> tuple[Values, Values]:
    packings = dict(step.packings)
    final: Values = {}
    for pack, packed in carry.items():
        final |= unpack_on_host(packings[pack], packed)
    return final, unpack_on_host(packings["recorded"], samples["recorded"].T) if samples else {}


def packed_loop(
    loop: Loop, constants: Values, carry: Values, rows: Values
) -> tuple[Loop, PackedStep]:
    """Return an equivalent loop over packed operands, and its step."""
    recorded = {name: carry[name] for name in loop.recorded}
    groups = {
        "constants": {name: value for name, value in constants.items() if _is_float(value)},
        "recorded": recorded,
        "internal": {name: value for name, value in carry.items() if name not in recorded},
        "row": dict.fromkeys(rows, 0.0),
    }
    step = PackedStep(loop.step, tuple((k, Packing.of(v)) for k, v in groups.items() if v))
    return replace(loop, step=step, recorded=("recorded",) * bool(recorded)), step


def interpreted(
    function: Callable[[Values], Values], arguments: Values, results: Mapping[str, tuple[int, ...]]
) -> Values:
    """Call a large function of floats on the interpreter. ``results`` gives the output shapes."""
    in_layout, out_layout = Packing.of(arguments), Packing(tuple(results.items()))
    result = jax.ShapeDtypeStruct((sum(out_layout.sizes),), jnp.result_type(float))
    flat = _packed(function, in_layout, out_layout)
    (packed,) = region(flat, [result], in_layout.pack(arguments), batch=())
    if len(packed) < _MAX_RESULTS:
        return out_layout.unpack(packed)
    return unpack_on_host(out_layout, packed)


@lru_cache(maxsize=8)  # interpreters are cached by function, so return the same one each time
def _packed(function: Callable[[Values], Values], in_layout: Packing, out_layout: Packing) -> Flat:
    return lambda packed: [out_layout.pack(function(in_layout.unpack(packed)))]


def _is_float(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype == jnp.result_type(float)
