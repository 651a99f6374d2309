"""Estimation of a model's parameters from a flight log, by the output-error method.

Under white noise of unknown variance on each signal, the maximum-likelihood parameters minimise the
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
_HORIZONS = (0.2, 0.5, 1.0)  # fractions of the log: a poor model can follow only its start
_MAX_ITERATIONS = 25  # for each horizon
_DIFFERENCE_STEP = 1e-3
_MAX_STEP = 0.7
_DAMPINGS = (-8.0, 1.0)  # powers of ten
_MIN_CANDIDATES = 9
_MIN_NOISE = 1e-5  # as a fraction of one plus the signal's largest magnitude
_MAX_RELATIVE_ERROR = 0.25  # a standard error, as a fraction of the parameter


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of ``fit``.

    Attributes:
        params: the estimated parameters.
        original: the parameters before the fit.
        errors: each parameter's standard error, in its own units, if the residuals are white noise.
            It is infinite for an undetermined parameter.
        undetermined: the parameters whose standard error is above about a quarter of their value.
            They were left unchanged.
        conditions: the initial conditions that were estimated.
        log: the log as it was used: its ``time``, ``inputs``, ``outputs`` and ``dropouts``.
        before: the original model's signals at the log's times.
        after: the fitted model's signals at the log's times.
    """

    params: dict[str, float]
    original: dict[str, float]
    errors: dict[str, float]
    undetermined: tuple[str, ...]
    conditions: dict[str, float]
    log: Log
    before: dict[str, np.ndarray]
    after: dict[str, np.ndarray]

    @property
    def unexplained(self) -> list[str]:
        """The signals with large, systematic residuals, which suggest a wrong unit or model."""
        found = []
        for name, logged in self.log.outputs.items():
            errors = wrapped(self.after[name] - logged, period_of(name))[~np.isnan(logged)]
            noise = np.diff(errors).std() if len(errors) > 2 else np.inf
            min_noise = _MIN_NOISE * (1 + np.nanmax(abs(logged)))
            found += [name] * bool(
                self.rms(name)[1] > max(3 * noise, 0.3 * np.nanstd(logged), 10 * min_noise)
            )
        return found

    def rms(self, name: str) -> tuple[float, float]:
        """Return a signal's RMS error before and after the fit.

        Args:
            name: a property in ``log.outputs``.

        Returns:
            The two errors, in the signal's units.

        Raises:
            KeyError: if the fit didn't match that signal.
        """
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
    """Estimate the parameters with which an aircraft best reproduces a flight log.

    This is the output-error method, in float64. The model flies the whole log open-loop, so keep
    the log to a minute or so.

    Args:
        aircraft: the model to fit.
        time: the time of each row, in seconds. It must ascend, but may be unevenly spaced.
        columns: the logged values by property, with NaN for a missing reading. Commands are the
            flight's inputs, and the other columns are matched.
        params: the initial values of the parameters to estimate, by key.
        conditions: the initial conditions, as for ``Aircraft.trim``. The height, speed and heading
            are estimated too, unless they are given here.
        inputs: further columns to use as inputs, in place of what the control system would write.
        trim: whether the log starts in steady flight. If not, the initial attitude and rates are
            estimated too.
        bounds: a ``Bounds`` or a ``(low, high)`` pair for each key pattern. By default a parameter
            keeps its sign.
        engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
        progress: a function that is called with each step's number.

    Returns:
        The estimates, their standard errors, and the model's signals before and after.

    Raises:
        ValueError: if ``params`` is empty.
        ModelError: if the log is malformed, has no signal to match, gives no initial height or
            speed, or starts where the aircraft has no trim.

    Example:
        >>> import jaxsim, numpy as np
        >>> from jaxsim.optimize import fit
        >>> aircraft = jaxsim.load("trainer")
        >>> cruise = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
        >>> time = np.arange(1, 241) * aircraft.dt
        >>> stick = {"fcs/elevator-cmd-norm": np.where(time > 0.5, -0.1, 0.0)}
        >>> lag, surface = "fcs/elevator-servo/lag", "fcs/elevator-pos-rad"
        >>> start = aircraft.trim(cruise, {lag: 10.0})
        >>> flight = jaxsim.simulate(aircraft, start, seconds=2.0, inputs=stick, record=[surface])
        >>> log = {**stick, surface: flight[surface]}
        >>> round(fit(aircraft, time, log, {lag: 15.0}, conditions=cruise).params[lag], 1)
        10.0
    """
    if not params:
        raise ValueError("a fit needs params")
    log, given = Log.of(aircraft, time, columns, inputs, params), dict(conditions or {})
    unknown = log.start(given, trim)
    # Start once untraced, because only then can a too-coarse dt be reported with one that works.
    with suppress(TrimError):
        aircraft.start(given | {name: x for name, (x, _) in unknown.items()})
    # A log slower than the frame rate doesn't show when an input changed, so estimate a lag.
    if (interval := float(np.median(np.diff(log.time)))) > 1.5 * aircraft.dt:
        unknown[_LAG] = 0.0, interval
    free = {name: Bounds(sign="any", scale=size) for name, (_, size) in unknown.items()}
    space = Space.of(
        {**params, **{n: x for n, (x, _) in unknown.items()}}, {**(bounds or {}), **free}
    )
    space = space.screened(
        space.is_free, dict.fromkeys(np.flatnonzero(np.isnan(space.scale)).tolist(), 0.01)
    )
    fly = partial(
        _fly, aircraft, log.flown_by(aircraft), log, space, [*params], given, trim, engine
    )
    with jax.enable_x64():
        problem = _OutputError(jax.jit(jax.vmap(fly)), log, space, progress)
        x, is_free = np.zeros(len(space.names)), np.ones(len(space.names), bool)
        before, status = problem.signals(x[None])
        if is_trim_failure(status[0]):
            raise ModelError(f"at the log's start there is {Status(status[0]).cause}")
        for fraction in _HORIZONS:
            x, standard_errors = problem.minimise(x, is_free, fraction)
        is_free[: len(params)] = (standard_errors < _MAX_RELATIVE_ERROR)[: len(params)]
        if not is_free.all():
            x, standard_errors = problem.minimise(x * is_free, is_free, 1.0)
        after, _ = problem.signals(x[None])
    values = space.named(space.rounded(x).tolist())
    errors = standard_errors * abs(space.derivatives(x))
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
    """Fly the log's inputs. Return the outputs at the log's times, and the flight's status."""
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
    fraction, frame = np.modf(np.maximum(log.time / aircraft.dt - 1, 0))
    pairs = {name: flight[name][np.array([frame, frame + 1], int)] for name in log.outputs}
    signals = [a + fraction * wrapped(b - a, period_of(name)) for name, (a, b) in pairs.items()]
    return jnp.stack(signals), flight.status


class _OutputError:
    """The output-error objective. ``points`` has a row of coordinates for each flight."""

    def __init__(
        self,
        fly: Callable[[np.ndarray], tuple],
        log: Log,
        space: Space,
        progress: Callable[[int], None] | None,
    ) -> None:
        self._progress, self._steps = progress, count(1)
        self._fly, self._log, self._space = fly, log, space
        self._batch_size = max(2 * len(space.names) + 1, _MIN_CANDIDATES)
        self._min_noise = _MIN_NOISE * (1 + np.nanmax(np.abs([*log.outputs.values()]), axis=1))

    def signals(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = np.resize(points, (self._batch_size, points.shape[1]))  # so that it compiles once
        signals, status = self._fly(self._space.values(padded))
        return np.asarray(signals)[: len(points)], np.asarray(status)[: len(points)]

    def minimise(
        self, x: np.ndarray, is_free: np.ndarray, fraction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit this fraction of the log. Return the best coordinates and their standard errors."""
        probes = _DIFFERENCE_STEP * np.eye(len(x))
        for _ in range(_MAX_ITERATIONS):
            errors, noise, costs = self._errors(np.vstack([x, x + probes, x - probes]), fraction)
            scaled = (errors / noise[0][:, None]).reshape(len(errors), -1)
            is_valid = is_free & np.isfinite(costs[1:]).reshape(2, -1).all(axis=0)
            up, down = np.split(scaled[1:], 2)
            jacobian = np.where(is_valid[:, None], up - down, 0.0) / (2 * _DIFFERENCE_STEP)
            # The identity is a weak prior on the original values, for what the log leaves open.
            information = jacobian @ jacobian.T + np.eye(len(x))
            dampings = np.logspace(*_DAMPINGS, self._batch_size)[:, None, None]
            damped = information + dampings * np.diag(np.diag(information))
            steps = -np.linalg.solve(damped, jacobian @ scaled[0] + x)
            steps /= np.maximum(abs(steps).max(axis=1, keepdims=True) / _MAX_STEP, 1.0)
            candidates = self._space.clip(x + steps)
            candidate_costs = self._errors(candidates, fraction)[2]
            if not candidate_costs.min() < costs[0] - 1e-2:
                break
            x = candidates[candidate_costs.argmin()]
            if self._progress:
                self._progress(next(self._steps))
        return x, np.sqrt(np.diag(np.linalg.inv(information)))

    def _errors(self, points: np.ndarray, fraction: float) -> tuple[np.ndarray, ...]:
        """Return each point's residuals, RMS error by signal, and negative log-likelihood."""
        signals, status = self.signals(points)
        log, errors, counts = self._log, np.zeros_like(signals), []
        for index, (name, logged) in enumerate(log.outputs.items()):
            is_used = ~np.isnan(logged) & (log.time <= fraction * log.time[-1])
            errors[:, index] = np.where(
                is_used, wrapped(signals[:, index] - logged, period_of(name)), 0
            )
            counts.append(is_used.sum())
        noise = np.hypot(np.sqrt((errors**2).sum(axis=2) / np.maximum(counts, 1)), self._min_noise)
        costs = np.log(noise) @ counts + (points**2).sum(axis=1) / 2
        is_valid = (~is_trim_failure(status)) & np.isfinite(costs)
        return (
            np.nan_to_num(errors),
            np.nan_to_num(noise, nan=1.0),
            np.where(is_valid, costs, np.inf),
        )
