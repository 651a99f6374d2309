"""Picks the engine for a loop, and runs it."""

import logging
from dataclasses import dataclass, field

from jaxsim.backends.devices import backend_of, device_of
from jaxsim.backends.fused import primitive
from jaxsim.backends.fused.check import working_toolchain
from jaxsim.backends.fused.job import KernelJob, step_code
from jaxsim.backends.loop import EngineError, Loop, Values
from jaxsim.backends.packing import pack_operands, packed_loop, unpack_results
from jaxsim.backends.scan import time_loop as scan
from jaxsim.compiler.code import UnsupportedError

ENGINES = ("auto", "fused", "scan")
_MOST_STATE = 10_000  # long delays bring it about

_log = logging.getLogger("jaxsim")


@dataclass(frozen=True)
class Choice:
    """Which engine runs a loop, and why. Under ``jit`` it is final once the loop is compiled."""

    planned: str
    planned_reason: str
    failures: list[str] = field(default_factory=list, compare=False)  # in building its kernel

    @property
    def engine(self) -> str:
        return "scan" if self.failures else self.planned

    @property
    def reason(self) -> str:
        return self.failures[0] if self.failures else self.planned_reason


def run(
    loop: Loop, held: Values, carry: Values, rows: Values, engine: str
) -> tuple[Values, Values, Choice]:
    if engine not in ENGINES:
        raise ValueError(f"engine is {engine!r}; expected one of {ENGINES}")
    backend, step = backend_of(device_of(held, carry, rows)), None
    if loop.is_large:
        loop, step = packed_loop(loop, held, carry, rows)
        held, carry, rows = pack_operands(step, held, carry, rows)
    job = KernelJob.of(loop, held, carry, rows, is_required=engine == "fused")
    choice = Choice("scan", "it was asked for") if engine == "scan" else choose(job, backend)
    _log.info("the engine is %s, as %s", choice.engine, choice.reason)
    if choice.engine == "fused":
        carry, samples = primitive.run(job, held, carry, rows)
    else:
        carry, samples = scan.run(loop, held, carry, rows)
    if step:
        carry, samples = unpack_results(step, carry, samples)
    return carry, samples, choice


def choose(job: KernelJob, backend: str) -> Choice:
    """``fused`` where it can run the job. Else ``scan``, unless the job requires ``fused``."""
    try:
        if job.step.carry_size > _MOST_STATE and not job.is_required:
            cause = f"a state of more than {_MOST_STATE:,} numbers would take minutes to compile"
            raise UnsupportedError(cause)
        toolchain = working_toolchain(backend, job.step.real)
        try:
            step_code(job.step)
        except UnsupportedError as reason:
            raise UnsupportedError(f"the step has {reason}") from None
    except UnsupportedError as obstacle:
        if job.is_required:
            raise EngineError(f"the fused engine can't run this: {obstacle}") from None
        return Choice("scan", str(obstacle))
    if job.is_required:
        return Choice("fused", "it was asked for")
    failures = primitive.build_failures(job.step, toolchain)
    return Choice("fused", "its kernels passed their check on this device", failures)
