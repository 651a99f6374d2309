"""Evaluation of scalar code in NumPy, with an array for each scalar and nothing to compile."""

import operator
from collections.abc import Callable, Mapping, Sequence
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


@np.errstate(all="ignore")
def run_on_arrays(code: Code, inputs: Mapping[int, Any], results: Sequence[int]) -> list[Any]:
    """Evaluate ``code`` and return the values of the ids in ``results``.

    ``inputs`` maps each input's value id to an array. The arrays must broadcast together.
    """
    needed, outputs, values = code.needed(results), set(results), dict(inputs)
    last_reader = {operand: value_id for value_id in needed for operand in code[value_id].operands}
    for value_id in needed:
        op, type, operand_ids, detail = code[value_id]
        operands, dtype = [values[operand] for operand in operand_ids], code.dtypes[type]
        if op == "constant":
            values[value_id] = dtype.type(detail)
        elif op == "pick":
            values[value_id] = np.array(detail, dtype).take(operands[0], mode="clip")
        elif op == "convert":
            values[value_id] = np.nan_to_num(operands[0]).astype(dtype)
        elif op != "input":
            values[value_id] = (_OPERATIONS.get(op) or getattr(np, op))(*operands)
        for operand in {*operand_ids} - outputs:
            if last_reader[operand] == value_id:
                del values[operand]
    return [values[value_id] for value_id in results]
