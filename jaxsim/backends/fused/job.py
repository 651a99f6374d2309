"""A loop with flattened operands, and the scalar code for its step and the step's VJP."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.scan.region import partial_at
from jaxsim.compiler.code import Code
from jaxsim.compiler.cotangents import simplify_transpose
from jaxsim.compiler.scalarise import scalar_inputs, scalarise


@dataclass(frozen=True)
class KernelStep:
    """Everything that a kernel's source depends on.

    The operands are flattened in this order: the constants, the carry, and the rows of inputs.
    """

    function: Any
    structure: Any
    types: tuple[jax.ShapeDtypeStruct, ...]  # for one aircraft and one step
    carried: range  # the indices of the carry among the operands
    recorded: tuple[int, ...]  # indices into the carry
    is_large: bool

    @property
    def rows(self) -> range:
        return range(self.carried.stop, len(self.types))

    @property
    def real(self) -> np.dtype:
        return self.types[self.carried.start].dtype

    @property
    def carry_size(self) -> int:
        return sum(math.prod(self.types[index].shape) for index in self.carried)

    def __call__(self, *operands: jax.Array) -> list[jax.Array]:
        return jax.tree.leaves(self.function(*self.structure.unflatten(operands)))


@dataclass(frozen=True)
class KernelJob:
    """A loop to run as a kernel, with its flattened step."""

    loop: Loop
    step: KernelStep
    is_required: bool  # whether the caller asked for `fused`, which forbids a fallback to `scan`

    @staticmethod
    def of(
        loop: Loop, constants: Values, carry: Values, rows: Values, is_required: bool
    ) -> "KernelJob":
        leaves, structure = jax.tree.flatten((constants, carry, rows))
        carried = range(len(leaves) - len(rows) - len(carry), len(leaves) - len(rows))
        types = tuple(
            jax.ShapeDtypeStruct(jnp.shape(leaf)[index >= carried.stop :], jnp.result_type(leaf))
            for index, leaf in enumerate(leaves)
        )
        indices = {name: index for index, name in enumerate(sorted(carry))}
        recorded = tuple(indices[name] for name in loop.recorded)
        step = KernelStep(loop.step, structure, types, carried, recorded, loop.is_large)
        return KernelJob(loop, step, is_required)

    @property
    def block_size(self) -> int:
        """The number of steps between two checkpoints."""
        return math.isqrt(self.loop.steps - 1) + 1

    def shape_of(self, operand: int) -> tuple[int, ...]:
        return (self.loop.steps,) * (operand in self.step.rows) + self.step.types[operand].shape

    @cached_property
    def result_shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the final carry, the recorded samples and the checkpoints, in order."""
        carry = [self.shape_of(index) for index in self.step.carried]
        samples = [
            (self.loop.steps // self.loop.every, *carry[index]) for index in self.step.recorded
        ]
        return [*carry, *samples, (-(-self.loop.steps // self.block_size), self.step.carry_size)]


@dataclass(frozen=True)
class StepCode:
    """A step's scalar code, with a flat list of value ids for each operand and result."""

    code: Code
    operands: list[list[int]]
    next_carry: list[list[int]]
    cotangents: list[list[int]]  # the inputs for the next carry's cotangents
    gradients: dict[int, list[int]]  # keyed by the operand's index


@lru_cache(maxsize=64)
def step_code(step: KernelStep, differentiated: tuple[int, ...] | None = None) -> StepCode:
    """Return the step as scalar code.

    If ``differentiated`` is given, the code also computes the gradients with respect to those
    operands and to the whole carry.
    """
    count, carry_types = len(step.types), [step.types[index] for index in step.carried]
    active = sorted({*step.carried, *differentiated}) if differentiated is not None else []

    def step_and_vjp(*values: jax.Array) -> list[jax.Array]:
        of_active = partial_at(step, values[:count], active)
        carry, vjp = jax.vjp(of_active, *(values[index] for index in active))
        return [*carry, *vjp(list(values[count:]))]

    code = Code(step.real)
    types = [*step.types, *(carry_types if active else ())]
    arguments = [scalar_inputs(code, index, aval) for index, aval in enumerate(types)]
    jaxpr = jax.make_jaxpr(step_and_vjp if active else step)(*types)
    results = _flat(scalarise(code, jaxpr, arguments, step.is_large))
    cotangents, gradients = _flat(arguments[count:]), results[len(carry_types) :]
    simplified = simplify_transpose(code, (v for ids in cotangents for v in ids))
    gradients = [[simplified.get(v, v) for v in ids] for ids in gradients]
    return StepCode(
        code=code,
        operands=_flat(arguments[:count]),
        next_carry=results[: len(carry_types)],
        cotangents=cotangents,
        gradients=dict(zip(active, gradients, strict=True)),
    )


def _flat(arrays: Sequence[np.ndarray]) -> list[list[int]]:
    return [array.ravel().tolist() for array in arrays]
