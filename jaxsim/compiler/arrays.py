"""Evaluation of scalar code in NumPy, with an array for each scalar and nothing to compile."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxsim.compiler.code import Code

# These operators work on both NumPy arrays and JAX arrays.
OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "xor", "lt", "le", "eq", "ne")
    },
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "shl": operator.lshift,
    "shr": operator.rshift,
}
# Any operation that is not listed here has the same name in NumPy as in C's maths library.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    "div": operator.truediv,
    "select": np.where,
    "at_least": np.maximum,
    "at_most": np.minimum,
}


def on_arrays(code: Code, results: Sequence[int]) -> Callable[[Mapping[int, Any]], list[Any]]:
    """Return a function that evaluates ``code``, and gives the values of the ids in ``results``.

    Its argument maps each input's value id to an array. The arrays must broadcast together.
    """
    needed, kept = code.needed(results), set(results)
    last_reader = {operand: value_id for value_id in needed for operand in code[value_id].operands}
    # A value takes the slot of one that is no longer needed, which frees that one's array.
    initial: list[Any] = []
    slots, free, steps = dict[int, int](), [], []
    for value_id in needed:
        op, type, operands, detail = code[value_id]
        free += [slots[x] for x in {*operands} - kept if last_reader[x] == value_id]
        if not (operands and free):
            free.append(len(initial))
            initial.append(np.array(detail, code.dtypes[type]) if op == "constant" else None)
        slots[value_id] = free.pop()
        if operands:
            first, *rest = (slots[x] for x in operands)
            function, second = _function(op, code.dtypes[type], detail), len(rest) == 1 and rest[0]
            steps.append((function, slots[value_id], first, second, rest))
    read = [(slots[x], x) for x in needed if code[x].op == "input"]

    @np.errstate(all="ignore")
    def run(inputs: Mapping[int, Any]) -> list[Any]:
        values = initial.copy()
        for slot, value_id in read:
            values[slot] = inputs[value_id]
        for function, slot, first, second, rest in steps:
            if second:  # most operations have two operands, and this is the quickest call
                values[slot] = function(values[first], values[second])
            else:
                values[slot] = function(values[first], *[values[x] for x in rest])
        return [values[slots[value_id]] for value_id in results]

    return run


def _function(op: str, dtype: np.dtype, detail: Any) -> Callable[..., Any]:
    if op == "pick":
        return partial(np.array(detail, dtype).take, mode="clip")
    if op == "convert":
        return lambda x: np.nan_to_num(x).astype(dtype)
    return _OPERATIONS.get(op) or getattr(np, op)
