"""Count a step's operations in each part of the aircraft: ``python -m benchmarks.operations``.

The steps are those that ``python -m benchmarks`` times. Work that is the same in every frame is
left out, because the fused back end does it once. Shared work counts for the first part to use it.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax

import jaxsim
from benchmarks import flights
from jaxsim.graph import ops
from jaxsim.graph.nodes import DIVIDE, Input, Node
from jaxsim.graph.program import Program, ancestors

PACKAGE = Path(jaxsim.__file__).parent
KINDS = ("operations", "divisions and roots", "transcendentals", "searches")
_HELPERS = ("graph/", "core/", "controls/functions.py", "controls/operators.py")
_SINGLE_PARTS = ("controls/", "dynamics/", "propulsion/")  # folders that count as one part
_TRANSCENDENTALS = {"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "exp", "log", "power"}
_MARKS = (ops.without_gradient, ops.checked_later, ops.summed)  # these compile to nothing


def part_of_caller() -> str:
    frame: Any = sys._getframe(2)
    while True:
        name = frame.f_code.co_filename.removeprefix(f"{PACKAGE}/")
        if name != frame.f_code.co_filename and not name.startswith(_HELPERS):
            return (
                name.split("/")[0] if name.startswith(_SINGLE_PARTS) else name.removesuffix(".py")
            )
        frame = frame.f_back


def kind_of(node: Node) -> str:
    function: Any = node.op and node.op.traced
    if function in (DIVIDE.traced, ops.sqrt.traced):
        return KINDS[1]
    if getattr(function, "__name__", "") in _TRANSCENDENTALS:
        return KINDS[2]
    return KINDS[3] if hasattr(getattr(function, "owner", None), "keys") else KINDS[0]


def count(name: str) -> dict[str, Counter[str]]:
    parts, make_node = {}, Node.__init__

    def recording_init(node: Node, *arguments: Any) -> None:
        make_node(node, *arguments)
        parts[node.serial] = part_of_caller()

    batch = flights.BATCHES[name]("scan", 1, 1.0)
    with (
        patch.object(Node, "__init__", recording_init),
        patch.object(Program, "of", wraps=Program.of) as of,
    ):
        jax.eval_shape(batch.fly, *batch.arguments)
    (outputs,) = of.call_args.args
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    ids: dict[Hashable, int] = {}  # equal operations get the same id
    id_of, varying = {}, set()
    for node in ancestors(outputs.values()):
        operands = [id_of[x.serial] if isinstance(x, Node) else repr(x) for x in node.operands]
        key = node.name if isinstance(node, Input) else (node.op, *operands)
        is_new = key not in ids
        id_of[node.serial] = ids.setdefault(key, len(ids))
        if key in outputs or not varying.isdisjoint(operands):
            varying.add(id_of[node.serial])
            if is_new and node.op and node.op not in _MARKS:
                counts[parts[node.serial]].update({KINDS[0], kind_of(node)})
    return counts


def main() -> None:
    for name in ("c172x", "f16"):
        counts = count(name)
        rows = sorted(counts.items(), key=lambda row: -row[1][KINDS[0]])
        print(f"\n| {name} | {' | '.join(KINDS)} |\n{'| --- ' * 5}|")
        for part, row in [*rows, ("all", sum(counts.values(), Counter()))]:
            print(f"| {part} | {' | '.join(str(row[kind]) for kind in KINDS)} |")


if __name__ == "__main__":
    main()
