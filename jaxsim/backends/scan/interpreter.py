"""Runs scalar code from a table, in one small loop, so XLA compiles the same at any length.

XLA takes minutes and gigabytes over a step of thousands of components that is written out in full.
Each turn of the loop does one kind of operation, on as many values as are ready for it.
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
from jaxsim.compiler.scalarise import inputs, scalarise

_WIDTH = 16  # operations in a turn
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
    """Registers hold words: the arguments, the constants, and then each result in turn."""

    code: Code
    constants: np.ndarray
    tables: np.ndarray  # all of them, end to end
    kinds: list[_Kind]
    turns: dict[str, np.ndarray]
    size: int
    results: list[tuple[np.ndarray, Any]]  # their registers, and their types

    @staticmethod
    def of(function: Callable[..., Sequence[jax.Array]], types: Sequence[Any]) -> "Interpreter":
        """Raises ``UnsupportedError`` if the function has no form as scalar code."""
        code = Code(jnp.result_type(float))
        jaxpr = jax.make_jaxpr(function)(*types)
        arguments = [inputs(code, place, kind) for place, kind in enumerate(types)]
        results = scalarise(code, jaxpr, arguments, is_large=True)
        needed = code.needed(number for result in results for number in result.ravel().tolist())
        constants = [number for number in needed if code[number].op == "constant"]
        order = [*(number for argument in arguments for number in argument.ravel()), *constants]
        schedule = _schedule(code, needed)
        firsts = np.cumsum([len(order), *(len(numbers) for _, numbers in schedule)])
        order += [number for _, numbers in schedule for number in numbers]
        registers = np.zeros(len(code.scalars), np.int32)
        registers[order] = np.arange(len(order))

        kinds = list(dict.fromkeys(kind for kind, _ in schedule))
        operands = np.zeros((len(schedule), 3, _WIDTH), np.int32)
        bounds = np.zeros((len(schedule), 2, _WIDTH), np.int32)
        tables = [np.zeros(1, _word(code))]
        end = 1
        for turn, (_, numbers) in enumerate(schedule):
            for slot, number in enumerate(numbers):
                op, type, sources, table = code[number]
                operands[turn, : len(sources), slot] = registers[list(sources)]
                if op == "pick":
                    tables.append(_to_words(code, np.array(table, code.dtypes[type])))
                    bounds[turn, :, slot], end = (end, len(table) - 1), end + len(table)
        values = (np.array([code[n].detail], code.dtypes[code[n].type]) for n in constants)
        return Interpreter(
            code=code,
            constants=np.concatenate([tables[0][:0], *(_to_words(code, x) for x in values)]),
            tables=np.concatenate(tables),
            kinds=kinds,
            turns={
                "kind": np.array([kinds.index(kind) for kind, _ in schedule], np.int32),
                "operands": operands,
                "bounds": bounds,
                "first": firsts[:-1].astype(np.int32),
            },
            size=len(order) + _WIDTH,
            results=[
                (registers[r], t.dtype) for r, t in zip(results, jaxpr.out_avals, strict=True)
            ],
        )

    def __call__(self, *arguments: jax.Array, may_branch: bool) -> list[jax.Array]:
        """Arguments and results have one more axis, in front, for the batch.

        A GPU would ask the host which branch to take, so there each turn computes every kind.
        """
        lanes = len(arguments[0])
        known = [
            _to_words(self.code, x.reshape(lanes, math.prod(x.shape[1:])).T) for x in arguments
        ]
        known.append(jnp.broadcast_to(self.constants[:, None], (len(self.constants), lanes)))
        registers = jnp.concatenate(known)
        registers = jnp.pad(registers, ((0, self.size - len(registers)), (0, 0)))
        branches = [partial(self._compute, kind) for kind in self.kinds]

        def turn(registers: jax.Array, now: Any) -> tuple[jax.Array, None]:
            operands = registers.at[now["operands"]].get(mode="promise_in_bounds")
            if may_branch:
                words = lax.switch(now["kind"], branches, operands, now["bounds"])
            else:
                words = lax.select_n(now["kind"], *(f(operands, now["bounds"]) for f in branches))
            # A short turn spills over into registers that later turns are yet to write.
            return lax.dynamic_update_slice_in_dim(registers, words, now["first"], 0), None

        if branches:
            registers, _ = lax.scan(turn, registers, self.turns)
        return [
            jnp.moveaxis(_from_words(registers[places], dtype), -1, 0)
            for places, dtype in self.results
        ]

    def _compute(self, kind: _Kind, words: jax.Array, bounds: jax.Array) -> jax.Array:
        op, type, types = kind
        operands = [_from_words(words[i], self.code.dtypes[t]) for i, t in enumerate(types)]
        if op == "pick":
            start, last = bounds[:, :, None]
            return jnp.asarray(self.tables)[start + jnp.clip(operands[0], 0, last)]
        return _to_words(self.code, _OPERATIONS[op](*operands).astype(self.code.dtypes[type]))


def _schedule(code: Code, needed: list[int]) -> list[tuple[_Kind, list[int]]]:
    """Each turn takes the kind that has the longest chain of work waiting behind it."""
    readers, waiting = defaultdict(list), {}
    for number in needed:
        sources = {source for source in code[number].operands if code[source].operands}
        waiting[number] = len(sources)
        for source in sources:
            readers[source].append(number)
    height: dict[int, int] = {}
    for number in reversed(needed):
        height[number] = 1 + max((height[reader] for reader in readers[number]), default=0)

    ready: dict[_Kind, list[tuple[int, int]]] = defaultdict(list)

    def release(number: int) -> None:
        op, type, operands, _ = code[number]
        kind = (op, type, tuple(code[operand].type for operand in operands))
        heappush(ready[kind], (-height[number], number))

    for number in needed:
        if code[number].operands and not waiting[number]:
            release(number)
    schedule = []
    while ready:
        kind = min(ready, key=lambda kind: (len(ready[kind]) < _WIDTH, ready[kind][0]))
        numbers = [heappop(ready[kind])[1] for _ in range(min(len(ready[kind]), _WIDTH))]
        schedule.append((kind, numbers))
        if not ready[kind]:
            del ready[kind]
        for reader in (reader for number in numbers for reader in readers[number]):
            waiting[reader] -= 1
            if not waiting[reader]:
                release(reader)
    return schedule


def _word(code: Code) -> np.dtype:
    return np.dtype(f"int{8 * code.real.itemsize}")


def _to_words(code: Code, x: Any) -> Any:
    return x.view(_word(code)) if x.dtype == code.real else x.astype(_word(code))


def _from_words(words: jax.Array, dtype: Any) -> jax.Array:
    return words.view(dtype) if jnp.issubdtype(dtype, jnp.floating) else words.astype(dtype)
