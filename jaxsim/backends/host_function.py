"""A JAX function of vectors, evaluated on batches of NumPy arrays."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxsim.compiler.arrays import on_arrays
from jaxsim.compiler.code import REAL, Code, UnsupportedError
from jaxsim.compiler.jax_internals import evaluate_jaxpr
from jaxsim.compiler.scalarise import MAX_ELEMENTS, MAX_SCALARS, Unroller, scalar_inputs

_NUMPY_WIDTH = 8192  # points that NumPy evaluates at once; more would overflow the cache
_NOT_IN_NUMPY = ("erf", "erfc", "round", "mod")  # NumPy lacks these, or rounds them differently


class _SparseCode(Code):
    """Scalar code in float64, in which a product with zero is zero.

    Derivatives are mostly such products, so this leaves only their nonzero entries.
    """

    def __init__(self) -> None:
        super().__init__(np.dtype(np.float64))
        self.zero = self.constant(REAL, 0.0)

    def type_of(self, dtype: Any) -> str:
        return REAL if dtype == np.float32 else super().type_of(dtype)

    def write(self, op: str, type: str, *operands: int, detail: Any = None) -> int:
        if op in _NOT_IN_NUMPY or (op == "div" and type != REAL):
            raise UnsupportedError(f"the operation {op}")
        if self.zero in (operands if op == "mul" else operands[:1] if op in ("div", "neg") else ()):
            return self.zero
        return super().write(op, type, *operands, detail=detail)


class HostFunction:
    """A function from float64 vectors of these ``sizes`` to a sequence of arrays.

    It runs as scalar code in NumPy, so nothing is compiled. A function that has no scalar code,
    or whose ``is_unrolled`` is false, is compiled by XLA for ``width`` points at a time. With
    ``is_unrolled`` true, the usual limits on the sizes of arrays don't apply.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Any]],
        sizes: Sequence[int],
        is_unrolled: bool | None = None,
        width: int = 64,
    ) -> None:
        self._sizes, self._width = sizes, width
        with jax.enable_x64():
            self._jaxpr = jax.make_jaxpr(function)(*(np.zeros(size) for size in sizes))
        self._shapes = [aval.shape for aval in self._jaxpr.out_avals]
        self.nonzero = [np.ones(shape, bool) for shape in self._shapes]  # each result's sparsity
        self.operations: float = math.inf  # the length of the scalar code
        if is_unrolled is not False:
            try:
                self._unroll(MAX_SCALARS if is_unrolled else MAX_ELEMENTS)
            except UnsupportedError:
                return

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        """Evaluate every point. The axes after each argument's first broadcast to the batch's."""
        batch = np.broadcast_shapes(*(x.shape[1:] for x in arguments))
        count = math.prod(batch)
        moved = (np.broadcast_to(np.moveaxis(x, 0, -1), (*batch, len(x))) for x in arguments)
        flat = [np.moveaxis(x, -1, 0).reshape(x.shape[-1], count) for x in moved]
        results = [np.zeros((math.prod(shape), count)) for shape in self._shapes]
        if math.isfinite(self.operations):
            evaluate, width = self._in_numpy, -(-count // -(-count // _NUMPY_WIDTH))
        else:
            evaluate, width = self._in_xla, self._width
        for first in range(0, count, width):
            part = np.s_[:, first : first + width]
            evaluate([x[part] for x in flat], [x[part] for x in results])
        return [x.reshape(*shape, *batch) for x, shape in zip(results, self._shapes, strict=True)]

    def _unroll(self, max_elements: int) -> None:
        code = _SparseCode()
        inputs = [scalar_inputs(code, i, aval) for i, aval in enumerate(self._jaxpr.in_avals)]
        unroller = Unroller(code, max_elements)
        if max_elements > MAX_ELEMENTS:
            unroller.max_products = max_elements
        results = [unroller.scalars(x) for x in unroller.run(self._jaxpr, inputs)]
        self.nonzero = [ids != code.zero for ids in results]
        self._inputs = [ids.tolist() for ids in inputs]
        self._places = [
            (number, place)
            for number, mask in enumerate(self.nonzero)
            for place in np.flatnonzero(mask).tolist()
        ]
        wanted = [int(results[number].flat[place]) for number, place in self._places]
        self._run, self.operations = on_arrays(code, wanted), len(code.needed(wanted))

    def _in_numpy(self, arguments: list[np.ndarray], results: list[np.ndarray]) -> None:
        inputs: dict[int, np.ndarray] = {}
        for ids, rows in zip(self._inputs, arguments, strict=True):
            inputs.update(zip(ids, rows, strict=True))
        for (number, place), value in zip(self._places, self._run(inputs), strict=True):
            results[number][place] = value

    def _in_xla(self, arguments: list[np.ndarray], results: list[np.ndarray]) -> None:
        count = results[0].shape[1]
        padded = np.arange(self._width).clip(max=count - 1)
        with jax.enable_x64():
            found = self._compiled(self._jaxpr.consts, [x.T[padded] for x in arguments])
        for result, value in zip(results, found, strict=True):
            result[:] = np.asarray(value)[:count].reshape(count, len(result)).T

    @cached_property
    def _compiled(self) -> Any:
        """The executable. Unlike a jitted function, it also runs while the caller is traced."""

        def one(constants: list[Any], arguments: list[Any]) -> list[Any]:
            return evaluate_jaxpr(self._jaxpr.jaxpr, constants, *arguments)

        arguments = [np.zeros((self._width, size)) for size in self._sizes]
        return jax.jit(jax.vmap(one, (None, 0))).lower(self._jaxpr.consts, arguments).compile()


def host_call(function: Callable[[Any], Any], types: Any, arguments: Any) -> Any:
    """Call a NumPy function from traced code. Under ``vmap`` it gets the whole batch at once.

    The arrays cross as 32-bit words, because XLA calls from a thread on which x64 may be off.
    """

    def to_words(x: Any) -> Any:
        return jax.lax.bitcast_convert_type(x, np.uint32) if x.dtype.itemsize == 8 else x

    def on_host(words: Any) -> Any:
        def read(x: Any, dtype: np.dtype) -> np.ndarray:
            x = np.asarray(x)
            return np.ascontiguousarray(x).view(dtype)[..., 0] if dtype.itemsize == 8 else x

        def write(x: Any, kind: Any) -> np.ndarray:
            x = np.array(x, kind.dtype, order="C")
            return x[..., None].view(np.uint32) if kind.dtype.itemsize == 8 else x

        with np.errstate(over="ignore"):
            return jax.tree.map(write, function(jax.tree.map(read, words, dtypes)), types)

    dtypes = jax.tree.map(lambda x: np.dtype(x.dtype), arguments)
    word_types = jax.eval_shape(lambda x: jax.tree.map(to_words, x), types)
    words = jax.tree.map(to_words, arguments)
    found = jax.pure_callback(on_host, word_types, words, vmap_method="broadcast_all")
    return jax.tree.map(lambda x, kind: jax.lax.bitcast_convert_type(x, kind.dtype), found, types)
