"""Finds the compilers on this machine."""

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

# What the search reads of the environment, and what nvcc does.
_NVCC_SETTINGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
SETTINGS = ("CC", "PATH", "CUDA_HOME", *_NVCC_SETTINGS)

# No -ffast-math: it would delete compensated sums, and the tests for NaN.
_C_FLAGS = (
    *("-std=gnu11", "-O2", "-ffp-contract=fast", "-fno-math-errno", "-fwrapv"),
    *("-fno-strict-aliasing", "-w", "-shared", "-fPIC", "-pthread"),
)
_CUDA_FLAGS = ("-x", "cu", "-O2", "-w", "-shared", "-Xcompiler", "-fPIC")


def candidates(backend: str) -> list[Callable[[], Toolchain]]:
    """The toolchains to try, in order. It raises ``UnsupportedError``, as each of them may."""
    if backend not in ("cpu", "cuda"):
        raise UnsupportedError(f"there are no kernels for {backend} devices")
    if os.name != "posix":
        raise UnsupportedError("there is no C compiler for a POSIX system")
    if backend == "cpu":
        return [partial(_c_toolchain, words) for words in _installed("C compiler", "cc gcc clang")]
    capability = jax.local_devices(backend="cuda")[0].compute_capability
    return cuda_candidates(capability.replace(".", ""))


def cuda_candidates(architecture: str) -> list[Callable[[], Toolchain]]:
    folders = [*map(Path, os.get_exec_path())]
    folders += [Path(root, "bin") for root in (os.getenv("CUDA_HOME"), "/usr/local/cuda") if root]
    wheels = find_spec("nvidia")
    for root in wheels.submodule_search_locations or () if wheels else ():
        folders += sorted(Path(root).glob("cu*/bin"))
    found = (shutil.which("nvcc", path=folder) for folder in folders)
    if not (nvccs := dict.fromkeys(Path(nvcc).resolve() for nvcc in found if nvcc)):
        raise UnsupportedError("there is no CUDA compiler (nvcc); the cuda extra brings one")
    host, *_ = _installed("host compiler for nvcc", "g++ clang++")
    return [partial(_cuda_toolchain, nvcc, host, architecture) for nvcc in nvccs]


def _installed(what: str, usual: str) -> list[list[str]]:
    """``CC`` alone if it is set; else each distinct one of the ``usual`` programs."""
    setting = os.environ.get("CC", "").strip()
    found: dict[Path, list[str]] = {}
    for name, *flags in [shlex.split(setting)] if setting else map(str.split, usual.split()):
        if path := shutil.which(name):
            found.setdefault(Path(path).resolve(), [os.path.abspath(path), *flags])
    if not found:
        raise UnsupportedError(f"there is no {what} ({setting or ', '.join(usual.split())})")
    return list(found.values())


def _c_toolchain(compiler: list[str]) -> Toolchain:
    # Every 64-bit Arm has all the instructions that we use.
    native = [] if platform.machine() in ("aarch64", "arm64") else ["-march=native"]
    # The compiler's own macros name its version, and each instruction set that it will use.
    macros = run_compiler([*compiler, *native, "-dM", "-E", "-x", "c", os.devnull])
    if "__aarch64__" in macros and "__clang__" not in macros:
        native += ["-mtune=native", "--param=max-combine-insns=2"]  # quicker to compile, no slower
    target = TARGETS["wide vectors" if "__AVX2__" in macros else "128-bit vectors"]
    identity = "\n".join([*sorted(macros.splitlines()), _stamp(compiler[0])])
    return Toolchain("cpu", target, (*compiler, *_C_FLAGS, *native), identity)


def _cuda_toolchain(nvcc: Path, host: list[str], architecture: str) -> Toolchain:
    *_, program = programs = list(takewhile(lambda word: word[0] != "-", host))  # as in ccache gcc
    flags = [word for flag in host[len(programs) :] for word in ("-Xcompiler", flag)]
    libraries = nvcc.parent.parent / "lib"  # where pip's nvcc has its runtime
    command = (str(nvcc), *_CUDA_FLAGS, f"-arch=sm_{architecture}", f"-L{libraries}")
    identity = [run_compiler([name, "--version"]) for name in (str(nvcc), program)]
    identity += [_stamp(nvcc), *(os.environ.get(name, "") for name in _NVCC_SETTINGS)]
    host_words = ("-ccbin", program, *flags, "-lstdc++")
    return Toolchain("CUDA", TARGETS["cuda"], (*command, *host_words), "\n".join(identity))


def _stamp(program: str | Path) -> str:
    """A wrapper script may change what is built, and leave the version as it was."""
    status = os.stat(program)
    return f"{status.st_size} {status.st_mtime_ns}"
