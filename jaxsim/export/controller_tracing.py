"""Tracing of a user's controller or ``Policy``, for export."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.core.parameter_keys import canonical_key
from jaxsim.export.network_code import is_key
from jaxsim.graph.ops import wrapped
from jaxsim.model.base import Model, refuse_batches
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.names import period_of
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.user_functions import Controller, Properties, Reading, find_reads

_MAX_EVERY = 2**31 - 1  # C counts the frames in a long


@dataclass(frozen=True)
class TracedController:
    """One call of a controller.

    The jaxpr takes the ``reads``, the previous values of the ``rates``, whether there was a
    previous call, the ``memory`` and a key. It gives the ``commands`` and the next memory.
    """

    jaxpr: Any
    every: int  # frames between calls
    reads: list[str]
    rates: list[str]
    commands: dict[str, tuple[str, float]]  # the name that a frame reads each by, and its sign
    memory: list[tuple[str, np.ndarray]]  # each leaf's path and first value

    @property
    def settings(self) -> list[str]:
        """The names by which a frame reads the commands."""
        return [name for name, _ in self.commands.values()]


def trace_controller(model: Model, controller: Controller | Policy, every: int) -> TracedController:
    """Trace a controller that is called every ``every`` frames, and check the names it uses."""
    if not isinstance(every, Integral) or not 1 <= every <= _MAX_EVERY:
        raise ValueError(f"controller_every is {every!r}; it must be a whole number, 1 or more")
    policy = _as_policy(controller)
    leaves, structure = jax.tree.flatten_with_path(policy.memory)
    paths = [f"memory{jax.tree_util.keystr(path)}" for path, _ in leaves]
    first = [_first_value(path, leaf) for path, (_, leaf) in zip(paths, leaves, strict=True)]
    keys: list[str] = []
    kinds: list[np.dtype] = []

    def call(read: Callable[[Reading], Any], memory: list[Any], key: Any) -> tuple[list, list]:
        p = Properties(lambda reading: read(Reading(model.readable(reading.name), reading.is_rate)))
        commands, following = policy.step(p, jax.tree.unflatten(structure, memory), key)
        if not isinstance(commands, Mapping) or not commands:
            raise ValueError(
                "the controller must return a dict of one or more commands by property"
            )
        refuse_batches(commands, "each command must be one number")
        shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(following)]
        if jax.tree.structure(following) != structure or shapes != [x.shape for x in first]:
            raise ValueError("the policy's step must keep the structure and shapes of its memory")
        following = jax.tree.leaves(following)
        keys[:], kinds[:] = commands, map(jnp.result_type, first, following)
        return [jnp.asarray(x, float) for x in commands.values()], following

    readings: list[Reading] = find_reads(
        lambda read: call(read, list(map(jnp.asarray, first)), jax.random.key(0))
    )
    # A memory that starts as the integer 0 may go on as a float.
    first = [x.astype(kind) for x, kind in zip(first, kinds, strict=True)]
    reads = sorted({reading.name for reading in readings})
    rates = sorted(reading.name for reading in readings if reading.is_rate)

    def of_values(now: dict, before: dict, has_run: Any, memory: list, key: Any) -> Any:
        def read(reading: Reading) -> Any:
            name = reading.name
            if not reading.is_rate:
                return now[name]
            change = wrapped(now[name] - before[name], period_of(name))
            return jnp.where(has_run, change / (every * model.dt), 0.0)

        commands, following = call(read, memory, key)
        return commands, [jnp.asarray(x, y.dtype) for x, y in zip(following, first, strict=True)]

    now, before = (dict.fromkeys(names, np.zeros(())) for names in (reads, rates))
    jaxpr = jax.make_jaxpr(of_values)(now, before, False, first, jax.random.key(0))
    signs = model.settings(dict.fromkeys(keys, 1.0))
    commands = dict(zip(map(canonical_key, keys), signs.items(), strict=True))
    memory = list(zip(paths, first, strict=True))
    return TracedController(jaxpr, int(every), reads, rates, commands, memory)


def _as_policy(controller: Controller | Policy) -> Policy:
    if isinstance(controller, Policy):
        return controller
    return Policy(lambda p, memory, _: (controller(p), memory))


def _first_value(path: str, leaf: Any) -> np.ndarray:
    if isinstance(leaf, jax.Array) and is_key(leaf):
        raise ModelError(f"can't export the policy: its {path} is a random key")
    value = np.asarray(leaf)
    return value.astype(float) if jnp.issubdtype(value.dtype, jnp.floating) else value
