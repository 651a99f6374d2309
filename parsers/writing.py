"""Safe file writing. By default, only unchanged files that jaxsim itself wrote are replaced.

For each file that it writes, jaxsim stores a digest in the user's state folder. If the digest is
lost, the file is treated as somebody else's and is not replaced, which errs on the safe side.
"""

import hashlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from jaxsim.parsers.errors import ModelError, Source

OVERWRITE_ADVICE = "overwrite it (--force, overwrite=True)"

_serial = count()
unfinished: set[Path] = set()  # temporary files to delete if the process must exit at once


def check_target(path: Path, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """Raise ``ModelError`` unless ``path`` may be written.

    Call this before long work too, so that a bad output path fails early.
    """
    if os.path.isdir(path):
        raise ModelError("this path is a folder; give a file's name", Source(path))
    if os.path.isfile(path):
        if any(source.exists() and path.samefile(source) for source in sources):
            raise ModelError(
                "this is one of the files being read; choose another output path", Source(path)
            )
        if not os.access(path, os.W_OK):
            raise ModelError("the file can't be written: it is read-only", Source(path))
        if not overwrite and path.stat().st_size and not is_unchanged_output(path):
            cause = (
                "this file exists and is not as jaxsim left it (something else wrote or changed "
                f"it); choose another path, or {OVERWRITE_ADVICE}"
            )
            raise ModelError(cause, Source(path))
    if not _is_stream(path):
        folder = next(each for each in _real_path(path).parents if os.path.lexists(each))
        with _reporting_errors_for(path):
            tempfile.TemporaryFile(dir=folder).close()
            with suppress(FileNotFoundError):
                path.stat()  # raises if the name is too long


def is_unchanged_output(path: Path) -> bool:
    """Return whether jaxsim wrote this file and nobody has changed it since."""
    try:
        return _digest_path(path).read_bytes() == _digest(path)
    except OSError:
        return False


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary file to write, which replaces ``path`` only once it is complete."""
    with _reporting_errors_for(path), writing_all([path], overwrite) as (partial,):
        yield partial


@contextmanager
def writing_all(paths: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """Yield a temporary file for each path, and replace either all of the paths or none."""
    for path in paths:
        check_target(path, overwrite)
    partials = {}
    for path in paths:
        if not _is_stream(path):
            name = f".partial-{os.getpid()}-{next(_serial)}{path.suffix}"
            partials[path] = _real_path(path).with_name(name)
            partials[path].parent.mkdir(parents=True, exist_ok=True)
    unfinished.update(partials.values())
    try:
        yield [partials.get(path, path) for path in paths]
        with _deferring_interrupts():
            for path, partial in partials.items():
                _replace(_real_path(path), partial)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
        unfinished.difference_update(partials.values())


def _replace(path: Path, partial: Path) -> None:
    """Replace ``path`` with ``partial``, keeping its mode, its owner and its hard links."""
    if path.exists() and path.stat().st_nlink > 1:
        shutil.copyfile(partial, path)
    else:
        if path.exists():
            with suppress(OSError, AttributeError):  # changing the owner needs privileges
                os.chown(partial, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, partial)
        partial.replace(path)
    with suppress(OSError):
        (digest_path := _digest_path(path)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        digest_path.write_bytes(_digest(path))


@contextmanager
def _deferring_interrupts() -> Iterator[None]:
    """Defer Ctrl-C until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    previous_handler = signal.signal(
        signal.SIGINT, lambda signal_number, _: caught.append(signal_number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if caught:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _reporting_errors_for(path: Path) -> Iterator[None]:
    """Re-raise an ``OSError`` as a ``ModelError`` that names ``path``.

    The operating system's message would name a temporary file, or no file at all.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ModelError(
            f"the file can't be written: {error.strerror or error}", Source(path)
        ) from None


def _is_stream(path: Path) -> bool:
    """Return whether ``path`` is a pipe or a device, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _digest_path(path: Path) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home, "jaxsim", "written", hashlib.sha256(bytes(_real_path(path))).hexdigest()[:32])


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
