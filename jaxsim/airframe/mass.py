"""Weight, centre of gravity and inertia, from the empty aircraft, its payloads and its tanks."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.controls.built_ins import initial_values
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value, is_constant
from jaxsim.graph.ops import in_float32, times, where
from jaxsim.graph.vectors import Axes, Vector, structural_arm
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.mass import Triplet
from jaxsim.parsers.names import indexed, tank_name
from jaxsim.parsers.tanks import Tank
from jaxsim.parsers.units import POUNDS_PER_SLUG

EXTRA_WEIGHT = "inertia/empty-weight-offset-lbs"
CG_OFFSET, INERTIA_SCALE = "inertia/cg-{}-offset-in", "inertia/i{}-scale"
DISPERSIONS = {
    EXTRA_WEIGHT: 0.0,
    **Vector().named(CG_OFFSET),
    **Vector(1.0, 1.0, 1.0).named(INERTIA_SCALE, ("xx", "yy", "zz")),
}
LOCAL_INERTIA = "local-i{0}{0}-slug_ft2"
_CG = "inertia/cg-{}-in"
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
class _Lump:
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
        layout.declare_settings(initial_values(equipment) | DISPERSIONS)
        for index, tank in enumerate(equipment.tanks):
            location = Vector(*tank.location).named(f"{tank_name(index)}/{{}}-position")
            layout.declare_settings(location)

    def step(self, frame: Frame) -> None:
        frame.provide(Mass, _update_mass(self.airframe, frame))


def tank_contents(index: int, frame: Frame) -> Value:
    return frame[f"{tank_name(index)}/contents-lbs"]


def _update_mass(airframe: Airframe, frame: Frame) -> Mass:
    """Compute and publish the mass properties.

    Moments are taken about the empty CG, so that a fixed part adds only constants.
    """
    balance, payloads = airframe.mass, airframe.equipment.payloads
    origin, empty = Vector(*balance.empty_cg), balance.empty_weight + frame[EXTRA_WEIGHT]
    tanks = airframe.equipment.tanks
    parts = [_tank_part(tank, index, frame) for index, tank in enumerate(tanks)]
    for i, payload in enumerate(payloads):
        names = (indexed(f"inertia/pointmass-location-{axis}-inches", i) for axis in "XYZ")
        weight = frame[indexed("inertia/pointmass-weight-lbs", i)]
        parts.append(_Lump(weight, Vector(*(frame[name] for name in names)), payload.gyration))

    j = {k: getattr(balance.inertia, k) for k in _ELEMENTS}
    j |= {k: j[k] * frame[INERTIA_SCALE.format(k)] for k in _ELEMENTS[:3]}
    j = {k: j[k] + sum(getattr(payload.inertia, k) for payload in payloads) for k in j}
    for index, tank in enumerate(tanks):
        if tank.inertia_functions:
            own = tank_inertia(tank, index, frame)
            j |= {k: j[k] + x for k, x in zip(_ELEMENTS, own, strict=False)}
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
    if tanks and not frame.in_trim:
        lag = _tank_inertia_lag(parts[: len(tanks)], cg, offset, frame)
        j = {k: where(in_float32(), j[k], j[k] + lag[k]) for k in j}
    rows = (("xx", "xy", "xz"), ("xy", "yy", "yz"), ("xz", "yz", "zz"))
    mass = Mass(weight, cg, Axes(*(Vector(*(j[k] for k in row)) for row in rows)))

    frame.update(cg.named(_CG))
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


def _tank_inertia_lag(
    tanks: Sequence[_Lump], cg: Vector, offset: Vector, frame: Frame
) -> dict[str, Value]:
    """Return what JSBSim adds to the inertia by taking the tanks about the previous frame's CG.

    While fuel burns, this is too small for float32 to show, so only float64 pays for it.
    """
    change, moment = structural_arm(cg, frame.vector(_CG)), Vector()
    for tank in tanks:
        arm = structural_arm(tank.location + offset, cg) + change * 0.5
        moment += arm * (tank.weight / POUNDS_PER_SLUG)
    one, other = _unit_inertia(moment, change), _unit_inertia(change, moment)
    return {k: one[k] + other[k] for k in _ELEMENTS}


def tank_inertia(tank: Tank, index: int, frame: Frame) -> Vector:
    """Return a tank's moments of inertia about its own centre, in slug·ft²."""
    if tank.inertia_functions:
        return frame.vector(f"{tank_name(index)}/{LOCAL_INERTIA}")
    part = _tank_part(tank, index, frame)
    axial, transverse = part.gyration
    return Vector(axial, transverse, transverse) * (part.weight / POUNDS_PER_SLUG)


def _tank_part(tank: Tank, index: int, frame: Frame) -> _Lump:
    fuel, drain = tank_contents(index, frame), Vector(*tank.drain)
    full = frame.vector(f"{tank_name(index)}/{{}}-position")
    location = drain + (full - drain) * (fuel / tank.capacity)
    if tank.inertia_functions:
        return _Lump(fuel, location)
    if not (grain := tank.grain):
        return _Lump(fuel, location, (tank.gyration, tank.gyration))
    remaining = fuel / (POUNDS_PER_SLUG * tank.density * grain.cubic_inches)
    outer, length = grain.radius**2, grain.length
    if grain.bore_radius is None:
        squares, length = outer, length * remaining
    else:
        squares = 2 * outer - (outer - grain.bore_radius**2) * remaining
    return _Lump(fuel, location, (0.5 * squares, (3.0 * squares + length * length) / 12.0))
