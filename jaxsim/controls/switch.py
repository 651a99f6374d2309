"""``switch`` and ``distributor``."""

import operator
from collections.abc import Callable
from functools import reduce

from jaxsim.controls.delay import delayed
from jaxsim.controls.execution import Execution
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import equal, negate, where
from jaxsim.parsers.components import Distributor, Switch
from jaxsim.parsers.conditions import Condition, Relation

_RELATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": equal,
    "ne": lambda x, y: negate(equal(x, y)),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def switch(rule: Switch, run: Execution) -> Value:
    y = run[rule.default]
    for condition, value in reversed(rule.cases):
        y = where(_holds(condition, run), run[value], y)
    return delayed(y, run)


def distribute(rule: Distributor, run: Execution) -> None:
    """Apply the cases' assignments. A case with no test always applies: it is not an "else"."""
    is_taken: Value = False
    for case in rule.cases:
        applies: Value = True
        if case.condition:
            holds = _holds(case.condition, run)
            applies = holds & negate(is_taken) if rule.exclusive else holds
            is_taken = is_taken | holds
        inner = run.frame.branch()
        for target, value in case.assignments:
            inner.output(target, inner.param(value))
        run.frame.merge(applies, inner, run.component.source)


def _holds(term: Condition | Relation, run: Execution) -> Value:
    if isinstance(term, Relation):
        return _RELATIONS[term.relation](run[term.left], run[term.right])
    join = operator.and_ if term.needs_all else operator.or_
    return reduce(join, (_holds(inner, run) for inner in term.terms))
