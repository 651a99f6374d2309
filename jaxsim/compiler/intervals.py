"""Marks an index as the result of a search among a table's keys.

The mark changes no value. It lets a kernel skip the search, and the look-ups that follow from it,
while the key stays within the same interval.
"""

from typing import Any

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir


def as_interval(index: jax.Array, x: jax.Array, keys: tuple[float, ...]) -> jax.Array:
    """Returns ``index``, which must be the number of ``keys`` at or below x, and 0 for NaN."""
    return interval_p.bind(index, x, keys=keys)


def _index(index: Any, _x: Any, *, keys: tuple[float, ...]) -> Any:
    return index


def _push_forward(primals: Any, _tangents: Any, *, keys: tuple[float, ...]) -> tuple[Any, Any]:
    index = interval_p.bind(*primals, keys=keys)
    return index, ad.Zero(jax.typeof(index).to_tangent_aval())


interval_p = core.Primitive("interval")
interval_p.def_impl(_index)
interval_p.def_abstract_eval(_index)
ad.primitive_jvps[interval_p] = _push_forward
batching.primitive_batchers[interval_p] = lambda operands, axes, keys: (operands[0], axes[0])
mlir.register_lowering(interval_p, lambda _context, index, _x, keys: [index])
