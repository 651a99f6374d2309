"""Tracing of a user's cost or controller, so that an equal function needs no recompiling."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxsim.compiler.fingerprints import fingerprint
from jaxsim.compiler.jax_internals import evaluate_jaxpr, lift_constants
from jaxsim.model.base import refuse_batches

Key = TypeVar("Key", bound=Hashable)


class Reading(NamedTuple):
    """A property that a function reads, or that property's rate of change."""

    name: str
    is_rate: bool = False


class Properties:
    """The argument of a cost or a controller: ``p[name]`` is a property's value after the frame.

    Units are JSBSim's, and end each name. An unknown name raises ``ModelError``.

    Args:
        read: the function that looks a value up. jaxsim supplies it.
    """

    def __init__(self, read: Callable[[Reading], jax.Array]) -> None:
        self._read = read

    def __getitem__(self, name: str) -> jax.Array:
        return self._read(Reading(name))

    def rate(self, name: str) -> jax.Array:
        """Return a property's change since the previous frame, per second.

        An angle's change is taken the short way round. The rate is zero in the first frame, unless
        the flight resumes one that read the same rate.

        Args:
            name: the property.

        Returns:
            The rate, in the property's unit per second.
        """
        return self._read(Reading(name, is_rate=True))


class Lookup(dict[str, Any]):
    """A dictionary of known values that passes any other name to ``read``."""

    def __init__(self, known: Mapping[str, Any], read: Callable[[str], Any]) -> None:
        super().__init__(known)
        self._read = read

    def __missing__(self, name: str) -> Any:
        return self._read(name)


CostFunction = Callable[[Properties], Any]
Controller = Callable[[Properties], Mapping[str, ArrayLike]]


def find_reads(use: Callable[[Callable[[Key], jax.Array]], Any]) -> list[Key]:
    """Trace ``use(read)`` without computing anything, and return each key that it reads, once."""
    keys: dict[Key, None] = {}

    def read(key: Key) -> jax.Array:
        keys[key] = None
        return jnp.zeros(())

    jax.eval_shape(lambda: use(read))
    return list(keys)


@dataclass(frozen=True)
class TracedFunction:
    """A function of properties as a jaxpr, with the constants that it closed over taken out."""

    reads: tuple[Reading, ...]
    shape: tuple[int, ...]  # of its result
    fingerprint: Hashable
    jaxpr: Any = field(compare=False)

    def __call__(self, closure: list[Any], read: Callable[[Reading], jax.Array]) -> jax.Array:
        return evaluate_jaxpr(self.jaxpr, [], *closure, *map(read, self.reads))[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundFunction:
    """A function of properties as a pytree, so that ``jit`` or ``vmap`` can return it."""

    traced: TracedFunction = field(metadata={"static": True})
    closure: list[Any]

    def __call__(self, p: Properties) -> jax.Array:
        return self.traced(self.closure, lambda r: p.rate(r.name) if r.is_rate else p[r.name])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundController:
    """A controller as a pytree. Its function gives the commands as one array."""

    function: BoundFunction
    commands: tuple[str, ...] = field(metadata={"static": True})

    def __call__(self, p: Properties) -> dict[str, ArrayLike]:
        return dict(zip(self.commands, self.function(p), strict=True))


def bind(function: CostFunction, canonical: Callable[[str], str]) -> BoundFunction:
    """Trace a function of properties. ``canonical`` checks a name, and gives its one spelling."""

    def call(read: Callable[[Reading], jax.Array]) -> jax.Array:
        p = Properties(lambda reading: read(Reading(canonical(reading.name), reading.is_rate)))
        return jnp.asarray(function(p), float)

    reads: list[Reading] = find_reads(call)

    def of_values(*values: jax.Array) -> jax.Array:
        return call(dict(zip(reads, values, strict=True)).__getitem__)

    closed = jax.make_jaxpr(of_values)(*[np.zeros(())] * len(reads))
    jaxpr, closure = lift_constants(closed)
    traced = TracedFunction(tuple(reads), closed.out_avals[0].shape, fingerprint(jaxpr), jaxpr)
    return BoundFunction(traced, closure)


def bind_controller(controller: Controller, canonical: Callable[[str], str]) -> BoundController:
    """Trace a controller, and note the names of the commands that it returns."""
    names: list[str] = []

    def as_array(p: Properties) -> jax.Array:
        commands = controller(p)
        refuse_batches(commands)
        names[:] = commands
        return jnp.array(list(commands.values()), float)

    return BoundController(bind(as_array, canonical), tuple(names))
