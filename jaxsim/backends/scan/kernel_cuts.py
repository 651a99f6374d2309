"""Tells XLA's CPU back end where to end its kernels.

It makes one kernel for each result and copies into it all the cheap work that the result needs. A
step has fifty results that share nearly everything, so it would do the step's work ten times over.
It never copies a division, though: dividing a shared value by a 1 that it can't see stores it once.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.compiler.jaxprs import walk

_WORTH_STORING = 3  # operations that a stored value must save
_DEAR = {"acos", "asin", "atan", "atan2", "cos", "exp", "gather", "log", "pow", "rem", "sin", "tan"}
_FREE = {"broadcast_in_dim", "convert_element_type", "reshape", "squeeze", "stop_gradient"}
_FREE |= {"interval"}


@dataclass(eq=False)
class _Work:
    """One equation, an argument or a constant."""

    eqn: Any = None
    operands: tuple[tuple["_Work", int], ...] = ()
    results: list[Any] = field(default_factory=list)
    kernels: set["_Work"] = field(default_factory=set)  # those that need it
    is_shared: bool = False


def with_kernel_cuts(function: Callable[..., list[jax.Array]]) -> Callable[..., list[jax.Array]]:
    def cut(*arguments: jax.Array) -> list[jax.Array]:
        order, outputs = _merge_repeats(jax.make_jaxpr(function)(*arguments), arguments)
        order = _find_kernels(order, {work for work, _ in outputs})
        one = lax.optimization_barrier(jnp.ones(()))
        costs: dict[_Work, int] = {}  # of copying each, with what it needs
        for work in order:
            eqn, name = work.eqn, work.eqn.primitive.name
            results = eqn.primitive.bind(*(w.results[i] for w, i in work.operands), **eqn.params)
            work.results = results if eqn.primitive.multiple_results else [results]
            own = _WORTH_STORING if name in _DEAR else name not in _FREE
            costs[work] = own + sum(costs.get(w, 0) for w in {w for w, _ in work.operands})
            if work.is_shared and costs[work] * (len(work.kernels) - 1) >= _WORTH_STORING:
                work.results = [work.results[0] / one.astype(work.results[0].dtype)]
                costs[work] = 0
        return [work.results[place] for work, place in outputs]

    return cut


def _merge_repeats(jaxpr: Any, arguments: Any) -> tuple[list[_Work], list[tuple[_Work, int]]]:
    seen: dict[Hashable, _Work] = {}

    def constant(value: Any, aval: Any) -> tuple[_Work, int]:
        value = np.asarray(value, aval.dtype)
        return seen.setdefault((aval, value.tobytes()), _Work(results=[value])), 0

    def apply(eqn: Any, operands: list[tuple[_Work, int]]) -> list[tuple[_Work, int]]:
        key = (eqn.primitive, *operands, *eqn.params.items())
        work = seen.setdefault(key, _Work(eqn, tuple(operands)))
        return [(work, place) for place in range(len(eqn.outvars))]

    outputs = walk(jaxpr, [(_Work(results=[a]), 0) for a in arguments], constant, apply)
    return [work for work in seen.values() if work.eqn], outputs


def _find_kernels(order: list[_Work], outputs: set[_Work]) -> list[_Work]:
    """Supposes that each float that two kernels need is stored. Returns the work that is needed."""
    for work in reversed(order):
        if work in outputs:
            work.kernels.add(work)
        work.is_shared = len(work.kernels) > 1 and _is_float(work)
        for operand, _ in work.operands:
            operand.kernels |= {work} if work.is_shared else work.kernels
    return [work for work in order if work.kernels]


def _is_float(work: _Work) -> bool:
    results = work.eqn.outvars
    return len(results) == 1 and jnp.issubdtype(results[0].aval.dtype, jnp.floating)
