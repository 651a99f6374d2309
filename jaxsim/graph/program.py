"""The operations that a set of outputs needs, in order, with repeats merged."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxsim.graph.nodes import Input, Node, Op, Refusal, Value

# Operands are places in one list: first the inputs, then the results in order. A constant is an
# operation without operands.
Instruction = tuple[Op | str, tuple[int, ...]]


def ancestors(values: Iterable[Value], seen: dict[int, Node] | None = None) -> list[Node]:
    """Every node that ``values`` depend on and that isn't in ``seen``, which then holds it."""
    seen = {} if seen is None else seen
    pending, found = list(values), []
    while pending:
        node = pending.pop()
        if isinstance(node, Node) and node.serial not in seen:
            seen[node.serial] = node
            found.append(node)
            pending += node.operands
    return sorted(found, key=lambda node: node.serial)


def input_names(values: Iterable[Value]) -> set[str]:
    return {node.name for node in ancestors(values) if isinstance(node, Input)}


def computable(values: Mapping[str, Value]) -> dict[str, Value]:
    """Those of ``values`` that depend on no refusal, even through an input of their own name."""
    nodes = ancestors(values.values())
    refused = {node.serial for node in nodes if isinstance(node, Refusal)}

    def is_refused(value: Value) -> bool:
        return isinstance(value, Node) and value.serial in refused

    size = 0
    while len(refused) > size:
        size = len(refused)
        for node in nodes:
            sources = [values.get(node.name)] if isinstance(node, Input) else node.operands
            if any(map(is_refused, sources)):
                refused.add(node.serial)
    return {name: value for name, value in values.items() if not is_refused(value)}


@dataclass(frozen=True)
class Program:
    """Equal programs do the same sums, so one compilation serves them all."""

    inputs: tuple[str, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[tuple[str, int], ...]

    @staticmethod
    def of(outputs: Mapping[str, Value]) -> "Program":
        nodes = ancestors(outputs.values())
        if errors := [node.error() for node in nodes if isinstance(node, Refusal)]:
            # An error that has a place in a file is the cause of those that have none.
            raise min(errors, key=lambda error: error.source is None)
        inputs = sorted({node.name for node in nodes if isinstance(node, Input)})
        input_places = {name: place for place, name in enumerate(inputs)}
        instructions: dict[Instruction, int] = {}
        places: dict[int, int] = {}

        def add(instruction: Instruction) -> int:
            return instructions.setdefault(instruction, len(inputs) + len(instructions))

        def place(value: Value) -> int:
            if isinstance(value, Node):
                return places[value.serial]
            # Text keeps 1 apart from 1.0, and NaN equal to itself.
            return add((repr(float(value) if isinstance(value, float) else value), ()))

        for node in nodes:
            if isinstance(node, Input):
                places[node.serial] = input_places[node.name]
            elif node.op:
                places[node.serial] = add((node.op, tuple(map(place, node.operands))))
        results = tuple((name, place(value)) for name, value in outputs.items())
        return Program(tuple(inputs), tuple(instructions), results)

    def __hash__(self) -> int:
        return hash((self.inputs, len(self.instructions), self.outputs))

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, jax.Array]:
        results = self._play(self._traced, inputs)
        return {name: jnp.asarray(value, float) for name, value in results.items()}

    def eager(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by NumPy, with nothing to compile. Inputs may be arrays that broadcast."""
        functions = [
            _constant(op) if isinstance(op, str) else op.eager for op, _ in self.instructions
        ]
        with np.errstate(all="ignore"):
            return self._play(functions, inputs)

    def _play(self, functions: list[Callable[..., Any]], inputs: Mapping[str, Any]) -> dict:
        values = [inputs[name] for name in self.inputs]
        for function, (_, operands) in zip(functions, self.instructions, strict=True):
            values.append(function(*[values[place] for place in operands]))
        return {name: values[place] for name, place in self.outputs}

    @cached_property
    def _traced(self) -> list[Callable[..., Any]]:
        wild = self._may_not_be_finite()
        functions = []
        for op, operands in self.instructions:
            if isinstance(op, str):
                functions.append(_constant(op))
            elif op.singular or (not op.linear and not wild.isdisjoint(operands)):
                functions.append(_with_finite_slopes(op.traced))
            else:
                functions.append(op.traced)
        return functions

    def _may_not_be_finite(self) -> set[int]:
        """An output named as an input is that input's next value, so this is a fixed point."""
        results = dict(self.outputs)
        wild: set[int] = set()
        while True:
            size = len(wild)
            for place, (op, operands) in enumerate(self.instructions, start=len(self.inputs)):
                if isinstance(op, str):
                    is_wild = op in ("inf", "-inf", "nan")
                else:
                    is_wild = op.singular or (not op.settles and not wild.isdisjoint(operands))
                if is_wild:
                    wild.add(place)
            wild |= {place for place, name in enumerate(self.inputs) if results.get(name) in wild}
            if len(wild) == size:
                return wild


def _constant(text: str) -> Callable[[], Any]:
    value = int(text) if text.isdigit() else float(text)
    return lambda: value


@cache
def _with_finite_slopes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Takes a slope that isn't finite as zero: 0·inf would spread NaN from a branch not taken."""

    def push_forward(operands: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        result = guarded(*operands)
        change = jnp.zeros_like(result)
        for place, tangent in enumerate(tangents):
            if not isinstance(tangent, SymbolicZero):
                slope = jax.jacfwd(function, place)(*operands)
                change += jnp.where(jnp.isfinite(slope), slope, 0.0) * tangent
        return result, change

    guarded = jax.custom_jvp(lambda *operands: function(*operands))
    guarded.defjvp(push_forward, symbolic_zeros=True)
    return guarded
