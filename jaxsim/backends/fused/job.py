"""A loop with its operands in a row, and its step and that step's transpose as scalar code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.scan.region import with_some
from jaxsim.compiler.code import Code
from jaxsim.compiler.cotangents import simplify_transpose
from jaxsim.compiler.scalarise import inputs, scalarise


@dataclass(frozen=True)
class KernelStep:
    """All that a kernel's text depends on. Operands are the held, the carried, then the rows."""

    function: Any
    structure: Any
    types: tuple[jax.ShapeDtypeStruct, ...]  # for one aircraft and one step
    carried: range
    watched: tuple[int, ...]  # among the carried
    is_large: bool

    @property
    def rows(self) -> range:
        return range(self.carried.stop, len(self.types))

    @property
    def real(self) -> np.dtype:
        return self.types[self.carried.start].dtype

    @property
    def carry_size(self) -> int:
        return sum(math.prod(self.types[place].shape) for place in self.carried)

    def __call__(self, *operands: jax.Array) -> list[jax.Array]:
        return jax.tree.leaves(self.function(*self.structure.unflatten(operands)))


@dataclass(frozen=True)
class KernelJob:
    loop: Loop
    step: KernelStep
    is_required: bool  # the caller asked for this engine by name, so no other may stand in

    @staticmethod
    def of(loop: Loop, held: Values, carry: Values, rows: Values, is_required: bool) -> "KernelJob":
        leaves, structure = jax.tree.flatten((held, carry, rows))
        carried = range(len(leaves) - len(rows) - len(carry), len(leaves) - len(rows))
        types = tuple(
            jax.ShapeDtypeStruct(jnp.shape(leaf)[place >= carried.stop :], jnp.result_type(leaf))
            for place, leaf in enumerate(leaves)
        )
        places = {name: place for place, name in enumerate(sorted(carry))}
        watched = tuple(places[name] for name in loop.watched)
        step = KernelStep(loop.step, structure, types, carried, watched, loop.is_large)
        return KernelJob(loop, step, is_required)

    @property
    def block(self) -> int:
        """Steps between two checkpoints."""
        return math.isqrt(self.loop.steps - 1) + 1

    def shape_of(self, operand: int) -> tuple[int, ...]:
        return (self.loop.steps,) * (operand in self.step.rows) + self.step.types[operand].shape

    @cached_property
    def result_shapes(self) -> list[tuple[int, ...]]:
        """The last carry, the samples of what is watched, and then the checkpoints."""
        carry = [self.shape_of(place) for place in self.step.carried]
        samples = [
            (self.loop.steps // self.loop.every, *carry[place]) for place in self.step.watched
        ]
        return [*carry, *samples, (-(-self.loop.steps // self.block), self.step.carry_size)]


@dataclass(frozen=True)
class StepCode:
    """Scalars' numbers: flat lists, one for each operand or carried array."""

    code: Code
    operands: list[list[int]]
    next_carry: list[list[int]]
    cotangents: list[list[int]]  # of the next carry
    gradients: dict[int, list[int]]  # by operand


@lru_cache(maxsize=64)
def step_code(step: KernelStep, differentiated: tuple[int, ...] | None = None) -> StepCode:
    """With ``differentiated``, also the gradients of those operands and of the whole carry."""
    count, carry_types = len(step.types), [step.types[place] for place in step.carried]
    moving = sorted({*step.carried, *differentiated}) if differentiated is not None else []

    def both_ways(*values: jax.Array) -> list[jax.Array]:
        of_moving = with_some(step, values[:count], moving)
        carry, pull_back = jax.vjp(of_moving, *(values[place] for place in moving))
        return [*carry, *pull_back(list(values[count:]))]

    code = Code(step.real)
    kinds = [*step.types, *(carry_types if moving else ())]
    arguments = [inputs(code, place, kind) for place, kind in enumerate(kinds)]
    jaxpr = jax.make_jaxpr(both_ways if moving else step)(*kinds)
    results = _flat(scalarise(code, jaxpr, arguments, step.is_large))
    cotangents, gradients = _flat(arguments[count:]), results[len(carry_types) :]
    simpler = simplify_transpose(code, (v for numbers in cotangents for v in numbers))
    gradients = [[simpler.get(v, v) for v in numbers] for numbers in gradients]
    return StepCode(
        code=code,
        operands=_flat(arguments[:count]),
        next_carry=results[: len(carry_types)],
        cotangents=cotangents,
        gradients=dict(zip(moving, gradients, strict=True)),
    )


def _flat(arrays: Sequence[np.ndarray]) -> list[list[int]]:
    return [array.ravel().tolist() for array in arrays]
