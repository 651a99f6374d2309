"""Makes a launch a JAX primitive, so that it works under ``jit``, ``vmap`` and derivatives.

A reverse-mode gradient is the backward kernel. Forward mode, and second derivatives, use ``scan``.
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
from jaxsim.backends.memory_limits import within_memory
from jaxsim.backends.scan.region import with_some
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
def run(job: KernelJob, held: Values, carry: Values, rows: Values) -> tuple[Values, Values]:
    operands = jax.tree.leaves((held, carry, rows))
    wanted = tuple(range(len(job.result_shapes) - 1))
    launch = Launch(job, "forward", 1, (False,) * len(operands), wanted)
    results = [lax.reshape(result, result.shape[:-1]) for result in _bind(launch, operands)]
    final = dict(zip(sorted(carry), results, strict=False))
    return final, within_memory(dict(zip(job.loop.watched, results[len(carry) :], strict=True)))


def _bind(launch: Launch, operands: Any) -> list[jax.Array]:
    return _launch_p.bind(*operands, launch=launch)


def _result_types(*_: Any, launch: Launch) -> list[Any]:
    real = launch.job.step.real
    return [array_type((*shape, launch.lanes), real) for shape in launch.shapes]


def _batch(operands: Any, axes: Any, *, launch: Launch) -> tuple[Any, Any]:
    """A new batch axis multiplies the lanes. What is still shared by all stays one copy."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    merged = []
    for x, axis, had_lanes in zip(operands, axes, launch.has_lanes, strict=True):
        if had_lanes or axis is not None:
            x = x if had_lanes else x[..., None]
            x = jnp.expand_dims(x, -2) if axis is None else jnp.moveaxis(x, axis, -2)
            shape = x.shape[:-2]
            x = jnp.broadcast_to(x, (*shape, size, launch.lanes)).reshape(
                *shape, size * launch.lanes
            )
        merged.append(x)
    has_lanes = tuple(
        has or axis is not None for has, axis in zip(launch.has_lanes, axes, strict=True)
    )
    results = _bind(replace(launch, lanes=size * launch.lanes, has_lanes=has_lanes), merged)
    split = [x.reshape(*x.shape[:-1], size, launch.lanes) for x in results]
    return split, [x.ndim - 2 for x in split]


def _push_forward(primals: Any, tangents: Any, *, launch: Launch) -> tuple[Any, Any]:
    moving = tuple(i for i, tangent in enumerate(tangents) if not is_zero(tangent))
    changes = [tangents[i] for i in moving]
    if launch.kind != "forward":
        at = [primals[i] for i in moving]
        return jax.jvp(with_some(launch.on_scan, primals, moving), at, changes)
    checkpoints_place = len(launch.job.result_shapes) - 1
    wanted = tuple(place for place in launch.results if place != checkpoints_place)
    *results, checkpoints = _bind(replace(launch, results=(*wanted, checkpoints_place)), primals)
    has_lanes = (*launch.has_lanes, True, *(launch.has_lanes[i] for i in moving))
    tangent = Launch(launch.job, "tangent", launch.lanes, has_lanes, wanted, moving)
    moved = _bind(tangent, [*primals, checkpoints, *changes])
    if wanted == launch.results:
        return results, moved
    return [*results, checkpoints], [*moved, zero_tangent(checkpoints)]


def _transpose(cotangents: Any, *operands: Any, launch: Launch) -> list[Any]:
    """A tangent launch and a backward one are each other's transposes."""
    count, is_tangent = len(launch.job.step.types) + 1, launch.kind == "tangent"
    ins, outs = (launch.moving, launch.results) if is_tangent else (launch.results, launch.moving)
    given = {p: c for p, c in zip(outs, cotangents, strict=True) if not is_zero(c)}
    linear = {ins[i - count]: i for i, x in enumerate(operands) if is_linear_operand(x)}
    has_lanes = (*launch.has_lanes[:count], *[True] * len(given))
    results, moving = (given, linear) if is_tangent else (linear, given)
    other = replace(
        launch,
        kind="backward" if is_tangent else "tangent",
        has_lanes=has_lanes,
        results=tuple(results),
        moving=tuple(moving),
    )
    found = dict(
        zip(linear.values(), _bind(other, [*operands[:count], *given.values()]), strict=True)
    )
    return [
        None if i not in found else found[i] if has else found[i].sum(-1)
        for i, has in enumerate(launch.has_lanes)
    ]


def _prune(used: list[bool], eqn: Any) -> tuple[list[bool], Any]:
    """Results that nobody reads are neither computed nor stored."""
    if not any(used):
        return [False] * len(eqn.invars), None
    launch = eqn.params["launch"]
    field = "moving" if launch.kind == "backward" else "results"
    kept = tuple(place for place, use in zip(getattr(launch, field), used, strict=True) if use)
    outvars = [variable for variable, use in zip(eqn.outvars, used, strict=True) if use]
    pruned = eqn.replace(outvars=outvars, params={"launch": replace(launch, **{field: kept})})
    return [True] * len(eqn.invars), pruned


@lru_cache(maxsize=256)
def build_failures(step: KernelStep, toolchain: Toolchain | None) -> list[str]:
    """Why a step's flights fell back to ``scan``. Kernels are built late, so it is filled late."""
    return []


def _lower(backend: str, context: Any, *operands: Any, launch: Launch) -> Any:
    function: Any = launch.on_scan
    toolchain = None
    if launch.kind != "tangent" and launch.lanes:
        try:
            toolchain = working_toolchain(backend, launch.job.step.real)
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
    jvp=_push_forward,
    transpose=_transpose,
    batch=under_any_mesh(_batch),
    prune=_prune,
    lower=partial(_lower, "other"),
    lower_on={platform: partial(_lower, platform) for platform in ("cpu", "cuda")},
    has_many_results=True,
)
