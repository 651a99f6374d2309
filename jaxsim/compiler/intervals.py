"""A primitive that marks an index as the result of a search among a table's breakpoints.

The mark changes no value. It lets a kernel skip the search, and the look-ups that depend on it,
while the query stays within the same interval.
"""

from typing import Any

import jax

from jaxsim.compiler.jax_internals import define_primitive, zero_tangent


def as_interval(index: jax.Array, x: jax.Array, keys: tuple[float, ...]) -> jax.Array:
    """Mark and return ``index``, which must count the ``keys`` at or below ``x`` (0 for NaN)."""
    return interval_p.bind(index, x, keys=keys)


def _index(index: Any, _x: Any, *, keys: tuple[float, ...]) -> Any:
    return index


def _jvp(primals: Any, _tangents: Any, *, keys: tuple[float, ...]) -> tuple[Any, Any]:
    index = interval_p.bind(*primals, keys=keys)
    return index, zero_tangent(index)


interval_p = define_primitive(
    "interval",
    evaluate=_index,
    result_types=_index,
    jvp=_jvp,
    batch=lambda operands, axes, keys: (operands[0], axes[0]),
    lower=lambda _context, index, _x, keys: [index],
)
