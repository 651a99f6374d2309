"""``Policy``: a controller that has memory, or draws random numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxsim.simulation.user_functions import Properties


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
