"""The ``p`` that a role's functions take, in which they can also read the other aircraft."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jaxsim import ModelError
from jaxsim.envs.multi.relative_geometry import LocalPose, relative
from jaxsim.envs.task import Task, Values
from jaxsim.graph.vectors import NED
from jaxsim.parsers.errors import suggest
from jaxsim.simulation.user_functions import Lookup

SEPARATOR = ":"  # no property's name can hold it


@dataclass(frozen=True)
class Scene:
    """All the aircraft at one instant. ``read`` takes an aircraft's name and a property's."""

    roles: Mapping[str, Task]
    read: Callable[[str, str], Any]
    offsets: Mapping[str, Any]
    targets: Mapping[str, Values]
    active: Mapping[str, Any]
    _pairs: dict[tuple[str, str], Values] = field(default_factory=dict)

    def view(self, aircraft: str) -> Values:
        """Return one aircraft's ``p``."""
        known = {**self.roles[self._known(aircraft)].params, **self.targets.get(aircraft, {})}
        return Lookup(known, partial(self._find, aircraft))

    def _find(self, own: str, name: str) -> Any:
        other, is_others, rest = name.partition(SEPARATOR)
        if is_others and rest.startswith("relative/"):
            if (pair := (own, self._known(other))) not in self._pairs:
                self._pairs[pair] = relative(self._pose(own), self._pose(other))
            return _entry(self._pairs[pair], rest)
        if is_others:
            return self.view(other)[rest]
        if name.startswith("relative/"):
            raise ModelError(f"{name} needs the other aircraft's name, as in NAME:{name}")
        if name.startswith("local/"):
            position = self._pose(own).position.named("local/{}-ft", NED)
            return _entry(position | {"local/active": self.active[own]}, name)
        return self.read(own, name)

    def _pose(self, aircraft: str) -> LocalPose:
        return LocalPose.of(partial(self.read, aircraft), self.offsets[aircraft])

    def _known(self, aircraft: str) -> str:
        if aircraft not in self.roles:
            raise ModelError(f"the task has no aircraft {aircraft}, only {', '.join(self.roles)}")
        return aircraft


def _entry(values: Values, name: str) -> Any:
    if name not in values:
        raise ModelError(f"there is no property {name}{suggest(name, values)}")
    return values[name]
