"""The declarations of a model's properties and memory slots."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxsim.core.slots import is_override, is_slot, split_slot
from jaxsim.graph.nodes import Value
from jaxsim.parsers.errors import Diagnostic
from jaxsim.parsers.expressions import Copied
from jaxsim.parsers.sections import Declaration


class UndeclaredSlotError(LookupError):
    """An equation used a memory slot that its stage or component did not declare."""


@dataclass
class Layout:
    """A model's declared properties and memory slots. Its stages fill it in before it flies."""

    dt: float
    zero_missing: bool = False  # a property that nothing defines reads 0
    defaults: dict[str, float] = field(default_factory=dict)  # properties' values after loading
    settings: set[str] = field(default_factory=set)  # the airframe's properties that users may set
    constants: set[str] = field(default_factory=set)  # its properties that never change
    memory: dict[str, frozenset[str]] = field(default_factory=dict)  # each owner's slots
    lengths: dict[str, int] = field(default_factory=dict)  # the length of each vector slot
    branches: set[str] = field(default_factory=set)  # folders of the property tree; they read 0
    # These functions take the frame. A derived property is computed at each read, and a setter
    # runs in place of a write.
    derived: dict[str, Callable[[Any], Value]] = field(default_factory=dict)
    setters: dict[str, Callable[[Any, Value], None]] = field(default_factory=dict)
    # These three say how JSBSim treats the XML's own reads and writes.
    read_only: set[str] = field(default_factory=set)
    write_only: set[str] = field(default_factory=set)
    conversions: dict[str, Callable[[Value], Value]] = field(default_factory=dict)
    idle_copies: set[Copied] = field(default_factory=set)  # each copyto that JSBSim ignores
    owners: dict[str, str] = field(default_factory=dict)  # each failure flag's component
    replaceable: set[str] = field(default_factory=set)  # outputs that an input may replace
    declarations: dict[str, Declaration] = field(default_factory=dict)  # those that took effect
    diagnostics: list[Diagnostic] = field(default_factory=list)
    created_on_demand: set[str] = field(default_factory=set)  # settings that a file may declare
    keeps_outputs: bool = False  # each component keeps its output, even if its property changes
    # The model variants that analyse feedback loops change these two fields.
    probes: dict[str, float] = field(default_factory=dict)  # the longest delay, by component
    is_ideal: bool = False  # derivatives pass straight through backlash, deadbands and rate limits

    def declare_settings(self, defaults: Mapping[str, float]) -> None:
        """Declare properties that a user may set."""
        self.defaults |= defaults
        self.settings.update(defaults)

    def declare_constants(self, values: Mapping[str, float]) -> None:
        """Declare properties that a user may read, but not set."""
        self.defaults |= values
        self.constants.update(values)

    def declare_memory(self, owner: str, slots: Iterable[str]) -> None:
        """Declare memory slots. Each starts at zero."""
        known = self.memory.get(owner)
        self.memory[owner] = known.union(slots) if known else frozenset(slots)

    def declare_slots(self, *names: str) -> None:
        """Declare memory slots by their full names, which include the owner."""
        for owner, slot in map(split_slot, names):
            self.declare_memory(owner, [slot])

    def check_declared(self, name: str) -> None:
        """Raise ``UndeclaredSlotError`` if the name is an undeclared memory slot."""
        owner, slot = split_slot(name)
        if slot and slot not in self.memory.get(owner, ()) and not is_override(name):
            known = ", ".join(sorted(self.memory.get(owner, ()))) or "none"
            raise UndeclaredSlotError(f"{owner} has no memory slot {slot!r}; it declares {known}")

    def defines(self, name: str) -> bool:
        """Return whether a property or a declared slot has a value before anything sets one."""
        return name in self.defaults or is_slot(name) or name in self.branches or self.zero_missing
