"""The check that a toolchain's kernels give correct results on this machine's device.

A test flight runs in a subprocess, so a kernel that crashes or hangs does no harm. The verdict is
cached. Its key covers the device, the driver, the compiler, the flags, the precision and the source
of jaxsim's own code generator.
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
from jaxsim.backends.fused.compilers import ENVIRONMENT_VARIABLES, candidates
from jaxsim.backends.fused.toolchain import Toolchain
from jaxsim.compiler.code import UnsupportedError

AGREES = "agrees"

_TIMEOUT = 120  # seconds
# These signals show a faulty kernel, so the verdict is cached. Any other failure, such as a lack of
# memory, may be temporary.
_CRASHES = (signal.SIGSEGV, signal.SIGILL, signal.SIGFPE, getattr(signal, "SIGBUS", None))
_CPUINFO_FIELDS = ("model name", "flags", "CPU part", "Features")

_log = logging.getLogger("jaxsim")
under_test: Toolchain | None = None  # set only in the subprocess that runs the check


def working_toolchain(jax_platform: str, real: np.dtype) -> Toolchain:
    """Return the first toolchain that passes the check, or raise ``UnsupportedError``."""
    outcome = under_test or _search(
        jax_platform, real, *map(os.environ.get, (*ENVIRONMENT_VARIABLES, "JAXSIM_CACHE"))
    )
    if isinstance(outcome, str):
        raise UnsupportedError(outcome)
    return outcome


@cache
def _search(jax_platform: str, real: np.dtype, *_environment: str | None) -> Toolchain | str:
    """Return a working toolchain, or the reasons that none works.

    ``_environment`` serves only as part of the cache key.
    """
    try:
        options = candidates(jax_platform)
    except UnsupportedError as reason:
        return str(reason)
    reasons = []
    for make_toolchain in options:
        try:
            toolchain = make_toolchain()
            key = [
                *toolchain.command,
                toolchain.identity,
                real.name,
                _describe_device(jax_platform),
                _generator_source(),
            ]
            verdict_file = cached(
                "\0".join(key), ".check", partial(_check, toolchain, jax_platform, real)
            )
            if (verdict := verdict_file.read_text(encoding="utf-8")) == AGREES:
                return toolchain
            reasons.append(f"a test flight built by {Path(toolchain.command[0]).name} {verdict}")
        except (UnsupportedError, OSError) as reason:
            reasons.append(str(reason))
    message = "; ".join(dict.fromkeys(reasons))
    _log.warning("the fused engine is not used, as %s", message)
    return message


def _check(toolchain: Toolchain, jax_platform: str, real: np.dtype, verdict_file: Path) -> None:
    """Run the test flight and write its verdict to ``verdict_file``.

    If there is no verdict, raise ``UnsupportedError``. Nothing is cached then, so the next process
    tries again.
    """
    _log.info("checking the kernels of %s, once for this machine", toolchain.command[0])
    device = jax.local_devices(backend=jax_platform)[0]
    # The user's JAX settings could change the flight's results, or bypass the kernel.
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")} | {
        "JAX_PLATFORMS": jax_platform,
        "JAX_ENABLE_X64": str(real.itemsize == 8),
        "JAX_CUDA_VISIBLE_DEVICES": str(device.local_hardware_id),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # this process may hold most of the GPU already
        "JAXSIM_CACHE": str(verdict_file.parent),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    if getattr(sys, "frozen", False) or not sys.executable:
        raise UnsupportedError("there is no Python executable to check the kernels with")
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.check_flight", str(verdict_file)],
            input=pickle.dumps(toolchain),
            capture_output=True,
            env=environment,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise UnsupportedError(f"a test flight did not end within {_TIMEOUT} s") from None
    if -result.returncode in _CRASHES:
        verdict_file.write_text(f"crashed with {signal.Signals(-result.returncode).name}")
    elif result.returncode or not verdict_file.exists():
        stderr = result.stderr.decode(errors="replace").strip()[-2000:]
        raise UnsupportedError(
            f"a test flight failed: {stderr or f'its exit status was {result.returncode}'}"
        )


def _describe_device(jax_platform: str) -> str:
    """Return a text that identifies the device and its driver."""
    device = jax.local_devices(backend=jax_platform)[0]
    file = Path("/proc/cpuinfo" if jax_platform == "cpu" else "/proc/driver/nvidia/version")
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    details = {line for line in lines if jax_platform != "cpu" or line.startswith(_CPUINFO_FIELDS)}
    versions = [device.client.platform_version, jax.__version__, *platform.libc_ver()]
    return "\n".join([device.device_kind, *versions, *sorted(details)])


@cache
def _generator_source() -> str:
    """Return the code generator's source, so that any change to it triggers a new check."""
    here = Path(__file__).parent
    files = [*here.glob("*.py"), *here.glob("runtime/*.h"), *here.parents[1].glob("compiler/*.py")]
    return "".join(file.read_text(encoding="utf-8") for file in sorted(files))
