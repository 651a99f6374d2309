"""Compilation of kernels into shared libraries, and their registration with XLA."""

import ctypes
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import jax

from jaxsim.backends.fused.cache import cached
from jaxsim.backends.fused.kernels import Kernel
from jaxsim.backends.fused.routines import CodegenOptions
from jaxsim.compiler.code import UnsupportedError

RUNTIME = Path(__file__).parent / "runtime"


@dataclass(frozen=True)
class Target:
    """A kind of processor that kernels are written for."""

    headers: tuple[str, ...]  # the files that define the types and functions a kernel uses
    options: CodegenOptions
    has_scratch_buffer: bool = False  # whether XLA, not each thread, allocates scratch memory


_CPU = CodegenOptions(schedules_operations=True, splits_single_calls=True, tapes_intermediates=True)
TARGETS = {
    # NEON and SSE2 have no gather, so caching a look-up's interval saves more there.
    "128-bit vectors": Target(("cpu.h", "maths.h"), replace(_CPU, caches_intervals=True)),
    "wide vectors": Target(("cpu.h", "maths.h"), _CPU),
    # A GPU is limited by memory bandwidth, so it recomputes values instead of taping them.
    "cuda": Target(("cuda.h",), CodegenOptions(interleaves_tables=True), has_scratch_buffer=True),
}


@dataclass(frozen=True)
class Toolchain:
    """A compiler command and the target that it builds kernels for."""

    platform: str  # XLA's name for where the kernels run
    target: Target
    command: tuple[str, ...]
    identity: str  # the compiler's version, and anything else that changes its output

    def source(self, kernel: Kernel) -> str:
        macros = {
            "IS_DOUBLE": int(kernel.is_double),
            "IS_SPLIT": int(kernel.is_split),
            "BUFFERS": kernel.buffers + self.target.has_scratch_buffer,
            "SLOTS": kernel.slots,
            "TAPE_WIDTH": kernel.tape_width,
        }
        parts = [f"#define {name} {value}" for name, value in macros.items()]
        parts += [(RUNTIME / header).read_text() for header in ("job.h", *self.target.headers)]
        return "\n".join([*parts, kernel.text, (RUNTIME / "handler.h").read_text()])

    def build(self, source: str) -> Path:
        def compile(library: Path) -> None:
            (file := library.with_name("kernel.c")).write_text(source)
            include = f"-I{jax.ffi.include_dir()}"
            run_compiler([*self.command, include, str(file), "-o", str(library), "-lm"])

        key = "\0".join([source, *self.command, self.identity, jax.__version__])
        return cached(key, ".so", compile)


@cache
def register(toolchain: Toolchain, kernel: Kernel) -> str:
    """Build and load a kernel, and return its FFI target name, or raise ``UnsupportedError``."""
    try:
        library = toolchain.build(toolchain.source(kernel))
        handler = jax.ffi.pycapsule(ctypes.CDLL(str(library)).handler)
    except (OSError, AttributeError) as error:
        raise UnsupportedError(f"a kernel could not be built and loaded: {error}") from None
    name = f"jaxsim_{library.stem}"
    jax.ffi.register_ffi_target(name, handler, platform=toolchain.platform)
    return name


def run_compiler(command: list[str]) -> str:
    """Run a compiler and return its standard output, or raise ``UnsupportedError``."""
    name = Path(command[0]).name
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise UnsupportedError(f"{name} failed: {error}") from None
    if result.returncode:
        cause = result.stderr.strip()[:2000] or f"its exit status was {result.returncode}"
        raise UnsupportedError(f"{name} failed: {cause}")
    return result.stdout
