"""The stage that runs a part's own ``<function>`` elements, before the part or after it."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.controls.functions import declare_functions, latch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.stage import Stage
from jaxsim.parsers.expressions import Function


@dataclass(frozen=True)
class FunctionsStage(Stage):
    functions: Sequence[Function]

    def declare(self, layout: Layout) -> None:
        declare_functions(self.functions, layout)

    def step(self, frame: Frame) -> None:
        latch(self.functions, frame, finite=True)
