"""Every use of JAX's unstable modules. When a JAX release moves one, only this file changes.

The unstable modules are ``jax.core``, ``jax.extend``, ``jax.interpreters`` and
``jax.experimental``. Other files may still read the fields of a jaxpr that they are given.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

Rule = Callable[..., Any]


def is_traced(tree: Any) -> bool:
    """Return whether any leaf is a tracer, and so has no value yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_jaxpr(item: Any) -> bool:
    return isinstance(item, core.Jaxpr | core.ClosedJaxpr)


def is_literal(atom: Any) -> bool:
    """Return whether an equation's operand is a constant, and not a variable."""
    return isinstance(atom, core.Literal)


def evaluate_jaxpr(jaxpr: Any, constants: Sequence[Any], *arguments: Any) -> list[Any]:
    return jax.core.eval_jaxpr(jaxpr, constants, *arguments)


def with_basic_primitives(jaxpr: Any) -> Any:
    """Expand functions such as ``searchsorted``, which JAX 0.12 keeps whole until it is asked."""
    expand = getattr(partial_eval, "lower_jaxpr2", None)
    return expand(jaxpr) if expand and jaxpr.is_high else jaxpr


def lift_constants(closed_jaxpr: Any, with_literals: bool = True) -> tuple[Any, list[Any]]:
    """Turn a jaxpr's constants, and optionally its float literals, into its first arguments.

    Return the new jaxpr and the values of those arguments. Two functions that differ only in
    their constants then have equal jaxprs, and share one compilation.
    """
    jaxpr, new_variable = closed_jaxpr.jaxpr, core.gensym()
    variables, values = list(jaxpr.constvars), list(closed_jaxpr.consts)

    def lifted(atom: Any) -> Any:
        if not (
            with_literals and is_literal(atom) and jnp.issubdtype(atom.aval.dtype, jnp.floating)
        ):
            return atom
        variables.append(new_variable(atom.aval))
        values.append(np.asarray(atom.val, atom.aval.dtype))
        return variables[-1]

    equations = [  # a known exponent makes a power far cheaper
        e if e.primitive.name == "pow" else e.replace(invars=list(map(lifted, e.invars)))
        for e in jaxpr.eqns
    ]
    unnamed = jaxpr.debug_info._replace(arg_names=None)
    arguments = [*variables, *jaxpr.invars]
    return core.Jaxpr([], arguments, jaxpr.outvars, equations, jaxpr.effects, unnamed), values


def array_type(shape: Sequence[int], dtype: Any) -> Any:
    """Return the abstract value by which a primitive describes one of its results."""
    return jax.core.ShapedArray(tuple(shape), dtype)


def is_zero(tangent: Any) -> bool:
    """Return whether a tangent or a cotangent is a symbolic zero."""
    return isinstance(tangent, ad.Zero)


def zero_tangent(primal: Any) -> Any:
    return ad.Zero(jax.typeof(primal).to_tangent_aval())


def as_array(cotangent: Any) -> jax.Array:
    """Replace a symbolic zero by an array of zeros."""
    return ad.instantiate_zeros(cotangent)


def is_linear_operand(operand: Any) -> bool:
    """Return whether a transpose rule must give this operand's cotangent."""
    return ad.is_undefined_primal(operand)


def lowering_of(function: Rule) -> Rule:
    """Return a lowering rule that traces ``function``, which returns a list of arrays."""
    return mlir.lower_fun(function, multiple_results=True)


def device_count(lowering_context: Any) -> int:
    """Return how many devices a computation is compiled for: 1 within a caller's ``shard_map``."""
    return getattr(lowering_context.module_context.axis_context, "num_devices", 1)


def define_primitive(
    name: str,
    *,
    evaluate: Rule,
    result_types: Rule,
    jvp: Rule,
    batch: Rule,
    lower: Rule,
    lower_on: Mapping[str, Rule] = {},
    transpose: Rule | None = None,
    prune: Callable[[list[bool], Any], Any] | None = None,
    has_many_results: bool = False,
) -> Any:
    """Return a new JAX primitive with these rules.

    ``lower_on`` replaces ``lower`` on the platforms that it names. ``prune`` is the rule for
    dead-code elimination: it takes which results are used, and the equation.
    """
    primitive = core.Primitive(name)
    primitive.multiple_results = has_many_results
    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(result_types)
    ad.primitive_jvps[primitive] = jvp
    batching.primitive_batchers[primitive] = batch
    mlir.register_lowering(primitive, lower)
    for platform, rule in lower_on.items():
        mlir.register_lowering(primitive, rule, platform=platform)
    if transpose:
        ad.primitive_transposes[primitive] = transpose
    if prune:  # JAX 0.12 passes one more argument ahead of the equation
        partial_eval.dce_rules[primitive] = lambda used, *rest: prune(used, rest[-1])
    return primitive


def host_callback(function: Rule, result_types: Any) -> Rule:
    """Return a JAX function that has ``function`` fill its results in place, on the host."""
    # Only large models need this experimental module, so a change to it must not break the rest.
    from jax.experimental.buffer_callback import buffer_callback

    return buffer_callback(function, result_types, vmap_method="broadcast_all")


def from_every_process(array: np.ndarray) -> np.ndarray:
    """Stack the arrays, all of one shape, that the processes of ``jax.distributed`` give."""
    from jax.experimental.multihost_utils import process_allgather

    return np.asarray(process_allgather(array))
