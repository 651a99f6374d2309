"""The operators of a ``<function>``, with JSBSim's results at the edges of their domains."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise

from jaxsim.graph import ops
from jaxsim.graph.nodes import Value, is_constant
from jaxsim.graph.ops import equal, indicator, negate, sign, singular, where
from jaxsim.graph.vectors import Axes, Vector


def _extreme(start: float, beats: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    """Return the rule for ``min`` or ``max``, which skips NaN operands."""

    def rule(*operands: Value) -> Value:
        if len(operands) == 1:
            return operands[0]
        return reduce(lambda best, x: where(beats(x, best), x, best), operands, start)

    return rule


def _logarithm(x: Value) -> Value:
    return where(x > 0.0, singular(ops.log)(x), -math.inf)


def _logarithm_to(base: float, x: Value) -> Value:
    """Return a logarithm that is exact at integer powers, so that floor(log10(1000)) is 3."""
    y = _logarithm(x) / math.log(base)
    error = ops.without_gradient(ops.floor(y + 0.5) - y)
    return where(abs(error) < where(ops.in_float32(), 2e-7, 4e-16) * abs(y), y + error, y)


def _mod(x: Value, y: Value) -> Value:
    x, y = ops.to_int32(x), ops.to_int32(y)
    return where(equal(y, 0.0), x, ops.to_int32(ops.fmod(x, y)))


def _round_multiple(x: Value, multiple: Value = 1.0) -> Value:
    ratio = ops.divide(x, multiple)
    whole = ops.truncate(ratio)
    return where(abs(ratio - whole) >= 0.5, whole + sign(ratio), whole) * multiple


def _if_then(condition: Value, if_true: Value, if_false: Value) -> Value:
    """Select by a condition of 0 or ±1. For one beyond ±1, where JSBSim raises, return NaN."""
    size = abs(condition)
    return where(size < 1e-9, if_false, where(size - 1.0 < 1e-9, if_true, math.nan))


def _switch(index: Value, *choices: Value) -> Value:
    result: Value = math.nan
    for i in reversed(range(len(choices))):
        result = where(index < i + 0.5, choices[i], result)
    return where(index < 0.0, math.nan, result)


def _interpolate_1d(x: Value, *pairs: Value) -> Value:
    """Interpolate by bisection as JSBSim does, so that unsorted keys give JSBSim's results."""
    keys, values = pairs[::2], pairs[1::2]
    ascend = all(map(is_constant, keys)) and all(a < b for a, b in pairwise(keys))

    def between(low: int, high: int) -> Value:
        if high - low == 1:
            rise = (x - keys[low]) * (values[high] - values[low])
            return values[low] + ops.divide(rise, keys[high] - keys[low])
        middle = (low + high) // 2
        # If the keys ascend, both sides agree at a breakpoint, which takes the right derivative.
        is_right = x >= keys[middle] if ascend else x > keys[middle]
        rest = where(is_right, between(middle, high), values[middle])
        return where(x < keys[middle], between(low, middle), rest)

    inside = between(0, len(keys) - 1)
    return where(x <= keys[0], values[0], where(x >= keys[-1], values[-1], inside))


def _radians(degrees: Value) -> Value:
    return ops.divide(degrees * math.pi, 180.0)


def _degrees(radians: Value) -> Value:
    return ops.divide(radians * 180.0, math.pi)


def _wind_axes(alpha: Value, beta: Value, gamma: Value) -> Axes:
    """Return axes that are pitched down by α, then yawed by β, then rolled by γ, in degrees."""
    pitched = Axes.turned(0.0, -_radians(alpha), 0.0)
    return pitched.carry(Axes.turned(_radians(gamma), 0.0, _radians(beta)))


def _rotate(turn: Callable[[Axes, Vector], Vector], *operands: Value) -> Value:
    x, y, z, alpha, beta, gamma, index = operands
    parts = turn(_wind_axes(alpha, beta, -gamma), Vector(x, y, z))
    # A Vector drops terms with a zero factor, whereas JSBSim's matrices propagate any NaN.
    total = abs(x) + abs(y) + abs(z) + 0.0 * (alpha + beta + gamma)
    return where(equal(total, total), _switch(ops.floor(index) - 1.0, *parts), math.nan)


def _local_angles(operands: Sequence[Value]) -> tuple[Value, Value, Value]:
    """Return the wind's α, β and γ in the axes of a part that is rotated relative to the body."""
    part = Axes.turned(*map(_radians, operands[3:]))
    x, y, z = map(part.resolve, _wind_axes(*operands[:3]))
    atan2 = singular(ops.atan2)
    is_sideways = abs(abs(x.y) - 1.0) < 1e-9
    beta = _degrees(atan2(x.y, singular(ops.sqrt)(x.x * x.x + x.z * x.z)))
    return (
        where(is_sideways, 0.0, _degrees(atan2(x.z, x.x))),
        where(is_sideways, sign(x.y) * (math.pi / 2), beta),  # JSBSim gives radians in this case
        _degrees(where(is_sideways, atan2(y.z, z.z), atan2(-z.y, y.y))),
    )


RULES: dict[str, Callable[..., Value]] = {
    "sum": lambda *xs: ops.summed(reduce(operator.add, xs)) if xs[1:] else xs[0],
    "difference": lambda *xs: reduce(operator.sub, xs),
    "product": lambda *xs: reduce(operator.mul, xs),
    "avg": lambda *xs: ops.divide(reduce(operator.add, xs), float(len(xs))),
    "min": _extreme(math.inf, operator.lt),
    "max": _extreme(-math.inf, operator.gt),
    "quotient": lambda x, y: where(equal(y, 0.0), math.inf, ops.divide(x, y)),
    "fmod": lambda x, y: where(equal(y, 0.0), math.inf, ops.fmod(x, y)),
    "mod": _mod,
    "pow": ops.power,
    "atan2": lambda *xs: singular(ops.atan2)(*map(ops.with_jsbsims_zero, xs)),
    "sqrt": lambda x: where(x >= 0.0, singular(ops.sqrt)(x), -math.inf),
    "ln": _logarithm,
    "log2": partial(_logarithm_to, 2),
    "log10": partial(_logarithm_to, 10),
    "exp": singular(ops.exp),
    "sign": sign,
    "abs": abs,
    "sin": ops.sin,
    "cos": ops.cos,
    "tan": ops.tan,
    "asin": ops.asin,
    "acos": ops.acos,
    "atan": ops.atan,
    "floor": ops.floor,
    "ceil": ops.ceil,
    "toradians": _radians,
    "todegrees": _degrees,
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
    "rotation_bf_to_wf": partial(_rotate, Axes.resolve),
    "rotation_wf_to_bf": partial(_rotate, Axes.compose),
    "rotation_alpha_local": lambda *xs: _local_angles(xs)[0],
    "rotation_beta_local": lambda *xs: _local_angles(xs)[1],
    "rotation_gamma_local": lambda *xs: _local_angles(xs)[2],
}
