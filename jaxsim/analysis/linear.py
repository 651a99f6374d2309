"""Linear models about a state, by automatic differentiation."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.airframe import turbulence, wind
from jaxsim.analysis.feedback import with_probes
from jaxsim.analysis.modes import LinearModel
from jaxsim.backends.loop import Values
from jaxsim.backends.packing import Packing
from jaxsim.compiler.arrays import on_arrays
from jaxsim.compiler.code import Code
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.compiler.scalarise import scalar_inputs, scalarise
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import STATUS, owner_of, slot_name
from jaxsim.core.state import State
from jaxsim.core.status import Status
from jaxsim.dynamics.conversion import as_initial, linear_states
from jaxsim.dynamics.motion_stages import PropagationStage
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.noise import KEY_WORDS, key_inputs
from jaxsim.graph.ops import without_gradient
from jaxsim.graph.program import Program
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.specialise import input_name, needed_state, output_name
from jaxsim.parsers.errors import ModelError, warn
from jaxsim.propulsion.powerplant import lagging_states
from jaxsim.propulsion.tanks import FREEZE

_CHANGE = "change"  # the owner of the perturbations, which are zero at the operating point
_AIRFRAME_PREFIXES = ("aero/", "atmosphere/", "external_reactions/", "inertia/", "propulsion/")
_CHUNK_SIZE = 8192  # derivatives of each value, few enough for NumPy to stay in the CPU's cache


def linearize(
    aircraft: Aircraft,
    state: State,
    inputs: Iterable[str] = (),
    outputs: Iterable[str] | None = None,
    *,
    closed_loop: bool = False,
) -> LinearModel:
    """Linearise an aircraft about a state, by automatic differentiation in float64.

    Fuel and the position on the map are held constant, and turbulence is off.

    The open-loop model is the airframe and its engines, in continuous time, with the controls'
    outputs held constant. The closed-loop model is one whole frame, in discrete time, including
    the controls' memory and every delay. In it, backlash, deadbands and rate limits count as unit
    gains, as they do in ``margins``.

    Args:
        aircraft: the aircraft.
        state: the operating point: one untraced state, such as a trim or a flight's ``final``.
        inputs: the input properties. In open loop, they are those that the controls would write,
            such as ``fcs/elevator-pos-rad``. In closed loop, they are commands and setpoints. One
            that has no effect gives a ``ModelWarning``.
        outputs: the output properties. The default is the airframe's states.
        closed_loop: whether the controls run.

    Returns:
        The model of small perturbations, in the properties' own units.

    Raises:
        ModelError: if a name is unknown or can't be an input, or the aircraft isn't flying.
        TypeError: if ``state`` is traced.
        ValueError: if ``state`` is a batch, or another aircraft's.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> model = jaxsim.linearize(aircraft, start, inputs=["fcs/elevator-pos-rad"])
        >>> mode = next(mode for mode in model.modes() if mode.name == "short period")
        >>> round(mode.frequency, 1), round(mode.damping, 2)
        (4.3, 0.63)
    """
    model = aircraft.model
    model.check(state)
    if is_traced(state):
        raise TypeError("linearize takes a state of plain numbers, outside jit and vmap")
    if status := Status(int(state.status)):
        raise ModelError(f"there is no flight to linearise: {status.cause}")
    ins = [model.readable(name) for name in ([inputs] if isinstance(inputs, str) else inputs)]
    check_inputs(model, ins, closed_loop)
    named = model.dynamics.linear_states
    outs = [outputs] if isinstance(outputs, str) else named if outputs is None else outputs
    outs = [model.readable(name) for name in outs]
    variant = with_probes(model, (), is_ideal=True) if closed_loop else model
    (jacobian,), memory = frame_jacobians(variant, state, ins, outs, closed_loop)
    states, size = [*named, *memory], len(named) + len(memory)
    for name in (name for i, name in enumerate(ins) if not jacobian[:, size + i].any()):
        if (
            not closed_loop
            and name not in model.written
            and not name.startswith(_AIRFRAME_PREFIXES)
        ):
            raise ModelError(
                f"{name} acts through the controls: use closed_loop=True, or an input that the "
                "airframe reads, such as fcs/elevator-pos-rad or fcs/throttle-pos-norm"
            )
        warn(f"a small change of {name} has no effect here")
    kept = coupled(jacobian, len(named), size)
    lags = {v: k for e in model.airframe.engines for k, v in lagging_states(e).items()}
    if not closed_loop:
        fast = [i for i in kept if i >= len(named) and states[i] not in lags]
        jacobian, kept = _residualise(jacobian, size, fast), [i for i in kept if i not in fast]
        jacobian[:size] = (jacobian[:size] - np.eye(size, jacobian.shape[1])) / model.dt
    return LinearModel(
        A=jacobian[np.ix_(kept, kept)],
        B=jacobian[kept, size:],
        C=jacobian[size:, kept],
        D=jacobian[size:, size:],
        states=tuple(lags.get(states[i], states[i]) for i in kept),
        inputs=tuple(ins),
        outputs=tuple(outs),
        dt=model.dt if closed_loop else 0.0,
    )


def frame_jacobians(
    model: AircraftModel,
    states: State,
    inputs: Sequence[str],
    outputs: Sequence[str],
    is_closed: bool,
) -> tuple[np.ndarray, list[str]]:
    """Return one frame's Jacobian at each state of a batch, and the memory variables' names.

    A single state counts as a batch of one. The rows are the airframe's states, the memory and the
    outputs. The columns are the airframe's states, the memory and the inputs.
    """
    variables = frozenset(states.values)
    step = _one_frame(model, variables, states.constants, (*inputs,), (*outputs,), is_closed)
    held, count = Frame(model.layout, states.held.get), np.size(states.values[STATUS])
    shapes = dict(step.shapes)

    def batched(name: str) -> np.ndarray:
        value = np.asarray(0.0 if owner_of(name) == _CHANGE else held[name], float)
        value = value.reshape(count, -1) if name in variables else value
        return np.broadcast_to(value, (count, math.prod(shapes.get(name, ()))))

    names = [*step.columns, *sorted(set(step.program.inputs) - {*step.columns, *KEY_WORDS})]
    found = _jacobians(step, (*names,), np.concatenate(list(map(batched, names)), axis=1))
    memory = [
        f"{name}[{i}]" if shape else name
        for name, shape in step.shapes
        for i in range(math.prod(shape))
    ]
    return found, memory


def check_inputs(model: AircraftModel, inputs: Sequence[str], is_closed: bool) -> None:
    model.refuse_rudder(dict.fromkeys(inputs, math.nan))
    for name in inputs:
        model.settings({name: 0.0})  # it raises for what the airframe computes
        is_wind = name in wind.SETTINGS and not model.dynamics.can_slip
        for is_wrong, cause in (
            (inputs.count(name) > 1, "is given twice"),
            (name in model.dynamics.states, "is a state, so it can't be an input"),
            (not model.reads(name) and name not in model.written, "is read by nothing"),
            (is_closed and name in model.written, "is written by the controls: open the loop"),
            (is_wind and not is_closed, "moves a point mass by its rate: use closed_loop=True"),
        ):
            if is_wrong:
                raise ModelError(f"{name} {cause}")


def _change(name: str) -> str:
    return slot_name(_CHANGE, name)


def _perturb(inputs: Iterable[str], frame: Frame) -> None:
    for name in inputs:
        frame[name] += Input(_change(input_name(name)))


@dataclass(frozen=True)
class _HeldControlsStage(ControlsStage):
    """The controls in open loop: their outputs are constant, except for the perturbed inputs."""

    inputs: tuple[str, ...]

    def step(self, frame: Frame) -> None:
        super().step(controls := frame.branch())
        frame.values |= {name: without_gradient(x) for name, x in controls.values.items()}
        _perturb((name for name in self.inputs if name in controls.values), frame)


@lru_cache(maxsize=8)
def _one_frame(
    model: AircraftModel,
    variables: frozenset[str],
    constants: tuple[tuple[str, float], ...],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    is_closed: bool,
) -> "_LinearisedFrame":
    """Build the map from the memory and perturbed states and inputs to their next values."""
    dynamics, layout, known = model.dynamics, model.layout, dict(constants)

    def before(name: str) -> Value | None:
        is_memory = name in model.carried and layout.defines(name)
        return Input(name) if is_memory or name in variables else known.get(name)

    frame = Frame(model.layout, before)
    frame[FREEZE], frame[turbulence.KIND] = 1.0, 0.0
    at = linear_states(dynamics.observe(frame.fork()).motion)
    at |= {name: at[name] + Input(_change(name)) for name in dynamics.linear_states}
    frame.update(dynamics.initial(as_initial(at), frame))

    unperturbed = {name: frame[name] for name in inputs}
    _perturb(inputs, frame)
    stages = model.stages.without(PropagationStage)
    if not is_closed:
        stages = stages.replacing(ControlsStage, _HeldControlsStage(model.description, inputs))
    stages.run(frame)
    results = {output_name(name): frame[name] for name in outputs}
    frame.update(unperturbed)  # the states α and airspeed are relative to the unperturbed wind
    dynamics.integrate(frame)
    after = linear_states(dynamics.observe(replace(frame.fork(), in_trim=True)).motion)
    results |= {_change(name): after[name] for name in dynamics.linear_states}
    changing = {name: frame[name] for name in model.carried - set(dynamics.states)}
    memory = list(needed_state(results, changing, set()))
    states = [*map(_change, dynamics.linear_states), *memory]
    return _LinearisedFrame(
        Program.of(results | {name: changing[name] for name in memory}),
        shapes=tuple((n, (layout.lengths[n],) if n in layout.lengths else ()) for n in memory),
        columns=(*states, *(_change(input_name(name)) for name in inputs)),
        rows=(*states, *map(output_name, outputs)),
    )


@dataclass(frozen=True)
class _LinearisedFrame:
    """A frame as a function of floats only, with each delay line at its full length."""

    program: Program
    shapes: tuple[tuple[str, tuple[int, ...]], ...]  # of the memory
    columns: tuple[str, ...]
    rows: tuple[str, ...]

    def packing(self, names: Iterable[str]) -> Packing:
        shapes = dict(self.shapes)
        return Packing(tuple((name, shapes.get(name, ())) for name in names))

    def __call__(self, values: Values) -> Values:
        found = self.program(values | key_inputs(None))
        return found | {name: jnp.broadcast_to(found[name], shape) for name, shape in self.shapes}


def _jacobians(step: _LinearisedFrame, names: tuple[str, ...], points: np.ndarray) -> np.ndarray:
    """Return the Jacobian at each point. A point holds ``names``, which begin with the columns."""
    tangent, values, changes, rows = _tangent_code(step, names)
    jacobians = np.empty((len(points), rows, len(changes)))
    directions = dict(zip(changes, np.eye(len(changes)), strict=True))
    count = max(_CHUNK_SIZE // len(changes), 1)
    for first in range(0, len(points), count):
        at = dict(zip(values, points[first : first + count].T[..., None], strict=True))
        for row, found in enumerate(tangent(at | directions)):
            jacobians[first : first + count, row] = found
    return jacobians


@lru_cache(maxsize=8)
def _tangent_code(
    step: _LinearisedFrame, names: tuple[str, ...]
) -> tuple[Callable[..., list], list[int], list[int], int]:
    """Return the JVP in NumPy, the ids of its point and its tangent, and its result's size."""
    ins, outs, code = step.packing(names), step.packing(step.rows), Code(np.dtype(np.float64))
    sizes = sum(ins.sizes), sum(step.packing(step.columns).sizes)

    def tangent(point: jax.Array, change: jax.Array) -> jax.Array:
        moved, fixed = step.packing(step.columns), step.packing(names[len(step.columns) :])
        held = fixed.unpack(point[len(change) :])
        return jax.jvp(
            lambda x: outs.pack(step(moved.unpack(x) | held)), [point[: len(change)]], [change]
        )[1]

    kinds = [jax.ShapeDtypeStruct((size,), code.real) for size in sizes]
    point, change = (scalar_inputs(code, index, kind) for index, kind in enumerate(kinds))
    with jax.enable_x64():
        jaxpr = jax.make_jaxpr(tangent)(*kinds)
    (result,) = scalarise(code, jaxpr, [point, change], is_large=True)
    return on_arrays(code, result.tolist()), point.tolist(), change.tolist(), len(result)


def coupled(jacobian: np.ndarray, named: int, size: int) -> list[int]:
    """Return the indices of the states to keep in a linear model.

    They are the first ``named`` states, and the memory that lies on a path from those or the inputs
    to those or the outputs.
    """
    links = jacobian != 0

    def reached(links: np.ndarray) -> np.ndarray:
        found = np.arange(size) < named
        found |= links[:size, size:].any(axis=1)
        while (more := found | links[:size, :size][:, found].any(axis=1)).sum() > found.sum():
            found = more
        return found

    return np.flatnonzero(reached(links) & reached(links.T)).tolist()


def _residualise(jacobian: np.ndarray, size: int, fast: list[int]) -> np.ndarray:
    """Replace the ``fast`` states by their steady-state values.

    Those states only carry rates and forces into the next frame.
    """
    at_rest = np.linalg.solve(np.eye(len(fast)) - jacobian[np.ix_(fast, fast)], jacobian[fast])
    return jacobian + jacobian[:, fast] @ at_rest
