"""Checks that refuse work too large for memory, before the system kills the process for it."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax

from jaxsim.compiler.jax_internals import define_primitive
from jaxsim.parsers.errors import ModelError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_MIN_CHECKED_BYTES = 2**28  # smaller requests are not worth reading the limits for


class MemoryLimitError(ModelError, MemoryError):
    """The work would need more memory than this process may use."""


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Raise ``MemoryLimitError`` if ``needed`` bytes exceed what this process may use."""
    if needed > _MIN_CHECKED_BYTES and needed > (limit := _limit()):
        raise MemoryLimitError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, and this process may use "
            f"{limit / 1e9:,.1f} GB; {remedy}"
        )


def _limit() -> float:
    """Return the lowest of the machine's, the container's and the process's limits, in bytes."""
    if sys.platform == "win32":  # Windows does not overcommit memory
        return float("inf")
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    texts = (file.read_text().strip() for file in map(Path, _CONTAINER_LIMITS) if file.exists())
    limits += [int(text) for text in texts if text.isdigit()]
    return min(limit for limit in limits if limit > 0)


def with_memory_check(samples: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Return ``samples`` unchanged, and check at compile time that they fit in memory.

    Only at compile time is the size of any ``vmap`` batch known.
    """
    return {name: _check_memory_p.bind(x, count=len(samples)) for name, x in samples.items()}


def _lower(is_cpu: bool, context: Any, samples: Any, *, count: int) -> list[Any]:
    if is_cpu:  # on other devices, XLA itself reports a lack of memory at once
        (aval,) = context.avals_in
        needed = count * aval.size * aval.dtype.itemsize / jax.process_count()
        remedy = "record less, raise every=, or fly the batch in parts"
        require_memory(needed, f"{count} records of {aval.size:,} samples each", remedy)
    return [samples]


_check_memory_p: Any = define_primitive(
    "check_memory",
    evaluate=lambda samples, count: samples,
    result_types=lambda aval, count: aval,
    jvp=lambda primals, tangents, count: (_check_memory_p.bind(*primals, count=count), *tangents),
    batch=lambda operands, axes, count: (_check_memory_p.bind(*operands, count=count), *axes),
    lower=partial(_lower, False),
    lower_on={"cpu": partial(_lower, True)},
)
