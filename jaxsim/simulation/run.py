"""The part of running a model over many frames that ``simulate`` and ``replay`` share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.loop import Values
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.frame import Frame
from jaxsim.core.slots import owner_of
from jaxsim.core.state import State
from jaxsim.graph.nodes import Input
from jaxsim.graph.noise import KEY_WORDS, key_inputs
from jaxsim.graph.program import Program, computable
from jaxsim.model.base import Model, refuse_batches
from jaxsim.model.specialise import Specialisation, StepRequest, input_name, specialise


def as_floats(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert values to float arrays. Prefer NumPy, as JAX compiles a conversion for each shape."""
    dtype = jnp.result_type(float)
    return {
        name: jnp.asarray(value, dtype)
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value))
        else np.asarray(value, dtype)
        for name, value in values.items()
    }


def at_rest(
    model: Model, start: State, params: Mapping[str, Any], names: Iterable[str]
) -> dict[str, Any]:
    """Return properties in a state, before any input. One that needs an input is zero."""
    start = model.with_settings(start, as_floats(model.settings(params)))
    constants, found = dict(start.constants), dict.fromkeys(names, np.zeros(()))
    frame = Frame(
        model.layout,
        lambda name: Input(name) if name in start.values else constants.get(name),
        in_trim=True,
    )
    model.stages.run(frame)
    program = Program.of(computable({name: frame[name] for name in found}))
    values = as_floats(start.values)
    # Under jit, arithmetic on a JAX array is traced even if the array isn't.
    return found | (program(values) if is_traced(values) else program.eager(jax.device_get(values)))


def with_watched(model: Model, start: State) -> State:
    """Return the state with the properties that only events need from before the first frame."""
    names = (model.flight_carried - model.carried) & model.written - start.held.keys()
    if not names:
        return start
    values = start.values | as_floats(at_rest(model, start, {}, sorted(names)))
    return replace(start, values=values, frozen=start.frozen.difference(names))


@dataclass(frozen=True)
class Run:
    """A specialised step, with the state and the inputs that it runs from."""

    model: Model
    plan: Specialisation
    start: State
    inputs: dict[str, Any]
    steps: int

    @staticmethod
    def of(
        model: Model,
        start: State,
        params: Mapping[str, Any],
        inputs: dict[str, Any],
        steps: int,
        outputs: Sequence[str],
        keep_all: bool = False,
    ) -> "Run":
        """Check the inputs, apply ``params``, and specialise the step to the ``outputs``."""
        for name, value in inputs.items():
            if value.shape not in ((), (steps,)):
                raise ValueError(
                    f"the input {owner_of(name)} has the shape {value.shape}; expected one "
                    f"number, or one for each of the {steps} steps. For a batch, use jax.vmap"
                )
        refuse_batches(params)
        settings = as_floats(model.settings(params))
        start = model.with_settings(replace(start, values=as_floats(start.values)), settings)
        start = with_watched(model, start)
        request = StepRequest(
            frozenset(start.values),
            start.constants,
            start.frozen,
            tuple(inputs),
            tuple(sorted(set(outputs))),
            keep_all,
        )
        model.warn_of_unused(
            n for n in {*settings, *inputs} if n in model.written or n not in outputs
        )
        return Run(model, model.cached(specialise, request), start, inputs, steps)

    def initial_state(self) -> Values:
        """Return the model's part of the loop's carry, before the first frame."""
        layout = self.model.layout
        before = Frame(layout, self.start.held.get)
        state = as_floats({name: before[name] for name in self.plan.carried})
        for name in state.keys() & layout.lengths.keys():
            state[name] = jnp.broadcast_to(state[name], (layout.lengths[name],))
        return state

    def operands(
        self, held: Values, carry: Values, key: jax.Array | None
    ) -> tuple[Values, Values, Values]:
        """Return a loop's constants, carry and rows. ``held`` and ``carry`` add to the model's."""
        state, reads = self.initial_state(), set(self.plan.program.inputs)
        inputs = {input_name(name): value for name, value in self.inputs.items()}
        given = self.start.values | inputs | (key_inputs(key) if KEY_WORDS[0] in reads else {})
        given = {name: given[name] for name in reads - state.keys() - carry.keys()}
        rows = {name: value for name, value in given.items() if name in inputs and value.shape}
        held = held | {name: value for name, value in given.items() if name not in rows}
        return held, state | carry, rows

    def final(self, carry: Values) -> State:
        """Return the state after the last frame, from the loop's final carry."""
        last = {name: value[-1] if value.shape else value for name, value in self.inputs.items()}
        last |= {name: carry[input_name(name)] for name in last if input_name(name) in carry}
        settings = self.start.assign(last, self.model.layout).values
        values = {name: v for name, v in settings.items() if name not in self.model.flight_written}
        values |= {name: carry[name] for name in self.plan.carried}
        constants = tuple(item for item in self.plan.constants if item[0] not in values)
        values = {name: jnp.asarray(value) for name, value in values.items()}
        return replace(self.start, values=values, constants=constants, frozen=self.plan.frozen)
