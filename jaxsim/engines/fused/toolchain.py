"""Compiles kernels into shared libraries, keeps them in the user's cache, and hands them to XLA."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jax

from jaxsim.compiler.code import UnsupportedError
from jaxsim.engines.fused.kernels import Kernel
from jaxsim.engines.fused.routines import Style

RUNTIME = Path(__file__).parent / "runtime"

# No -ffast-math: it would delete compensated sums, and the tests for NaN.
C_FLAGS = (
    "-std=gnu11",
    "-O2",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-w",
)


@dataclass(frozen=True)
class Toolchain:
    platform: str  # XLA's name for where the kernels run
    header: str  # defines the words that a kernel is written in
    command: tuple[str, ...]
    identity: str  # of the compiler and the processor

    @property
    def has_tape_buffer(self) -> bool:
        """Whether XLA provides the tape, for every aircraft at once; else each thread has one."""
        return self.header == "cuda.h"

    @property
    def style(self) -> Style:
        # A GPU has arithmetic to spare and bandwidth to save. x86 has fast look-ups of its own.
        return Style(
            interleaves_tables=self.has_tape_buffer,
            remembers_intervals=not self.has_tape_buffer and "__AVX2__" not in self.identity,
            is_scheduled=not self.has_tape_buffer,
            tapes_everything=not self.has_tape_buffer,
        )

    def source(self, kernel: Kernel) -> str:
        sizes = {
            "IS_DOUBLE": int(kernel.is_double),
            "IN_PIECES": int(kernel.is_in_pieces),
            "BUFFERS": kernel.buffers + self.has_tape_buffer,
            "SLOTS": kernel.slots,
            "TAPE_WIDTH": kernel.tape_width,
        }
        parts = [f"#define {name} {size}" for name, size in sizes.items()]
        headers = ["job.h", self.header, *([] if self.has_tape_buffer else ["maths.h"])]
        parts += [(RUNTIME / header).read_text() for header in headers]
        return "\n".join([*parts, kernel.text, (RUNTIME / "handler.h").read_text()])

    def build(self, source: str) -> Path:
        key = "\0".join([source, *self.command, self.identity, jax.__version__])
        folder, stem = cache_folder(), hashlib.sha256(key.encode()).hexdigest()[:32]
        # A library that is cut short can crash the loader, so its size is part of its name.
        for library in folder.glob(f"{stem}_*.so"):
            if library.stem == f"{stem}_{library.stat().st_size}":
                return library
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            file, built = Path(scratch, "kernel.c"), Path(scratch, "kernel.so")
            file.write_text(source)
            _run([*self.command, f"-I{jax.ffi.include_dir()}", str(file), "-o", str(built), "-lm"])
            # Atomic, so no other process sees half a library.
            return built.replace(folder / f"{stem}_{built.stat().st_size}.so")


@cache
def register(toolchain: Toolchain, kernel: Kernel) -> str:
    """The name under which XLA calls the kernel."""
    library = toolchain.build(toolchain.source(kernel))
    name = f"jaxsim_{library.stem}"
    handler = jax.ffi.pycapsule(ctypes.CDLL(str(library)).handler)
    jax.ffi.register_ffi_target(name, handler, platform=toolchain.platform)
    return name


def find_toolchain(backend: str) -> Toolchain:
    """Raises ``UnsupportedError`` if kernels can't be built for the back end."""
    if backend == "cpu":
        found = _c_toolchain(os.environ.get("CC", ""), os.environ.get("PATH"))
    elif backend == "cuda":
        capability = jax.local_devices(backend="cuda")[0].compute_capability
        found = cuda_toolchain(capability.replace(".", ""), os.environ.get("PATH"))
    else:
        found = f"there are no kernels for {backend} devices"
    if isinstance(found, str):
        raise UnsupportedError(found)
    return found


@cache
def _c_toolchain(setting: str, path: str | None) -> Toolchain | str:
    choices = [shlex.split(setting)] if setting.strip() else [["cc"], ["gcc"], ["clang"]]
    compiler = next((words for words in choices if shutil.which(words[0], path=path)), None)
    if not compiler or os.name != "posix":
        return f"there is no C compiler ({setting or 'cc, gcc or clang'}) for a POSIX system"
    # Every 64-bit Arm has all the instructions that we use.
    native = [] if platform.machine() in ("aarch64", "arm64") else ["-march=native"]
    try:  # The compiler's own macros name its version, and each instruction set that it will use.
        macros = _run([*compiler, *native, "-dM", "-E", "-x", "c", os.devnull])
    except (OSError, UnsupportedError) as error:
        return str(error)
    if "__aarch64__" in macros and "__clang__" not in macros:
        native += ["-mtune=native", "--param=max-combine-insns=2"]  # quicker to compile, no slower
    command = (*compiler, *C_FLAGS, *native, "-shared", "-fPIC", "-pthread")
    return _tried(Toolchain("cpu", "cpu.h", command, macros))


@cache
def cuda_toolchain(architecture: str, path: str | None) -> Toolchain | str:
    wheels = find_spec("nvidia")
    folders = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")]
    for root in wheels.submodule_search_locations or () if wheels else ():
        folders += Path(root).glob("cu*/bin")
    nvcc = shutil.which("nvcc", path=os.pathsep.join([path or "", *map(str, folders)]))
    if not nvcc:
        return "there is no CUDA compiler (nvcc)"
    libraries = Path(nvcc).parent.parent / "lib"  # where pip's nvcc has its runtime
    flags = ("-x", "cu", f"-arch=sm_{architecture}", "-O2", "-w", "-shared", "-Xcompiler", "-fPIC")
    try:
        version = _run([nvcc, "--version"])
    except (OSError, UnsupportedError) as error:
        return str(error)
    return _tried(Toolchain("CUDA", "cuda.h", (nvcc, *flags, f"-L{libraries}"), version))


def _tried(toolchain: Toolchain) -> Toolchain | str:
    """A compiler that is there but can't build a kernel counts as none."""
    empty = "KERNEL void fly(const job_t *job, const int64_t lane, slot *const scratch) {}"
    try:
        ctypes.CDLL(str(toolchain.build(toolchain.source(Kernel(empty, 1, 1, 0, False, False)))))
    except (OSError, UnsupportedError) as error:
        return str(error)
    return toolchain


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("JAXSIM_CACHE") or Path(home, "jaxsim"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Whoever can write here can run code as this user.
    if (status := folder.stat()).st_uid != os.getuid() or status.st_mode & 0o002:
        raise UnsupportedError(f"others can write to the cache {folder}; set JAXSIM_CACHE")
    return folder


def _run(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise UnsupportedError(f"{command[0]} failed: {result.stderr.strip()[:2000]}")
    return result.stdout
