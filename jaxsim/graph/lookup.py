"""Table look-ups: find the interval that holds a key, and pick values by it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.compiler.intervals import as_interval
from jaxsim.graph.nodes import Op, Value, is_constant
from jaxsim.graph.ops import at_least, clamp, equal, where
from jaxsim.parsers.grids import Grid

_LONGEST_LINEAR_SEARCH = 6
_LONGEST_CHAIN = 5
_MOST_BUCKETS = 128  # what a CPU can hold in its registers


@dataclass(frozen=True)
class _Search:
    """How many of ``keys`` are at or below x."""

    keys: tuple[float, ...]

    def traced(self, x: jax.Array) -> jax.Array:
        return as_interval(self._count(x), x, self.keys)

    def _count(self, x: jax.Array) -> jax.Array:
        """Even buckets give a count that is a few keys short at most; comparisons do the rest."""
        if len(self.keys) <= _LONGEST_LINEAR_SEARCH:
            passed = (lax.convert_element_type(lax.ge(x, key), np.int32) for key in self.keys)
            return reduce(lax.add, passed)
        first, span = self.keys[0], self.keys[-1] - self.keys[0]
        options = (
            self._buckets(count) for count in (16, 32, 64, _MOST_BUCKETS, 16 * len(self.keys))
        )
        counts, unsure = min(options, key=lambda o: o[1].bit_length() + (len(o[0]) > _MOST_BUCKETS))
        place = (x - first) * ((len(counts) - 1) / span)
        place = clamp(place, 0.0, len(counts) - 1.0)  # NaN stays, and converts to 0
        found = _gather(counts, lax.convert_element_type(place, np.int32))
        for bit in reversed(range(unsure.bit_length())):
            ahead = _Pick((*self.keys, *[np.nan] * 2 * unsure)[2**bit - 1 :]).traced(found)
            found += lax.convert_element_type(x >= ahead, np.int32) * np.int32(2**bit)
        return found

    def _buckets(self, count: int) -> tuple[np.ndarray, int]:
        """The keys surely below each bucket, and the most that one may hold, despite rounding."""
        starts, width = np.linspace(self.keys[0], self.keys[-1], count, retstep=True)
        margin = 4 * np.finfo(jnp.result_type(float)).eps * (abs(starts).max() + count * width)
        below, within = (
            np.searchsorted(self.keys, at) for at in (starts - margin, starts + width + margin)
        )
        return below.astype(np.int32), int((within - below).max())

    def eager(self, x: Any) -> Any:
        return np.searchsorted(self.keys, x, side="right")


@dataclass(frozen=True)
class _Pick:
    values: tuple[float, ...]

    def traced(self, index: jax.Array) -> jax.Array:
        return _gather(np.array(self.values, jnp.result_type(float)), index)

    def eager(self, index: Any) -> Any:
        return np.take(self.values, index)


def _gather(table: np.ndarray, index: jax.Array) -> jax.Array:
    numbers = lax.GatherDimensionNumbers((), (0,), (0,))
    return lax.gather(table, lax.broadcast(index, (1,)), numbers, (1,), mode="promise_in_bounds")


@dataclass(frozen=True, eq=False)
class _Method:
    """A method of a frozen object. Unlike a bound method, it equals that of an equal object."""

    owner: Any
    name: str

    def __call__(self, *operands: Any) -> Any:
        return getattr(self.owner, self.name)(*operands)

    def __hash__(self) -> int:
        return hash(self.owner)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Method) and (self.owner, self.name) == (other.owner, other.name)


def op_of(owner: Any) -> Op:
    """The operation of a frozen object's ``traced`` and ``eager``, whose slope is zero or one."""
    return Op(_Method(owner, "traced"), _Method(owner, "eager"), linear=True)


def interval(keys: np.ndarray, x: Value) -> Value:
    """The index of the last key at or below x; 0 below the first."""
    return op_of(_Search(tuple(keys[1:].tolist())))(x)


def pick(values: np.ndarray, index: Value) -> Value:
    flat = tuple(values.ravel().tolist())
    return flat[0] if len(set(flat)) == 1 else op_of(_Pick(flat))(index)


def choose(values: Sequence[Value], index: Value) -> Value:
    """Like ``pick``, among a few values that needn't be constants, by an index of any type."""
    chosen = values[0]
    for place, value in enumerate(values[1:], start=1):
        chosen = where(index >= place, value, chosen)
    return chosen


@np.errstate(all="ignore")
def interpolate(grid: Grid, *point: Value) -> Value:
    """Multilinear, and held at the edges. Constant keys are resolved now, once."""
    if grid.values.shape == (1,):  # even a lone row gives NaN for a NaN key
        return where(equal(point[0], point[0]), grid.values.item(), np.nan)
    for axis, x in enumerate(point):
        if is_constant(x):
            grid = grid.along(axis, np.array([x]))
    free = [(keys, x) for keys, x in zip(grid.keys, point, strict=True) if len(keys) > 1]
    if not free:
        return grid.values.item()
    if len(free) == 1 and grid.values.size <= _LONGEST_CHAIN:
        return _chain(free[0][0].tolist(), grid.values.ravel().tolist(), free[0][1])
    # The longest axis goes by slopes; the others blend the lines that surround the point.
    longest = max(range(len(free)), key=lambda axis: len(free[axis][0]))
    values = np.moveaxis(grid.values.reshape([len(keys) for keys, _ in free]), longest, -1)
    keys, x = free.pop(longest)
    # Beyond the last key there is one more cell, so that the edge is held to the last bit.
    values = np.pad(values, [(0, 1)] * len(free) + [(0, 0)], "edge")
    slopes = np.diff(values, axis=-1, append=values[..., -1:]) / np.diff(keys, append=np.inf)
    index, beyond = _locate(keys, x)

    fractions = []
    stride = values.size
    for others, other in free:
        stride //= len(others) + 1
        cell, past = _locate(others, other)
        index = index + cell * stride
        fractions.append(past * pick(1 / _widths(others), cell))

    lines = []
    for corner in product((0, 1), repeat=len(free)):
        offset = int(np.ravel_multi_index((*corner, 0), values.shape))
        value, slope = (pick(table.ravel()[offset:], index) for table in (values, slopes))
        lines.append(value + slope * beyond)
    for fraction in reversed(fractions):
        lines = [a + fraction * (b - a) for a, b in zip(lines[::2], lines[1::2], strict=True)]
    return lines[0]


def interpolate_with(cells: Mapping[tuple[int, ...], Value], grid: Grid, *point: Value) -> Value:
    """With other values in some cells. A look-up is linear in them, so each adds its share."""
    others = grid.values.copy() if cells else grid.values
    for index in cells:
        others[index] = 0.0
    total = interpolate(Grid(grid.keys, others), *point)
    for index, share in cells.items():
        for keys, place, x in zip(grid.keys, index, point, strict=True):
            near = keys[max(place - 1, 0) : place + 2]
            share = share * interpolate(Grid((near,), 1.0 * (near == keys[place])), x)
        total = total + share
    return total


def _chain(keys: list[float], values: list[float], x: Value) -> Value:
    """For a few keys, selects cost less than a search and three look-ups."""
    y, x = None, at_least(x, keys[0])
    for (key, value), (next_key, next_value) in pairwise(zip(keys, values, strict=True)):
        line = value + (x - key) * ((next_value - value) / (next_key - key))
        y = line if y is None else where(x >= key, line, y)
    return where(x >= keys[-1], values[-1], y)


def _widths(keys: np.ndarray) -> np.ndarray:
    """The last cell has no point within it, so any width serves."""
    return np.append(np.diff(keys), keys[-1] - keys[-2])


def _locate(keys: np.ndarray, x: Value) -> tuple[Value, Value]:
    """The interval that holds x, and how far into it x lies."""
    index = interval(keys, x)
    return index, clamp(x, keys[0].item(), keys[-1].item()) - pick(keys, index)
