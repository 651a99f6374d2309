"""The properties of one aircraft during one frame."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from jaxsim.core.layout import Layout
from jaxsim.core.slots import FRAMES, FRAMES_EXCESS, is_slot, parameter_slot
from jaxsim.graph import noise
from jaxsim.graph.nodes import Refusal, Value
from jaxsim.graph.ops import where
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.document import Number, Param
from jaxsim.parsers.errors import ModelError, Source, suggest

T = TypeVar("T")


@dataclass
class Frame:
    """The values of one aircraft's properties and memory slots while a frame is computed.

    A write takes effect at once. A name that is read before it is written gets its value from the
    previous frame, which makes it part of the state.
    """

    layout: Layout
    # This returns a name's value from the previous frame, or None if it has its default.
    before: Callable[[str], Value | None] = lambda _: None
    in_trim: bool = False  # every lag jumps to its steady state, and no time goes by
    pinned: Mapping[str, Value] = field(default_factory=dict)  # no write changes these
    values: dict[str, Value] = field(default_factory=dict)  # what this frame has written
    given: frozenset[str] = frozenset()  # the names of this frame's inputs
    _results: dict[type, Any] = field(default_factory=dict)  # results passed between stages
    # This caches derived properties during one read. An entry is None while it is being computed.
    _deriving: dict[str, Value] = field(default_factory=dict)

    @property
    def dt(self) -> float:
        return self.layout.dt

    @property
    def elapsed(self) -> float:
        """The seconds that go by in this frame: ``dt``, or zero in trim."""
        return 0.0 if self.in_trim else self.dt

    def provide(self, kind: type[T], result: T) -> None:
        """Hand a stage's result, such as the ``Air`` or the ``Mass``, to the stages after it."""
        self._results[kind] = result

    def require(self, kind: type[T]) -> T:
        """Return the result of this kind that an earlier stage provided."""
        return self._results[kind]

    def __getitem__(self, name: str) -> Value:
        return self.read(name, None)

    def __setitem__(self, name: str, value: Value) -> None:
        self.layout.check_declared(name)
        if setter := self.layout.setters.get(name):
            setter(self, value)
        elif name not in self.layout.derived:
            self.values[name] = self.pinned.get(name, value)

    def vector(self, pattern: str, parts: str | tuple[str, ...] = "xyz") -> Vector:
        """Read the three properties whose names are ``pattern`` formatted with ``parts``."""
        return Vector(*(self[pattern.format(part)] for part in parts))

    def output(self, name: str, value: Value) -> None:
        """Write a property as the XML does: convert its type, and ignore it if it is read-only."""
        if name not in self.layout.read_only:
            convert = self.layout.conversions.get(name)
            self[name] = convert(value) if convert else value

    def update(self, values: Mapping[str, Value]) -> None:
        for name, value in values.items():
            self[name] = value

    def read(self, name: str, source: Source | None) -> Value:
        """Return a name's value, or a ``Refusal`` that cites ``source`` if it is undefined."""
        if name in self.values:
            return self.values[name]
        if name in self.layout.derived:
            return self._derive(name, source)
        self.layout.check_declared(name)
        if (value := self.before(name)) is not None:
            return value
        if self.layout.defines(name):
            return self.layout.defaults.get(name, 0.0)
        return Refusal(lambda: self._undefined(name, source), missing=name)

    def param(self, param: Param) -> Value:
        """Return the value of a property reference, or of a literal or its override."""
        if isinstance(param, Number):
            given = self.visible(parameter_slot(param.key)) if param.key else None
            return param.value if given is None else given
        if param.name in self.layout.write_only and param.name not in self.given:
            return 0.0
        value = self.read(param.name, param.source)
        return -value if param.negated else value

    def random(self, stream: str, gaussian: bool) -> Value:
        """Return this frame's sample of a noise stream, or zero in trim."""
        if self.in_trim:
            return 0.0
        return noise.draw(stream, gaussian, self[FRAMES], self[FRAMES_EXCESS])

    def branch(self) -> Frame:
        """Return a frame that reads from this one, but keeps its writes apart until ``merge``."""
        return replace(self, values={}, before=self.visible)

    def fork(self) -> Frame:
        """Return a copy of this frame, for trial computations that must not change it."""
        return replace(self, values=dict(self.values), _results=dict(self._results))

    def merge(self, condition: Value, branch: Frame, source: Source | None = None) -> None:
        """Apply the writes of a ``branch`` where ``condition`` is true."""
        for name, value in branch.values.items():
            self.values[name] = where(condition, value, self.read(name, source))

    def visible(self, name: str) -> Value | None:
        """Return a name's current value, or None if it has its default."""
        return self.values[name] if name in self.values else self.before(name)

    def _derive(self, name: str, source: Source | None) -> Value:
        """Compute a derived property. Within one read, each function is evaluated only once."""
        known = self._deriving
        if name in known:
            cause = f"the function {name} reads itself"
            return (
                Refusal(lambda: ModelError(cause, source)) if known[name] is None else known[name]
            )
        is_outermost, known[name] = not known, None
        value = known[name] = self.layout.derived[name](self)
        if is_outermost:
            known.clear()
        return value

    def _undefined(self, name: str, source: Source | None) -> ModelError:
        known = (n for n in (*self.layout.defaults, *self.layout.derived) if not is_slot(n))
        cause = (
            f"{name} is read, but nothing defines it: declare it, give it as an input, or hold all "
            "undefined properties at zero (--zero-missing, zero_missing=True)"
        )
        return ModelError(cause + suggest(name, known), source)
