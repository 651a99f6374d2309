"""Many small arrays as one: XLA's time and memory grow as the square of a loop's operands."""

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

_MOST_RESULTS = 200  # of one call to the host


@dataclass(frozen=True)
class Packing:
    """Floats that lie end to end on the first axis. Any further axes are those of them all."""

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

    def views(self, packed: np.ndarray, further_axes: int) -> Iterator[tuple[str, np.ndarray]]:
        """Here a batch's axes may come first."""
        parts = np.split(packed, list(accumulate(self.sizes)), -1 - further_axes)
        return zip((name for name, _ in self.shapes), parts, strict=False)


# XLA's CPU back end would compile a kernel for each slice, at ten milliseconds and a megabyte
# apiece. NumPy works on the buffers themselves: `pure_callback` rounds to float32 in other threads.
@partial(jax.custom_jvp, nondiff_argnums=(0,))
def pack_on_host(packing: Packing, values: Values) -> jax.Array:
    first, first_shape = packing.shapes[0]
    rest = jnp.shape(values[first])[len(first_shape) :]

    def pack(_: Any, packed: Any, values: Values) -> None:
        for name, part in packing.views(np.asarray(packed), len(rest)):
            part[...] = np.asarray(values[name]).reshape(part.shape)

    packed = jax.ShapeDtypeStruct((sum(packing.sizes), *rest), jnp.result_type(float))
    on_host = host_callback(pack, packed)
    return by_platform(values, cpu=on_host, elsewhere=packing.pack)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def unpack_on_host(packing: Packing, packed: jax.Array) -> Values:
    starts = [0, *accumulate(packing.sizes)]
    values: Values = {}
    for first in range(0, len(packing.shapes), _MOST_RESULTS):
        some = Packing(packing.shapes[first : first + _MOST_RESULTS])
        values |= _unpack_some(some, starts[first], packed)
    return values


@partial(jax.jit, static_argnums=(0, 1))
def _unpack_some(some: Packing, start: int, packed: jax.Array) -> Values:
    rest = packed.shape[1:]

    def unpack(_: Any, values: Values, packed: Any) -> None:
        for name, part in some.views(np.asarray(packed), len(rest)):
            np.asarray(values[name]).reshape(part.shape)[...] = part

    types = {n: jax.ShapeDtypeStruct((*shape, *rest), packed.dtype) for n, shape in some.shapes}
    part = packed[start : start + sum(some.sizes)]
    on_host = host_callback(unpack, types)
    return by_platform(part, cpu=on_host, elsewhere=some.unpack)


pack_on_host.defjvp(lambda by, x, dx: (pack_on_host(by, *x), by.pack(*dx)))
unpack_on_host.defjvp(lambda by, x, dx: (unpack_on_host(by, *x), by.unpack(*dx)))


@dataclass(frozen=True)
class PackedStep:
    """A step whose floats come in four packs. A pack that would be empty is left out."""

    step: Callable[[Values, Values, Values], Values]
    packings: tuple[tuple[str, Packing], ...]

    def __call__(self, held: Values, carry: Values, row: Values) -> Values:
        packs, found = held | carry | row, {}
        for pack, packing in self.packings:
            found[pack] = packing.unpack(packs[pack])
        new = self.step(
            found.get("held", {}) | held["others"],
            found.get("watched", {}) | found.get("unwatched", {}),
            found.get("row", {}),
        )
        return {pack: packing.pack(new) for pack, packing in self.packings if pack in carry}


@partial(jax.jit, static_argnums=0)
def pack_operands(
    step: PackedStep, held: Values, carry: Values, rows: Values
) -> tuple[Values, Values, Values]:
    sources = {"held": held, "watched": carry, "unwatched": carry, "row": rows}
    packs = {
        pack: pack_on_host(packing, {name: sources[pack][name] for name, _ in packing.shapes})
        for pack, packing in step.packings
    }

    def some(*names: str) -> Values:
        return {name: packs[name] for name in names if name in packs}

    others = {name: value for name, value in held.items() if not _is_float(value)}
    rows = {"row": packs["row"].T} if rows else {}
    return some("held") | {"others": others}, some("watched", "unwatched"), rows


def unpack_results(step: PackedStep, carry: Values, samples: Values) -> tuple[Values, Values]:
    packings = dict(step.packings)
    last: Values = {}
    for pack, packed in carry.items():
        last |= unpack_on_host(packings[pack], packed)
    return last, unpack_on_host(packings["watched"], samples["watched"].T) if samples else {}


def packed_loop(loop: Loop, held: Values, carry: Values, rows: Values) -> tuple[Loop, PackedStep]:
    watched = {name: carry[name] for name in loop.watched}
    groups = {
        "held": {name: value for name, value in held.items() if _is_float(value)},
        "watched": watched,
        "unwatched": {name: value for name, value in carry.items() if name not in watched},
        "row": dict.fromkeys(rows, 0.0),
    }
    step = PackedStep(loop.step, tuple((k, Packing.of(v)) for k, v in groups.items() if v))
    return replace(loop, step=step, watched=("watched",) * bool(watched)), step


def interpreted(
    function: Callable[[Values], Values], arguments: Values, results: Mapping[str, tuple[int, ...]]
) -> Values:
    """One call of a large function of floats, whose results have these shapes."""
    ins, outs = Packing.of(arguments), Packing(tuple(results.items()))
    result = jax.ShapeDtypeStruct((sum(outs.sizes),), jnp.result_type(float))
    (found,) = region(_packed(function, ins, outs), [result], ins.pack(arguments), batch=())
    return outs.unpack(found) if len(found) < _MOST_RESULTS else unpack_on_host(outs, found)


@lru_cache(maxsize=8)  # the same function again finds its interpreter ready
def _packed(function: Callable[[Values], Values], ins: Packing, outs: Packing) -> Flat:
    return lambda packed: [outs.pack(function(ins.unpack(packed)))]


def _is_float(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype == jnp.result_type(float)
