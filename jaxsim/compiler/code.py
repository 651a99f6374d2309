"""Straight-line scalar code, with constant folding and common-subexpression elimination."""

import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

REAL, MASK = "real", "mask"
_INTEGERS = {"int32": "i32", "uint32": "u32", "int64": "i64"}
_COMMUTATIVE = {"add", "mul", "eq", "ne", "and", "or", "xor"}
_INDEX_OPS, _UNBOUNDED = ("add", "mul", "convert"), (-math.inf, math.inf)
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
    """A function can't be turned into scalar code, or that code can't be built into a kernel."""


class Scalar(NamedTuple):
    """One operation in the code. Its operands are value ids."""

    op: str
    type: str  # real, mask, i32, u32 or i64
    operands: tuple[int, ...]
    detail: Any  # a constant's value, an input's name or a look-up's table


class Code:
    """A list of scalar operations in static single-assignment form.

    A scalar's index in the list is its value id. An operand's id is always lower than its user's.
    """

    def __init__(self, real: np.dtype) -> None:
        self.real = real
        self.scalars: list[Scalar] = []
        # Maps the id of a table search's result to the id of its query and the table's breakpoints.
        self.intervals: dict[int, tuple[int, tuple[float, ...]]] = {}
        self._ids: dict[Hashable, int] = {}
        self.dtypes = {REAL: real, MASK: np.dtype(bool)} | {
            v: np.dtype(k) for k, v in _INTEGERS.items()
        }

    def __getitem__(self, value_id: int) -> Scalar:
        return self.scalars[value_id]

    def type_of(self, dtype: Any) -> str:
        for name, known in self.dtypes.items():
            if dtype == known and (name != "i64" or self.real.itemsize == 8):
                return name
        raise UnsupportedError(f"a value of the type {dtype} in a {self.real} flight")

    def input(self, type: str, name: Hashable) -> int:
        return self._intern(Scalar("input", type, (), name))

    def constant(self, type: str, value: Any) -> int:
        with np.errstate(all="ignore"):
            value = np.asarray(value).astype(self.dtypes[type]).item()
        return self._intern(Scalar("constant", type, (), value), key=(type, repr(value)))

    def value(self, value_id: int) -> Any:
        """Return a constant's value, or None if the scalar is not a constant."""
        return self[value_id].detail if self[value_id].op == "constant" else None

    def write(self, op: str, type: str, *operands: int, detail: Any = None) -> int:
        """Add an operation and return its id, or the id of an equal, simpler or existing scalar."""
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
        return self._intern(Scalar(op, type, operands, detail), key=(op, type, ordered, detail))

    def needed(self, results: Iterable[int], given: Collection[int] = ()) -> list[int]:
        """Return the sorted ids that ``results`` need, if those in ``given`` are known already."""
        required: set[int] = set()
        pending = list(results)
        while pending:
            if (value_id := pending.pop()) not in required and value_id not in given:
                required.add(value_id)
                pending += self[value_id].operands
        return sorted(required)

    def dependents(self, sources: Iterable[int]) -> set[int]:
        """Return ``sources`` and the ids of all scalars that are computed from them."""
        dependent = set(sources)
        for value_id, scalar in enumerate(self.scalars):
            if not dependent.isdisjoint(scalar.operands):
                dependent.add(value_id)
        return dependent

    def bounds(self, value_id: int, depth: int = 20) -> tuple[float, float]:
        """Return a lower and an upper bound on a scalar, such as a table index, ignoring NaN."""
        op, type, operands, detail = self[value_id]
        if op in ("constant", "pick"):
            values = detail if op == "pick" else [detail]
            return (min(values), max(values)) if not np.isnan(values).any() else _UNBOUNDED
        has_rule = op in ("at_least", "at_most", "select") or (type == "i32" and op in _INDEX_OPS)
        if not depth or not has_rule:
            return _UNBOUNDED
        ranges = [self.bounds(operand, depth - 1) for operand in operands[op == "select" :]]
        (a, b), (c, d) = ranges[0], ranges[-1]
        match op:
            case "at_least" | "at_most":
                return (max(a, c), max(b, d)) if op == "at_least" else (min(a, c), min(b, d))
            case "select":
                return min(a, c), max(b, d)
        if not 0 <= min(a, c) <= max(b, d) < 2**15:  # larger operands could overflow int32
            return _UNBOUNDED
        return {"add": (a + c, b + d), "mul": (a * c, b * d), "convert": (0, int(b))}[op]

    def _intern(self, scalar: Scalar, key: Hashable = None) -> int:
        value_id = self._ids.setdefault(key or scalar, len(self.scalars))
        if value_id == len(self.scalars):
            self.scalars.append(scalar)
        return value_id

    def _simplify(
        self, op: str, type: str, operands: tuple[int, ...], values: list[Any]
    ) -> int | None:
        """Return the id of a simpler equivalent of the operation, or None if there is none."""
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
                clamps = {(x, limit): "at_least", (limit, x): "at_most"}
                if clamp_op := clamps.get(self[operands[0]].operands):  # type: ignore[arg-type]
                    return self.write(clamp_op, type, x, limit)
            case "convert", _ if self[operands[0]].type == type:
                return operands[0]
        return None
