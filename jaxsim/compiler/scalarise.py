"""Conversion of a jaxpr to scalar code, by unrolling its small arrays, loops and branches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from jaxsim.compiler.code import MASK, Code, UnsupportedError
from jaxsim.compiler.elementwise import clamp, convert, elementwise
from jaxsim.compiler.jaxprs import walk

MAX_ELEMENTS = 1024  # in an array other than a constant table; XLA handles larger ones better
MAX_SCALARS = 2_000_000
_MAX_PRODUCTS = 256  # multiplications in a matrix product; XLA handles larger ones far better
_MAX_CHOICES = 128  # elements in a non-constant array that is indexed at run time
_MAX_ITERATIONS = 32  # of an inner loop

_REDUCTIONS = {
    "reduce_sum": "add",
    "reduce_prod": "mul",
    "reduce_max": "max",
    "reduce_min": "min",
    "reduce_and": "and",
    "reduce_or": "or",
}


@dataclass(frozen=True)
class ConstantArray:
    """A constant array. It is split into scalars only if it is used other than as a table."""

    values: np.ndarray
    type: str


def scalarise(
    code: Code, jaxpr: Any, arguments: Sequence[np.ndarray], is_large: bool = False
) -> list[np.ndarray]:
    """Write ``jaxpr`` into ``code``. The arguments and the results are arrays of value ids.

    With ``is_large``, the jaxpr is too long to leave to XLA, so ``MAX_ELEMENTS`` does not apply.
    """
    unroller = Unroller(code, MAX_SCALARS if is_large else MAX_ELEMENTS)
    for argument in arguments:
        _check_size(argument.shape, unroller.max_elements)
    return [unroller.scalars(result) for result in unroller.run(jaxpr, arguments)]


def scalar_inputs(code: Code, name: Any, aval: Any) -> np.ndarray:
    """Create an input named ``(name, element)`` for each element of an array; return their ids."""
    _check_size(aval.shape, MAX_SCALARS)
    type = code.type_of(aval.dtype)
    ids = [code.input(type, (name, element)) for element in range(math.prod(aval.shape))]
    return np.array(ids, int).reshape(aval.shape)


def _check_size(shape: tuple[int, ...], max_elements: int) -> None:
    if math.prod(shape) > max_elements:
        raise UnsupportedError(
            f"an array of the shape {shape}, with more than {max_elements} elements"
        )


def _map_ids(function: Callable[..., int], *arrays: Any) -> np.ndarray:
    """Apply ``function`` elementwise to arrays of value ids, with broadcasting."""
    if not any(array.shape for array in arrays):
        return np.array(function(*map(int, arrays)))
    broadcast = np.broadcast_arrays(*arrays)
    ids = map(function, *(array.ravel().tolist() for array in broadcast))
    return np.fromiter(ids, int, broadcast[0].size).reshape(broadcast[0].shape)


class Unroller:
    def __init__(self, code: Code, max_elements: int) -> None:
        self.code, self.max_elements, self.max_products = code, max_elements, _MAX_PRODUCTS

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        def constant(value: Any, aval: Any) -> ConstantArray:
            return ConstantArray(np.asarray(value, aval.dtype), self.code.type_of(aval.dtype))

        return walk(jaxpr, arguments, constant, self._apply)

    def scalars(self, value: Any) -> np.ndarray:
        if not isinstance(value, ConstantArray):
            return np.asarray(value)
        _check_size(value.values.shape, self.max_elements)
        ids = [self.code.constant(value.type, x) for x in value.values.ravel()]
        return np.array(ids, int).reshape(value.values.shape)

    def _apply(self, eqn: Any, operands: list[Any]) -> list[Any]:
        name, params = eqn.primitive.name, eqn.params
        if len(self.code.scalars) > MAX_SCALARS:
            raise UnsupportedError(f"more than {MAX_SCALARS:,} operations in a step")
        if name == "cond":
            return self._cond(params["branches"], operands)
        if name == "scan":
            return self._scan(eqn, operands)
        if eqn.effects or not eqn.outvars:
            raise UnsupportedError(f"the primitive {name}")
        shape, type = eqn.outvars[0].aval.shape, self.code.type_of(eqn.outvars[0].aval.dtype)
        if name in ("gather", "dynamic_slice"):
            starts = _gather_starts if name == "gather" else _slice_starts
            return [self._look_up(eqn, operands[0], starts(eqn, *map(self.scalars, operands[1:])))]
        if name == "convert_element_type" and isinstance(operands[0], ConstantArray):
            return [ConstantArray(operands[0].values.astype(params["new_dtype"]), type)]
        if name == "dot_general":
            return [self._dot(type, params["dimension_numbers"], operands)]
        _check_size(shape, self.max_elements)
        arrays = list(map(self.scalars, operands))
        if name == "interval":
            self.code.intervals[int(arrays[0])] = int(arrays[1]), params["keys"]
            return [arrays[0]]
        if name in ("empty", "empty2"):
            return [ConstantArray(np.zeros(shape), type)]
        if name == "iota":
            return [ConstantArray(np.indices(shape)[params["dimension"]], type)]
        if name in _REARRANGEMENTS:
            result = _REARRANGEMENTS[name](shape, params, *arrays)
            return list(result) if eqn.primitive.multiple_results else [result]
        if name in _REDUCTIONS:
            rows = np.moveaxis(arrays[0], params["axes"], range(len(params["axes"])))
            return [self._reduce(_REDUCTIONS[name], type, rows.reshape(-1, *shape))]
        if len(eqn.outvars) == 1 and (rule := elementwise(self.code, name, type, params)):
            return [_map_ids(rule, *arrays)]
        raise UnsupportedError(f"the primitive {name}")

    def _rule(self, name: str, type: str) -> Callable[..., int]:
        rule = elementwise(self.code, name, type, {})
        assert rule
        return rule

    def _reduce(self, name: str, type: str, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            raise UnsupportedError("a reduction of an empty array")
        return reduce(lambda x, y: _map_ids(self._rule(name, type), x, y), map(np.asarray, rows))

    def _dot(self, type: str, dimensions: Any, operands: list[Any]) -> np.ndarray:
        (contracted, batched), sides = dimensions, []
        shapes = [getattr(operand, "values", operand).shape for operand in operands]
        shared_size = math.prod(shapes[0][axis] for axis in (*contracted[0], *batched[0]))
        if math.prod(shapes[0]) * math.prod(shapes[1]) > self.max_products * shared_size:
            raise UnsupportedError(f"a matrix product of the shapes {shapes[0]} and {shapes[1]}")
        for operand, leading in zip(operands, zip(contracted, batched, strict=True), strict=True):
            axes = [*leading[0], *leading[1]]
            sides.append(np.moveaxis(self.scalars(operand), axes, range(len(axes))))
        (left, right), count = sides, len(contracted[0]) + len(batched[0])
        right = np.expand_dims(right, tuple(range(count, left.ndim)))
        left = np.expand_dims(left, tuple(range(left.ndim, right.ndim)))
        left, right = (
            _map_ids(lambda x: convert(self.code, x, type), side) for side in (left, right)
        )
        products = _map_ids(self._rule("mul", type), left, right)
        return self._reduce(
            "add", type, products.reshape(-1, *products.shape[len(contracted[0]) :])
        )

    def _cond(self, branches: Any, operands: list[Any]) -> list[np.ndarray]:
        def choose(selector: int, *cases: int) -> int:
            return self._rule("select_n", self.code[cases[0]].type)(selector, *cases)

        results = zip(*(self.run(branch, operands[1:]) for branch in branches), strict=True)
        return [_map_ids(choose, *map(self.scalars, (operands[0], *cases))) for cases in results]

    def _scan(self, eqn: Any, operands: list[Any]) -> list[Any]:
        body, length = eqn.params["jaxpr"], eqn.params["length"]
        if not 0 < length <= _MAX_ITERATIONS:
            raise UnsupportedError(f"an inner loop of {length} iterations")
        # A scan's operands are its constants, its carry and the arrays that it slices. Its results
        # are the carry and the stacked outputs. Sliced and stacked arrays have one extra axis.
        unsliced = sum(
            v.aval.ndim == a.ndim for v, a in zip(eqn.invars, body.in_avals, strict=True)
        )
        carry_count = sum(
            v.aval.ndim == a.ndim for v, a in zip(eqn.outvars, body.out_avals, strict=True)
        )
        carry_start = unsliced - carry_count
        constants, carry = operands[:carry_start], operands[carry_start:unsliced]
        rows, outputs = list(map(self.scalars, operands[unsliced:])), {}
        for i in range(length)[:: -1 if eqn.params["reverse"] else 1]:
            results = self.run(body, [*constants, *carry, *(row[i] for row in rows)])
            carry = results[:carry_count]
            outputs[i] = list(map(self.scalars, results[carry_count:]))
        return [*carry, *map(np.stack, zip(*(outputs[i] for i in range(length)), strict=True))]

    def _look_up(self, eqn: Any, source: Any, starts: "_Starts") -> np.ndarray:
        """Unroll a gather or a dynamic slice.

        Each element of the result is read from ``source`` at a clamped start plus a fixed offset.
        """
        code, shape = self.code, eqn.invars[0].aval.shape
        mode = getattr(eqn.params.get("mode"), "name", "CLIP")
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        type = code.type_of(eqn.outvars[0].aval.dtype)

        def element(position: tuple[int, ...]) -> int:
            index, is_inside = code.constant("i32", 0), code.constant(MASK, True)
            start_ids, offsets = starts(position)
            for axis, start in start_ids.items():
                requested = clamped = convert(code, start, "i32")
                # The pick operation clamps its own index, which is enough for a flat table.
                is_flat_table = shape == (math.prod(shape),) and eqn.params["slice_sizes"] == (1,)
                if mode == "FILL_OR_DROP" or not is_flat_table:
                    last = shape[axis] - eqn.params["slice_sizes"][axis]
                    clamped = clamp(
                        code, requested, code.constant("i32", 0), code.constant("i32", last)
                    )
                    is_inside = code.write(
                        "and", MASK, is_inside, code.write("eq", MASK, requested, clamped)
                    )
                step = code.write("mul", "i32", clamped, code.constant("i32", strides[axis]))
                index = code.write("add", "i32", index, step)
            picked = self._pick(type, source, int(np.dot(offsets, strides)), index)
            if mode != "FILL_OR_DROP":
                return picked
            return code.write(
                "select", type, is_inside, picked, code.constant(type, eqn.params["fill_value"])
            )

        result_shape = eqn.outvars[0].aval.shape
        _check_size(result_shape, self.max_elements)
        ids = [element(position) for position in np.ndindex(result_shape)]
        return np.array(ids, int).reshape(result_shape)

    def _pick(self, type: str, source: Any, offset: int, index: int) -> int:
        """Return the id of the element at ``offset + index`` in the flattened ``source``."""
        code, constant_index = self.code, self.code.value(index)
        if isinstance(source, ConstantArray):
            table = source.values.ravel()[offset:]
            if constant_index is not None:
                return code.constant(type, table[min(max(constant_index, 0), len(table) - 1)])
            if type in ("real", "i32"):
                return code.write("pick", type, index, detail=tuple(table.tolist()))
        choices = self.scalars(source).ravel()[offset:].tolist()
        if constant_index is not None:
            return choices[min(max(constant_index, 0), len(choices) - 1)]
        if len(choices) > _MAX_CHOICES:
            raise UnsupportedError(f"a look-up among {len(choices)} values that aren't constants")
        return self._rule("select_n", type)(index, *choices)


# Takes a position in a look-up's result. Returns the id of the start index on each axis that has
# one, and the fixed offset on every axis.
_Starts = Callable[[tuple[int, ...]], tuple[dict[int, int], Sequence[int]]]


def _slice_starts(_: Any, *starts: np.ndarray) -> _Starts:
    return lambda position: (dict(enumerate(map(int, starts))), position)


def _gather_starts(eqn: Any, indices: np.ndarray) -> _Starts:
    dims, rank = eqn.params["dimension_numbers"], len(eqn.invars[0].aval.shape)
    if dims.operand_batching_dims:
        raise UnsupportedError("a batched gather")
    sliced = [axis for axis in range(rank) if axis not in dims.collapsed_slice_dims]

    def starts(position: tuple[int, ...]) -> tuple[dict[int, int], Sequence[int]]:
        batch_position = tuple(i for axis, i in enumerate(position) if axis not in dims.offset_dims)
        offsets = dict(zip(sliced, (position[axis] for axis in dims.offset_dims), strict=True))
        start_ids = dict(zip(dims.start_index_map, indices[batch_position].tolist(), strict=True))
        return start_ids, [offsets.get(axis, 0) for axis in range(rank)]

    return starts


def _broadcast(shape: tuple[int, ...], params: dict[str, Any], x: np.ndarray) -> np.ndarray:
    new = [axis for axis in range(len(shape)) if axis not in params["broadcast_dimensions"]]
    return np.broadcast_to(np.expand_dims(x, new), shape)


def _pad(shape: tuple[int, ...], params: dict[str, Any], x: np.ndarray, fill: np.ndarray) -> Any:
    padded = np.full(shape, fill)
    for position in np.ndindex(x.shape):
        target = tuple(
            low + i * (gap + 1)
            for i, (low, _, gap) in zip(position, params["padding_config"], strict=True)
        )
        if all(0 <= i < size for i, size in zip(target, shape, strict=True)):
            padded[target] = x[position]
    return padded


def _slice(_: tuple[int, ...], params: dict[str, Any], x: np.ndarray) -> np.ndarray:
    strides = params["strides"] or [1] * x.ndim
    return x[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


_REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda _, p, *xs: np.concatenate(xs, p["dimension"]),
    "pad": _pad,
    "reshape": lambda shape, p, x: x.transpose(p["dimensions"] or range(x.ndim)).reshape(shape),
    "rev": lambda _, p, x: np.flip(x, p["dimensions"]),
    "slice": _slice,
    "split": lambda _, p, x: np.split(x, np.cumsum(p["sizes"])[:-1], p["axis"]),
    "squeeze": lambda shape, _, x: x.reshape(shape),
    "stack": lambda _, p, *xs: np.stack(xs, p["axis"]),
    "transpose": lambda _, p, x: x.transpose(p["permutation"]),
    "unstack": lambda _, p, x: np.moveaxis(x, p["axis"], 0),
}
