"""Describes a case's events as plain data, for ``peer.py`` to fire on JSBSim's own state."""

from collections.abc import Container, Mapping
from typing import Any

from jaxsim.events.firing import count_name, recorded_names, time_name
from jaxsim.parsers.components import references
from jaxsim.parsers.conditions import Condition, Relation
from jaxsim.parsers.document import Number, Ref
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.events import Assignment, EventRule
from jaxsim.parsers.expressions import Expression


def plain_event(
    rule: EventRule, params: Mapping[str, float], skipped: Container[str]
) -> dict[str, Any]:
    """Describe an event with this case's ``params``. It doesn't set the ``skipped`` properties."""

    def refusal() -> ModelError:
        cause = f"only events that step or ramp to a number or a property, unlike {rule.title!r},"
        return ModelError(f"{cause} can be compared with JSBSim", rule.source)

    def value(given: Expression) -> float | str:
        if isinstance(given, Number):
            return params.get(given.key or "", given.value)
        if not isinstance(given, Ref):
            raise refusal()
        return "-" * given.negated + given.name

    def test(term: Condition | Relation) -> tuple:
        if isinstance(term, Relation):
            return term.relation, value(term.left), value(term.right)
        return "all" if term.needs_all else "any", *map(test, term.terms)

    def move(each: Assignment) -> tuple:
        if each.action == "exp" or each.is_delta or rule.is_continuous:
            raise refusal()
        return each.name, value(each.value), value(each.seconds) if each.action == "ramp" else 0.0

    moves = [move(each) for each in rule.assignments if each.name not in skipped]
    recorded = (value(each.value) for each in rule.recordings)
    reads = references((rule.condition, rule.assignments, rule.recordings))
    return {
        "condition": test(rule.condition),
        "delay": value(rule.delay),
        "repeats": rule.repeats,
        "sets": moves,
        "count": count_name(rule),
        "time": time_name(rule),
        "records": list(zip(recorded_names(rule), recorded, strict=True)),
        "needs": [*reads, *(name for name, *_ in moves)],
    }
