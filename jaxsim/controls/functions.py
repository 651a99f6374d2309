"""Evaluates ``<function>``s, for the controls and the aerodynamics alike."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce

from jaxsim.frame import Frame, Memory
from jaxsim.graph import ops
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Refusal, Value, is_exactly
from jaxsim.graph.ops import equal, indicator, negate, singular, where
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.functions import Expression, Function, Operation, Random, Unsupported
from jaxsim.parsers.tables import Table


def evaluate(expression: Expression, frame: Frame, finite: bool = False) -> Value:
    """With ``finite``, no factor may be inf or NaN, so a constant zero drops its product."""
    match expression:
        case Operation(name, operands):
            rule = ops.times if finite and name == "product" else _OPERATORS[name]
            return rule(*(evaluate(operand, frame, finite) for operand in operands))
        case Table(axes, grid):
            return interpolate(grid, *map(frame.param, axes))
        case Random(stream, gaussian, offset, scale):
            return offset + scale * frame.random(stream, gaussian)
        case Unsupported():
            return refuse(expression)
    return frame.param(expression)


def latch(functions: Iterable[Function], frame: Frame, finite: bool = False) -> list[Value]:
    """Evaluates each function in turn, and keeps its value for those who read its name."""
    values = []
    for function in functions:
        values.append(evaluate(function.expression, frame, finite))
        if function.name:
            memory = Memory(frame, function.name)
            memory["latched"], memory["is-latched"] = values[-1], 1.0
    return values


def latched_value(function: Function, frame: Frame) -> Value:
    """Until it is first latched, JSBSim evaluates a function for each reader."""
    memory = Memory(frame, str(function.name))
    if is_exactly(memory["is-latched"], 1.0):
        return memory["latched"]
    return where(
        memory["is-latched"] > 0.0, memory["latched"], evaluate(function.expression, frame)
    )


def refuse(unsupported: Unsupported) -> Refusal:
    cause = f"{unsupported.what} is not supported, and the result depends on it"
    return Refusal(lambda: ModelError(cause, unsupported.source))


def _extreme(start: float, beats: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    """NaN operands are skipped."""

    def rule(*operands: Value) -> Value:
        if len(operands) == 1:
            return operands[0]
        return reduce(lambda best, x: where(beats(x, best), x, best), operands, start)

    return rule


def _logarithm(base: float) -> Callable[[Value], Value]:
    return lambda x: where(x > 0.0, singular(ops.log)(x) / math.log(base), -math.inf)


def _mod(x: Value, y: Value) -> Value:
    x, y = ops.truncate(x), ops.truncate(y)
    return where(equal(y, 0.0), x, ops.fmod(x, y))


def _round_multiple(x: Value, multiple: Value = 1.0) -> Value:
    ratio = ops.divide(x, multiple)
    whole = ops.truncate(ratio)
    return where(abs(ratio - whole) >= 0.5, whole + _sign(ratio), whole) * multiple


def _sign(x: Value) -> Value:
    return where(x < 0.0, -1.0, 1.0)


def _if_then(condition: Value, if_true: Value, if_false: Value) -> Value:
    """Where JSBSim raises, for a condition beyond ±1, the result is NaN."""
    size = abs(condition)
    return where(size < 1e-9, if_false, where(size - 1.0 < 1e-9, if_true, math.nan))


def _switch(index: Value, *choices: Value) -> Value:
    result: Value = math.nan
    for place in reversed(range(len(choices))):
        result = where(index < place + 0.5, choices[place], result)
    return where(index < 0.0, math.nan, result)


def _interpolate_1d(x: Value, *pairs: Value) -> Value:
    keys, values = pairs[::2], pairs[1::2]
    result = values[-1]
    for i in reversed(range(len(keys) - 1)):
        fraction = ops.divide(x - keys[i], keys[i + 1] - keys[i])
        inside = values[i] + fraction * (values[i + 1] - values[i])
        result = where(x >= keys[i + 1], result, inside)
    return where(x <= keys[0], values[0], result)


_OPERATORS: dict[str, Callable[..., Value]] = {
    "sum": lambda *xs: reduce(operator.add, xs),
    "difference": lambda *xs: reduce(operator.sub, xs),
    "product": lambda *xs: reduce(operator.mul, xs),
    "avg": lambda *xs: ops.divide(reduce(operator.add, xs), float(len(xs))),
    "min": _extreme(math.inf, operator.lt),
    "max": _extreme(-math.inf, operator.gt),
    "quotient": lambda x, y: where(equal(y, 0.0), math.inf, ops.divide(x, y)),
    "fmod": lambda x, y: where(equal(y, 0.0), math.inf, ops.fmod(x, y)),
    "mod": _mod,
    "pow": ops.power,
    "atan2": singular(ops.atan2),
    "sqrt": lambda x: where(x >= 0.0, singular(ops.sqrt)(x), -math.inf),
    "ln": _logarithm(math.e),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "exp": singular(ops.exp),
    "sign": _sign,
    "abs": abs,
    "sin": ops.sin,
    "cos": ops.cos,
    "tan": ops.tan,
    "asin": ops.asin,
    "acos": ops.acos,
    "atan": ops.atan,
    "floor": ops.floor,
    "ceil": ops.ceil,
    "toradians": lambda x: x * (math.pi / 180),
    "todegrees": lambda x: x * (180 / math.pi),
    "integer": ops.truncate,
    "fraction": lambda x: where(equal(abs(x), math.inf), 0.0, x - ops.truncate(x)),
    "roundmultiple": _round_multiple,
    "lt": lambda x, y: indicator(x < y),
    "le": lambda x, y: indicator(x <= y),
    "gt": lambda x, y: indicator(x > y),
    "ge": lambda x, y: indicator(x >= y),
    "eq": lambda x, y: indicator(equal(x, y)),
    "nq": lambda x, y: indicator(negate(equal(x, y))),
    "not": lambda x: _if_then(x, 0.0, 1.0),
    "and": lambda *xs: reduce(lambda rest, x: _if_then(x, rest, 0.0), reversed(xs), 1.0),
    "or": lambda *xs: reduce(lambda rest, x: _if_then(x, 1.0, rest), reversed(xs), 0.0),
    "ifthen": _if_then,
    "switch": _switch,
    "interpolate1d": _interpolate_1d,
}
