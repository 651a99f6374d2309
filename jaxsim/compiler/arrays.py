"""Runs scalar code in NumPy, with an array in each scalar's place. There is nothing to compile."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxsim.compiler.code import Code

# These mean the same on NumPy's arrays and on JAX's.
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
# The rest have the same names in NumPy as in C's maths library.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    "div": operator.truediv,
    "select": np.where,
    "at_least": np.maximum,
    "at_most": np.minimum,
}


@np.errstate(all="ignore")
def run_on_arrays(code: Code, inputs: Mapping[int, Any], results: Sequence[int]) -> list[Any]:
    """``inputs`` gives arrays, which must broadcast together, by their scalars' numbers."""
    needed, kept, values = code.needed(results), set(results), dict(inputs)
    last_reader = {operand: number for number in needed for operand in code[number].operands}
    for number in needed:
        op, type, sources, detail = code[number]
        operands, dtype = [values[source] for source in sources], code.dtypes[type]
        if op == "constant":
            values[number] = dtype.type(detail)
        elif op == "pick":
            values[number] = np.array(detail, dtype).take(operands[0], mode="clip")
        elif op == "convert":
            values[number] = np.nan_to_num(operands[0]).astype(dtype)
        elif op != "input":
            values[number] = (_OPERATIONS.get(op) or getattr(np, op))(*operands)
        for source in {*sources} - kept:
            if last_reader[source] == number:
                del values[source]
    return [values[number] for number in results]
