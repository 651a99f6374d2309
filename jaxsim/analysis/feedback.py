"""The feedback loops that parameters belong to, and flights with a loop's gain or delay changed.

A loop is named after the component at whose output it is broken.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from jax.typing import ArrayLike

from jaxsim.controls import probe
from jaxsim.core.parameter_keys import ParameterKey
from jaxsim.core.slots import slot_name
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers import components as c
from jaxsim.parsers.document import Ref
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.names import canonical
from jaxsim.simulation.case import Case
from jaxsim.simulation.run import at_rest

# Their outputs may be flags or modes, which no gain should scale.
_LOGICAL = (c.Switch, c.Distributor)


def loops_of(model: AircraftModel, keys: Iterable[str]) -> list[str]:
    """Return the feedback components that own these parameters, or read one from their owner."""
    components, held = model.description.components, set[str]()
    for key in keys:
        tunable = model.tunable(key)
        is_literal = tunable and not tunable.is_declared
        owner = ParameterKey.parse(key).owner
        held.add(owner if is_literal else tunable.name if tunable else key)
    settings = {p.name for each in components for _, p in each.tunable if isinstance(p, Ref)}
    owners = [each for each in components if each.label in held]
    held.update(name for owner in owners for name in owner.writes)
    found = {each.label for each in owners if settings.isdisjoint(each.writes)}
    constants = held - model.written
    for each in components:
        taken = {p.name for _, p in each.tunable if isinstance(p, Ref)}
        if taken & held or not constants.isdisjoint(each.reads):
            found.add(each.label)
    linear = (e for e in components if e.label in found and not isinstance(e.rule, _LOGICAL))
    return [each.label for each in linear if _is_fed_back(model, each)]


def _is_fed_back(model: AircraftModel, component: c.Component) -> bool:
    """Return whether a component's signal depends on the airframe or on its own output."""
    writers = defaultdict(list)
    for each in model.description.components:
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
    sensed = model.computed | model.layout.derived.keys() | {*component.writes}
    return not seen.isdisjoint(sensed)


def is_lateral(model: AircraftModel, loop: str) -> bool:
    """Return whether the signal at the break point depends on rolling or yawing motion."""
    components = (each for each in model.description.components if each.label == loop)
    return bool(model.wiring.lateral_source(n for each in components for n in each.writes))


def downstream(model: AircraftModel, label: str) -> list[c.Component]:
    """Return a component, and each one that its output reaches within the controls."""
    readers = model.cached(_readers)
    found = {each.label: each for each in model.description.components if each.label == label}
    pending = [*found.values()]
    while pending:
        for reader in (r for name in pending.pop().writes for r in readers.get(name, ())):
            pending += [] if reader.label in found else [reader]
            found[reader.label] = reader
    return [*found.values()]


def _readers(model: AircraftModel) -> dict[str, list[c.Component]]:
    readers = defaultdict(list)
    for component in model.description.components:
        for name in component.reads:
            readers[name].append(component)
    return readers


def last_in_line(model: AircraftModel, loops: list[str]) -> list[str]:
    """Return the loops that feed no other loop, except in a cycle.

    Only these have their gain dispersed, because dispersions in series would multiply.
    """
    feeds = {label: {each.label for each in downstream(model, label)} for label in loops}
    return [a for a in loops if all(a in feeds[b] for b in loops if b in feeds[a])]


def check_loops(model: AircraftModel, loops: str | Iterable[str]) -> list[str]:
    """Return the loops' canonical names, once each, or raise if one is not a component."""
    components = model.description.components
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
    model: AircraftModel, loops: tuple[str, ...], longest_delay: float = 0.0, is_ideal: bool = False
) -> AircraftModel:
    """Return a variant of the model with a probe at each loop's break point.

    ``longest_delay`` is in seconds. An ideal model, which is for linearising, treats backlash,
    deadbands and rate limits as unit gains.
    """
    memory, slots = model.layout.memory, probe.probe_slots(longest_delay, model.dt)
    return model.variant(
        probes=dict.fromkeys(loops, longest_delay),
        memory=memory | {loop: memory[loop] | slots for loop in loops},
        is_ideal=is_ideal,
    )


def perturbed(
    case: Case, changes: Mapping[str, tuple[ArrayLike, ArrayLike]], longest_delay: float
) -> Case:
    """Return the case with loops changed. ``changes`` maps each to (gain factor, delay in s)."""
    if not changes:
        return case
    model, seen = case.aircraft.model, [slot_name(loop, probe.SEEN) for loop in changes]
    rest = at_rest(with_probes(model, (*changes,), is_ideal=True), case.start, case.params, seen)
    slots: dict[str, Any] = {}
    for loop, (gain, delay) in changes.items():
        slots[slot_name(loop, probe.REST)] = rest[slot_name(loop, probe.SEEN)]
        slots[slot_name(loop, probe.EXTRA_GAIN)] = gain - 1.0
        slots[slot_name(loop, probe.DELAY)] = delay
    probed = with_probes(model, (*changes,), longest_delay)
    return replace(case, aircraft=Aircraft(probed), start=probed.with_settings(case.start, slots))
