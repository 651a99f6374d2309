"""One call of the fused back end, which runs as a kernel or falls back to ``scan``."""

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
from jaxsim.backends.scan import time_loop
from jaxsim.backends.scan.region import partial_at

_WARP = 32  # threads whose scratch memory is interleaved, as in runtime/cuda.h


@dataclass(frozen=True)
class Launch:
    """The description of one forward, tangent or backward pass over a batch.

    The batch is the last axis of every result, and of each operand for which ``is_batched`` is
    true.

    ============  ================================================  =========================
    kind          operands                                          results
    ============  ================================================  =========================
    ``forward``   the job's                                         the job's, at ``results``
    ``tangent``   the job's, checkpoints, tangents of ``active``    tangents of ``results``
    ``backward``  the job's, checkpoints, cotangents of ``results`` cotangents of ``active``
    ============  ================================================  =========================
    """

    job: KernelJob
    kind: Literal["forward", "tangent", "backward"]
    batch_size: int
    is_batched: tuple[bool, ...]
    results: tuple[int, ...]  # indices into `job.result_shapes`
    active: tuple[int, ...] = ()  # the indices of the job's operands that are differentiated

    def __repr__(self) -> str:
        return f"{self.kind}(steps={self.job.loop.steps}, batch_size={self.batch_size})"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the results, without the batch axis."""
        if self.kind == "backward":
            return [self.job.shape_of(index) for index in self.active]
        return [self.job.result_shapes[index] for index in self.results]

    def on_scan(self, *operands: jax.Array) -> list[jax.Array]:
        """Compute the same results on the ``scan`` back end."""
        axes = tuple(-1 if batched else None for batched in self.is_batched)
        return jax.vmap(self._one_flight, axes, out_axes=-1, axis_size=self.batch_size)(*operands)

    def kernel_call(self, toolchain: Toolchain) -> Callable[..., Sequence[jax.Array]]:
        """Build the kernel, and return a function of the batch size and operands that calls it.

        Every operand must have a last axis for the batch, of length 1 if the operand is shared.
        """
        job, step = self.job, self.job.step
        if self.kind == "forward":
            kernel = forward_kernel(step, self.results, toolchain.target.options)
        else:
            kernel = backward_kernel(step, self.results, self.active, toolchain.target.options)
        name = register(toolchain, kernel)
        slots = kernel.slots * kernel.is_split + job.block_size * kernel.tape_width
        sizes = np.array([job.loop.steps, job.loop.every, job.block_size], np.int64)

        def call(batch_size: int, *operands: jax.Array) -> Sequence[jax.Array]:
            shapes = [(*shape, batch_size) for shape in self.shapes]
            if toolchain.target.has_scratch_buffer:
                shapes.append((-(-batch_size // _WARP), slots, _WARP))
            types = [jax.ShapeDtypeStruct(shape, step.real) for shape in shapes]
            return jax.ffi.ffi_call(name, types)(*operands, sizes=sizes)[: len(self.shapes)]

        return call

    def _one_flight(self, *operands: jax.Array) -> list[jax.Array]:
        job, count = self.job, len(self.job.step.types)

        def fly(*values: jax.Array) -> list[jax.Array]:
            constants, carry, rows = job.step.structure.unflatten(values)
            final, samples = time_loop.run(job.loop, constants, carry, rows)
            results = [*jax.tree.leaves(final), *(samples[n] for n in job.loop.recorded)]
            if len(results) in self.results:
                results.append(_checkpoints(job, constants, carry, rows))
            return [results[index] for index in self.results]

        if self.kind == "forward":
            return fly(*operands)
        of_active = partial_at(fly, operands[:count], self.active)
        primals: Any = [operands[index] for index in self.active]
        if self.kind == "tangent":
            return jax.jvp(of_active, primals, list(operands[count + 1 :]))[1]
        return list(jax.vjp(of_active, *primals)[1](list(operands[count + 1 :])))


def _checkpoints(job: KernelJob, constants: Values, carry: Values, rows: Values) -> jax.Array:
    """Return the carry at the start of each block, computed on ``scan``.

    A backward kernel needs these even when the forward pass fell back to ``scan``.
    """
    by_blocks = replace(job.loop, every=job.block_size, recorded=tuple(carry))
    _, ends = time_loop.run(by_blocks, constants, carry, rows)
    count, _ = job.result_shapes[-1]
    starts = (jnp.concatenate([carry[name][None], ends[name]])[:count] for name in sorted(carry))
    return jnp.concatenate([x.reshape(count, -1) for x in starts], axis=1)
