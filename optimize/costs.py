"""Quadratic costs, and the penalty for a flight that stopped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxsim import Flight, Properties
from jaxsim.graph.ops import wrapped
from jaxsim.parsers.names import period_of

STEP = "simulation/dt"


@dataclass(frozen=True)
class Term:
    """One term of a quadratic cost: ``weight · ((signal − target) / scale)²``.

    Attributes:
        signal: the property to penalise.
        target: the signal's desired value: a property or a number.
        scale: the error that costs ``weight``, in the signal's units.
        weight: the factor on the term.
        rate: penalise the signal's rate of change per second, as for a surface's activity.
        wrap: the signal's period, such as 360 for a heading in degrees, so that the error is taken
            the short way round. JSBSim's own headings, bank angles and longitudes need none.
        late: ramp the weight from zero at the start to double at the end, so that settling matters
            more than the error that every step response begins with.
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
        """The term's name in reports."""
        return f"rate of {self.signal}" if self.rate else self.signal


def error_from_target(read: Any, signal: str, target: Any, wrap: float | None) -> Any:
    """Return a signal minus its target, taken the short way round for an angle.

    ``read[name]`` gives a property, and ``target`` is a property's name or a value.
    """
    desired = read[target] if isinstance(target, str) else target
    return wrapped(read[signal] - desired, wrap or period_of(signal))


def mean_squares(terms: Sequence[Term], seconds: float) -> Callable[[Properties], jax.Array]:
    """Build a cost function whose integral is each term's mean over time.

    Args:
        terms: the terms of the cost.
        seconds: the length of the flight, which starts from trim.

    Returns:
        A function for the ``cost=`` of a ``Case``. The flight's cost has one element for each term.

    Example:
        >>> import jaxsim
        >>> from jaxsim.optimize import Term, mean_squares
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> cost = mean_squares([Term("position/h-sl-ft", 4100.0, scale=50.0)], seconds=2.0)
        >>> round(float(jaxsim.simulate(aircraft, start, seconds=2.0, cost=cost).cost[0]), 1)
        4.0
    """

    def of_term(term: Term, p: Properties) -> jax.Array:
        if term.rate:  # wrap the change over one frame, not the rate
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
    """Return one cost for each flight, with a penalty on the flights that stopped.

    A flight that stopped, or whose cost isn't finite, costs more than every flight that finished. A
    ``cost`` that is an array is summed.

    Args:
        flights: a batch of flights with a cost, as ``jax.vmap`` returns it.

    Returns:
        An array of shape ``(batch,)``.
    """
    return penalised(flights.cost.reshape(len(flights.cost), -1).sum(axis=1), flights.stopped)


def penalised(costs: Any, stopped: Any, xp: Any = jnp) -> Any:
    """Return the costs, with those of failed flights raised above all the others."""
    failed = stopped | ~xp.isfinite(costs)
    costs = xp.where(xp.isfinite(costs), costs, 0.0)
    # A penalty of over twice the largest magnitude lifts even the lowest cost above the highest.
    size = abs(costs).max() if xp is np else lax.stop_gradient(abs(costs).max())
    return costs + xp.where(failed, xp.where(size > 0, 2.5 * size, 1.0), 0.0)
