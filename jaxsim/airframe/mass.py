"""Weight, centre of gravity and inertia, from the empty aircraft, its payloads and its tanks."""

from dataclasses import dataclass

from jaxsim.airframe.constants import POUNDS_PER_SLUG
from jaxsim.controls.built_ins import initial_values
from jaxsim.controls.functions import declare_functions, latch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value, is_constant
from jaxsim.graph.ops import times
from jaxsim.graph.vectors import Axes, Vector, structural_arm
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.mass import Tank, Triplet
from jaxsim.parsers.names import indexed, tank_name

EXTRA_WEIGHT = "inertia/empty-weight-offset-lbs"
CG_OFFSET, INERTIA_SCALE = "inertia/cg-{}-offset-in", "inertia/i{}-scale"
DISPERSIONS = {
    EXTRA_WEIGHT: 0.0,
    **Vector().named(CG_OFFSET),
    **Vector(1.0, 1.0, 1.0).named(INERTIA_SCALE, ("xx", "yy", "zz")),
}
_ELEMENTS = ("xx", "yy", "zz", "xy", "xz", "yz")


@dataclass(frozen=True)
class Mass:
    """The aircraft's mass properties in one frame."""

    weight: Value
    cg: Vector  # structural inches
    inertia: Axes

    @property
    def slugs(self) -> Value:
        return self.weight / POUNDS_PER_SLUG

    @property
    def per_slug(self) -> Value:
        """The reciprocal of the mass, in 1/slug."""
        return 1.0 / self.weight * POUNDS_PER_SLUG

    def arm(self, location: Triplet | Vector) -> Vector:
        """Return the vector from the CG to a structural location, in ft and in body axes."""
        return structural_arm(Vector(*location), self.cg)


@dataclass(frozen=True)
class _Part:
    weight: Value
    location: Vector
    # The squared radii of gyration, about the x axis and about a transverse axis.
    gyration: tuple[Value, Value] = (0.0, 0.0)


@dataclass(frozen=True)
class MassStage(Stage):
    """The stage that provides the ``Mass``."""

    airframe: Airframe

    def declare(self, layout: Layout) -> None:
        equipment = self.airframe.equipment
        declare_functions(self.airframe.functions["mass_balance"], layout)
        layout.declare_settings(initial_values(equipment) | DISPERSIONS)

    def step(self, frame: Frame) -> None:
        frame.provide(Mass, _update_mass(self.airframe, frame))


def tank_contents(index: int, frame: Frame) -> Value:
    return frame[f"{tank_name(index)}/contents-lbs"]


def _update_mass(airframe: Airframe, frame: Frame) -> Mass:
    """Compute and publish the mass properties.

    Moments are taken about the empty CG, so that a fixed part adds only constants.
    """
    latch(airframe.functions["mass_balance"], frame, finite=True)
    balance, payloads = airframe.mass, airframe.equipment.payloads
    origin, empty = Vector(*balance.empty_cg), balance.empty_weight + frame[EXTRA_WEIGHT]
    parts = [_tank_part(tank, i, frame) for i, tank in enumerate(airframe.equipment.tanks)]
    for i, payload in enumerate(payloads):
        names = (indexed(f"inertia/pointmass-location-{axis}-inches", i) for axis in "XYZ")
        weight = frame[indexed("inertia/pointmass-weight-lbs", i)]
        parts.append(_Part(weight, Vector(*(frame[name] for name in names)), payload.gyration))

    j = {k: getattr(balance.inertia, k) for k in _ELEMENTS}
    j |= {k: j[k] * frame[INERTIA_SCALE.format(k)] for k in _ELEMENTS[:3]}
    j = {k: j[k] + sum(getattr(payload.inertia, k) for payload in payloads) for k in j}
    weight, moment = empty, Vector()
    for part in sorted(parts, key=lambda part: not is_constant(part.weight)):
        arm = structural_arm(part.location, origin)
        weight, moment = weight + part.weight, moment + arm * part.weight
        for k, per_slug in _unit_inertia(arm, arm, part.gyration).items():
            j[k] += times(part.weight, per_slug, 1 / POUNDS_PER_SLUG)
    shift = moment * (1.0 / weight)
    for k, about_origin in _unit_inertia(shift, moment * (1 / POUNDS_PER_SLUG)).items():
        j[k] -= about_origin
    offset = Vector(*(frame[CG_OFFSET.format(axis)] for axis in "xyz"))
    cg = origin + offset + Vector(shift.x * -12.0, shift.y * 12.0, shift.z * -12.0)
    rows = (("xx", "xy", "xz"), ("xy", "yy", "yz"), ("xz", "yz", "zz"))
    mass = Mass(weight, cg, Axes(*(Vector(*(j[k] for k in row)) for row in rows)))

    frame.update(cg.named("inertia/cg-{}-in"))
    frame.update({f"inertia/i{k}-slugs_ft2": -v if k in ("xy", "yz") else v for k, v in j.items()})
    frame["inertia/weight-lbs"], frame["inertia/mass-slugs"] = weight, mass.slugs
    frame["inertia/empty-weight-lbs"] = empty
    return mass


def _unit_inertia(a: Vector, b: Vector, own: tuple[Value, Value] = (0.0, 0.0)) -> dict[str, Value]:
    """Return the inertia tensor's elements for a unit mass, whose own inertia is ``own``.

    ``a`` and ``b`` are both the arm. It is given twice so that one copy may include a factor.
    """
    x, y, z = (times(*pair) for pair in zip(a, b, strict=True))
    products = (-times(a.x, b.y), -times(a.x, b.z), -times(a.y, b.z))
    moments = (y + z + own[0], x + z + own[1], x + y + own[1])
    return dict(zip(_ELEMENTS, (*moments, *products), strict=True))


def _tank_part(tank: Tank, index: int, frame: Frame) -> _Part:
    fuel, drain = tank_contents(index, frame), Vector(*tank.drain)
    location = drain + (Vector(*tank.location) - drain) * (fuel / tank.capacity)
    if not (grain := tank.grain):
        return _Part(fuel, location, (tank.gyration, tank.gyration))
    remaining = fuel / (tank.contents or tank.capacity)
    outer, length = grain.radius**2, grain.length
    if grain.bore_radius is None:
        squares, length = outer, length * remaining
    else:
        squares = 2 * outer - (outer - grain.bore_radius**2) * remaining
    return _Part(fuel, location, (0.5 * squares, (3.0 * squares + length * length) / 12.0))
