"""The bridge between JAX's transforms and the solver, which runs on the host."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from jaxsim.backends.host_function import host_call
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.optimize.trajectory.adaptation import solve_adaptively
from jaxsim.optimize.trajectory.attempt import SolverSettings
from jaxsim.optimize.trajectory.outputs import (
    DIFFERENTIABLE,
    derivatives_of,
    result_shapes,
    solution_of,
)
from jaxsim.optimize.trajectory.solution import Solution
from jaxsim.optimize.trajectory.transcription import Transcription


@dataclass(frozen=True, eq=False)
class SolveTask:
    """A call of ``solve``, but for the values that vary over its batch or are traced.

    Attributes:
        leaves: those of the problem's ``Given``, with one problem's shape.
        varying: the numbers of the leaves that are only placeholders.
        batch: the shape of ``solve``'s own batch.
    """

    method: Transcription
    settings: SolverSettings
    progress: Callable[[int], None] | None
    structure: Any
    leaves: list[np.ndarray]
    varying: list[int]
    batch: tuple[int, ...]

    @property
    def samples(self) -> int:
        return self.settings.intervals * self.settings.substeps

    @np.errstate(all="ignore")
    def run(
        self, values: Sequence[Any], active: Sequence[int], is_shape_fixed: bool = False
    ) -> tuple[Solution, Any]:
        """Solve, and differentiate by the ``active`` values. ``vmap`` may have added axes."""
        shape = self.batch
        if values:
            shape = np.shape(values[0])[: np.ndim(values[0]) - self.leaves[self.varying[0]].ndim]
        count, leaves = math.prod(shape), []
        for number, leaf in enumerate(self.leaves):
            value = values[self.varying.index(number)] if number in self.varying else leaf
            batched = np.broadcast_to(np.asarray(value, float), (*shape, *leaf.shape))
            leaves.append(np.moveaxis(batched.reshape(count, *leaf.shape), 0, -1))
        given, counter, report = self.structure.unflatten(leaves), itertools.count(), self.progress
        progress = (lambda: report(next(counter))) if report else None
        finished = list(solve_adaptively(self.method, given, self.settings, progress))
        samples = self.samples
        if not is_shape_fixed:  # every node is then a sample
            finest = max(len(each.solved.grid) - 1 for each in finished)
            samples = -(-samples // finest) * finest
        found: tuple[Solution, Any] = solution_of(self.method, finished, samples), None
        if active:
            by = [self.varying[number] for number in active]
            found = found[0], derivatives_of(self.method, finished, samples, given, by)
        return jax.tree.map(
            lambda x: np.moveaxis(x, -1, 0).reshape((*shape, *x.shape[:-1]))[()], found
        )

    def _call(self, values: Sequence[Any], active: Sequence[int]) -> tuple[Solution, Any]:
        """Return what ``run`` does, as JAX arrays, for values that may be traced."""
        if not is_traced(values):
            return jax.tree.map(jnp.asarray, self.run(values, active))
        shapes: Any = result_shapes(self.method, self.samples), None
        if active:
            total = sum(self.leaves[self.varying[number]].size for number in active)
            fields = {name: getattr(shapes[0], name) for name in DIFFERENTIABLE}
            shapes = shapes[0], jax.tree.map(lambda x: np.zeros((*x.shape, total)), fields)
        types = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(
                (*self.batch, *x.shape), jax.dtypes.canonicalize_dtype(x.dtype)
            ),
            shapes,
        )
        run = partial(self.run, active=active, is_shape_fixed=True)
        return host_call(run, types, list(values))

    def differentiable(self, values: list[Any]) -> Solution:
        """Solve for traced values. The host returns the whole Jacobian, which serves both modes."""

        def jvp(primals: tuple[list[Any]], tangents: tuple[list[Any]]) -> tuple[Solution, Solution]:
            (values,), (changes,) = primals, tangents
            active = [
                number
                for number, change in enumerate(changes)
                if not isinstance(change, SymbolicZero) and change.dtype != jax.dtypes.float0
            ]
            solution, jacobian = self._call(values, active)
            zeros = jax.tree.map(jax.custom_derivatives.zero_from_primal, solution)
            if not active:
                return solution, zeros
            direction = jnp.concatenate([changes[i].reshape(*self.batch, -1) for i in active], -1)

            def product(matrix: jax.Array) -> jax.Array:
                own = jnp.expand_dims(direction, range(len(self.batch), matrix.ndim - 1))
                return (matrix * own).sum(axis=-1)

            return solution, replace(zeros, **jax.tree.map(product, jacobian))

        function = jax.custom_jvp(lambda values: self._call(values, ())[0])
        function.defjvp(jvp, symbolic_zeros=True)
        return function(values)
