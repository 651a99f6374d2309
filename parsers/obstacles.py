"""Collection of the errors that stop a model from loading, so that one load reports them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from jaxsim.parsers.errors import ModelError

_MAX_OBSTACLES = 20

A = TypeVar("A")
B = TypeVar("B")


class LimitError(ModelError):
    """The model exceeds a size limit, so reading must stop at once."""


class Obstacles:
    """The errors in the independent parts of a model, such as its components and engines."""

    def __init__(self) -> None:
        self.errors: list[ModelError] = []

    def add(self, error: ModelError) -> None:
        if all(str(error) != str(other) for other in self.errors):
            self.errors.append(error)
        if len(self.errors) > _MAX_OBSTACLES:
            raise LimitError(combined(self.errors).cause, self.errors[0].source)

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Note an error in the block, and carry on after the block."""
        try:
            yield
        except LimitError:
            raise
        except ModelError as error:
            self.add(error)

    def each(self, read: Callable[[A], B], parts: Iterable[A]) -> tuple[B, ...]:
        """Read each part, and return the results of those that have no error."""
        results = []
        for part in parts:
            with self.noted():
                results.append(read(part))
        return tuple(results)

    def raise_any(self) -> None:
        if self.errors:
            raise combined(self.errors)


def combined(errors: Sequence[ModelError]) -> ModelError:
    """Return one error, at the location of the first, that lists the others after it."""
    first, *others = errors
    if not others:
        return first
    lines = [f"\n  {error}" for error in others[: _MAX_OBSTACLES - 1]]
    ending = "\n  and more" if len(errors) > _MAX_OBSTACLES else ""
    cause = f"{first.cause}\nThese also stop it from loading:{''.join(lines)}{ending}"
    return ModelError(cause, first.source)
