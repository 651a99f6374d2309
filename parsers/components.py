"""Descriptions of the control components. Their update rules are in ``jaxsim.controls``."""

from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass

from jaxsim.parsers.conditions import Condition
from jaxsim.parsers.document import Number, Param, Ref, Site
from jaxsim.parsers.errors import Source
from jaxsim.parsers.expressions import Copied, Expression, Unsupported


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
    """A ``<pure_gain>``, or a ``<scheduled_gain>`` if it has a schedule."""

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
    """A first- or second-order transfer function in s, with coefficients highest power first."""

    input: Ref
    numerator: tuple[Param, ...]
    denominator: tuple[Param, ...]


@dataclass(frozen=True)
class Pid:
    """A ``<pid>`` or an ``<integrator>``."""

    input: Ref
    kp: Param
    ki: Param
    kd: Param
    scheme: str | None  # integration scheme: rect, trap, ab2 or ab3; None with no integral term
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
    scaled: bool  # whether the input is multiplied by the last position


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
    """The kind and mounting of a ``<gyro>``, an ``<accelerometer>`` or a ``<magnetometer>``."""

    kind: str
    axis: int
    orientation: tuple[float, float, float]  # roll, pitch and yaw, in radians
    location: tuple[float, float, float]  # in the structural frame, in inches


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
    scale: float  # factor from radians to the output's unit


@dataclass(frozen=True)
class WaypointComponent:
    source: tuple[Bearing, Bearing]  # geodetic latitude and longitude
    target: tuple[Bearing, Bearing]
    gives_heading: bool  # True for <waypoint_heading>, False for <waypoint_distance>
    scale: float  # unit factor for the output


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
    """One element of a ``<channel>``. Its ``rule`` holds the settings specific to its type."""

    tag: str
    name: str  # the property that the component writes
    title: str  # the name as it was written
    label: str  # the name, made unique within the model
    source: Source
    site: Site
    rule: Rule
    clip: Clip | None
    targets: tuple[str, ...]  # the property of each <output>, then `name`
    tunable: tuple[tuple[str, Number | Ref], ...]  # each parameter's key, and literal or property

    @property
    def reads(self) -> list[str]:
        """Return the properties that the component's XML reads."""
        return references((self.rule, self.clip))

    @property
    def writes(self) -> list[str]:
        """Return every property that running the component may change."""
        if isinstance(self.rule, Distributor):
            return [target for case in self.rule.cases for target, _ in case.assignments]
        copy = self.rule.expression if isinstance(self.rule, FcsFunction) else None
        return [*self.targets, *([copy.target] if isinstance(copy, Copied) else [])]


def references(description: object) -> list[str]:
    """Return the name of every ``Ref`` in nested dataclasses and tuples, depth first."""
    return [ref.name for ref in refs_in(description)]


def refs_in(description: object) -> Iterator[Ref]:
    pending = [description]
    while pending:
        if isinstance(part := pending.pop(), Ref):
            yield part
        elif isinstance(part, tuple):
            pending += part[::-1]
        elif is_dataclass(part):
            pending += reversed(vars(part).values())
