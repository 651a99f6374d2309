"""The verdict on a gradient, from the loss's values and exact slopes along one line."""

import numpy as np

from jaxsim.optimize.trusted_gradient import AGREEMENT, ROUNDING

# Steps, as fractions of the spread. They are uneven, so that no ripple has the same phase at all.
WIDE = np.linspace(-1, 1, 17) + 0.02 * np.sin(np.pi * np.linspace(-1, 1, 17))
CENTRE = len(WIDE) // 2
NARROW = np.array([-0.01, 0.01])
FAR = np.outer(2.0 ** np.arange(-2, 7), [1, -1]).ravel()  # as multiples of the scale
_EXPLOSION = 3.0  # how much further the slopes say that the loss moves than it does

ADVICE = {
    "trustworthy": "The exact gradient predicts the loss. Use jax.grad.",
    "exploding": "The slopes far exceed the trend, as in a limit cycle or chaos.\n"
    "  Use trusted_value_and_grad, or shorter flights.",
    "noisy": "The slopes or the values scatter about the trend, from a ripple or from rounding.\n"
    "  Use trusted_value_and_grad, average over more cases, or turn x64 on.",
    "zero but moves": "Backlash, a dead band, a limit or a switch hides the parameter.\n"
    "  Use trusted_value_and_grad with a spread that reaches that change, or start beyond it.",
    "misses a jump": "The slope is right between jumps of the loss, but leaves them out.\n"
    "  Use trusted_value_and_grad, or replace the switch by a ramp.",
    "disagrees": "The slopes are steady, but the loss doesn't follow them.\n"
    "  Look for a quantiser, stop_gradient or a custom derivative, or use trusted_value_and_grad.",
    "no effect": "No change that was tried moves the loss.\n"
    "  Engage its loop, disturb the flight more, give it a scale, or leave it out.",
    "not finite": "The loss or its gradient is NaN or infinite.\n"
    "  Read flight.status, shorten the flight, or look for a sqrt or a division at zero.",
    "fails nearby": "The loss is NaN or infinite within the spread.\n"
    "  Give a smaller spread or scale, or move away from that edge.",
}


def judge(steps: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> str:
    """Return the verdict from the ``WIDE`` points, which the two ``NARROW`` ones follow."""
    if not np.isfinite([values[CENTRE], slopes[CENTRE]]).all():
        return "not finite"
    if not np.isfinite(values).all():
        return "fails nearby"
    if not slopes[[CENTRE, -2, -1]].any():  # at a smooth minimum, only the first is zero
        return "zero but moves"
    if not np.isfinite(slopes).all():
        return "exploding"
    rounding, values = _rounding(values), values.astype(float)
    widths, changes, wide = np.diff(steps[:-2]), np.diff(values[:-2]), slopes[:-2]
    travel, claimed = abs(changes).sum(), widths @ (abs(wide[1:]) + abs(wide[:-1])) / 2
    if max(np.ptp(values), claimed) <= rounding:
        return "no effect"
    errors = changes - widths * (wide[1:] + wide[:-1]) / 2
    error = abs(errors).sum()
    if error <= AGREEMENT * travel + rounding * len(errors) / ROUNDING:
        return "trustworthy"

    roughness = abs(np.diff(wide, 2)) * widths.mean()
    if claimed > _EXPLOSION * travel and roughness.sum() > travel:
        return "exploding"
    if np.median(roughness) * len(errors) > error / 2:
        return "noisy"
    if np.sort(abs(errors))[-3:].sum() > 0.75 * error:
        # A spike in the slopes is as isolated as a jump is, but there the loss moves too little.
        worst = abs(errors).argmax()
        is_spike = abs(errors[worst]) > abs(changes[worst]) and roughness.sum() > 1.5 * error
        return "noisy" if is_spike else "misses a jump"
    if abs(errors.sum()) < error / 2:
        return "noisy"
    narrow_error = values[-1] - values[-2] - slopes[CENTRE] * (steps[-1] - steps[-2])
    is_right_between_jumps = abs(narrow_error) < AGREEMENT * error * NARROW[1]
    return "misses a jump" if is_right_between_jumps else "disagrees"


def nearest_move(steps: np.ndarray, values: np.ndarray) -> float | None:
    """Return the smallest step at which the loss differs from that at the centre, if any."""
    moved = steps[np.isfinite(values) & (abs(values - values[CENTRE]) > _rounding(values))]
    return moved[abs(moved).argmin()] if len(moved) else None


def _rounding(values: np.ndarray) -> float:
    return ROUNDING * float(np.spacing(abs(values[CENTRE])))
