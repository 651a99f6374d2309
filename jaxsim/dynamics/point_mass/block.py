"""The fixed-wing point mass on its own: the caller supplies the forces."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.dynamics.point_mass.flight_path import field_acceleration, path_axes, path_rates
from jaxsim.graph.ops import accumulate, length
from jaxsim.graph.vectors import Vector

_OPTIONS = {"units": ("metric", "english", "english-kts"), "frame": ("NED", "ENU"), "order": (6, 4)}
_CALM = (0.0, 0.0, 0.0)
# Nearer than this to a singularity, a divisor stops shrinking, so that nothing becomes NaN.
_LEAST_SPEED, _LEAST_COSINE = 1e-2, 1e-6

Triple = ArrayLike | tuple[ArrayLike, ArrayLike, ArrayLike]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointMassState:
    """Angles are relative to the air. ``rounding`` is what float32 would lose from the rest."""

    airspeed: jax.Array
    flight_path: jax.Array
    heading: jax.Array
    position: jax.Array
    rounding: jax.Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointMassOutputs:
    """``air_heading`` and ``heading`` are None in the fourth order."""

    airspeed: jax.Array
    ground_speed: jax.Array
    air_velocity: jax.Array
    velocity: jax.Array
    position: jax.Array
    air_flight_path: jax.Array
    flight_path: jax.Array
    air_heading: jax.Array | None
    heading: jax.Array | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointMass:
    """Coordinated flight over a flat Earth, for one aircraft; ``jax.vmap`` makes a batch.

    With N = L + T sin α::

        dV/dt = (T cos α − D − W sin γ) / m
        dγ/dt = (N cos μ − W cos γ) / (m V)
        dχ/dt = N sin μ / (m V cos γ)

    ``units`` is "metric" (N, m/s, m, kg), "english" (lbf, ft/s, ft, slug), or "english-kts",
    where every speed is in knots. Heading runs from the ``frame``'s first axis to its second.
    With ``order=4`` it stays zero. Angles are in radians.

    >>> block = PointMass(mass=10.0)
    >>> state = block.init(airspeed=50.0, altitude=500.0)
    >>> state = block.step(state, dt=0.01, lift=98.1, drag=5.0, weight=98.1, thrust=5.0)
    >>> block.outputs(state).position.tolist()
    [0.5, 0.0, -500.0]
    """

    mass: ArrayLike = 10.0
    units: Literal["metric", "english", "english-kts"] = field(
        default="metric", metadata={"static": True}
    )
    frame: Literal["NED", "ENU"] = field(default="NED", metadata={"static": True})
    order: Literal[4, 6] = field(default=6, metadata={"static": True})

    def __post_init__(self) -> None:
        for option, allowed in _OPTIONS.items():
            if (given := getattr(self, option)) not in allowed:
                raise ValueError(f"{option} is {given!r}; expected one of {allowed}")

    def init(
        self,
        *,
        airspeed: ArrayLike = 50.0,
        altitude: ArrayLike = 0.0,
        downrange: ArrayLike = 0.0,
        crossrange: ArrayLike = 0.0,
        flight_path: ArrayLike = 0.0,
        heading: ArrayLike = 0.0,
    ) -> PointMassState:
        """Downrange is the frame's first axis and crossrange its second. Altitude is up in both."""
        if isinstance(self.mass, int | float) and not self.mass > 0:
            raise ValueError(f"mass is {self.mass}; it must be above zero")
        if self.order == 4:
            if isinstance(heading, int | float) and heading:
                warnings.warn("the fourth order has no heading: it stays 0", stacklevel=2)
            heading = 0.0
        position = self._in_frame(Vector(downrange, crossrange, -jnp.asarray(altitude, float)))
        speed, path, course = (jnp.asarray(x, float) for x in (airspeed, flight_path, heading))
        return PointMassState(speed, path, course, position, jnp.zeros(6))

    def rates(
        self,
        state: PointMassState,
        *,
        lift: ArrayLike,
        drag: ArrayLike,
        weight: ArrayLike,
        thrust: ArrayLike = 0.0,
        bank: ArrayLike = 0.0,
        alpha: ArrayLike = 0.0,
        wind: Triple = _CALM,
        wind_rate: Triple = _CALM,
        flight_path: ArrayLike | None = None,
    ) -> PointMassState:
        """The state's derivative, in the state's own units a second.

        ``wind`` is the air's velocity in the frame, and ``wind_rate`` its rate of change along the
        path. ``flight_path`` resolves the weight in place of the state's own angle.
        """
        path = path_axes(state.flight_path, state.heading)
        field = field_acceleration(
            jnp.divide(weight, self.mass),
            state.flight_path if flight_path is None else jnp.asarray(flight_path, float),
            path,
            self._from_frame(wind_rate) * self._speed_unit,
        )
        speed_rate, path_rate, heading_rate = path_rates(
            (thrust * jnp.cos(alpha) - drag) / self.mass,
            (thrust * jnp.sin(alpha) + lift) / self.mass,
            jnp.asarray(bank, float),
            field,
            _reciprocal(state.airspeed * self._speed_unit, _LEAST_SPEED),
            _reciprocal(path.z.z, _LEAST_COSINE),
        )
        velocity = path.x * state.airspeed + self._from_frame(wind)
        return PointMassState(
            speed_rate / self._speed_unit,
            path_rate,
            heading_rate if self.order == 6 else jnp.zeros_like(heading_rate),
            self._in_frame(velocity * self._speed_unit),
            jnp.zeros(6),
        )

    def step(self, state: PointMassState, dt: ArrayLike, **inputs: Triple) -> PointMassState:
        """One step of the classical Runge-Kutta method. It takes, and holds, ``rates``' inputs."""

        def moved(slope: PointMassState, time: ArrayLike) -> PointMassState:
            return jax.tree.map(lambda x, rate: x + time * rate, state, slope)

        slopes = [self.rates(state, **inputs)]  # type: ignore[arg-type]
        for share in (0.5, 0.5, 1.0):
            slopes.append(self.rates(moved(slopes[-1], share * dt), **inputs))  # type: ignore[arg-type]
        mean = jax.tree.map(lambda a, b, c, d: (a + 2 * (b + c) + d) / 6, *slopes)
        new, rounding = accumulate(_packed(state), state.rounding, dt * _packed(mean))
        return PointMassState(new[0], new[1], new[2], new[3:], rounding)

    def outputs(self, state: PointMassState, *, wind: Triple = _CALM) -> PointMassOutputs:
        air_velocity = path_axes(state.flight_path, state.heading).x * state.airspeed
        velocity = air_velocity + self._from_frame(wind)
        ground_speed = length(velocity.x, velocity.y)
        # With no ground speed there is no track, and atan2 would have no slope.
        track = jnp.arctan2(velocity.y, jnp.where(ground_speed < 1e-12, 1.0, velocity.x))
        return PointMassOutputs(
            airspeed=state.airspeed,
            ground_speed=ground_speed,
            air_velocity=self._in_frame(air_velocity),
            velocity=self._in_frame(velocity),
            position=state.position,
            air_flight_path=state.flight_path,
            flight_path=jnp.arctan2(-velocity.z, ground_speed),
            air_heading=state.heading if self.order == 6 else None,
            heading=track if self.order == 6 else None,
        )

    @property
    def _speed_unit(self) -> float:
        return FPS_PER_KNOT if self.units == "english-kts" else 1.0

    def _from_frame(self, vector: Triple) -> Vector:
        parts = jnp.asarray(vector, float)
        if parts.shape != (3,):
            raise ValueError(f"expected a wind of three numbers, found the shape {parts.shape}")
        return Vector(parts[0], parts[1], parts[2] if self.frame == "NED" else -parts[2])

    def _in_frame(self, vector: Vector) -> jax.Array:
        return jnp.array(
            [vector.x, vector.y, vector.z if self.frame == "NED" else -vector.z], float
        )


def _packed(state: PointMassState) -> jax.Array:
    return jnp.hstack([state.airspeed, state.flight_path, state.heading, state.position])


def _reciprocal(x: jax.Array, least: float) -> jax.Array:
    return 1 / jnp.where(abs(x) < least, jnp.where(x < 0, -least, least), x)
