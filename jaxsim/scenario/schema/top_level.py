"""The keys of a scenario file."""

from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WrapValidator, model_validator

from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.loading import BUILTIN, DEFAULT_DT
from jaxsim.model.aircraft_model import DynamicsName
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.scenario.schema.common import (
    ABSENT,
    BadKeyError,
    FileName,
    Names,
    Positive,
    TomlTable,
    as_list,
)
from jaxsim.scenario.schema.plan_keys import PlanTable
from jaxsim.scenario.schema.tuning_keys import CostTerm, GoalTable, Tune

MAX_FRAMES = 10_000_000
MAX_CASES = 2**31 - 1


class Amount(TomlTable):
    """A constant or a random draw, added to the ``[start]`` value that ``from`` names, if any."""

    base: str | None = Field(None, alias="from")
    value: float | None = None
    uniform: tuple[float, float] | None = None
    normal: tuple[float, Annotated[float, Field(ge=0)]] | None = None
    choice: Annotated[list[float], Field(min_length=1)] | None = None

    @classmethod
    def expanded(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"value": data}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = sorted(self.model_fields_set - {"base"})
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        if not self.model_fields_set:
            raise ValueError("the table is empty")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise ValueError(f"uniform takes the lower end first, found {list(self.uniform)}")
        return self

    def typical(self, start: Mapping[str, "Amount"], seen: tuple[str, ...] = ()) -> float:
        """Return the mean. Raise ``ModelError`` if ``from`` leaves ``start``, or has a cycle."""
        mean = self.normal[0] if self.normal else fmean(self.uniform or self.choice or [0.0])
        if not self.base:
            return self.value or mean
        if self.base not in start:
            raise ModelError(f"[start] has no {self.base}{suggest(self.base, start)}")
        if self.base in seen:
            raise ModelError(f"{self.base} is defined in terms of itself; check its from key")
        return (self.value or mean) + start[self.base].typical(start, (*seen, self.base))


Points = Annotated[list[tuple[Annotated[float, Field(ge=0)], Amount]], Field(min_length=1)]


class Signal(Amount):
    """An input: one constant amount, or timed amounts joined by steps or by linear ramps."""

    steps: Points | None = None
    ramps: Points | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for (before, _), (after, _) in pairwise(self.steps or self.ramps or []):
            if after <= before:
                raise ValueError(f"the times must ascend, but {after:g} follows {before:g}")
        return self


def _property_or_amount(given: Any, _: Any) -> str | Amount:
    return given if isinstance(given, str) else Amount.model_validate(given)


class EventTable(TomlTable):
    """One ``[[event]]`` table, which has the keys of ``jaxsim.Event``."""

    name: Annotated[str, Field(min_length=1)]
    when: Annotated[Names, Field(min_length=1)]
    set: dict[str, Annotated[Amount | str, WrapValidator(_property_or_amount)]] = {}
    delay: Amount = Amount.model_validate(0.0)
    ramp: Amount = Amount.model_validate(0.0)
    record: Names = []
    ends: bool = False
    repeat: bool = False

    @model_validator(mode="after")
    def _has_no_negative_time(self) -> Self:
        for key, time in (("delay", self.delay), ("ramp", self.ramp)):
            given = time.uniform or time.choice or time.normal or [time.value or 0.0]
            if min(given) < 0 and not time.base:
                raise BadKeyError(key, f"expected 0 or more seconds, found {min(given):g}")
        return self

    @property
    def amounts(self) -> dict[tuple[str, ...], Amount]:
        """The event's numbers, by their keys within the table."""
        found: dict[tuple[str, ...], Amount] = {("delay",): self.delay, ("ramp",): self.ramp}
        found.update((("set", name), x) for name, x in self.set.items() if isinstance(x, Amount))
        return found


class ScenarioFile(TomlTable):
    """The top-level keys of a scenario file."""

    aircraft: FileName = BUILTIN
    airframe: FileName | None = None
    dynamics: DynamicsName | None = None
    command: Command | None = None
    systems: Annotated[list[FileName], BeforeValidator(as_list)] = []
    zero_missing: bool = False
    ground: bool = False
    levers: dict[str, str | list[str] | dict[str, float]] = {}
    dt: Positive = DEFAULT_DT
    seconds: Positive
    sample_seconds: Positive = 0.1
    cases: Annotated[int, Field(ge=1, le=MAX_CASES)] = 1024
    seed: Annotated[int, Field(ge=0, le=MAX_CASES)] = 0
    record: Names = []
    initialize: FileName | None = None
    trim: bool = True
    start: dict[str, Amount] = {}
    params: dict[str, Amount] = {}
    inputs: dict[str, Signal] = {}
    event: Annotated[list[EventTable], BeforeValidator(as_list)] = []
    cost: Annotated[list[CostTerm], BeforeValidator(as_list)] = []
    goal: Annotated[list[GoalTable], BeforeValidator(as_list)] = []
    tune: Tune | None = None
    plan: PlanTable | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.start or self.initialize or self.ground):
            raise BadKeyError("start", ABSENT)
        if self.ground and self.dynamics == "point-mass":
            raise BadKeyError("ground", 'it needs a rigid body; remove dynamics = "point-mass"')
        if not 1 <= self.seconds / self.dt <= MAX_FRAMES:
            raise BadKeyError("seconds", f"a flight has 1 to {MAX_FRAMES:,} frames of dt")
        return self
