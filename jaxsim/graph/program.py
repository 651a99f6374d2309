"""``Program``: the operations that a set of outputs needs, in order, with duplicates merged."""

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

_MAX_NAMES_SHOWN = 10
_LARGE = 6000

# Operands are indices into one list: first the inputs, then the results in order. A constant is an
# operation without operands.
Instruction = tuple[Op | str, tuple[int, ...]]


def ancestors(values: Iterable[Value], seen: dict[int, Node] | None = None) -> list[Node]:
    """Return the nodes that ``values`` depend on, except those in ``seen``, and add them to it."""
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
    """Return the ``values`` that depend on no ``Refusal``.

    An input with the name of one of the values is taken to depend on that value.
    """
    nodes = ancestors(values.values())
    readers = defaultdict(list)
    for node in nodes:
        for source in [values.get(node.name)] if isinstance(node, Input) else node.operands:
            if isinstance(source, Node):
                readers[source.serial].append(node.serial)
    refused = _reachable([node.serial for node in nodes if isinstance(node, Refusal)], readers)
    return {
        name: value
        for name, value in values.items()
        if not (isinstance(value, Node) and value.serial in refused)
    }


def _reachable(pending: list[int], successors: Mapping[int, list[int]]) -> set[int]:
    found: set[int] = set()
    while pending:
        if (index := pending.pop()) not in found:
            found.add(index)
            pending += successors.get(index, ())
    return found


@dataclass(frozen=True)
class Program:
    """A list of scalar instructions, with named inputs and outputs.

    Programs compare by their structure, so equal programs share one compilation.
    """

    inputs: tuple[str, ...]
    instructions: tuple[Instruction, ...]
    outputs: tuple[tuple[str, int], ...]
    guards_all: bool = False  # guard the gradients as if any value could be inf or NaN

    @staticmethod
    def of(outputs: Mapping[str, Value]) -> "Program":
        """Build the program for these outputs. Raise ``ModelError`` if one needs a ``Refusal``."""
        nodes = ancestors(outputs.values())
        if refusals := [node for node in nodes if isinstance(node, Refusal)]:
            raise _explain(refusals)
        inputs = sorted({node.name for node in nodes if isinstance(node, Input)})
        input_indices = {name: index for index, name in enumerate(inputs)}
        instructions: dict[Instruction, int] = {}
        indices: dict[int, int] = {}

        def add(instruction: Instruction) -> int:
            return instructions.setdefault(instruction, len(inputs) + len(instructions))

        def index_of(value: Value) -> int:
            if isinstance(value, Node):
                return indices[value.serial]
            # Constants are stored as text, so that 1 differs from 1.0 and NaN equals itself.
            return add((repr(float(value) if isinstance(value, float) else value), ()))

        for node in nodes:
            if isinstance(node, Input):
                indices[node.serial] = input_indices[node.name]
            elif node.op:
                indices[node.serial] = add((node.op, tuple(map(index_of, node.operands))))
        results = tuple((name, index_of(value)) for name, value in outputs.items())
        return Program(tuple(inputs), tuple(instructions), results)

    @property
    def is_large(self) -> bool:
        """Whether XLA would take over ten seconds and a gigabyte to compile the program.

        That happens from about 400 components.
        """
        return len(self.instructions) > _LARGE

    def __hash__(self) -> int:
        return hash((self.inputs, len(self.instructions), self.outputs))

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, jax.Array]:
        results = self._evaluate(self._traced, inputs)
        return {name: jnp.asarray(value, float) for name, value in results.items()}

    def eager(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Compute the outputs in NumPy, without compiling. Inputs may be arrays that broadcast."""
        functions = [
            _constant(op) if isinstance(op, str) else op.eager for op, _ in self.instructions
        ]
        with np.errstate(all="ignore"):
            return self._evaluate(functions, inputs)

    def _evaluate(self, functions: list[Callable[..., Any]], inputs: Mapping[str, Any]) -> dict:
        values = [inputs[name] for name in self.inputs]
        for function, (_, operands) in zip(functions, self.instructions, strict=True):
            values.append(function(*[values[index] for index in operands]))
        return {name: values[index] for name, index in self.outputs}

    @cached_property
    def _traced(self) -> list[Callable[..., Any]]:
        non_finite = self._may_not_be_finite()
        functions = []
        for op, operands in self.instructions:
            if isinstance(op, str):
                functions.append(_constant(op))
            elif op.singular or (
                not op.linear and (self.guards_all or not non_finite.isdisjoint(operands))
            ):
                functions.append(_with_finite_derivatives(op.traced))
            else:
                functions.append(op.traced)
        return functions

    def _may_not_be_finite(self) -> set[int]:
        """Return the indices of the values that may be inf or NaN.

        An output that has an input's name is that input's value in the next frame.
        """
        results, readers, non_finite = dict(self.outputs), defaultdict(list), []
        for index, name in enumerate(self.inputs):
            readers[results.get(name, index)].append(index)
        for index, (op, operands) in enumerate(self.instructions, start=len(self.inputs)):
            if op in ("inf", "-inf", "nan") if isinstance(op, str) else op.singular:
                non_finite.append(index)
            for operand in () if isinstance(op, str) or op.stops_non_finite else operands:
                readers[operand].append(index)
        return _reachable(non_finite, readers)


def _explain(refusals: list[Refusal]) -> ModelError:
    """Return the error to raise. It lists the missing inputs together, to save repeated runs."""
    missing = {refusal.missing: refusal for refusal in reversed(refusals) if refusal.missing}
    if not missing:
        # An error that has a location in a file is the cause of those that have none.
        return min((refusal.error() for refusal in refusals), key=lambda e: e.source is None)
    first, *others = reversed(missing)
    error = missing[first].error()
    if not others:
        return error
    named = ", ".join(others[:_MAX_NAMES_SHOWN]) + (", ..." if others[_MAX_NAMES_SHOWN:] else "")
    return ModelError(f"{error.cause}. {len(others)} more are missing: {named}", error.source)


def _constant(text: str) -> Callable[[], Any]:
    value = text == "True" if text.istitle() else int(text) if text.isdigit() else float(text)
    return lambda: value


@cache
def _with_finite_derivatives(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that a derivative that isn't finite becomes zero.

    Otherwise 0·inf would spread NaN from a branch that is not taken.
    """

    @partial(jax.jit, static_argnums=0, inline=True)  # so it is traced once, not for each use
    def finite_derivative(index: int, *operands: Any) -> jax.Array:
        derivative = jax.jacfwd(function, index)(*operands)
        return jnp.where(jnp.isfinite(derivative), derivative, 0.0)

    def jvp(operands: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        changes = [
            finite_derivative(index, *operands) * tangent
            for index, tangent in enumerate(tangents)
            if not isinstance(tangent, SymbolicZero)
        ]
        return guarded(*operands), sum(changes[1:], changes[0])

    guarded = jax.custom_jvp(lambda *operands: function(*operands))
    guarded.defjvp(jvp, symbolic_zeros=True)
    return guarded
