"""A user's text file."""

from pathlib import Path

from jaxsim.parsers.errors import ModelError, Source


def read_text(path: Path, most_bytes: int) -> str:
    try:
        if path.stat().st_size > most_bytes:
            raise ModelError(f"is larger than the limit of {most_bytes:,} bytes", Source(path))
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ModelError(f"can't be read: {error.strerror}", Source(path)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ModelError("is not UTF-8 text; save it as UTF-8", Source(path, line)) from None
