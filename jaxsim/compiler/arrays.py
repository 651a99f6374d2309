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
    needed, constants, steps = code.needed(results), {}, []
    last_reader = {operand: value_id for value_id in needed for operand in code[value_id].operands}
    for value_id in needed:
        op, type, operands, detail = code[value_id]
        if op == "constant":
            constants[value_id] = code.dtypes[type].type(detail)
        elif op != "input":
            freed = [x for x in {*operands}.difference(results) if last_reader[x] == value_id]
            steps.append((value_id, _function(op, code.dtypes[type], detail), operands, freed))

    @np.errstate(all="ignore")
    def run(inputs: Mapping[int, Any]) -> list[Any]:
        values = {**constants, **inputs}
        for value_id, function, operands, freed in steps:
            values[value_id] = function(*[values[operand] for operand in operands])
            for operand in freed:
                del values[operand]
        return [values[value_id] for value_id in results]

    return run


def _function(op: str, dtype: np.dtype, detail: Any) -> Callable[..., Any]:
    if op == "pick":
        return partial(np.array(detail, dtype).take, mode="clip")
    if op == "convert":
        return lambda x: np.nan_to_num(x).astype(dtype)
    return _OPERATIONS.get(op) or getattr(np, op)
