"""Selection of the back end that runs a loop."""

import logging
from dataclasses import dataclass, field

import jax

from jaxsim.backends.devices import device_of, platform_of
from jaxsim.backends.fused import primitive
from jaxsim.backends.fused.check import working_toolchain
from jaxsim.backends.fused.job import KernelJob, step_code
from jaxsim.backends.loop import EngineError, Loop, Values
from jaxsim.backends.packing import pack_operands, packed_loop, unpack_results
from jaxsim.backends.scan import time_loop
from jaxsim.compiler.code import UnsupportedError

ENGINES = ("auto", "fused", "scan")
_MAX_STATE_SIZE = 10_000  # values; very long delay lines can exceed it

_log = logging.getLogger("jaxsim")


@jax.tree_util.register_static
@dataclass(frozen=True)
class BackendChoice:
    """The back end that runs a loop, and the reason for it.

    Under ``jit``, the choice is final only once the loop is compiled, because a kernel may still
    fail to build.
    """

    planned: str
    planned_reason: str
    failures: list[str] = field(default_factory=list, compare=False)  # kernel build errors

    @property
    def engine(self) -> str:
        return "scan" if self.failures else self.planned

    @property
    def reason(self) -> str:
        return self.failures[0] if self.failures else self.planned_reason


def run(
    loop: Loop, constants: Values, carry: Values, rows: Values, engine: str
) -> tuple[Values, Values, BackendChoice]:
    """Run ``loop`` on ``engine``. Return the final carry, the samples and the choice made."""
    if engine not in ENGINES:
        raise ValueError(f"engine is {engine!r}; expected one of {ENGINES}")
    platform, packed_step = platform_of(device_of(constants, carry, rows)), None
    if loop.is_large:
        loop, packed_step = packed_loop(loop, constants, carry, rows)
        constants, carry, rows = pack_operands(packed_step, constants, carry, rows)
    job = KernelJob.of(loop, constants, carry, rows, is_required=engine == "fused")
    choice = (
        BackendChoice("scan", "it was asked for") if engine == "scan" else choose(job, platform)
    )
    _log.info("the engine is %s, as %s", choice.engine, choice.reason)
    if choice.engine == "fused":
        carry, samples = primitive.run(job, constants, carry, rows)
    else:
        carry, samples = time_loop.run(loop, constants, carry, rows)
    if packed_step:
        carry, samples = unpack_results(packed_step, carry, samples)
    return carry, samples, choice


def choose(job: KernelJob, platform: str) -> BackendChoice:
    """Choose ``fused`` if it can run the job, and ``scan`` otherwise.

    Raise ``EngineError`` instead of choosing ``scan`` if the job requires ``fused``.
    """
    try:
        if job.step.carry_size > _MAX_STATE_SIZE and not job.is_required:
            cause = f"a state of more than {_MAX_STATE_SIZE:,} values would take minutes to compile"
            raise UnsupportedError(cause)
        toolchain = working_toolchain(platform, job.step.real)
        try:
            step_code(job.step)
        except UnsupportedError as reason:
            raise UnsupportedError(f"the step has {reason}") from None
    except UnsupportedError as error:
        if job.is_required:
            raise EngineError(f"the fused engine can't run this: {error}") from None
        return BackendChoice("scan", str(error))
    if job.is_required:
        return BackendChoice("fused", "it was asked for")
    failures = primitive.build_failures(job.step, toolchain)
    return BackendChoice("fused", "its kernels passed their check on this device", failures)
