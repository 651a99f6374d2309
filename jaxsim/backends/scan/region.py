"""A function that stays whole under JAX's transforms, and is traced only when it is compiled.

Its derivatives and batches are regions too. So the compiler sees each in its final form, a
gradient stores nothing from within it, and ``scan`` doesn't trace it again and again.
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
    """``function(*arguments)``, whose results are floats of the shapes that ``results`` have.

    With a ``batch``, which starts empty, it is interpreted: ``function`` then stays that of one
    aircraft, and every argument and result has these axes in front.
    """
    types = tuple(array_type(result.shape, result.dtype) for result in results)
    return _region_p.bind(*arguments, function=function, results=types, batch=batch)


def with_some(
    function: Callable[..., Any], arguments: Sequence[Any], places: Sequence[int]
) -> Callable[..., Any]:
    """``function`` of the arguments at ``places`` alone, with the others fixed."""

    def of_some(*values: Any) -> Any:
        return function(
            *(dict(enumerate(arguments)) | dict(zip(places, values, strict=True))).values()
        )

    return of_some


def _push_forward(
    primals: Any, tangents: Any, *, function: Flat, results: Any, batch: Any
) -> tuple[Any, Any]:
    moving = [i for i, tangent in enumerate(tangents) if not is_zero(tangent)]
    count = len(primals)

    def changes(*both: jax.Array) -> list[jax.Array]:
        at = [both[i] for i in moving]
        return jax.jvp(with_some(function, both[:count], moving), at, list(both[count:]))[1]

    moved = region(changes, results, *primals, *(tangents[i] for i in moving), batch=batch)
    return region(function, results, *primals, batch=batch), moved


def _transpose(
    cotangents: Any, *arguments: Any, function: Flat, results: Any, batch: Any
) -> list[Any]:
    linear = [i for i, argument in enumerate(arguments) if is_linear_operand(argument)]
    fixed = [i for i in range(len(arguments)) if i not in linear]
    types = [arguments[i].aval for i in linear]

    def pull_back(*both: jax.Array) -> list[jax.Array]:
        known = dict(zip(fixed, both, strict=False))
        at = [known.get(i) for i in range(len(known) + len(linear))]
        zeros = [jnp.zeros(kind.shape[len(batch or ()) :], kind.dtype) for kind in types]
        return list(jax.vjp(with_some(function, at, linear), *zeros)[1](list(both[len(known) :])))

    given = [*(arguments[i] for i in fixed), *map(as_array, cotangents)]
    found = dict(zip(linear, region(pull_back, types, *given, batch=batch), strict=True))
    return [found.get(i) for i in range(len(arguments))]


def _batch(
    arguments: Any, axes: Any, *, function: Flat, results: Any, batch: Any
) -> tuple[Any, Any]:
    size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
    types = [jax.ShapeDtypeStruct((size, *result.shape), result.dtype) for result in results]
    if batch is None:
        return region(jax.vmap(function, tuple(axes)), types, *arguments), [0] * len(results)
    pairs = zip(arguments, axes, strict=True)
    whole = (lax.broadcast(x, (size,)) if at is None else jnp.moveaxis(x, at, 0) for x, at in pairs)
    return region(function, types, *whole, batch=(size, *batch)), [0] * len(results)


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
    lanes = (x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in arguments)
    return [result.reshape((*batch, *result.shape[1:])) for result in batched(*lanes)]


_log = logging.getLogger("jaxsim")
_interpreter = lru_cache(maxsize=8)(Interpreter.of)
_as_written = partial(_run, False)

_region_p = define_primitive(
    "region",
    evaluate=_as_written,
    result_types=lambda *_, function, results, batch: results,
    jvp=_push_forward,
    transpose=_transpose,
    batch=_batch,
    lower=lowering_of(_as_written),
    lower_on={"cpu": lowering_of(partial(_run, True))},
    has_many_results=True,
)
