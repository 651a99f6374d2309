"""A problem's functions as jaxprs, which outlive the trace that made the problem.

The traced values that the functions close over, such as one row of a batch, become one vector of
constants. The solver can then run on the host, and differentiate its solution by them.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.compiler.fingerprints import fingerprint
from jaxsim.compiler.jax_internals import evaluate_jaxpr, is_traced, lift_constants
from jaxsim.optimize.trajectory.constraints import ConstraintRows, Row
from jaxsim.optimize.trajectory.problem import Problem


@dataclass(frozen=True)
class _Slice:
    """Where a closed-over value lies in the vector of constants, and its type."""

    first: int
    shape: tuple[int, ...]
    dtype: Any
    key_type: Any  # the generator's, if the value is a random key

    def of(self, constants: jax.Array) -> jax.Array:
        own = constants[self.first : self.first + math.prod(self.shape)]
        value = own.reshape(self.shape).astype(self.dtype)
        return jax.random.wrap_key_data(value, impl=self.key_type) if self.key_type else value


@dataclass(frozen=True)
class ClosedFunction:
    """A function of some arrays and then the constants. Equal functions compare equal.

    Its result is a vector, which begins with the constraints in ``rows``.
    """

    key: Hashable
    rows: tuple[Row, ...]
    call: Callable[..., jax.Array] = field(compare=False)


@dataclass(frozen=True)
class Form:
    """What all the problems of a batch share. Problems of equal forms share their derivatives.

    Attributes:
        records: the name of each property of an aircraft, and its number of starts.
        fixed_ends: the states that have a ``final`` span.
        constants: the length of the vector of constants.
    """

    states: tuple[str, ...]
    controls: tuple[str, ...]
    parameters: tuple[str, ...]
    legs: int
    has_minimax: bool
    fixed_ends: tuple[str, ...]
    functions: tuple[ClosedFunction, ...]
    constants: int
    records: tuple[tuple[str, int], ...]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.states, *self.controls)

    @property
    def shared(self) -> int:
        """The number of unknowns that all nodes share: the legs, the parameters and the peak."""
        return self.legs + len(self.parameters) + self.has_minimax


class ProblemTracer:
    """Traces one problem's functions, and gathers the traced values that they close over."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.shared = np.zeros(problem.legs + len(problem.parameters) + bool(problem.minimax_cost))
        self.constants: list[jax.Array] = []
        self._slices: dict[int, tuple[Any, _Slice]] = {}
        self._functions: list[ClosedFunction] = []

    def trace(self, function: Callable[..., tuple[ConstraintRows, list]], *examples: Any) -> None:
        """Trace a function that returns its constraints, and a list of further arrays."""
        rows: list[Row] = []

        def flat(*arguments: Any) -> jax.Array:
            constraints, more = function(*arguments)
            rows[:] = constraints.rows
            return jnp.hstack([constraints.array(), *map(jnp.ravel, more)], dtype=float)

        with jax.enable_x64():
            jaxpr, values = lift_constants(jax.make_jaxpr(flat)(*examples), with_literals=False)
            structure = fingerprint(jaxpr)
        # The user may later change a NumPy array in place.
        values = [x if isinstance(x, jax.Array) else np.array(x) for x in values]
        closed = [self._slice(x) if is_traced(x) else x for x in values]
        keys = (x if isinstance(x, _Slice) else np.asarray(_numbers(x)).tobytes() for x in closed)

        def call(*arguments: Any) -> jax.Array:
            given = (x.of(arguments[-1]) if isinstance(x, _Slice) else x for x in closed)
            return evaluate_jaxpr(jaxpr, [], *given, *arguments[:-1])[0]

        # Under jit, a function that is called several times is differentiated only once.
        self._functions.append(ClosedFunction((structure, *keys), tuple(rows), jax.jit(call)))

    def form(self, records: dict[str, int] | None = None) -> Form:
        problem = self.problem
        return Form(
            tuple(problem.states),
            tuple(problem.controls),
            tuple(problem.parameters),
            problem.legs,
            bool(problem.minimax_cost),
            tuple(name for name, state in problem.states.items() if state.final is not None),
            tuple(self._functions),
            sum(x.size for x in self.constants),
            tuple((records or {}).items()),
        )

    def _slice(self, value: Any) -> _Slice:
        if id(value) not in self._slices:
            numbers, first = _numbers(value), sum(x.size for x in self.constants)
            key_type = None if numbers is value else jax.random.key_impl(value)
            self._slices[id(value)] = value, _Slice(first, numbers.shape, numbers.dtype, key_type)
            self.constants.append(numbers)
        return self._slices[id(value)][1]


def _numbers(value: Any) -> Any:
    is_key = hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(value) if is_key else value
