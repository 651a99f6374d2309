"""Discovery of the C and CUDA compilers on this machine."""

import os
import platform
import shlex
import shutil
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import jax

from jaxsim.backends.fused.toolchain import TARGETS, Toolchain, run_compiler
from jaxsim.compiler.code import UnsupportedError

# The environment variables that affect the search for a compiler, or nvcc itself.
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
ENVIRONMENT_VARIABLES = ("CC", "PATH", "CUDA_HOME", *_NVCC_VARIABLES)

# -ffast-math is left out because it would remove compensated sums and the tests for NaN.
_C_FLAGS = (
    *("-std=gnu11", "-O2", "-ffp-contract=fast", "-fno-math-errno", "-fwrapv"),
    *("-fno-strict-aliasing", "-w", "-shared", "-fPIC", "-pthread"),
)
_CUDA_FLAGS = ("-x", "cu", "-O2", "-w", "-shared", "-Xcompiler", "-fPIC")


def candidates(jax_platform: str) -> list[Callable[[], Toolchain]]:
    """Return a function that makes each toolchain, in the order in which to try them.

    Both this function and those that it returns may raise ``UnsupportedError``.
    """
    if jax_platform not in ("cpu", "cuda"):
        raise UnsupportedError(f"there are no kernels for {jax_platform} devices")
    if os.name != "posix":
        raise UnsupportedError("kernels need a POSIX system with a C compiler")
    if jax_platform == "cpu":
        return [
            partial(_c_toolchain, command) for command in _installed("C compiler", "cc gcc clang")
        ]
    capability = jax.local_devices(backend="cuda")[0].compute_capability
    return cuda_candidates(capability.replace(".", ""))


def cuda_candidates(architecture: str) -> list[Callable[[], Toolchain]]:
    folders = [*map(Path, os.get_exec_path())]
    folders += [Path(root, "bin") for root in (os.getenv("CUDA_HOME"), "/usr/local/cuda") if root]
    wheels = find_spec("nvidia")
    for root in wheels.submodule_search_locations or () if wheels else ():
        folders += sorted(Path(root).glob("cu*/bin"))
    paths = (shutil.which("nvcc", path=folder) for folder in folders)
    if not (nvccs := dict.fromkeys(Path(nvcc).resolve() for nvcc in paths if nvcc)):
        raise UnsupportedError("there is no CUDA compiler (nvcc); the cuda extra brings one")
    host, *_ = _installed("host compiler for nvcc", "g++ clang++")
    return [partial(_cuda_toolchain, nvcc, host, architecture) for nvcc in nvccs]


def _installed(description: str, defaults: str) -> list[list[str]]:
    """Return the command in ``CC`` if it is set, or else each distinct one of the ``defaults``."""
    setting = os.environ.get("CC", "").strip()
    commands: dict[Path, list[str]] = {}
    for name, *flags in [shlex.split(setting)] if setting else map(str.split, defaults.split()):
        if path := shutil.which(name):
            commands.setdefault(Path(path).resolve(), [os.path.abspath(path), *flags])
    if not commands:
        raise UnsupportedError(
            f"there is no {description} ({setting or ', '.join(defaults.split())})"
        )
    return list(commands.values())


def _c_toolchain(compiler: list[str]) -> Toolchain:
    # Every 64-bit Arm processor has all the instructions that the kernels use.
    native = [] if platform.machine() in ("aarch64", "arm64") else ["-march=native"]
    # The predefined macros identify the compiler's version and the instruction sets it will use.
    macros = run_compiler([*compiler, *native, "-dM", "-E", "-x", "c", os.devnull])
    if "__aarch64__" in macros and "__clang__" not in macros:
        # These flags shorten the compilation, and the kernel runs no slower.
        native += ["-mtune=native", "--param=max-combine-insns=2"]
    target = TARGETS["wide vectors" if "__AVX2__" in macros else "128-bit vectors"]
    identity = "\n".join([*sorted(macros.splitlines()), _file_stamp(compiler[0])])
    return Toolchain("cpu", target, (*compiler, *_C_FLAGS, *native), identity)


def _cuda_toolchain(nvcc: Path, host: list[str], architecture: str) -> Toolchain:
    # The host command may start with a wrapper, as in `ccache gcc`.
    *_, program = programs = list(takewhile(lambda argument: argument[0] != "-", host))
    flags = [argument for flag in host[len(programs) :] for argument in ("-Xcompiler", flag)]
    libraries = nvcc.parent.parent / "lib"  # where pip's nvcc has its runtime
    command = (str(nvcc), *_CUDA_FLAGS, f"-arch=sm_{architecture}", f"-L{libraries}")
    identity = [run_compiler([name, "--version"]) for name in (str(nvcc), program)]
    identity += [_file_stamp(nvcc), *(os.environ.get(name, "") for name in _NVCC_VARIABLES)]
    host_options = ("-ccbin", program, *flags, "-lstdc++")
    return Toolchain("CUDA", TARGETS["cuda"], (*command, *host_options), "\n".join(identity))


def _file_stamp(program: str | Path) -> str:
    """Return a program's size and modification time.

    An edited wrapper script can change what is built without changing the reported version.
    """
    status = os.stat(program)
    return f"{status.st_size} {status.st_mtime_ns}"
