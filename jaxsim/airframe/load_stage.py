"""The base of every stage that adds a force and a moment."""

from abc import ABC, abstractmethod
from typing import ClassVar

from jaxsim.core.frame import Frame
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value
from jaxsim.graph.vectors import Load


class LoadStage(Stage, ABC):
    """A stage that publishes its load as properties, and adds it to the frame's running total."""

    kind: ClassVar[str]  # as in forces/fbx-KIND-lbs

    @abstractmethod
    def load(self, frame: Frame) -> Load:
        """Return the force, and the moment about the centre of gravity, in body axes."""

    def step(self, frame: Frame) -> None:
        load = self.load(frame)
        frame.update(load_properties(load, self.kind))  # the next stage's functions may read them
        frame.provide(Load, frame.require(Load) + load)


def load_properties(load: Load, kind: str) -> dict[str, Value]:
    """Return the load's six components, keyed by their JSBSim property names."""
    forces = load.force.named(f"forces/fb{{}}-{kind}-lbs")
    return forces | load.moment.named(f"moments/{{}}-{kind}-lbsft", "lmn")
