"""Spreads a batch over devices."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BATCH_AXIS = "aircraft"


def shard(batch: Any) -> Any:
    """Splits the first axis of every array in ``batch`` between all devices.

    ``jax.jit(jax.vmap(fly))(shard(cases))`` then flies each part where it lies. Under
    ``jax.distributed`` each process gives its own cases, and gets its view of the whole batch.
    """
    sharding = NamedSharding(Mesh(np.array(jax.devices()), BATCH_AXIS), PartitionSpec(BATCH_AXIS))

    def place(values: Any) -> jax.Array:
        if not np.shape(values) or len(values) % jax.local_device_count():
            raise ValueError(
                f"an array of the shape {np.shape(values)} can't be split evenly between "
                f"{jax.local_device_count()} devices"
            )
        if jax.process_count() == 1:
            return jax.device_put(values, sharding)
        if jax.dtypes.issubdtype(values.dtype, jax.dtypes.prng_key):
            data = place(jax.random.key_data(values))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(values))
        return jax.make_array_from_process_local_data(sharding, np.asarray(values))

    return jax.tree.map(place, batch)


def describe_devices() -> str:
    devices = jax.local_devices()
    kind = "CPU" if devices[0].platform == "cpu" else devices[0].device_kind
    return f"{len(devices)} × {kind}" if len(devices) > 1 else kind
