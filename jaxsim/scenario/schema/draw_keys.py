"""The keys of a scenario's constant or drawn amounts, its correlations and its measures."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from jaxsim import montecarlo
from jaxsim.montecarlo import Distribution, Reducer
from jaxsim.scenario.schema.common import BadKeyError, FileName, Positive, TomlTable, as_word

_TRUNCATED: dict[str, Any] = {
    "normal": montecarlo.Normal,
    "lognormal": montecarlo.LogNormal,
    "weibull": montecarlo.Weibull,
}
# The keys that go with another, which is one of these kinds.
_OPTIONS = {
    "at_least": (*_TRUNCATED,),
    "at_most": (*_TRUNCATED,),
    "weights": ("choice",),
    "column": ("table",),
    "in_order": ("table",),
}
MEASURES: dict[str, type[Reducer]] = {
    "minimum": montecarlo.Minimum,
    "time-of-minimum": montecarlo.TimeOfMinimum,
    "maximum": montecarlo.Maximum,
    "time-of-maximum": montecarlo.TimeOfMaximum,
    "mean": montecarlo.Mean,
    "rms": montecarlo.Rms,
    "final": montecarlo.Final,
    "time-beyond": montecarlo.TimeBeyond,
}

Numbers = Annotated[list[float], Field(min_length=1)]


class Amount(TomlTable):
    """A constant or a random draw, added to the ``[start]`` value that ``from`` names, if any."""

    base: str | None = Field(None, alias="from")
    value: float | None = None
    uniform: tuple[float, float] | None = None
    normal: tuple[float, Annotated[float, Field(ge=0)]] | None = None
    lognormal: tuple[float, float] | None = None
    weibull: tuple[float, float] | None = None
    at_least: float | None = None
    at_most: float | None = None
    choice: Numbers | None = None
    weights: list[Positive] | None = None
    grid: Numbers | None = None
    table: FileName | None = None
    column: Annotated[str, Field(min_length=1)] | None = None
    in_order: bool = False

    @classmethod
    def expanded(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"value": data}

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = sorted(self.model_fields_set - {"base", "delay", *_OPTIONS})
        if len(kinds) > 1:
            raise ValueError(f"give only one of {' and '.join(kinds)}")
        if not self.model_fields_set:
            raise ValueError("the table is empty")
        for option in sorted(self.model_fields_set & _OPTIONS.keys()):
            if not set(kinds) & set(_OPTIONS[option]):
                raise BadKeyError(option, f"it goes only with {' or '.join(_OPTIONS[option])}")
        self.distribution()
        return self

    def distribution(self, stream: str | None = None) -> Distribution | None:
        """Return the distribution that the keys give, or None for a constant or a table."""
        bounds = self.model_dump(include={"at_least", "at_most"}, exclude_none=True)
        for name, kind in _TRUNCATED.items():
            if parameters := getattr(self, name):
                return kind(*parameters, stream=stream, **bounds)
        if self.uniform:
            return montecarlo.Uniform(*self.uniform, stream=stream)
        if self.choice:
            return montecarlo.Choice(self.choice, self.weights, stream=stream)
        return montecarlo.GridAxis(self.grid, stream=stream) if self.grid else None

    @property
    def is_constant(self) -> bool:
        return self.model_fields_set == {"value"}


ZERO = Amount.model_validate(0.0)
Points = Annotated[list[tuple[Amount, Amount]], Field(min_length=1)]


class Signal(Amount):
    """An input: one constant amount, or timed amounts joined by steps or by linear ramps."""

    steps: Points | None = None
    ramps: Points | None = None
    delay: Amount = ZERO

    @model_validator(mode="after")
    def _delays_points(self) -> Self:
        if "delay" in self.model_fields_set and not self.points:
            raise BadKeyError("delay", "it goes only with steps or ramps")
        return self

    @property
    def points(self) -> list[tuple[Amount, Amount]]:
        """Each point's time and value. A constant input has none."""
        return self.steps or self.ramps or []


class CorrelationTable(TomlTable):
    """One ``[[correlation]]`` table."""

    between: tuple[str, str]
    coefficient: Annotated[float, Field(gt=-1, lt=1)]


class MeasureTable(TomlTable):
    """One ``[[measure]]`` table: a statistic of each flight, which a study writes as a column."""

    kind: Annotated[str, BeforeValidator(as_word)]
    signal: str
    after: float = 0.0
    until: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    name: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _is_a_reducer(self) -> Self:
        if self.kind not in MEASURES:
            cause = f"expected one of {', '.join(MEASURES)}, found {self.kind!r}"
            raise BadKeyError("kind", cause)
        for key in sorted(self.model_fields_set & {"at_least", "at_most"}):
            if self.kind != "time-beyond":
                raise BadKeyError(key, 'it goes only with kind = "time-beyond"')
        self.reducer()
        return self

    def reducer(self) -> Reducer:
        return MEASURES[self.kind](**self.model_dump(exclude_unset=True, exclude={"kind", "name"}))

    @property
    def label(self) -> str:
        words = self.kind.replace("-", " ").replace("rms", "RMS").replace("beyond", "beyond limits")
        return self.name or f"{words.replace('final', 'final value')} of {self.signal}"
