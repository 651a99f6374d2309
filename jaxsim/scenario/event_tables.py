"""Turns a scenario's ``[[event]]`` tables into events, and reports each mistake with its line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from jaxsim import Aircraft, Event, ModelError
from jaxsim.optimize import AtEvent, Goal
from jaxsim.optimize.goals.at_event import EVENT_TIME
from jaxsim.parsers.components import references
from jaxsim.parsers.errors import suggest
from jaxsim.parsers.events import event_name
from jaxsim.parsers.names import canonical
from jaxsim.scenario.amounts import Amounts, event_parameter, param_stream
from jaxsim.scenario.schema.top_level import EventTable
from jaxsim.scenario.toml_file import Key, ScenarioText


def read_events(text: ScenarioText, tables: Sequence[EventTable], amounts: Amounts) -> list[Event]:
    """Return the events, each with typical values in place of its random amounts."""
    events: list[Event] = []
    for index, table in enumerate(tables):
        values = {
            key: amount.value or 0.0
            if amount.is_constant
            else amounts.typical(param_stream(event_parameter(table.name, key)))
            for key, amount in table.amounts.items()
        }
        with _at(text, index, table):
            event = Event(
                table.name,
                table.when,
                set={
                    n: x if isinstance(x, str) else values["set", n] for n, x in table.set.items()
                },
                delay=values["delay",],
                ramp=values["ramp",],
                record=table.record,
                ends=table.ends,
                repeat=table.repeat,
            )
        events.append(event)
    return events


def check_names(text: ScenarioText, tables: Sequence[EventTable]) -> None:
    names = [event_name(table.name) for table in tables]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise text.error(["event", index, "name"], "an earlier event has this name too")


def names_in(events: Sequence[Event]) -> tuple[list[str], list[str]]:
    """Return the properties that the events set, and those that they read."""
    rules = (event.rule() for event in events)
    reads = references(tuple((r.condition, r.assignments, r.recordings) for r in rules))
    return [name for event in events for name in event.set], reads


def recording_for(
    text: ScenarioText, events: Sequence[Event], goals: Sequence[Goal], aircraft: Aircraft
) -> list[Event]:
    """Return the events, which now also record what the goals read at them."""
    named = {event_name(event.name): event for event in events}
    for index, goal in enumerate(goals):
        if not isinstance(goal, AtEvent):
            continue
        if not (event := named.get(name := event_name(goal.event))):
            cause = f"there is no [[event]] named {goal.event}{suggest(name, named)}"
            raise text.error(["goal", index, "event"], cause)
        if goal.signal != EVENT_TIME:
            with text.at("goal", index, "signal"):
                signal = aircraft.model.readable(goal.signal)
            if signal not in map(canonical, event.record):
                named[name] = replace(event, record=[*event.record, signal])
    return list(named.values())


def with_events(
    text: ScenarioText, tables: Sequence[EventTable], events: Sequence[Event], aircraft: Aircraft
) -> Aircraft:
    """Return the aircraft with these events, after checking the properties that they name."""
    try:
        return aircraft.with_events(events) if events else aircraft
    except ModelError as error:
        for index, event in enumerate(events):
            if error.source == event.rule().source:
                raise _located(text, index, tables[index], error) from None
        raise


@contextmanager
def _at(text: ScenarioText, index: int, table: EventTable) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise _located(text, index, table, error) from None


def _located(text: ScenarioText, index: int, table: EventTable, error: ModelError) -> ModelError:
    """Return an event's error, at the key that has the property that the error names."""
    keys: list[tuple[str, Key]] = [(name, ("set", name)) for name in table.set]
    keys += [(x, ("set", name)) for name, x in table.set.items() if isinstance(x, str)]
    keys += [(name, ("record",)) for name in table.record]
    subject = f" {error.cause.partition(';')[0]} "

    def is_named(name: str) -> bool:
        return repr(name) in subject or f" {canonical(name.removeprefix('-'))} " in subject

    key = next((key for name, key in keys if is_named(name)), ("when",))
    return text.error(["event", index, *key], error.cause)
