"""Hashable keys for jaxprs, so that a function that is traced again is not compiled again."""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxsim.compiler.jax_internals import evaluate_jaxpr, is_jaxpr, is_literal, is_traced

# The parameters in which each primitive holds its derivative rule. Every trace creates new objects
# for them, so they can't be compared directly.
_DERIVATIVE_PARAMS = {
    "custom_jvp_call": ("jvp_jaxpr_fun",),
    "custom_vjp_call": ("fwd_jaxpr_thunk", "bwd", "out_trees"),
}


def fingerprint(jaxpr: Any) -> Hashable:
    """Return a key that is equal for jaxprs with the same equations and constants.

    Opaque objects are compared by identity. A custom derivative, such as relu's, is compared by its
    source location and by the jaxpr of the gradient.
    """
    rules: list[Any] = []
    structure = _structure(jaxpr, rules)
    if not rules:
        return structure

    def with_gradient(*arguments: Any) -> Any:
        results, vjp = jax.vjp(lambda *x: evaluate_jaxpr(jaxpr, [], *x), *arguments)
        return vjp(results)

    types = (jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in jaxpr.invars)
    try:
        return structure, _structure(jax.make_jaxpr(with_gradient)(*types), [])
    except Exception:  # the function need not be differentiable until a gradient is requested
        return structure, *rules


def _structure(item: Any, rules: list[Any]) -> Hashable:
    """Return a hashable form of ``item`` without its derivative rules, which go into ``rules``."""
    if type(item) in (tuple, list):
        return tuple(_structure(part, rules) for part in item)
    if not is_jaxpr(item):
        return item
    jaxpr, consts = getattr(item, "jaxpr", item), getattr(item, "consts", ())
    if any(is_traced(x) or not hasattr(x, "tobytes") for x in consts):
        return item
    indices: dict[Any, int] = {}

    def atoms(variables: Any) -> tuple[Hashable, ...]:
        return tuple(
            (v.aval, np.asarray(v.val).tobytes())
            if is_literal(v)
            else (v.aval, indices.setdefault(v, len(indices)))
            for v in variables
        )

    def parameter(primitive: str, name: str, value: Any) -> Hashable:
        if name not in _DERIVATIVE_PARAMS.get(primitive, ()):
            return name, _structure(value, rules)
        rules.append(value)
        return name, getattr(getattr(value, "debug_info", None), "func_src_info", None)

    inputs = atoms([*jaxpr.constvars, *jaxpr.invars])
    body = tuple(
        (
            *(e.primitive, atoms(e.invars), atoms(e.outvars)),
            *(parameter(e.primitive.name, *item) for item in e.params.items()),
        )
        for e in jaxpr.eqns
    )
    return inputs, body, atoms(jaxpr.outvars), *(x.tobytes() for x in consts)
