"""What an aircraft and a lone control system share: names, tunable numbers and saving."""

import math
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxsim.controls.declarations import Loading
from jaxsim.core.frame import FRAME_NUMBER, TIME, Frame, Layout, is_cell
from jaxsim.graph.nodes import Input
from jaxsim.graph.program import input_names
from jaxsim.model.specialise import plan_step
from jaxsim.model.tunables import Tunable, find_inner_numbers, find_tunables, select
from jaxsim.parsers import saving
from jaxsim.parsers.description import Description
from jaxsim.parsers.edits import Edit
from jaxsim.parsers.errors import ModelError, ModelWarning, suggest
from jaxsim.parsers.names import canonical

_MOST_WARNINGS = 10

M = TypeVar("M", bound="Model")


class Model(ABC):
    """Static structure: close over it, or pass it to ``jax.jit`` as a static argument."""

    computed: frozenset[str] = frozenset()  # properties that no user may set
    essential: tuple[str, ...] = ()  # kept up to date, whether or not a result needs them
    _options: tuple  # what its constructor took after the description
    _changes: Mapping[str, Any] = {}  # to its layout, if it is a variant

    def __init__(self, description: Description, layout: Layout) -> None:
        self.description, self.layout = description, layout
        loading = Loading(description, layout)
        self.problems = (*description.problems, *loading.problems)
        self._take_stock()
        self.signature = (layout.dt, zlib.crc32("\n".join(sorted(self.carried)).encode()))
        self.tunables = find_tunables(
            description, loading.declarations, self.written, self._is_property
        )
        shown = [str(problem) for problem in self.problems if not problem.is_harmless]
        if len(shown) > _MOST_WARNINGS + 1:
            shown[_MOST_WARNINGS:] = [f"`jaxsim inspect` lists all {len(shown)} of these problems"]
        for message in shown:
            warnings.warn(message, ModelWarning, stacklevel=4)

    def __reduce__(self) -> tuple:
        """Another process builds it again, from the files' contents as they were loaded."""
        return rebuild, (type(self), self.description, self._options, self._changes)

    def _take_stock(self) -> None:
        self.written, self.needed = self.survey(self.advance)
        self.carried = self.written & self.needed
        self.plan = lru_cache(maxsize=32)(partial(plan_step, self))

    def variant(self, **changes: Any) -> Self:
        """The same model with other fields in its layout. It takes this one's states."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.layout = replace(self.layout, **changes)
        other._changes = {**self._changes, **changes}
        other._take_stock()
        return other

    @abstractmethod
    def advance(self, frame: Frame) -> None:
        """One frame."""

    @property
    def dt(self) -> float:
        return self.layout.dt

    @property
    def name(self) -> str:
        return self.description.path.stem

    @property
    def properties(self) -> list[str]:
        """Every name that can be recorded."""
        names = self.layout.defaults.keys() | self.layout.derived.keys() | self.needed
        return sorted(name for name in names if " " not in name)

    @property
    def missing(self) -> list[str]:
        """Properties that are read, but that nothing defines: they must be given as inputs."""
        defined = self.layout.defaults.keys() | self.layout.branches
        return sorted(name for name in self.needed - defined if " " not in name)

    @property
    def outputs(self) -> list[str]:
        """Each component's own property, in the order that they run; or else each function's."""
        sections = self.description.sections
        functions = (f for s in sections for f in (*s.pre_functions, *s.post_functions))
        names = [c.name for c in self.description.components] or [
            f.name for f in functions if f.name
        ]
        return list(dict.fromkeys(names))

    @cached_property
    def inner_numbers(self) -> dict[str, Tunable]:
        """Found only when they are asked for, as there may be a million."""
        return find_inner_numbers(self.description)

    def tunable(self, key: str) -> Tunable | None:
        return (self.inner_numbers if ":" in key else self.tunables).get(_spelling(key))

    def _tunables_like(self, *keys: str) -> dict[str, Tunable]:
        return self.tunables | (self.inner_numbers if any(":" in key for key in keys) else {})

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}, dt={self.dt:g}>"

    def params(self, *patterns: str) -> dict[str, float]:
        """The tunable numbers that match any of the patterns, with the values that the XML has.

        Only ``*`` and ``?`` are special. A gain given as a declared property appears under its
        component's key, and a number that several components share appears once. Limits,
        thresholds and cells have a colon in their keys, which a pattern must spell out.
        """
        found = select(self._tunables_like(*patterns), patterns or ("*",))
        return {key: tunable.value for key, tunable in found.items()}

    def save(
        self, params: Mapping[str, ArrayLike], folder: str | PathLike[str], overwrite: bool = False
    ) -> Path:
        """Writes a copy of the XML in which only these numbers differ, and returns its path.

        An aircraft becomes ``folder/NAME/``, which JSBSim loads; a lone control file goes straight
        into ``folder``. Without ``overwrite``, only what jaxsim wrote and nobody has changed is
        replaced, and never the model's own files. Those keep any edits made since loading.
        """
        model, read = self, self.description
        if saving.is_in_place(read, Path(folder)) and not read.is_current:
            model = rebuild(type(self), read.reread(), self._options)
        return saving.save(model.description, model.edits(params), Path(folder), overwrite)

    def edits(self, params: Mapping[str, ArrayLike]) -> list[Edit]:
        edits = []
        for key, value in params.items():
            if not (tunable := self.tunable(key)):
                hint = suggest(key, self._tunables_like(key))
                raise ModelError(f"the XML has no number {key} to save{hint}")
            edits.append(tunable.edit(key, value))
        self.settings(params)  # no two keys may be one number
        return edits

    def readable(self, name: str, inputs: Mapping[str, Any] = {}) -> str:
        """A user's spelling of a property, checked and made canonical."""
        spelling = _spelling(name)
        if not (self._is_property(spelling) or spelling in inputs) or " " in spelling:
            raise ModelError(f"{self.name} has no property {name}{suggest(name, self.properties)}")
        return spelling

    def _is_property(self, name: str) -> bool:
        known = (self.layout.defaults, self.layout.derived, self.needed)
        return any(name in names for names in known)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A user's properties and tunable numbers, under the names that a frame reads."""
        settings: dict[str, Any] = {}
        keys: dict[str, str] = {}
        for key, value in given.items():
            name = _spelling(key)
            if tunable := self.tunable(key):
                name, value = tunable.name, value if tunable.sign > 0 else -value
            elif name in self.computed or name in self.layout.derived:
                raise ModelError(f"{key} can't be set: {self.name} computes it")
            elif " " in name or not self._is_property(name):
                known = (*self._tunables_like(key), *set(self.properties) - self.computed)
                raise ModelError(f"{self.name} has no property {key}{suggest(key, known)}")
            if keys.setdefault(name, key) != key:
                raise ModelError(f"{keys[name]} and {key} are one number; give one of them")
            settings[name] = value
        return settings

    def reads(self, name: str) -> bool:
        """Whether a value that is set before a frame, or what it sets in turn, is ever read."""
        frame = Frame(self.layout)
        frame[name] = 0.0
        is_special = name in (TIME, FRAME_NUMBER, *self.layout.replaceable) or is_cell(name)
        return is_special or not self.needed.isdisjoint(frame.values)

    def warn_of_idle(self, names: Iterable[str]) -> None:
        for name in sorted(name for name in names if not self.reads(name)):
            why = (
                "it is written before anything reads it"
                if name in self.written
                else "nothing reads it"
            )
            cause = f"setting {name.partition(' ')[0]} has no effect: {why}"
            warnings.warn(cause, ModelWarning, stacklevel=4)

    def notable(self, constants: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
        """Those of a state's constants that the defaults don't already give."""
        defaults = self.layout.defaults
        return tuple(
            sorted(item for item in constants.items() if item[1] != defaults.get(item[0], 0))
        )

    def survey(self, stage: Callable[[Frame], None]) -> tuple[frozenset[str], frozenset[str]]:
        """What a stage writes, and what it may read before writing, with nothing folded."""
        frame = Frame(
            self.layout,
            lambda name: None if is_cell(name) else Input(name),  # no cell changes what is read
            given=frozenset(self.layout.write_only),
        )
        stage(frame)
        return frozenset(frame.values), frozenset(input_names(frame.values.values()))


def rebuild(
    kind: Callable[..., M],
    description: Description,
    options: tuple,
    changes: Mapping[str, Any] = {},
) -> M:
    """A model that was loaded before, and has given its warnings."""
    with warnings.catch_warnings(action="ignore", category=ModelWarning):
        model = kind(description, *options)
    return model.variant(**changes) if changes else model


def check_step(dt: float) -> None:
    if not 0 < dt < math.inf:
        raise ModelError(f"dt is {dt:g}; it must be a time above zero")


def refuse_batches(values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if shape := jnp.shape(value):
            raise ValueError(f"{name} has the shape {shape}; use jax.vmap for a batch")


def _spelling(name: str) -> str:
    return canonical(name) or (name.replace(" ", "") if ":" in name else name).replace("[0]", "")
