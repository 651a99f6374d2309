"""``Policy``: a controller that has memory, or draws random numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxsim.compiler.fingerprints import fingerprint
from jaxsim.compiler.jax_internals import evaluate_jaxpr, lift_constants
from jaxsim.simulation.user_functions import Properties, Reading, TracedFunction, find_reads


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Policy:
    """A controller that has memory or draws random numbers, such as a recurrent network.

    Give it as the ``controller`` of a flight. ``Flight.memory`` has its last memory.

    Attributes:
        step: a function ``step(p, memory, key)``, which returns the commands by property, and the
            next memory. ``key`` is a new JAX key at each call. It may close over traced values.
        memory: the first memory: any pytree of arrays, whose structure ``step`` must keep.
    """

    step: Callable[[Properties, Any, jax.Array], tuple[Mapping[str, ArrayLike], Any]]
    memory: Any = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundStep:
    """A policy's step as a pytree, so that ``jit`` or ``vmap`` can return it."""

    traced: TracedFunction = field(metadata={"static": True})
    results: Any = field(metadata={"static": True})  # their pytree's structure
    closure: list[Any]

    def __call__(self, p: Properties, memory: Any, key: jax.Array) -> Any:
        values = [p.rate(r.name) if r.is_rate else p[r.name] for r in self.traced.reads]
        arguments = jax.tree.leaves((self.closure, values, memory, jax.random.key_data(key)))
        return jax.tree.unflatten(self.results, evaluate_jaxpr(self.traced.jaxpr, [], *arguments))


def bind_step(policy: Policy, canonical: Callable[[str], str]) -> BoundStep:
    """Trace a policy's step. ``canonical`` checks a name, and gives its one spelling."""

    def call(read: Callable[[Reading], jax.Array], memory: Any, words: Any) -> Any:
        p = Properties(lambda reading: read(Reading(canonical(reading.name), reading.is_rate)))
        commands, memory = policy.step(p, memory, jax.random.wrap_key_data(words))
        return dict(commands), memory

    words = jax.random.key_data(jax.random.key(0))
    reads: list[Reading] = find_reads(lambda read: call(read, policy.memory, words))

    def of_values(values: list[jax.Array], memory: Any, words: Any) -> Any:
        return call(dict(zip(reads, values, strict=True)).__getitem__, memory, words)

    zeros = [np.zeros(())] * len(reads)
    closed, results = jax.make_jaxpr(of_values, return_shape=True)(zeros, policy.memory, words)
    jaxpr, closure = lift_constants(closed)
    traced = TracedFunction(tuple(reads), (), fingerprint(jaxpr), jaxpr)
    return BoundStep(traced, jax.tree.structure(results), closure)
