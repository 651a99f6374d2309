"""Draws a model's signal flow as SVG, with a band for each channel in execution order."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from lxml import etree

from jaxsim.parsers.components import references
from jaxsim.parsers.description import Description
from jaxsim.parsers.expressions import Function
from jaxsim.report.diagram_layout import GAP, LINE_HEIGHT, Block, DiagramNode, lay_out

_BANNER = b"<!-- Drawn by jaxsim inspect -->\n"
_SVG = "http://www.w3.org/2000/svg"
_CHARACTER_WIDTH, _COLUMN_GAP, _MARGIN = 6.7, 44, 16
_ORIGINS = {
    "given": ("#444444", "from the airframe, the pilot or a declaration"),
    "earlier": ("#1f6fb2", "written earlier in the frame"),
    "later": ("#a8650a", "from the previous frame, as it is written later"),
    "missing": ("#c0262d", "not defined anywhere"),
}


def draw_signal_flow(model: Description, missing: Collection[str]) -> bytes:
    """Return the diagram as SVG. Signals in ``missing`` are marked as undefined."""
    svg = etree.Element(f"{{{_SVG}}}svg", nsmap={None: _SVG})  # type: ignore[dict-item]
    _add(svg, "rect", width="100%", height="100%", fill="white")
    page = _add(svg, "g", font_family="DejaVu Sans Mono, Menlo, Consolas, monospace", font_size=11)
    bands = list(_bands(model))
    order = {id(block): index for index, block in enumerate(b for _, bs in bands for b in bs)}
    first = {n: order[id(b)] for _, bs in bands[::-1] for b in bs[::-1] for n in b.writes}

    def origin(block: Block, name: str) -> str:
        if name in first:
            return "earlier" if first[name] < order[id(block)] else "later"
        return "missing" if name in missing else "given"

    y, width = float(_MARGIN), 400.0
    for colour, meaning in _ORIGINS.values():
        y += LINE_HEIGHT
        _add(page, "text", f"■ {meaning}", x=_MARGIN, y=y, fill=colour)
    for title, blocks in bands:
        y += 3 * LINE_HEIGHT
        _add(page, "line", x1=0, x2="100%", y1=y - 22, y2=y - 22, stroke="#dddddd")
        _add(page, "text", title, x=_MARGIN, y=y, font_weight="bold")
        width = max(width, _MARGIN + _CHARACTER_WIDTH * len(title))
        for group in lay_out(blocks, origin):
            y += LINE_HEIGHT
            width = max(width, _draw(page, group, y))
            y += max(box.y + box.height / 2 for box in group)
    svg.set("width", f"{width + _MARGIN:.0f}")
    svg.set("height", f"{y + _MARGIN:.0f}")
    return _BANNER + etree.tostring(svg, encoding="utf-8")


def _bands(model: Description) -> Iterator[tuple[str, list[Block]]]:
    """Yield the title and the blocks of each band, in execution order."""

    def functions(title: str, found: Sequence[Function]) -> list[tuple[str, list[Block]]]:
        blocks = [
            Block("function", f.name or "", references(f.expression), [f.name] if f.name else [])
            for f in found
        ]
        return [(title, blocks)] * bool(blocks)

    for section in model.sections:
        yield from functions(
            f"{section.name}: functions run before the channels", section.pre_functions
        )
    for section in model.sections:
        for channel in section.channels:
            blocks = [Block(c.tag, c.name, c.reads, c.writes) for c in channel.components]
            yield f"{section.name}: {channel.name}{channel.schedule}", blocks
    for section in model.sections:
        yield from functions(
            f"{section.name}: functions run after the channels", section.post_functions
        )


def _draw(page: Any, group: list[DiagramNode], top: float) -> float:
    """Draw one group of connected nodes, and return the x coordinate of its right edge."""
    widths: dict[int, float] = defaultdict(float)
    for box in group:
        letters = max(map(len, box.lines), default=0)
        widths[box.column] = max(widths[box.column], _CHARACTER_WIDTH * letters + 2 * GAP)
    lefts, x = {}, float(_MARGIN)
    for column in sorted(widths, reverse=True):
        lefts[column], x = x, x + widths[column] + _COLUMN_GAP
    for box in group:
        left, width, y = lefts[box.column], widths[box.column], top + box.y
        for index, source in enumerate(sorted(box.sources, key=lambda source: source.y)):
            start, end = (
                top + source.y,
                y + box.height * ((index + 1) / (len(box.sources) + 1) - 0.5),
            )
            path = f"M{left - _COLUMN_GAP:.0f},{start:.0f}C{left - 20:.0f},{start:.0f} "
            path += f"{left - 28:.0f},{end:.0f} {left - 5:.0f},{end:.0f}"
            tail = f"h{width + 5:.0f}" if box.style == "wire" else "h5l-5,-2m5,2l-5,2"
            _add(page, "path", d=path + tail, fill="none", stroke="#777777")
        if box.style == "block":
            corner = {"x": left, "y": y - box.height / 2, "width": width, "height": box.height}
            _add(page, "rect", **corner, rx=4, fill="#eef4fa", stroke="#1f6fb2")
        for index, line in enumerate(box.lines):
            baseline = y + (index - len(box.lines) / 2) * LINE_HEIGHT + 10.5
            if box.style == "block":
                _add(
                    page, "text", line, x=left + GAP, y=baseline, fill="black" if index else "#666"
                )
            else:
                colour = _ORIGINS[box.style][0]
                _add(
                    page,
                    "text",
                    line,
                    x=left + width - 3,
                    y=baseline,
                    fill=colour,
                    text_anchor="end",
                )
    return x - _COLUMN_GAP


def _add(parent: Any, tag: str, text: str | None = None, /, **attributes: Any) -> Any:
    element = etree.SubElement(parent, f"{{{_SVG}}}{tag}")
    for name, value in attributes.items():
        element.set(
            name.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value)
        )
    element.text = text
    return element
