"""A flight that has yet to be flown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import jax
from jax.typing import ArrayLike

from jaxsim.core.state import State
from jaxsim.model.aircraft import Aircraft
from jaxsim.simulation.flight import Flight, simulate
from jaxsim.simulation.run import as_floats, at_rest
from jaxsim.simulation.user_functions import BoundCost, CostFunction, trace_function


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Case:
    """The arguments of ``simulate``, for an optimiser that flies them in its own ways."""

    aircraft: Aircraft = field(metadata={"static": True})
    start: State
    seconds: float = field(metadata={"static": True})
    params: Mapping[str, ArrayLike] = field(default_factory=dict)
    inputs: Mapping[str, ArrayLike] = field(default_factory=dict)
    cost: CostFunction | None = None
    key: jax.Array | None = None
    engine: str = field(default="auto", metadata={"static": True})

    @property
    def frames(self) -> int:
        return round(self.seconds / self.aircraft.dt)

    def fly(self, record: Iterable[str] = (), every: int = 1) -> Flight:
        return simulate(
            self.aircraft,
            self.start,
            seconds=self.seconds,
            params=self.params,
            inputs=self.inputs,
            record=record,
            every=every,
            cost=self.cost,
            key=self.key,
            engine=self.engine,
        )

    def at_rest(self, names: Iterable[str]) -> dict[str, jax.Array]:
        """Properties as the start has them, before any input. One that needs an input is zero."""
        return at_rest(self.aircraft, self.start, self.params, names)

    def as_arrays(self) -> "Case":
        """The same case with nothing but arrays for leaves, so that ``jit`` can return it."""
        cost = BoundCost(*trace_function(self.cost, self.aircraft.readable)) if self.cost else None
        return replace(
            self, params=as_floats(self.params), inputs=as_floats(self.inputs), cost=cost
        )
