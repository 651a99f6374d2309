"""Sharding of a kernel's batch between devices, which stops XLA from gathering it on each."""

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
    """Return a function of the launch's operands that runs ``call`` on each device's shard.

    ``call`` takes the batch size, and then operands that all have a last axis for the batch.
    """
    devices = device_count(context)
    per_device = -(-launch.batch_size // devices)

    def local(*operands: jax.Array) -> list[jax.Array]:
        pairs = zip(operands, launch.is_batched, strict=True)
        with_axis = (x if batched else lax.reshape(x, (*x.shape, 1)) for x, batched in pairs)
        return list(call(per_device, *with_axis))

    def sharded(*operands: jax.Array) -> list[jax.Array]:
        mesh = get_abstract_mesh()
        mesh = AbstractMesh((devices,), (BATCH_AXIS,), (AxisType.Auto,)) if mesh.empty else mesh

        def batch_spec(rank: int) -> PartitionSpec:
            return PartitionSpec(*[None] * (rank - 1), mesh.axis_names)

        pairs = list(zip(operands, launch.is_batched, strict=True))
        results = jax.shard_map(
            local,
            mesh=mesh,
            in_specs=tuple(
                batch_spec(x.ndim) if batched else PartitionSpec() for x, batched in pairs
            ),
            out_specs=[batch_spec(len(shape) + 1) for shape in launch.shapes],
            check_vma=False,
        )(*(_padded(x, per_device * devices) if batched else x for x, batched in pairs))
        return [result[..., : launch.batch_size] for result in results]

    return local if devices == 1 else sharded


def under_any_mesh(rule: BatchingRule) -> BatchingRule:
    """Extend a batching rule to explicit sharding, which ``jax.make_mesh`` uses by default.

    The rule runs with automatic sharding, and its results then get the batch's sharding back.
    """

    def wrapped(operands: Any, axes: Any, **params: Any) -> tuple[Any, Any]:
        shardings = [(jax.typeof(x).sharding, axis) for x, axis in zip(operands, axes, strict=True)]
        explicit = [
            (s.mesh, s.spec[axis])
            for s, axis in shardings
            if axis is not None and s.mesh.explicit_axes
        ]
        if not explicit:
            return rule(operands, axes, **params)
        mesh, batch_spec = max(explicit, key=lambda pair: pair[1] is not None)

        def batch_first(*operands: Any) -> list[jax.Array]:
            pairs = zip(*rule(operands, axes, **params), strict=True)
            return [jnp.moveaxis(result, axis, 0) for result, axis in pairs]

        with use_abstract_mesh(mesh):
            results = auto_axes(
                batch_first, out_sharding=NamedSharding(mesh, PartitionSpec(batch_spec))
            )(*operands)
        return results, [0] * len(results)

    return wrapped


def _padded(x: jax.Array, batch_size: int) -> jax.Array:
    return jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, batch_size - x.shape[-1])], "edge")
