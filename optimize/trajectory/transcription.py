"""Transcription of a problem into a vector of unknowns, shared by both kinds of shooting."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.optimize.trajectory.nlp.nonlinear_program import ConstraintRows, ElementFamily
from jaxsim.optimize.trajectory.problem import TIME, Constraints, Point, Problem, Variable, ends

MAX_UNKNOWNS = 4000
_SHORTEST_LEG = 1e-3  # as a fraction of the guessed duration


class UnknownArrays(NamedTuple):
    """The initial guesses, bounds and scales of some unknowns."""

    guess: Any
    low: Any
    high: Any
    scale: Any


class Resimulation(NamedTuple):
    """The solution's controls, simulated again on a finer grid. Time is on the first axis."""

    points: dict[str, jax.Array]
    violations: dict[str, jax.Array]
    error: jax.Array  # the largest deviation of a state, as a fraction of its scale
    local_error: jax.Array  # the sum of the intervals' own errors, which instability can't magnify


def limits(span: Any) -> tuple[jax.Array, jax.Array]:
    """Return a span's bounds as arrays, with infinity for a missing bound."""
    low, high = ends(span)
    return jnp.asarray(-jnp.inf if low is None else low, float), jnp.asarray(
        jnp.inf if high is None else high, float
    )


def middle(low: jax.Array, high: jax.Array) -> jax.Array:
    """Return the middle of two bounds or, if one is infinite, the feasible value nearest zero."""
    return jnp.where(jnp.isfinite(low + high), (low + high) / 2, jnp.clip(0.0, low, high))


def unknowns_of(variable: Variable, fractions: jax.Array) -> UnknownArrays:
    """Return a variable's unknowns at these fractions of the duration.

    The default guess is a straight line from its initial value to its final value.
    """
    low, high = (jnp.full(len(fractions), end) for end in limits(variable.bounds))
    known = []
    for index, span in ((0, variable.initial), (-1, variable.final)):
        if span is not None:
            lower, upper = limits(span)
            low, high = low.at[index].max(lower), high.at[index].min(upper)
            known.append(middle(low[index], high[index]))
    known = known or [middle(low[0], high[0])]
    if variable.periodic is not None and len(known) == 1:
        back = variable.periodic * (
            0.0 if variable.initial is not None else 1.0 if variable.final is not None else 0.5
        )
        known = [known[0] - back, known[0] - back + variable.periodic]
    given = jnp.ravel(jnp.asarray(known if variable.guess is None else variable.guess, float))
    guess = jnp.clip(jnp.interp(fractions, np.linspace(0, 1, len(given)), given), low, high)
    lower, upper = limits(variable.bounds)
    size = jnp.where(abs(guess).max() > 0, abs(guess).max(), 1.0)
    is_narrow = (upper - lower > 0) & (upper - lower < 100 * size)
    return UnknownArrays(
        guess, low, high, jnp.full(len(fractions), jnp.where(is_narrow, (upper - lower) / 2, size))
    )


class Transcription(ABC):
    """The layout of a problem's unknowns, and the constraints that any shooting method has.

    The vector holds each node's states and controls, and then the ``shared`` unknowns: the legs'
    durations, the parameters, and the peak of the minimax cost. Controls are linear between nodes.
    """

    is_nonsmooth: bool

    def __init__(self, problem: Problem, intervals: int, substeps: int) -> None:
        self.problem, self.substeps, self.legs = problem, substeps, len(problem.via) + 1
        self.per_leg = max(-(-intervals // self.legs), 2)
        self.intervals = self.per_leg * self.legs
        self.names = [*problem.states, *problem.controls]
        self.nodes = np.arange((self.intervals + 1) * len(self.names)).reshape(
            self.intervals + 1, -1
        )
        count = self.legs + len(problem.parameters) + bool(problem.minimax_cost)
        self.shared = self.nodes.size + np.arange(count)
        if self.nodes.size + count > MAX_UNKNOWNS:
            raise ValueError(f"the problem has over {MAX_UNKNOWNS:,} unknowns; use fewer intervals")

    @abstractmethod
    def families(self) -> list[ElementFamily]:
        """Return the elements of the nonlinear program."""

    @abstractmethod
    def resimulate(self, w: jax.Array, scales: jax.Array) -> Resimulation:
        """Simulate the solution ``w`` again on a finer grid, to measure its errors."""

    @abstractmethod
    def scales_and_peaks(
        self, nodes: UnknownArrays, shared: UnknownArrays
    ) -> tuple[Any, jax.Array]:
        """Return the nodes' scales, and the minimax cost along the guess."""

    def unknowns(self) -> UnknownArrays:
        """Return the guesses, bounds and scales of the whole vector."""
        problem, one = self.problem, jnp.zeros(1)
        legs = self._legs()
        fractions = self.node_times(legs.guess) / legs.guess.sum()
        variables = (*problem.states.values(), *problem.controls.values())
        each = [unknowns_of(variable, fractions) for variable in variables]
        nodes = UnknownArrays(*jnp.array(each).reshape(-1, 4, len(fractions)).transpose(1, 2, 0))
        parts = [legs, *(unknowns_of(variable, one) for variable in problem.parameters.values())]
        scale, peaks = self.scales_and_peaks(nodes, _joined(parts))
        if problem.minimax_cost:
            size = jnp.where(abs(peaks).max() > 0, abs(peaks).max(), 1.0)
            parts.append(UnknownArrays(one + peaks.max(), one - jnp.inf, one + jnp.inf, one + size))
        return _joined([nodes._replace(scale=scale), *parts])

    def _legs(self) -> UnknownArrays:
        duration = self.problem.duration
        variable = duration if isinstance(duration, Variable) else Variable(duration)
        if variable.guess is None and ends(variable.bounds)[1] is None:
            raise ValueError("a free duration needs a guess, or an upper bound")
        low, high = limits(variable.bounds)
        guess = unknowns_of(replace(variable, bounds=(low.clip(0), high)), jnp.zeros(1)).guess
        fractions = jnp.asarray(self.problem.leg_shares or [1.0] * self.legs, float)
        guess = guess * fractions / fractions.sum()
        low = jnp.maximum(low * (self.legs == 1), _SHORTEST_LEG * guess)
        return UnknownArrays(guess, low, jnp.full(self.legs, high), guess)

    def node_times(self, legs: jax.Array) -> jax.Array:
        return jnp.append(0.0, jnp.cumsum(jnp.repeat(legs / self.per_leg, self.per_leg)))

    def parameters(self, shared: jax.Array) -> dict[str, jax.Array]:
        return {name: shared[self.legs + i] for i, name in enumerate(self.problem.parameters)}

    def point(self, time: Any, node: jax.Array, shared: jax.Array) -> Point:
        named = {name: node[i] for i, name in enumerate(self.names)}
        return Point({TIME: time} | named | self.parameters(shared))

    def on_path(self, point: Point, shared: jax.Array) -> list[tuple[str, Any, Any]]:
        """Return each path constraint's name, value and span."""
        found = evaluate_constraints(self.problem.path, point)
        if self.problem.minimax_cost:
            found.append(("minimax", self.problem.minimax_cost(point) - shared[-1], (None, 0.0)))
        return found

    def at_ends(self, first: Point, last: Point) -> list[tuple[str, Any, Any]]:
        """Return the boundary, periodicity and duration constraints."""
        problem = self.problem
        found = evaluate_constraints(problem.boundary, first, last)
        for name, variable in (*problem.states.items(), *problem.controls.items()):
            if variable.periodic is not None:
                found.append((f"periodic {name}", last[name] - first[name], variable.periodic))
        if self.legs > 1:
            found.append(
                ("duration", last[TIME], getattr(problem.duration, "bounds", problem.duration))
            )
        return found

    def at_waypoint(self, number: int, point: Point) -> list[tuple[str, Any, Any]]:
        found = evaluate_constraints(self.problem.via[number], point)
        return [(f"waypoint {number + 1}: {name}", *rest) for name, *rest in found]  # type: ignore[misc]

    def end_cost(self, last: Point, shared: jax.Array) -> Any:
        cost = self.problem.terminal_cost(last) if self.problem.terminal_cost else 0.0
        return cost + (shared[-1] if self.problem.minimax_cost else 0.0)

    def add_rates(self, rows: ConstraintRows, changes: Any, seconds: Any) -> None:
        """Add the controls' rate limits. ``changes`` has the controls on its last axis."""
        for index, (name, control) in enumerate(self.problem.controls.items()):
            if (span := control.rate) is not None:
                span = span if isinstance(span, tuple | list) else (-span, span)
                rows.add(f"rate of {name}", changes[..., index] / seconds, span)


def evaluate_constraints(constraints: Constraints, *points: Point) -> list[tuple[str, Any, Any]]:
    return [
        (name, given[0](*points), given[1])
        if isinstance(given, tuple | list) and callable(given[0])
        else (name, points[-1][name], given)
        for name, given in constraints.items()
    ]


def violations(names: Any, is_equality: Any, values: jax.Array) -> dict[str, jax.Array]:
    """Return the largest violation of each named constraint, in its own units."""
    names, excess = np.asarray(names), jnp.where(np.asarray(is_equality, bool), abs(values), values)
    return {
        name: excess[np.flatnonzero(names == name)].max(initial=0.0)
        for name in dict.fromkeys(names.tolist())
    }


def _joined(parts: list[UnknownArrays]) -> UnknownArrays:
    return UnknownArrays(
        *(jnp.concatenate([jnp.ravel(x) for x in each]) for each in zip(*parts, strict=True))
    )
