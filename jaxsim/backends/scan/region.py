"""A primitive for a function that JAX treats as opaque, and traces only at compile time.

The derivative or the batched form of a region is also a region. The compiler therefore sees each
one in its final form, a gradient stores none of its intermediate values, and ``scan`` does not
trace it repeatedly.
"""

import logging
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxsim.backends.scan.interpreter import Interpreter
from jaxsim.backends.scan.kernel_cuts import with_kernel_cuts
from jaxsim.compiler.code import UnsupportedError
from jaxsim.compiler.jax_internals import (
    array_type,
    as_array,
    define_primitive,
    is_linear_operand,
    is_zero,
    lowering_of,
)

Flat = Callable[..., list[jax.Array]]


def region(
    function: Flat, results: Sequence[Any], *arguments: Any, batch: tuple[int, ...] | None = None
) -> list[jax.Array]:
    """Return ``function(*arguments)``, whose results are floats with the shapes of ``results``.

    If ``batch`` is not None, the function runs on the interpreter. Callers pass ``()``, and each
    ``vmap`` adds an axis to it. ``function`` then remains that of one aircraft, while every
    argument and result has the ``batch`` axes in front.
    """
    types = tuple(array_type(result.shape, result.dtype) for result in results)
    return _region_p.bind(*arguments, function=function, results=types, batch=batch)


def partial_at(
    function: Callable[..., Any], arguments: Sequence[Any], indices: Sequence[int]
) -> Callable[..., Any]:
    """Return ``function`` as a function of the arguments at ``indices``, with the rest fixed."""

    def restricted(*values: Any) -> Any:
        return function(
            *(dict(enumerate(arguments)) | dict(zip(indices, values, strict=True))).values()
        )

    return restricted


def _jvp(
    primals: Any, tangents: Any, *, function: Flat, results: Any, batch: Any
) -> tuple[Any, Any]:
    active = [i for i, tangent in enumerate(tangents) if not is_zero(tangent)]
    count = len(primals)

    def jvp(*operands: jax.Array) -> list[jax.Array]:
        active_primals = [operands[i] for i in active]
        of_active = partial_at(function, operands[:count], active)
        return jax.jvp(of_active, active_primals, list(operands[count:]))[1]

    tangents_out = region(jvp, results, *primals, *(tangents[i] for i in active), batch=batch)
    return region(function, results, *primals, batch=batch), tangents_out


def _transpose(
    cotangents: Any, *arguments: Any, function: Flat, results: Any, batch: Any
) -> list[Any]:
    linear = [i for i, argument in enumerate(arguments) if is_linear_operand(argument)]
    fixed = [i for i in range(len(arguments)) if i not in linear]
    types = [arguments[i].aval for i in linear]

    def vjp(*operands: jax.Array) -> list[jax.Array]:
        known = dict(zip(fixed, operands, strict=False))
        primals = [known.get(i) for i in range(len(known) + len(linear))]
        zeros = [jnp.zeros(aval.shape[len(batch or ()) :], aval.dtype) for aval in types]
        _, transposed = jax.vjp(partial_at(function, primals, linear), *zeros)
        return list(transposed(list(operands[len(known) :])))

    vjp_arguments = [*(arguments[i] for i in fixed), *map(as_array, cotangents)]
    cotangents_in = dict(zip(linear, region(vjp, types, *vjp_arguments, batch=batch), strict=True))
    return [cotangents_in.get(i) for i in range(len(arguments))]


def _batch(
    arguments: Any, axes: Any, *, function: Flat, results: Any, batch: Any
) -> tuple[Any, Any]:
    size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
    types = [jax.ShapeDtypeStruct((size, *result.shape), result.dtype) for result in results]
    if batch is None:
        return region(jax.vmap(function, tuple(axes)), types, *arguments), [0] * len(results)
    pairs = zip(arguments, axes, strict=True)
    batch_first = (
        lax.broadcast(x, (size,)) if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs
    )
    return region(function, types, *batch_first, batch=(size, *batch)), [0] * len(results)


def _run(is_cpu: bool, *arguments: Any, function: Flat, **params: Any) -> Any:
    prepare = with_kernel_cuts if is_cpu else lambda function: function
    if (batch := params["batch"]) is None:
        return prepare(function)(*arguments)
    types = tuple(jax.ShapeDtypeStruct(x.shape[len(batch) :], x.dtype) for x in arguments)
    try:
        batched: Flat = partial(_interpreter(function, types), may_branch=is_cpu)
    except UnsupportedError as reason:
        _log.warning("this large step will be slow to compile, as it has %s", reason)
        batched = prepare(jax.vmap(function))
    flattened = (x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in arguments)
    return [result.reshape((*batch, *result.shape[1:])) for result in batched(*flattened)]


_log = logging.getLogger("jaxsim")
_interpreter = lru_cache(maxsize=8)(Interpreter.of)
_run_without_cuts = partial(_run, False)

_region_p = define_primitive(
    "region",
    evaluate=_run_without_cuts,
    result_types=lambda *_, function, results, batch: results,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    lower=lowering_of(_run_without_cuts),
    lower_on={"cpu": lowering_of(partial(_run, True))},
    has_many_results=True,
)
