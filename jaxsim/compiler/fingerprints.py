"""Recognises a function that was traced before, so that it needs no new compilation."""

from collections.abc import Hashable
from typing import Any

import jax
import numpy as np

from jaxsim.compiler.jax_internals import evaluate_jaxpr, is_jaxpr, is_literal, is_traced

# By primitive, the parameters that hold its derivative's rule. Each trace makes new ones.
_RULES = {
    "custom_jvp_call": ("jvp_jaxpr_fun",),
    "custom_vjp_call": ("fwd_jaxpr_thunk", "bwd", "out_trees"),
}


def fingerprint(jaxpr: Any) -> Hashable:
    """Equal for jaxprs that do the same. Anything opaque within them counts by its identity.

    A custom derivative, such as relu's, counts by its source and by the gradient that it gives.
    """
    rules: list[Any] = []
    structure = _structure(jaxpr, rules)
    if not rules:
        return structure

    def with_gradient(*arguments: Any) -> Any:
        results, pull_back = jax.vjp(lambda *x: evaluate_jaxpr(jaxpr, [], *x), *arguments)
        return pull_back(results)

    kinds = (jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in jaxpr.invars)
    try:
        return structure, _structure(jax.make_jaxpr(with_gradient)(*kinds), [])
    except Exception:  # a function needn't have a gradient, unless one is asked for
        return structure, *rules


def _structure(item: Any, rules: list[Any]) -> Hashable:
    """It leaves the derivatives' rules out, and adds them to ``rules``."""
    if type(item) in (tuple, list):
        return tuple(_structure(part, rules) for part in item)
    if not is_jaxpr(item):
        return item
    jaxpr, consts = getattr(item, "jaxpr", item), getattr(item, "consts", ())
    if any(is_traced(x) or not hasattr(x, "tobytes") for x in consts):
        return item
    places: dict[Any, int] = {}

    def atoms(variables: Any) -> tuple[Hashable, ...]:
        return tuple(
            (v.aval, np.asarray(v.val).tobytes())
            if is_literal(v)
            else (v.aval, places.setdefault(v, len(places)))
            for v in variables
        )

    def parameter(primitive: str, name: str, value: Any) -> Hashable:
        if name not in _RULES.get(primitive, ()):
            return name, _structure(value, rules)
        rules.append(value)
        return name, getattr(getattr(value, "debug_info", None), "func_src_info", None)

    inputs = atoms([*jaxpr.constvars, *jaxpr.invars])
    body = tuple(
        (
            *(e.primitive, atoms(e.invars), atoms(e.outvars)),
            *(parameter(e.primitive.name, *each) for each in e.params.items()),
        )
        for e in jaxpr.eqns
    )
    return inputs, body, atoms(jaxpr.outvars), *(x.tobytes() for x in consts)
