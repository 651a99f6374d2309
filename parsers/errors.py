"""Errors and warnings about a user's files, and the source locations that they report."""

import inspect
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A file, and a line in it if the line is known."""

    path: Path
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else str(self.path)


class ModelError(ValueError):
    """An error in a user's files, or a name that the model doesn't define.

    The message has the form ``file:line: cause``. It omits the line, or the whole location, if
    that is unknown.

    Args:
        cause: What is wrong and, where possible, how to correct it.
        source: The file and line of the error, or None if it has no location.

    Attributes:
        cause: The message without its location.
        source: The location, which has a ``path`` and a ``line``, or None. ``line`` counts
            from 1, and is None if the error concerns the whole file.

    Example:
        >>> import jaxsim
        >>> try:
        ...     jaxsim.load("trainer").params("ap/climb-pid/kq")
        ... except jaxsim.ModelError as error:
        ...     print("ap/climb-pid/kp" in error.cause)  # the message suggests similar names
        True
    """

    def __init__(self, cause: str, source: Source | None = None) -> None:
        super().__init__(f"{source}: {cause}" if source else cause)
        self.cause = cause
        self.source = source


@dataclass(frozen=True)
class Diagnostic:
    """A problem in a file that doesn't stop it from loading, such as content that JSBSim ignores.

    Loading issues a ``ModelWarning`` for it, unless ``is_harmless`` is true.
    """

    source: Source
    cause: str
    is_harmless: bool = False

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class ModelWarning(UserWarning):
    """A warning that part of a model or an input is ignored, or that JSBSim treats it differently.

    For example, JSBSim silently skips a misspelt element. jaxsim skips it too, but warns with the
    file, the line and the likely correction. To make these warnings errors, call
    ``warnings.simplefilter("error", jaxsim.ModelWarning)``.
    """


def warn(message: str) -> None:
    """Give a ``ModelWarning``, and attribute it to the nearest caller outside jaxsim."""
    level, caller = 1, inspect.currentframe()
    while caller and caller.f_globals.get("__name__", "").startswith("jaxsim."):
        level, caller = level + 1, caller.f_back
    warnings.warn(message, ModelWarning, stacklevel=level)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a message suffix that lists the known names most like ``name``, or "" if none is."""
    nearest = _nearest(name, known, 3, cutoff=0.5)
    return f"; the nearest are {', '.join(nearest)}" if nearest else ""


def closest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the known name that ``name`` most likely misspells, or None."""
    return next(iter(_nearest(name, known, 1, cutoff)), None)


def _nearest(name: str, known: Iterable[str], count: int, cutoff: float) -> list[str]:
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    return [by_lower_case[n] for n in get_close_matches(name.lower(), by_lower_case, count, cutoff)]
