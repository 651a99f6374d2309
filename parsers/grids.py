"""A table's breakpoints and values, as one dense grid of any dimension."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxsim.parsers.document import Ref, Site


@dataclass(frozen=True, eq=False)
class Grid:
    """Values at ascending breakpoints, interpolated multilinearly and clamped beyond the ends."""

    keys: tuple[np.ndarray, ...]  # the breakpoints of each axis
    values: np.ndarray
    sites: tuple[Site, ...] = ()  # location of each innermost <tableData>; empty if resampled

    def along(self, axis: int, keys: np.ndarray) -> "Grid":
        """Return the grid resampled at the breakpoints ``keys`` along one axis."""
        old = self.keys[axis]
        values = np.apply_along_axis(lambda line: np.interp(keys, old, line), axis, self.values)
        return Grid((*self.keys[:axis], keys, *self.keys[axis + 1 :]), values)


@dataclass(frozen=True)
class Table:
    axes: tuple[Ref, ...]  # row, column, table, ...
    grid: Grid
    key: str | None = None  # prefix of the cells' parameter keys; None if they can't be tuned

    @cached_property
    def cells(self) -> dict[str, tuple[int, ...]]:
        """Return each cell's index by its parameter key, such as ``fcs/gain:table(0.5,1000)``."""
        if not self.key:
            return {}
        axes = [[repr(x + 0.0).removesuffix(".0") for x in k.tolist()] for k in self.grid.keys]
        return {
            f"{self.key}({','.join(axis[i] for axis, i in zip(axes, index, strict=True))})": index
            for index in np.ndindex(self.grid.values.shape)
        }

    def site_of(self, index: tuple[int, ...]) -> Site:
        """Return the location in the file of the cell at ``index``."""
        shape = self.grid.values.shape
        if len(index) == 1:
            return replace(self.grid.sites[0], word=2 * index[0] + 1)
        part = np.ravel_multi_index(index[:1:-1], shape[:1:-1]) if index[2:] else 0
        return replace(self.grid.sites[part], word=(shape[1] + 1) * (index[0] + 1) + index[1])
