"""Linear models about a state, by automatic differentiation."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxsim.aircraft import Aircraft
from jaxsim.airframe import turbulence, wind
from jaxsim.airframe.motion import Motion
from jaxsim.dynamics.conditions import Initial
from jaxsim.dynamics.interface import LINEAR_STATES
from jaxsim.dynamics.modes import LinearModel
from jaxsim.engines.loop import Values
from jaxsim.engines.packing import interpreted
from jaxsim.frame import Frame, memory_name
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.noise import key_inputs
from jaxsim.graph.ops import without_gradient
from jaxsim.graph.program import Program
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.errors import ModelError, ModelWarning
from jaxsim.planning import needed_state, output_name
from jaxsim.propulsion.system import lagging_states
from jaxsim.propulsion.tanks import FREEZE
from jaxsim.state import State
from jaxsim.status import Status

_AIRFRAMES = ("aero/", "atmosphere/", "external_reactions/", "inertia/", "propulsion/")


def linearize(
    aircraft: Aircraft,
    state: State,
    inputs: Iterable[str] = (),
    outputs: Iterable[str] | None = None,
    *,
    closed_loop: bool = False,
) -> LinearModel:
    """The linear model of small changes from ``state``, in float64. Fuel and map position are held.

    With the loops open, it is the airframe and its engines in continuous time: the controls hold
    still, and ``inputs`` are what they would write, such as ``fcs/elevator-pos-rad``. With them
    closed, it is one whole frame in discrete time, the controls' memory and every delay included:
    ``inputs`` are then commands and setpoints. The default ``outputs`` are the airframe's states.
    """
    aircraft.check(state)
    if any(isinstance(value, jax.core.Tracer) for value in state.values.values()):
        raise TypeError("linearize takes a state of plain numbers, outside jit and vmap")
    if status := Status(int(state.status)):
        raise ModelError(f"there is no flight to linearise: {status.cause}")
    ins = [aircraft.readable(name) for name in ([inputs] if isinstance(inputs, str) else inputs)]
    _check_inputs(aircraft, ins, closed_loop)
    named = aircraft.dynamics.linear_states
    outs = [outputs] if isinstance(outputs, str) else named if outputs is None else outputs
    outs = [aircraft.readable(name) for name in outs]
    program, memory = _one_frame(aircraft, state, ins, outs, closed_loop)
    with jax.enable_x64():
        jacobian, memory = _jacobian(aircraft, state, program, memory, ins, outs)
    states, size = [*named, *memory], len(named) + len(memory)
    for name in (name for i, name in enumerate(ins) if not jacobian[:, size + i].any()):
        if not closed_loop and name not in aircraft.written and not name.startswith(_AIRFRAMES):
            raise ModelError(
                f"{name} acts through the controls: use closed_loop=True, or an input that the "
                "airframe reads, such as fcs/elevator-pos-rad or fcs/throttle-pos-norm"
            )
        warnings.warn(f"a small change of {name} has no effect here", ModelWarning, stacklevel=2)
    kept = _coupled(jacobian, len(named), size)
    lags = {v: k for e in aircraft.airframe.engines for k, v in lagging_states(e).items()}
    if not closed_loop:
        fast = [i for i in kept if i >= len(named) and states[i] not in lags]
        jacobian, kept = _steadied(jacobian, size, fast), [i for i in kept if i not in fast]
        jacobian[:size] = (jacobian[:size] - np.eye(size, jacobian.shape[1])) / aircraft.dt
    return LinearModel(
        A=jacobian[np.ix_(kept, kept)],
        B=jacobian[kept, size:],
        C=jacobian[size:, kept],
        D=jacobian[size:, size:],
        states=tuple(lags.get(states[i], states[i]) for i in kept),
        inputs=tuple(ins),
        outputs=tuple(outs),
        dt=aircraft.dt if closed_loop else 0.0,
    )


def _check_inputs(aircraft: Aircraft, inputs: Sequence[str], is_closed: bool) -> None:
    for name in inputs:
        aircraft.settings({name: 0.0})  # it raises for what the airframe computes
        is_wind = name in wind.SETTINGS and not aircraft.dynamics.can_slip
        for is_wrong, cause in (
            (inputs.count(name) > 1, "is given twice"),
            (name in aircraft.dynamics.states, "is a state, and no input"),
            (not aircraft.reads(name) and name not in aircraft.written, "is read by nothing"),
            (is_closed and name in aircraft.written, "is written by the controls: open the loop"),
            (is_wind and not is_closed, "moves a point mass by its rate: use closed_loop=True"),
        ):
            if is_wrong:
                raise ModelError(f"{name} {cause}")


def _change(name: str) -> str:
    return memory_name("change", name)


def _named(motion: Motion) -> dict[str, Value]:
    values = (motion.airspeed, motion.alpha, motion.beta, *motion.rates, *motion.euler)
    return dict(zip(LINEAR_STATES, (*values, motion.place.altitude), strict=True))


def _one_frame(
    aircraft: Aircraft, state: State, inputs: Sequence[str], outputs: Sequence[str], is_closed: bool
) -> tuple[Program, list[str]]:
    """From changes in the named states and the inputs, and from the memory, to the next of each."""
    dynamics, held = aircraft.dynamics, state.held

    def before(name: str) -> Value | None:
        if name in aircraft.carried and aircraft.layout.defines(name):
            return Input(name)
        return float(held[name]) if name in held else None  # type: ignore[arg-type]

    frame = Frame(aircraft.layout, before)
    frame[FREEZE], frame[turbulence.KIND] = 1.0, 0.0
    at = _named(dynamics.observe(frame.fork())[0])
    at |= {name: at[name] + Input(_change(name)) for name in dynamics.linear_states}
    speed, alpha, beta, p, q, r, roll, pitch, heading, altitude = at.values()
    start = Initial(altitude, speed, None, heading, alpha, beta, roll, None, Vector(p, q, r), pitch)
    frame.update(dynamics.initial(start, frame))

    def move(names: Iterable[str]) -> None:
        for name in names:
            frame[name] += Input(_change(f"input {name}"))

    def hold_controls(frame: Frame) -> None:
        controls = frame.branch()
        aircraft.run_controls(controls)
        frame.values |= {name: without_gradient(x) for name, x in controls.values.items()}
        move(name for name in inputs if name in controls.values)

    unmoved = {name: frame[name] for name in inputs}
    move(inputs)
    frame.tick()
    aircraft.evaluate(frame, aircraft.run_controls if is_closed else hold_controls)
    results = {output_name(name): frame[name] for name in outputs}
    frame.update(unmoved)  # so α and the airspeed, as states, are against the wind as it was
    dynamics.integrate(frame)
    after = _named(dynamics.observe(replace(frame.fork(), settling=True))[0])
    results |= {_change(name): after[name] for name in dynamics.linear_states}
    changing = {name: frame[name] for name in aircraft.carried - set(dynamics.states)}
    memory = list(needed_state(results, changing, set()))
    return Program.of(results | {name: changing[name] for name in memory}), memory


def _jacobian(
    aircraft: Aircraft,
    state: State,
    program: Program,
    memory: list[str],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> tuple[np.ndarray, list[str]]:
    """Its rows are the states and then the outputs; its columns the states and then the inputs."""
    layout, held = aircraft.layout, Frame(aircraft.layout, state.held.get)
    shapes = {name: (layout.lengths[name],) if name in layout.lengths else () for name in memory}
    named = [_change(name) for name in aircraft.dynamics.linear_states]
    columns, rows = [*named, *memory, *(_change(f"input {n}") for n in inputs)], [*named, *memory]
    rows += map(output_name, outputs)
    point = {
        name: np.broadcast_to(np.asarray(held[name], float), shapes.get(name, ()))
        for name in {*program.inputs, *columns}
    }

    def step(moved: list[jax.Array]) -> jax.Array:
        arguments = point | dict(zip(columns, moved, strict=True))
        found = interpreted(
            _Step(program, tuple(shapes.items())), arguments, {n: shapes.get(n, ()) for n in rows}
        )
        return jnp.concatenate([jnp.ravel(found[name]) for name in rows])

    flat, unflatten = ravel_pytree([point[name] for name in columns])
    jacobian = np.array(jax.jit(jax.jacfwd(lambda x: step(unflatten(x))))(flat))
    names = [
        f"{name}[{i}]" if shapes[name] else name
        for name in memory
        for i in range(int(np.prod(shapes[name])))
    ]
    return jacobian, names


@dataclass(frozen=True)
class _Step:
    """The program on floats alone, with each delay line at its full length."""

    program: Program
    shapes: tuple[tuple[str, tuple[int, ...]], ...]

    def __call__(self, values: Values) -> Values:
        found = self.program(values | key_inputs(None))
        return found | {name: jnp.broadcast_to(found[name], shape) for name, shape in self.shapes}


def _coupled(jacobian: np.ndarray, named: int, size: int) -> list[int]:
    """The named states, and memory that both feels and affects them, or inputs and outputs."""
    links = jacobian != 0

    def reached(links: np.ndarray) -> np.ndarray:
        found = np.arange(size) < named
        found |= links[:size, size:].any(axis=1)
        while (more := found | links[:size, :size][:, found].any(axis=1)).sum() > found.sum():
            found = more
        return found

    return np.flatnonzero(reached(links) & reached(links.T)).tolist()


def _steadied(jacobian: np.ndarray, size: int, fast: list[int]) -> np.ndarray:
    """With the ``fast`` states at rest: they only carry rates and forces into the next frame."""
    at_rest = np.linalg.solve(np.eye(len(fast)) - jacobian[np.ix_(fast, fast)], jacobian[fast])
    return jacobian + jacobian[:, fast] @ at_rest
