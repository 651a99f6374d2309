"""The functions from which a nonlinear program is summed, and their derivatives.

An element's function takes its variables, a vector of data that is its own, and the program's
constants. It returns one vector: its constraints, and then its cost.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.host_function import HostFunction

_MAX_UNROLLED = 40_000  # operations times variables; XLA compiles a larger Hessian sooner
_DIFFERENCE_STEP = 2e-3  # of a variable's scale; wide enough to span the kinks of backlash
_PROBES_AT_ONCE = 16


class Arguments(NamedTuple):
    """The arguments of many elements. Each array's axes are the entry, the element, the member."""

    variables: np.ndarray
    data: np.ndarray
    constants: np.ndarray


class SmoothElement:
    """An element with exact first and second derivatives. ``sizes`` are its arguments' lengths."""

    def __init__(self, function: Callable[..., jax.Array], sizes: Sequence[int]) -> None:
        self._function, self._sizes = function, sizes

    def values(self, at: Arguments) -> np.ndarray:
        return self._values(*at)[0]

    def linearize(
        self, at: Arguments, scales: np.ndarray, multipliers: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Jacobian J, and the entries of H + Jᵀ·diag(``weights``)·J at ``pattern``.

        H is the Hessian of the values times their ``multipliers``.
        """
        jacobian, block = self._linearized(*at, multipliers, weights)
        return jacobian, block[self.pattern]

    @cached_property
    def pattern(self) -> tuple[np.ndarray, ...]:
        """The rows and columns of the Newton matrix's lower triangle that may be nonzero."""
        return np.nonzero(np.tril(self._linearized.nonzero[1]))

    def tangents(
        self, at: Arguments, scales: np.ndarray, multipliers: np.ndarray, direction: np.ndarray
    ) -> list[np.ndarray]:
        """Differentiate the values and the Lagrangian's gradient by the constants."""
        return self._tangents(*at, multipliers, direction)

    @cached_property
    def _values(self) -> HostFunction:
        return HostFunction(lambda *at: [self._function(*at)], self._sizes)

    def _with_gradient(self, w: Any, data: Any, constants: Any, multipliers: Any) -> list[Any]:
        values, vjp = jax.vjp(lambda w: self._function(w, data, constants), w)
        return [values, *vjp(multipliers)]

    def _derivative(self, function: Callable[..., Sequence[Any]], *sizes: int) -> HostFunction:
        is_unrolled = self._values.operations * self._sizes[0] < _MAX_UNROLLED
        count = len(self._values.nonzero[0])
        return HostFunction(function, [*self._sizes, count, *(sizes or [count])], is_unrolled)

    @cached_property
    def _linearized(self) -> HostFunction:
        def linearized(w: Any, data: Any, constants: Any, multipliers: Any, weights: Any) -> Any:
            jacobian, hessian = jax.jacfwd(self._with_gradient)(w, data, constants, multipliers)
            return jacobian, jnp.tril(hessian + jacobian.T @ (weights[:, None] * jacobian))

        return self._derivative(linearized)

    @cached_property
    def _tangents(self) -> HostFunction:
        def tangents(w: Any, data: Any, constants: Any, multipliers: Any, direction: Any) -> Any:
            def both(constants: Any) -> list[Any]:
                return self._with_gradient(w, data, constants, multipliers)

            return jax.jvp(both, [constants], [direction])[1]

        return self._derivative(tangents, self._sizes[2])


class NonsmoothElement:
    """An element whose kinks hide its curvature, so its derivatives are wide central differences.

    One batch of probes gives every constraint's gradient, where reverse mode needs a pass for each.
    The function takes ``expansion @ variables``, so one compilation serves several sets of
    variables. The Hessian is left out, for a quasi-Newton estimate.
    """

    def __init__(self, function: "ProbedFunction", expansion: np.ndarray) -> None:
        self._function, self._expansion = function, expansion
        self.pattern = np.tril_indices(expansion.shape[1])

    def values(self, at: Arguments) -> np.ndarray:
        return self._function.single(self._expanded(at.variables), *at[1:])[0]

    def linearize(
        self, at: Arguments, scales: np.ndarray, multipliers: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        jacobian = self._differences(self._function.many, at, scales)
        stacked = np.moveaxis(jacobian, (0, 1), (2, 3))
        block = stacked.swapaxes(2, 3) @ (np.moveaxis(weights, 0, 2)[..., None] * stacked)
        return jacobian, np.moveaxis(block, (2, 3), (0, 1))[self.pattern]

    def tangents(
        self, at: Arguments, scales: np.ndarray, multipliers: np.ndarray, direction: np.ndarray
    ) -> list[np.ndarray]:
        function = self._function.tangent
        (values,) = function(self._expanded(at.variables), *at[1:], direction)
        jacobian = self._differences(function, at, scales, direction)
        return [values, (jacobian * multipliers[:, None]).sum(axis=0)]

    def _expanded(self, variables: np.ndarray) -> np.ndarray:
        return np.tensordot(self._expansion, variables, 1)

    def _differences(
        self, function: HostFunction, at: Arguments, scales: np.ndarray, *more: np.ndarray
    ) -> np.ndarray:
        steps, identity = _DIFFERENCE_STEP * scales, np.eye(len(scales))
        offsets = np.hstack([identity, -identity])[:, :, None, None] * steps[:, None]
        probes = self._expanded(at.variables[:, None] + offsets)
        (found,) = function(probes, *(x[:, None] for x in (*at[1:], *more)))
        up, down = np.split(found, 2, axis=1)
        return np.nan_to_num((up - down) / (2 * steps), posinf=0, neginf=0)


class ProbedFunction:
    """A nonsmooth element's function, compiled for one point and for a batch of probes."""

    def __init__(self, function: Callable[..., jax.Array], sizes: Sequence[int]) -> None:
        self._function, self._sizes = function, sizes
        self.single, self.many = (
            HostFunction(lambda *at: [function(*at)], sizes, False, width)
            for width in (1, _PROBES_AT_ONCE)
        )

    @cached_property
    def tangent(self) -> HostFunction:
        def tangent(w: Any, data: Any, constants: Any, direction: Any) -> list[Any]:
            return [jax.jvp(lambda x: self._function(w, data, x), [constants], [direction])[1]]

        return HostFunction(tangent, [*self._sizes, self._sizes[2]], False, _PROBES_AT_ONCE)


Element = SmoothElement | NonsmoothElement
