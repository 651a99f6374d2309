"""Instruction scheduling, which orders a routine so that the processor seldom stalls.

Equations are written as long chains, in which each operation needs the one before. A processor
looks only a few dozen instructions ahead for independent work, and a C compiler moves no
instruction across a branch.
"""

from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush

from jaxsim.compiler.code import Code

# Each operation's issue time and latency, in cycles of a typical core.
_DEFAULT_CYCLES = (0.5, 4.0)
_CYCLES = {
    "div": (1.0, 15.0),
    "sqrt": (1.0, 15.0),
    "sin": (3.0, 25.0),
    "cos": (3.0, 25.0),
    "atan2": (6.0, 45.0),
    "exp": (9.0, 50.0),
    "log": (9.0, 60.0),
}


def schedule(code: Code, dependencies: Mapping[int, set[int]]) -> list[int]:
    """Order the value ids by list scheduling. ``dependencies`` maps each to those it must follow.

    Of the operations whose operands are ready, the one with the earliest deadline goes next. A
    final result's deadline is its position in the given order. Every other operation is due just in
    time for its users, so few values wait in registers.
    """
    users = defaultdict(list)
    for value_id, operands in dependencies.items():
        for operand in operands:
            users[operand].append(value_id)
    cycles = {v: _CYCLES.get(code[v].op, _DEFAULT_CYCLES) for v in dependencies}
    clock, deadline = 0.0, {}
    for value_id in dependencies:
        deadline[value_id] = clock = clock + cycles[value_id][0]
    for value_id in reversed(deadline):
        if users[value_id]:
            first_use = min(deadline[user] for user in users[value_id])
            deadline[value_id] = first_use - cycles[value_id][1]

    unmet = {value_id: len(operands) for value_id, operands in dependencies.items()}
    ready_at = dict.fromkeys(dependencies, 0.0)
    pending = [(0.0, value_id) for value_id in dependencies if not unmet[value_id]]
    ready: list[tuple[float, int]] = []
    order, clock = [], 0.0
    while pending or ready:
        while pending and (pending[0][0] <= clock or not ready):
            time, value_id = heappop(pending)
            clock = max(clock, time)
            heappush(ready, (deadline[value_id], value_id))
        order.append(value_id := heappop(ready)[1])
        issue, latency = cycles[value_id]
        for user in users[value_id]:
            ready_at[user] = max(ready_at[user], clock + latency)
            unmet[user] -= 1
            if not unmet[user]:
                heappush(pending, (ready_at[user], user))
        clock += issue
    return order
