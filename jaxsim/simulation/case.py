"""``Case``, the description of one flight, and ``simulate``, its short form."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxsim.compiler.jax_internals import is_traced
from jaxsim.core.state import State
from jaxsim.events.event import Event
from jaxsim.model.aircraft import Aircraft, on_ground
from jaxsim.model.conversions import as_rigid_state, with_ground
from jaxsim.simulation.assembly import AssembledFlight
from jaxsim.simulation.flight import Flight
from jaxsim.simulation.policy import Policy, bind_step
from jaxsim.simulation.reducers import Reducer, bound_signal
from jaxsim.simulation.run import as_floats, at_rest
from jaxsim.simulation.user_functions import Controller, CostFunction, bind, bind_controller

_MAX_FRAMES = 2**31 - 1  # the noise generator counts frames in 32 bits
_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Case:
    """One flight that has yet to be flown.

    The tuner, trajectory problems and environments take a case, and scenarios make them. It is
    frozen: ``dataclasses.replace`` gives a changed copy.

    Attributes:
        aircraft: the aircraft to fly.
        start: a state from ``aircraft.trim`` or ``aircraft.start``, or a flight's ``final``.
        seconds: the flight's length, which is rounded to whole frames. It can't be traced.
        params: tunable parameters and properties, which are set once before the flight.
        inputs: properties that are set before every frame: one number, or one for each frame.
        cost: a function of the ``Properties``, which is integrated over time. It may return an
            array, and close over traced values.
        key: a JAX key for turbulence, which needs one, and for sensor noise. Aircraft that are
            given the same key meet the same gusts.
        engine: the back end: ``"fused"``, ``"scan"``, or ``"auto"`` for the first that can run it.
        controller: a function of the ``Properties``, such as a network, which returns inputs for
            the next frame. It runs beside the XML's own controls, and may close over traced values.
            A ``Policy`` has memory and random numbers too.
        controller_every: the number of frames for which the controller's commands are held.
        record: the properties to record.
        every: the number of frames between two samples of the records.
        keep_all: also run the components that no result depends on, so that a later flight from
            ``final`` can use them.
        events: the flight's events. The default is the aircraft's own, from ``with_events``.
        ground: simulate ground contact, even if the start is in the air. Otherwise such a flight
            stops at first touch. With ground contact, the aircraft and the start become a rigid
            body's.
        reducers: statistics to compute while the flight runs, by name, such as a
            ``jaxsim.montecarlo.Maximum``. ``Flight.reduced`` has their results.
        noise: for any of the ``noise_streams``, a standard normal score for each of any number of
            equal blocks of frames. Each sets its block's mean, and ``key`` fills in the rest.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> def level_wings(p):
        ...     return {"fcs/roll-trim-cmd-norm": -p["attitude/phi-rad"]}
        >>> upset = {"point-mass/bank-rad": 0.5}
        >>> case = jaxsim.Case(aircraft, start, 10.0, params=upset, controller=level_wings)
        >>> bool(abs(case.fly(["attitude/phi-deg"])["attitude/phi-deg"][-1]) < 1)
        True
    """

    aircraft: Aircraft = field(metadata=_STATIC)
    start: State
    seconds: float = field(metadata=_STATIC)
    params: Mapping[str, ArrayLike] = field(default_factory=dict)
    inputs: Mapping[str, ArrayLike] = field(default_factory=dict)
    cost: CostFunction | None = None
    key: jax.Array | None = None
    engine: str = field(default="auto", metadata=_STATIC)
    _: KW_ONLY
    controller: Controller | Policy | None = None
    controller_every: int = field(default=1, metadata=_STATIC)
    record: Iterable[str] = field(default=(), metadata=_STATIC)
    every: int = field(default=1, metadata=_STATIC)
    keep_all: bool = field(default=False, metadata=_STATIC)
    events: Iterable[Event] | None = field(default=None, metadata=_STATIC)
    ground: bool = field(default=False, metadata=_STATIC)
    reducers: Mapping[str, Reducer] = field(default_factory=dict)
    noise: Mapping[str, ArrayLike] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [self.record] if isinstance(self.record, str) else self.record
        object.__setattr__(self, "record", tuple(names))  # a static field must be hashable
        aircraft, start = self.aircraft, self.start
        if isinstance(start, State) and (self.ground or start.has_ground):
            aircraft, start = _on_ground(aircraft, start)
        if self.events is not None:
            events = (self.events,) if isinstance(self.events, Event) else tuple(self.events)
            object.__setattr__(self, "events", events)
            aircraft = aircraft.with_events(events)
        object.__setattr__(self, "aircraft", aircraft)
        object.__setattr__(self, "start", start)

    @property
    def frames(self) -> int:
        """The number of time steps in the flight."""
        seconds, dt = self.seconds, self.aircraft.dt
        if is_traced(seconds):
            raise TypeError("seconds sets the length of arrays, so it can't be a traced value")
        if not (math.isfinite(seconds) and round(seconds / dt) >= 1):
            raise ValueError(f"seconds is {seconds}; a flight lasts at least one frame of {dt:g} s")
        if seconds / dt > _MAX_FRAMES:
            raise ValueError(f"seconds is {seconds}; a flight has at most {_MAX_FRAMES:,} frames")
        return round(seconds / dt)

    def fly(self, record: Iterable[str] | None = None, every: int | None = None) -> Flight:
        """Fly the case. This works under ``jit``, ``vmap`` and ``grad``.

        Args:
            record: the properties to record, in place of the case's own.
            every: the frames between two samples, in place of the case's own.

        Returns:
            The flight. An aircraft that stops raises nothing: see ``Flight.status``.

        Raises:
            ModelError: if a name is unknown or can't be set, or the flight needs something that
                jaxsim can't simulate.
            ValueError: if an input has the wrong shape, or ``start`` is another aircraft's.
            EngineError: if ``engine="fused"`` can't run it.
        """
        case = self if record is None else replace(self, record=record)
        every = _whole_frames("every", self.every if every is None else every)
        return case._assemble().fly(every, self.key, self.noise)

    def noise_streams(self) -> list[str]:
        """List the streams of random numbers that the flight draws, for turbulence and sensors.

        Returns:
            Their names. A stream that no result depends on is left out.
        """
        return sorted(self._assemble().noise_streams)

    def fixed_start(self) -> State:
        """Return the start, with the pytree structure that a flight of this case leaves it in.

        A state holds only what can change, so a flight with new inputs changes its structure. The
        carry of ``lax.scan`` must keep one structure, so begin the scan with this state. Nothing
        is flown or compiled. Later flights may change any value, but not the names in ``params``
        and ``inputs``, or the properties that the records, the cost and the controller read.

        Returns:
            A state that flies exactly as ``start`` does.

        Example:
            >>> from dataclasses import replace
            >>> import jax, jaxsim
            >>> aircraft = jaxsim.load("trainer")
            >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
            >>> case = jaxsim.Case(aircraft, start, 1.0, inputs={"fcs/elevator-cmd-norm": 0.0})
            >>> def second(state, stick):
            ...     inputs = {"fcs/elevator-cmd-norm": stick}
            ...     final = replace(case, start=state, inputs=inputs).fly().final
            ...     return final, final["point-mass/altitude-ft"]
            >>> _, feet = jax.lax.scan(second, case.fixed_start(), jax.numpy.full(3, -0.1))
            >>> bool(feet[2] > feet[1] > feet[0] > 4000)
            True
        """
        state = self.start
        while True:  # this ends, because an iteration can only turn constants into variables
            ended = replace(self, start=state)._assemble().unflown_final()
            if ended.has_structure_of(state):
                return ended
            state = ended

    def at_rest(self, names: Iterable[str]) -> dict[str, jax.Array]:
        """Return properties as the start has them, with ``params`` set but before any input.

        Args:
            names: the properties. One that needs an input is zero.

        Returns:
            The values by name.
        """
        return at_rest(self.aircraft.model, self.start, self.params, names)

    def as_arrays(self) -> "Case":
        """Convert the case's leaves to arrays, so that ``jit`` or ``vmap`` can return it.

        Returns:
            An equivalent case, whose cost, controller and reducers have been traced into pytrees.
        """
        canonical, controller = self.aircraft.model.readable, self.controller
        if isinstance(controller, Policy):
            controller = replace(controller, step=bind_step(controller, canonical))
        elif controller:
            controller = bind_controller(controller, canonical)
        return replace(
            self,
            params=as_floats(self.params),
            inputs=as_floats(self.inputs),
            cost=bind(self.cost, canonical) if self.cost else None,
            controller=controller,
            reducers={
                name: replace(each, signal=bound_signal(each, canonical))
                for name, each in self.reducers.items()
            },
        )

    def _assemble(self) -> AssembledFlight:
        return AssembledFlight(
            self.aircraft.model,
            self.start,
            self.frames,
            self.params,
            self.inputs,
            self.record,
            self.cost,
            self.controller,
            _whole_frames("controller_every", self.controller_every),
            self.engine,
            self.keep_all,
            self.reducers,
        )


def _whole_frames(name: str, count: int) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} is {count!r}; it must be a whole number of frames, from 1")
    return int(count)


def _on_ground(aircraft: Aircraft, start: State) -> tuple[Aircraft, State]:
    if not (model := aircraft.model).dynamics.can_slip:
        aircraft = model.cached(on_ground)
        start = as_rigid_state(model, start) if start.signature == model.signature else start
    return aircraft, start if start.has_ground else with_ground(start)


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
    controller: Controller | Policy | None = None,
    controller_every: int = 1,
    key: jax.Array | None = None,
    keep_all: bool = False,
    engine: str = "auto",
    events: Iterable[Event] | None = None,
    ground: bool = False,
) -> Flight:
    """Fly one aircraft: the short form of ``Case(...).fly()``. ``jax.vmap`` makes a batch.

    Args:
        aircraft: the aircraft to fly.
        start: a state from ``aircraft.trim`` or ``aircraft.start``, or a flight's ``final``.
        seconds: the flight's length, which is rounded to whole frames.
        params: tunable parameters and properties, which are set once before the flight.
        inputs: properties that are set before every frame: one number, or one for each frame.
        record: the properties to record.
        every: the number of frames between two samples of the records.
        cost: a function of the ``Properties``, which is integrated over time.
        controller: a function of the ``Properties``, which returns inputs for the next frame; or
            a ``Policy``.
        controller_every: the number of frames for which the controller's commands are held.
        key: a JAX key for turbulence, which needs one, and for sensor noise.
        keep_all: also run the components that no result depends on.
        engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
        events: the flight's events. The default is the aircraft's own.
        ground: simulate ground contact, even if the start is in the air.

    Returns:
        The flight. An aircraft that stops raises nothing: see ``Flight.status``.

    Raises:
        ModelError: if a name is unknown or can't be set, or the flight needs something that jaxsim
            can't simulate.
        ValueError: if an input has the wrong shape, or ``start`` is another aircraft's.
        EngineError: if ``engine="fused"`` can't run it.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> flight = jaxsim.simulate(aircraft, start, seconds=2.0, record=["velocities/vc-kts"])
        >>> flight["velocities/vc-kts"].shape, round(float(flight["velocities/vc-kts"][-1]))
        ((240,), 90)
    """
    case = Case(aircraft, start, seconds, params or {}, inputs or {}, cost, key, engine)
    case = replace(case, controller=controller, keep_all=keep_all, events=events, ground=ground)
    return replace(case, controller_every=controller_every).fly(record, every)
