"""Compiles kernels into shared libraries, and hands them to XLA."""

import ctypes
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import jax

from jaxsim.backends.fused.cache import cached
from jaxsim.backends.fused.kernels import Kernel
from jaxsim.backends.fused.routines import Style
from jaxsim.compiler.code import UnsupportedError

RUNTIME = Path(__file__).parent / "runtime"


@dataclass(frozen=True)
class Target:
    """A kind of processor that kernels are written for."""

    headers: tuple[str, ...]  # they define the words that a kernel is written in
    style: Style
    has_scratch_buffer: bool = False  # XLA provides the scratch; else each thread allocates its own


_CPU = Style(is_scheduled=True, cuts_lone_calls=True, tapes_everything=True)
TARGETS = {
    # NEON and SSE2 have no gather, so remembering a look-up saves more there.
    "128-bit vectors": Target(("cpu.h", "maths.h"), replace(_CPU, remembers_intervals=True)),
    "wide vectors": Target(("cpu.h", "maths.h"), _CPU),
    # A GPU has arithmetic to spare, and bandwidth to save.
    "cuda": Target(("cuda.h",), Style(interleaves_tables=True), has_scratch_buffer=True),
}


@dataclass(frozen=True)
class Toolchain:
    platform: str  # XLA's name for where the kernels run
    target: Target
    command: tuple[str, ...]
    identity: str  # of the compiler, and whatever else changes what it builds

    def source(self, kernel: Kernel) -> str:
        sizes = {
            "IS_DOUBLE": int(kernel.is_double),
            "IN_PIECES": int(kernel.is_in_pieces),
            "BUFFERS": kernel.buffers + self.target.has_scratch_buffer,
            "SLOTS": kernel.slots,
            "TAPE_WIDTH": kernel.tape_width,
        }
        parts = [f"#define {name} {size}" for name, size in sizes.items()]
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
    """Returns the name under which XLA calls the kernel, or raises ``UnsupportedError``."""
    try:
        library = toolchain.build(toolchain.source(kernel))
        handler = jax.ffi.pycapsule(ctypes.CDLL(str(library)).handler)
    except (OSError, AttributeError) as error:
        raise UnsupportedError(f"a kernel could not be built and loaded: {error}") from None
    name = f"jaxsim_{library.stem}"
    jax.ffi.register_ffi_target(name, handler, platform=toolchain.platform)
    return name


def run_compiler(command: list[str]) -> str:
    """Returns what it printed, or raises ``UnsupportedError``."""
    name = Path(command[0]).name
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise UnsupportedError(f"{name} failed: {error}") from None
    if result.returncode:
        cause = result.stderr.strip()[:2000] or f"its exit status was {result.returncode}"
        raise UnsupportedError(f"{name} failed: {cause}")
    return result.stdout
