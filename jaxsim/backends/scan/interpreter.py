"""A table-driven interpreter for scalar code. XLA compiles it as fast for any length of code.

XLA takes minutes and gigabytes to compile a step of thousands of components directly. The
interpreter is one small loop instead. Each iteration executes one instruction, which applies one
kind of operation to as many values as are ready for it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.compiler.arrays import OPERATORS
from jaxsim.compiler.code import Code
from jaxsim.compiler.elementwise import LIBRARY
from jaxsim.compiler.scalarise import scalar_inputs, scalarise

_WIDTH = 16  # operations in one instruction
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(lax, primitive) for primitive, name in LIBRARY.items()},
    **OPERATORS,
    "div": lax.div,
    "mod": lax.rem,
    "select": lax.select,
    "at_least": lambda x, low: lax.select(x < low, low, x),
    "at_most": lambda x, high: lax.select(x > high, high, x),
    "rint": jnp.rint,
    "round": lax.round,
    "convert": lambda x: x,
}

_Kind = tuple[str, str, tuple[str, ...]]  # an operation, its type, and its operands' types


@dataclass(frozen=True)
class Interpreter:
    """Scalar code as a table of instructions over an array of registers.

    Each register is an integer word that can hold a value of any type. The arguments come first,
    then the constants, and then the results of each instruction in order.
    """

    code: Code
    constants: np.ndarray
    tables: np.ndarray  # all look-up tables, concatenated
    kinds: list[_Kind]
    instructions: dict[str, np.ndarray]
    size: int  # the number of registers
    results: list[tuple[np.ndarray, Any]]  # each result's registers and dtype

    @staticmethod
    def of(function: Callable[..., Sequence[jax.Array]], types: Sequence[Any]) -> "Interpreter":
        """Trace and schedule ``function``. Raise ``UnsupportedError`` if it has no scalar form."""
        code = Code(jnp.result_type(float))
        jaxpr = jax.make_jaxpr(function)(*types)
        arguments = [scalar_inputs(code, index, aval) for index, aval in enumerate(types)]
        results = scalarise(code, jaxpr, arguments, is_large=True)
        needed = code.needed(value_id for result in results for value_id in result.ravel().tolist())
        constants = [value_id for value_id in needed if code[value_id].op == "constant"]
        order = [*(value_id for argument in arguments for value_id in argument.ravel()), *constants]
        schedule = _schedule(code, needed)
        destinations = np.cumsum([len(order), *(len(ids) for _, ids in schedule)])
        order += [value_id for _, ids in schedule for value_id in ids]
        registers = np.zeros(len(code.scalars), np.int32)
        registers[order] = np.arange(len(order))

        kinds = list(dict.fromkeys(kind for kind, _ in schedule))
        operands = np.zeros((len(schedule), 3, _WIDTH), np.int32)
        bounds = np.zeros((len(schedule), 2, _WIDTH), np.int32)
        tables = [np.zeros(1, _word(code))]
        end = 1
        for row, (_, ids) in enumerate(schedule):
            for slot, value_id in enumerate(ids):
                op, type, sources, table = code[value_id]
                operands[row, : len(sources), slot] = registers[list(sources)]
                if op == "pick":
                    tables.append(_to_words(code, np.array(table, code.dtypes[type])))
                    bounds[row, :, slot], end = (end, len(table) - 1), end + len(table)
        values = (np.array([code[n].detail], code.dtypes[code[n].type]) for n in constants)
        return Interpreter(
            code=code,
            constants=np.concatenate([tables[0][:0], *(_to_words(code, x) for x in values)]),
            tables=np.concatenate(tables),
            kinds=kinds,
            instructions={
                "kind": np.array([kinds.index(kind) for kind, _ in schedule], np.int32),
                "operands": operands,
                "bounds": bounds,
                "destination": destinations[:-1].astype(np.int32),
            },
            size=len(order) + _WIDTH,
            results=[
                (registers[r], t.dtype) for r, t in zip(results, jaxpr.out_avals, strict=True)
            ],
        )

    def __call__(self, *arguments: jax.Array, may_branch: bool) -> list[jax.Array]:
        """Run the code on a batch, which is the first axis of every argument and result.

        Without ``may_branch``, each instruction computes every kind of operation and selects one.
        That suits a GPU, which would otherwise wait for the host to choose each branch.
        """
        batch_size = len(arguments[0])
        initial = [
            _to_words(self.code, x.reshape(batch_size, math.prod(x.shape[1:])).T) for x in arguments
        ]
        initial.append(jnp.broadcast_to(self.constants[:, None], (len(self.constants), batch_size)))
        registers = jnp.concatenate(initial)
        registers = jnp.pad(registers, ((0, self.size - len(registers)), (0, 0)))
        branches = [partial(self._compute, kind) for kind in self.kinds]

        def execute(registers: jax.Array, instruction: Any) -> tuple[jax.Array, None]:
            operands = registers.at[instruction["operands"]].get(mode="promise_in_bounds")
            kind, bounds = instruction["kind"], instruction["bounds"]
            if may_branch:
                words = lax.switch(kind, branches, operands, bounds)
            else:
                words = lax.select_n(kind, *(f(operands, bounds) for f in branches))
            # A partly filled instruction overwrites only registers that later ones will write.
            destination = instruction["destination"]
            return lax.dynamic_update_slice_in_dim(registers, words, destination, 0), None

        if branches:
            registers, _ = lax.scan(execute, registers, self.instructions)
        return [
            jnp.moveaxis(_from_words(registers[indices], dtype), -1, 0)
            for indices, dtype in self.results
        ]

    def _compute(self, kind: _Kind, words: jax.Array, bounds: jax.Array) -> jax.Array:
        op, type, types = kind
        operands = [_from_words(words[i], self.code.dtypes[t]) for i, t in enumerate(types)]
        if op == "pick":
            start, last = bounds[:, :, None]
            return jnp.asarray(self.tables)[start + jnp.clip(operands[0], 0, last)]
        return _to_words(self.code, _OPERATIONS[op](*operands).astype(self.code.dtypes[type]))


def _schedule(code: Code, needed: list[int]) -> list[tuple[_Kind, list[int]]]:
    """Group the operations into instructions by list scheduling.

    A kind that can fill an instruction goes first, and then the kind with the longest chain of
    dependent operations.
    """
    users, unmet = defaultdict(list), {}
    for value_id in needed:
        sources = {source for source in code[value_id].operands if code[source].operands}
        unmet[value_id] = len(sources)
        for source in sources:
            users[source].append(value_id)
    height: dict[int, int] = {}
    for value_id in reversed(needed):
        height[value_id] = 1 + max((height[user] for user in users[value_id]), default=0)

    ready: dict[_Kind, list[tuple[int, int]]] = defaultdict(list)

    def mark_ready(value_id: int) -> None:
        op, type, operands, _ = code[value_id]
        kind = (op, type, tuple(code[operand].type for operand in operands))
        heappush(ready[kind], (-height[value_id], value_id))

    for value_id in needed:
        if code[value_id].operands and not unmet[value_id]:
            mark_ready(value_id)
    schedule = []
    while ready:
        kind = min(ready, key=lambda kind: (len(ready[kind]) < _WIDTH, ready[kind][0]))
        ids = [heappop(ready[kind])[1] for _ in range(min(len(ready[kind]), _WIDTH))]
        schedule.append((kind, ids))
        if not ready[kind]:
            del ready[kind]
        for user in (user for value_id in ids for user in users[value_id]):
            unmet[user] -= 1
            if not unmet[user]:
                mark_ready(user)
    return schedule


def _word(code: Code) -> np.dtype:
    return np.dtype(f"int{8 * code.real.itemsize}")


def _to_words(code: Code, x: Any) -> Any:
    return x.view(_word(code)) if x.dtype == code.real else x.astype(_word(code))


def _from_words(words: jax.Array, dtype: Any) -> jax.Array:
    return words.view(dtype) if jnp.issubdtype(dtype, jnp.floating) else words.astype(dtype)
