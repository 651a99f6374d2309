"""``State``, the values that a model carries from one frame to the next."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import GROUND, STATUS, is_slot
from jaxsim.parsers.errors import ModelError, suggest


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class State:
    """The state of a model between two frames: a pytree of floats.

    ``aircraft.trim`` and ``aircraft.start`` return a state, and so does a flight's ``final``. It is
    immutable, so any number of flights can start from it, and it can be batched and differentiated.

    ``state[name]`` reads the states of the equations of motion (``point-mass/alpha-rad``), the
    controls that trim moved, and the settings that were given. It raises ``ModelError`` for a
    property that the state doesn't hold: record that in a flight.

    Attributes:
        values: the properties and memory slots that can vary, by name. These are the leaves.
        constants: (name, value) pairs that don't depend on ``values``. They are static, so they
            are folded into the compiled step.
        frozen: the names of the memory that a flight left out, which is therefore out of date.
        signature: the time step (s) and a checksum of the memory's names, which identify the model
            that the state came from.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> round(float(start["point-mass/altitude-ft"]))
        4000
        >>> pull = {"fcs/elevator-cmd-norm": -0.1}
        >>> final = jaxsim.simulate(aircraft, start, seconds=2.0, inputs=pull).final
        >>> bool(final["point-mass/altitude-ft"] > start["point-mass/altitude-ft"])
        True
        >>> jaxsim.Status(int(final.status)).name
        'FLYING'
    """

    values: dict[str, jax.Array]
    constants: tuple[tuple[str, float], ...] = field(default=(), metadata={"static": True})
    frozen: frozenset[str] = field(default=frozenset(), metadata={"static": True})
    signature: tuple[float, int] | None = field(default=None, metadata={"static": True})

    @property
    def status(self) -> jax.Array:
        """The ``Status`` code as an int32 array, with one element for each aircraft of a batch."""
        return self.values[STATUS].astype(jnp.int32)

    @property
    def has_ground(self) -> bool:
        """Whether flights from this state simulate ground contact."""
        return (GROUND, 1.0) in self.constants

    @property
    def held(self) -> dict[str, ArrayLike]:
        """The state's ``constants`` and ``values`` in one dictionary."""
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
        """Compare two states' pytree structures and shapes, which ``lax.scan`` needs to be equal.

        Args:
            other: the state to compare with.

        Returns:
            Whether the two states differ only in the numbers that their arrays hold.
        """
        shapes = (replace(x, values=jax.tree.map(jnp.shape, x.values)) for x in (self, other))
        return operator.eq(*shapes)

    def assign(self, settings: Mapping[str, jax.Array], layout: Layout) -> "State":
        """Write to properties, with the side effects that those writes have.

        Args:
            settings: the new values, by canonical property name. Each name ends in its unit.
            layout: the declarations of the model that the state came from.

        Returns:
            A new state, in which the written names are neither constant nor frozen.
        """
        frame = Frame(layout, self.held.get)
        frame.update(settings)
        return replace(
            self,
            values=self.values | frame.values,
            constants=tuple(item for item in self.constants if item[0] not in frame.values),
            frozen=self.frozen.difference(frame.values),
        )
