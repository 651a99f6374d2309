"""Places in a user's files, and the problems found there."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path


@dataclass(frozen=True)
class Source:
    path: Path
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else str(self.path)


class ModelError(ValueError):
    """A problem in a user's files, or a name that they don't have. Says where, and why."""

    def __init__(self, cause: str, source: Source | None = None) -> None:
        super().__init__(f"{source}: {cause}" if source else cause)
        self.cause = cause
        self.source = source


@dataclass(frozen=True)
class Diagnostic:
    """Something that JSBSim passes over. Loading warns of it, unless it ``is_harmless``."""

    source: Source
    cause: str
    is_harmless: bool = False

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class ModelWarning(UserWarning):
    """Something that is ignored, or that JSBSim would treat differently."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that matches nothing."""
    nearest = _nearest(name, known, 3, cutoff=0.5)
    return f"; the nearest are {', '.join(nearest)}" if nearest else ""


def closest(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """What ``name`` is likely to be a misspelling of."""
    return next(iter(_nearest(name, known, 1, cutoff)), None)


def _nearest(name: str, known: Iterable[str], count: int, cutoff: float) -> list[str]:
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(known)}
    return [by_lower_case[n] for n in get_close_matches(name.lower(), by_lower_case, count, cutoff)]
