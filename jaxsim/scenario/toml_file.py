"""Reads a scenario's TOML, and reports the key and the line of each mistake."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from jaxsim.parsers.errors import ModelError, Source
from jaxsim.scenario.schema.common import ABSENT, BadKeyError
from jaxsim.scenario.schema.top_level import ScenarioFile
from jaxsim.scenario.text import read_lines

MAX_BYTES = 1_000_000

Key = Sequence[str | int]


@dataclass(frozen=True)
class ScenarioText:
    """The path and text of a scenario file, which locate the line of any key."""

    path: Path
    text: str

    def parse(self) -> ScenarioFile:
        """Parse and validate the text. Raise ``ModelError`` for the first mistake."""
        try:
            return ScenarioFile.model_validate(tomllib.loads(self.text))
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(str(error)) from None
        except RecursionError:
            raise ModelError("not valid TOML: it is nested too deeply", Source(self.path)) from None
        except ValidationError as error:
            first = error.errors()[0]
            reason = first.get("ctx", {}).get("error")
            key = [*first["loc"], *([reason.key] if isinstance(reason, BadKeyError) else [])]
            key = key[:-1] if key[-1:] == ["value"] else key  # a bare number has no "value" key
            if first["type"] == "missing":
                raise self.error(key, ABSENT) from None
            cause = str(reason or f"{first['msg'].lower()}, found {first['input']!r}")
            raise self.error(key, cause.replace("input should be", "expected")) from None

    def error(self, key: Key, cause: str) -> ModelError:
        """Return an error whose message gives ``key`` and its line."""
        parts = [
            f"[{p + 1}]" if isinstance(p, int) else f'."{p}"' if "/" in p else f".{p}" for p in key
        ]
        line = self._line(key[:-1] if cause == ABSENT else key)  # a later table may have the key
        return ModelError(f"{''.join(parts)[1:]}: {cause}", Source(self.path, line))

    @contextmanager
    def at(self, *key: str | int, only: type[ModelError] = ModelError) -> Iterator[None]:
        """Attribute to ``key`` any error raised in the block that has no location of its own."""
        try:
            yield
        except only as error:
            raise error if error.source else self.error(key, error.cause) from None

    def _line(self, key: Key) -> int | None:
        """Search for the key's parts in order, and return the line of the last one found."""
        text, end, pattern = re.sub(r"#.*", "", self.text), 0, None
        for part in key:
            if isinstance(part, str):
                # A goal has a key named event, which mustn't be taken for an [[event]].
                pattern = re.compile(rf"\[\[\s*{re.escape(part)}\s*\]", re.IGNORECASE)
                if end or not pattern.search(text):
                    pattern = re.compile(
                        rf"""(?<![\w/-]){re.escape(part)}["']?\s*[=\].]""", re.IGNORECASE
                    )
            elif text[end - 1 : end + 1] != "]]":  # only tables of an array are counted
                continue
            for _ in range(1 if isinstance(part, str) else part):
                if pattern and (match := pattern.search(text, end)):
                    end = match.end()
        return text.count("\n", 0, end) + 1 if end else None

    def _syntax_error(self, message: str) -> ModelError:
        cause, _, position = message.partition(" (at ")
        line = int(found[1]) if (found := re.match(r"line (\d+)", position)) else None
        typed = self.text.split("\n")[line - 1] if line else ""
        if re.search("[“”‘’]", typed):
            cause += '; type plain quotes (")'
        elif re.match(r"""[^="'#]*/[^=]*=""", typed):
            cause += '; a key with "/" in it needs quotes'
        elif re.search(r"=\s*-?\d+,\d+\s*$", typed):
            cause += "; write decimals with a point"
        return ModelError(f"not valid TOML: {cause}", Source(self.path, line))


def read_scenario(path: Path) -> ScenarioText:
    return ScenarioText(path, "".join(read_lines(path, MAX_BYTES)))
