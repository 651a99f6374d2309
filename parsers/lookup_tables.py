"""Parser for ``<table>``, which stores a table of any dimension as one dense grid."""

import math
import re
from itertools import pairwise

import numpy as np

from jaxsim.parsers.document import Element, Ref
from jaxsim.parsers.grids import Grid, Table
from jaxsim.parsers.reader import MAX_CELLS, Reader

_AXES = {"row": 0, "column": 1, "table": 2}
MAX_TUNABLE_CELLS = 1000


def read_table(table: Element, reader: Reader) -> Table:
    axes: dict[int, Ref] = {}
    for variable in table.children("independentVar"):
        lookup = variable.get("lookup") or "row"
        numbered = re.fullmatch(r"axis([1-9]\d?)", lookup)
        axis = int(numbered[1]) - 1 if numbered else _AXES.get(lookup)
        if axis is None:
            raise variable.error(f"lookup is {lookup!r}; use row, column, table or axis1, axis2...")
        if axis in axes:
            raise variable.error(f"the table has two <independentVar>s for its {lookup}")
        axes[axis] = variable.ref()
    if not axes or max(axes) != len(axes) - 1:
        raise table.error("a table needs one <independentVar> for each axis, starting with its row")
    refs, grid = tuple(axes[axis] for axis in sorted(axes)), read_grid(table, len(axes), reader)
    if not grid.sites or grid.values.size > MAX_TUNABLE_CELLS:
        return Table(refs, grid)
    reader.tables.append(Table(refs, grid, reader.key("table", table.site)))
    return reader.tables[-1]


def named_grid(parent: Element, name: str, dimensions: int, reader: Reader) -> Grid | None:
    """Read an engine's or a propeller's table by name. Its model supplies the lookup inputs."""
    tables = [table for table in parent.children("table") if table.get("name") == name]
    return read_grid(tables[-1], dimensions, reader) if tables else None


def read_grid(parent: Element, dimensions: int, reader: Reader) -> Grid:
    parent.get("type")  # "internal" says that the engine supplies the inputs, as it does here
    slices = parent.children("tableData")
    if dimensions <= 2:
        for extra in slices[1:]:
            raise extra.error("a second <tableData> needs a third <independentVar>")
        return _read_rows(parent.required("tableData"), dimensions, reader)
    if len(slices) < 2:
        raise parent.error(f"{dimensions} axes need two or more <tableData breakPoint=...>")
    breakpoints = _ascending(parent, [data.number(data.get("breakPoint")) for data in slices])
    grids = [
        _read_rows(data, 2, reader) if dimensions == 3 else read_grid(data, dimensions - 1, reader)
        for data in slices
    ]
    # Each slice may have its own breakpoints. Resampling at their union doesn't change a lookup.
    union = [np.unique(np.concatenate(keys)) for keys in zip(*(g.keys for g in grids), strict=True)]
    added = len(grids) * math.prod(map(len, union)) - sum(grid.values.size for grid in grids)
    if reader.sizes["table cells"] + added > MAX_CELLS:
        raise parent.error(
            "merging the breakpoints of this table's slices exceeds the limit of "
            f"{MAX_CELLS:,} cells; give the slices the same breakpoints"
        )
    reader.count("table cells", added, parent)
    for axis, keys in enumerate(union):
        grids = [g if len(g.keys[axis]) == len(keys) else g.along(axis, keys) for g in grids]
    sites = tuple(site for grid in grids for site in grid.sites)
    values = np.stack([grid.values for grid in grids], axis=-1)
    return Grid((*union, breakpoints), values, sites if all(g.sites for g in grids) else ())


def _read_rows(data: Element, dimensions: int, reader: Reader) -> Grid:
    reader.count("table cells", len(data.text.split(maxsplit=MAX_CELLS)), data)
    words = [line_words for line in data.lines if (line_words := line.split())]
    rows = [[data.number(word) for word in line] for line in words]
    columns = [_ascending(data, rows.pop(0))] if dimensions == 2 and rows else []
    width = 1 + (len(columns[0]) if columns else 1)
    if not rows:
        raise data.error("the table has no rows")
    for row in rows:
        if len(row) != width:
            raise data.error(
                f"the row that starts with {row[0]:g} has {len(row)} numbers; expected {width}"
            )
    values = np.array(rows)[:, 1:]
    keys = _ascending(data, [row[0] for row in rows])
    return Grid((keys, *columns), values if columns else values[:, 0], (data.site,))


def _ascending(element: Element, keys: list[float]) -> np.ndarray:
    for before, after in pairwise(keys):
        if after <= before:
            raise element.error(
                f"a table's breakpoints must ascend, but {after:g} follows {before:g}"
            )
    return np.array(keys)
