"""What each kind of control component holds. Their update rules are in ``jaxsim.controls``."""

from dataclasses import dataclass, is_dataclass

from jaxsim.parsers.conditions import Condition
from jaxsim.parsers.document import Number, Param, Ref, Site
from jaxsim.parsers.errors import Source
from jaxsim.parsers.functions import Copied, Expression, Unsupported


@dataclass(frozen=True)
class Clip:
    low: Param | None
    high: Param | None
    cyclic: bool
    site: Site


@dataclass(frozen=True)
class Delay:
    amount: Param
    in_frames: bool
    source: Source


@dataclass(frozen=True)
class Summer:
    inputs: tuple[Ref, ...]
    bias: Param


@dataclass(frozen=True)
class Gain:
    """``pure_gain``, or with a schedule ``scheduled_gain``."""

    input: Ref
    gain: Param
    schedule: Expression | None


@dataclass(frozen=True)
class SurfaceScale:
    input: Ref
    gain: Param
    domain: tuple[float, float]
    range: tuple[Number, Number]
    zero_centered: bool


@dataclass(frozen=True)
class Deadband:
    input: Ref
    gain: Param
    width: Param


@dataclass(frozen=True)
class Filter:
    """A ratio of polynomials in s, of first or second order, highest power first."""

    input: Ref
    numerator: tuple[Param, ...]
    denominator: tuple[Param, ...]


@dataclass(frozen=True)
class Pid:
    """``pid`` or ``integrator``."""

    input: Ref
    kp: Param
    ki: Param
    kd: Param
    scheme: str | None  # rect, trap, ab2 or ab3; None with no integral term
    standard_form: bool
    trigger: Ref | None
    pvdot: Ref | None


@dataclass(frozen=True)
class Switch:
    cases: tuple[tuple[Condition, Param], ...]
    default: Param
    delay: Delay | None


@dataclass(frozen=True)
class Kinematic:
    input: Ref
    positions: tuple[float, ...]
    times: tuple[Number, ...]  # seconds from each position to the next
    scaled: bool


@dataclass(frozen=True)
class Actuator:
    input: Ref
    lag: Param | None
    rate_up: Param | None
    rate_down: Param | None
    deadband_width: Param
    hysteresis_width: Param | None
    bias: Param
    delay: Delay | None


@dataclass(frozen=True)
class Noise:
    size: Param
    relative: bool
    gaussian: bool


@dataclass(frozen=True)
class Quantization:
    bits: int
    low: float
    high: float
    level_name: str | None


@dataclass(frozen=True)
class Mounted:
    """What a ``gyro``, an ``accelerometer`` or a ``magnetometer`` measures."""

    kind: str
    axis: int
    orientation: tuple[float, float, float]  # roll, pitch and yaw, in radians
    location: tuple[float, float, float]  # in structural inches


@dataclass(frozen=True)
class Sensor:
    input: Ref | Mounted
    lag: Param | None
    noise: Noise | None
    drift_rate: Param
    gain: Param
    bias: Param
    delay: Delay | None
    quantization: Quantization | None


@dataclass(frozen=True)
class FcsFunction:
    expression: Expression
    input: Ref | None


@dataclass(frozen=True)
class DistributorCase:
    condition: Condition | None
    assignments: tuple[tuple[str, Param], ...]


@dataclass(frozen=True)
class Distributor:
    cases: tuple[DistributorCase, ...]
    exclusive: bool


@dataclass(frozen=True)
class Bearing:
    """A property that holds an angle."""

    ref: Ref
    in_degrees: bool


@dataclass(frozen=True)
class Angle:
    source: Bearing
    target: Bearing
    scale: float  # of the result


@dataclass(frozen=True)
class WaypointComponent:
    source: tuple[Bearing, Bearing]  # geodetic latitude, and longitude
    target: tuple[Bearing, Bearing]
    gives_heading: bool  # else distance
    scale: float


@dataclass(frozen=True)
class LinearActuator:
    input: Ref
    set: Param
    reset: Param
    versus: Param
    bias: Param
    gain: Param
    lag: Param | None
    module: float
    hysteresis: float
    rate: float


Rule = (
    Summer
    | Gain
    | SurfaceScale
    | Deadband
    | Filter
    | Pid
    | Switch
    | Kinematic
    | Actuator
    | Sensor
    | FcsFunction
    | Distributor
    | Angle
    | WaypointComponent
    | LinearActuator
    | Unsupported
)


@dataclass(frozen=True)
class Component:
    tag: str
    name: str  # the property that it writes
    label: str  # the name, made unique within the model
    source: Source
    rule: Rule
    clip: Clip | None
    targets: tuple[str, ...]  # each <output>, then the name
    tunable: tuple[tuple[str, Number | Ref], ...]  # key, and the number or property behind it

    @property
    def reads(self) -> list[str]:
        """The properties that its XML names."""
        return references((self.rule, self.clip))

    @property
    def writes(self) -> list[str]:
        """Every property that running it may change."""
        if isinstance(self.rule, Distributor):
            return [target for case in self.rule.cases for target, _ in case.assignments]
        copy = self.rule.expression if isinstance(self.rule, FcsFunction) else None
        return [*self.targets, *([copy.target] if isinstance(copy, Copied) else [])]


def references(description: object) -> list[str]:
    found, pending = [], [description]
    while pending:
        if isinstance(part := pending.pop(), Ref):
            found.append(part.name)
        elif isinstance(part, tuple):
            pending += part[::-1]
        elif is_dataclass(part):
            pending += reversed(vars(part).values())
    return found
