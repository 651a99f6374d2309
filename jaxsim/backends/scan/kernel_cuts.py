"""Control over where XLA's CPU back end ends its fused kernels.

XLA makes one kernel for each result, and duplicates into it all the cheap operations that the
result needs. A step has about fifty results that share nearly everything, so its work would be done
ten times over. XLA never duplicates a division, however. Dividing a shared value by a 1 that is
hidden from the optimiser therefore makes XLA compute and store that value once.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.compiler.jaxprs import walk

_MIN_SAVING = 3  # operations that storing a value must save
_COSTLY = {"acos", "asin", "atan", "atan2", "cos", "exp", "log", "pow", "rem", "sin", "tan"}
_COSTLY |= {"gather"}
_FREE = {"broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "stop_gradient"}
_FREE |= {"interval"}


@dataclass(eq=False)
class _FusionNode:
    """An equation, an argument or a constant in the data-flow graph."""

    eqn: Any = None
    operands: tuple[tuple["_FusionNode", int], ...] = ()
    results: list[Any] = field(default_factory=list)
    kernels: set["_FusionNode"] = field(default_factory=set)  # the roots of the kernels that use it
    is_shared: bool = False


def with_kernel_cuts(function: Callable[..., list[jax.Array]]) -> Callable[..., list[jax.Array]]:
    """Return an equivalent function in which XLA stores the costly shared values."""

    def cut(*arguments: jax.Array) -> list[jax.Array]:
        order, outputs = _merge_duplicates(jax.make_jaxpr(function)(*arguments), arguments)
        order = _find_kernels(order, {node for node, _ in outputs})
        one = lax.optimization_barrier(jnp.ones(()))
        costs: dict[_FusionNode, int] = {}  # the cost of duplicating a node and its operands
        for node in order:
            eqn, name = node.eqn, node.eqn.primitive.name
            operands = (source.results[i] for source, i in node.operands)
            results = eqn.primitive.bind(*operands, **eqn.params)
            node.results = results if eqn.primitive.multiple_results else [results]
            own_cost = _MIN_SAVING if name in _COSTLY else name not in _FREE
            sources = {source for source, _ in node.operands}
            costs[node] = own_cost + sum(costs.get(source, 0) for source in sources)
            if node.is_shared and costs[node] * (len(node.kernels) - 1) >= _MIN_SAVING:
                node.results = [node.results[0] / one.astype(node.results[0].dtype)]
                costs[node] = 0
        return [node.results[index] for node, index in outputs]

    return cut


def _merge_duplicates(
    jaxpr: Any, arguments: Any
) -> tuple[list[_FusionNode], list[tuple[_FusionNode, int]]]:
    """Return the jaxpr's distinct equations in order, and its outputs."""
    seen: dict[Hashable, _FusionNode] = {}

    def constant(value: Any, aval: Any) -> tuple[_FusionNode, int]:
        value = np.asarray(value, aval.dtype)
        return seen.setdefault((aval, value.tobytes()), _FusionNode(results=[value])), 0

    def apply(eqn: Any, operands: list[tuple[_FusionNode, int]]) -> list[tuple[_FusionNode, int]]:
        key = (eqn.primitive, *operands, *eqn.params.items())
        node = seen.setdefault(key, _FusionNode(eqn, tuple(operands)))
        return [(node, index) for index in range(len(eqn.outvars))]

    outputs = walk(jaxpr, [(_FusionNode(results=[a]), 0) for a in arguments], constant, apply)
    return [node for node in seen.values() if node.eqn], outputs


def _find_kernels(order: list[_FusionNode], outputs: set[_FusionNode]) -> list[_FusionNode]:
    """Find the kernels that use each node, and return the nodes that any kernel uses.

    This assumes that every float that two kernels share is stored.
    """
    for node in reversed(order):
        if node in outputs:
            node.kernels.add(node)
        node.is_shared = len(node.kernels) > 1 and _is_float(node)
        for operand, _ in node.operands:
            operand.kernels |= {node} if node.is_shared else node.kernels
    return [node for node in order if node.kernels]


def _is_float(node: _FusionNode) -> bool:
    results = node.eqn.outvars
    return len(results) == 1 and jnp.issubdtype(results[0].aval.dtype, jnp.floating)
