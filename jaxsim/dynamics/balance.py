"""Solves a trim's equations, by NumPy or within JAX's transforms, and says why it failed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.dynamics import newton
from jaxsim.engines.packing import interpreted
from jaxsim.frame import STATUS
from jaxsim.graph.program import Program
from jaxsim.state import State
from jaxsim.status import Status

_FAILURES = {  # by equation: when its residual is negative, and when it is positive
    "lift": (Status.TRIM_LIFT, Status.TRIM_NEGATIVE_LIFT),
    "thrust": (Status.TRIM_THRUST, Status.TRIM_IDLE),
    "torque": (Status.TRIM_THRUST,) * 2,
    "side": (Status.TRIM_SIDE,) * 2,
    "pitch": (Status.TRIM_PITCH,) * 2,
    "roll": (Status.TRIM_ROLL,) * 2,
    "yaw": (Status.TRIM_YAW,) * 2,
}


@dataclass(frozen=True)
class Problem:
    """Trim for one aircraft and one set of names, whatever their values."""

    unknowns: tuple[newton.Unknown, ...]
    equations: tuple[str, ...]
    residuals: Program
    state: Program
    constants: tuple[tuple[str, float], ...]
    frozen: frozenset[str]
    must_balance: bool

    def solve(self, given: Mapping[str, Any]) -> State:
        if any(isinstance(value, jax.core.Tracer) for value in given.values()):
            values = _solve_traced(self, {n: jnp.asarray(v, float) for n, v in given.items()})
        else:  # NumPy has the answer before XLA would have compiled
            given = {name: np.asarray(value, np.float64) for name, value in given.items()}
            with np.errstate(all="ignore"):
                x, status = self.root(given, np)
            values = self.state.eager(self.named(x, given)) | {STATUS: status}
            values = jax.device_put(
                {k: np.asarray(v, jnp.result_type(float)) for k, v in values.items()}
            )
        return State(values, self.constants, self.frozen)

    def named(self, x: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        return {**given, **{u.name: x[..., i] for i, u in enumerate(self.unknowns)}}

    def root(self, given: Mapping[str, Any], xp: Any) -> tuple[Any, Any]:
        def evaluate(points: Any) -> Any:
            if xp is np:
                found = self.residuals.eager(self.named(points, given))
            else:
                found = jax.vmap(lambda x: _play(self.residuals, self.named(x, given)))(points)
            return xp.stack([xp.broadcast_to(found[e], len(points)) for e in self.equations], -1)

        x, residuals, is_off = newton.solve(evaluate, list(self.unknowns), xp)
        status = xp.zeros(())
        for place, equation in reversed(list(enumerate(self.equations))):
            below, above = _FAILURES.get(equation, (Status.TRIM_ENGINE,) * 2)
            code = xp.where(residuals[place] > 0, float(above), float(below))
            status = xp.where(is_off[place], code, status)
        low, high = (xp.array([getattr(u, end) for u in self.unknowns]) for end in ("low", "high"))
        is_adrift = is_off[: len(x)].any() & ((x - low > 1e-6) & (high - x > 1e-6)).all()
        status = xp.where(is_adrift, float(Status.TRIM_JUMP), status)
        is_too_fast = (status == Status.TRIM_IDLE.value) | (
            status == Status.TRIM_NEGATIVE_LIFT.value
        )
        fails = dict(zip(self.equations, is_off, strict=True))
        # These explain whatever else is out of balance.
        status = xp.where(fails["unsettled"], float(Status.TRIM_UNSETTLED), status)
        status = xp.where(
            fails["stopped engines"] & ~is_too_fast, float(Status.TRIM_ENGINE), status
        )
        status = status if self.must_balance else xp.zeros(())
        return x, xp.where(fails["range"], float(Status.TRIM_CONDITIONS), status)


@partial(jax.jit, static_argnums=0)
def _solve_traced(problem: Problem, given: dict[str, jax.Array]) -> dict[str, jax.Array]:
    root, status = problem.root(lax.stop_gradient(given), jnp)
    # A failed trim has no slope: it must add nothing, NaN least of all, to a shared gradient.
    given = {name: jnp.where(status == 0, x, lax.stop_gradient(x)) for name, x in given.items()}

    def residuals(x: jax.Array) -> jax.Array:
        found = _play(problem.residuals, problem.named(x, given))
        return jnp.stack([found[equation] for equation in problem.equations[: len(x)]])

    def solve_linear(linear: Any, y: jax.Array) -> jax.Array:
        matrix = jax.jacfwd(linear)(jnp.zeros_like(y))
        is_idle = (matrix == 0).all(axis=0)  # a lever at rest in its deadband
        matrix = jnp.where(status == 0, matrix + jnp.diag(is_idle.astype(float)), jnp.eye(len(y)))
        return jnp.linalg.solve(matrix, y)

    x = (
        lax.custom_root(residuals, root, lambda _, found: found, solve_linear)
        if len(root)
        else root
    )
    return _play(problem.state, problem.named(x, given)) | {STATUS: status}


def _play(program: Program, inputs: Mapping[str, Any]) -> dict[str, jax.Array]:
    if not program.is_large:
        return program(inputs)
    return interpreted(
        program, {n: inputs[n] for n in program.inputs}, dict.fromkeys(dict(program.outputs), ())
    )
