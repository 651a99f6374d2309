"""The checkpoint from which an interrupted study resumes.

A study always flies the same cases in the same order. So its checkpoint is just the rows that it
has flown, as consecutive NumPy arrays, and a resumed study reads them in place of flying them.
"""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

from jaxsim.compiler.jax_internals import from_every_process
from jaxsim.parsers.errors import ModelError, Source

_LENGTH_BYTES = 8


class Journal:
    """A checkpoint file, or none. Under ``jax.distributed``, only the first process touches it."""

    def __init__(self, path: Path | None, digest: str) -> None:
        self._path = path if jax.process_index() == 0 else None
        self._title = f"jaxsim study {digest}\n".encode()
        self._end, self._is_replaying = len(self._title), True
        if self._path and self._path.exists():
            with self._path.open("rb") as file:
                if not self._title.startswith(file.read(self._end)):
                    cause = "this is not this study's checkpoint; delete it, or choose another path"
                    raise ModelError(cause, Source(self._path))

    def rows(
        self, count: int, fly_from: Callable[[int], Iterator[np.ndarray]]
    ) -> Iterator[np.ndarray]:
        """Yield the next ``count`` rows in parts. ``fly_from(n)`` flies all but the first n."""
        done = 0
        while done < count and self._is_replaying:
            if stored := _from_first_process(self._read()):
                yield (part := np.load(io.BytesIO(stored), max_header_size=len(stored)))
                done += len(part)
            self._is_replaying = bool(stored)
        for part in fly_from(done) if done < count else ():
            self._append(part)
            yield part

    def _read(self) -> bytes:
        """Return the next part, or nothing if the file ends before it does."""
        if not (self._path and self._path.exists()):
            return b""
        with self._path.open("rb") as file:
            file.seek(self._end)
            length = int.from_bytes(file.read(_LENGTH_BYTES))
            if not 0 < length <= self._path.stat().st_size - file.tell():
                return b""
            self._end += _LENGTH_BYTES + length
            return file.read(length)

    def _append(self, part: np.ndarray) -> None:
        if not self._path:
            return
        np.save(content := io.BytesIO(), part)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        with self._path.open("r+b") as file:
            file.write(self._title)
            file.seek(self._end)
            file.write(content.tell().to_bytes(_LENGTH_BYTES) + content.getvalue())
            self._end = file.truncate()


def _from_first_process(data: bytes) -> bytes:
    if jax.process_count() == 1:
        return data
    if not (length := int(from_every_process(np.array(len(data), np.int32))[0])):
        return b""
    return from_every_process(np.frombuffer(data.ljust(length), np.uint8))[0].tobytes()
