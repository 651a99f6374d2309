"""Picks the engine for a loop, and runs it."""

import logging
from dataclasses import dataclass

import jax

from jaxsim.compiler.code import UnsupportedError
from jaxsim.engines import scan
from jaxsim.engines.fused import primitive
from jaxsim.engines.fused.job import Job, step_code
from jaxsim.engines.fused.toolchain import find_toolchain
from jaxsim.engines.loop import EngineError, Loop, Values
from jaxsim.engines.packing import pack_operands, packed_loop, unpack_results

ENGINES = ("auto", "fused", "scan")
_MOST_STATE = 10_000  # long delays bring it about

_log = logging.getLogger("jaxsim")


@dataclass(frozen=True)
class Choice:
    engine: str
    reason: str


def run(
    loop: Loop, held: Values, carry: Values, rows: Values, engine: str
) -> tuple[Values, Values, Choice]:
    if engine not in ENGINES:
        raise ValueError(f"engine is {engine!r}; expected one of {ENGINES}")
    if not loop.is_large:
        return _run(loop, held, carry, rows, engine)
    loop, step = packed_loop(loop, held, carry, rows)
    held, carry, rows = pack_operands(step, held, carry, rows)
    carry, samples, choice = _run(loop, held, carry, rows, engine)
    return (*unpack_results(step, carry, samples), choice)


def _run(
    loop: Loop, held: Values, carry: Values, rows: Values, engine: str
) -> tuple[Values, Values, Choice]:
    choice = Choice(str(engine), "it was asked for")
    if engine != "scan":
        job = Job.of(loop, held, carry, rows, is_required=engine == "fused")
        if obstacle := _obstacle(job):
            if job.is_required:
                raise EngineError(f"the fused engine can't run this: {obstacle}")
            choice = Choice("scan", obstacle)
        elif engine == "auto":
            choice = Choice("fused", "it can run this step on this device")
    _log.info("the engine is %s, as %s", choice.engine, choice.reason)
    if choice.engine == "fused":
        carry, samples = primitive.run(job, held, carry, rows)
    else:
        carry, samples = scan.run(loop, held, carry, rows)
    return carry, samples, choice


def _obstacle(job: Job) -> str | None:
    device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
    device = jax.local_devices(backend=device)[0] if isinstance(device, str) else device
    is_cuda = "cuda" in device.client.platform_version.lower()
    if is_cuda and not job.is_required:
        return 'the CUDA kernel has yet to pass its tests on a real GPU; engine="fused" runs it'
    if job.step.carry_size > _MOST_STATE and not job.is_required:
        return f"a state of more than {_MOST_STATE:,} numbers would take minutes to compile"
    try:
        find_toolchain("cuda" if is_cuda else device.platform)
    except UnsupportedError as reason:
        return str(reason)
    try:
        step_code(job.step)
    except UnsupportedError as reason:
        return f"the step has {reason}"
    return None
