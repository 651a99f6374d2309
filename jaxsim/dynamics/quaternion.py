"""Attitude as a unit quaternion, with the scalar part first."""

from collections.abc import Sequence

from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import cos, sin, times, where
from jaxsim.graph.vectors import Axes, Vector


def product(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    u, v = Vector(*a[1:]), Vector(*b[1:])
    return [times(a[0], b[0]) - u.dot(v), *(v * a[0] + u * b[0] + u.cross(v))]


def from_euler(euler: Vector) -> list[Value]:
    roll, pitch, yaw = euler * 0.5
    turned = product((cos(yaw), 0.0, 0.0, sin(yaw)), (cos(pitch), 0.0, sin(pitch), 0.0))
    return product(turned, (cos(roll), sin(roll), 0.0, 0.0))


def to_axes(quaternion: Sequence[Value]) -> Axes:
    w, x, y, z = quaternion
    x2, y2, z2 = x + x, y + y, z + z
    return Axes(
        Vector(1.0 - y * y2 - z * z2, x * y2 + w * z2, x * z2 - w * y2),
        Vector(x * y2 - w * z2, 1.0 - x * x2 - z * z2, y * z2 + w * x2),
        Vector(x * z2 + w * y2, y * z2 - w * x2, 1.0 - x * x2 - y * y2),
    )


def increment(quaternion: Sequence[Value], rotation: Vector) -> list[Value]:
    """Return the Euler-method increment for a small rotation, corrected to keep the norm at one."""
    change = product(quaternion, (0.0, *(rotation * 0.5)))
    moved = [part + delta for part, delta in zip(quaternion, change, strict=True)]
    excess = sum(part * part for part in moved) - 1.0
    shrink = excess * (0.375 * excess - 0.5)
    return [delta + part * shrink for part, delta in zip(moved, change, strict=True)]


def with_usual_sign(quaternion: Sequence[Value]) -> list[Value]:
    """Return the same attitude with its largest part positive, as JSBSim has it."""
    largest = quaternion[0]
    for part in quaternion[1:]:
        largest = where(abs(part) > abs(largest), part, largest)
    return [where(largest < 0.0, -part, part) for part in quaternion]
