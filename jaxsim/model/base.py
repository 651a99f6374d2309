"""The structure of a loaded model: its stages, its layout, and the names that users may give."""

import math
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxsim.core.clock import FRAME_NUMBER, TIME
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.parameter_keys import canonical_key, is_inner
from jaxsim.core.slots import is_cell, is_slot, owner_of
from jaxsim.core.stage import Stage, Stages
from jaxsim.core.state import State
from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.events.firing import EventsStage
from jaxsim.graph.nodes import Input
from jaxsim.graph.program import input_names
from jaxsim.model.lever import Lever
from jaxsim.model.stages import controls_stages, with_events
from jaxsim.model.tunables import Tunable, find_inner_parameters, find_tunables
from jaxsim.parsers.description import Description
from jaxsim.parsers.edits import Edit
from jaxsim.parsers.errors import ModelError, ModelWarning, suggest, warn
from jaxsim.parsers.events import EventRule

_MAX_WARNINGS = 10

M = TypeVar("M", bound="Model")


@dataclass(frozen=True)
class LoadOptions:
    """The arguments of ``load`` that shape a model after its files have been read."""

    dt: float
    zero_missing: bool = False
    dynamics: str | None = None
    command: Command | None = None
    levers: tuple[tuple[str, Lever], ...] = ()  # those that the user named, with their axes
    dynamics_reason: str = "it was asked for"
    ground: bool = False  # every start has ground contact on
    events: tuple[EventRule, ...] = ()
    own_properties: tuple[tuple[str, float], ...] = ()  # those that a script creates

    def __post_init__(self) -> None:
        if not 0 < self.dt < math.inf:
            raise ModelError(f"dt is {self.dt:g}; it must be a time above zero")


class Model:
    """A control system on its own. ``AircraftModel`` adds an airframe and dynamics."""

    computed: frozenset[str] = frozenset()  # properties that no user may set
    essential: tuple[str, ...] = ()  # kept up to date, whether or not a result needs them
    _changes: Mapping[str, Any] = {}  # the layout fields that a variant overrides

    def __init__(self, description: Description, options: LoadOptions) -> None:
        self.description, self.options = description, options
        self.layout = layout = Layout(options.dt, options.zero_missing)
        self.stages = self._declare_stages()
        self.problems = (*description.problems, *layout.diagnostics)
        self._analyse_stages()
        self.signature = (layout.dt, zlib.crc32("\n".join(sorted(self.carried)).encode()))
        self.tunables = find_tunables(
            description, layout.declarations, self.written, self._is_property
        )
        shown = [str(problem) for problem in self.problems if not problem.is_harmless]
        if len(shown) > _MAX_WARNINGS + 1:
            shown[_MAX_WARNINGS:] = [f"`jaxsim inspect` lists all {len(shown)} of these problems"]
        for message in shown:
            warn(message)

    def __reduce__(self) -> tuple:
        """Pickle the model so that it is rebuilt from its files' contents as they were loaded."""
        return rebuild, (type(self), self.description, self.options, self._changes)

    def _declare_stages(self) -> Stages:
        stages = controls_stages(self.description)
        stages.declare(self.layout)
        return stages

    def _declare_events(self) -> EventsStage | None:
        return None

    def _analyse_stages(self) -> None:
        self.written, self.needed = self.survey(self.stages)
        self.carried = self.written & self.needed
        # A flight's frame also fires the events.
        self.flight_stages, self.flight_written = self.stages, self.written
        if events := self._declare_events():
            self.flight_stages = with_events(self.stages, events)
            self.flight_written, self.needed = self.survey(self.flight_stages)
        self.flight_carried = self.flight_written & self.needed
        # ``cached(function, *arguments)`` memoises ``function(self, *arguments)`` per model.
        self.cached = lru_cache(maxsize=64)(lambda function, *arguments: function(self, *arguments))

    def variant(self, **changes: Any) -> Self:
        """Return a copy with these layout fields changed. It accepts this model's states."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.layout = replace(self.layout, **changes)
        other._changes = {**self._changes, **changes}
        other._analyse_stages()
        return other

    @property
    def dt(self) -> float:
        return self.layout.dt

    @property
    def name(self) -> str:
        return self.description.path.stem

    @property
    def properties(self) -> list[str]:
        """The name of every property that can be recorded."""
        names = self.layout.defaults.keys() | self.layout.derived.keys() | self.needed
        return sorted(name for name in names if not is_slot(name))

    @property
    def missing(self) -> list[str]:
        """The properties that are read, but that nothing defines. They must be given as inputs."""
        defined = self.layout.defaults.keys() | self.layout.branches
        return sorted(name for name in self.needed - defined if not is_slot(name))

    @property
    def outputs(self) -> list[str]:
        """The components' names in execution order, or the functions' names if there are none."""
        sections = self.description.sections
        functions = (f for s in sections for f in (*s.pre_functions, *s.post_functions))
        names = [c.name for c in self.description.components] or [
            f.name for f in functions if f.name
        ]
        return list(dict.fromkeys(names))

    @cached_property
    def inner_parameters(self) -> dict[str, Tunable]:
        """The parameters whose keys have a colon. They are found lazily: there may be a million."""
        return find_inner_parameters(self.description, self.options.events)

    def tunable(self, key: str) -> Tunable | None:
        return (self.inner_parameters if is_inner(key) else self.tunables).get(canonical_key(key))

    def tunables_like(self, *keys: str) -> dict[str, Tunable]:
        """Return the tunable parameters, with the inner ones if any key or pattern is inner."""
        return self.tunables | (self.inner_parameters if any(map(is_inner, keys)) else {})

    def with_settings(self, state: State, settings: Mapping[str, Any]) -> State:
        """Return ``state`` with ``settings`` written to it. They come from ``Model.settings``."""
        return state.assign(settings, self.layout)

    def edits(self, params: Mapping[str, ArrayLike]) -> list[Edit]:
        """Return the XML edits that save these parameter values. An event's have none."""
        edits = []
        for key, value in params.items():
            if not (tunable := self.tunable(key)):
                hint = suggest(key, self.tunables_like(key))
                raise ModelError(f"the XML has no parameter {key} to save{hint}")
            if tunable.site:
                edits.append(tunable.edit(key, value))
        self.settings(params)  # raises if two keys name the same parameter
        return edits

    def readable(self, name: str, inputs: Mapping[str, Any] = {}) -> str:
        """Return the canonical spelling of a property, or raise if there is no such property."""
        spelling = canonical_key(name)
        if not (self._is_property(spelling) or spelling in inputs) or is_slot(spelling):
            raise ModelError(f"{self.name} has no property {name}{suggest(name, self.properties)}")
        return spelling

    def _is_property(self, name: str) -> bool:
        known = (self.layout.defaults, self.layout.derived, self.needed)
        return any(name in names for names in known)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check a user's properties and parameters, and key them by the names a frame reads."""
        settings: dict[str, Any] = {}
        keys, derived = dict[str, str](), self.layout.derived
        for key, value in given.items():
            name = canonical_key(key)
            if tunable := self.tunable(key):
                name, value = tunable.name, value if tunable.sign > 0 else -value
            elif name in self.computed or (name in derived and name not in self.layout.setters):
                raise ModelError(f"{key} can't be set: {self.name} computes it")
            elif is_slot(name) or not self._is_property(name):
                known = (*self.tunables_like(key), *set(self.properties) - self.computed)
                raise ModelError(f"{self.name} has no property {key}{suggest(key, known)}")
            if keys.setdefault(name, key) != key:
                raise ModelError(f"{keys[name]} and {key} name the same value; give one of them")
            settings[name] = value
        return settings

    def reads(self, name: str) -> bool:
        """Return whether a frame reads this name, or any other that setting it also sets."""
        frame = Frame(self.layout)
        frame[name] = 0.0
        is_special = name in (TIME, FRAME_NUMBER, *self.layout.replaceable) or is_cell(name)
        return is_special or not self.needed.isdisjoint(frame.values)

    def warn_of_unused(self, names: Iterable[str]) -> None:
        """Warn of each of these settings that has no effect."""
        for name in sorted(name for name in names if not self.reads(name)):
            why = (
                "it is written before anything reads it"
                if name in self.written
                else "nothing reads it"
            )
            cause = f"setting {owner_of(name)} has no effect: {why}"
            warn(cause)

    def non_default(self, constants: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
        """Return the constants that differ from the layout's defaults, sorted by name."""
        defaults = self.layout.defaults
        return tuple(
            sorted(item for item in constants.items() if item[1] != defaults.get(item[0], 0))
        )

    def survey(self, stage: Stage) -> tuple[frozenset[str], frozenset[str]]:
        """Return the names a stage writes and those it may read first, with no constant folding."""
        frame = Frame(
            self.layout,
            lambda name: None if is_cell(name) else Input(name),  # table cells don't affect reads
            given=frozenset(self.layout.write_only),
        )
        stage.step(frame)
        return frozenset(frame.values), frozenset(input_names(frame.values.values()))


def rebuild(
    kind: type[M],
    description: Description,
    options: LoadOptions,
    changes: Mapping[str, Any] = {},
) -> M:
    """Build a model that was loaded before, without repeating its warnings."""
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        model = kind(description, options)
    return model.variant(**changes) if changes else model


def refuse_batches(values: Mapping[str, Any], advice: str = "use jax.vmap for a batch") -> None:
    """Raise ``ValueError`` unless every value is a scalar."""
    for name, value in values.items():
        if shape := jnp.shape(value):
            raise ValueError(f"{name} has the shape {shape}; {advice}")
