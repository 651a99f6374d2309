"""Straight-line scalar code, which folds constants and shares repeats as it is written."""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

REAL, MASK = "real", "mask"
_INTEGERS = {"int32": "i32", "uint32": "u32", "int64": "i64"}
_COMMUTATIVE = {"add", "mul", "eq", "ne", "and", "or", "xor"}
_BOUNDED, _UNBOUNDED = ("add", "mul", "convert"), (-math.inf, math.inf)
_FOLDS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "lt", "le", "eq", "ne")
    },
    **{name: getattr(operator, f"{name}_") for name in ("and", "or")},
    "not": operator.invert,
    "xor": operator.xor,
    "convert": lambda x: x,
}


class UnsupportedError(Exception):
    """The jaxpr holds something that has no form as straight-line scalar code."""


class Scalar(NamedTuple):
    op: str
    type: str  # real, mask, i32, u32 or i64
    operands: tuple[int, ...]
    detail: Any  # a constant's value, an input's name or a look-up's table


class Code:
    """Scalars are numbered in the order that they are written, so operands come first."""

    def __init__(self, real: np.dtype) -> None:
        self.real = real
        self.scalars: list[Scalar] = []
        # For an index that a search found: the value that it searched for, and among which keys.
        self.intervals: dict[int, tuple[int, tuple[float, ...]]] = {}
        self._numbers: dict[Hashable, int] = {}
        self.dtypes = {REAL: real, MASK: np.dtype(bool)} | {
            v: np.dtype(k) for k, v in _INTEGERS.items()
        }

    def __getitem__(self, number: int) -> Scalar:
        return self.scalars[number]

    def type_of(self, dtype: Any) -> str:
        for name, known in self.dtypes.items():
            if dtype == known and (name != "i64" or self.real.itemsize == 8):
                return name
        raise UnsupportedError(f"a value of the type {dtype} in a {self.real} flight")

    def input(self, type: str, name: Hashable) -> int:
        return self._number(Scalar("input", type, (), name))

    def constant(self, type: str, value: Any) -> int:
        with np.errstate(all="ignore"):
            value = np.asarray(value).astype(self.dtypes[type]).item()
        return self._number(Scalar("constant", type, (), value), key=(type, repr(value)))

    def value(self, number: int) -> Any:
        """A constant's value, or None."""
        return self[number].detail if self[number].op == "constant" else None

    def write(self, op: str, type: str, *operands: int, detail: Any = None) -> int:
        values = [self.value(operand) for operand in operands]
        if op in _FOLDS and None not in values:
            typed = (
                self.dtypes[self[o].type].type(v) for o, v in zip(operands, values, strict=True)
            )
            with np.errstate(all="ignore"):
                return self.constant(type, _FOLDS[op](*typed))
        if (simpler := self._simplify(op, type, operands, values)) is not None:
            return simpler
        ordered = tuple(sorted(operands)) if op in _COMMUTATIVE else operands
        return self._number(Scalar(op, type, operands, detail), key=(op, type, ordered, detail))

    def needed(self, results: Iterable[int], given: Collection[int] = ()) -> list[int]:
        """What must be computed for ``results``, in order, if ``given`` is at hand."""
        found: set[int] = set()
        pending = list(results)
        while pending:
            if (number := pending.pop()) not in found and number not in given:
                found.add(number)
                pending += self[number].operands
        return sorted(found)

    def dependents(self, sources: Iterable[int]) -> set[int]:
        """``sources``, and everything that is computed from them."""
        found = set(sources)
        for number, scalar in enumerate(self.scalars):
            if not found.isdisjoint(scalar.operands):
                found.add(number)
        return found

    def bounds(self, number: int, depth: int = 20) -> tuple[float, float]:
        """What a table's index surely lies between. For a real, NaN is left aside."""
        op, type, operands, detail = self[number]
        if op in ("constant", "pick"):
            values = detail if op == "pick" else [detail]
            return (min(values), max(values)) if not np.isnan(values).any() else _UNBOUNDED
        is_known = op in ("at_least", "at_most", "select") or (type == "i32" and op in _BOUNDED)
        if not depth or not is_known:
            return _UNBOUNDED
        ends = [self.bounds(operand, depth - 1) for operand in operands[op == "select" :]]
        (a, b), (c, d) = ends[0], ends[-1]
        match op:
            case "at_least" | "at_most":
                return (max(a, c), max(b, d)) if op == "at_least" else (min(a, c), min(b, d))
            case "select":
                return min(a, c), max(b, d)
        if not 0 <= min(a, c) <= max(b, d) < 2**15:  # so that nothing overflows
            return _UNBOUNDED
        return {"add": (a + c, b + d), "mul": (a * c, b * d), "convert": (0, int(b))}[op]

    def _number(self, scalar: Scalar, key: Hashable = None) -> int:
        number = self._numbers.setdefault(key or scalar, len(self.scalars))
        if number == len(self.scalars):
            self.scalars.append(scalar)
        return number

    def _simplify(
        self, op: str, type: str, operands: tuple[int, ...], values: list[Any]
    ) -> int | None:
        match op, values:
            case ("add" | "or" | "xor", [0, _]) | ("mul", [1, _]) | ("and", [True, _]):
                return operands[1]
            case ("add" | "sub" | "or" | "xor", [_, 0]) | ("mul", [_, 1]) | ("and", [_, True]):
                return operands[0]
            case "div", [_, 1]:
                return operands[0]
            case "select", [bool(condition), _, _]:
                return operands[1 if condition else 2]
            case "select", _ if operands[1] == operands[2]:
                return operands[1]
            case "select", [_, float(bound), _] if self[operands[0]].op == "lt" and bound == bound:
                _, limit, x = operands
                bounded = {(x, limit): "at_least", (limit, x): "at_most"}
                if form := bounded.get(self[operands[0]].operands):  # type: ignore[arg-type]
                    return self.write(form, type, x, limit)
            case "convert", _ if self[operands[0]].type == type:
                return operands[0]
        return None
