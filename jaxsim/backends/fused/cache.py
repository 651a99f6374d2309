"""The on-disk cache of compiled kernels and of the results of compiler checks."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from jaxsim.compiler.code import UnsupportedError


def cached(key: str, suffix: str, make: Callable[[Path], object]) -> Path:
    """Return the file for ``key``. If it is missing or damaged, call ``make(path)`` to write it.

    A damaged library can crash the process that loads it, so each file's name includes the digest
    of its contents.
    """
    folder, stem = cache_folder(), _digest(key.encode())
    for file in folder.glob(f"{stem}_*{suffix}"):
        if file.stem == f"{stem}_{_digest(file.read_bytes())}":
            return file
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        make(made := Path(scratch, f"new{suffix}"))
        # The rename is atomic, so no other process sees a partly written file.
        return made.replace(folder / f"{stem}_{_digest(made.read_bytes())}{suffix}")


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("JAXSIM_CACHE") or Path(home, "jaxsim")).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Whoever can write here can run code as this user.
    if (status := folder.stat()).st_uid != os.getuid() or status.st_mode & 0o002:
        raise UnsupportedError(
            f"others can write to the cache {folder}; set JAXSIM_CACHE to a private folder"
        )
    return folder


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
