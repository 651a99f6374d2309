"""Orders a routine's operations so that a processor seldom waits for a result.

Equations are written as long chains, in which each operation needs the last. A processor looks only
a few dozen instructions ahead for other work, and a C compiler moves none across a branch.
"""

from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush

from jaxsim.compiler.code import Code

# In cycles of a typical core: how long an operation takes to issue, and to give its result.
_USUAL_TIMES = (0.5, 4.0)
_TIMES = {
    "div": (1.0, 15.0),
    "sqrt": (1.0, 15.0),
    "sin": (3.0, 25.0),
    "cos": (3.0, 25.0),
    "atan2": (6.0, 45.0),
    "exp": (9.0, 50.0),
    "log": (9.0, 60.0),
}


def schedule(code: Code, needs: Mapping[int, set[int]]) -> list[int]:
    """List scheduling of the scalars in ``needs``, which gives those that each must follow.

    Of the operations whose operands are ready, the next is the one that is due first. A result is
    due at its place in the given order, and every other operation just in time for its readers, so
    few values wait in registers.
    """
    readers = defaultdict(list)
    for number, operands in needs.items():
        for operand in operands:
            readers[operand].append(number)
    times = {number: _TIMES.get(code[number].op, _USUAL_TIMES) for number in needs}
    clock, due = 0.0, {}
    for number in needs:
        due[number] = clock = clock + times[number][0]
    for number in reversed(due):
        if readers[number]:
            due[number] = min(due[reader] for reader in readers[number]) - times[number][1]

    waiting = {number: len(operands) for number, operands in needs.items()}
    ready_at = dict.fromkeys(needs, 0.0)
    soon = [(0.0, number) for number in needs if not waiting[number]]
    ready: list[tuple[float, int]] = []
    order, clock = [], 0.0
    while soon or ready:
        while soon and (soon[0][0] <= clock or not ready):
            time, number = heappop(soon)
            clock = max(clock, time)
            heappush(ready, (due[number], number))
        order.append(number := heappop(ready)[1])
        issue, latency = times[number]
        for reader in readers[number]:
            ready_at[reader] = max(ready_at[reader], clock + latency)
            waiting[reader] -= 1
            if not waiting[reader]:
                heappush(soon, (ready_at[reader], reader))
        clock += issue
    return order
