"""The unknowns of a batch of problems: their bounds, first guesses and scales.

The vector holds each node's states and controls, and then the shared unknowns: the legs' durations,
the parameters, and the peak of the minimax cost. A grid gives each node's place as the number of
legs flown. The batch is the last axis of every array.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.compiler.jax_internals import is_traced
from jaxsim.optimize.trajectory.problem import Problem, Span, Variable, ends

_SHORTEST_LEG = 1e-3  # as a fraction of its guess


class Spans(NamedTuple):
    """A variable's numbers. Each span is a pair, with infinity for a missing end."""

    bounds: tuple[Any, Any]
    initial: tuple[Any, Any] | None
    final: tuple[Any, Any] | None
    periodic: Any
    guess: Any


class Earlier(NamedTuple):
    """An earlier solution to start from. ``values`` has the names that the problem shares."""

    times: Any
    waypoint_times: Any
    intervals: Any
    values: dict[str, Any]

    @property
    def leg_ends(self) -> np.ndarray:
        return np.vstack([self.times[:1], self.waypoint_times, self.times[-1:]])


class Given(NamedTuple):
    """All the numbers of a problem that its form doesn't hold."""

    constants: list[Any]
    nodes: list[Spans]
    duration: Spans
    parameters: list[Spans]
    leg_shares: Any
    earlier: Earlier | None = None

    @classmethod
    def of(cls, problem: Problem, constants: list[Any]) -> "Given":
        duration = problem.duration
        duration = duration if isinstance(duration, Variable) else Variable(duration)
        if duration.guess is None and ends(duration.bounds)[1] is None:
            raise ValueError("a free duration needs a guess, or an upper bound")
        return cls(
            constants,
            [_spans(x) for x in (*problem.states.values(), *problem.controls.values())],
            _spans(duration),
            [_spans(x) for x in problem.parameters.values()],
            _vector(problem.leg_shares or [1.0] * problem.legs),
        )

    @property
    def constant_vector(self) -> np.ndarray:
        count = self.leg_shares.shape[-1]
        return np.vstack([np.zeros((0, count)), *(x.reshape(-1, count) for x in self.constants)])


class Course(NamedTuple):
    """Values of the unknowns. The axes of ``nodes`` are the variable, the node and the member."""

    nodes: np.ndarray
    shared: np.ndarray

    @classmethod
    def of(cls, vector: np.ndarray, grid: np.ndarray, names: int) -> "Course":
        nodes, shared = np.split(vector, [names * len(grid)])
        return cls(nodes.reshape(len(grid), names, *vector.shape[1:]).swapaxes(0, 1), shared)

    @property
    def vector(self) -> np.ndarray:
        return np.vstack([self.nodes.swapaxes(0, 1).reshape(-1, self.shared.shape[1]), self.shared])


def leg_weights(places: np.ndarray, legs: int) -> np.ndarray:
    """Return how much of each leg has been flown at these places."""
    return np.stack([(places - leg).clip(0, 1) for leg in range(legs)])


def times_at(places: np.ndarray, legs: np.ndarray) -> np.ndarray:
    return (leg_weights(places, len(legs)) * legs[:, None]).sum(axis=0)


def interpolated(x: np.ndarray, known_x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Interpolate linearly, for each member. ``known_x`` may be shared."""
    known_x = np.broadcast_to(known_x, known.shape)
    return np.stack([np.interp(*each) for each in zip(x.T, known_x.T, known.T, strict=True)], 1)


def limits_of(given: Given, nodes: int, has_peak: bool, read: Given | None = None) -> list[Course]:
    """Return the lower and the upper bounds, with no floor on the legs.

    With ``read``, return its numbers in their place: the bounds' derivatives, if it holds tangents.
    """
    read, legs, found = read or given, len(given.leg_shares), []
    for side, sign in enumerate((1, -1)):
        values = np.empty((len(given.nodes), nodes, given.leg_shares.shape[1]))
        for row, spans, own in zip(values, given.nodes, read.nodes, strict=True):
            row[:] = own.bounds[side]
            for node, span, end in ((0, spans.initial, own.initial), (-1, spans.final, own.final)):
                if span and end:
                    is_tighter = ~(sign * span[side] < sign * spans.bounds[side])
                    row[node] = np.where(is_tighter, end[side], row[node])
        duration = read.duration.bounds[side]
        shared = [duration if side or legs == 1 else np.zeros_like(duration)] * legs
        shared += [spans.bounds[side] for spans in read.parameters]
        shared += [np.full_like(duration, -sign * np.inf if read is given else 0.0)] * has_peak
        found.append(Course(values, np.stack(shared)))
    return found


def bounds_of(given: Given, guess: Course, has_peak: bool) -> list[Course]:
    """Return the lower and the upper bounds. No leg may shrink to nothing."""
    (low, high), legs = limits_of(given, guess.nodes.shape[1], has_peak), len(given.leg_shares)
    floor = np.minimum(_SHORTEST_LEG * _guessed_legs(given), high.shared[:legs])
    low.shared[:legs] = np.maximum(low.shared[:legs], floor)
    return [low, high]


def first_guess(given: Given, grid: np.ndarray, names: list[str], has_peak: bool) -> Course:
    """Return the guess on this grid. ``names`` are the nodes' and then the parameters'."""
    legs, known = _guessed_legs(given), {}
    if earlier := given.earlier:
        parts = (x.reshape(-1, grid.shape[1]) for x in jax.tree.leaves(earlier))
        is_usable = np.isfinite(np.vstack(list(parts))).all(axis=0)
        legs, known = np.where(is_usable, np.diff(earlier.leg_ends, axis=0), legs), earlier.values
    times = times_at(grid, legs)
    rows = []
    for number, (name, spans) in enumerate(zip(names, given.nodes + given.parameters, strict=True)):
        is_parameter, values = number >= len(given.nodes), _guessed_values(spans)
        spaced = np.linspace(0, 1, len(values))[:, None]
        row = values[0] if is_parameter else interpolated(times / times[-1], spaced, values)
        if earlier and name in known:
            old = known[name] if is_parameter else interpolated(times, earlier.times, known[name])
            row = np.where(is_usable, old, row)
        rows.append(row)
    nodes = np.reshape(rows[: len(given.nodes)], (-1, *grid.shape))
    guess = Course(nodes, np.vstack([legs, *rows[len(given.nodes) :], *[0 * legs[0]] * has_peak]))
    low, high = bounds_of(given, guess, has_peak)
    return Course(*map(np.clip, guess, low, high))


def first_scales(given: Given, guess: Course) -> Course:
    """Return each variable's scale: half its range if that is narrow, or else its guess's size.

    The nodes' scales have one node.
    """

    def scale(spans: Spans, values: np.ndarray) -> np.ndarray:
        size, width = abs(values).max(axis=0), spans.bounds[1] - spans.bounds[0]
        size = np.where(size > 0, size, 1.0)
        return np.where((width > 0) & (width < 100 * size), width / 2, size)

    legs, shared = len(given.leg_shares), guess.shared.copy()
    for index, spans in enumerate(given.parameters, legs):
        shared[index] = scale(spans, shared[index, None])
    nodes = [scale(*each) for each in zip(given.nodes, guess.nodes, strict=True)]
    return Course(np.reshape(nodes, (-1, 1, shared.shape[1])), np.where(shared, abs(shared), 1.0))


def _guessed_legs(given: Given) -> np.ndarray:
    low, high = given.duration.bounds
    duration = _guessed_values(given.duration._replace(bounds=(low.clip(0), high)))[0]
    return duration.clip(low, high) * given.leg_shares / given.leg_shares.sum(axis=0)


def _guessed_values(spans: Spans) -> np.ndarray:
    """Return the guess at evenly spaced times. By default it is a line between the ends."""
    if spans.guess is not None:
        return spans.guess
    (low, high), both = spans.bounds, filter(None, (spans.initial, spans.final))
    known = [_middle(np.maximum(low, a), np.minimum(high, b)) for a, b in both]
    known = known or [_middle(low, high)]
    if spans.periodic is not None and len(known) == 1:
        first = known[0] - spans.periodic * (0.0 if spans.initial else 1.0 if spans.final else 0.5)
        known = [first, first + spans.periodic]
    return np.stack(known)


def _middle(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the middle of two bounds or, if one is infinite, the feasible value nearest zero."""
    return np.where(np.isfinite(low + high), (low + high) / 2, np.clip(0.0, low, high))


def _spans(variable: Variable) -> Spans:
    def pair(span: Span) -> tuple[Any, Any]:
        low, high = ends(span)
        return _number(-np.inf if low is None else low), _number(np.inf if high is None else high)

    return Spans(
        pair(variable.bounds),
        None if variable.initial is None else pair(variable.initial),
        None if variable.final is None else pair(variable.final),
        None if variable.periodic is None else _number(variable.periodic),
        None if variable.guess is None else _vector(variable.guess),
    )


def _number(value: Any) -> Any:
    return (value if is_traced(value) else np.asarray(value, float)).reshape(())


def _vector(values: Any) -> Any:
    """Return a guess as a vector. A solution has no derivative by its guess."""
    if is_traced(values):
        return jax.lax.stop_gradient(jnp.ravel(jnp.asarray(values)))
    return np.asarray(values, float).ravel()
