"""Compilation of an FMU's shared library for this platform."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from jaxsim.backends.fused.toolchain import run_compiler
from jaxsim.compiler.code import UnsupportedError
from jaxsim.parsers.errors import ModelError

_PLATFORMS = {"linux": ("linux", "so"), "darwin": ("darwin", "dylib"), "win32": ("win", "dll")}
# Unlike a kernel, the library must run on other processors. Its own names are hidden, so that two
# units of one aircraft don't share code when they are loaded together.
_FLAGS = ("-std=c99", "-O2", "-ffp-contract=off", "-fvisibility=hidden", "-shared", "-fPIC")


def build_binary(identifier: str, texts: Mapping[str, str]) -> tuple[str, bytes]:
    """Compile these files. Return the library's path within the FMU, and its contents."""
    if sys.platform not in _PLATFORMS:
        raise ModelError(f"FMI 2.0 has no binaries for {sys.platform}; export C instead")
    system, extension = _PLATFORMS[sys.platform]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        library = Path(folder, f"{identifier}.{extension}")
        files = [str(Path(folder, name)) for name in texts if name.endswith(".c")]
        try:
            run_compiler([*_compiler(), *_FLAGS, *files, "-lm", "-o", str(library)])
        except UnsupportedError as reason:
            cause = f"can't build the FMU's binary: {reason}; set CC to a working C compiler"
            raise ModelError(cause) from None
        bits = 64 if sys.maxsize > 2**32 else 32
        return f"binaries/{system}{bits}/{library.name}", library.read_bytes()


def _compiler() -> list[str]:
    installed = next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")
    return shlex.split(os.environ.get("CC", "")) or [installed]
