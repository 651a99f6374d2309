"""Probes, which break a feedback loop at a component's output, before its ``<clipto>``."""

from jaxsim.controls.execution import Execution
from jaxsim.graph.lookup import choose
from jaxsim.graph.nodes import Value

# A probe adds these slots to the component's memory. All are zero in an unmodified loop. REST is
# the output in trim, PUSH is an injected perturbation, and SEEN is the output before PUSH is added.
REST, EXTRA_GAIN, DELAY, PUSH, SEEN = (
    f"probe-{slot}" for slot in ("rest", "extra-gain", "delay", "push", "seen")
)


def probe_slots(longest_delay: float, dt: float) -> frozenset[str]:
    """Return the slots to declare for a component whose output is probed."""
    return frozenset([REST, EXTRA_GAIN, DELAY, PUSH, SEEN, *_delay_slots(longest_delay, dt)])


def _delay_slots(longest_delay: float, h: float) -> list[str]:
    return [f"probe-{age}" for age in range(round(longest_delay / h))]


def probed(y: Value, run: Execution) -> Value:
    """Return a component's output after its probe.

    The gain and the delay act on the deviation from ``REST``, so they don't disturb the trim.
    """
    memory = run.memory
    if run.frame.layout.is_ideal:
        memory[SEEN] = y
        return y + memory[PUSH]
    slots = _delay_slots(run.frame.layout.probes[memory.owner], run.h)
    line = [y - memory[REST], *(memory[slot] for slot in slots)]
    for slot, newer in zip(slots, line, strict=False):
        memory[slot] = newer
    return memory[REST] + (1.0 + memory[EXTRA_GAIN]) * choose(line, memory[DELAY] / run.h + 0.5)
