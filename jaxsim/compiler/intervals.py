"""Marks an index as the result of a search among a table's keys.

The mark changes no value. It lets a kernel skip the search, and the look-ups that follow from it,
while the key stays within the same interval.
"""

from typing import Any

import jax

from jaxsim.compiler.jax_internals import define_primitive, zero_tangent


def as_interval(index: jax.Array, x: jax.Array, keys: tuple[float, ...]) -> jax.Array:
    """Returns ``index``, which must be the number of ``keys`` at or below x, and 0 for NaN."""
    return interval_p.bind(index, x, keys=keys)


def _index(index: Any, _x: Any, *, keys: tuple[float, ...]) -> Any:
    return index


def _push_forward(primals: Any, _tangents: Any, *, keys: tuple[float, ...]) -> tuple[Any, Any]:
    index = interval_p.bind(*primals, keys=keys)
    return index, zero_tangent(index)


interval_p = define_primitive(
    "interval",
    evaluate=_index,
    result_types=_index,
    jvp=_push_forward,
    batch=lambda operands, axes, keys: (operands[0], axes[0]),
    lower=lambda _context, index, _x, keys: [index],
)
