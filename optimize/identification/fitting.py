"""Estimates a model's numbers from a flight log, by the output-error method.

The most likely numbers, under white noise of unknown size on each signal, are those with the least
product of the signals' RMS errors. Levenberg-Marquardt steps find them. One batch of flights gives
each Jacobian, and another tries every damping at once.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxsim import Aircraft, ModelError, Status, TrimError, simulate
from jaxsim.core.status import is_trim_failure
from jaxsim.graph.ops import wrapped
from jaxsim.optimize.identification.logs import Log
from jaxsim.optimize.parameter_space import Bounds, BoundsByPattern, Space
from jaxsim.parsers.names import period_of

_LAG = "input-lag"
_HORIZONS = (0.2, 0.5, 1.0)  # shares of the log: a model that is far off can follow only its start
_MOST_STEPS = 25  # for each
_PROBE = 1e-3
_LONGEST_STEP = 0.7
_DAMPINGS = (-8.0, 1.0)  # powers of ten
_LEAST_TRIES = 9
_LEAST_NOISE = 1e-5  # of a signal's size, plus one
_MOST_DOUBT = 0.25  # a standard error, as a share of the number


@dataclass(frozen=True, eq=False)
class Fit:
    params: dict[str, float]
    original: dict[str, float]
    errors: dict[str, float]  # standard errors, if what is left over is white noise
    undetermined: tuple[str, ...]  # numbers that the log says little of, which were left alone
    conditions: dict[str, float]  # of the start, as they were estimated
    log: Log
    before: dict[str, np.ndarray]  # the model's signals, at the log's times
    after: dict[str, np.ndarray]

    @property
    def unexplained(self) -> list[str]:
        """Signals that it misses by much, and not at random: a wrong unit, or a wrong model."""
        found = []
        for name, logged in self.log.outputs.items():
            errors = wrapped(self.after[name] - logged, period_of(name))[~np.isnan(logged)]
            noise = np.diff(errors).std() if len(errors) > 2 else np.inf
            least = _LEAST_NOISE * (1 + np.nanmax(abs(logged)))
            found += [name] * bool(
                self.rms(name)[1] > max(3 * noise, 0.3 * np.nanstd(logged), 10 * least)
            )
        return found

    def rms(self, name: str) -> tuple[float, float]:
        """A signal's error, before and after."""
        logged, period = self.log.outputs[name], period_of(name)
        errors = wrapped(np.array([self.before[name], self.after[name]]) - logged, period)
        before, after = np.sqrt(np.nanmean(errors**2, axis=1)).tolist()
        return before, after


def fit(
    aircraft: Aircraft,
    time: ArrayLike,
    columns: Mapping[str, ArrayLike],
    params: Mapping[str, float],
    *,
    conditions: Mapping[str, float] | None = None,
    inputs: Iterable[str] = (),
    trim: bool = True,
    bounds: BoundsByPattern | None = None,
    engine: str = "auto",
    progress: Callable[[int], None] | None = None,
) -> Fit:
    """Finds the ``params`` with which ``aircraft`` flies most like the log, in float64.

    Args:
        time, columns: the log, in seconds and by property. Commands are its inputs, and the
            rest are matched.
        conditions: of the start, as for ``trim``. The height, speed and heading that they leave
            out are estimated with the numbers.
        inputs: more columns to take as inputs, in place of what the controls would write.
        trim: false if the log doesn't start in steady flight. Its attitude and rates are then
            estimated too.
        progress: is told the number of each step.
    """
    if not params:
        raise ValueError("a fit needs params")
    log, given = Log.of(aircraft, time, columns, inputs, params), dict(conditions or {})
    unknown = log.start(given, trim)
    # Only a start of plain numbers can say which dt would do.
    with suppress(TrimError):
        aircraft.start(given | {name: x for name, (x, _) in unknown.items()})
    # Between two rows, nobody knows when an input changed.
    if (interval := float(np.median(np.diff(log.time)))) > 1.5 * aircraft.dt:
        unknown[_LAG] = 0.0, interval
    free = {name: Bounds(sign="any", scale=size) for name, (_, size) in unknown.items()}
    space = Space.of(
        {**params, **{n: x for n, (x, _) in unknown.items()}}, {**(bounds or {}), **free}
    )
    space = space.with_scales(dict.fromkeys(np.flatnonzero(np.isnan(space.scale)).tolist(), 0.01))
    fly = partial(
        _fly, aircraft, log.flown_by(aircraft), log, space, [*params], given, trim, engine
    )
    with jax.enable_x64():
        problem = _OutputError(jax.jit(jax.vmap(fly)), log, space, progress)
        x, is_free = np.zeros(len(space.names)), np.ones(len(space.names), bool)
        before, status = problem.signals(x[None])
        if is_trim_failure(status[0]):
            raise ModelError(f"at the log's start there is {Status(status[0]).cause}")
        for share in _HORIZONS:
            x, doubts = problem.descend(x, is_free, share)
        is_free[: len(params)] = (doubts < _MOST_DOUBT)[: len(params)]
        if not is_free.all():
            x, doubts = problem.descend(x * is_free, is_free, 1.0)
        after, _ = problem.signals(x[None])
    values, errors = space.named(space.rounded(x).tolist()), doubts * abs(space.slopes(x))
    return Fit(
        params={name: values[name] for name in params},
        original={name: float(value) for name, value in params.items()},
        errors=dict(zip(params, np.where(is_free, errors, np.inf).tolist(), strict=False)),
        undetermined=tuple(name for name, known in zip(params, is_free, strict=False) if not known),
        conditions={name: values[name] for name in unknown if name != _LAG},
        log=log,
        before=dict(zip(log.outputs, before[0], strict=True)),
        after=dict(zip(log.outputs, after[0], strict=True)),
    )


def _fly(
    aircraft: Aircraft,
    flown: Aircraft,
    log: Log,
    space: Space,
    fitted: list[str],
    given: dict[str, float],
    is_trimmed: bool,
    engine: str,
    values: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """The log's outputs at its times, and the flight's status."""
    unknown = space.named(values)
    params, lag = {name: unknown.pop(name) for name in fitted}, unknown.pop(_LAG, 0.0)
    first = {name: x[0] for name, x in log.inputs.items() if name not in aircraft.model.written}
    start = (aircraft.trim if is_trimmed else aircraft.start)(first | given | unknown, params)
    ends = aircraft.dt * np.arange(1, np.ceil(log.time[-1] / aircraft.dt) + 2)
    inputs = {
        name: jnp.interp(ends - lag, log.time, x) if np.ptp(x) else x[0]
        for name, x in log.inputs.items()
    }
    flight = simulate(
        flown, start, seconds=ends[-1], inputs=inputs, record=log.outputs, engine=engine
    )
    share, frame = np.modf(np.maximum(log.time / aircraft.dt - 1, 0))
    pairs = {name: flight[name][np.array([frame, frame + 1], int)] for name in log.outputs}
    signals = [a + share * wrapped(b - a, period_of(name)) for name, (a, b) in pairs.items()]
    return jnp.stack(signals), flight.status


class _OutputError:
    """Points are rows of coordinates."""

    def __init__(
        self,
        fly: Callable[[np.ndarray], tuple],
        log: Log,
        space: Space,
        progress: Callable[[int], None] | None,
    ) -> None:
        self._progress, self._steps = progress, count(1)
        self._fly, self._log, self._space = fly, log, space
        self._lanes = max(2 * len(space.names) + 1, _LEAST_TRIES)
        self._least_noise = _LEAST_NOISE * (1 + np.nanmax(np.abs([*log.outputs.values()]), axis=1))

    def signals(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = np.resize(points, (self._lanes, points.shape[1]))  # so that it compiles once
        signals, status = self._fly(self._space.values(padded))
        return np.asarray(signals)[: len(points)], np.asarray(status)[: len(points)]

    def descend(
        self, x: np.ndarray, is_free: np.ndarray, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best point for that share of the log, and its coordinates' standard errors."""
        probes = _PROBE * np.eye(len(x))
        for _ in range(_MOST_STEPS):
            errors, noise, costs = self._errors(np.vstack([x, x + probes, x - probes]), share)
            scaled = (errors / noise[0][:, None]).reshape(len(errors), -1)
            is_sound = is_free & np.isfinite(costs[1:]).reshape(2, -1).all(axis=0)
            up, down = np.split(scaled[1:], 2)
            jacobian = np.where(is_sound[:, None], up - down, 0.0) / (2 * _PROBE)
            # The identity is a weak belief in the original, where the log says nothing.
            information = jacobian @ jacobian.T + np.eye(len(x))
            dampings = np.logspace(*_DAMPINGS, self._lanes)[:, None, None]
            damped = information + dampings * np.diag(np.diag(information))
            steps = -np.linalg.solve(damped, jacobian @ scaled[0] + x)
            steps /= np.maximum(abs(steps).max(axis=1, keepdims=True) / _LONGEST_STEP, 1.0)
            tries = self._space.within(x + steps)
            tried = self._errors(tries, share)[2]
            if not tried.min() < costs[0] - 1e-2:
                break
            x = tries[tried.argmin()]
            if self._progress:
                self._progress(next(self._steps))
        return x, np.sqrt(np.diag(np.linalg.inv(information)))

    def _errors(self, points: np.ndarray, share: float) -> tuple[np.ndarray, ...]:
        """For each point: the errors, each signal's RMS error, and the negative log-likelihood."""
        signals, status = self.signals(points)
        log, errors, counts = self._log, np.zeros_like(signals), []
        for place, (name, logged) in enumerate(log.outputs.items()):
            is_used = ~np.isnan(logged) & (log.time <= share * log.time[-1])
            errors[:, place] = np.where(
                is_used, wrapped(signals[:, place] - logged, period_of(name)), 0
            )
            counts.append(is_used.sum())
        noise = np.hypot(
            np.sqrt((errors**2).sum(axis=2) / np.maximum(counts, 1)), self._least_noise
        )
        costs = np.log(noise) @ counts + (points**2).sum(axis=1) / 2
        is_sound = (~is_trim_failure(status)) & np.isfinite(costs)
        return (
            np.nan_to_num(errors),
            np.nan_to_num(noise, nan=1.0),
            np.where(is_sound, costs, np.inf),
        )
