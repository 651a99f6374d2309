"""Conversion of a controller's jaxpr to scalar code in which matrix products stay whole.

Three operations are added to the compiler's. An ``array`` holds its operands, or the constants in
its detail. A ``product`` multiplies two arrays, and an ``element`` reads one of its results.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.compiler.code import MASK, REAL, Code, UnsupportedError
from jaxsim.compiler.elementwise import convert
from jaxsim.compiler.jaxprs import walk
from jaxsim.compiler.scalarise import MAX_SCALARS, ConstantArray, Unroller

_MAX_UNROLLED_PRODUCTS = 9  # multiplications; so few read better written out


class NetworkCode(Code):
    """Code in double precision, even where a network's weights are single.

    ``random`` is the id that stands for every random key, and every number drawn from one.
    """

    def __init__(self) -> None:
        super().__init__(np.dtype(np.float64))
        self.random = self.input(REAL, "random")

    def type_of(self, dtype: Any) -> str:
        return REAL if jnp.issubdtype(dtype, jnp.floating) else super().type_of(dtype)


def write_network(code: NetworkCode, jaxpr: Any, arguments: Sequence[Any]) -> list[np.ndarray]:
    """Write ``jaxpr`` into ``code``. The arguments and the results are arrays of value ids."""
    unroller = _NetworkUnroller(code, MAX_SCALARS)
    return [unroller.scalars(result) for result in unroller.run(jaxpr, arguments)]


def is_key(array: Any) -> bool:
    """Return whether an array, or its abstract value, holds JAX's random keys."""
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


class _NetworkUnroller(Unroller):
    code: NetworkCode

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        def constant(value: Any, aval: Any) -> Any:
            if is_key(aval):
                return np.full(aval.shape, self.code.random)
            if aval.dtype == np.uint64:  # JAX's draws use these, which must not hide the cause
                return ConstantArray(np.asarray(value, aval.dtype), "uint64")
            return ConstantArray(np.asarray(value, aval.dtype), self.code.type_of(aval.dtype))

        return walk(jaxpr, arguments, constant, self._apply)

    def _apply(self, eqn: Any, operands: list[Any]) -> list[Any]:
        name, params = eqn.primitive.name, eqn.params
        # Layers split keys that they never draw from, so only a random result is refused.
        if name not in ("cond", "scan") and (
            any(is_key(result.aval) for result in eqn.outvars)
            or any(
                np.any(x == self.code.random) for x in operands if not isinstance(x, ConstantArray)
            )
        ):
            return [np.full(result.aval.shape, self.code.random) for result in eqn.outvars]
        if any(getattr(x, "type", None) == "uint64" for x in operands):
            raise UnsupportedError("a value of the type uint64")
        if name == "transpose" and isinstance(source := operands[0], ConstantArray):
            return [ConstantArray(source.values.transpose(params["permutation"]), source.type)]
        if name in ("argmax", "argmin"):
            rows = np.moveaxis(self.scalars(operands[0]), params["axes"][0], -1)
            type = self.code.type_of(params["index_dtype"])
            return [np.apply_along_axis(self._best_index, -1, rows, name == "argmax", type)]
        if name in ("scatter", "dynamic_update_slice") and (moved := self._update(eqn, operands)):
            return moved
        return super()._apply(eqn, operands)

    def _best_index(self, row: np.ndarray, is_max: bool, type: str) -> int:
        """Return the id of the first extreme element's index. As in JAX, a NaN wins."""
        write, (best, *others) = self.code.write, row.tolist()
        index = self.code.constant(type, 0)
        for position, x in enumerate(others, start=1):
            loses = write("le", MASK, x, best) if is_max else write("le", MASK, best, x)
            stays = write("or", MASK, loses, write("ne", MASK, best, best))
            best = write("select", self.code[x].type, stays, best, x)
            index = write("select", type, stays, index, self.code.constant(type, position))
        return index

    def _update(self, eqn: Any, operands: list[Any]) -> list[np.ndarray] | None:
        """Set elements at constant indices, by having JAX move the ids themselves."""
        data = (0, 2) if eqn.primitive.name == "scatter" else (0, 1)
        arrays = list(map(self.scalars, operands))
        for i in set(range(len(arrays))).difference(data):
            if (indices := self._constants(arrays[i])) is None:
                return None
            arrays[i] = indices.astype(eqn.invars[i].aval.dtype)
        return [np.asarray(eqn.primitive.bind(*arrays, **eqn.params))]

    def _constants(self, ids: np.ndarray) -> np.ndarray | None:
        values = [self.code.value(value_id) for value_id in ids.ravel().tolist()]
        return None if None in values else np.reshape(values, ids.shape)

    def _dot(self, type: str, dimensions: Any, operands: list[Any]) -> np.ndarray:
        sides, shapes = [], []  # each side has the axes (batch, free, contracted)
        for operand, contracted, batched in zip(operands, *dimensions, strict=True):
            array = np.asarray(getattr(operand, "values", operand))
            free = [axis for axis in range(array.ndim) if axis not in (*contracted, *batched)]
            shape = [[array.shape[axis] for axis in axes] for axes in (batched, free, contracted)]
            sides.append(
                array.transpose(*batched, *free, *contracted).reshape([*map(math.prod, shape)])
            )
            shapes.append(shape)
        (batches, rows, inner), columns = sides[0].shape, sides[1].shape[1]
        if type != REAL or batches * rows * inner * columns <= _MAX_UNROLLED_PRODUCTS:
            return super()._dot(type, dimensions, operands)
        ids = []
        for pair in zip(*sides, strict=True):
            arrays = map(self._array, pair, (isinstance(x, ConstantArray) for x in operands))
            product = self.code.write("product", REAL, *arrays, detail=(rows, columns, inner))
            ids += [
                self.code.write("element", REAL, product, detail=i) for i in range(rows * columns)
            ]
        return np.reshape(ids, [*shapes[0][0], *shapes[0][1], *shapes[1][1]]).astype(int)

    def _array(self, matrix: np.ndarray, holds_values: bool) -> int:
        values = matrix if holds_values else self._constants(matrix)
        if values is not None:
            return self.code.write(
                "array", REAL, detail=tuple(values.astype(float).ravel().tolist())
            )
        reals = (convert(self.code, x, REAL) for x in matrix.ravel().tolist())
        return self.code.write("array", REAL, *reals)
