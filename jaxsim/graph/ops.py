"""The maths that equations are written in. Each takes constants, nodes or JAX arrays."""

import math
import operator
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


def _fmod(x: Any, y: Any) -> jax.Array:
    return lax.rem(*jnp.broadcast_arrays(x, y))


_SELECT = Op(_select, np.where, linear=True)
_DIVIDE_BY_CONSTANT = Op(lambda x, y: x / lax.optimization_barrier(y), np.divide, linear=True)
_IS_SINGLE = Op(lambda: np.bool(jnp.result_type(float) == np.float32), bool, settles=True)

negate = NOT
_SINE, _COSINE = Op(lax.sin, np.sin), Op(lax.cos, np.cos)
tan, atan = Op(lax.tan, np.tan), Op(lax.atan, np.arctan)
floor, ceil = Op(lax.floor, np.floor, linear=True), Op(lax.ceil, np.ceil, linear=True)
# The airframe keeps these within their domains; `singular` versions serve users' functions.
sqrt, exp, log = Op(lax.sqrt, np.sqrt), Op(lax.exp, np.exp), Op(lax.log, np.log)
atan2 = Op(lax.atan2, np.arctan2)
asin, acos = Op(lax.asin, np.arcsin, singular=True), Op(lax.acos, np.arccos, singular=True)
power = Op(jnp.power, np.power, singular=True)
fmod = Op(_fmod, np.fmod, singular=True)
without_gradient = Op(lax.stop_gradient, _identity, linear=True, settles=True)
# Rounds down, but passes gradients as a straight line would: the exact slope is uselessly zero.
staircase = Op(_staircase, np.floor, linear=True)
# Marks a value that stops the aircraft unless it is finite, so gradients need no guard beyond it.
checked_later = Op(_identity, _identity, linear=True, settles=True)
# Marks a value that JSBSim adds to 0, so that it is never −0. Only `atan2` needs to know.
summed = Op(_identity, lambda x: x + 0.0, linear=True)


def with_jsbsims_zero(x: Value) -> Value:
    return where(equal(x, 0.0), abs(x), x) if isinstance(x, Node) and x.op is summed else x


def sin(x: Value) -> Value:
    """An angle and its negative share one evaluation, and one from ``atan2`` needs none."""
    if isinstance(x, Node) and x.op is NEGATE:
        return -sin(-x)
    return _side(x, 0) if isinstance(x, Node) and x.op is atan2 else _SINE(x)


def cos(x: Value) -> Value:
    if isinstance(x, Node) and x.op is NEGATE:
        return cos(-x)
    return _side(x, 1) if isinstance(x, Node) and x.op is atan2 else _COSINE(x)


def _side(angle: Node, place: int) -> Value:
    y, x = angle.operands
    return angle.operands[place] * (1.0 / length(y, x))


def length(*parts: Value) -> Value:
    """Has a finite slope at zero."""
    return sqrt(at_least(sum(part * part for part in parts), 1e-30))


def in_float32() -> Value:
    """A condition that is settled when the program is traced, so the other side costs nothing."""
    return Node(_IS_SINGLE)


def singular(op: Op) -> Op:
    """``op`` for operands that may lie outside its domain."""
    return replace(op, singular=True)


def divide(x: Value, y: Value) -> Value:
    """x/y as C has it: inf or NaN for a zero divisor, and never rounded through 1/y."""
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
    """NaN passes through, and at the bound itself the slope is still that of x."""
    return where(x < low, low, x)


def at_most(x: Value, high: Value) -> Value:
    return where(x > high, high, x)


def clamp(x: Value, low: Value, high: Value) -> Value:
    if is_constant(low) and is_constant(high) and low <= high:
        return at_least(at_most(x, high), low)  # a form that compiles to two instructions
    return where(x < low, low, at_most(x, high))


def truncate(x: Value) -> Value:
    return where(x < 0.0, ceil(x), floor(x))


def to_int32(x: Value) -> Value:
    """As 64-bit Arm converts, where C leaves it open: NaN gives 0, and the ends hold."""
    return where(abs(x) >= 1.0, truncate(clamp(x, -(2.0**31), 2.0**31 - 1)), 0.0)


def sign(x: Value) -> Value:
    """Zero and NaN count as positive."""
    return where(x < 0.0, -1.0, 1.0)


def times(*factors: Value) -> Value:
    """A product of finite factors: constants are gathered, and a constant zero drops the rest."""
    constant = math.prod((f for f in factors if is_constant(f)), start=1.0)
    varying = [factor for factor in factors if not is_constant(factor)]
    if len(varying) == 1 and constant != 1:
        scale, varying[0] = _scaled(varying[0])
        constant *= scale
    return reduce(operator.mul, [*varying, constant]) if constant else 0.0


def _scaled(x: Value) -> tuple[float, Value]:
    """x as a constant times something else."""
    if isinstance(x, Node) and x.op is NEGATE:
        scale, rest = _scaled(x.operands[0])
        return -scale, rest
    if isinstance(x, Node) and x.op is MULTIPLY and is_constant(x.operands[1]):
        scale, rest = _scaled(x.operands[0])
        return scale * x.operands[1], rest
    return 1.0, x


def wrap_angle(angle: Value) -> Value:
    """From −2π…4π into 0…2π."""
    turn = 2 * math.pi
    return where(angle < 0.0, angle + turn, where(angle >= turn, angle - turn, angle))


def wrapped(angle: Value, period: float | None) -> Value:
    """The short way round, if there is a ``period``. It also takes NumPy's arrays."""
    if not period:
        return angle
    turns = angle / period + 0.5
    return angle - period * (np.floor if isinstance(turns, np.ndarray) else floor)(turns)


def accumulate(total: Value, excess: Value, increment: Value) -> tuple[Value, Value]:
    """Kahan's sum: the new total, and how far rounding has put it above the true one."""
    corrected = increment - without_gradient(excess)
    new_total = total + corrected
    return new_total, without_gradient((new_total - total) - corrected)
