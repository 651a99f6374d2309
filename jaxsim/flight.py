"""``simulate``, and the flight that it returns."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxsim.aircraft import Aircraft
from jaxsim.cost import CostFunction, Properties, TracedFunction, trace_function
from jaxsim.engines.choice import Choice
from jaxsim.engines.loop import Loop
from jaxsim.frame import FRAMES, STATUS
from jaxsim.model import refuse_batches
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical
from jaxsim.planning import input_name, output_name
from jaxsim.running import Run, as_floats, at_rest
from jaxsim.state import State
from jaxsim.stepping import (
    CONTROLLER_CLOSURE,
    COST,
    COST_CLOSURE,
    COST_EXCESS,
    COST_RATE,
    IS_BLANK,
    FlightStep,
)
from jaxsim.tabular import to_pandas, to_xarray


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
        key: for noise. Aircraft that are given the same key, as by default, get the same noise.
        keep_all: also runs the components that no result depends on, so that a later flight from
            ``final`` can switch them on.
        engine: ``"fused"``, ``"scan"``, or ``"auto"`` for the first of those that can run this.
    """
    steps = _count_steps(seconds, aircraft.dt)
    if not isinstance(every, int | np.integer) or every < 1:
        raise ValueError(f"every is {every!r}; it must be a whole number of frames, from 1")
    aircraft.check(start)
    names = [aircraft.readable(name) for name in ([record] if isinstance(record, str) else record)]
    held: dict[str, Any] = {}
    carry: dict[str, Any] = {IS_BLANK: 1.0, STATUS: start.values[STATUS]}
    traced = None
    if cost:
        traced, held[COST_CLOSURE] = trace_function(cost, aircraft.readable)
        carry |= dict.fromkeys((COST, COST_EXCESS, COST_RATE), np.zeros(traced.shape))
    settings = aircraft.settings(as_floats(inputs or {}))
    law, commands = None, dict[str, Any]()
    if controller:
        law, held[CONTROLLER_CLOSURE], commands = _trace_controller(
            controller, aircraft, start, params or {}, settings
        )
        carry |= {input_name(name): value for name, value in commands.items()}
        settings |= as_floats(commands)
    reads = [read for function in (traced, law) if function for read in function.reads]
    recorded = tuple(sorted(set(map(output_name, names))))
    remembered = {*recorded, *(output_name(name) for name, is_rate in reads if is_rate)}
    carry |= dict.fromkeys(remembered, np.nan)

    outputs = [STATUS, *names, *(name for name, _ in reads)]
    run = Run.of(aircraft, start, params or {}, settings, steps, outputs, keep_all)
    step = FlightStep(
        run.plan.program, traced, tuple(sorted(remembered)), aircraft.dt, law, (*commands,)
    )
    loop = Loop(step, steps, int(every), recorded, run.plan.program.is_large)
    carry, samples, chosen = run.execute(loop, held, as_floats(carry), key, engine)
    final = run.final(carry)
    return Flight(
        records={name: samples[output_name(name)] for name in names},
        cost=carry[COST] if cost else jnp.zeros(()),
        final=replace(final, values=final.values | {STATUS: carry[STATUS]}),
        first_frame=jnp.asarray(start.values.get(FRAMES, 0.0), float),
        dt=aircraft.dt,
        every=int(every),
        samples=steps // int(every),
        choice=chosen,
    )


def _trace_controller(
    controller: Callable[[Properties], Mapping[str, ArrayLike]],
    aircraft: Aircraft,
    start: State,
    params: Mapping[str, ArrayLike],
    inputs: Mapping[str, Any],
) -> tuple[TracedFunction, list[Any], dict[str, Any]]:
    """And the numbers that it holds, and its commands for the first frame."""
    names: list[str] = []

    def as_array(p: Properties) -> jax.Array:
        commands = aircraft.settings(controller(p))
        refuse_batches(commands)
        names[:] = commands
        return jnp.array(list(commands.values()), float)

    traced, closure = trace_function(as_array, aircraft.readable)
    for name in inputs.keys() & names:
        raise ModelError(f"{name} is given both as an input and by the controller")
    seen = at_rest(aircraft, start, params, (name for name, _ in traced.reads))
    seen = as_floats(seen | {n: jnp.ravel(x)[0] for n, x in inputs.items() if n in seen})
    first = traced(closure, [seen[name] * (not is_rate) for name, is_rate in traced.reads])
    return traced, closure, dict(zip(names, first, strict=True))


def _count_steps(seconds: float, dt: float) -> int:
    if isinstance(seconds, jax.core.Tracer):
        raise TypeError("seconds sets the length of arrays, so it can't be a traced value")
    if not (math.isfinite(seconds) and round(seconds / dt) >= 1):
        raise ValueError(f"seconds is {seconds}; a flight lasts at least one frame of {dt:g} s")
    return round(seconds / dt)
