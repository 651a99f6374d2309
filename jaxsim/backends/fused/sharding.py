"""Splits a kernel's lanes between devices, where XLA would otherwise gather them on each."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import (
    AbstractMesh,
    AxisType,
    NamedSharding,
    PartitionSpec,
    auto_axes,
    get_abstract_mesh,
    use_abstract_mesh,
)

from jaxsim.backends.devices import BATCH_AXIS
from jaxsim.backends.fused.launch import Launch
from jaxsim.compiler.jax_internals import device_count

Call = Callable[..., Sequence[jax.Array]]
BatchingRule = Callable[..., tuple[Any, Any]]


def over_devices(launch: Launch, call: Call, context: Any) -> Call:
    """``call`` takes the number of lanes, and then operands that all have an axis for them."""
    devices = device_count(context)
    each = -(-launch.lanes // devices)

    def local(*operands: jax.Array) -> list[jax.Array]:
        pairs = zip(operands, launch.has_lanes, strict=True)
        return list(call(each, *(x if has else lax.reshape(x, (*x.shape, 1)) for x, has in pairs)))

    def split(*operands: jax.Array) -> list[jax.Array]:
        mesh = get_abstract_mesh()
        mesh = AbstractMesh((devices,), (BATCH_AXIS,), (AxisType.Auto,)) if mesh.empty else mesh

        def by_lanes(rank: int) -> PartitionSpec:
            return PartitionSpec(*[None] * (rank - 1), mesh.axis_names)

        pairs = list(zip(operands, launch.has_lanes, strict=True))
        results = jax.shard_map(
            local,
            mesh=mesh,
            in_specs=tuple(by_lanes(x.ndim) if has else PartitionSpec() for x, has in pairs),
            out_specs=[by_lanes(len(shape) + 1) for shape in launch.shapes],
            check_vma=False,
        )(*(_padded(x, each * devices) if has else x for x, has in pairs))
        return [result[..., : launch.lanes] for result in results]

    return local if devices == 1 else split


def under_any_mesh(rule: BatchingRule) -> BatchingRule:
    """For a batch whose sharding is part of its type, as on ``jax.make_mesh``: the rule runs with
    the sharding left to XLA, and its results get the batch's back."""

    def wrapped(operands: Any, axes: Any, **params: Any) -> tuple[Any, Any]:
        shardings = [(jax.typeof(x).sharding, axis) for x, axis in zip(operands, axes, strict=True)]
        explicit = [
            (s.mesh, s.spec[axis])
            for s, axis in shardings
            if axis is not None and s.mesh.explicit_axes
        ]
        if not explicit:
            return rule(operands, axes, **params)
        mesh, split = max(explicit, key=lambda found: found[1] is not None)

        def batch_first(*operands: Any) -> list[jax.Array]:
            pairs = zip(*rule(operands, axes, **params), strict=True)
            return [jnp.moveaxis(result, axis, 0) for result, axis in pairs]

        with use_abstract_mesh(mesh):
            results = auto_axes(
                batch_first, out_sharding=NamedSharding(mesh, PartitionSpec(split))
            )(*operands)
        return results, [0] * len(results)

    return wrapped


def _padded(x: jax.Array, lanes: int) -> jax.Array:
    return jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, lanes - x.shape[-1])], "edge")
