"""A user's cost or controller, traced once so that an equal one needs no new compilation."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.compiler.fingerprints import fingerprint
from jaxsim.compiler.jax_internals import evaluate_jaxpr, lift_constants


class Properties:
    """What a cost is given: ``p[name]`` is a property's value after the frame."""

    def __init__(self, read: Callable[[str, bool], jax.Array]) -> None:
        self._read = read

    def __getitem__(self, name: str) -> jax.Array:
        return self._read(name, False)

    def rate(self, name: str) -> jax.Array:
        """Its change since the frame before, per second. An angle goes the short way round.

        It is zero in the first frame, unless the flight resumes one that read the same rate.
        """
        return self._read(name, True)


CostFunction = Callable[[Properties], Any]


@dataclass(frozen=True)
class TracedFunction:
    """Takes the numbers that the function held, and then what it reads."""

    reads: tuple[tuple[str, bool], ...]  # a property, and whether it is its rate that is read
    shape: tuple[int, ...]
    fingerprint: Hashable
    jaxpr: Any = field(compare=False)

    def __call__(self, closure: list[Any], properties: list[jax.Array]) -> jax.Array:
        return evaluate_jaxpr(self.jaxpr, [], *closure, *properties)[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundCost:
    """A cost as a pytree, so that it can leave the transform whose values it closed over."""

    traced: TracedFunction = field(metadata={"static": True})
    closure: list[Any]

    def __call__(self, p: Properties) -> jax.Array:
        read = [p.rate(name) if is_rate else p[name] for name, is_rate in self.traced.reads]
        return self.traced(self.closure, read)


def trace_function(
    cost: CostFunction, check: Callable[[str], str]
) -> tuple[TracedFunction, list[Any]]:
    """``check`` gives the canonical name of a property, or raises."""
    reads: dict[tuple[str, bool], None] = {}

    def note(name: str, is_rate: bool) -> jax.Array:
        reads[check(name), is_rate] = None
        return jnp.zeros(())

    jax.eval_shape(lambda: cost(Properties(note)))

    def of_properties(*values: jax.Array) -> jax.Array:
        named = dict(zip(reads, values, strict=True))
        return jnp.asarray(cost(Properties(lambda name, rate: named[check(name), rate])), float)

    closed = jax.make_jaxpr(of_properties)(*[np.zeros(())] * len(reads))
    jaxpr, closure = lift_constants(closed)
    shape = closed.out_avals[0].shape
    return TracedFunction(tuple(reads), shape, fingerprint(jaxpr), jaxpr), closure
