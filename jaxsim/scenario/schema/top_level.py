"""The keys of a scenario file."""

from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.loading import BUILTIN, DEFAULT_DT
from jaxsim.model.aircraft_model import DynamicsName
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


class ScenarioFile(TomlTable):
    """The top-level keys of a scenario file."""

    aircraft: FileName = BUILTIN
    airframe: FileName | None = None
    dynamics: DynamicsName | None = None
    command: Command | None = None
    systems: Annotated[list[FileName], BeforeValidator(as_list)] = []
    zero_missing: bool = False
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
    cost: Annotated[list[CostTerm], BeforeValidator(as_list)] = []
    goal: Annotated[list[GoalTable], BeforeValidator(as_list)] = []
    tune: Tune | None = None
    plan: PlanTable | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not self.start and not self.initialize:
            raise BadKeyError("start", ABSENT)
        if not 1 <= self.seconds / self.dt <= MAX_FRAMES:
            raise BadKeyError("seconds", f"a flight has 1 to {MAX_FRAMES:,} frames of dt")
        return self
