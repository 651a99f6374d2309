"""The one rule for writing files: unasked, replace only what jaxsim wrote and nobody has changed.

For each file that it writes, jaxsim notes a digest in the user's state folder. If that note is
lost, the file counts as somebody else's, which is the safe mistake.
"""

import hashlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxsim.parsers.errors import ModelError, Source

FORCE = "overwrite it (--force, overwrite=True)"

unfinished: set[Path] = set()  # for whoever must end the process at once


def check_target(path: Path, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """Raises unless ``path`` may be written. Call it ahead of long work, too."""
    if os.path.isdir(path):
        raise ModelError("is a folder; give a file's name", Source(path))
    if os.path.isfile(path):
        if any(source.exists() and path.samefile(source) for source in sources):
            raise ModelError("is one of the files being read; choose another output", Source(path))
        if not os.access(path, os.W_OK):
            raise ModelError("can't be written: it is read-only", Source(path))
        if not overwrite and path.stat().st_size and not is_ours(path):
            cause = f"exists, and is not as jaxsim left it; choose another place, or {FORCE}"
            raise ModelError(cause, Source(path))
    if not _is_stream(path):
        folder = next(each for each in _real(path).parents if os.path.lexists(each))
        with _naming(path):
            tempfile.TemporaryFile(dir=folder).close()
            with suppress(FileNotFoundError):
                path.stat()  # it raises for a name that is too long


def is_ours(path: Path) -> bool:
    try:
        return _note_of(path).read_bytes() == _digest(path)
    except OSError:
        return False


@contextmanager
def writing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Gives a file to write, which takes the place of ``path`` only once it is whole."""
    with _naming(path), writing_all([path], overwrite) as (partial,):
        yield partial


@contextmanager
def writing_all(paths: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """Like ``writing``, for files that are replaced all together or not at all."""
    for path in paths:
        check_target(path, overwrite)
    partials = {}
    for number, path in enumerate(paths):
        if not _is_stream(path):
            name = f".partial-{os.getpid()}-{threading.get_ident():x}-{number}{path.suffix}"
            partials[path] = _real(path).with_name(name)
            partials[path].parent.mkdir(parents=True, exist_ok=True)
    unfinished.update(partials.values())
    try:
        yield [partials.get(path, path) for path in paths]
        with _uninterrupted():
            for path, partial in partials.items():
                _replace(_real(path), partial)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)
        unfinished.difference_update(partials.values())


def _replace(path: Path, partial: Path) -> None:
    """The file keeps its mode, its owner and its other names."""
    if path.exists() and path.stat().st_nlink > 1:
        shutil.copyfile(partial, path)
    else:
        if path.exists():
            with suppress(OSError, AttributeError):  # few users may give a file away
                os.chown(partial, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, partial)
        partial.replace(path)
    with suppress(OSError):
        (note := _note_of(path)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.write_bytes(_digest(path))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if caught:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's own message would name a temporary file, or none."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ModelError(f"can't be written: {error.strerror or error}", Source(path)) from None


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to, and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _note_of(path: Path) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home, "jaxsim", "written", hashlib.sha256(bytes(_real(path))).hexdigest()[:32])


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
