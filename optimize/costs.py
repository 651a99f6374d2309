"""Common costs, and what a tuner makes of a flight that stopped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxsim import Flight, Properties
from jaxsim.graph.ops import wrapped
from jaxsim.parsers.names import period_of

STEP = "simulation/dt"


@dataclass(frozen=True)
class Term:
    """``weight · ((signal − target) / scale)²``.

    Attributes:
        target: a property or a number.
        rate: takes the signal's rate of change in its place, as for a surface's activity.
        wrap: the signal's period, 360 for a heading in degrees: the error goes the short way round.
            JSBSim's own headings, bank angles and longitudes need none.
        late: counts from nothing at the start to double at the end, so that settling matters more
            than the error that a step must begin with.
    """

    signal: str
    target: str | ArrayLike = 0.0
    scale: ArrayLike = 1.0
    weight: ArrayLike = 1.0
    rate: bool = False
    wrap: float | None = None
    late: bool = False

    @property
    def label(self) -> str:
        return f"rate of {self.signal}" if self.rate else self.signal


def error_from_target(read: Any, signal: str, target: Any, wrap: float | None) -> Any:
    """Return a signal less its target, the short way round for an angle.

    ``read[name]`` gives a property, and ``target`` is a property's name or a value.
    """
    aim = read[target] if isinstance(target, str) else target
    return wrapped(read[signal] - aim, wrap or period_of(signal))


def mean_squares(terms: Sequence[Term], seconds: float) -> Callable[[Properties], jax.Array]:
    """A ``cost=`` for a flight of ``seconds`` from trim. It gives each term's mean over time."""

    def of_term(term: Term, p: Properties) -> jax.Array:
        if term.rate:  # it is the change over a frame that wraps, and not the rate
            dt = p[STEP] if term.wrap else 1.0
            target = p[term.target] if isinstance(term.target, str) else term.target
            error = wrapped(p.rate(term.signal) * dt, term.wrap) / dt - target
        else:
            error = error_from_target(p, term.signal, term.target, term.wrap)
        time = p["simulation/sim-time-sec"] if term.late else seconds / 2
        lateness = jnp.minimum(time * (2 / seconds), 2.0)
        return jnp.square(error / term.scale) * (lateness * term.weight / seconds)

    return lambda p: jnp.stack([of_term(term, p) for term in terms])


def tuning_costs(flights: Flight) -> jax.Array:
    """One number for each flight of a batch, where any that stopped costs more than all that flew.

    A flight's ``cost`` is summed if it is an array.
    """
    return penalised(flights.cost.reshape(len(flights.cost), -1).sum(axis=1), flights.stopped)


@jax.jit
def penalised(costs: jax.Array, stopped: jax.Array) -> jax.Array:
    failed = stopped | ~jnp.isfinite(costs)
    costs = jnp.where(jnp.isfinite(costs), costs, 0.0)
    # Over twice the largest size lifts the lowest possible cost above the highest.
    size = lax.stop_gradient(abs(costs).max())
    return costs + jnp.where(failed, jnp.where(size > 0, 2.5 * size, 1.0), 0.0)
