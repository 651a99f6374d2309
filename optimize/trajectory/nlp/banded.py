"""Cholesky factorisation of symmetric band matrices with a dense border, in linear time."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpbtrf, dtbtrs
from scipy.sparse import csr_array


class Blocks(NamedTuple):
    """The Cholesky factors of a batch of bordered band matrices. The batch is first.

    ``band`` and ``corner`` are in LAPACK's band storage: ``[j, k]`` is row ``j + k`` of column
    ``j``. ``edge`` has a row for each variable of the border.
    """

    band: np.ndarray
    edge: np.ndarray
    corner: np.ndarray


class BorderedBand:
    """The structure of the symmetric matrices that have entries at ``rows`` and ``columns``.

    The variables marked in ``is_border`` are ordered last. The rest keep their order, so the
    entries that join two of them should lie near the diagonal.
    """

    def __init__(self, rows: np.ndarray, columns: np.ndarray, is_border: np.ndarray) -> None:
        self._order = np.argsort(is_border, kind="stable")
        self._rank = rank = np.argsort(self._order)
        j, i = np.sort([rank[rows], rank[columns]], axis=0)
        border = int(is_border.sum())
        self._inner = inner = len(is_border) - border
        width = 1 + (i - j)[i < inner].max(initial=0)
        self._shapes = [(inner, width), (border, inner), (border, max(border, 1))]
        self._ends = ends = np.cumsum([a * b for a, b in self._shapes])
        places = np.select(
            [i < inner, j < inner],
            [j * width + i - j, ends[0] + (i - inner) * inner + j],
            ends[1] + (j - inner) * border + i - j,
        )
        entries = np.ones(len(rows)), (places, np.arange(len(rows)))
        self._scatter = csr_array(entries, shape=(ends[-1], len(rows)))

    def factor(self, entries: np.ndarray, diagonal: np.ndarray) -> tuple[Blocks, np.ndarray]:
        """Factor the matrices that are the sums of these entries and this diagonal.

        Return the factors, and whether each matrix is positive definite.
        """
        parts = zip(np.split(self._scatter @ entries, self._ends[:-1]), self._shapes, strict=True)
        band, edge, corner = (x.T.copy().reshape(entries.shape[1], *shape) for x, shape in parts)
        band[:, :, 0] += diagonal[self._order[: self._inner]].T
        corner[:, :, 0] += diagonal[self._order[self._inner :]].T
        is_definite = _cholesky(band)
        edge = _substitute(band, edge.swapaxes(0, 1)).swapaxes(0, 1)
        i, j = np.tril_indices(edge.shape[1])
        corner[:, j, i - j] -= (edge @ edge.swapaxes(1, 2))[:, i, j]
        is_definite &= _cholesky(corner)
        edge[~is_definite] = 0.0
        return Blocks(band, edge, corner), is_definite

    def solve(self, factors: Blocks, right: np.ndarray) -> np.ndarray:
        """Solve each member's system for its column of ``right``."""
        band, edge, corner = factors
        inner, border = np.split(right[self._order].T[None], [self._inner], axis=2)
        inner = _substitute(band, inner)
        border = _substitute(corner, border - np.einsum("bij,kbj->kbi", edge, inner))
        border = _substitute(corner, border, "T")
        inner = _substitute(band, inner - np.einsum("bij,kbi->kbj", edge, border), "T")
        return np.vstack([inner[0].T, border[0].T])[self._rank]


def _cholesky(bands: np.ndarray) -> np.ndarray:
    """Factor each band in place, and return which succeeded. The rest become identity matrices.

    Laid end to end, the bands are one block-diagonal matrix, which LAPACK takes in one call.
    """
    count, size, width = bands.shape
    is_definite, identity = np.isfinite(bands.sum(axis=(1, 2))), np.eye(1, width)
    bands[~is_definite], first = identity, 0
    while size and first < count:
        _, column = dpbtrf(bands[first:].reshape(-1, width).T, lower=1, overwrite_ab=1)
        if not column:
            break
        first += (column - 1) // size + 1
        bands[first - 1], is_definite[first - 1] = identity, False
    return is_definite


def _substitute(factors: np.ndarray, right: np.ndarray, transpose: str = "N") -> np.ndarray:
    """Solve with triangular bands. The axes of ``right`` are the system, the member and the row."""
    if not right.size:
        return right
    columns = right.reshape(len(right), -1).T
    if not np.isfinite(columns.sum()):  # a NaN would spread to the members that follow
        columns = np.nan_to_num(columns, posinf=0.0, neginf=0.0)
    bands = factors.reshape(-1, factors.shape[2]).T
    return dtbtrs(bands, columns, uplo="L", trans=transpose)[0].T.reshape(right.shape)
