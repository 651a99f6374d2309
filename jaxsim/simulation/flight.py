"""The result of a flight."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.choice import Choice
from jaxsim.core.slots import FRAMES
from jaxsim.core.state import State
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical
from jaxsim.simulation.dataframes import to_pandas, to_xarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Flight:
    """``flight[name]`` is a recorded property, one value a sample.

    Under ``jax.vmap`` every field gains the batch's axis in front.
    """

    records: dict[str, jax.Array]
    cost: jax.Array
    final: State
    first_frame: jax.Array
    dt: float = field(metadata={"static": True})
    every: int = field(metadata={"static": True})
    samples: int = field(metadata={"static": True})
    choice: Choice = field(metadata={"static": True})

    def __getitem__(self, name: str) -> jax.Array:
        if (spelling := canonical(name)) not in self.records:
            raise ModelError(f"{name} was not recorded{suggest(name, self.records)}")
        return self.records[spelling]

    @property
    def engine(self) -> str:
        """``"fused"`` or ``"scan"``."""
        return self.choice.engine

    @property
    def engine_reason(self) -> str:
        return self.choice.reason

    @property
    def time(self) -> jax.Array:
        """Of each sample, in seconds since trim."""
        frames = self.every * np.arange(1.0, self.samples + 1)
        return (self.first_frame[..., None] + frames) * self.dt

    @property
    def status(self) -> jax.Array:
        """A ``jaxsim.Status`` as an integer: zero if the aircraft is still flying."""
        return self.final.status

    @property
    def stopped(self) -> jax.Array:
        return self.status != 0

    @property
    def stop_time(self) -> jax.Array:
        """When the aircraft stopped, in seconds since trim; infinite if it didn't."""
        return jnp.where(self.stopped, self.final.values[FRAMES] * self.dt, jnp.inf)

    def to_pandas(self) -> Any:
        """A ``DataFrame`` with a row for each aircraft and time."""
        return to_pandas(self)

    def to_xarray(self) -> Any:
        """A ``Dataset`` over aircraft and time."""
        return to_xarray(self)
