"""``switch`` and ``distributor``."""

import operator
from collections.abc import Callable
from functools import reduce

from jaxsim.controls.delay import delayed
from jaxsim.controls.execution import Execution
from jaxsim.core.frame import Frame
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import equal, negate, where
from jaxsim.parsers.components import Distributor, Switch
from jaxsim.parsers.conditions import Condition, Relation

RELATIONS: dict[str, Callable[[Value, Value], Value]] = {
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
        y = where(holds(condition, run.frame), run[value], y)
    return delayed(y, run)


def distribute(rule: Distributor, run: Execution) -> None:
    """Apply the cases' assignments. A case with no test always applies: it is not an "else"."""
    is_taken: Value = False
    for case in rule.cases:
        applies: Value = True
        if case.condition:
            is_met = holds(case.condition, run.frame)
            applies = is_met & negate(is_taken) if rule.exclusive else is_met
            is_taken = is_taken | is_met
        inner = run.frame.branch()
        for target, value in case.assignments:
            inner.output(target, inner.param(value))
        run.frame.merge(applies, inner, run.component.source)


def holds(term: Condition | Relation, frame: Frame) -> Value:
    if isinstance(term, Relation):
        return RELATIONS[term.relation](frame.param(term.left), frame.param(term.right))
    join = operator.and_ if term.needs_all else operator.or_
    return reduce(join, (holds(inner, frame) for inner in term.terms))
