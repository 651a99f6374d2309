"""Walks a jaxpr as one straight line, through the calls that it holds."""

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
    """``constant`` takes a value and its abstract type; ``apply`` gives an equation's results.

    Custom derivatives are lost, so walk a jaxpr only after differentiating it.
    """
    jaxpr = with_basic_primitives(jaxpr)
    consts = getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= {v: constant(c, v.aval) for v, c in zip(jaxpr.constvars, consts, strict=True)}

    def read(atom: Any) -> T:
        return constant(atom.val, atom.aval) if is_literal(atom) else known[atom]

    for eqn in jaxpr.eqns:
        operands = [read(atom) for atom in eqn.invars]
        if eqn.primitive.name in _CALLS:
            inner = eqn.params.get("call_jaxpr") or eqn.params["jaxpr"]
            results: Sequence[T] = walk(inner, operands, constant, apply)
        else:
            results = apply(eqn, operands)
        known.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]
