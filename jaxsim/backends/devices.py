"""Selection of the device that work runs on, and sharding of a batch over several devices."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsim.compiler.jax_internals import is_traced

BATCH_AXIS = "aircraft"

# For any batch of up to a few thousand aircraft, a GPU takes as long as one CPU core takes for this
# many. The figure is estimated from the kernels' instructions.
_BREAK_EVEN_PER_CORE = 36


def device_of(*trees: Any) -> Any:
    """Return the device on which JAX will compute with these arrays.

    Inside ``jit`` an array has no device yet, so the result is then the default device.
    """
    for leaf in jax.tree.leaves(trees):
        if isinstance(leaf, jax.Array) and not is_traced(leaf) and leaf.committed:
            return next(iter(leaf.sharding.addressable_devices))
    device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
    return jax.local_devices(backend=device)[0] if isinstance(device, str) else device


def platform_of(device: Any) -> str:
    """Return a device's platform: ``cuda`` for an NVIDIA GPU, where JAX says only ``gpu``."""
    return "cuda" if "cuda" in device.client.platform_version.lower() else device.platform


def by_platform(operand: Any, cpu: Callable[[Any], Any], default: Callable[[Any], Any]) -> Any:
    """Apply ``cpu`` or ``default`` to ``operand``. JAX chooses when it compiles for a device."""
    return jax.lax.platform_dependent(operand, cpu=cpu, default=default)


def best_device(batch_size: int) -> Any:
    """Return the default device, or the CPU if the batch is too small to gain from a GPU."""
    device = device_of()
    if device.platform != "cpu" and batch_size <= _BREAK_EVEN_PER_CORE * _usable_cores():
        with suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out
            return jax.local_devices(backend="cpu")[0]
    return device


def local_devices() -> list[Any]:
    """Return this process's devices on the same platform as the default device."""
    return jax.local_devices(backend=device_of().platform)


def _usable_cores() -> int:
    """Count the cores in the same way as ``usable_cores`` in ``fused/runtime/cpu.h``."""
    if (setting := os.environ.get("JAXSIM_THREADS", "")).isdecimal() and int(setting):
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shard(batch: Any) -> Any:
    """Split the first axis of every array in ``batch`` evenly between all devices.

    ``jax.jit(jax.vmap(fly))(shard(cases))`` then flies each part of the batch on the device that
    holds it. Under ``jax.distributed``, each process passes its own cases, and gets back global
    arrays that represent the whole batch.

    Args:
        batch: An array, or a pytree of arrays, with one case for each index on the first axis.

    Returns:
        The same pytree, with each array sharded over the devices of the default platform.

    Raises:
        ValueError: If an array is a scalar, or the length of its first axis is not a multiple of
            the number of this process's devices.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> import jaxsim
        >>> knots = jaxsim.shard(np.linspace(70, 105, 4 * jax.local_device_count()))
        >>> knots.addressable_shards[0].data.shape
        (4,)
    """
    mesh = Mesh(np.array(jax.devices(device_of().platform)), BATCH_AXIS)
    count = len(local_devices())
    sharding = NamedSharding(mesh, PartitionSpec(BATCH_AXIS))

    def distribute(values: Any) -> jax.Array:
        if not np.shape(values) or len(values) % count:
            raise ValueError(
                f"an array of the shape {np.shape(values)} can't be split evenly between "
                f"{count} devices; give it a first axis whose length is a multiple of {count}"
            )
        if jax.process_count() == 1:
            return jax.device_put(values, sharding)
        if jax.dtypes.issubdtype(values.dtype, jax.dtypes.prng_key):
            data = distribute(jax.random.key_data(values))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(values))
        return jax.make_array_from_process_local_data(sharding, np.asarray(values))

    return jax.tree.map(distribute, batch)


def describe_devices() -> str:
    devices = local_devices()
    kind = "CPU" if devices[0].platform == "cpu" else devices[0].device_kind
    return f"{len(devices)} × {kind}" if len(devices) > 1 else kind
