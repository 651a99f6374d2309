"""The groups of columns in JSBSim's output files: their headings, and how each is computed."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.constants import DEGREES_PER_RADIAN, FOOT_POUNDS_PER_HP
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.metrics import REFERENCE_POINT
from jaxsim.airframe.motion import Motion
from jaxsim.controls.channels import OUTPUT
from jaxsim.controls.functions import evaluate
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.core.slots import slot_name
from jaxsim.dynamics import quaternion
from jaxsim.dynamics.inertial_body import ATTITUDE
from jaxsim.dynamics.interface import SPECIFIC_FORCE
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import cos, length, sin
from jaxsim.graph.vectors import NED, Vector
from jaxsim.ground.reactions import Reactions
from jaxsim.ground.tyres import WHEEL_SLOTS, wheel_owner
from jaxsim.parsers import engines as e
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.contacts import Contact
from jaxsim.parsers.description import Description
from jaxsim.parsers.names import indexed, tank_name
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.piston_temperatures import STOICHIOMETRIC_RATIO
from jaxsim.propulsion.powerplant import ThrusterLoads
from jaxsim.scripts.availability import Read

Column = tuple[str, Read]


def _of(name: str, factor: float = 1.0) -> Read:
    return lambda frame: frame[name] * factor


def _each(
    heading: str, labels: Iterable[str], pattern: str, parts: Iterable[str], factor: float = 1.0
) -> list[Column]:
    """Return a column for each label, which replaces the ``#`` in the heading."""
    pairs = zip(labels, parts, strict=True)
    return [(heading.replace("#", label), _of(pattern.format(x), factor)) for label, x in pairs]


def _parts(headings: Iterable[str], read: Callable[[Frame], Iterable[Value]]) -> list[Column]:
    def part(index: int) -> Callable[[Frame], Value]:
        return lambda frame: list(read(frame))[index]

    return [(heading, part(index)) for index, heading in enumerate(headings)]


def _aerosurfaces(_: Description) -> list[Column]:
    controls = ("Aileron", "Elevator", "Rudder", "Flap")
    surfaces = ("Left Aileron", "Right Aileron", *controls[1:])
    names = [surface.lower().replace(" ", "-") for surface in surfaces]
    return [
        *_each("# Command (norm)", controls, "fcs/{}-cmd-norm", map(str.lower, controls)),
        *_each("# Position (deg)", surfaces, "fcs/{}-pos-deg", names),
    ]


def _rates(_: Description) -> list[Column]:
    patterns = {
        "# (deg/s)": "velocities/{}-rad_sec",
        "# dot (deg/s^2)": "accelerations/{}dot-rad_sec2",
        "#_{inertial} (deg/s)": "velocities/{}i-rad_sec",
    }
    return [c for h, x in patterns.items() for c in _each(h, "PQR", x, "pqr", DEGREES_PER_RADIAN)]


def _velocities(_: Description) -> list[Column]:
    return [
        ("q bar (psf)", _of("aero/qbar-psf")),
        ("Reynolds Number", _of("aero/Re")),
        ("V_{Total} (ft/s)", _of("velocities/vt-fps")),
        ("V_{Inertial} (ft/s)", _of("velocities/eci-velocity-mag-fps")),
        *_each("#Body", "UVW", "velocities/{}-fps", "uvw"),
        *_each("#dotBody", "UVW", "accelerations/{}dot-ft_sec2", "uvw"),
        *_each("#dotBody_i", "UVW", "accelerations/{}idot-ft_sec2", "uvw"),
        *_each("BodyAccel_#", "XYZ", SPECIFIC_FORCE, "xyz"),
        *_each("Aero V_{# Body} (ft/s)", "XYZ", "velocities/{}-aero-fps", "uvw"),
        *_each("V_{#_{inertial}} (ft/s)", "XYZ", "velocities/eci-{}-fps", "xyz"),
        *_each("V_{#_{ecef}} (ft/s)", "XYZ", "velocities/ecef-{}-fps", "xyz"),
        *_each("V_{#} (ft/s)", map(str.title, NED), "velocities/v-{}-fps", NED),
    ]


def _loads(heading: str, labels: str, pattern: str, kinds: dict[str, str]) -> list[Column]:
    """Return three columns for each kind of load. No aircraft that jaxsim flies is buoyant."""
    return [
        (heading.format(kind=label, axis=axis), _of(pattern.format(axis.lower(), kind)))
        if kind
        else (heading.format(kind=label, axis=axis), lambda _: 0.0)
        for label, kind in kinds.items()
        for axis in labels
    ]


def _forces(_: Description) -> list[Column]:
    kinds = {"Aero": "aero", "Prop": "prop", "Gear": "gear", "Ext": "external", "Buoyant": ""}
    kinds |= {"Weight": "weight", "Total": "total"}
    return [
        *_each("F_{#} (lbs)", ("Drag", "Side", "Lift"), "forces/fw{}-aero-lbs", "xyz"),
        ("L/D", _of("forces/lod-norm")),
        *_loads("F_{{{kind} {axis}}} (lbs)", "xyz", "forces/fb{}-{}-lbs", kinds),
    ]


def _moments(description: Description) -> list[Column]:
    airframe = description.airframe
    assert airframe
    moments = partial(_loads, "{axis}_{{{kind}}} (ft-lbs)", "LMN", "moments/{}-{}-lbsft")
    kinds = {"Prop": "prop", "Gear": "gear", "ext": "external", "Buoyant": "", "Total": "total"}
    headings = (f"{axis}_{{Aero MRC}} (ft-lbs)" for axis in "LMN")
    about_reference = _parts(headings, partial(_about_reference_point, airframe))
    return [*moments({"Aero": "aero"}), *about_reference, *moments(kinds)]


def _about_reference_point(airframe: Airframe, frame: Frame) -> Vector:
    shift = airframe.aerodynamics.reference_shift
    aft = Vector(evaluate(shift, frame) * airframe.metrics.chord if shift else 0.0)
    arm = frame.require(Mass).arm(frame.vector(REFERENCE_POINT)) - aft
    moment = frame.vector("moments/{}-aero-lbsft", "lmn")
    return moment - arm.cross(frame.vector("forces/fb{}-aero-lbs"))


def _atmosphere(_: Description) -> list[Column]:
    def viscosity(frame: Frame) -> Value:
        return frame.require(Air).kinematic_viscosity

    return [
        ("Rho (slugs/ft^3)", _of("atmosphere/rho-slugs_ft3")),
        ("Absolute Viscosity", lambda frame: viscosity(frame) * frame.require(Air).density),
        ("Kinematic Viscosity", viscosity),
        ("Temperature (R)", _of("atmosphere/T-R")),
        ("P_{SL} (psf)", _of("atmosphere/P-sl-psf")),
        ("P_{Ambient} (psf)", _of("atmosphere/P-psf")),
        (
            "Turbulence Magnitude (ft/sec)",
            lambda f: length(*f.vector("atmosphere/turb-{}-fps", NED)),
        ),
        ("Turbulence X Direction (deg)", lambda _: 0.0),
        *_each("Wind V_{#} (ft/s)", map(str.title, NED), "atmosphere/total-wind-{}-fps", NED),
        *_each(
            "# Turbulence (deg/sec)",
            ("Roll", "Pitch", "Yaw"),
            "atmosphere/{}-turb-rad_sec",
            "pqr",
            DEGREES_PER_RADIAN,
        ),
    ]


def _mass_properties(_: Description) -> list[Column]:
    headings = (f"I_{{{row}{column}}}" for row in "xyz" for column in "xyz")
    return [
        *_parts(headings, lambda frame: chain(*frame.require(Mass).inertia)),
        ("Mass", _of("inertia/mass-slugs")),
        ("Weight", _of("inertia/weight-lbs")),
        *_each("#_{cg}", "XYZ", "inertia/cg-{}-in", "xyz"),
    ]


def _attitude(axes: str, frame: Frame) -> list[Value]:
    """Return the quaternion from these axes to the body's."""
    if axes == "ECI":
        return [frame[name] for name in ATTITUDE]
    parts = quaternion.from_euler(frame.vector("attitude/{}-rad", ("phi", "theta", "psi")))
    if axes == "ECEF":
        local = Vector(
            0.0, -math.pi / 2 - frame["position/lat-geod-rad"], frame["position/long-gc-rad"]
        )
        parts = quaternion.product(quaternion.from_euler(local), parts)
    return quaternion.with_usual_sign(parts)


def _position(_: Description) -> list[Column]:
    angles = {"Alpha": "aero/alpha", "Beta": "aero/beta", "Latitude": "position/lat-gc"}
    angles |= {"Latitude Geodetic": "position/lat-geod", "Longitude": "position/long-gc"}
    columns = [
        *_each("Altitude # (ft)", ("ASL", "AGL"), "position/h-{}-ft", ("sl", "agl")),
        *_each("# (deg)", ("Phi", "Theta", "Psi"), "attitude/{}-deg", ("phi", "theta", "psi")),
    ]
    for axes in ("LOCAL", "ECEF", "ECI"):
        columns += _parts((f"Q({n})_{{{axes}}}" for n in "1234"), partial(_attitude, axes))
    return [
        *columns,
        *_each("# (deg)", angles, "{}-deg", angles.values()),
        *_each("#_{ECI} (ft)", "XYZ", "position/eci-{}-ft", "xyz"),
        *_each("#_{ECEF} (ft)", "XYZ", "position/ecef-{}-ft", "xyz"),
        ("Earth Position Angle (deg)", _of("position/epa-rad", DEGREES_PER_RADIAN)),
        ("Distance AGL (ft)", _of("position/h-agl-ft")),
        ("Terrain Elevation (ft)", _of("position/terrain-elevation-asl-ft")),
    ]


def _aerodynamics(description: Description) -> list[Column]:
    airframe = description.airframe
    assert airframe
    own = airframe.functions["aerodynamics"]
    functions = chain(*airframe.aerodynamics.axes, own.pre, own.post)
    return [(each.name, _of(each.name)) for each in functions if each.name]


def _components(description: Description) -> list[Column]:
    return [(each.title, _of(slot_name(each.label, OUTPUT))) for each in description.components]


_STRUT = ("WOW", "stroke (ft)", "stroke velocity (ft/sec)", "compress force (lbs)")
_WHEEL = (
    *(f"{part} force (lbs)" for part in ("wheel side", "wheel roll", "body X", "body Y")),
    *(f"wheel velocity vec {axis} (ft/sec)" for axis in "XY"),
    *(f"wheel {part} velocity (ft/sec)" for part in ("rolling", "side")),
    "wheel slip (deg)",
)


def _ground_reactions(description: Description) -> list[Column]:
    columns = []
    for index, contact in enumerate(description.equipment.contacts):
        labels = (*_STRUT, *(_WHEEL if contact.is_wheel else ()))
        columns += _parts(
            (f"{contact.name} {x}" for x in labels), partial(_contact, contact, index)
        )
    return [
        *columns,
        *_each(" Total Gear Force_# (lbs)", "XYZ", "forces/fb{}-gear-lbs", "xyz"),
        *_each(" Total Gear Moment_# (ft-lbs)", "LMN", "moments/{}-gear-lbsft", "lmn"),
    ]


def _contact(contact: Contact, index: int, frame: Frame) -> Iterator[Value]:
    unit, reaction = indexed(contact.prefix, index), frame.require(Reactions).each[index]
    yield from (frame[f"{unit}/{x}"] for x in ("WOW", "compression-ft", "compression-velocity-fps"))
    yield -reaction.force
    if not contact.is_wheel:
        return
    angle: Value = frame[indexed("fcs/steer-pos-deg", index)] if contact.max_steer else 0.0
    angle = frame[f"{unit}/steering-angle-deg"] if contact.is_castered else angle
    heading = Vector(cos(angle / DEGREES_PER_RADIAN), sin(angle / DEGREES_PER_RADIAN))
    across, force = Vector(-heading.y, heading.x), reaction.normal
    for grip in reaction.grips:
        force += grip.direction * frame[grip.slot]
    on_strut, in_body = (
        reaction.strut.axes.resolve(force),
        frame.require(Motion).body.resolve(force),
    )
    velocity = Vector(*(Memory(frame, wheel_owner(unit))[slot] for slot in WHEEL_SLOTS))
    yield from (across.dot(on_strut), heading.dot(on_strut), in_body.x, in_body.y)
    yield from (velocity.x, velocity.y, heading.dot(velocity), across.dot(velocity))
    yield frame[f"{unit}/slip-angle-deg"]


def _propulsion(description: Description) -> list[Column]:
    airframe = description.airframe
    assert airframe
    columns = [
        c for i, each in enumerate(airframe.engines) for c in (*_core(each, i), *_thruster(each, i))
    ]
    for index, tank in enumerate(description.equipment.tanks):
        kind = "Oxidizer" if tank.holds_oxidiser else "Fuel"
        columns.append((f"{kind} Tank {index}", _of(f"{tank_name(index)}/contents-lbs")))
    return columns


def _core(engine: Engine, index: int) -> list[Column]:
    def own(leaf: str, factor: float = 1.0) -> Read:
        return _of(f"{engine.name}/{leaf}", factor)

    def equivalence_ratio(frame: Frame) -> Value:
        return STOICHIOMETRIC_RATIO / frame[f"{engine.name}/AFR"]

    labels: dict[str, Read]
    match engine.core:
        case e.Turbine():
            labels = {"_N1[#]": own("n1"), "_N2[#]": own("n2")}
        case e.Turboprop():
            labels = {"_N1[#]": own("n1"), "_PwrAvail[#]": own("power-hp")}
        case e.Piston():
            labels = {
                " Power Available (engine # in ft-lbs/sec)": own("power-hp", FOOT_POUNDS_PER_HP),
                " HP (engine #)": own("power-hp"),
                " equivalent ratio (engine #)": equivalence_ratio,
                " MAP (engine # in inHg)": own("map-inhg"),
            }
        case e.Electric() | e.Brushless():
            labels = {" HP (engine #)": own("power-hp")}
        case _:
            labels = {" Total Impulse (engine # in lbf)": own("total-impulse")}
            labels[" Total Vacuum Impulse (engine # in lbf)"] = own("total-vac-impulse")
            headings = [f" {axis} Moment (engine # in ft-lbf)" for axis in ("Roll", "Pitch", "Yaw")]
            headings += [f" {axis} Force (engine # in lbf)" for axis in "XYZ"]
            labels |= _parts(headings, partial(_moment_and_force, index))
    return [(engine.titles[0] + label.replace("#", str(index)), x) for label, x in labels.items()]


def _moment_and_force(index: int, frame: Frame) -> list[Value]:
    load = frame.require(ThrusterLoads).each[index]
    return [*load.moment, *load.force]


def _thruster(engine: Engine, index: int) -> list[Column]:
    def p_factor(axis: int, frame: Frame) -> Value:
        offset = frame[f"{engine.name}/{'xyz'[axis]}-position"] - engine.location[axis]
        return frame[f"{engine.name}/thrust-lbs"] * offset * (engine_sense(frame) / 12)

    def engine_sense(frame: Frame) -> Value:
        return frame[f"{engine.name}/propeller-sense"]

    labels = {"Thrust (engine # in lbs)": _of(f"{engine.name}/thrust-lbs")}
    if engine.propeller:
        labels = {
            "Torque (engine #)": _of(f"{engine.name}/propeller-torque-ftlb"),
            "PFactor Pitch (engine #)": partial(p_factor, 2),
            "PFactor Yaw (engine #)": partial(p_factor, 1),
            **labels,
        }
        if engine.propeller.blades.is_variable:
            labels["Pitch (engine #)"] = _of(f"{engine.name}/blade-angle")
        labels["RPM (engine #)"] = _of(f"{engine.name}/propeller-rpm")
    return [
        (f"{engine.titles[1]} {label.replace('#', str(index))}", x) for label, x in labels.items()
    ]


GROUP_COLUMNS: dict[str, Callable[[Description], list[Column]]] = {
    "simulation": lambda _: [],
    "aerosurfaces": _aerosurfaces,
    "rates": _rates,
    "velocities": _velocities,
    "forces": _forces,
    "moments": _moments,
    "atmosphere": _atmosphere,
    "massprops": _mass_properties,
    "position": _position,
    "aerodynamics": _aerodynamics,
    "fcs": _components,
    "ground_reactions": _ground_reactions,
    "propulsion": _propulsion,
}
