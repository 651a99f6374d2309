"""Assembly of one flight's loop from the model's step and the flight's observers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.airframe.turbulence import refuse_turbulence
from jaxsim.backends import choice
from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.periods import run_in_periods
from jaxsim.core.slots import FRAMES, STATUS
from jaxsim.core.state import State
from jaxsim.core.status import is_trim_failure
from jaxsim.events.firing import reported_names
from jaxsim.graph import noise
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.specialise import input_name, output_name
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.events import EventRule
from jaxsim.simulation import observers
from jaxsim.simulation.control_loop import ControlLoop, fits_in_kernel
from jaxsim.simulation.flight import Flight
from jaxsim.simulation.observers import COST, IS_BLANK, seen_slot
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.reducers import Reducer, bound_signal
from jaxsim.simulation.run import Run, as_floats, at_rest
from jaxsim.simulation.step import FlightStep
from jaxsim.simulation.user_functions import (
    BoundController,
    Controller,
    CostFunction,
    Reading,
    bind,
    bind_controller,
)


class AssembledFlight:
    """A case whose names have been checked, and whose step has been specialised to it."""

    def __init__(
        self,
        model: AircraftModel,
        start: State,
        steps: int,
        params: Mapping[str, Any],
        inputs: Mapping[str, Any],
        record: Iterable[str],
        cost: CostFunction | None,
        controller: Controller | Policy | None,
        controller_every: int,
        engine: str,
        keep_all: bool,
        reducers: Mapping[str, Reducer],
    ) -> None:
        model.check(start)
        self._names = [model.readable(name) for name in record]
        earlier = {name: x for name, x in start.values.items() if observers.is_observer_slot(name)}
        start = replace(start, values={n: x for n, x in start.values.items() if n not in earlier})
        if not model.settings(params).keys().isdisjoint(model.dynamics.states):
            earlier = {}  # the state jumps, so no rate may be taken across the jump
        inputs, commands = model.settings(as_floats(inputs)), dict[str, Any]()

        attached = [observers.attach_recorder(tuple(sorted(set(self._names))))]
        if cost:
            attached.append(observers.attach_cost(bind(cost, model.readable), earlier))
        self._reductions: dict[str, Any] = {}
        for number, (name, reducer) in enumerate(sorted(reducers.items())):
            signal = bound_signal(reducer, model.readable)
            attached.append(observers.attach_reducer(number, reducer, signal, earlier))
            self._reductions[name] = attached[-1].observer

        def at_start(names: list[str]) -> Values:
            found = at_rest(model, start, params, names) if names else {}
            return found | {name: jnp.ravel(x)[0] for name, x in inputs.items() if name in found}

        self._engine, self._control = engine, None
        match _placed(model, controller, controller_every, engine):
            case BoundController() as bound:
                unread = at_start(observers.reads_without_history(bound, earlier))
                attached.append(law := observers.attach_controller(bound, earlier, unread))
                commands = {name: law.initial[input_name(name)] for name in bound.commands}
            case ControlLoop() as control:
                unread = at_start(
                    [n for n in control.names if seen_slot(Reading(n)) not in earlier]
                )
                attached.append(control.attach(earlier, unread))
                self._control, commands = control, dict.fromkeys(control.commands, 0.0)
        commands = as_floats(commands)
        for name in inputs.keys() & commands:
            raise ModelError(f"{name} is given both as an input and by the controller")
        # Like a traced value, a controller's command is unknown until the flight runs.
        self._unknown = dict.fromkeys(commands, np.nan)
        set_by_events = {each.name: np.nan for e in model.options.events for each in e.assignments}
        model.refuse_rudder(model.settings(params) | inputs | self._unknown | set_by_events)
        self._unknown |= set_by_events

        self._observers = tuple(each.observer for each in attached)
        self._constants = {name: x for each in attached for name, x in each.constants.items()}
        status = start.values[STATUS]
        carry = {IS_BLANK: ~is_trim_failure(status), STATUS: status}
        self._carry = as_floats(
            carry | {n: x for each in attached for n, x in each.initial.items()}
        )
        outputs = [STATUS, *(r.name for observer in self._observers for r in observer.reads)]
        outputs += [name for rule in model.options.events for name in reported_names(rule)]
        self._start = start
        self._run = Run.of(model, start, params, inputs | commands, steps, outputs, keep_all)

    @property
    def noise_streams(self) -> dict[str, bool]:
        """The streams of random numbers that the flight draws, and whether each is Gaussian."""
        return noise.streams_of(self._run.plan.program)

    def fly(self, every: int, key: jax.Array | None, block_means: Mapping[str, Any]) -> Flight:
        """Run the loop on a back end, sampling the records after each ``every`` frames."""
        run, program = self._run, self._run.plan.program
        if key is None:
            refuse_turbulence(run.plan.carried, run.start.held | run.inputs | self._unknown)
        eventless, rows = run.plan.eventless, self._noise_rows(block_means, key)
        if rows:
            program = noise.with_given(program, rows)
            eventless = eventless and noise.with_given(eventless, rows)
        step = FlightStep(program, self._observers, run.model.dt, eventless)
        sampled = tuple(sorted(set(map(output_name, self._names))))
        loop = Loop(step, run.steps, every, sampled, program.is_large)
        constants, carry, inputs = run.operands(self._constants, self._carry, key)
        rows, memory = inputs | {noise.given_name(stream): x for stream, x in rows.items()}, None
        if control := self._control:
            first, between = control.first_state(carry), partial(control, key)
            carry, last, samples, chosen = run_in_periods(
                control.every, between, first, loop, constants, carry, rows, self._engine
            )
            carry, memory = carry | control.final_slots(carry, last, run.steps), last.memory
        else:
            carry, samples, chosen = choice.run(loop, constants, carry, rows, self._engine)
        first_frame = jnp.asarray(run.start.values.get(FRAMES, 0.0), float)
        return Flight(
            records={name: samples[output_name(name)] for name in self._names},
            cost=_cost_if_flown(carry.get(COST, 0.0), carry[STATUS], carry[IS_BLANK]),
            final=self._final(carry),
            first_frame=first_frame,
            dt=run.model.dt,
            every=every,
            samples=run.steps // every,
            choice=chosen,
            memory=memory,
            events={rule.name: _report(rule, carry) for rule in run.model.options.events},
            reduced={
                name: each.result(carry, first_frame, carry[FRAMES], run.model.dt)
                for name, each in self._reductions.items()
            },
        )

    def unflown_final(self) -> State:
        """Return a state with the structure of the flight's final state, and the start's values."""
        final = self._final(self._run.initial_state() | self._carry)
        unchanged: Values = self._run.model.layout.defaults | self._start.held
        values = {name: unchanged.get(name, value) for name, value in final.values.items()}
        for name, value in as_floats(values).items():
            shape = final.values[name].shape
            values[name] = value if value.shape == shape else jnp.broadcast_to(value, shape)
        return replace(final, values=values)

    def _noise_rows(self, block_means: Mapping[str, Any], key: jax.Array | None) -> Values:
        if not block_means:
            return {}
        key, steps = jax.random.key(0) if key is None else key, self._run.steps
        return {
            name: noise.from_block_means(block_means[name], noise.stream_key(key, name), steps, x)
            for name, x in self.noise_streams.items()
            if name in block_means
        }

    def _final(self, carry: Values) -> State:
        final = self._run.final(carry)
        resumed = {STATUS}.union(*(observer.resumed for observer in self._observers))
        return replace(final, values=final.values | {name: carry[name] for name in resumed})


def _placed(
    model: AircraftModel, controller: Controller | Policy | None, every: int, engine: str
) -> BoundController | ControlLoop | None:
    """Return a controller as it will run: within the step, or between periods of the flight."""
    if controller is None:
        return None
    if isinstance(controller, Policy):
        return ControlLoop(model, controller, every)
    if every == 1:
        bound = bind_controller(lambda p: model.settings(controller(p)), model.readable)
        if engine == "scan" or fits_in_kernel(bound.function.traced):
            return bound
    return ControlLoop(model, Policy(lambda p, *_: (controller(p), None)), every)


def _report(rule: EventRule, carry: Values) -> dict[str, jax.Array]:
    count, *others = (jnp.asarray(carry.get(name, 0.0)) for name in reported_names(rule))
    keys = ("time-sec", *(recording.name for recording in rule.recordings))
    found = {key: jnp.where(count > 0, x, jnp.nan) for key, x in zip(keys, others, strict=True)}
    return {"count": count} | found


@jax.jit
def _cost_if_flown(cost: jax.Array, status: jax.Array, is_blank: jax.Array) -> jax.Array:
    """Return an infinite cost for a flight that never flew, so that it is never the cheapest."""
    return jnp.where(is_trim_failure(status) | (is_blank != 0), jnp.inf, cost)
