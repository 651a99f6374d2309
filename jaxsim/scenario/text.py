"""A user's text file."""

from collections.abc import Iterator
from pathlib import Path

from jaxsim.parsers.errors import ModelError, Source


def read_lines(path: Path, most_bytes: int) -> Iterator[str]:
    try:
        if path.stat().st_size > most_bytes:
            raise ModelError(f"is larger than the limit of {most_bytes:,} bytes", Source(path))
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, start=1):  # noqa: B007
                line.encode()  # it raises for what was not UTF-8
                yield line
    except OSError as error:
        raise ModelError(f"can't be read: {error.strerror}", Source(path)) from None
    except UnicodeEncodeError:
        raise ModelError("is not UTF-8 text; save it as UTF-8", Source(path, number)) from None
