"""``simulate``, and the flight that it returns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxsim.airframe.turbulence import refuse_turbulence
from jaxsim.backends.choice import Choice
from jaxsim.backends.loop import Loop
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.frame import FRAMES, STATUS
from jaxsim.core.state import State
from jaxsim.core.status import Status
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.base import refuse_batches
from jaxsim.model.specialise import input_name, output_name
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical
from jaxsim.simulation.dataframes import to_pandas, to_xarray
from jaxsim.simulation.run import Run, as_floats, at_rest
from jaxsim.simulation.step import (
    CONTROLLER_CLOSURE,
    COST,
    COST_CLOSURE,
    COST_EXCESS,
    COST_RATE,
    IS_BLANK,
    FlightStep,
    rate_name,
)
from jaxsim.simulation.user_functions import (
    CostFunction,
    Properties,
    TracedFunction,
    trace_function,
)

_MOST_FRAMES = 2**31 - 1  # noise counts them in 32 bits


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Flight:
    """``flight[name]`` is a recorded property, one value a sample.

    Under ``jax.vmap`` every field gains the batch's axis in front.
    """

    records: dict[str, jax.Array]
    cost: jax.Array
    final: State
    first_frame: jax.Array
    dt: float = field(metadata={"static": True})
    every: int = field(metadata={"static": True})
    samples: int = field(metadata={"static": True})
    choice: Choice = field(metadata={"static": True})

    def __getitem__(self, name: str) -> jax.Array:
        if (spelling := canonical(name)) not in self.records:
            raise ModelError(f"{name} was not recorded{suggest(name, self.records)}")
        return self.records[spelling]

    @property
    def engine(self) -> str:
        """``"fused"`` or ``"scan"``."""
        return self.choice.engine

    @property
    def engine_reason(self) -> str:
        return self.choice.reason

    @property
    def time(self) -> jax.Array:
        """Of each sample, in seconds since trim."""
        frames = self.every * np.arange(1.0, self.samples + 1)
        return (self.first_frame[..., None] + frames) * self.dt

    @property
    def status(self) -> jax.Array:
        """A ``jaxsim.Status`` as an integer: zero if the aircraft is still flying."""
        return self.final.status

    @property
    def stopped(self) -> jax.Array:
        return self.status != 0

    @property
    def stop_time(self) -> jax.Array:
        """When the aircraft stopped, in seconds since trim; infinite if it didn't."""
        return jnp.where(self.stopped, self.final.values[FRAMES] * self.dt, jnp.inf)

    def to_pandas(self) -> Any:
        """A ``DataFrame`` with a row for each aircraft and time."""
        return to_pandas(self)

    def to_xarray(self) -> Any:
        """A ``Dataset`` over aircraft and time."""
        return to_xarray(self)


def simulate(
    aircraft: Aircraft,
    start: State,
    *,
    seconds: float,
    params: Mapping[str, ArrayLike] | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    record: Iterable[str] = (),
    every: int = 1,
    cost: CostFunction | None = None,
    controller: Callable[[Properties], Mapping[str, ArrayLike]] | None = None,
    key: jax.Array | None = None,
    keep_all: bool = False,
    engine: str = "auto",
) -> Flight:
    """Flies one aircraft. It works under ``jit``, ``vmap`` and ``grad``.

    Args:
        start: from ``aircraft.trim``, or an earlier flight's ``final``.
        params: tunable numbers and properties, set once before the flight.
        inputs: properties set before every frame: one number, or one for each step.
        record: properties to read after every ``every``-th frame.
        cost: a function of the properties, ``lambda p: p["velocities/q-rad_sec"] ** 2``, which is
            integrated over time. It may read ``p.rate(name)``, return an array, and close over
            traced values.
        controller: a function of the properties, such as a network, which gives inputs for the
            next frame. It runs beside the XML's own controls, and may close over traced values.
        key: for turbulence, which needs one, and for sensors' noise. Aircraft that are given the
            same key meet the same gusts.
        keep_all: also runs the components that no result depends on, so that a later flight from
            ``final`` can switch them on.
        engine: ``"fused"``, ``"scan"``, or ``"auto"`` for the first of those that can run this.
    """
    steps = _count_steps(seconds, aircraft.dt)
    if not isinstance(every, int | np.integer) or every < 1:
        raise ValueError(f"every is {every!r}; it must be a whole number of frames, from 1")
    aircraft.check(start)
    names = [aircraft.readable(name) for name in ([record] if isinstance(record, str) else record)]
    start, last_read = _without_readings(start)
    params = params or {}
    if not aircraft.settings(params).keys().isdisjoint(aircraft.dynamics.states):
        last_read = {}  # an upset is a new beginning: no rate spans the jump
    held: dict[str, Any] = {}
    status = start.values[STATUS]
    # A start with no trim has nothing to show, so its records stay NaN.
    carry: dict[str, Any] = {IS_BLANK: status < Status.TRIM_CONDITIONS.value, STATUS: status}
    traced = None
    if cost:
        traced, held[COST_CLOSURE] = trace_function(cost, aircraft.readable)
        carry |= dict.fromkeys((COST, COST_EXCESS, COST_RATE), np.zeros(traced.shape))
    settings = aircraft.settings(as_floats(inputs or {}))
    law, commands = None, dict[str, Any]()
    if controller:
        law, held[CONTROLLER_CLOSURE], commands = _trace_controller(
            controller, aircraft, start, last_read, params, settings
        )
        carry |= {input_name(name): value for name, value in commands.items()}
        settings |= as_floats(commands)
    # What a controller commands is unknown until it flies, like a traced value.
    unknown = dict.fromkeys(commands, np.nan)
    aircraft.refuse_rudder(aircraft.settings(params) | settings | unknown)

    # To resume, a flight needs the last of what the controller, and the cost's rates, read.
    costed, controlled = (function.reads if function else () for function in (traced, law))
    readings = {output_name(name) for name, is_rate in costed if is_rate}
    readings |= {output_name(name) for name, _ in controlled}
    readings |= {rate_name(name) for name, is_rate in controlled if is_rate}
    recorded = tuple(sorted(set(map(output_name, names))))
    carry |= dict.fromkeys(recorded, np.nan) | {n: last_read.get(n, np.nan) for n in readings}

    outputs = [STATUS, *names, *(name for name, _ in (*costed, *controlled))]
    run = Run.of(aircraft, start, params, settings, steps, outputs, keep_all)
    if key is None:
        refuse_turbulence(run.plan.carried, run.start.held | run.inputs | unknown)
    remembered = tuple(sorted({*recorded, *readings}))
    step = FlightStep(run.plan.program, traced, remembered, aircraft.dt, law, (*commands,))
    loop = Loop(step, steps, int(every), recorded, run.plan.program.is_large)
    carry, samples, chosen = run.execute(loop, held, as_floats(carry), key, engine)
    final, kept = run.final(carry), {name: carry[name] for name in (STATUS, *readings)}
    return Flight(
        records={name: samples[output_name(name)] for name in names},
        cost=_cost_if_flown(carry.get(COST, 0.0), carry[STATUS], carry[IS_BLANK]),
        final=replace(final, values=final.values | kept),
        first_frame=jnp.asarray(start.values.get(FRAMES, 0.0), float),
        dt=aircraft.dt,
        every=int(every),
        samples=steps // int(every),
        choice=chosen,
    )


@jax.jit
def _cost_if_flown(cost: jax.Array, status: jax.Array, is_blank: jax.Array) -> jax.Array:
    """A flight that never flew must not be the cheapest."""
    return jnp.where((status >= Status.TRIM_CONDITIONS.value) | (is_blank != 0), jnp.inf, cost)


def _without_readings(state: State) -> tuple[State, dict[str, jax.Array]]:
    """Returns the state apart from the readings that the flight before left in it, and those."""
    prefixes = (output_name(""), rate_name(""))
    readings = {name: x for name, x in state.values.items() if name.startswith(prefixes)}
    values = {name: x for name, x in state.values.items() if name not in readings}
    return replace(state, values=values), readings


def _trace_controller(
    controller: Callable[[Properties], Mapping[str, ArrayLike]],
    aircraft: Aircraft,
    start: State,
    last_read: Mapping[str, Any],
    params: Mapping[str, ArrayLike],
    inputs: Mapping[str, Any],
) -> tuple[TracedFunction, list[Any], dict[str, Any]]:
    """Returns the traced controller, the numbers that it holds, and its first frame's commands."""
    names: list[str] = []

    def as_array(p: Properties) -> jax.Array:
        commands = aircraft.settings(controller(p))
        refuse_batches(commands)
        names[:] = commands
        return jnp.array(list(commands.values()), float)

    traced, closure = trace_function(as_array, aircraft.readable)
    for name in inputs.keys() & names:
        raise ModelError(f"{name} is given both as an input and by the controller")
    unread = [n for n, is_rate in traced.reads if not is_rate and output_name(n) not in last_read]
    seen = at_rest(aircraft, start, params, unread) if unread else {}
    seen |= {name: jnp.ravel(x)[0] for name, x in inputs.items() if name in seen}
    known = as_floats({output_name(name): x for name, x in seen.items()} | dict(last_read))
    slots = ((rate_name if is_rate else output_name)(name) for name, is_rate in traced.reads)
    first = traced(closure, [known.get(slot, jnp.zeros(())) for slot in slots])
    return traced, closure, dict(zip(names, first, strict=True))


def _count_steps(seconds: float, dt: float) -> int:
    if is_traced(seconds):
        raise TypeError("seconds sets the length of arrays, so it can't be a traced value")
    if not (math.isfinite(seconds) and round(seconds / dt) >= 1):
        raise ValueError(f"seconds is {seconds}; a flight lasts at least one frame of {dt:g} s")
    if seconds / dt > _MOST_FRAMES:
        raise ValueError(f"seconds is {seconds}; a flight has at most {_MOST_FRAMES:,} frames")
    return round(seconds / dt)
