"""The result of a flight."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.choice import BackendChoice
from jaxsim.core.slots import FRAMES
from jaxsim.core.state import State
from jaxsim.core.status import Status, is_failure
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical
from jaxsim.simulation.dataframes import to_pandas, to_xarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Flight:
    """The result of a flight. ``flight[name]`` is a recorded property, with one value a sample.

    It is a pytree. Under ``jax.vmap``, every array gains a leading batch axis. Indexing with a
    name that was not recorded raises ``ModelError``.

    Attributes:
        records: the recorded properties by canonical name, each of the shape ``(samples,)``. An
            aircraft that has stopped repeats its last values. After a failed trim they are NaN.
        cost: the integral of the cost function over time, or zero if there was none. It is
            infinite if the aircraft never flew, as after a failed trim.
        final: the state after the last frame, from which another flight can start.
        first_frame: the number of frames that had been flown since trim when this flight began.
        dt: the time step, in seconds.
        every: the number of frames between two samples.
        samples: the number of samples in each record.
        choice: the internal record of the choice of back end. Read ``engine`` and
            ``engine_reason`` instead.
        events: for each event's name, how often it fired (``"count"``), the time at which it last
            did (``"time-sec"``), and each property that it recorded then. If it never fired, all
            but the count are NaN.
        reduced: the result of each of the case's ``reducers``, by its name.
        memory: the last memory of a controller that is a ``Policy``, or else None.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> flight = jaxsim.Case(aircraft, start, 2.0).fly(["position/h-sl-ft"], every=60)
        >>> [round(t, 1) for t in flight.time.tolist()]
        [0.5, 1.0, 1.5, 2.0]
        >>> round(float(flight["position/h-sl-ft"][-1])), bool(flight.stopped)
        (4000, False)
    """

    records: dict[str, jax.Array]
    cost: jax.Array
    final: State
    first_frame: jax.Array
    dt: float = field(metadata={"static": True})
    every: int = field(metadata={"static": True})
    samples: int = field(metadata={"static": True})
    choice: BackendChoice = field(metadata={"static": True})
    events: dict[str, dict[str, jax.Array]] = field(default_factory=dict)
    reduced: dict[str, Any] = field(default_factory=dict)
    memory: Any = None

    def __getitem__(self, name: str) -> jax.Array:
        if (spelling := canonical(name)) not in self.records:
            raise ModelError(f"{name} was not recorded{suggest(name, self.records)}")
        return self.records[spelling]

    @property
    def engine(self) -> str:
        """The back end that ran the flight: ``"fused"`` or ``"scan"``."""
        return self.choice.engine

    @property
    def engine_reason(self) -> str:
        """Why that back end was chosen, as a phrase."""
        return self.choice.reason

    @property
    def time(self) -> jax.Array:
        """The time of each sample, in seconds since trim."""
        frames = self.every * np.arange(1.0, self.samples + 1)
        return (self.first_frame[..., None] + frames) * self.dt

    @property
    def status(self) -> jax.Array:
        """The final ``jaxsim.Status``, as an integer. It is zero if the aircraft is flying."""
        return self.final.status

    @property
    def stopped(self) -> jax.Array:
        """Whether the aircraft stopped by mishap, or never flew. ``status`` gives the reason."""
        return is_failure(self.status)

    @property
    def ended(self) -> jax.Array:
        """Whether an event ended the flight. That doesn't count as ``stopped``."""
        return self.status == Status.ENDED.value

    @property
    def stop_time(self) -> jax.Array:
        """The time at which the flight stopped or ended, in seconds since trim, or infinity."""
        return jnp.where(self.status != 0, self.final.values[FRAMES] * self.dt, jnp.inf)

    def to_pandas(self) -> Any:
        """Convert the flight, or a batch of flights, to a table. This needs pandas.

        Returns:
            A ``DataFrame`` that is indexed by ``aircraft`` and ``time``. It has a column for each
            record, and ``status``, the name of the aircraft's status at that time.
        """
        return to_pandas(self)

    def to_xarray(self) -> Any:
        """Convert the flight, or a batch of flights, to labelled arrays. This needs xarray.

        Returns:
            A ``Dataset`` of the records, ``status``, ``stop_time`` and ``cost``. The records'
            dimensions are ``aircraft``, for a batch, and ``time``.

        Raises:
            ValueError: if the flights of a batch began at different times.
        """
        return to_xarray(self)
