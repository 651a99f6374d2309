"""One call of the fused engine: its operands, its kernel, and the same thing on ``scan``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.fused.backward import backward_kernel
from jaxsim.backends.fused.job import KernelJob
from jaxsim.backends.fused.kernels import forward_kernel
from jaxsim.backends.fused.toolchain import Toolchain, register
from jaxsim.backends.loop import Values
from jaxsim.backends.scan import time_loop as scan
from jaxsim.backends.scan.region import with_some

_WARP = 32  # threads whose scratch is interleaved, as in runtime/cuda.h


@dataclass(frozen=True)
class Launch:
    """Lanes, or aircraft, are the last axis of every result and of each operand that has them.

    ============  ================================================  =========================
    kind          operands                                          results
    ============  ================================================  =========================
    ``forward``   the job's                                         those at ``results``
    ``tangent``   the job's, checkpoints, tangents of ``moving``    tangents of ``results``
    ``backward``  the job's, checkpoints, cotangents of ``results`` cotangents of ``moving``
    ============  ================================================  =========================
    """

    job: KernelJob
    kind: Literal["forward", "tangent", "backward"]
    lanes: int
    has_lanes: tuple[bool, ...]
    results: tuple[int, ...]  # places in `job.result_shapes`
    moving: tuple[int, ...] = ()  # places among the job's operands

    def __repr__(self) -> str:
        return f"{self.kind}(steps={self.job.loop.steps}, lanes={self.lanes})"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of its results, for one lane."""
        if self.kind == "backward":
            return [self.job.shape_of(place) for place in self.moving]
        return [self.job.result_shapes[place] for place in self.results]

    def on_scan(self, *operands: jax.Array) -> list[jax.Array]:
        axes = tuple(-1 if has else None for has in self.has_lanes)
        return jax.vmap(self._one_lane, axes, out_axes=-1, axis_size=self.lanes)(*operands)

    def kernel_call(self, toolchain: Toolchain) -> Callable[..., Sequence[jax.Array]]:
        """It takes operands that all have a last axis, of 1 where they are shared."""
        job, step = self.job, self.job.step
        if self.kind == "forward":
            kernel = forward_kernel(step, self.results, toolchain.target.style)
        else:
            kernel = backward_kernel(step, self.results, self.moving, toolchain.target.style)
        name = register(toolchain, kernel)
        slots = kernel.slots * kernel.is_in_pieces + job.block * kernel.tape_width
        sizes = np.array([job.loop.steps, job.loop.every, job.block], np.int64)

        def call(lanes: int, *operands: jax.Array) -> Sequence[jax.Array]:
            shapes = [(*shape, lanes) for shape in self.shapes]
            shapes += [(-(-lanes // _WARP), slots, _WARP)] * toolchain.target.has_scratch_buffer
            types = [jax.ShapeDtypeStruct(shape, step.real) for shape in shapes]
            return jax.ffi.ffi_call(name, types)(*operands, sizes=sizes)[: len(self.shapes)]

        return call

    def _one_lane(self, *operands: jax.Array) -> list[jax.Array]:
        job, count = self.job, len(self.job.step.types)

        def fly(*values: jax.Array) -> list[jax.Array]:
            held, carry, rows = job.step.structure.unflatten(values)
            final, samples = scan.run(job.loop, held, carry, rows)
            results = [*jax.tree.leaves(final), *(samples[n] for n in job.loop.watched)]
            if len(results) in self.results:
                results.append(_checkpoints(job, held, carry, rows))
            return [results[place] for place in self.results]

        if self.kind == "forward":
            return fly(*operands)
        of_moving = with_some(fly, operands[:count], self.moving)
        at: Any = [operands[place] for place in self.moving]
        if self.kind == "tangent":
            return jax.jvp(of_moving, at, list(operands[count + 1 :]))[1]
        return list(jax.vjp(of_moving, *at)[1](list(operands[count + 1 :])))


def _checkpoints(job: KernelJob, held: Values, carry: Values, rows: Values) -> jax.Array:
    """The carry at the start of each block: a backward kernel may follow a flight on ``scan``."""
    by_blocks = replace(job.loop, every=job.block, watched=tuple(carry))
    _, ends = scan.run(by_blocks, held, carry, rows)
    count, _ = job.result_shapes[-1]
    starts = (jnp.concatenate([carry[name][None], ends[name]])[:count] for name in sorted(carry))
    return jnp.concatenate([x.reshape(count, -1) for x in starts], axis=1)
