"""The feedback loops that numbers belong to, and flying them with another gain and a delay.

A loop goes by the name of the component at whose output it is cut.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from jax.typing import ArrayLike

from jaxsim.controls import probe
from jaxsim.core.frame import memory_name
from jaxsim.model.aircraft import Aircraft
from jaxsim.parsers import components as c
from jaxsim.parsers.document import Ref
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical
from jaxsim.simulation.case import Case

# Their outputs may be flags or modes, which no gain should scale.
_LOGICAL = (c.Switch, c.Distributor)


def loops_of(aircraft: Aircraft, keys: Iterable[str]) -> list[str]:
    """The components in feedback that hold these numbers, or take a setting from one that does."""
    components, held = aircraft.description.components, set[str]()
    for key in keys:
        tunable = aircraft.tunable(key)
        is_literal = tunable and not tunable.is_declared
        owner = key.partition(":")[0] if ":" in key else key.rpartition("/")[0]
        held.add(owner if is_literal else tunable.name if tunable else key)
    settings = {p.name for each in components for _, p in each.tunable if isinstance(p, Ref)}
    owners = [each for each in components if each.label in held]
    held.update(name for owner in owners for name in owner.writes)
    found = {each.label for each in owners if settings.isdisjoint(each.writes)}
    constants = held - aircraft.written
    for each in components:
        taken = {p.name for _, p in each.tunable if isinstance(p, Ref)}
        if taken & held or not constants.isdisjoint(each.reads):
            found.add(each.label)
    linear = (e for e in components if e.label in found and not isinstance(e.rule, _LOGICAL))
    return [each.label for each in linear if _is_fed_back(aircraft, each)]


def _is_fed_back(aircraft: Aircraft, component: c.Component) -> bool:
    """Whether its signal comes from the airframe, or from itself; not from commands alone."""
    writers = defaultdict(list)
    for each in aircraft.description.components:
        for name in each.writes:
            writers[name].append(each)
    seen, pending = set[str](), [component]
    while pending:
        rule = pending.pop().rule
        if isinstance(getattr(rule, "input", None), c.Mounted):
            return True
        for name in set(c.references(rule.input if isinstance(rule, c.Gain) else rule)) - seen:
            seen.add(name)
            pending += writers[name]
    sensed = aircraft.computed | aircraft.layout.derived.keys() | {*component.writes}
    return not seen.isdisjoint(sensed)


def is_lateral(aircraft: Aircraft, loop: str) -> bool:
    """Whether the signal at the cut comes from the rolling or yawing motion."""
    components = (each for each in aircraft.description.components if each.label == loop)
    return bool(aircraft.wiring.lateral_source(n for each in components for n in each.writes))


def last_in_line(aircraft: Aircraft, loops: list[str]) -> list[str]:
    """Those that feed no other. Spreading the gain of each in a row would multiply the spreads."""
    components, readers = aircraft.description.components, defaultdict(list)
    for component in components:
        for name in component.reads:
            readers[name].append(component)

    def fed_by(label: str) -> set[str]:
        found, pending = set(), [each for each in components if each.label == label]
        while pending:
            for reader in (r for name in pending.pop().writes for r in readers[name]):
                pending += [] if reader.label in found else [reader]
                found.add(reader.label)
        return found

    feeds = {label: fed_by(label) for label in loops}
    return [a for a in loops if all(a in feeds[b] for b in loops if b in feeds[a])]


def check_loops(aircraft: Aircraft, loops: str | Iterable[str]) -> list[str]:
    """As the components spell them."""
    components = aircraft.description.components
    known = [each.label for each in components if not isinstance(each.rule, c.Distributor)]
    labels = [canonical(name) or name for name in ([loops] if isinstance(loops, str) else loops)]
    for label in labels:
        if label not in known:
            raise ModelError(
                f"there is no component {label} to cut a loop at{suggest(label, known)}"
            )
    return list(dict.fromkeys(labels))


@lru_cache(maxsize=8)
def with_probes(
    aircraft: Aircraft, loops: tuple[str, ...], longest_delay: float = 0.0, is_ideal: bool = False
) -> Aircraft:
    return aircraft.variant(probes=dict.fromkeys(loops, longest_delay), is_ideal=is_ideal)


def perturbed(
    case: Case, changes: Mapping[str, tuple[ArrayLike, ArrayLike]], longest_delay: float
) -> Case:
    """``changes`` gives loops a factor on their gain, and seconds of delay."""
    if not changes:
        return case
    aircraft, layout = case.aircraft, case.aircraft.layout
    cut = replace(case, aircraft=with_probes(aircraft, (*changes,), is_ideal=True))
    rest = cut.at_rest([memory_name(loop, probe.SEEN) for loop in changes])
    slots: dict[str, Any] = {}
    for loop, (gain, delay) in changes.items():
        slots[memory_name(loop, probe.REST)] = rest[memory_name(loop, probe.SEEN)]
        slots[memory_name(loop, probe.EXTRA_GAIN)] = gain - 1.0
        slots[memory_name(loop, probe.DELAY)] = delay
    probed = with_probes(aircraft, (*changes,), longest_delay)
    return replace(case, aircraft=probed, start=case.start.assign(slots, layout))
