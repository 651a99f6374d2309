"""The optimiser's coordinates, scaled so that one unit is a large change in any parameter."""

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

_NEVER_NEGATIVE = re.compile(r"delay|lag|noise|ramp|time|rate_limit.*|.*width")
_MAX_COORDINATE = 30.0  # keeps every value within float32


@dataclass(frozen=True)
class Bounds:
    """The range and scaling of one parameter, for ``tune`` and ``fit``.

    Attributes:
        at_least: the lower bound.
        at_most: the upper bound.
        sign: ``"same"``, ``"positive"``, ``"negative"`` or ``"any"``. By default a parameter keeps
            its sign, unless it starts at zero or a bound lies on the other side of zero. A lag,
            noise, time, delay, rate limit or width that starts at zero stays at or above it.
        scale: the size of a large change, in the parameter's units. With a scale the parameter
            changes additively, which suits a threshold far from zero. Without one it changes by
            factors.

    Raises:
        ValueError: if the sign is unknown, the bounds are out of order, or the scale isn't
            positive.

    Example:
        >>> from jaxsim.optimize import Bounds
        >>> Bounds(at_most=2.0).ends("ap/bank-pid/kp", 0.3)
        (0.0, 2.0)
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
        """Return a parameter's bounds, with the rule for its sign applied.

        Args:
            name: the parameter's key.
            start: its initial value.

        Returns:
            The lower bound and the upper bound.

        Raises:
            ModelError: if ``start`` is outside them.
        """
        low, high, sign = self.at_least, self.at_most, self.sign
        if sign is None and not (-math.inf < low < 0 < start or start < 0 < high < math.inf):
            is_magnitude = _NEVER_NEGATIVE.fullmatch(ParameterKey.parse(name).kind)
            sign = "positive" if start == 0 and is_magnitude else "same"
        low = max(low, 0.0) if sign == "positive" or (sign == "same" and start > 0) else low
        high = min(high, 0.0) if sign == "negative" or (sign == "same" and start < 0) else high
        if not low <= start <= high:
            cause = f"{name} starts at {start:g}, outside its bounds of {low:g} to {high:g}"
            raise ModelError(f"{cause}; widen them, or change the XML")
        return low, high


BoundsByPattern = Mapping[str, Bounds | tuple[float, float]]


@dataclass(frozen=True)
class Space:
    """The map between the optimiser's coordinates and the parameters' values.

    The origin is the original values, and arrays have the parameters on their last axis. The
    coordinate of a parameter that keeps its sign is its logarithm. That of one that may cross zero
    is its inverse hyperbolic sine, which is also logarithmic well beyond ``scale``.
    """

    names: tuple[str, ...]
    original: np.ndarray
    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray  # NaN for a parameter at zero, until screening finds its scale
    is_linear: np.ndarray
    is_bounded: np.ndarray  # the user gave it bounds
    is_free: np.ndarray  # it has an effect, as far as screening has found

    @staticmethod
    def of(params: Mapping[str, Any], bounds: BoundsByPattern) -> "Space":
        """Build the space. If several patterns match a parameter, the last one applies."""
        original = {name: float(np.asarray(value)) for name, value in params.items()}
        chosen = dict.fromkeys(original, Bounds())
        for pattern, given in bounds.items():
            given = given if isinstance(given, Bounds) else Bounds(*given)
            chosen |= dict.fromkeys(matching(pattern, original), given)
        low, high = np.array([chosen[name].ends(name, x) for name, x in original.items()]).T
        scale = [chosen[name].scale or abs(x) / 2 or math.nan for name, x in original.items()]
        is_linear = np.array([bool(each.scale) for each in chosen.values()])
        is_bounded = np.array([each != Bounds() for each in chosen.values()])
        values, is_free = np.array([*original.values()]), np.ones(len(original), bool)
        return Space(
            (*original,), values, low, high, np.array(scale), is_linear, is_bounded, is_free
        )

    @property
    def keys(self) -> list[ParameterKey]:
        return list(map(ParameterKey.parse, self.names))

    @property
    def is_log(self) -> np.ndarray:
        return (self.original != 0) & ((self.low >= 0) | (self.high <= 0)) & ~self.is_linear

    @property
    def is_limit(self) -> np.ndarray:
        """Whether each parameter is a bound of a ``<clipto>``."""
        return np.array([key.is_inner and key.kind in ("min", "max") for key in self.keys])

    def screened(self, is_free: np.ndarray, scales: Mapping[int, float]) -> "Space":
        """Return a copy with these parameters free, and with new scales by parameter index."""
        scale = [scales.get(index, known) for index, known in enumerate(self.scale)]
        return replace(self, scale=np.array(scale), is_free=is_free)

    def values(self, x: Any, xp: Any = np) -> Any:
        """Return the parameters' values at coordinates ``x``. ``xp`` is NumPy or ``jax.numpy``."""
        return xp.clip(self.unbounded(x, xp), self.low, self.high)

    def derivatives(self, x: np.ndarray) -> np.ndarray:
        """Return each value's derivative with respect to its coordinate, by a complex step.

        The derivative ignores the bounds, so that a parameter at a bound can leave it.
        """
        return self.unbounded(x + 1e-20j).imag / 1e-20

    def unbounded(self, x: Any, xp: Any = np) -> Any:
        """Return the values at ``x``, even if they are beyond the bounds."""
        scale = np.nan_to_num(self.scale, nan=1.0)
        curved = scale * xp.sinh(x + np.arcsinh(self.original / scale))
        others = xp.where(self.is_linear, self.original + scale * x, curved)
        return xp.where(self.is_log, self.original * xp.exp(x), others)

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """Return the coordinates of these values."""
        scale = np.nan_to_num(self.scale, nan=1.0)
        with np.errstate(all="ignore"):
            curved = np.arcsinh(values / scale) - np.arcsinh(self.original / scale)
            others = np.where(self.is_linear, (values - self.original) / scale, curved)
            return np.where(self.is_log, np.log(abs(values / self.original)), others)

    def clip(self, x: np.ndarray) -> np.ndarray:
        """Clip coordinates to the bounds."""
        ends = np.sort([self.coordinates(self.low), self.coordinates(self.high)], axis=0)
        return np.clip(x, *ends.clip(-_MAX_COORDINATE, _MAX_COORDINATE))

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """Return the values at ``x``, rounded to four digits or to a thousandth of their scale.

        Further digits would only be noise in the saved XML.
        """
        values = self.values(x)
        sizes = np.where(self.is_linear, np.fmin(self.scale, abs(values)), abs(values))
        decimals = [3 - math.floor(math.log10(size)) if size else 0 for size in sizes]
        rounded = np.clip(list(map(round, values.tolist(), decimals)), self.low, self.high)
        return np.where(x == 0, self.original, rounded)

    def named(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.names, values, strict=True))

    @property
    def tables(self) -> dict[str, dict[tuple[float, ...], int]]:
        """The indices of each table's cells, keyed by their breakpoints."""
        found: dict[str, dict[tuple[float, ...], int]] = defaultdict(dict)
        for index, key in enumerate(self.keys):
            if key.table and key.cell:
                found[key.table][key.cell] = index
        return found

    def curvature_matrix(self, is_free: np.ndarray) -> np.ndarray:
        """Return the matrix that maps coordinates to the curvature of the tuned tables.

        Each row gives one cell's distance from the line between its two neighbours. Coordinates
        measure the change from the original, so a schedule's original shape costs nothing.
        """
        lines = defaultdict(list)
        for table, cells in self.tables.items():
            for point, index in cells.items():
                for axis, key in enumerate(point if is_free[index] else ()):
                    lines[table, point[:axis], point[axis + 1 :]].append((key, index))
        rows = []
        for line in map(sorted, lines.values()):
            for (a, before), (b, index), (c, after) in zip(line, line[1:], line[2:], strict=False):
                rows.append(np.zeros(len(self.names)))
                rows[-1][[before, index, after]] = (b - c) / (c - a), 1.0, (a - b) / (c - a)
        return np.reshape(rows, (-1, len(self.names)))
