"""Lays out one channel's signal flow, from left to right."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

_MAX_WIRE_COLUMNS = 4  # a longer wire is replaced by the signal's name where it is read
LINE_HEIGHT, GAP = 14, 8


@dataclass(frozen=True)
class Block:
    """A component or a function."""

    kind: str
    name: str
    reads: Sequence[str]
    writes: Sequence[str]


@dataclass(eq=False)
class DiagramNode:
    """A block, a point that a wire passes through, or the label of an incoming signal."""

    style: str  # "block", "wire", or for a label the origin of its signal
    lines: list[str]
    column: int = 0  # counted from the right
    y: float = 0.0  # the vertical position of its centre
    sources: list["DiagramNode"] = field(default_factory=list)

    @property
    def height(self) -> float:
        return LINE_HEIGHT * len(self.lines) + (GAP if self.style == "block" else 0)


def lay_out(
    blocks: Sequence[Block], origin: Callable[[Block, str], str]
) -> list[list[DiagramNode]]:
    """Position the blocks, and return them in groups that are connected by wires.

    ``origin`` returns the style of the label for a signal that has no wire.
    """
    boxes = [
        DiagramNode(
            "block", [b.kind, b.name, *(f"→ {name}" for name in b.writes if name != b.name)]
        )
        for b in blocks
    ]
    writers: dict[str, DiagramNode] = {}
    feeds = []
    for block, box in zip(blocks, boxes, strict=True):
        feeds.append([(name, writers.get(name)) for name in dict.fromkeys(block.reads)])
        writers |= dict.fromkeys(block.writes, box)
    for box, signals in zip(boxes[::-1], feeds[::-1], strict=True):
        for _, writer in signals:
            if writer:
                writer.column = max(writer.column, box.column + 1)
    for block, box, signals in zip(blocks, boxes, feeds, strict=True):
        for name, writer in signals:
            if not writer or writer.column - box.column > _MAX_WIRE_COLUMNS:
                box.sources.append(DiagramNode(origin(block, name), [name], box.column + 1))
                continue
            for column in range(writer.column - 1, box.column, -1):
                writer = DiagramNode("wire", [], column, sources=[writer])
            box.sources.append(writer)
    return [_stacked(group) for group in _groups(boxes)]


def _groups(blocks: list[DiagramNode]) -> list[list[DiagramNode]]:
    """Split the graph into its connected components."""
    neighbours, pending = defaultdict(list), list(blocks)
    while pending:
        for source in (box := pending.pop()).sources:
            neighbours[box].append(source)
            neighbours[source].append(box)
            pending += [source] * (source.style != "block")
    groups, seen = [], set()
    for block in blocks:
        group, pending = [], [block]
        while pending:
            if (box := pending.pop()) not in seen:
                seen.add(box)
                group.append(box)
                pending += neighbours[box]
        groups += [group] * bool(group)
    return groups


def _stacked(group: list[DiagramNode]) -> list[DiagramNode]:
    """Set each node's ``y``, stacking each column with its nodes as near their readers as fits."""
    columns = defaultdict(list)
    readers: dict[DiagramNode, list[float]] = defaultdict(list)
    for box in group:
        columns[box.column].append(box)
    for _, boxes in sorted(columns.items()):
        wanted = {box: sum(readers[box]) / max(len(readers[box]), 1) for box in boxes}
        bottom = -float("inf")
        for box in sorted(boxes, key=wanted.__getitem__):
            box.y = max(wanted[box], bottom + GAP + box.height / 2)
            bottom = box.y + box.height / 2
        drift = sum(box.y - wanted[box] for box in boxes) / len(boxes)
        for box in boxes:
            box.y -= drift
            for index, source in enumerate(box.sources):
                readers[source].append(box.y + (index - (len(box.sources) - 1) / 2) * LINE_HEIGHT)
    top = min(box.y - box.height / 2 for box in group)
    for box in group:
        box.y -= top
    return group
