"""The position and motion of one aircraft as seen from another, in ft, s and rad."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.graph.vectors import NED, Axes, Vector

_VELOCITY = tuple(f"velocities/v-{axis}-fps" for axis in NED)
ANGLES = ("attitude/phi-rad", "attitude/theta-rad", "attitude/psi-rad")
_NORTH, _EAST = "position/from-start-neu-n-ft", "position/from-start-neu-e-ft"
_HEIGHT = "position/h-sl-ft"
#: The properties that every aircraft records, because its pose is made from them.
POSE_READS = (_NORTH, _EAST, _HEIGHT, *_VELOCITY, *ANGLES)


@dataclass(frozen=True)
class LocalPose:
    """An aircraft's position and ground velocity in the local frame, and its Euler angles."""

    position: Vector
    velocity: Vector
    euler: Vector

    @staticmethod
    def of(read: Callable[[str], Any], offset: Any) -> "LocalPose":
        """Return the pose of an aircraft whose own origin is ``offset`` (north, east) away."""
        # A rigid body's from-start-neu-u-ft falls as the Earth curves away, so use the altitude.
        position = Vector(offset[0] + read(_NORTH), offset[1] + read(_EAST), -read(_HEIGHT))
        return LocalPose(position, Vector(*map(read, _VELOCITY)), Vector(*map(read, ANGLES)))


def relative(own: LocalPose, other: LocalPose) -> dict[str, jax.Array]:
    """Return every ``relative/`` property. Each has a finite gradient, even at zero range."""
    line, velocity = other.position - own.position, other.velocity - own.velocity
    body, path = Axes.turned(*own.euler), _path_axes(own.velocity)
    distance, heading = norm(*line), own.euler.z
    ahead, right, below = Axes.turned(0.0, 0.0, heading).resolve(line)
    angles = {
        "bearing": _angle(right, ahead),
        "elevation": _angle(-below, norm(ahead, right)),
        "off-nose": _between(body.x, line),
        "aspect": _between(other.velocity, line),
    }
    found = {
        "range-ft": distance,
        "range-rate-fps": line.dot(velocity) / jnp.where(distance == 0, 1.0, distance),
        **line.named("{}-ft", NED),
        **velocity.named("v-{}-fps", NED),
        **body.resolve(line).named("body-{}-ft"),
        **body.resolve(velocity).named("body-v{}-fps"),
        **path.resolve(line).named("path-{}-ft"),
        **path.resolve(velocity).named("path-v{}-fps"),
        **{f"{name}-rad": x for name, x in angles.items()},
        **{f"{name}-deg": jnp.degrees(x) for name, x in angles.items()},
    }
    return {f"relative/{name}": x for name, x in found.items()}


def norm(*parts: Any) -> jax.Array:
    """Return a vector's length. At zero its gradient is zero, where ``sqrt`` would give NaN."""
    square = sum(part * part for part in parts)
    return jnp.where(square == 0, 0.0, jnp.sqrt(jnp.where(square == 0, 1.0, square)))


def _angle(y: Any, x: Any) -> jax.Array:
    return jnp.arctan2(y, jnp.where((x == 0) & (y == 0), 1.0, x))


def _between(a: Vector, b: Vector) -> jax.Array:
    """Return the angle between two vectors. An arc cosine would lose small angles in float32."""
    return _angle(norm(*a.cross(b)), a.dot(b))


def _path_axes(velocity: Vector) -> Axes:
    north, east, down = velocity
    return Axes.turned(0.0, _angle(-down, norm(north, east)), _angle(east, north))
