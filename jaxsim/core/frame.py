"""The properties of one aircraft during one frame."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from jaxsim.graph import noise
from jaxsim.graph.nodes import Refusal, Value, is_exactly
from jaxsim.graph.ops import accumulate, in_float32, where
from jaxsim.graph.vectors import Vector
from jaxsim.parsers.document import Number, Param
from jaxsim.parsers.errors import ModelError, Source, suggest
from jaxsim.parsers.functions import Copied

# Names with a space are no properties, so no file can reach them.
FRAMES, FRAMES_EXCESS = "clock frames", "clock excess"
STATUS = "flight status"
TIME, FRAME_NUMBER = "simulation/sim-time-sec", "simulation/frame"


def memory_name(owner: str, slot: str) -> str:
    return f"{owner} {slot}"


def number_name(key: str) -> str:
    """Where a frame looks for a value that replaces a literal of the XML."""
    return memory_name(key, "value")


def cell_name(key: str) -> str:
    return memory_name(key, "cell")


def is_cell(name: str) -> bool:
    return name.endswith(" cell")


@dataclass
class Layout:
    """What is known of a model's properties before it flies."""

    dt: float
    defaults: dict[str, float] = field(default_factory=dict)  # as loading leaves them
    zero_missing: bool = False  # what nothing defines reads 0
    branches: set[str] = field(default_factory=set)  # these read 0, unless they have a value
    derived: dict[str, Callable[[Frame], Value]] = field(default_factory=dict)  # at each read
    setters: dict[str, Callable[[Frame, Value], None]] = field(default_factory=dict)
    # What JSBSim does with the XML's own reads and writes.
    read_only: set[str] = field(default_factory=set)
    write_only: set[str] = field(default_factory=set)
    conversions: dict[str, Callable[[Value], Value]] = field(default_factory=dict)
    idle_copies: set[Copied] = field(default_factory=set)
    owners: dict[str, str] = field(default_factory=dict)  # the component behind a flag
    replaceable: set[str] = field(default_factory=set)  # outputs that an input may stand in for
    lengths: dict[str, int] = field(default_factory=dict)  # of memory that holds a vector
    probes: dict[str, float] = field(default_factory=dict)  # by component: the longest delay
    is_ideal: bool = False  # slopes pass through backlash, deadbands and rate limits
    is_unmodelled: Callable[[str], bool] = lambda _: False  # JSBSim computes it, and we don't

    def defines(self, name: str) -> bool:
        """Whether it has a value before anything sets one."""
        if name in self.defaults or " " in name or name in self.branches:
            return True
        return self.zero_missing and not self.is_unmodelled(name)


@dataclass
class Frame:
    """Writes take effect at once. A read of what isn't written yet gets the last frame's value."""

    layout: Layout
    before: Callable[[str], Value | None] = lambda _: None  # None where the default holds
    settling: bool = False  # during trim, components jump to their steady state
    pinned: Mapping[str, Value] = field(default_factory=dict)  # no write changes these
    values: dict[str, Value] = field(default_factory=dict)
    given: frozenset[str] = frozenset()  # this frame's inputs
    _deriving: dict[str, Value] = field(default_factory=dict)  # None until it is known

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

    def vector(self, pattern: str, parts: str | tuple[str, ...] = "xyz") -> Vector:
        return Vector(*(self[pattern.format(part)] for part in parts))

    def output(self, name: str, value: Value) -> None:
        """A write by the XML."""
        if name not in self.layout.read_only:
            convert = self.layout.conversions.get(name)
            self[name] = convert(value) if convert else value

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
        if self.layout.defines(name):
            return self.layout.defaults.get(name, 0.0)
        return Refusal(lambda: self._undefined(name, source), missing=name)

    def param(self, param: Param) -> Value:
        if isinstance(param, Number):
            given = self.visible(number_name(param.key)) if param.key else None
            return param.value if given is None else given
        if param.name in self.layout.write_only and param.name not in self.given:
            return 0.0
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
        self[FRAME_NUMBER] = self[FRAMES]
        self[TIME] = Memory(self, "clock").add("seconds", 0.0 if self.settling else self.dt)

    def branch(self) -> Frame:
        """A frame whose writes stay its own."""
        return replace(self, values={}, before=self.visible)

    def fork(self) -> Frame:
        """A copy as things stand, for working out what would happen."""
        return replace(self, values=dict(self.values))

    def merge(self, condition: Value, branch: Frame, source: Source | None = None) -> None:
        for name, value in branch.values.items():
            self.values[name] = where(condition, value, self.read(name, source))

    def visible(self, name: str) -> Value | None:
        """Its value, unless the default holds."""
        return self.values[name] if name in self.values else self.before(name)

    def _derive(self, name: str, source: Source | None) -> Value:
        """Within one read, each function is evaluated once, however many others share it."""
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
        if self.layout.is_unmodelled(name):
            return ModelError(f"JSBSim's {name} is not supported; give it as an input", source)
        known = (n for n in (*self.layout.defaults, *self.layout.derived) if " " not in n)
        cause = (
            f"{name} is read, but nothing defines it: declare it, give it as an input, or hold all "
            "such at zero (--zero-missing, zero_missing=True)"
        )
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

    def move(self, name: str, change: Value) -> None:
        """Adds to a property, and keeps what rounding would lose of the change."""
        self.frame[name], self["excess"] = accumulate(self.frame[name], self["excess"], change)

    def reset(self, slot: str, value: Value, when: Value = True) -> None:
        self[slot] = where(when, value, self[slot])
        self[f"{slot}-excess"] = where(when, 0.0, self[f"{slot}-excess"])

    def exchange(self, slot: str, value: Value) -> Value:
        """Keeps ``value``, and returns the one before it; in trim, they are the same."""
        previous, self[slot] = self[slot], value
        return value if self.frame.settling else previous
