"""The tunable parameters of a model, and the location of each in its XML."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from jax.typing import ArrayLike

from jaxsim.airframe.aerodynamics import scaled_functions
from jaxsim.core.parameter_keys import matching
from jaxsim.core.slots import cell_slot, parameter_slot
from jaxsim.parsers.description import Description
from jaxsim.parsers.document import Number, Ref, Site
from jaxsim.parsers.edits import Edit, Multiply, SetNumber
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.events import EventRule
from jaxsim.parsers.sections import Declaration


@dataclass(frozen=True)
class Tunable:
    """One tunable parameter."""

    name: str  # the name under which a frame reads it
    stored: float  # the value in the XML
    sign: float  # −1 for a gain given as a negated property
    site: Site | None  # an event's parameter has none
    is_declared: bool
    edit_type: type[Edit] = SetNumber

    @property
    def value(self) -> float:
        return self.sign * self.stored

    def edit(self, key: str, value: ArrayLike) -> Edit:
        """Return the edit that writes ``value``, in the fewest digits that round-trip."""
        assert self.site
        number = np.asarray(value)
        if number.shape or not math.isfinite(number):
            raise ModelError(f"{key} must be one finite number to be saved, found {number}")
        number = number if number.dtype == np.float32 else number.astype(float)
        is_as_written = bool(number == np.asarray(self.value, number.dtype))
        return self.edit_type(self.site, self.sign * float(str(number)), is_as_written)


def find_tunables(
    model: Description,
    declarations: Mapping[str, Declaration],
    written: Collection[str],
    is_property: Callable[[str], bool],
) -> dict[str, Tunable]:
    """Return the components' parameters by key, and then the declared properties by name."""

    def declared(name: str, sign: float) -> Tunable:
        site = replace(declarations[name].site, in_attribute=True)
        return Tunable(name, declarations[name].value, sign, site, True)

    constant = dict.fromkeys(name for name in declarations if name not in written)
    found = {}
    for component in model.components:
        for key, param in component.tunable:
            is_own = isinstance(param, Ref) and param.name == key
            # A property of the same name keeps the plain key.
            shown = f"{key}#setting" if is_property(key) and not is_own else key
            if isinstance(param, Number) and param.site:
                found[shown] = Tunable(parameter_slot(key), param.value, 1.0, param.site, False)
            elif isinstance(param, Ref) and param.name in constant and not is_own:
                found[shown] = declared(param.name, -1.0 if param.negated else 1.0)
    return found | {name: declared(name, 1.0) for name in constant if name not in found}


def find_inner_parameters(model: Description, events: Collection[EventRule]) -> dict[str, Tunable]:
    """Return the parameters whose keys have a colon.

    They are limits, thresholds, literal values, table cells, aerodynamic scale factors, and the
    numbers of events.
    """
    found = {
        number.key: Tunable(parameter_slot(number.key), number.value, 1.0, number.site, False)
        for number in model.numbers
        if number.key and number.site
    }
    for number in (each for rule in events for each in rule.numbers):
        key = str(number.key)
        if key in found:
            raise ModelError(f"{key} is also a parameter of the XML; rename the event")
        found[key] = Tunable(parameter_slot(key), number.value, 1.0, None, False)
    for table in model.tables:
        for key, index in table.cells.items():
            value = table.grid.values[index].item()
            found[key] = Tunable(cell_slot(key), value, 1.0, table.site_of(index), False)
    if model.airframe:
        for name, function in scaled_functions(model.airframe.aerodynamics).items():
            found[f"{function.name}:scale"] = Tunable(
                name, 1.0, 1.0, function.site, False, Multiply
            )
    return found


def select(tunables: Mapping[str, Tunable], patterns: Collection[str]) -> dict[str, Tunable]:
    """Return the parameters that match any pattern. One with several keys keeps its first."""
    matched = {key for pattern in patterns for key in matching(pattern, tunables)}
    first: dict[str, str] = {}
    for key, tunable in tunables.items():
        if key in matched:
            first.setdefault(tunable.name, key)
    return {key: tunables[key] for key in first.values()}
