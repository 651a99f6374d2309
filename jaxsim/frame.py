"""The properties of one aircraft during one frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from jaxsim.graph import noise
from jaxsim.graph.nodes import Refusal, Value, is_exactly
from jaxsim.graph.ops import accumulate, in_float32, where
from jaxsim.parsers.document import Number, Param
from jaxsim.parsers.errors import ModelError, Source, suggest

# Names with a space are no properties, so no file can reach them.
FRAMES, FRAMES_EXCESS = "clock frames", "clock excess"
STATUS = "flight status"
TIME = "simulation/sim-time-sec"


def memory_name(owner: str, slot: str) -> str:
    return f"{owner} {slot}"


def number_name(key: str) -> str:
    """Where a frame looks for a value that replaces a literal of the XML."""
    return memory_name(key, "value")


@dataclass
class Layout:
    """What is known of a model's properties before it flies."""

    dt: float
    defaults: dict[str, float] = field(default_factory=dict)  # as loading leaves them
    derived: dict[str, Callable[[Frame], Value]] = field(default_factory=dict)  # read-only
    setters: dict[str, Callable[[Frame, Value], None]] = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)  # of memory that holds a vector
    is_unmodelled: Callable[[str], bool] = lambda _: False  # JSBSim computes it, and we don't


@dataclass
class Frame:
    """Writes take effect at once. A read of what isn't written yet gets the last frame's value."""

    layout: Layout
    before: Callable[[str], Value | None] = lambda _: None  # None where the default holds
    settling: bool = False  # during trim, components jump to their steady state
    pinned: Mapping[str, Value] = field(default_factory=dict)  # no write changes these
    values: dict[str, Value] = field(default_factory=dict)
    _deriving: set[str] = field(default_factory=set)

    @property
    def dt(self) -> float:
        return self.layout.dt

    def __getitem__(self, name: str) -> Value:
        return self.read(name, None)

    def __setitem__(self, name: str, value: Value) -> None:
        if setter := self.layout.setters.get(name):
            setter(self, value)
        elif name not in self.layout.derived:
            self.values[name] = self.pinned.get(name, value)

    def update(self, values: Mapping[str, Value]) -> None:
        for name, value in values.items():
            self[name] = value

    def read(self, name: str, source: Source | None) -> Value:
        if name in self.values:
            return self.values[name]
        if name in self.layout.derived:
            return self._derive(name, source)
        if (value := self.before(name)) is not None:
            return value
        if name in self.layout.defaults or " " in name:
            return self.layout.defaults.get(name, 0.0)
        return Refusal(lambda: self._undefined(name, source))

    def param(self, param: Param) -> Value:
        if isinstance(param, Number):
            given = self._visible(number_name(param.key)) if param.key else None
            return param.value if given is None else given
        value = self.read(param.name, param.source)
        return -value if param.negated else value

    def random(self, stream: str, gaussian: bool) -> Value:
        if self.settling:
            return 0.0
        return noise.draw(stream, gaussian, self[FRAMES], self[FRAMES_EXCESS])

    def tick(self) -> None:
        """The count is compensated, so it stays an exact integer past float32's 2²⁴."""
        self[FRAMES], self[FRAMES_EXCESS] = accumulate(
            self[FRAMES], self[FRAMES_EXCESS], 0.0 if self.settling else 1.0
        )
        self[TIME] = Memory(self, "clock").add("seconds", 0.0 if self.settling else self.dt)

    def branch(self) -> Frame:
        """A frame whose writes stay its own."""
        return replace(self, values={}, before=self._visible)

    def fork(self) -> Frame:
        """A copy as things stand, for working out what would happen."""
        return replace(self, values=dict(self.values))

    def merge(self, condition: Value, branch: Frame) -> None:
        for name, value in branch.values.items():
            self.values[name] = where(condition, value, self[name])

    def _visible(self, name: str) -> Value | None:
        return self.values[name] if name in self.values else self.before(name)

    def _derive(self, name: str, source: Source | None) -> Value:
        if name in self._deriving:
            return Refusal(lambda: ModelError(f"the function {name} reads itself", source))
        self._deriving.add(name)
        value = self.layout.derived[name](self)
        self._deriving.remove(name)
        return value

    def _undefined(self, name: str, source: Source | None) -> ModelError:
        if self.layout.is_unmodelled(name):
            return ModelError(f"JSBSim's {name} is not supported; give it as an input", source)
        known = (n for n in (*self.layout.defaults, *self.layout.derived) if " " not in n)
        cause = f"{name} is read, but nothing defines it: declare it, or give it as an input"
        return ModelError(cause + suggest(name, known), source)


@dataclass(frozen=True)
class Memory:
    """What one component keeps from frame to frame. It starts at zero."""

    frame: Frame
    owner: str

    def __getitem__(self, slot: str) -> Value:
        return self.frame[memory_name(self.owner, slot)]

    def __setitem__(self, slot: str, value: Value) -> None:
        self.frame[memory_name(self.owner, slot)] = value

    def add(self, slot: str, increment: Value, plain: Value | None = None) -> Value:
        """Moves a slot by increments that float32 alone would round away, and returns it.

        float64, and a sum that isn't finite, take JSBSim's own ``plain`` form, to the last bit.
        """
        plain = self[slot] + increment if plain is None else plain
        if not is_exactly(increment, 0):
            total, excess = accumulate(self[slot], self[f"{slot}-excess"], increment)
            compensates = in_float32() & (abs(total) < math.inf)
            self[f"{slot}-excess"] = where(compensates, excess, 0.0)
            plain = where(compensates, total, plain)
        self[slot] = plain
        return plain

    def reset(self, slot: str, value: Value, when: Value = True) -> None:
        self[slot] = where(when, value, self[slot])
        self[f"{slot}-excess"] = where(when, 0.0, self[f"{slot}-excess"])

    def exchange(self, slot: str, value: Value) -> Value:
        """Keeps ``value``, and returns the one before it; in trim, they are the same."""
        previous, self[slot] = self[slot], value
        return value if self.frame.settling else previous
