"""The magnetos, the starter and the fuel cutoff, which act on the active engine when written."""

from collections.abc import Sequence
from functools import partial

from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.slots import slot_name
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, equal, indicator, to_int32, where
from jaxsim.parsers.engines import Piston, Turbine, Turboprop
from jaxsim.parsers.propulsion import Engine

MAGNETOS = "propulsion/magneto_cmd"  # 0 off, 1 left, 2 right, 3 both
STARTER, CUTOFF = "propulsion/starter_cmd", "propulsion/cutoff_cmd"
SWITCHES = (MAGNETOS, STARTER, CUTOFF)
ACTIVE = "propulsion/active_engine"  # −1 for all
_KINDS: dict[str, tuple[type, ...]] = {
    MAGNETOS: (Piston,),
    STARTER: (object,),
    CUTOFF: (Turbine, Turboprop),
}


def switch_slot(engine: Engine, switch: str) -> str:
    """Return the slot that holds one engine's own position of a switch."""
    return slot_name(engine.name, switch.rpartition("/")[2])


def declare_switches(engines: Sequence[Engine], layout: Layout) -> None:
    layout.declare_settings({MAGNETOS: 3.0, STARTER: 0.0, CUTOFF: 0.0, ACTIVE: -1.0})
    layout.setters[ACTIVE] = partial(_select, len(engines))
    for switch in SWITCHES:
        layout.declare_slots(*(switch_slot(engine, switch) for engine in engines))
        layout.setters[switch] = partial(_write, engines, switch)
    layout.defaults |= {switch_slot(engine, MAGNETOS): 3.0 for engine in engines}
    for switch in (STARTER, CUTOFF):
        layout.derived[switch] = partial(_read, engines, switch)


def _select(count: int, frame: Frame, index: Value) -> None:
    index = to_int32(index)
    frame.values[ACTIVE] = where((index >= 0.0) & (index < float(count)), index, -1.0)


def _is_active(index: int, frame: Frame) -> Value:
    return (frame[ACTIVE] < 0.0) | equal(frame[ACTIVE], float(index))


def _write(engines: Sequence[Engine], switch: str, frame: Frame, value: Value) -> None:
    if switch == MAGNETOS:
        frame.values[switch] = value
    else:
        value = indicator(abs(value) >= 1.0)
    for index, engine in enumerate(engines):
        if isinstance(engine.core, _KINDS[switch]):
            slot = switch_slot(engine, switch)
            frame[slot] = where(_is_active(index, frame), value, frame[slot])


def _read(engines: Sequence[Engine], switch: str, frame: Frame) -> Value:
    """Return 1 if the switch is on for every active engine, and −1 if one has no such switch."""
    lowest: Value = 1.0
    for index, engine in enumerate(engines):
        own = (
            frame[switch_slot(engine, switch)] if isinstance(engine.core, _KINDS[switch]) else -1.0
        )
        lowest = where(_is_active(index, frame), at_most(own, lowest), lowest)
    return lowest
