"""What must survive from one frame to the next."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import STATUS, is_slot
from jaxsim.parsers.errors import ModelError, suggest


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class State:
    """A pytree of floats to keep, branch from, differentiate and resume.

    ``state[name]`` reads the point mass's own states (``point-mass/alpha-rad``), the levers that
    trim moved, and the settings that were named. For other properties, record them in a flight.
    """

    values: dict[str, jax.Array]
    # Known whatever the values are, and so folded into the step.
    constants: tuple[tuple[str, float], ...] = field(default=(), metadata={"static": True})
    # Memory that was left out of a flight, and is out of date.
    frozen: frozenset[str] = field(default=frozenset(), metadata={"static": True})
    # The time step and the memory of the model that it came from.
    signature: tuple[float, int] | None = field(default=None, metadata={"static": True})

    @property
    def status(self) -> jax.Array:
        """A ``jaxsim.Status``, as an integer."""
        return self.values[STATUS].astype(jnp.int32)

    @property
    def held(self) -> dict[str, ArrayLike]:
        """Its constants and its values together."""
        return {**dict(self.constants), **self.values}

    def __getitem__(self, name: str) -> jax.Array:
        held = self.held
        if name not in held:
            known = (other for other in held if not is_slot(other))
            cause = f"the state doesn't hold {name}: record it in a flight"
            raise ModelError(cause + suggest(name, known))
        return jnp.asarray(held[name])

    def __repr__(self) -> str:
        shown = (
            f"{name}={value}" for name, value in sorted(self.values.items()) if not is_slot(name)
        )
        return f"State({', '.join(shown)})"

    def has_structure_of(self, other: "State") -> bool:
        """Return whether the two differ only in their values, as ``lax.scan`` needs of a carry."""
        shapes = (replace(x, values=jax.tree.map(jnp.shape, x.values)) for x in (self, other))
        return operator.eq(*shapes)

    def assign(self, settings: Mapping[str, jax.Array], layout: Layout) -> "State":
        """The state after writing to properties, with the side effects that those have."""
        frame = Frame(layout)
        frame.update(settings)
        return replace(
            self,
            values=self.values | frame.values,
            constants=tuple(item for item in self.constants if item[0] not in frame.values),
            frozen=self.frozen.difference(frame.values),
        )
