"""Steady, straight flight: the state that ``Aircraft.trim`` returns."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.motion import TERRAIN
from jaxsim.airframe.propeller import acceleration_name, speed_name
from jaxsim.dynamics import newton
from jaxsim.dynamics.conditions import CLIMBS, CONDITIONS, initial_values
from jaxsim.dynamics.coordinated import AIRSPEED, ALPHA, FLIGHT_PATH, STATES
from jaxsim.engines.packing import interpreted
from jaxsim.frame import STATUS, Frame, memory_name
from jaxsim.graph.nodes import Input, Value, is_constant
from jaxsim.graph.ops import indicator, nonzero
from jaxsim.graph.program import Program, computable, input_names
from jaxsim.parsers.errors import ModelWarning
from jaxsim.parsers.names import indexed
from jaxsim.state import State
from jaxsim.status import Status

if TYPE_CHECKING:
    from jaxsim.aircraft import Aircraft

# Frames that it takes a value to get through every read of something not yet written. Work that
# repeats from one to the next is merged, so they cost little.
_PASSES = 10
_SETTLED = 0.01  # g and rad/s², from the last pass but one to the last

_THROTTLES = ("fcs/throttle-cmd-norm", "fcs/throttle-pos-norm")
# For each axis, the first of these that is free and has an effect is the one that trim moves.
_LEVERS = {
    "pitch": ("fcs/pitch-trim-cmd-norm", "fcs/elevator-cmd-norm", "fcs/elevator-pos-rad"),
    "roll": ("fcs/aileron-cmd-norm", "fcs/roll-trim-cmd-norm", "fcs/left-aileron-pos-rad"),
    "yaw": ("fcs/rudder-cmd-norm", "fcs/yaw-trim-cmd-norm", "fcs/rudder-pos-rad"),
}
_FAILURES = {  # by equation: when its residual is negative, and when it is positive
    "lift": (Status.TRIM_LIFT, Status.TRIM_NEGATIVE_LIFT),
    "thrust": (Status.TRIM_THRUST, Status.TRIM_IDLE),
    "pitch": (Status.TRIM_PITCH,) * 2,
    "roll": (Status.TRIM_ROLL,) * 2,
    "yaw": (Status.TRIM_YAW,) * 2,
}


def imbalance_name(equation: str) -> str:
    """Where a settling frame leaves what is out of balance."""
    return memory_name("imbalance", equation)


@dataclass(frozen=True)
class Problem:
    """Trim for one aircraft and one set of names, whatever their values."""

    unknowns: tuple[newton.Unknown, ...]
    equations: tuple[str, ...]
    residuals: Program
    state: Program
    constants: tuple[tuple[str, float], ...]
    frozen: frozenset[str]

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
            low, high = _FAILURES.get(equation, (Status.TRIM_ENGINE,) * 2)
            code = xp.where(residuals[place] > 0, float(high), float(low))
            status = xp.where(is_off[place], code, status)
        is_too_fast = (status == Status.TRIM_IDLE.value) | (
            status == Status.TRIM_NEGATIVE_LIFT.value
        )
        # These explain whatever else is out of balance.
        status = xp.where(is_off[-3], float(Status.TRIM_UNSETTLED), status)
        status = xp.where(is_off[-2] & ~is_too_fast, float(Status.TRIM_ENGINE), status)
        return x, xp.where(is_off[-1], float(Status.TRIM_CONDITIONS), status)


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

    x = lax.custom_root(residuals, root, lambda _, found: found, solve_linear)
    return _play(problem.state, problem.named(x, given)) | {STATUS: status}


def _play(program: Program, inputs: Mapping[str, Any]) -> dict[str, jax.Array]:
    if not program.is_large:
        return program(inputs)
    return interpreted(program, {n: inputs[n] for n in program.inputs}, dict(program.outputs))


def pose(aircraft: Aircraft, names: frozenset[str]) -> Problem:
    """``names`` are the conditions and settings that will be given."""
    engines = aircraft.airframe.engines
    # A lever that the controls write is the last resort: they are then kept from it while trimming.
    options = {
        axis: [(lever, is_held) for is_held in (False, True) for lever in levers]
        for axis, levers in (_LEVERS | ({"thrust": _THROTTLES} if engines else {})).items()
    }
    while True:
        levers = {axis: choices[0] for axis, choices in options.items() if choices}
        imbalances, stored, overwritten = _settle(aircraft, names, levers)
        witness = {axis: "propeller 0" if axis == "thrust" else axis for axis in levers}
        idle = {a for a in levers if _trial(a) not in input_names([imbalances[witness[a]]])}
        if not idle | overwritten:
            break
        for axis in idle | overwritten:
            options[axis].pop(0)
    for lever in (lever for lever, is_held in levers.values() if is_held):
        cause = f"the controls write {lever}, so they take it over from trim in the first frame"
        warnings.warn(cause, ModelWarning, stacklevel=3)

    # Each equation, with the range and first guess of the unknown that answers for it.
    low, high = aircraft.alpha_limits
    ranges = {"lift": (low, high, min(max(0.03, low), high))}
    ranges |= {axis: (0.0, 1.0, 0.7) if axis == "thrust" else (-1.0, 1.0, 0.0) for axis in levers}
    if _glides(aircraft, names):
        ranges["thrust"] = (-1.5, 0.0, -0.05)
    for index, engine in enumerate(engines):
        fastest = engine.piston.max_rpm / (60 * engine.propeller.gear_ratio)
        ranges[f"propeller {index}"] = (0.05 * fastest, 2 * fastest, 0.8 * fastest)
    equations = list(ranges)
    unknowns = tuple(
        newton.Unknown(_trial(name), *ranges[name], equations.index(witness.get(name, name)))
        for name in equations
    )
    # These must balance even with nothing to move. A point mass feels no yawing moment.
    unaided = ("thrust", "pitch", "roll") if aircraft.command == "surfaces" else ("thrust",)
    equations += [
        *(name for name in unaided if name not in ranges),
        "unsettled",
        "stopped engines",
        "range",
    ]

    known = computable(stored)
    constants = {n: v for n, v in known.items() if is_constant(v) and n not in STATES and v == v}
    return Problem(
        unknowns=unknowns,
        equations=tuple(equations),
        residuals=Program.of({name: imbalances[name] for name in equations}),
        state=Program.of({name: v for name, v in known.items() if name not in constants}),
        constants=aircraft.notable(constants),
        frozen=frozenset(stored.keys() - known.keys()),
    )


def _trial(equation: str) -> str:
    return memory_name("trial", equation)


def _glides(aircraft: Aircraft, names: frozenset[str]) -> bool:
    return not aircraft.airframe.engines and names.isdisjoint(CLIMBS)


def _settle(
    aircraft: Aircraft, names: frozenset[str], levers: Mapping[str, tuple[str, bool]]
) -> tuple[dict[str, Value], dict[str, Value], set[str]]:
    """What is out of balance, what the state must hold, and the axes whose levers were lost."""
    engines = range(len(aircraft.airframe.engines))
    frame = Frame(aircraft.layout, settling=True)
    frame.update({indexed("fcs/mixture-cmd-norm", index): 1.0 for index in engines})
    frame.update({name: Input(name) for name in sorted(names) if name not in CONDITIONS})
    conditions = {name: Input(name) for name in names if name in CONDITIONS}
    frame.update(initial_values(conditions, frame[TERRAIN]))

    pinned = {ALPHA: Input(_trial("lift"))}
    pinned |= {speed_name(index): Input(_trial(f"propeller {index}")) for index in engines}
    trials = {}
    for axis, (lever, is_held) in levers.items():
        for name in (indexed(lever, index) for index in (engines if axis == "thrust" else (0,))):
            trials[axis, name] = frame[name] = Input(_trial(axis))
            pinned |= {name: frame[name]} if is_held else {}
    if _glides(aircraft, names):
        pinned[FLIGHT_PATH] = Input(_trial("thrust"))
    frame.pinned = pinned
    frame.update(pinned)
    # The airframe goes first, so that the controls never latch on air data that isn't there yet.
    aircraft.advance(frame, with_controls=False)
    for _ in range(_PASSES - 1):
        aircraft.advance(frame)
    before = _imbalances(frame, len(engines))
    aircraft.advance(frame)
    imbalances = _imbalances(frame, len(engines))
    change = sum(abs(imbalances[name] - before[name]) for name in _FAILURES)
    imbalances["unsettled"] = indicator(change > _SETTLED)
    stored = {
        name: value
        for name, value in frame.values.items()
        if name in aircraft.carried
        or (name not in aircraft.written and _is_setting(aircraft, name))
    }
    return imbalances, stored, {axis for (axis, name), x in trials.items() if frame[name] is not x}


def _is_setting(aircraft: Aircraft, name: str) -> bool:
    return name in aircraft.layout.defaults or name in aircraft.needed or name.endswith(" value")


def _imbalances(frame: Frame, engine_count: int) -> dict[str, Value]:
    """Each of about the size of one, when it is far from balance."""
    engines = [indexed("propulsion/engine", index) for index in range(engine_count)]
    return {
        "lift": frame[imbalance_name(FLIGHT_PATH)] * frame[AIRSPEED] / GRAVITY,
        "thrust": frame[imbalance_name(AIRSPEED)] / GRAVITY,
        **{axis: frame[imbalance_name(axis)] for axis in _LEVERS},
        **{f"propeller {i}": frame[acceleration_name(i)] / 10.0 for i in range(engine_count)},
        "stopped engines": sum((1.0 - frame[f"{engine}/set-running"] for engine in engines), 0.0),
        "range": indicator(nonzero(frame[STATUS])),
    }
