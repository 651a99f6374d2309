"""Solution of the trim equations, in NumPy or under JAX transforms, and diagnosis of failure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.single_call import evaluate
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.slots import STATUS, slot_name
from jaxsim.core.state import State
from jaxsim.core.status import Status
from jaxsim.dynamics.interface import GROUND_AXES
from jaxsim.graph.program import Program
from jaxsim.model.trim import newton

_START_TOLERANCE = 0.01  # on a propeller's residual, 6 rpm/s; on the ground, g or rad/s²
_FAILURES = {  # by equation: when its residual is negative, and when it is positive
    "lift": (Status.TRIM_LIFT, Status.TRIM_NEGATIVE_LIFT),
    "thrust": (Status.TRIM_THRUST, Status.TRIM_IDLE),
    "torque": (Status.TRIM_THRUST,) * 2,
    "side": (Status.TRIM_SIDE,) * 2,
    "pitch": (Status.TRIM_PITCH,) * 2,
    "roll": (Status.TRIM_ROLL,) * 2,
    "yaw": (Status.TRIM_YAW,) * 2,
}


class TrimPoint(NamedTuple):
    """What an untraced trim found. Only the aircraft of a batch that have a trim count."""

    inputs: dict[str, float]  # the conditions and the unknowns of the first aircraft
    unmet: set[str]  # the optional equations that any aircraft failed to meet


@dataclass(frozen=True)
class TrimProblem:
    """The trim equations for one aircraft and one set of condition names, for any values."""

    unknowns: tuple[newton.Unknown, ...]
    equations: tuple[str, ...]
    residuals: Program  # of the equations that have an unknown
    state: Program  # also computes every equation's residual
    constants: tuple[tuple[str, float], ...]
    frozen: frozenset[str]
    failures: tuple[tuple[str, Status], ...]  # for the equations of the stages' own unknowns
    must_balance: bool

    def solve(self, given: Mapping[str, Any]) -> tuple[State, TrimPoint | None]:
        """Return the trimmed state and, unless it is traced, the solution that it comes from.

        Untraced arrays of one shape give a batch of states.
        """
        if is_traced(given):
            values = _solve_traced(self, {n: jnp.asarray(v, float) for n, v in given.items()})
            return State(values, self.constants, self.frozen), None
        # NumPy solves it in less time than compiling would take.
        given = {name: np.asarray(value, np.float64) for name, value in given.items()}
        batch = np.broadcast_shapes(*(value.shape for value in given.values()))
        with np.errstate(all="ignore"):
            x, jacobian, values, remaining = self.search(given, np, batch)
            status = self._status(x, remaining, jacobian, np)
            is_unmet = newton.is_unmet(remaining, jacobian, np)[status == 0].any(axis=0)
        real, values = jnp.result_type(float), self.kept(values) | {STATUS: status}
        values = {k: np.broadcast_to(v, batch).astype(real) for k, v in values.items()}
        state = State(jax.device_put(values), self.constants, self.frozen)
        if (status != 0).all():
            return state, None
        first, named = np.argmax(status == 0), self.named(x, given)
        inputs = {name: np.broadcast_to(value, batch).flat[first] for name, value in named.items()}
        return state, TrimPoint(inputs, set(compress(self.equations, is_unmet)))

    def named(self, x: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the given values together with the unknowns ``x``, by name."""
        return {**given, **{u.name: x[..., i] for i, u in enumerate(self.unknowns)}}

    def root(self, given: Mapping[str, Any]) -> Any:
        """Return the solved unknowns, and the state's values with its status, in JAX."""
        x, jacobian, values, remaining = self.search(given, jnp)
        return x, self.kept(values) | {STATUS: self._status(x, remaining, jacobian, jnp)}

    def search(self, given: Mapping[str, Any], xp: Any, batch: tuple[int, ...] = ()) -> Any:
        """Return the unknowns, their Jacobian, the state's values and every residual."""
        run = Program.eager if xp is np else evaluate

        def stacked(found: Mapping[str, Any], names: Iterable[str], shape: tuple[int, ...]) -> Any:
            return xp.stack([xp.broadcast_to(found[name], shape) for name in names], -1)

        def residuals(x: Any) -> Any:
            found = run(self.residuals, self.named(x, given))
            return stacked(found, self.equations[: len(self.unknowns)], x.shape[:-1])

        at_points = residuals if xp is np else jax.vmap(residuals)
        x, jacobian = newton.solve(at_points, self.unknowns, xp, batch)
        values = run(self.state, self.named(x, given))
        return x, jacobian, values, stacked(values, map(residual_name, self.equations), batch)

    def kept(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the results of the ``state`` program without the residuals."""
        residuals = set(map(residual_name, self.equations))
        return {name: value for name, value in values.items() if name not in residuals}

    def _status(self, x: Any, residuals: Any, jacobian: Any, xp: Any) -> Any:
        count, optional = len(self.unknowns), [unknown.is_optional for unknown in self.unknowns]
        is_required = ~np.array(optional + [False] * (len(self.equations) - count))
        is_unmet = newton.is_unmet(residuals, jacobian, xp) & is_required
        status = xp.zeros(x.shape[:-1])
        fails = {equation: is_unmet[..., i] for i, equation in enumerate(self.equations)}
        failures = _FAILURES | {equation: (code, code) for equation, code in self.failures}
        for index, equation in reversed(list(enumerate(self.equations))):
            below, above = failures.get(equation, (Status.TRIM_ENGINE,) * 2)
            code = xp.where(residuals[..., index] > 0, float(above), float(below))
            status = status if equation == "step" else xp.where(fails[equation], code, status)
        low, high = (xp.array([getattr(u, end) for u in self.unknowns]) for end in ("low", "high"))
        is_inside = (x - low > 1e-6) & (high - x > 1e-6)
        if {"lift", "pitch"} <= {
            *self.equations[:count]
        }:  # α is free, so the lever is what ran out
            lift, pitch = (is_inside[..., self.equations.index(n)] for n in ("lift", "pitch"))
            status = xp.where(fails["pitch"] & lift & ~pitch, float(Status.TRIM_PITCH), status)
        is_unconverged = is_unmet[..., :count].any(-1) & is_inside.all(-1)
        status = xp.where(is_unconverged, float(Status.TRIM_JUMP), status)
        is_too_fast = (status == Status.TRIM_IDLE.value) | (
            status == Status.TRIM_NEGATIVE_LIFT.value
        )
        # These failures take precedence, because they cause other imbalances.
        status = xp.where(fails["unsettled"], float(Status.TRIM_UNSETTLED), status)
        status = xp.where(
            fails["stopped engines"] & ~is_too_fast, float(Status.TRIM_ENGINE), status
        )
        if not self.must_balance:  # a propeller may be at rest, but it may not be running away
            is_off = ~(abs(residuals[..., :count]) < _START_TOLERANCE) & is_required[:count]
            is_stance = np.isin(np.array(self.equations[:count], str), GROUND_AXES)
            runs_away = is_off & ((x - low > 1e-6) | (residuals[..., :count] > 0))
            status = xp.where(runs_away.any(-1), float(Status.TRIM_PROPELLER), 0.0)
            status = xp.where((is_off & is_stance).any(-1), float(Status.TRIM_GROUND), status)
        status = xp.where(fails["step"] & (status == 0), float(Status.TRIM_STEP), status)
        sinks = (status == Status.TRIM_GROUND.value) & xp.isfinite(residuals).all(-1)
        return xp.where(fails["range"] & ~sinks, float(Status.TRIM_CONDITIONS), status)


def residual_name(equation: str) -> str:
    return slot_name("residual", equation)


@partial(jax.jit, static_argnums=0)
def _solve_traced(problem: TrimProblem, given: dict[str, jax.Array]) -> dict[str, jax.Array]:
    return _root(problem, given)[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _root(
    problem: TrimProblem, given: dict[str, jax.Array]
) -> tuple[jax.Array, dict[str, jax.Array]]:
    return problem.root(given)


@_root.defjvp
def _root_jvp(problem: TrimProblem, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """Differentiate the trim by the implicit function theorem. This is traced only if needed."""
    (given,), (x, values) = primals, _root(problem, *primals)
    # A failed trim must add zero, and never NaN, to a gradient that is summed over a batch.
    is_trimmed = values[STATUS] == 0
    changes = {name: jnp.where(is_trimmed, change, 0.0) for name, change in tangents[0].items()}

    def residuals(x: jax.Array, given: dict[str, jax.Array]) -> jax.Array:
        found = evaluate(problem.residuals, problem.named(x, given))
        return jnp.stack([found[equation] for equation in problem.equations[: len(x)]])

    def state(x: jax.Array, given: dict[str, jax.Array]) -> dict[str, jax.Array]:
        return problem.kept(evaluate(problem.state, problem.named(x, given)))

    moved = jnp.zeros_like(x)
    if len(x):
        matrix = jax.jacrev(residuals)(x, given)
        has_no_effect = (matrix == 0).all(axis=0)  # a lever at rest in its deadband
        left, residual_tangent = jax.jvp(partial(residuals, x), (given,), (changes,))
        is_optional = np.array([unknown.is_optional for unknown in problem.unknowns])
        is_left_out = is_optional & (x == 0) & ((left != 0) | has_no_effect)
        if not problem.must_balance:  # a propeller at rest stays so, whatever its residual does
            is_left_out |= x <= np.array([unknown.low for unknown in problem.unknowns]) + 1e-6
        matrix += jnp.diag(has_no_effect.astype(float))
        matrix = jnp.where(is_trimmed & ~is_left_out[:, None], matrix, jnp.eye(len(x)))
        residual_tangent = jnp.where(is_left_out, 0.0, residual_tangent)
        moved = -(newton.eliminate(matrix, jnp.eye(len(x))) * residual_tangent).sum(axis=1)
    _, changed = jax.jvp(state, (x, given), (moved, changes))
    return (x, values), (moved, changed | {STATUS: jnp.zeros(())})
