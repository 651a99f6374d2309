"""Factoring of sums of products, to save operations.

Factoring changes the rounding, so it is only for the airframe's equations.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from jaxsim.graph.nodes import MULTIPLY, Node, Value, is_constant
from jaxsim.graph.ops import times

_Term = list[Value]  # a product's factors, of which only the first is a constant


def factored_sum(terms: Sequence[Value], common: Value) -> Value:
    """Return the sum of finite terms, with ``common`` and other shared factors taken out."""
    return _sum([_factors(term, common) for term in terms])


def _factors(x: Value, common: Value) -> _Term:
    """Split constants and ``common`` off a product. Other products may be needed whole anyway."""
    if is_constant(x):
        return [x]
    if isinstance(x, Node) and x.op is MULTIPLY and x is not common:
        (a, *left), (b, *right) = (_factors(operand, common) for operand in x.operands)
        if a * b != 1 or any(factor is common for factor in (*left, *right)):
            return [a * b, *left, *right]
    return [1.0, x]


def _name(factor: Value) -> Hashable:
    return factor if is_constant(factor) else ("value", id(factor))


def _sum(terms: list[_Term]) -> Value:
    """Sum the terms by Horner's rule, taking out the most frequent factor first."""
    total: Value = 0.0
    while terms:
        counts = Counter(name for term in terms for name in dict.fromkeys(map(_name, term)))
        del counts[1.0]
        name, count = (counts.most_common(1) or [(None, 0)])[0]
        if count < 2:
            break
        inner, others = [], []
        for term in terms:
            if name in (names := list(map(_name, term))):
                shared = term[index := names.index(name)]
                inner.append([*term[:index], *[1.0] * (index == 0), *term[index + 1 :]])
            else:
                others.append(term)
        total, terms = total + times(_sum(inner), shared), others
    return sum((times(*term) for term in sorted(terms, key=len)), total)
