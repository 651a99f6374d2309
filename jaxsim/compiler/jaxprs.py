"""Traversal of a jaxpr's equations in order, with nested calls inlined."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jaxsim.compiler.jax_internals import is_literal, with_basic_primitives

T = TypeVar("T")

_CALLS = {
    "jit",
    "pjit",
    "closed_call",
    "eval_jaxpr",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
}


def walk(
    jaxpr: Any,
    arguments: Sequence[T],
    constant: Callable[[Any, Any], T],
    apply: Callable[[Any, list[T]], Sequence[T]],
) -> list[T]:
    """Interpret ``jaxpr`` on values of any type, and return its results.

    ``constant(value, aval)`` converts a constant, and ``apply(equation, operands)`` returns an
    equation's results. Custom derivatives are lost, so differentiate a jaxpr before walking it.
    """
    jaxpr = with_basic_primitives(jaxpr)
    consts = getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    environment = dict(zip(jaxpr.invars, arguments, strict=True))
    environment |= {v: constant(c, v.aval) for v, c in zip(jaxpr.constvars, consts, strict=True)}

    def read(atom: Any) -> T:
        return constant(atom.val, atom.aval) if is_literal(atom) else environment[atom]

    for eqn in jaxpr.eqns:
        operands = [read(atom) for atom in eqn.invars]
        if eqn.primitive.name in _CALLS:
            inner = eqn.params.get("call_jaxpr") or eqn.params["jaxpr"]
            results: Sequence[T] = walk(inner, operands, constant, apply)
        else:
            results = apply(eqn, operands)
        environment.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]
