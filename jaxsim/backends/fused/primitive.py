"""The JAX primitive for a launch, with its rules for ``jit``, ``vmap`` and differentiation.

A reverse-mode gradient runs the backward kernel. Forward mode and second derivatives run on
``scan``.
"""

import logging
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxsim.backends.fused.check import working_toolchain
from jaxsim.backends.fused.job import KernelJob, KernelStep
from jaxsim.backends.fused.launch import Launch
from jaxsim.backends.fused.sharding import over_devices, under_any_mesh
from jaxsim.backends.fused.toolchain import Toolchain
from jaxsim.backends.loop import EngineError, Values
from jaxsim.backends.memory_limits import with_memory_check
from jaxsim.backends.scan.region import partial_at
from jaxsim.compiler.code import UnsupportedError
from jaxsim.compiler.jax_internals import (
    array_type,
    define_primitive,
    is_linear_operand,
    is_zero,
    lowering_of,
    zero_tangent,
)

_log = logging.getLogger("jaxsim")


@partial(jax.jit, static_argnums=0)
def run(job: KernelJob, constants: Values, carry: Values, rows: Values) -> tuple[Values, Values]:
    """Run the job as a kernel. Return the final carry and the recorded samples."""
    operands = jax.tree.leaves((constants, carry, rows))
    wanted = tuple(range(len(job.result_shapes) - 1))
    launch = Launch(job, "forward", 1, (False,) * len(operands), wanted)
    results = [lax.reshape(result, result.shape[:-1]) for result in _bind(launch, operands)]
    final = dict(zip(sorted(carry), results, strict=False))
    samples = dict(zip(job.loop.recorded, results[len(carry) :], strict=True))
    return final, with_memory_check(samples)


def _bind(launch: Launch, operands: Any) -> list[jax.Array]:
    return _launch_p.bind(*operands, launch=launch)


def _result_types(*_: Any, launch: Launch) -> list[Any]:
    real = launch.job.step.real
    return [array_type((*shape, launch.batch_size), real) for shape in launch.shapes]


def _batch(operands: Any, axes: Any, *, launch: Launch) -> tuple[Any, Any]:
    """Merge a new ``vmap`` axis into the batch. An operand that is still shared is not copied."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    batch_size, merged = size * launch.batch_size, []
    for x, axis, was_batched in zip(operands, axes, launch.is_batched, strict=True):
        if was_batched or axis is not None:
            x = x if was_batched else x[..., None]
            x = jnp.expand_dims(x, -2) if axis is None else jnp.moveaxis(x, axis, -2)
            shape = x.shape[:-2]
            x = jnp.broadcast_to(x, (*shape, size, launch.batch_size)).reshape(*shape, batch_size)
        merged.append(x)
    is_batched = tuple(
        batched or axis is not None for batched, axis in zip(launch.is_batched, axes, strict=True)
    )
    results = _bind(replace(launch, batch_size=batch_size, is_batched=is_batched), merged)
    split = [x.reshape(*x.shape[:-1], size, launch.batch_size) for x in results]
    return split, [x.ndim - 2 for x in split]


def _jvp(primals: Any, tangents: Any, *, launch: Launch) -> tuple[Any, Any]:
    active = tuple(i for i, tangent in enumerate(tangents) if not is_zero(tangent))
    active_tangents = [tangents[i] for i in active]
    if launch.kind != "forward":
        active_primals = [primals[i] for i in active]
        return jax.jvp(partial_at(launch.on_scan, primals, active), active_primals, active_tangents)
    checkpoints_index = len(launch.job.result_shapes) - 1
    wanted = tuple(index for index in launch.results if index != checkpoints_index)
    *results, checkpoints = _bind(replace(launch, results=(*wanted, checkpoints_index)), primals)
    is_batched = (*launch.is_batched, True, *(launch.is_batched[i] for i in active))
    tangent = Launch(launch.job, "tangent", launch.batch_size, is_batched, wanted, active)
    tangents_out = _bind(tangent, [*primals, checkpoints, *active_tangents])
    if wanted == launch.results:
        return results, tangents_out
    return [*results, checkpoints], [*tangents_out, zero_tangent(checkpoints)]


def _transpose(cotangents: Any, *operands: Any, launch: Launch) -> list[Any]:
    """Transpose a tangent launch into a backward launch, or the other way round."""
    count, is_tangent = len(launch.job.step.types) + 1, launch.kind == "tangent"
    in_indices, out_indices = (
        (launch.active, launch.results) if is_tangent else (launch.results, launch.active)
    )
    nonzero = {p: c for p, c in zip(out_indices, cotangents, strict=True) if not is_zero(c)}
    linear = {in_indices[i - count]: i for i, x in enumerate(operands) if is_linear_operand(x)}
    is_batched = (*launch.is_batched[:count], *[True] * len(nonzero))
    results, active = (nonzero, linear) if is_tangent else (linear, nonzero)
    transposed = replace(
        launch,
        kind="backward" if is_tangent else "tangent",
        is_batched=is_batched,
        results=tuple(results),
        active=tuple(active),
    )
    cotangents_in = dict(
        zip(linear.values(), _bind(transposed, [*operands[:count], *nonzero.values()]), strict=True)
    )
    return [
        None
        if i not in cotangents_in
        else cotangents_in[i]
        if batched
        else cotangents_in[i].sum(-1)
        for i, batched in enumerate(launch.is_batched)
    ]


def _prune(used: list[bool], eqn: Any) -> tuple[list[bool], Any]:
    """Remove unused results from a launch, so that they are neither computed nor stored."""
    if not any(used):
        return [False] * len(eqn.invars), None
    launch = eqn.params["launch"]
    field = "active" if launch.kind == "backward" else "results"
    kept = tuple(index for index, use in zip(getattr(launch, field), used, strict=True) if use)
    outvars = [variable for variable, use in zip(eqn.outvars, used, strict=True) if use]
    pruned = eqn.replace(outvars=outvars, params={"launch": replace(launch, **{field: kept})})
    return [True] * len(eqn.invars), pruned


@lru_cache(maxsize=256)
def build_failures(step: KernelStep, toolchain: Toolchain | None) -> list[str]:
    """Return the shared list of the reasons that a step's flights fell back to ``scan``.

    Kernels are built during lowering, so the list is filled only then.
    """
    return []


def _lower(platform: str, context: Any, *operands: Any, launch: Launch) -> Any:
    function: Any = launch.on_scan
    toolchain = None
    if launch.kind != "tangent" and launch.batch_size:
        try:
            toolchain = working_toolchain(platform, launch.job.step.real)
            function = over_devices(launch, launch.kernel_call(toolchain), context)
        except UnsupportedError as reason:
            if launch.job.is_required:
                cause = f"the fused engine can't run the {launch.kind} pass: {reason}"
                raise EngineError(f'{cause}; engine="scan" can') from None
            if launch.kind == "forward":
                build_failures(launch.job.step, toolchain).append(str(reason))
            what = "flight" if launch.kind == "forward" else "gradient"
            _log.warning("this %s runs on scan, as the fused engine can't: %s", what, reason)
    return lowering_of(function)(context, *operands)


_launch_p = define_primitive(
    "fused_flight",
    evaluate=lambda *operands, launch: launch.on_scan(*operands),  # under jax.disable_jit
    result_types=_result_types,
    jvp=_jvp,
    transpose=_transpose,
    batch=under_any_mesh(_batch),
    prune=_prune,
    lower=partial(_lower, "other"),
    lower_on={platform: partial(_lower, platform) for platform in ("cpu", "cuda")},
    has_many_results=True,
)
