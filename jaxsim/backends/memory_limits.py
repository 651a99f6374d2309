"""Refuses work that is too large for memory, before the system would end the process for it."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax

from jaxsim.compiler.jax_internals import define_primitive
from jaxsim.parsers.errors import ModelError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SMALL = 2**28  # bytes, which are not worth a look


class MemoryLimitError(ModelError, MemoryError):
    pass


def require_memory(needed: float, what: str, remedy: str) -> None:
    if needed > _SMALL and needed > (limit := _limit()):
        raise MemoryLimitError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and this process may use "
            f"{limit / 1e9:,.1f} GB; {remedy}"
        )


def _limit() -> float:
    """The least of the machine's memory, its container's, and this process's own limits."""
    if sys.platform == "win32":  # it never promises more memory than it has
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    texts = (file.read_text().strip() for file in map(Path, _CONTAINER_LIMITS) if file.exists())
    limits += [int(text) for text in texts if text.isdigit()]
    return min(limit for limit in limits if limit > 0)


def within_memory(samples: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """The same samples. They are weighed as they are compiled, when the batch's size is known."""
    return {name: _weigh_p.bind(x, count=len(samples)) for name, x in samples.items()}


def _lower(is_cpu: bool, context: Any, samples: Any, *, count: int) -> list[Any]:
    if is_cpu:  # on another device, XLA's own refusal comes at once
        (kind,) = context.avals_in
        needed = count * kind.size * kind.dtype.itemsize / jax.process_count()
        remedy = "record less, raise every=, or fly the batch in parts"
        require_memory(needed, f"{count} records of {kind.size:,} samples each", remedy)
    return [samples]


_weigh_p: Any = define_primitive(
    "weigh",
    evaluate=lambda samples, count: samples,
    result_types=lambda kind, count: kind,
    jvp=lambda primals, tangents, count: (_weigh_p.bind(*primals, count=count), *tangents),
    batch=lambda operands, axes, count: (_weigh_p.bind(*operands, count=count), *axes),
    lower=partial(_lower, False),
    lower_on={"cpu": partial(_lower, True)},
)
