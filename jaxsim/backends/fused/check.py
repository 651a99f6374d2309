"""A toolchain is used only once its kernels have flown correctly on this machine's own device.

The flight runs in another process, so a kernel that crashes or hangs harms nothing. Its verdict is
cached, by the device, the driver, the compiler, the flags, the precision and our own compiler.
"""

import logging
import os
import pickle
import platform
import signal
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np

from jaxsim.backends.fused.cache import cached
from jaxsim.backends.fused.compilers import SETTINGS, candidates
from jaxsim.backends.fused.toolchain import Toolchain
from jaxsim.compiler.code import UnsupportedError

AGREES = "agrees"

_PATIENCE = 120  # seconds
# A kernel's own faults. Any other end, such as a lack of memory, may not happen again.
_CRASHES = (signal.SIGSEGV, signal.SIGILL, signal.SIGFPE, getattr(signal, "SIGBUS", None))
_PROCESSOR_FACTS = ("model name", "flags", "CPU part", "Features")

_log = logging.getLogger("jaxsim")
on_trial: Toolchain | None = None  # set in the process that does the check


def working_toolchain(backend: str, real: np.dtype) -> Toolchain:
    """The first that passes the check. If none does, ``UnsupportedError`` says why."""
    found = on_trial or _search(backend, real, *map(os.environ.get, (*SETTINGS, "JAXSIM_CACHE")))
    if isinstance(found, str):
        raise UnsupportedError(found)
    return found


@cache
def _search(backend: str, real: np.dtype, *_environment: str | None) -> Toolchain | str:
    try:
        options = candidates(backend)
    except UnsupportedError as reason:
        return str(reason)
    reasons = []
    for find in options:
        try:
            toolchain = find()
            key = [*toolchain.command, toolchain.identity, real.name, _describe(backend), _ours()]
            record = cached("\0".join(key), ".check", partial(_check, toolchain, backend, real))
            if (verdict := record.read_text(encoding="utf-8")) == AGREES:
                return toolchain
            reasons.append(f"a test flight that {Path(toolchain.command[0]).name} built {verdict}")
        except (UnsupportedError, OSError) as reason:
            reasons.append(str(reason))
    _log.warning("the fused engine is not used, as %s", why := "; ".join(dict.fromkeys(reasons)))
    return why


def _check(toolchain: Toolchain, backend: str, real: np.dtype, record: Path) -> None:
    """Writes the verdict. If it can't reach one, it raises, and the next process tries again."""
    _log.info("checking the kernels of %s, once for this machine", toolchain.command[0])
    # JAX's own settings could change the flight, or keep it from the kernel.
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")} | {
        "JAX_PLATFORMS": backend,
        "JAX_ENABLE_X64": str(real.itemsize == 8),
        "JAX_CUDA_VISIBLE_DEVICES": str(jax.local_devices(backend=backend)[0].local_hardware_id),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # this process may hold most of the GPU already
        "JAXSIM_CACHE": str(record.parent),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    if getattr(sys, "frozen", False) or not sys.executable:
        raise UnsupportedError("there is no Python program to check the kernels with")
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.check_flight", str(record)],
            input=pickle.dumps(toolchain),
            capture_output=True,
            env=environment,
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise UnsupportedError(f"a test flight did not end within {_PATIENCE} s") from None
    if -result.returncode in _CRASHES:
        record.write_text(f"crashed with {signal.Signals(-result.returncode).name}")
    elif result.returncode or not record.exists():
        said = result.stderr.decode(errors="replace").strip()[-2000:]
        raise UnsupportedError(
            f"a test flight failed: {said or f'its exit status was {result.returncode}'}"
        )


def _describe(backend: str) -> str:
    """The device and its driver."""
    device = jax.local_devices(backend=backend)[0]
    file = Path("/proc/cpuinfo" if backend == "cpu" else "/proc/driver/nvidia/version")
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    facts = {line for line in lines if backend != "cpu" or line.startswith(_PROCESSOR_FACTS)}
    versions = [device.client.platform_version, jax.__version__, *platform.libc_ver()]
    return "\n".join([device.device_kind, *versions, *sorted(facts)])


@cache
def _ours() -> str:
    """The code that writes kernels, so that each change to it is checked afresh."""
    here = Path(__file__).parent
    files = [*here.glob("*.py"), *here.glob("runtime/*.h"), *here.parents[1].glob("compiler/*.py")]
    return "".join(file.read_text(encoding="utf-8") for file in sorted(files))
