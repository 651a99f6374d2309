"""The check of the properties that events read and set, and the creation of their own flags."""

from collections.abc import Iterable, Sequence

from jaxsim.core.layout import Layout
from jaxsim.core.slots import is_slot
from jaxsim.parsers.components import refs_in
from jaxsim.parsers.errors import ModelError, Source, suggest
from jaxsim.parsers.events import EventRule


def declare_targets(rules: Sequence[EventRule], awaited: set[str], layout: Layout) -> None:
    """Create each new property that an event sets and something reads. Raise for other new names.

    ``awaited`` has the properties that the aircraft reads.
    """
    assignments = [each for rule in rules for each in rule.assignments]
    reads = list(refs_in(tuple((r.condition, r.assignments, r.recordings) for r in rules)))
    awaited = awaited | {ref.name for ref in reads}
    for each in assignments:
        if each.name in awaited and each.name not in layout.derived:
            layout.defaults.setdefault(each.name, 0.0)
    known = {*layout.defaults, *layout.derived, *layout.branches}
    mentions = [(each.name, each.source) for each in assignments]
    mentions += [(ref.name, ref.source) for ref in reads if not layout.zero_missing]
    for name, source in mentions:
        if name not in known:
            raise unknown_error(name, known, source)


def unknown_error(name: str, known: Iterable[str], source: Source | None) -> ModelError:
    hint = suggest(name, (each for each in known if not is_slot(each)))
    return ModelError(f"there is no property {name}{hint}", source)
