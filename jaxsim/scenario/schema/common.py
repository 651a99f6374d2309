"""The base class and field types that the tables of a scenario file share."""

import re
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jaxsim.parsers.errors import suggest

ABSENT = "this key is missing"


def as_list(given: Any) -> Any:
    """Wrap a single string or table in a list."""
    return [given] if isinstance(given, str | dict) else given


def as_word(given: Any) -> Any:
    """Normalise a keyword to lower case, with hyphens for spaces and underscores."""
    return re.sub("[ _]", "-", given.strip().lower()) if isinstance(given, str) else given


Positive = Annotated[float, Field(gt=0)]
FileName = Annotated[str, Field(pattern=r"^[^\x00]+$")]
Names = Annotated[list[str], BeforeValidator(as_list)]


class TomlTable(BaseModel):
    """A frozen table that rejects unknown keys, infinities and NaN."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Convert the keys to lower case, and reject unknown or repeated ones."""
        data = cls.expanded(data)
        if not isinstance(data, dict):
            raise ValueError(f"expected a table, found {data!r}")
        known = [field.alias or name for name, field in cls.model_fields.items()]
        lowered: dict[str, Any] = {}
        for key, value in data.items():
            if key.lower() not in known:
                hint = suggest(key, known) or f"; the keys are {', '.join(known)}"
                raise BadKeyError(key, f"there is no such key{hint}")
            if lowered.setdefault(key.lower(), value) is not value:
                raise BadKeyError(key, "this key is given twice")
        return lowered

    @classmethod
    def expanded(cls, data: Any) -> Any:
        """Expand a shorthand, such as a bare number, to a table. Subclasses override this."""
        return data


class BadKeyError(ValueError):
    """A validation error that names the key at fault within its table."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class Span(TomlTable):
    """A lower and an upper limit. The shorthand is ``[at_least, at_most]``."""

    at_least: float | None = None
    at_most: float | None = None

    @classmethod
    def expanded(cls, data: Any) -> Any:
        is_pair = isinstance(data, list) and len(data) == 2
        return {"at_least": data[0], "at_most": data[1]} if is_pair else data

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if self.at_least is not None and self.at_most is not None and self.at_least >= self.at_most:
            raise ValueError("at_least must be below at_most")
        return self
