"""The functions that equations are written in. Each takes constants, nodes or JAX arrays."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.graph.nodes import (
    DIVIDE,
    EQUAL,
    MULTIPLY,
    NEGATE,
    NOT,
    Node,
    Op,
    Value,
    is_constant,
    is_exactly,
)


def _select(condition: Any, if_true: Any, if_false: Any) -> jax.Array:
    has_flag = isinstance(if_true, bool) or isinstance(if_false, bool)
    if has_flag or jnp.shape(if_true) != jnp.shape(if_false):
        return jnp.where(condition, if_true, if_false)
    return lax.select(condition, if_true, if_false)  # traces in a third of the time


def _identity(x: Any) -> Any:
    return x


@jax.custom_jvp
def _staircase(x: jax.Array) -> jax.Array:
    return jnp.floor(x)


_staircase.defjvps(lambda tangent, _result, _x: tangent)


@jax.custom_jvp
def _with_gradient(value: jax.Array, _other: jax.Array) -> jax.Array:
    return value


_with_gradient.defjvps(lambda tangent, *_: tangent, lambda tangent, *_: tangent)


def _fmod(x: Any, y: Any) -> jax.Array:
    return lax.rem(*jnp.broadcast_arrays(x, y))


_SELECT = Op(_select, np.where, linear=True)
_DIVIDE_BY_CONSTANT = Op(lambda x, y: x / lax.optimization_barrier(y), np.divide, linear=True)
_IS_FLOAT32 = Op(lambda: np.bool(jnp.result_type(float) == np.float32), bool, stops_non_finite=True)
_CLIP = Op(lambda x, low, high: lax.clamp(*map(jnp.asarray, (low, x, high))), np.clip, linear=True)
_PLUS_GRADIENT = Op(
    lambda *both: _with_gradient(*(jnp.asarray(x, float) for x in both)),
    lambda value, _other: value,
    linear=True,
)
_known_float32: ContextVar[bool | None] = ContextVar("float32", default=None)

negate = NOT
_SINE, _COSINE = Op(lax.sin, np.sin), Op(lax.cos, np.cos)
tan, atan = Op(lax.tan, np.tan), Op(lax.atan, np.arctan)
floor, ceil = Op(lax.floor, np.floor, linear=True), Op(lax.ceil, np.ceil, linear=True)
# The airframe keeps these operations within their domains. Users' functions need `singular` ones.
sqrt, exp, log = Op(lax.sqrt, np.sqrt), Op(lax.exp, np.exp), Op(lax.log, np.log)
atan2 = Op(lax.atan2, np.arctan2)
asin, acos = Op(lax.asin, np.arcsin, singular=True), Op(lax.acos, np.arccos, singular=True)
power = Op(jnp.power, np.power, singular=True)
fmod = Op(_fmod, np.fmod, singular=True)
without_gradient = Op(lax.stop_gradient, _identity, linear=True, stops_non_finite=True)
# This is floor with a straight-through gradient, as the exact derivative, zero, is of no use.
staircase = Op(_staircase, np.floor, linear=True)
# This marks a value that stops the aircraft if it isn't finite, so later gradients need no guard.
checked_later = Op(_identity, _identity, linear=True, stops_non_finite=True)
# This marks a value that JSBSim adds to 0, and so is never −0. Only `atan2` needs to know.
summed = Op(_identity, lambda x: x + 0.0, linear=True)


def plus_gradient_of(value: Value, other: Value) -> Value:
    """Return ``value``, with the gradient of ``value + other``. Only a gradient computes other."""
    return value if is_constant(other) else _PLUS_GRADIENT(value, other)


def with_gradient_of(value: Value, other: Value) -> Value:
    """Return ``value``, with the gradient of ``other`` in place of its own."""
    return value if is_constant(value) else plus_gradient_of(without_gradient(value), other)


def crossing_delay(margin: Value, previous: Value, crosses: Value) -> Value:
    """Return a value whose gradient is that of the moment, in frames, at which a margin is zero.

    The margin ``crosses`` zero since its ``previous`` value. The result's own value means nothing.
    """
    change = where(crosses, without_gradient(previous - margin), 1.0)
    return where(crosses, margin, 0.0) / change


def with_jsbsims_zero(x: Value) -> Value:
    """Turn −0 into +0 if x is marked as ``summed``."""
    return where(equal(x, 0.0), abs(x), x) if isinstance(x, Node) and x.op is summed else x


def sin(x: Value) -> Value:
    """Return sin x. An angle and its negative share one call, and an ``atan2`` needs none."""
    if isinstance(x, Node) and x.op is NEGATE:
        return -sin(-x)
    return _side_over_hypotenuse(x, 0) if isinstance(x, Node) and x.op is atan2 else _SINE(x)


def cos(x: Value) -> Value:
    if isinstance(x, Node) and x.op is NEGATE:
        return cos(-x)
    return _side_over_hypotenuse(x, 1) if isinstance(x, Node) and x.op is atan2 else _COSINE(x)


def _side_over_hypotenuse(angle: Node, index: int) -> Value:
    y, x = angle.operands
    return angle.operands[index] * (1.0 / length(y, x))


def length(*parts: Value) -> Value:
    """Return the Euclidean norm, with a finite gradient at zero."""
    return sqrt(at_least(sum(part * part for part in parts), 1e-30))


def in_float32() -> Value:
    """Return whether floats are 32-bit. If that isn't known yet, tracing resolves it."""
    return Node(_IS_FLOAT32) if (known := _known_float32.get()) is None else known


@contextmanager
def known_precision(is_float32: bool) -> Iterator[None]:
    """Make ``in_float32`` a constant, so that the unused branches need no state."""
    token = _known_float32.set(is_float32)
    try:
        yield
    finally:
        _known_float32.reset(token)


def singular(op: Op) -> Op:
    """Return a version of ``op`` whose gradient is guarded, for operands outside its domain."""
    return replace(op, singular=True)


def divide(x: Value, y: Value) -> Value:
    """Divide as C does: a zero divisor gives inf or NaN, and x/y is never rounded through 1/y."""
    if is_exactly(y, 1):
        return x
    return _DIVIDE_BY_CONSTANT(x, y) if is_constant(y) and y != 0 else singular(DIVIDE)(x, y)


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    if is_constant(condition):
        return if_true if condition else if_false
    if if_true is if_false or (is_constant(if_false) and is_exactly(if_true, if_false)):
        return if_true
    return _SELECT(condition, if_true, if_false)


def equal(x: Value, y: Value) -> Value:
    return EQUAL(x, y)


def nonzero(x: Value) -> Value:
    return negate(equal(x, 0.0))


def indicator(condition: Value) -> Value:
    return where(condition, 1.0, 0.0)


def at_least(x: Value, low: Value) -> Value:
    """Return max(x, low). NaN passes through, and at the bound the gradient is that of x."""
    return where(x < low, low, x)


def at_most(x: Value, high: Value) -> Value:
    return where(x > high, high, x)


def clamp(x: Value, low: Value, high: Value) -> Value:
    if is_constant(low) and is_constant(high) and low <= high:
        return at_least(at_most(x, high), low)  # a form that compiles to two instructions
    return where(x < low, low, at_most(x, high))


def clip(x: Value, low: Value, high: Value) -> Value:
    """Clamp between varying limits that are in order and aren't NaN, in two instructions."""
    return 0.0 if is_exactly(low, 0) and is_exactly(high, 0) else _CLIP(x, low, high)


def truncate(x: Value) -> Value:
    return where(x < 0.0, ceil(x), floor(x))


def to_int32(x: Value) -> Value:
    """Convert to an int32's value. Where C is undefined, follow Arm64: saturate, and NaN is 0."""
    return where(abs(x) >= 1.0, truncate(clamp(x, -(2.0**31), 2.0**31 - 1)), 0.0)


def sign(x: Value) -> Value:
    """Return −1 or 1. Zero and NaN count as positive."""
    return where(x < 0.0, -1.0, 1.0)


def times(*factors: Value) -> Value:
    """Multiply finite factors. Constants are combined, and a constant zero makes the product 0."""
    constant = math.prod((f for f in factors if is_constant(f)), start=1.0)
    varying = [factor for factor in factors if not is_constant(factor)]
    if len(varying) == 1 and constant != 1:
        scale, varying[0] = _split_constant(varying[0])
        constant *= scale
    return reduce(operator.mul, [*varying, constant]) if constant else 0.0


def _split_constant(x: Value) -> tuple[float, Value]:
    """Return a constant and a value whose product is x."""
    if isinstance(x, Node) and x.op is NEGATE:
        scale, rest = _split_constant(x.operands[0])
        return -scale, rest
    if isinstance(x, Node) and x.op is MULTIPLY and is_constant(x.operands[1]):
        scale, rest = _split_constant(x.operands[0])
        return scale * x.operands[1], rest
    return 1.0, x


def wrap_angle(angle: Value) -> Value:
    """Wrap an angle between −2π and 4π into the range from 0 to 2π."""
    turn = 2 * math.pi
    return where(angle < 0.0, angle + turn, where(angle >= turn, angle - turn, angle))


def wrapped(angle: Value, period: float | None) -> Value:
    """Wrap an angle to within half a ``period`` of zero, if there is one. NumPy arrays work too."""
    if not period:
        return angle
    turns = angle / period + 0.5
    return angle - period * (np.floor if isinstance(turns, np.ndarray) else floor)(turns)


def accumulate(total: Value, excess: Value, increment: Value) -> tuple[Value, Value]:
    """Add by Kahan summation. Return the new total, and its excess over the exact sum."""
    corrected = increment - without_gradient(excess)
    new_total = total + corrected
    return new_total, without_gradient((new_total - total) - corrected)
