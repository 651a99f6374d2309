"""A diagnosis of a loss's exact gradient, from its values and slopes along each parameter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxsim.optimize.flat_parameters import FlatParameters, require_spread
from jaxsim.optimize.gradient_verdicts import ADVICE, CENTRE, FAR, NARROW, WIDE, judge, nearest_move

_MAX_SEPARATE = 32  # with more numbers than this, each array is checked as a whole


@dataclass(frozen=True)
class GradientFinding:
    """What ``check_gradient`` found for one parameter, or for one array.

    An array's slopes are along one random direction, in which each of its numbers changes by ±1.

    Attributes:
        verdict: ``"trustworthy"``, ``"exploding"``, ``"noisy"``, ``"zero but moves"``,
            ``"misses a jump"``, ``"disagrees"``, ``"no effect"``, ``"not finite"`` or
            ``"fails nearby"``.
        exact: the exact slope.
        narrow: the central difference over a hundredth of the spread.
        wide: the central difference over the spread, which is the trend.
        steepest: the exact slope of the greatest magnitude within the spread.
        moves_at: for ``"zero but moves"``, the smallest change tried that moved the loss.
    """

    verdict: str
    exact: float
    narrow: float
    wide: float
    steepest: float
    moves_at: float | None = None


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """The result of ``check_gradient``. It prints as a table, followed by what to do.

    Attributes:
        value: the loss at the parameters.
        findings: the ``GradientFinding`` of each parameter or array, by name.
    """

    value: float
    findings: dict[str, GradientFinding]

    @property
    def verdicts(self) -> dict[str, str]:
        """The verdict on each parameter or array, by name."""
        return {name: each.verdict for name, each in self.findings.items()}

    @property
    def is_trustworthy(self) -> bool:
        """Whether every verdict is ``"trustworthy"`` or ``"no effect"``."""
        return set(self.verdicts.values()) <= {"trustworthy", "no effect"}

    def __repr__(self) -> str:
        width = max(map(len, ["Parameter", *self.findings]))
        titles = "".join(f"{title:>11}" for title in ("Exact", "Narrow", "Wide", "Steepest"))
        lines = [f"Loss: {self.value:.6g}", f"{'Parameter':{width}}{titles}  Verdict"]
        for name, each in self.findings.items():
            slopes = each.exact, each.narrow, each.wide, each.steepest
            cells = "".join(f"{slope + 0.0:11.3g}" for slope in slopes)  # -0.0 + 0.0 is 0.0
            note = "" if each.moves_at is None else f", at a change of {each.moves_at:+.3g}"
            lines.append(f"{name:{width}}{cells}  {each.verdict}{note}")
        verdicts = dict.fromkeys(self.verdicts.values())
        return "\n".join([*lines, "", *(f"{verdict}: {ADVICE[verdict]}" for verdict in verdicts)])


def check_gradient(
    loss: Callable[..., Any],
    params: Any,
    /,
    *args: Any,
    spread: float = 0.1,
    scale: Any = None,
    has_aux: bool = False,
    **kwargs: Any,
) -> GradientCheck:
    """Say whether the exact gradient of a loss can be trusted, and if not, why.

    Each parameter is moved alone, and the loss is differentiated at 19 points in one ``vmap``.
    Where it is flat, changes of up to 64 times ``scale`` are tried too. With over 32 numbers in the
    parameters, each array is moved as a whole. The check compiles the loss, so call it outside
    ``jit``.

    Args:
        loss: a function of a pytree of floats, and of any other arguments, that returns a scalar.
        params: the pytree to check the gradient at.
        args: further arguments of ``loss``.
        spread: how far to move each parameter either way, as a fraction of ``scale``.
        scale: the size of each parameter, as for ``trusted_value_and_grad``.
        has_aux: whether ``loss`` returns a pair, of the scalar and anything else.
        kwargs: keyword arguments of ``loss``.

    Returns:
        A ``GradientCheck``, which prints as a table.

    Raises:
        ValueError: if ``spread`` or ``scale`` isn't positive, or ``scale`` doesn't match.
        TypeError: if a parameter is an integer, or the loss is not a scalar.

    Example:
        >>> from jaxsim.optimize import check_gradient
        >>> def loss(p):
        ...     return p["gain"] ** 2 + (p["threshold"] > 1.05)
        >>> check_gradient(loss, {"gain": 1.0, "threshold": 1.0}).verdicts
        {'gain': 'trustworthy', 'threshold': 'zero but moves'}
    """
    require_spread(spread)
    flat = FlatParameters(params, scale)
    x, scales = np.asarray(flat.vector), np.asarray(flat.scales, float)

    def at(vector: jax.Array) -> jax.Array:
        result = loss(flat.params(vector), *args, **kwargs)
        return result[0] if has_aux else result

    differentiate = jax.jit(jax.vmap(jax.value_and_grad(at)))
    near = spread * np.concatenate([WIDE, NARROW])

    def probe(steps: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = x + np.resize(steps, len(near))[:, None] * direction  # one shape compiles once
        values, gradients = map(np.asarray, differentiate(points.astype(x.dtype)))
        is_moved = direction != 0  # another parameter's NaN is not this one's
        return values[: len(steps)], gradients[: len(steps), is_moved] @ direction[is_moved]

    findings = {}
    with np.errstate(all="ignore"):
        for name, signs in _lines(flat):
            size = scales[signs != 0].mean()
            values, slopes = probe(near, signs * scales)
            verdict, moves_at = judge(near, values, slopes), None
            if verdict in ("zero but moves", "no effect"):
                tried = np.append(values, probe(FAR, signs * scales)[0])
                if (step := nearest_move(np.append(near, FAR), tried)) is None:
                    verdict = "no effect"
                elif verdict == "no effect" and slopes[CENTRE]:
                    verdict = "trustworthy"  # its effect nearby is below the loss's rounding
                else:
                    verdict, moves_at = "zero but moves", float(step * size)
            ends = (-1, -2), (len(WIDE) - 1, 0)
            narrow, wide = ((values[a] - values[b]) / (near[a] - near[b]) for a, b in ends)
            figures = np.array([slopes[CENTRE], narrow, wide, slopes[abs(slopes).argmax()]]) / size
            exact, narrow, wide, steepest = figures.tolist()
            findings[name] = GradientFinding(verdict, exact, narrow, wide, steepest, moves_at)
    return GradientCheck(float(values[CENTRE]), findings)


def _lines(flat: FlatParameters) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each row's name, and the sign with which it moves each number."""
    count, rng, start = len(flat.vector), np.random.default_rng(0), 0
    for name, array in zip(flat.names, flat.arrays, strict=True):
        if count > _MAX_SEPARATE and array.size > 1:
            signs = np.zeros(count)
            signs[start : start + array.size] = rng.choice([-1.0, 1.0], array.size)
            yield name, signs
        else:
            for place, index in enumerate(np.ndindex(array.shape), start):
                yield f"{name}{list(index) or ''}", np.eye(1, count, place)[0]
        start += array.size
