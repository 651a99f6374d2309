"""The check of the properties that events read and set, and the creation of their own flags."""

from collections.abc import Iterator, Sequence

from jaxsim.core.layout import Layout
from jaxsim.core.slots import is_slot
from jaxsim.parsers.components import references
from jaxsim.parsers.errors import ModelError, Source, suggest
from jaxsim.parsers.events import EventRule


def read_by(rule: EventRule) -> list[str]:
    values = [each.value for each in (*rule.assignments, *rule.recordings)]
    return references((rule.condition, *values))


def declare_targets(rules: Sequence[EventRule], awaited: set[str], layout: Layout) -> None:
    """Create each new property that an event sets and something reads. Raise for other new names.

    ``awaited`` has the properties that the aircraft reads.
    """
    awaited = awaited.union(*map(read_by, rules))
    for assignment in (each for rule in rules for each in rule.assignments):
        if assignment.name in awaited and assignment.name not in layout.derived:
            layout.defaults.setdefault(assignment.name, 0.0)
    known = {*layout.defaults, *layout.derived, *layout.branches}
    for name, source, is_set in _mentions(rules):
        if name not in known and (is_set or not layout.zero_missing):
            hint = suggest(name, (each for each in known if not is_slot(each)))
            raise ModelError(f"there is no property {name}{hint}", source)


def _mentions(rules: Sequence[EventRule]) -> Iterator[tuple[str, Source | None, bool]]:
    for rule in rules:
        yield from ((name, rule.source, False) for name in read_by(rule))
        yield from ((each.name, each.source, True) for each in rule.assignments)
