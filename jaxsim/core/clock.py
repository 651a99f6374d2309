"""The simulation clock."""

from dataclasses import dataclass

from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.slots import FRAMES, FRAMES_EXCESS, compensated
from jaxsim.core.stage import Stage
from jaxsim.graph.ops import accumulate

TIME, FRAME_NUMBER = "simulation/sim-time-sec", "simulation/frame"


@dataclass(frozen=True)
class ClockStage(Stage):
    """The first stage of every frame, which counts frames and seconds."""

    yields_to_inputs: bool = False  # a replayed log may give the time itself

    def declare(self, layout: Layout) -> None:
        layout.declare_slots(FRAMES, FRAMES_EXCESS)
        layout.declare_memory("clock", compensated("seconds"))

    def step(self, frame: Frame) -> None:
        # Kahan summation keeps the count exact beyond 2²⁴, where float32 skips integers.
        frame[FRAMES], frame[FRAMES_EXCESS] = accumulate(
            frame[FRAMES], frame[FRAMES_EXCESS], 0.0 if frame.in_trim else 1.0
        )
        seconds = Memory(frame, "clock").add("seconds", frame.elapsed)
        for name, value in ((FRAME_NUMBER, frame[FRAMES]), (TIME, seconds)):
            if not (self.yields_to_inputs and name in frame.given):
                frame[name] = value
