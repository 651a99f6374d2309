"""The operations that a set of outputs needs, in order, with repeats merged."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxsim.graph.nodes import Input, Node, Op, Refusal, Value
from jaxsim.parsers.errors import ModelError

_MOST_NAMED = 10
_LARGE = 6000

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
    readers = defaultdict(list)
    for node in nodes:
        for source in [values.get(node.name)] if isinstance(node, Input) else node.operands:
            if isinstance(source, Node):
                readers[source.serial].append(node.serial)
    refused = _reached([node.serial for node in nodes if isinstance(node, Refusal)], readers)
    return {
        name: value
        for name, value in values.items()
        if not (isinstance(value, Node) and value.serial in refused)
    }


def _reached(pending: list[int], successors: Mapping[int, list[int]]) -> set[int]:
    found: set[int] = set()
    while pending:
        if (place := pending.pop()) not in found:
            found.add(place)
            pending += successors.get(place, ())
    return found


@dataclass(frozen=True)
class Program:
    """Equal programs do the same sums, so one compilation serves them all."""

    inputs: tuple[str, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[tuple[str, int], ...]
    guards_all: bool = False  # takes any value to be one that may not be finite

    @staticmethod
    def of(outputs: Mapping[str, Value]) -> "Program":
        nodes = ancestors(outputs.values())
        if refusals := [node for node in nodes if isinstance(node, Refusal)]:
            raise _explain(refusals)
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

    @property
    def is_large(self) -> bool:
        """From about 400 components, XLA would take over ten seconds and a gigabyte to compile."""
        return len(self.instructions) > _LARGE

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
            elif op.singular or (
                not op.linear and (self.guards_all or not wild.isdisjoint(operands))
            ):
                functions.append(_with_finite_slopes(op.traced))
            else:
                functions.append(op.traced)
        return functions

    def _may_not_be_finite(self) -> set[int]:
        """An output named as an input is that input's next value."""
        results, readers, wild = dict(self.outputs), defaultdict(list), []
        for place, name in enumerate(self.inputs):
            readers[results.get(name, place)].append(place)
        for place, (op, operands) in enumerate(self.instructions, start=len(self.inputs)):
            if op in ("inf", "-inf", "nan") if isinstance(op, str) else op.singular:
                wild.append(place)
            for operand in () if isinstance(op, str) or op.settles else operands:
                readers[operand].append(place)
        return _reached(wild, readers)


def _explain(refusals: list[Refusal]) -> ModelError:
    """Names the missing inputs together, so that nobody has to find them one by one."""
    missing = {refusal.missing: refusal for refusal in reversed(refusals) if refusal.missing}
    if not missing:
        # An error that has a place in a file is the cause of those that have none.
        return min((refusal.error() for refusal in refusals), key=lambda e: e.source is None)
    first, *others = reversed(missing)
    error = missing[first].error()
    if not others:
        return error
    named = ", ".join(others[:_MOST_NAMED]) + (", ..." if others[_MOST_NAMED:] else "")
    return ModelError(f"{error.cause}. {len(others)} more are missing: {named}", error.source)


def _constant(text: str) -> Callable[[], Any]:
    value = text == "True" if text.istitle() else int(text) if text.isdigit() else float(text)
    return lambda: value


@cache
def _with_finite_slopes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Takes a slope that isn't finite as zero: 0·inf would spread NaN from a branch not taken."""

    @partial(jax.jit, static_argnums=0, inline=True)  # so it is traced once, not for each use
    def finite_slope(place: int, *operands: Any) -> jax.Array:
        slope = jax.jacfwd(function, place)(*operands)
        return jnp.where(jnp.isfinite(slope), slope, 0.0)

    def push_forward(operands: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        changes = [
            finite_slope(place, *operands) * tangent
            for place, tangent in enumerate(tangents)
            if not isinstance(tangent, SymbolicZero)
        ]
        return guarded(*operands), sum(changes[1:], changes[0])

    guarded = jax.custom_jvp(lambda *operands: function(*operands))
    guarded.defjvp(push_forward, symbolic_zeros=True)
    return guarded
