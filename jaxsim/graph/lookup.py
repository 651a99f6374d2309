"""Table look-ups: the search for the interval that holds a query, and interpolation within it."""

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

_MAX_LINEAR_SEARCH_KEYS = 6
_MAX_SELECT_KEYS = 5
_MAX_REGISTER_BUCKETS = 128  # the longest bucket table that fits in a CPU's registers


@dataclass(frozen=True)
class _Search:
    """An operation that counts the ``keys`` at or below x."""

    keys: tuple[float, ...]

    def traced(self, x: jax.Array) -> jax.Array:
        return as_interval(self._count(x), x, self.keys)

    def _count(self, x: jax.Array) -> jax.Array:
        """Look up a lower bound in evenly spaced buckets, and finish with a short binary search."""
        if len(self.keys) <= _MAX_LINEAR_SEARCH_KEYS:
            passed = (lax.convert_element_type(lax.ge(x, key), np.int32) for key in self.keys)
            return reduce(lax.add, passed)
        first, span = self.keys[0], self.keys[-1] - self.keys[0]
        options = (
            self._buckets(count)
            for count in (16, 32, 64, _MAX_REGISTER_BUCKETS, 16 * len(self.keys))
        )
        counts, max_per_bucket = min(
            options, key=lambda o: o[1].bit_length() + (len(o[0]) > _MAX_REGISTER_BUCKETS)
        )
        bucket = (x - first) * ((len(counts) - 1) / span)
        bucket = clamp(bucket, 0.0, len(counts) - 1.0)  # NaN stays, and converts to 0
        found = _gather(counts, lax.convert_element_type(bucket, np.int32))
        for bit in reversed(range(max_per_bucket.bit_length())):
            ahead = _Pick((*self.keys, *[np.nan] * 2 * max_per_bucket)[2**bit - 1 :]).traced(found)
            found += lax.convert_element_type(x >= ahead, np.int32) * np.int32(2**bit)
        return found

    def _buckets(self, count: int) -> tuple[np.ndarray, int]:
        """Return the number of keys below each bucket, and the most keys that any bucket holds.

        The buckets are widened by a margin, so both results hold despite rounding.
        """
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
    """An operation that indexes a constant table."""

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
    """Make an ``Op`` from a frozen object's ``traced`` and ``eager`` methods.

    The operation is marked linear, so its derivatives must be zero or one.
    """
    return Op(_Method(owner, "traced"), _Method(owner, "eager"), linear=True)


def interval(keys: np.ndarray, x: Value) -> Value:
    """Return the index of the last key at or below x, or 0 if x is below the first."""
    return op_of(_Search(tuple(keys[1:].tolist())))(x)


def pick(values: np.ndarray, index: Value) -> Value:
    """Return the element of a constant array at a flat integer index."""
    flat = tuple(values.ravel().tolist())
    return flat[0] if len(set(flat)) == 1 else op_of(_Pick(flat))(index)


def choose(values: Sequence[Value], index: Value) -> Value:
    """Select among a few values, which needn't be constants, by an index of any numeric type."""
    chosen = values[0]
    for i, value in enumerate(values[1:], start=1):
        chosen = where(index >= i, value, chosen)
    return chosen


@np.errstate(all="ignore")
def interpolate(grid: Grid, *point: Value) -> Value:
    """Interpolate a table multilinearly, holding its edge values beyond the keys.

    Constant coordinates are resolved once, while the graph is built.
    """
    if grid.values.shape == (1,):  # even a table of one row gives NaN for a NaN query
        return where(equal(point[0], point[0]), grid.values.item(), np.nan)
    for axis, x in enumerate(point):
        if is_constant(x):
            grid = grid.along(axis, np.array([x]))
    free = [(keys, x) for keys, x in zip(grid.keys, point, strict=True) if len(keys) > 1]
    if not free:
        return grid.values.item()
    if len(free) == 1 and grid.values.size <= _MAX_SELECT_KEYS:
        return _interpolate_by_selects(
            free[0][0].tolist(), grid.values.ravel().tolist(), free[0][1]
        )
    # The longest axis uses precomputed slopes. The other axes blend the neighbouring results.
    longest = max(range(len(free)), key=lambda axis: len(free[axis][0]))
    values = np.moveaxis(grid.values.reshape([len(keys) for keys, _ in free]), longest, -1)
    keys, x = free.pop(longest)
    # An extra cell beyond the last key holds the edge value exactly, with no rounding.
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
    """Interpolate a table in which ``cells`` replace some of the values.

    Interpolation is linear in the values, so each replaced cell adds its own weighted term.
    """
    others = grid.values.copy() if cells else grid.values
    for index in cells:
        others[index] = 0.0
    total = interpolate(Grid(grid.keys, others), *point)
    for index, term in cells.items():
        for keys, i, x in zip(grid.keys, index, point, strict=True):
            near = keys[max(i - 1, 0) : i + 2]
            term = term * interpolate(Grid((near,), 1.0 * (near == keys[i])), x)
        total = total + term
    return total


def _interpolate_by_selects(keys: list[float], values: list[float], x: Value) -> Value:
    """Interpolate with selects, which for a few keys cost less than a search and three gathers."""
    y, x = None, at_least(x, keys[0])
    for (key, value), (next_key, next_value) in pairwise(zip(keys, values, strict=True)):
        line = value + (x - key) * ((next_value - value) / (next_key - key))
        y = line if y is None else where(x >= key, line, y)
    return where(x >= keys[-1], values[-1], y)


def _widths(keys: np.ndarray) -> np.ndarray:
    """Return the intervals' widths. No point lies inside the last, so its width is arbitrary."""
    return np.append(np.diff(keys), keys[-1] - keys[-2])


def _locate(keys: np.ndarray, x: Value) -> tuple[Value, Value]:
    """Return the index of the interval that holds x, and x's distance from its start."""
    index = interval(keys, x)
    return index, clamp(x, keys[0].item(), keys[-1].item()) - pick(keys, index)
