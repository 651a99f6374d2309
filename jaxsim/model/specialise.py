"""Specialisation of a model's step to one flight: what it must compute and carry."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import jax.numpy as jnp

from jaxsim.core.frame import Frame
from jaxsim.core.slots import END_LATENESS, STATUS, WRITES_LATENESS, owner_of, slot_name
from jaxsim.graph.nodes import Input, Node, Refusal, Value, is_exactly
from jaxsim.graph.ops import known_precision
from jaxsim.graph.program import Program, ancestors, computable
from jaxsim.model.base import Model
from jaxsim.parsers.errors import ModelError

_MAX_ITERATIONS = 8
_LATENESSES = (WRITES_LATENESS, END_LATENESS)


def input_name(name: str) -> str:
    return slot_name("input", name)


def output_name(name: str) -> str:
    return slot_name("output", name)


@dataclass(frozen=True)
class StepRequest:
    """Everything that a specialised step depends on. No field is a traced value."""

    variables: frozenset[str]  # the state's leaves
    constants: tuple[tuple[str, float], ...]
    frozen: frozenset[str]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    keep_all: bool
    is_float32: bool = field(default_factory=lambda: jnp.result_type(float) == jnp.float32)


@dataclass(frozen=True)
class Specialisation:
    """A step with its constants folded and its unused work removed."""

    program: Program  # from the state and the inputs, to the next state and the outputs
    carried: tuple[str, ...]
    constants: tuple[tuple[str, float], ...]  # of the state after the flight
    frozen: frozenset[str]
    eventless: Program | None  # the step without its events, for what they don't set themselves


def specialise(model: Model, request: StepRequest) -> Specialisation:
    """Build the smallest step that computes the requested outputs."""
    with known_precision(request.is_float32):
        frame, varying, touched = _fold_constants(model, request)
    outputs = {output_name(name): frame.branch()[name] for name in request.outputs}
    outputs |= {name: frame[name] for name in _LATENESSES if name in frame.values}
    changing = {name: frame[name] for name in model.flight_carried & (varying | request.frozen)}
    wanted = changing.keys() if request.keep_all else {*model.essential, *touched}
    carried = needed_state(outputs, changing, set(wanted))
    constants = {name: value for name, value in request.constants if name not in varying}
    program = Program.of(outputs | {name: changing[name] for name in carried})
    with known_precision(request.is_float32):
        eventless = _eventless(model, request, frame, program) if model.options.events else None
    return Specialisation(
        program=program,
        eventless=eventless,
        carried=carried,
        constants=model.non_default(constants),
        frozen=frozenset(changing.keys() - set(carried)),
    )


def _eventless(model: Model, request: StepRequest, flown: Frame, program: Program) -> Program:
    model.stages.run(frame := _first_frame(model, request, flown.before))
    results = {output_name(name): name for name in request.outputs}
    names = {key: results.get(key, key) for key, _ in program.outputs}
    found = {key: frame[n] for key, n in names.items() if n in frame.values and n != STATUS}
    return Program.of(computable(found))


def _first_frame(model: Model, request: StepRequest, before: Callable[[str], Value]) -> Frame:
    frame = Frame(model.layout, before, given=frozenset(request.inputs))
    frame.update({name: Input(input_name(name)) for name in request.inputs})
    return frame


def _fold_constants(model: Model, request: StepRequest) -> tuple[Frame, set[str], set[str]]:
    """Find which of the state's constants stay constant, by fixed-point iteration.

    Return the last frame, the names that vary, and the names that the inputs set.
    """
    constants, varying = dict(request.constants), set(request.variables)

    def before(name: str) -> Value | None:
        if name in request.frozen:
            return Refusal(lambda: _frozen_error(name))
        return Input(name) if name in varying else constants.get(name)

    for attempt in range(1, _MAX_ITERATIONS + 2):
        frame = _first_frame(model, request, before)
        touched = set(frame.values)
        model.flight_stages.run(frame)
        # An undefined property stays undefined: a conditional write gives it no initial value.
        steady = {
            n for n in model.flight_carried - varying - request.frozen if model.layout.defines(n)
        }
        old = Frame(model.layout, before)
        changed = {name for name in steady if not is_exactly(frame[name], old[name])}
        if not changed:
            break
        varying |= steady if attempt == _MAX_ITERATIONS else changed
    return frame, varying, touched


def needed_state(
    outputs: Mapping[str, Value], changing: Mapping[str, Value], wanted: set[str]
) -> tuple[str, ...]:
    """Return the names of the state variables that the outputs depend on.

    Where they can be computed, the ``wanted`` variables are included too, and so is all the memory
    of each component that runs, so that a later flight can resume that component.
    """
    optional = computable(changing)
    by_owner = defaultdict(list)
    for name in optional:
        by_owner[owner_of(name)].append(name)
    needed: set[str] = set()
    seen: dict[int, Node] = {}
    pending, found = list(outputs.values()), wanted & optional.keys()
    while pending or found:
        read = {node.name for node in ancestors(pending, seen) if isinstance(node, Input)}
        found |= {name for name in read if name in changing}
        found.update(*(by_owner.pop(owner_of(name), ()) for name in list(found)))
        pending = [changing[name] for name in found - needed]
        needed |= found
        found = set()
    return tuple(sorted(needed))


def _frozen_error(name: str) -> ModelError:
    return ModelError(
        f"this flight needs {owner_of(name)}, which was left out of an earlier one as "
        "nothing depended on it; fly that one with keep_all=True. If this flight starts from trim, "
        "give trim the inputs that it reads"
    )
