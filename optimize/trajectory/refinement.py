"""The choice of a finer grid: where to add nodes so that the errors fall the most."""

from collections.abc import Iterator

import numpy as np

from jaxsim.optimize.trajectory.transcription import GridErrors, Solved
from jaxsim.optimize.trajectory.unknowns import Course, Earlier, interpolated

_RAMP_LOSS = 8.0  # fitted to problems whose switches have closed forms
_ORDER = 4  # halving an interval divides its errors by about 2 to this power


def even_grid(intervals: int, legs: int, members: int) -> np.ndarray:
    return (np.arange(intervals + 1) * legs / intervals)[:, None].repeat(members, axis=1)


def earlier_grids(
    earlier: Earlier | None, least: int, most: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield members and their earlier solutions' grids, if doubling ``least`` gives such a size."""
    if earlier is None:
        return
    steps, passed, legs = len(earlier.times) - 1, earlier.leg_ends, len(earlier.waypoint_times) + 1
    for count in (least << doublings for doublings in range(1, (most // least).bit_length())):
        if steps % count == 0 and (is_own := earlier.intervals == count).any():
            numbers = np.broadcast_to(np.arange(legs + 1.0)[:, None], passed.shape)
            grid = interpolated(earlier.times[:: steps // count], passed, numbers)
            grid[:: count // legs] = numbers
            members = np.flatnonzero(is_own & (np.diff(grid, axis=0) > 0).all(axis=0))
            if len(members):
                yield members, grid[:, members]


def switch_losses(solved: Solved, states: int) -> np.ndarray:
    """Estimate the fraction of the cost that each interval loses by ramping a control's switch.

    Beside a switch, a bound's multiplier measures what moving the control over one interval costs.
    A finer grid may by chance gain nothing at a switch, so the costs alone would not show this.
    """
    program, optimum, grid, course = solved
    multipliers, sparsity = np.zeros_like(optimum.point.z), program.sparsity
    np.add.at(multipliers, sparsity.bounded, optimum.multipliers[sparsity.general :])
    controls, prices = (
        Course.of(x, grid, len(course.nodes)).nodes[states:] for x in (optimum.point.z, multipliers)
    )
    jumps, widths = abs(np.diff(controls, axis=1)), np.diff(grid, axis=0)
    # Per unit of time, the price grows with the distance from the switch.
    prices = prices / np.gradient(grid, axis=0)
    losses = jumps * widths * (prices[:, :-1] + prices[:, 1:]) / _RAMP_LOSS
    return losses.sum(axis=0) / optimum.cost_size


def control_bends(grid: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return how far the scaled controls bend at each interval's ends, over their range."""
    widths = np.diff(grid, axis=0)
    ranges = np.maximum(np.ptp(controls, axis=1, keepdims=True), 1e-3)
    slopes = np.diff(controls / ranges, axis=1) / widths
    bends = np.pad(abs(np.diff(slopes, axis=1)).max(axis=0, initial=0.0), ((1, 1), (0, 0)))
    return np.minimum(np.maximum(bends[:-1], bends[1:]) * widths, 1.0)


def interval_needs(
    errors: GridErrors, losses: np.ndarray, bends: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """Return how much each interval gains from being divided.

    A control that bends is poorly matched by straight lines. The cost that this loses is about the
    square of the bend, times the time that it lasts.
    """
    loss = losses + 0.01 * bends**2 * np.diff(grid, axis=0) / grid[-1]
    return np.nan_to_num(errors.states.max(axis=0) + errors.constraints + loss, nan=1.0, posinf=1.0)


def doubled(needs: np.ndarray, legs: int) -> np.ndarray:
    """Return the fractional node numbers of a grid with twice the intervals in each leg.

    Every node stays, and each interval is divided evenly, so that its parts' needs become equal.
    Equal needs halve every interval.
    """
    count, members = needs.shape
    density = (needs.reshape(legs, -1, members) + 1e-30) ** (1 / _ORDER)
    wanted = np.maximum(2 * density / density.mean(axis=1, keepdims=True) - 1, 0.0)
    wanted *= count / legs / wanted.sum(axis=1, keepdims=True)
    # The largest remainders round up. Ties go by position, so rounding errors don't decide them.
    added = np.floor(wanted + 1e-6)
    remainders = wanted - added + np.linspace(1e-3, 0, count // legs)[:, None]
    ranks = np.argsort(np.argsort(-remainders, axis=1), axis=1)
    added += ranks < count // legs - added.sum(axis=1, keepdims=True)
    parts = (1 + added).astype(int).reshape(count, members).T.ravel()
    owners = np.repeat(np.arange(parts.size), parts)
    fractions = (np.arange(owners.size) - (np.cumsum(parts) - parts)[owners]) / parts[owners]
    positions = (owners % count + fractions).reshape(members, 2 * count).T
    return np.vstack([positions, np.full(members, count)])
