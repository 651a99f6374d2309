"""Values that are not known until a flight runs, and the operations between them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from jaxsim.parsers.errors import ModelError

# A Python number, a Node or a JAX array. Equations take any of them.
Value: TypeAlias = Any

_serial = count()


@dataclass(frozen=True)
class Op:
    """A JAX function, with the equivalent NumPy function that evaluates it on constants."""

    traced: Callable[..., Any]
    eager: Callable[..., Any]
    singular: bool = False  # finite operands can give a value or a derivative that isn't finite
    linear: bool = False  # its derivatives don't depend on its operands' values
    stops_non_finite: bool = False  # its result is always finite, or has no derivative

    def __call__(self, *operands: Value) -> Value:
        if any(isinstance(operand, Node) for operand in operands):
            return Node(self, operands)
        if all(map(is_constant, operands)):
            with np.errstate(all="ignore"):
                return np.asarray(self.eager(*operands)).item()
        return self.traced(*operands)


def is_constant(value: Value) -> bool:
    return isinstance(value, float | int)


def is_exactly(value: Value, constant: float) -> bool:
    return is_constant(value) and value == constant


class Node:
    """A value that is unknown until a flight runs: an operation and its operands."""

    __slots__ = ("op", "operands", "serial")
    __array_ufunc__ = None  # NumPy's scalars then defer to the node's own operators

    def __init__(self, op: Op | None = None, operands: tuple[Value, ...] = ()) -> None:
        self.op, self.operands, self.serial = op, operands, next(_serial)

    def __bool__(self) -> bool:
        raise TypeError("this value isn't known until the flight runs: select with `where`")

    def __add__(self, other: Value) -> Value:
        return self if is_exactly(other, 0) else ADD(self, other)

    def __mul__(self, other: Value) -> Value:
        return self if is_exactly(other, 1) else MULTIPLY(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Value) -> Value:
        return self if is_exactly(other, 0) else SUBTRACT(self, other)

    def __rsub__(self, other: Value) -> Value:
        return -self if is_exactly(other, 0) else SUBTRACT(other, self)

    def __truediv__(self, other: Value) -> Value:
        return self * (1 / other) if is_constant(other) else DIVIDE(self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return DIVIDE(other, self)

    def __neg__(self) -> Value:
        return self.operands[0] if self.op is NEGATE else NEGATE(self)

    def __abs__(self) -> Value:
        return ABSOLUTE(self)

    # As for an array, == compares values. Python's default would silently return False.
    def __eq__(self, other: Value) -> Value:
        return EQUAL(self, other)

    def __ne__(self, other: Value) -> Value:
        return NOT(EQUAL(self, other))

    __hash__ = object.__hash__

    def __lt__(self, other: Value) -> Value:
        return LESS(self, other)

    def __le__(self, other: Value) -> Value:
        return AT_MOST(self, other)

    def __gt__(self, other: Value) -> Value:
        return LESS(other, self)

    def __ge__(self, other: Value) -> Value:
        return AT_MOST(other, self)

    def __and__(self, other: Value) -> Value:
        return (self if other else False) if is_constant(other) else BOTH(self, other)

    def __or__(self, other: Value) -> Value:
        return (True if other else self) if is_constant(other) else EITHER(self, other)

    __rand__, __ror__ = __and__, __or__


class Input(Node):
    """A value that the caller of a program supplies."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Refusal(Node):
    """A value that can't be computed. It raises its error only if a result depends on it."""

    __slots__ = ("error", "missing")

    def __init__(self, error: Callable[[], ModelError], missing: str | None = None) -> None:
        super().__init__()
        self.error, self.missing = error, missing  # missing names the input that would supply it


ADD = Op(operator.add, np.add, linear=True)
SUBTRACT = Op(operator.sub, np.subtract, linear=True)
NEGATE = Op(operator.neg, np.negative, linear=True)
ABSOLUTE = Op(operator.abs, np.abs, linear=True)
MULTIPLY = Op(operator.mul, np.multiply)
DIVIDE = Op(operator.truediv, np.divide)
LESS = Op(operator.lt, np.less, linear=True, stops_non_finite=True)
AT_MOST = Op(operator.le, np.less_equal, linear=True, stops_non_finite=True)
EQUAL = Op(operator.eq, np.equal, linear=True, stops_non_finite=True)
NOT = Op(operator.invert, np.logical_not, linear=True, stops_non_finite=True)
BOTH = Op(operator.and_, np.logical_and, linear=True, stops_non_finite=True)
EITHER = Op(operator.or_, np.logical_or, linear=True, stops_non_finite=True)
