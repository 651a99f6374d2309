"""Weight, centre of gravity and inertia, from the empty aircraft, its payloads and its tanks."""

from dataclasses import dataclass

from jaxsim.airframe.constants import POUNDS_PER_SLUG
from jaxsim.frame import Frame
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import clamp, times
from jaxsim.graph.vectors import Axes, Vector, structural_arm
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.mass import Triplet
from jaxsim.parsers.names import indexed


@dataclass(frozen=True)
class Mass:
    weight: Value
    cg: Vector  # structural inches
    inertia: Axes

    @property
    def slugs(self) -> Value:
        return self.weight / POUNDS_PER_SLUG

    def arm(self, location: Triplet | Vector) -> Vector:
        return structural_arm(Vector(*location), self.cg)


def fuel_in(airframe: Airframe, index: int, frame: Frame) -> Value:
    contents = frame[f"{indexed('propulsion/tank', index)}/contents-lbs"]
    return clamp(contents, 0.0, airframe.equipment.tanks[index].capacity)


def update_mass(airframe: Airframe, frame: Frame) -> Mass:
    balance = airframe.mass
    # Each part: its weight, its place, and its own inertia per slug about x and across x.
    parts = [(balance.empty_weight, Vector(*balance.empty_cg), (0.0, 0.0))]
    for i, payload in enumerate(airframe.equipment.payloads):
        place = Vector(*(frame[_payload_location(i).format(axis)] for axis in "XYZ"))
        parts.append((frame[indexed("inertia/pointmass-weight-lbs", i)], place, payload.gyration))
    total_fuel = 0.0
    for i, tank in enumerate(airframe.equipment.tanks):
        fuel, drain = fuel_in(airframe, i, frame), Vector(*tank.drain)
        place = drain + (Vector(*tank.location) - drain) * (fuel / tank.capacity)
        parts.append((fuel, place, (tank.gyration, tank.gyration)))
        total_fuel += fuel
        frame[f"{indexed('propulsion/tank', i)}/density-lbs_per_gal"] = tank.density
        frame[f"{indexed('propulsion/tank', i)}/pct-full"] = fuel * (100 / tank.capacity)

    weight = sum(part[0] for part in parts)
    cg = sum((place * part_weight for part_weight, place, _ in parts), Vector()) * (1.0 / weight)
    given = [balance.inertia, *(payload.inertia for payload in airframe.equipment.payloads)]
    j = {k: sum(getattr(own, k) for own in given) for k in ("xx", "yy", "zz", "xy", "xz", "yz")}
    for part_weight, place, (about_x, across_x) in parts:
        slugs, (x, y, z) = part_weight / POUNDS_PER_SLUG, structural_arm(place, cg)
        j["xx"] += times(slugs, y * y + z * z + about_x)
        j["yy"] += times(slugs, x * x + z * z + across_x)
        j["zz"] += times(slugs, x * x + y * y + across_x)
        j["xy"] -= times(slugs, x, y)
        j["xz"] -= times(slugs, x, z)
        j["yz"] -= times(slugs, y, z)
    rows = (("xx", "xy", "xz"), ("xy", "yy", "yz"), ("xz", "yz", "zz"))
    mass = Mass(weight, cg, Axes(*(Vector(*(j[k] for k in row)) for row in rows)))

    frame.update(cg.named("inertia/cg-{}-in"))
    frame.update({f"inertia/i{k}-slugs_ft2": -v if k in ("xy", "yz") else v for k, v in j.items()})
    frame["inertia/weight-lbs"], frame["inertia/mass-slugs"] = weight, mass.slugs
    frame["inertia/empty-weight-lbs"] = balance.empty_weight
    frame["propulsion/total-fuel-lbs"] = total_fuel
    return mass


def _payload_location(index: int) -> str:
    return indexed("inertia/pointmass-location-{}-inches", index)
