"""The keys of a scenario file."""

import re
from dataclasses import MISSING, fields
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jaxsim.aircraft import DynamicsName
from jaxsim.dynamics.attitude import Command
from jaxsim.loading import BUILTIN, DEFAULT_DT
from jaxsim.optimize import Bounds, Goal, goals
from jaxsim.optimize.gains import LONGEST_DELAY
from jaxsim.optimize.goals import Over
from jaxsim.optimize.space import Sign
from jaxsim.parsers.errors import suggest

ABSENT = "it is missing"
MAX_FRAMES = 10_000_000
MAX_CASES = 2**31 - 1
GOALS: dict[str, type[Goal]] = {
    "tracking": goals.Tracking,
    "overshoot": goals.Overshoot,
    "settling": goals.Settling,
    "effort": goals.Effort,
    "rate": goals.Rate,
    "limit": goals.Limit,
    "rejection": goals.Rejection,
    "gain-margin": goals.GainMargin,
    "phase-margin": goals.PhaseMargin,
    "delay-margin": goals.DelayMargin,
}


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


def _as_word(given: Any) -> Any:
    return re.sub("[ _]", "-", given.strip().lower()) if isinstance(given, str) else given


Positive = Annotated[float, Field(gt=0)]
FileName = Annotated[str, Field(pattern=r"^[^\x00]+$")]
Names = Annotated[list[str], BeforeValidator(_as_list)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Keys may be typed in any letter case."""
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
                raise BadKeyError(key, "it is given twice")
        return lowered

    @classmethod
    def expanded(cls, data: Any) -> Any:
        return data


class BadKeyError(ValueError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


class Amount(Table):
    """A number, or one drawn for each case; added to a value of ``[start]``, if it names one."""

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
    """An amount that is held; or amounts at times, held from each or joined by straight lines."""

    steps: Points | None = None
    ramps: Points | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for (before, _), (after, _) in pairwise(self.steps or self.ramps or []):
            if after <= before:
                raise ValueError(f"the times must ascend, but {after:g} follows {before:g}")
        return self


class CostTerm(Table):
    signal: str
    target: float | str = 0.0
    scale: Positive = 1.0
    weight: Annotated[float, Field(ge=0)] = 1.0
    rate: bool = False
    wrap: Positive | None = None
    late: bool = False


class GoalTable(Table):
    """Which keys it needs depends on its kind."""

    kind: str
    signal: str | None = None
    target: float | str | None = None
    loop: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    after: float | None = None
    until: float | None = None
    wrap: float | None = None
    peak: bool | None = None
    band: float | None = None
    smallest_step: float | None = None
    hard: bool | None = None
    over: Annotated[Over | None, BeforeValidator(_as_word)] = None
    tail: float | None = None
    weight: float | None = None
    name: str | None = None

    @model_validator(mode="after")
    def _is_a_goal(self) -> Self:
        self.goal()
        return self

    def goal(self) -> Goal:
        if not (kind := GOALS.get(_as_word(self.kind))):
            raise BadKeyError("kind", f"expected one of {', '.join(GOALS)}, found {self.kind!r}")
        given = self.model_dump(exclude_unset=True, exclude={"kind"})
        known = {field.name: field.default for field in fields(kind)}
        for key in given.keys() - known.keys():
            raise BadKeyError(key, f"a goal of this kind takes only {', '.join(sorted(known))}")
        for key in known.keys() - given.keys():
            if known[key] is MISSING:
                raise BadKeyError(key, ABSENT)
        return kind(**given)


class Span(Table):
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


class BoundsTable(Span):
    sign: Annotated[Sign | None, BeforeValidator(_as_word)] = None
    scale: float | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        self.bounds()
        return self

    def bounds(self) -> Bounds:
        return Bounds(**self.model_dump(exclude_unset=True))


class Tune(Table):
    params: Annotated[Names, Field(min_length=1)]
    bounds: dict[str, BoundsTable] = {}
    smoothness: Annotated[float, Field(ge=0)] = 0.1
    steps: Annotated[int, Field(ge=1, le=100_000)] = 80
    batch: Annotated[int, Field(ge=1, le=1_000_000)] = 64
    starts: Annotated[int, Field(ge=1, le=1024)] = 4
    gain_spread: Annotated[float, Field(ge=1)] = 2.0
    delay: Annotated[float, Field(ge=0, le=LONGEST_DELAY)] = 0.05
    stretch: Annotated[float, Field(ge=1, le=100)] = 3.0
    loops: Names | None = None
    optimizer: str | None = None
    learning_rate: Positive = 0.25


class Waypoint(Table):
    """In feet from the start."""

    north: float
    east: float
    altitude: float | None = None
    within: Annotated[float, Field(ge=0)] = 0.0


class Zone(Table):
    north: float
    east: float
    radius: Positive


class Control(Span):
    at_least: float
    at_most: float
    rate: Positive | None = None


class Plan(Table):
    waypoints: Annotated[
        list[Waypoint], BeforeValidator(_as_list), Field(min_length=1, max_length=12)
    ]
    avoid: Annotated[list[Zone], BeforeValidator(_as_list), Field(max_length=50)] = []
    minimize: Annotated[Literal["time", "fuel"], BeforeValidator(_as_word)] = "time"
    margin: Annotated[float, Field(ge=0)] = 100.0
    heading: str | None = None
    turn_rate: Positive | None = None
    controls: dict[str, Control] = {}
    limits: dict[str, Span] = {}
    params: Names = []
    cases: Annotated[int, Field(ge=1, le=64)] = 1
    intervals: Annotated[int, Field(ge=2, le=100)] | None = None


class ScenarioFile(Table):
    aircraft: FileName = BUILTIN
    airframe: FileName | None = None
    dynamics: DynamicsName = "point-mass"
    command: Command | None = None
    systems: Annotated[list[FileName], BeforeValidator(_as_list)] = []
    zero_missing: bool = False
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
    cost: Annotated[list[CostTerm], BeforeValidator(_as_list)] = []
    goal: Annotated[list[GoalTable], BeforeValidator(_as_list)] = []
    tune: Tune | None = None
    plan: Plan | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not self.start and not self.initialize:
            raise BadKeyError("start", ABSENT)
        if not 1 <= self.seconds / self.dt <= MAX_FRAMES:
            raise BadKeyError("seconds", f"a flight has 1 to {MAX_FRAMES:,} frames of dt")
        return self
