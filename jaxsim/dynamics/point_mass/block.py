"""``PointMass``, a stand-alone fixed-wing point mass whose caller supplies the forces."""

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
# These lower bounds on the divisors keep the results finite near the equations' singularities.
_MIN_SPEED, _MIN_COSINE = 1e-2, 1e-6

Triple = ArrayLike | tuple[ArrayLike, ArrayLike, ArrayLike]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointMassState:
    """The state of a ``PointMass``, or its time derivative.

    Attributes:
        airspeed: the true airspeed, in the point mass's unit of speed.
        flight_path: the flight-path angle γ relative to the air, in rad, positive in a climb.
        heading: the heading χ of the velocity relative to the air, in rad.
        position: the position along the frame's three axes, in m or ft.
        rounding: the accumulated rounding errors of those six values, which ``step`` compensates
            for so that float32 doesn't lose small increments.
    """

    airspeed: jax.Array
    flight_path: jax.Array
    heading: jax.Array
    position: jax.Array
    rounding: jax.Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointMassOutputs:
    """The velocities and angles that follow from a ``PointMassState`` and the wind.

    Speeds are in the point mass's unit of speed, and vectors are in its frame.

    Attributes:
        airspeed: the true airspeed.
        ground_speed: the horizontal speed over the ground.
        air_velocity: the velocity relative to the air.
        velocity: the velocity relative to the ground.
        position: the position, in m or ft.
        air_flight_path: the flight-path angle relative to the air, in rad.
        flight_path: the flight-path angle relative to the ground, in rad.
        air_heading: the heading of ``air_velocity`` in rad, or None if ``order`` is 4.
        heading: the ground track in rad, or None if ``order`` is 4.
    """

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
    """A point mass in coordinated flight over a flat Earth, driven by forces that you supply.

    It describes one aircraft, and ``jax.vmap`` makes a batch. With lift L, drag D, thrust T,
    weight W, bank μ and N = L + T sin α, the airspeed V, flight-path angle γ and heading χ follow::

        dV/dt = (T cos α − D − W sin γ) / m
        dγ/dt = (N cos μ − W cos γ) / (m V)
        dχ/dt = N sin μ / (m V cos γ)

    Angles are in radians. The equations are singular at zero airspeed and in vertical flight. Near
    those, values and gradients stay finite but are meaningless.

    Attributes:
        mass: the mass, in kg or slug.
        units: ``"metric"`` (N, m/s, m, kg), ``"english"`` (lbf, ft/s, ft, slug), or
            ``"english-kts"``, which is the same but with every speed in knots.
        frame: ``"NED"`` or ``"ENU"``. Heading runs from the frame's first axis to its second.
        order: 6, or 4 for flight in a vertical plane, in which the heading stays zero.

    Raises:
        ValueError: if ``units``, ``frame`` or ``order`` is not one of those values.

    Example:
        >>> import jaxsim
        >>> block = jaxsim.PointMass(mass=10.0)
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
        """Return an initial state.

        Args:
            airspeed: the true airspeed, in m/s, ft/s or knots.
            altitude: the altitude, in m or ft. It is positive upwards in both frames.
            downrange: the position along the frame's first axis, in m or ft.
            crossrange: the position along the frame's second axis, in m or ft.
            flight_path: the flight-path angle relative to the air, in rad.
            heading: the heading relative to the air, in rad. It is ignored if ``order`` is 4, with
                a warning if it is a nonzero Python number.

        Returns:
            The state, for ``step``, ``rates`` and ``outputs``.

        Raises:
            ValueError: if ``mass`` is a Python number that isn't positive.

        Example:
            >>> import jaxsim
            >>> block = jaxsim.PointMass(frame="ENU")
            >>> block.init(altitude=500.0, downrange=20.0).position.tolist()
            [20.0, 0.0, 500.0]
        """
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
        """Compute the state's time derivative, for use with your own integrator.

        Args:
            state: the current state.
            lift: the lift, in N or lbf.
            drag: the drag, in N or lbf.
            weight: the weight, in N or lbf.
            thrust: the thrust, in N or lbf. It acts at the angle ``alpha`` to the air velocity.
            bank: the bank angle about the air velocity, in rad. Positive bank increases heading.
            alpha: the angle of attack, in rad.
            wind: the air's velocity along the frame's three axes, in m/s, ft/s or knots.
            wind_rate: the rate of change of ``wind`` along the flight path, in its units a second.
            flight_path: the angle in rad by which to resolve the weight, in place of the state's.

        Returns:
            A state whose fields hold their own rates of change, in their own units a second.

        Raises:
            ValueError: if ``wind`` or ``wind_rate`` doesn't have three components.

        Example:
            >>> import jaxsim
            >>> block = jaxsim.PointMass(mass=10.0)
            >>> rates = block.rates(block.init(), lift=98.1, drag=5.0, weight=98.1, thrust=25.0)
            >>> round(float(rates.airspeed), 3)
            2.0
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
            _reciprocal(state.airspeed * self._speed_unit, _MIN_SPEED),
            _reciprocal(path.z.z, _MIN_COSINE),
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
        """Advance the state by one step of the classical fourth-order Runge-Kutta method.

        Args:
            state: the current state.
            dt: the time step, in seconds.
            **inputs: the keyword arguments of ``rates``, which are held constant over the step.

        Returns:
            The state after the step.

        Raises:
            ValueError: if ``wind`` or ``wind_rate`` doesn't have three components.

        Example:
            >>> import jaxsim
            >>> block = jaxsim.PointMass(mass=10.0)
            >>> state = block.init(airspeed=50.0)
            >>> state = block.step(state, 1.0, lift=98.1, drag=5.0, weight=98.1, thrust=25.0)
            >>> round(float(state.airspeed), 3), round(float(state.position[0]), 3)
            (52.0, 51.0)
        """

        def advanced(derivative: PointMassState, time: ArrayLike) -> PointMassState:
            return jax.tree.map(lambda x, rate: x + time * rate, state, derivative)

        stages = [self.rates(state, **inputs)]  # type: ignore[arg-type]
        for fraction in (0.5, 0.5, 1.0):
            stages.append(self.rates(advanced(stages[-1], fraction * dt), **inputs))  # type: ignore[arg-type]
        mean = jax.tree.map(lambda a, b, c, d: (a + 2 * (b + c) + d) / 6, *stages)
        new, rounding = accumulate(_packed(state), state.rounding, dt * _packed(mean))
        return PointMassState(new[0], new[1], new[2], new[3:], rounding)

    def outputs(self, state: PointMassState, *, wind: Triple = _CALM) -> PointMassOutputs:
        """Compute the velocities and angles relative to the air and to the ground.

        Args:
            state: the current state.
            wind: the air's velocity along the frame's three axes, in m/s, ft/s or knots.

        Returns:
            The ``airspeed``, ``ground_speed``, ``air_velocity``, ``velocity``, ``position``,
            ``air_flight_path``, ``flight_path``, ``air_heading`` and ``heading``. The last two are
            None if ``order`` is 4.

        Raises:
            ValueError: if ``wind`` doesn't have three components.

        Example:
            >>> import jaxsim
            >>> block = jaxsim.PointMass()
            >>> outputs = block.outputs(block.init(airspeed=50.0), wind=(-10.0, 0.0, 0.0))
            >>> round(float(outputs.ground_speed), 3)
            40.0
        """
        air_velocity = path_axes(state.flight_path, state.heading).x * state.airspeed
        velocity = air_velocity + self._from_frame(wind)
        ground_speed = length(velocity.x, velocity.y)
        # With no ground speed there is no track, and atan2 would have no derivative.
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


def _reciprocal(x: jax.Array, minimum: float) -> jax.Array:
    return 1 / jnp.where(abs(x) < minimum, jnp.where(x < 0, -minimum, minimum), x)
