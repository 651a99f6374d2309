"""Finds long computations that count only under one condition, so that they can be skipped.

An example is the friction of contacts that don't touch. Skipping changes no result, because each
value that leaves such a computation goes through ``select(condition, value, constant)``.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from jaxsim.compiler.code import MASK, REAL, Code

_MIN_OPERATIONS = 150  # a shorter computation isn't worth a function and a branch


class Segment(NamedTuple):
    """Consecutive operations of a routine. They may be skipped if the guard is false."""

    ids: list[int]
    guard: int | None = None


def segments(
    code: Code, ids: list[int], results: Collection[int], operands: Callable[[int], Iterable[int]]
) -> list[Segment]:
    """Split the sorted ``ids`` into segments, in an order that they can run in."""
    found, left = [], set(ids)
    regions = _regions(code, ids, results, operands)
    for guard, region in sorted(regions.items(), key=lambda item: max(item[1])):
        inputs = {guard, *(each for value_id in region for each in operands(value_id))} - region
        before, pending = set(), list(inputs)
        while pending:
            if (value_id := pending.pop()) in left and value_id not in before:
                before.add(value_id)
                pending += operands(value_id)
        if region <= left - before:  # otherwise it needs some of its own results
            found += [Segment(sorted(before)), Segment(sorted(region), guard)]
            left -= before | region
    return [*found, Segment(sorted(left))]


def _regions(
    code: Code, ids: list[int], results: Collection[int], operands: Callable[[int], Iterable[int]]
) -> dict[int, set[int]]:
    """Return the operations that only each condition's true side needs, if they are many."""
    guards: dict[int, frozenset[int]] = dict.fromkeys(results, frozenset())
    regions = defaultdict(set)
    for value_id in reversed(ids):
        op, type, direct, _ = code[value_id]
        # A look-up's interval is cached between frames, so it must never be skipped.
        own = guards[value_id] if type in (REAL, MASK) and op != "pick" else frozenset()
        for guard in own:
            regions[guard].add(value_id)
        is_masking = op == "select" and code.value(direct[2]) is not None and direct[0] != direct[1]
        for operand in operands(value_id):
            needed = own | {direct[0]} if is_masking and operand == direct[1] else own
            guards[operand] = guards.get(operand, needed) & needed
    return {guard: region for guard, region in regions.items() if len(region) >= _MIN_OPERATIONS}
