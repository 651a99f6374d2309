"""Where a loop is cut into: at a component's output, ahead of its ``<clipto>``."""

from jaxsim.controls.execution import Execution
from jaxsim.graph.lookup import choose
from jaxsim.graph.nodes import Value

# Slots beside the component's own memory. All are zero in a loop that is left alone.
REST, EXTRA_GAIN, DELAY, PUSH, SEEN = (
    f"probe-{slot}" for slot in ("rest", "extra-gain", "delay", "push", "seen")
)


def probe_slots(longest_delay: float, dt: float) -> frozenset[str]:
    """Return the slots to declare for a component whose output is probed."""
    return frozenset([REST, EXTRA_GAIN, DELAY, PUSH, SEEN, *_delay_slots(longest_delay, dt)])


def _delay_slots(longest_delay: float, h: float) -> list[str]:
    return [f"probe-{age}" for age in range(round(longest_delay / h))]


def probed(y: Value, run: Execution) -> Value:
    """Gain and delay act on the change from rest, so an output that holds a trim keeps it."""
    memory = run.memory
    if run.frame.layout.is_ideal:
        memory[SEEN] = y
        return y + memory[PUSH]
    slots = _delay_slots(run.frame.layout.probes[memory.owner], run.h)
    line = [y - memory[REST], *(memory[slot] for slot in slots)]
    for slot, newer in zip(slots, line, strict=False):
        memory[slot] = newer
    return memory[REST] + (1.0 + memory[EXTRA_GAIN]) * choose(line, memory[DELAY] / run.h + 0.5)
