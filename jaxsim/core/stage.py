"""The interface of a stage. One frame of a model is a list of stages, run in order."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.status import Status
from jaxsim.graph.nodes import Value


@dataclass(frozen=True)
class TrimUnknown:
    """A memory slot that trim adjusts until the residual named ``equation`` is zero."""

    equation: str
    slot: str
    low: float
    high: float
    guess: float
    failure: Status  # what trim reports if there is no solution between the bounds
    second_guess: float | None = None  # for a second attempt, if the first fails
    follows_throttle: bool = False  # the residual grows with the throttle, even if thrust doesn't


class Stage:
    """One part of a frame, such as the atmosphere or the engines.

    A stage overrides the methods that it needs. It takes earlier stages' results with
    ``frame.require``, and hands on its own with ``frame.provide``.
    """

    def declare(self, layout: Layout) -> None:
        """Declare this stage's settings, constants and memory slots."""

    def step(self, frame: Frame) -> None:
        """Compute this stage's part of one frame."""

    def settle(self, frame: Frame) -> None:
        """Compute this stage's part of one pass of trim, in which no time goes by."""
        self.step(frame)

    def begin_trim(self, frame: Frame) -> None:
        """Set the values that a start assumes. The user's own settings are applied afterwards."""

    def trim_unknowns(self, is_trimmed: bool) -> Sequence[TrimUnknown]:
        """Return the unknowns to solve for, in a trimmed start or in an untrimmed one."""
        return ()

    def trim_residuals(self, frame: Frame) -> dict[str, Value]:
        """Return each trim equation's residual, scaled to be about 1 far from trim."""
        return {}

    def run(self, frame: Frame) -> None:
        (self.settle if frame.in_trim else self.step)(frame)


class Stages(Stage):
    """A list of stages, which acts as one stage."""

    def __init__(self, *stages: Stage) -> None:
        self.stages = stages

    def declare(self, layout: Layout) -> None:
        for stage in self.stages:
            stage.declare(layout)

    def step(self, frame: Frame) -> None:
        for stage in self.stages:
            stage.run(frame)

    def begin_trim(self, frame: Frame) -> None:
        for stage in self.stages:
            stage.begin_trim(frame)

    def trim_unknowns(self, is_trimmed: bool) -> Sequence[TrimUnknown]:
        return [unknown for stage in self.stages for unknown in stage.trim_unknowns(is_trimmed)]

    def trim_residuals(self, frame: Frame) -> dict[str, Value]:
        return {n: x for stage in self.stages for n, x in stage.trim_residuals(frame).items()}

    def without(self, *kinds: type[Stage]) -> "Stages":
        return Stages(*(stage for stage in self.stages if not isinstance(stage, kinds)))

    def replacing(self, kind: type[Stage], other: Stage) -> "Stages":
        return Stages(*(other if isinstance(stage, kind) else stage for stage in self.stages))
