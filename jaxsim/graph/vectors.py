"""Three-vectors, rotations and loads, held as scalars.

Scalars let constant zeros fold, and avoid a GPU's matrix product, which would round to TF32.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import atan2, cos, length, sin, times, where

NED = ("north", "east", "down")


@dataclass(frozen=True)
class Vector:
    x: Value = 0.0
    y: Value = 0.0
    z: Value = 0.0

    def __iter__(self) -> Iterator[Value]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: Vector) -> Vector:
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vector) -> Vector:
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Value) -> Vector:
        return Vector(*(times(part, factor) for part in self))

    def dot(self, other: Vector) -> Value:
        return times(self.x, other.x) + times(self.y, other.y) + times(self.z, other.z)

    def cross(self, other: Vector) -> Vector:
        return Vector(
            times(self.y, other.z) - times(self.z, other.y),
            times(self.z, other.x) - times(self.x, other.z),
            times(self.x, other.y) - times(self.y, other.x),
        )

    def named(self, pattern: str, parts: str | tuple[str, ...] = "xyz") -> dict[str, Value]:
        """Return the components as properties, named by formatting ``pattern`` with ``parts``."""
        return {pattern.format(part): value for part, value in zip(parts, self, strict=True)}


@dataclass(frozen=True)
class Axes:
    """Three vectors: the axes of one frame as seen from another, or the columns of a matrix."""

    x: Vector
    y: Vector
    z: Vector

    @staticmethod
    def turned(roll: Value, pitch: Value, yaw: Value) -> Axes:
        """Return the axes of a body that yaws, then pitches, then rolls, by angles in radians."""
        level = Vector(cos(yaw), sin(yaw))
        right, down = Vector(-level.y, level.x), Vector(z=1.0)
        below = level * sin(pitch) + down * cos(pitch)
        return Axes(
            level * cos(pitch) - down * sin(pitch),
            right * cos(roll) + below * sin(roll),
            below * cos(roll) - right * sin(roll),
        )

    def __iter__(self) -> Iterator[Vector]:
        return iter((self.x, self.y, self.z))

    def compose(self, parts: Vector) -> Vector:
        """Return the vector that has these components along the axes: the product A·v."""
        return self.x * parts.x + self.y * parts.y + self.z * parts.z

    def resolve(self, vector: Vector) -> Vector:
        """Return the components of a vector along the axes: the product Aᵀ·v."""
        return Vector(self.x.dot(vector), self.y.dot(vector), self.z.dot(vector))

    def carry(self, inner: Axes) -> Axes:
        """Apply ``compose`` to each of three axes: the matrix product A·B."""
        return Axes(*map(self.compose, inner))

    @property
    def inverse(self) -> Axes:
        """The transpose, which is the inverse if the axes are orthonormal."""
        return Axes(*(Vector(*row) for row in zip(*self, strict=True)))

    @property
    def euler(self) -> Vector:
        """The roll, pitch and yaw that ``turned`` takes."""
        nose, right, below = self
        pitch = atan2(-nose.z, length(nose.x, nose.y))
        # With the nose vertical, only roll and yaw together are defined. Measuring the roll from
        # the yaw's own direction keeps the pair right, however rounding has chosen that direction.
        north = where(abs(nose.x) + abs(nose.y) > 0.0, nose.x, 1.0)
        roll = atan2(below.x * nose.y - below.y * north, right.y * north - right.x * nose.y)
        return Vector(roll, pitch, atan2(nose.y, north))

    def solve(self, vector: Vector) -> Vector:
        """Solve A·x = ``vector`` for x. The axes needn't be orthogonal."""
        rows = Axes(self.y.cross(self.z), self.z.cross(self.x), self.x.cross(self.y))
        return rows.resolve(vector) * (1.0 / self.x.dot(rows.x))


@dataclass(frozen=True)
class Load:
    """A force, and a moment about the centre of gravity, in body axes."""

    force: Vector = Vector()
    moment: Vector = Vector()

    def __add__(self, other: Load) -> Load:
        return Load(self.force + other.force, self.moment + other.moment)


def structural_arm(place: Vector, cg: Vector) -> Vector:
    """Convert a structural location (aft, right, up; inches) to body axes (feet from the CG)."""
    return Vector(cg.x - place.x, place.y - cg.y, cg.z - place.z) * (1 / 12)
