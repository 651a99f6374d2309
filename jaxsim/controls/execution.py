"""The context that is passed to a component's update rule."""

from dataclasses import dataclass

from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import nonzero, without_gradient
from jaxsim.parsers.components import Component
from jaxsim.parsers.document import Param

HAS_RUN = "has-run"  # the slot to declare for ``Execution.has_run``


@dataclass(frozen=True)
class Execution:
    """One execution of a component: its description, the frame and its time step."""

    component: Component
    frame: Frame
    h: float  # the component's time step

    def __getitem__(self, param: Param) -> Value:
        return self.frame.param(param)

    @property
    def in_trim(self) -> bool:
        return self.frame.in_trim

    @property
    def memory(self) -> Memory:
        return Memory(self.frame, self.component.label)

    def idealised(self, exact: Value, ideal: Value) -> Value:
        """Return ``exact``. In a model for linear analysis, give it the gradient of ``ideal``."""
        return ideal + without_gradient(exact - ideal) if self.frame.layout.is_ideal else exact

    def has_run(self) -> Value:
        """Return whether the component has run before, and mark it as run. Call this only once."""
        before, self.memory[HAS_RUN] = self.memory[HAS_RUN], 1.0
        return nonzero(before)

    def has_failed(self, how: str) -> Value:
        flag = f"{self.component.name}/malfunction/fail_{how}"
        return nonzero(self.frame[flag]) if self._owns(flag) else False

    def report(self, name: str, value: Value) -> None:
        """Set one of the component's read-only properties."""
        if self._owns(name):
            self.frame[name] = value

    def _owns(self, name: str) -> bool:
        return self.frame.layout.owners[name] == self.component.label
