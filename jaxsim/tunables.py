"""The numbers of a model that can be tuned, and where in its XML each one stands."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
from jax.typing import ArrayLike

from jaxsim.frame import number_name
from jaxsim.parsers.document import Number, Ref, Site
from jaxsim.parsers.edits import Edit, SetText, SetValueAttribute
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.model import Description
from jaxsim.parsers.sections import Declaration


@dataclass(frozen=True)
class Tunable:
    name: str  # under which a frame reads it
    stored: float  # as the XML has it
    sign: float  # −1 for a gain given as a negated property
    site: Site
    is_declared: bool

    @property
    def value(self) -> float:
        return self.sign * self.stored

    def edit(self, key: str, value: ArrayLike) -> Edit:
        """In the fewest digits that give the value back."""
        number = np.asarray(value)
        if number.shape or not math.isfinite(number):
            raise ModelError(f"{key} must be one finite number to be saved, found {number}")
        number = number if number.dtype == np.float32 else number.astype(float)
        is_as_written = bool(number == np.asarray(self.value, number.dtype))
        kind = SetValueAttribute if self.is_declared else SetText
        return kind(self.site, self.sign * float(str(number)), is_as_written)


def find_tunables(
    model: Description,
    declarations: Mapping[str, Declaration],
    written: Collection[str],
    is_property: Callable[[str], bool],
) -> dict[str, Tunable]:
    """Components' settings by their keys, and then declared properties by their own names."""

    def declared(name: str, sign: float) -> Tunable:
        return Tunable(name, declarations[name].value, sign, declarations[name].site, True)

    constant = dict.fromkeys(name for name in declarations if name not in written)
    found = {}
    for component in model.components:
        for key, param in component.tunable:
            is_own = isinstance(param, Ref) and param.name == key
            shown = f"{key}#setting" if is_property(key) and not is_own else key  # a property wins
            if isinstance(param, Number) and param.site:
                found[shown] = Tunable(number_name(key), param.value, 1.0, param.site, False)
            elif isinstance(param, Ref) and param.name in constant and not is_own:
                found[shown] = declared(param.name, -1.0 if param.negated else 1.0)
    return found | {name: declared(name, 1.0) for name in constant if name not in found}


def select(tunables: Mapping[str, Tunable], patterns: Collection[str]) -> dict[str, Tunable]:
    """One key for each number that matches. Only ``*`` and ``?`` are special."""
    matched: set[str] = set()
    for pattern in patterns:
        regex = re.escape(pattern.replace("[0]", "")).replace(r"\*", ".*").replace(r"\?", ".")
        keys = [key for key in tunables if re.fullmatch(regex, key)]
        if not keys:
            raise ModelError(f"no tunable number matches {pattern}{suggest(pattern, tunables)}")
        matched.update(keys)
    first: dict[str, str] = {}
    for key, tunable in tunables.items():
        if key in matched:
            first.setdefault(tunable.name, key)
    return {key: tunables[key] for key in first.values()}
