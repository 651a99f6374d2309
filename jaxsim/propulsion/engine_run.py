"""The inputs and outputs of an engine's update rule, for one frame."""

from dataclasses import dataclass

from jaxsim.airframe.atmosphere import Air
from jaxsim.controls.functions import evaluate
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import where
from jaxsim.parsers.expressions import Expression
from jaxsim.parsers.names import indexed
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.ignition import switch_slot

SPEED = "propeller-speed"  # rev/s


@dataclass(frozen=True)
class Running:
    """One engine's view of a frame. ``run[leaf]`` reads or writes one of its own properties."""

    engine: Engine
    index: int
    frame: Frame
    air: Air
    is_fed: Value  # whether the tanks can supply it
    may_refuel: bool  # whether they could again, once they have run dry

    def __getitem__(self, leaf: str) -> Value:
        return self.frame[f"{self.engine.name}/{leaf}"]

    def __setitem__(self, leaf: str, value: Value) -> None:
        self.frame[f"{self.engine.name}/{leaf}"] = value

    @property
    def memory(self) -> Memory:
        return Memory(self.frame, self.engine.name)

    @property
    def gauges(self) -> Memory:
        """Memory that the thrust doesn't depend on. Only a flight that reads it carries it."""
        return Memory(self.frame, gauges_of(self.engine))

    @property
    def rpm(self) -> Value:
        """The speed of the engine's shaft, as the previous frame left it."""
        propeller = self.engine.propeller
        return self.memory[SPEED] * (60 * propeller.gear_ratio) if propeller else 0.0

    def lever(self, name: str) -> Value:
        """Return the position of one of this engine's levers, such as ``"throttle"``."""
        return self.frame[indexed(f"fcs/{name}-pos-norm", self.index)]

    def switch(self, name: str) -> Value:
        """Return this engine's own position of one of the ``SWITCHES``."""
        return self.frame[switch_slot(self.engine, name)]

    def set_switch(self, name: str, position: Value, when: Value) -> None:
        self.frame[switch_slot(self.engine, name)] = where(when, position, self.switch(name))

    def evaluate(self, expression: Expression) -> Value:
        return evaluate(expression, self.frame, finite=True)


@dataclass(frozen=True)
class Output:
    """What an engine delivers to its thruster, and the propellant that it uses."""

    effort: Value  # power in ft·lbf/s, or thrust in lbf: as in JSBSim, a thruster takes either
    fuel_flow: Value = 0.0  # lb/s
    oxidiser_flow: Value = 0.0


def gauges_of(engine: Engine) -> str:
    return f"{engine.name}/gauges"
