"""Reads a user's UTF-8 text file, and reports failures as ``ModelError``."""

from collections.abc import Iterator
from pathlib import Path

from jaxsim.parsers.errors import ModelError, Source


def read_lines(path: Path, max_bytes: int) -> Iterator[str]:
    """Yield the lines of a file of at most ``max_bytes``, without any byte order mark."""
    try:
        if path.stat().st_size > max_bytes:
            raise ModelError(
                f"the file is larger than the limit of {max_bytes:,} bytes", Source(path)
            )
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, start=1):  # noqa: B007
                line.encode()  # raises if the line had bytes that are not UTF-8
                yield line
    except OSError as error:
        raise ModelError(f"the file can't be read: {error.strerror}", Source(path)) from None
    except UnicodeEncodeError:
        raise ModelError(
            "the file is not UTF-8 text; save it as UTF-8", Source(path, number)
        ) from None
