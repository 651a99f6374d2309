"""Says which device work is on, picks one for it, and spreads a batch over several."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsim.compiler.jax_internals import is_traced

BATCH_AXIS = "aircraft"

# Up to thousands, a GPU takes as long for any batch as one core takes for this many aircraft. It is
# an estimate, from the kernels' instructions.
_AIRCRAFT_A_CORE = 36


def device_of(*trees: Any) -> Any:
    """The device on which JAX will compute with these arrays.

    Within ``jit`` an array has no place yet, so this is then the default device.
    """
    for leaf in jax.tree.leaves(trees):
        if isinstance(leaf, jax.Array) and not is_traced(leaf) and leaf.committed:
            return next(iter(leaf.sharding.addressable_devices))
    device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
    return jax.local_devices(backend=device)[0] if isinstance(device, str) else device


def backend_of(device: Any) -> str:
    """Its platform, with NVIDIA's GPUs named ``cuda``, apart from other makers'."""
    return "cuda" if "cuda" in device.client.platform_version.lower() else device.platform


def by_platform(operand: Any, cpu: Callable[[Any], Any], elsewhere: Callable[[Any], Any]) -> Any:
    """Applies one of two functions, chosen when compiling, as ``jit`` knows the device then."""
    return jax.lax.platform_dependent(operand, cpu=cpu, default=elsewhere)


def best_device(aircraft: int) -> Any:
    """The default device; or the CPU, if a batch of this size is too small to gain from a GPU."""
    device = device_of()
    if device.platform != "cpu" and aircraft <= _AIRCRAFT_A_CORE * _usable_cores():
        with suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out
            return jax.local_devices(backend="cpu")[0]
    return device


def local_devices() -> list[Any]:
    """This process's devices of the same kind as the default one."""
    return jax.local_devices(backend=device_of().platform)


def _usable_cores() -> int:
    """As the CPU's kernels count them."""
    if (setting := os.environ.get("JAXSIM_THREADS", "")).isdecimal() and int(setting):
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shard(batch: Any) -> Any:
    """Splits the first axis of every array in ``batch`` between all devices.

    ``jax.jit(jax.vmap(fly))(shard(cases))`` then flies each part where it lies. Under
    ``jax.distributed`` each process gives its own cases, and gets its view of the whole batch.
    """
    mesh, count = (
        Mesh(np.array(jax.devices(device_of().platform)), BATCH_AXIS),
        len(local_devices()),
    )
    sharding = NamedSharding(mesh, PartitionSpec(BATCH_AXIS))

    def place(values: Any) -> jax.Array:
        if not np.shape(values) or len(values) % count:
            raise ValueError(
                f"an array of the shape {np.shape(values)} can't be split evenly between "
                f"{count} devices"
            )
        if jax.process_count() == 1:
            return jax.device_put(values, sharding)
        if jax.dtypes.issubdtype(values.dtype, jax.dtypes.prng_key):
            data = place(jax.random.key_data(values))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(values))
        return jax.make_array_from_process_local_data(sharding, np.asarray(values))

    return jax.tree.map(place, batch)


def describe_devices() -> str:
    devices = local_devices()
    kind = "CPU" if devices[0].platform == "cpu" else devices[0].device_kind
    return f"{len(devices)} × {kind}" if len(devices) > 1 else kind
