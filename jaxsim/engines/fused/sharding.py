"""Lets XLA split a kernel's lanes between devices, where it would otherwise gather them on each."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from jaxsim.engines.fused.launch import Launch

Call = Callable[..., Sequence[jax.Array]]


def over_devices(launch: Launch, call: Call, context: Any) -> Call:
    """``call`` takes the number of lanes, and then operands that all have an axis for them."""

    def local(*operands: jax.Array) -> tuple[jax.Array, ...]:
        pairs = list(zip(operands, launch.has_lanes, strict=True))
        lanes = next((x.shape[-1] for x, has in pairs if has), launch.lanes)
        return tuple(call(lanes, *(x if has else x[..., None] for x, has in pairs)))

    devices = getattr(context.module_context.axis_context, "num_devices", 1)
    if devices == 1 or not any(launch.has_lanes):
        return local

    def partition(mesh: Any, operands: Any, results: Any) -> tuple[Any, ...]:
        spec = (*results[0].sharding.spec, *[None] * results[0].ndim)[results[0].ndim - 1]

        def sharding(x: Any, has_lanes: bool = True) -> NamedSharding:
            return NamedSharding(mesh, PartitionSpec(*[*[None] * (x.ndim - 1), spec] * has_lanes))

        return (
            mesh,
            local,
            tuple(map(sharding, results)),
            tuple(map(sharding, operands, launch.has_lanes)),
        )

    def axes(name: str, kinds: Any, has_lanes: Sequence[bool]) -> str:
        return ", ".join(
            " ".join([f"{name}{i}_{axis}" for axis in range(kind.ndim - has)] + ["lanes"] * has)
            for i, (kind, has) in enumerate(zip(kinds, has_lanes, strict=True))
        )

    operands = axes("operand", context.avals_in, launch.has_lanes)
    results = axes("result", context.avals_out, [True] * len(context.avals_out))
    partitioned = custom_partitioning(lambda values: local(*values))
    partitioned.def_partition(
        lambda mesh, operands, results: _nested(*partition(mesh, operands[0], results)),
        sharding_rule=f"{operands} -> {results}",
    )
    return lambda *values: partitioned(values)


def _nested(mesh: Any, local: Call, results: Any, operands: Any) -> tuple[Any, ...]:
    return mesh, lambda values: local(*values), results, (operands,)
