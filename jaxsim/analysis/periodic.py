"""The linear model of the closed loop, which is periodic if a channel has an ``execrate``."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from jaxsim.analysis.linear import coupled, frame_jacobians
from jaxsim.controls.channels import WAITED_FRAMES
from jaxsim.core.slots import STATUS, slot_name
from jaxsim.core.state import State
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.errors import ModelError

_MAX_PERIOD = 240  # frames
_FEW_FREQUENCIES = 16  # up to this many, direct solves are quicker than a Schur decomposition


@dataclass(frozen=True)
class PeriodicSystem:
    """A linear system whose matrices repeat after a period. Output i is paired with input i."""

    frames: np.ndarray  # [[A, B], [C, D]] for each frame of the period
    size: int  # the number of states
    dt: float

    @property
    def transition(self) -> np.ndarray:
        """The matrix that advances the states by a whole period."""
        return reduce(lambda total, a: a @ total, self.frames[:, : self.size, : self.size])

    @property
    def rates(self) -> np.ndarray:
        """The poles, as continuous-time eigenvalues in 1/s."""
        return np.log(np.linalg.eigvals(self.transition) + 1e-300j) / (len(self.frames) * self.dt)

    def opened(self, pair: int) -> "PeriodicSystem":
        """Return the system with the loop broken at one probe."""
        index = self.size + pair
        through_probe = self.frames[:, :, index, None] * self.frames[:, None, index]
        return replace(self, frames=self.frames - through_probe)

    def responses(self, frequencies: np.ndarray, every: int = 1) -> np.ndarray:
        """Return each output's response to a sine at its input, with a row for each pair.

        The response is the component at the input's own frequency, of the output as it is sampled
        in the last of each ``every`` frames.
        """
        size, period = self.size, len(self.frames)
        z, frames, transition = np.exp(1j * frequencies * self.dt), self.frames, self.transition
        if is_many := len(z) > _FEW_FREQUENCIES:
            frames, transition = self._triangular()
        a, b = frames[:, :size, :size], frames[:, :size, size:, None]
        c, d = frames[:, size:, :size], frames[:, size:, size:]

        # A sine makes the states repeat, but for a factor of z in each frame.
        x, outputs = np.repeat(b[0].astype(complex), len(z), axis=2), []
        for frame in range(1, period):
            x = np.tensordot(a[frame], x, 1) + b[frame] * z**frame
        if is_many:
            _back_substitute(transition, z**period, x)
        else:
            shifted = z[:, None, None] ** period * np.eye(size) - transition
            x = np.linalg.solve(shifted, x.transpose(2, 0, 1)).transpose(1, 2, 0)
        for frame in range(period):
            x = (np.tensordot(a[frame - 1], x, 1) + b[frame - 1]) / z if frame else x
            if (frame + 1) % every == 0:
                seen = c[frame][:, None] @ x.transpose(1, 0, 2)
                outputs.append(seen[:, 0] + np.diag(d[frame])[:, None])
        return np.mean(outputs, axis=0)

    def _triangular(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames and the transition matrix in the coordinates of its Schur form.

        Delay lines make that matrix defective, so its eigenvectors can't be used.
        """
        from scipy import linalg

        balanced, (scales, _) = linalg.matrix_balance(self.transition, False, separate=True)
        triangle, basis = linalg.schur(balanced, output="complex")
        frames, size = self.frames.astype(complex), self.size
        frames[:, :size] = (basis.conj().T / scales) @ frames[:, :size]
        frames[:, :, :size] = frames[:, :, :size] @ (basis * scales[:, None])
        return frames, triangle


def _back_substitute(triangle: np.ndarray, z: np.ndarray, x: np.ndarray) -> None:
    """Replace x by (z − triangle)⁻¹·x, for each z along its last axis.

    Halving the matrix puts nearly all the work into a few large products.
    """
    if half := len(x) // 2:
        _back_substitute(triangle[half:, half:], z, x[half:])
        flat = x.reshape(len(x), -1)
        flat[:half] += triangle[:half, half:] @ flat[half:]
        _back_substitute(triangle[:half, :half], z, x[:half])
    else:
        x *= 1.0 / (z - triangle[0, 0])


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS to one thread. On matrices this small, its other threads only spin."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  # it loads a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def execrates(model: AircraftModel) -> dict[str, int]:
    """Return the number of frames between two executions of each component, by its label."""
    channels = (channel for section in model.description.sections for channel in section.channels)
    return {each.label: channel.rate for channel in channels for each in channel.components}


def periodic_systems(
    model: AircraftModel, states: State, inputs: Sequence[str], outputs: Sequence[str]
) -> list[PeriodicSystem | None]:
    """Linearise the closed loop about each state of a batch. One that has stopped gives None."""
    jacobians, memory = frame_jacobians(model, states, inputs, outputs, is_closed=True)
    counters = {slot_name(label, WAITED_FRAMES): rate for label, rate in execrates(model).items()}
    rates = {name: counters[name] for name in memory if name in counters}
    if (period := math.lcm(*rates.values())) > _MAX_PERIOD:
        cause = f"the channels' execrates repeat only after {period} frames"
        raise ModelError(f"{cause}; linear analysis takes up to {_MAX_PERIOD}")
    status = np.asarray(states.values[STATUS])
    by_pattern: dict[tuple[bool, ...], np.ndarray] = {(): jacobians}
    patterns = [tuple((k + 1) % rate == 0 for rate in rates.values()) for k in range(period)]
    for pattern in set(patterns) - {()}:
        waited: dict[str, Any] = {
            name: np.full(status.shape, (rate - 1.0) * is_due)
            for (name, rate), is_due in zip(rates.items(), pattern, strict=True)
        }
        due = states.assign(waited, model.layout)
        by_pattern[pattern] = frame_jacobians(model, due, inputs, outputs, is_closed=True)[0]
    named = len(model.dynamics.linear_states)
    size = named + len(memory)

    def system(case: int) -> PeriodicSystem | None:
        frames = np.array([by_pattern[pattern][case] for pattern in patterns])
        if status.flat[case] or not np.isfinite(frames).all():
            return None
        kept = coupled(abs(frames).sum(axis=0), named, size)
        indices = np.array([*kept, *range(size, size + len(inputs))])
        return PeriodicSystem(frames[:, indices[:, None], indices], len(kept), model.dt)

    return list(map(system, range(status.size)))
