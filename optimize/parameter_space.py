"""The coordinates that an optimiser moves: one unit is a large change in any number."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from jaxsim import ModelError
from jaxsim.core.parameter_keys import ParameterKey, matching

Sign = Literal["same", "positive", "negative", "any"]

_NEVER_NEGATIVE = re.compile(r"lag|noise|time|rate_limit.*|.*width")
_FARTHEST = 30.0  # keeps every value within float32


@dataclass(frozen=True)
class Bounds:
    """Where a number may go.

    Attributes:
        sign: by default the ``"same"``, unless the number is zero or a bound lies across zero.
        scale: a large change in it. With this it moves by steps, as suits a threshold far from
            zero; without, by factors.
    """

    at_least: float = -math.inf
    at_most: float = math.inf
    sign: Sign | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        if self.sign not in (None, *get_args(Sign)):
            raise ValueError(f"sign is {self.sign!r}; expected one of {', '.join(get_args(Sign))}")
        if not self.at_least < self.at_most:
            raise ValueError("at_least must be below at_most")
        if self.scale is not None and not 0 < self.scale < math.inf:
            raise ValueError(f"scale must be above zero, found {self.scale}")

    def ends(self, name: str, start: float) -> tuple[float, float]:
        low, high, sign = self.at_least, self.at_most, self.sign
        if sign is None and not (-math.inf < low < 0 < start or start < 0 < high < math.inf):
            is_size = _NEVER_NEGATIVE.fullmatch(ParameterKey.parse(name).kind)
            sign = "positive" if start == 0 and is_size else "same"
        low = max(low, 0.0) if sign == "positive" or (sign == "same" and start > 0) else low
        high = min(high, 0.0) if sign == "negative" or (sign == "same" and start < 0) else high
        if not low <= start <= high:
            cause = f"{name} starts at {start:g}, outside its bounds of {low:g} to {high:g}"
            raise ModelError(f"{cause}; widen them, or change the XML")
        return low, high


BoundsByPattern = Mapping[str, Bounds | tuple[float, float]]


@dataclass(frozen=True)
class Space:
    """The origin is the original numbers. Arrays have the numbers on their last axis.

    One that keeps its sign moves by its logarithm. One that may be zero moves by the inverse
    hyperbolic sine, which is a logarithm too, once it is well past ``scale``.
    """

    names: tuple[str, ...]
    original: np.ndarray
    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray  # NaN for a number at zero, until a survey has found one
    is_linear: np.ndarray

    @staticmethod
    def of(params: Mapping[str, Any], bounds: BoundsByPattern) -> "Space":
        """Of several patterns that match a number, the last holds."""
        original = {name: float(np.asarray(value)) for name, value in params.items()}
        chosen = dict.fromkeys(original, Bounds())
        for pattern, given in bounds.items():
            given = given if isinstance(given, Bounds) else Bounds(*given)
            chosen |= dict.fromkeys(matching(pattern, original), given)
        low, high = np.array([chosen[name].ends(name, x) for name, x in original.items()]).T
        scale = [chosen[name].scale or abs(x) / 2 or math.nan for name, x in original.items()]
        is_linear = np.array([bool(each.scale) for each in chosen.values()])
        return Space(
            (*original,), np.array([*original.values()]), low, high, np.array(scale), is_linear
        )

    @property
    def keys(self) -> list[ParameterKey]:
        return list(map(ParameterKey.parse, self.names))

    @property
    def _is_log(self) -> np.ndarray:
        return (self.original != 0) & ((self.low >= 0) | (self.high <= 0)) & ~self.is_linear

    def with_scales(self, found: Mapping[int, float]) -> "Space":
        scale = [found.get(place, known) for place, known in enumerate(self.scale)]
        return replace(self, scale=np.array(scale))

    def values(self, x: Any, xp: Any = np) -> Any:
        return xp.clip(self._unbounded(x, xp), self.low, self.high)

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """Of the values. They go on at a bound, so that a number can leave it."""
        return self._unbounded(x + 1e-20j, np).imag / 1e-20

    def _unbounded(self, x: Any, xp: Any) -> Any:
        scale = np.nan_to_num(self.scale, nan=1.0)
        curved = scale * xp.sinh(x + np.arcsinh(self.original / scale))
        others = xp.where(self.is_linear, self.original + scale * x, curved)
        return xp.where(self._is_log, self.original * xp.exp(x), others)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        scale = np.nan_to_num(self.scale, nan=1.0)
        with np.errstate(all="ignore"):
            curved = np.arcsinh(values / scale) - np.arcsinh(self.original / scale)
            others = np.where(self.is_linear, (values - self.original) / scale, curved)
            return np.where(self._is_log, np.log(abs(values / self.original)), others)

    def within(self, x: np.ndarray) -> np.ndarray:
        ends = np.sort([self.coordinates(self.low), self.coordinates(self.high)], axis=0)
        return np.clip(x, *ends.clip(-_FARTHEST, _FARTHEST))

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """To four digits, or to a thousandth of a scale: more would be noise in a file."""
        values = self.values(x)
        sizes = np.where(self.is_linear, np.fmin(self.scale, abs(values)), abs(values))
        places = [3 - math.floor(math.log10(size)) if size else 0 for size in sizes]
        short = np.clip(list(map(round, values.tolist(), places)), self.low, self.high)
        return np.where(x == 0, self.original, short)

    def named(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.names, values, strict=True))

    @property
    def tables(self) -> dict[str, dict[tuple[float, ...], int]]:
        """The places of each table's cells, by their breakpoints."""
        found: dict[str, dict[tuple[float, ...], int]] = defaultdict(dict)
        for place, key in enumerate(self.keys):
            if key.table and key.cell:
                found[key.table][key.cell] = place
        return found

    def bends(self, is_free: np.ndarray) -> np.ndarray:
        """Takes coordinates to how far each cell lies off the line between its two neighbours.

        It is the change that is kept smooth, so a schedule's own shape costs nothing.
        """
        lines = defaultdict(list)
        for table, cells in self.tables.items():
            for point, place in cells.items():
                for axis, key in enumerate(point if is_free[place] else ()):
                    lines[table, point[:axis], point[axis + 1 :]].append((key, place))
        rows = []
        for line in map(sorted, lines.values()):
            for (a, before), (b, place), (c, after) in zip(line, line[1:], line[2:], strict=False):
                rows.append(np.zeros(len(self.names)))
                rows[-1][[before, place, after]] = (b - c) / (c - a), 1.0, (a - b) / (c - a)
        return np.reshape(rows, (-1, len(self.names)))
