"""The keys of ``[[cost]]``, ``[[goal]]`` and ``[tune]``."""

from dataclasses import MISSING, fields
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from jaxsim import optimize
from jaxsim.optimize import Bounds, Goal
from jaxsim.optimize.goals.goal import Over
from jaxsim.optimize.parameter_space import Sign
from jaxsim.optimize.tuning.robustness import LONGEST_DELAY
from jaxsim.optimize.tuning.tune import DEFAULT_BATCH
from jaxsim.scenario.schema.common import (
    ABSENT,
    BadKeyError,
    Names,
    Positive,
    Span,
    TomlTable,
    as_word,
)

GOALS: dict[str, type[Goal]] = {
    "tracking": optimize.Tracking,
    "overshoot": optimize.Overshoot,
    "settling": optimize.Settling,
    "effort": optimize.Effort,
    "rate": optimize.Rate,
    "limit": optimize.Limit,
    "rejection": optimize.Rejection,
    "gain-margin": optimize.GainMargin,
    "phase-margin": optimize.PhaseMargin,
    "delay-margin": optimize.DelayMargin,
    "disk-margin": optimize.DiskMargin,
    "oscillation": optimize.Oscillation,
    "event": optimize.AtEvent,
}


class CostTerm(TomlTable):
    """One ``[[cost]]`` table."""

    signal: str
    target: float | str = 0.0
    scale: Positive = 1.0
    weight: Annotated[float, Field(ge=0)] = 1.0
    rate: bool = False
    wrap: Positive | None = None
    late: bool = False


class GoalTable(TomlTable):
    """One ``[[goal]]`` table. Its ``kind`` determines which other keys it needs."""

    kind: str
    signal: str | None = None
    target: float | str | None = None
    event: str | None = None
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
    over: Annotated[Over | None, BeforeValidator(as_word)] = None
    tail: float | None = None
    weight: float | None = None
    risk: float | None = None
    name: str | None = None

    @model_validator(mode="after")
    def _is_a_goal(self) -> Self:
        self.goal()
        return self

    def goal(self) -> Goal:
        if not (kind := GOALS.get(as_word(self.kind))):
            raise BadKeyError("kind", f"expected one of {', '.join(GOALS)}, found {self.kind!r}")
        given = self.model_dump(exclude_unset=True, exclude={"kind"})
        known = {field.name: field.default for field in fields(kind)}
        for key in given.keys() - known.keys():
            raise BadKeyError(key, f"a goal of this kind takes only {', '.join(sorted(known))}")
        for key in known.keys() - given.keys():
            if known[key] is MISSING:
                raise BadKeyError(key, ABSENT)
        return kind(**given)


class BoundsTable(Span):
    """The bounds of the parameters that one pattern in ``[tune.bounds]`` matches."""

    sign: Annotated[Sign | None, BeforeValidator(as_word)] = None
    scale: float | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        self.bounds()
        return self

    def bounds(self) -> Bounds:
        return Bounds(**self.model_dump(exclude_unset=True))


class Tune(TomlTable):
    """The ``[tune]`` table."""

    params: Annotated[Names, Field(min_length=1)]
    bounds: dict[str, BoundsTable] = {}
    smoothness: Annotated[float, Field(ge=0)] = 0.1
    steps: Annotated[int, Field(ge=1, le=100_000)] = 80
    batch: Annotated[int, Field(ge=1, le=1_000_000)] = DEFAULT_BATCH
    starts: Annotated[int, Field(ge=1, le=1024)] = 1
    gain_spread: Annotated[float, Field(ge=1)] | None = None
    delay: Annotated[float, Field(ge=0, le=LONGEST_DELAY)] | None = None
    stretch: Annotated[float, Field(ge=1, le=100)] = 3.0
    loops: Names | None = None
    optimizer: str | None = None
    learning_rate: Positive = 0.25
