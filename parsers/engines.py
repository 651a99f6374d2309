"""Parsers for the definition file of each type of engine."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxsim.parsers.document import Element, Number
from jaxsim.parsers.expressions import Expression
from jaxsim.parsers.functions import read_function
from jaxsim.parsers.grids import Grid
from jaxsim.parsers.lookup_tables import named_grid, read_grid, read_table
from jaxsim.parsers.reader import Reader


@dataclass(frozen=True)
class BoostStage:
    boost: float  # psi
    rpm: float
    altitude: float  # ft; the stage holds its boost up to this altitude


@dataclass(frozen=True)
class Supercharger:
    stages: tuple[BoostStage, ...]
    takeoff_boost: float  # psi
    is_unlimited: bool  # whether <boostoverride> removes the limit on manifold pressure
    is_manual: bool
    loss_factor: float


@dataclass(frozen=True)
class Cooling:
    """The data for a piston engine's temperatures and oil pressure."""

    head_mass: float  # kg, of all the cylinder heads
    cooling_factor: float  # m/s of cooling air for each knot of calibrated airspeed
    combustion_efficiency: Grid | None  # indexed by the equivalence ratio
    relief_pressure: float  # psi
    relief_rpm: float  # the oil pressure reaches the relief valve's at this speed
    design_oil_temperature: float  # K
    viscosity_index: float  # psi/K


@dataclass(frozen=True)
class Piston:
    displacement: float  # in³
    max_hp: float
    cycles: float
    idle_rpm: float
    max_rpm: float
    min_map: float  # inHg
    max_map: float
    stroke: float  # in
    compression_ratio: float
    volumetric_efficiency: float
    map_lag: float  # s
    ram_air_factor: float
    peak_piston_speed: float  # ft/s
    static_friction: float  # hp
    dynamic_fmep: float  # Pa per m/s
    static_fmep: float  # Pa
    spark_fail_drop: float
    bsfc: float | None  # lb/(hp·h)
    intake_impedance: float | None
    mixture_efficiency: Grid | None
    supercharger: Supercharger | None
    starter_rpm: float
    starter_torque: float  # lbf·ft
    cooling: Cooling


@dataclass(frozen=True)
class Spool:
    idle: float  # idle speed, percent
    maximum: float  # speed, percent
    up: Expression | None  # spool-up rate, percent per second
    down: Expression | None  # spool-down rate, percent per second
    spin_down: float  # time constant of the stopped engine, s
    injection_increment: float  # water injection raises the maximum by this, percent
    ignition: float  # the speed that the starter reaches, percent
    spin_up: float  # the starter's acceleration, percent per second
    start_rate: float  # the acceleration from light-up to idle, percent per second


@dataclass(frozen=True)
class Injection:
    """Water injection, which multiplies the thrust until the water is used up."""

    factor: Expression
    seconds: float


@dataclass(frozen=True)
class Turbine:
    military_thrust: float  # lbf
    max_thrust: float
    idle_fraction: Expression  # IdleThrust, as a fraction of military thrust
    military_fraction: Expression  # MilThrust, as a fraction of the range from idle to military
    max_fraction: Expression | None  # AugThrust, as a fraction of maximum thrust
    bypass_ratio: float
    bleed: float
    tsfc: Expression  # lb/(lbf·h)
    corrects_tsfc: bool  # whether TSFC is corrected for temperature and N2
    augmented_tsfc: Expression
    augmentation: int  # afterburner: 0 for none, 1 at full throttle, 2 for throttles from 1 to 2
    spools: tuple[Spool, Spool]  # N1 and N2
    windmills: bool
    injection: Injection | None
    has_water: bool


@dataclass(frozen=True)
class Turboprop:
    idle_n1: float
    max_n1: float
    max_hp: float
    psfc: float  # lb/(hp·h)
    lag: float  # s
    max_torque: float  # lbf·ft
    power: Grid  # indexed by rpm and N1
    power_factor: Expression  # EnginePowerVC, a factor on the power
    efficiency: Grid | None  # indexed by N1
    beta_range_end: float  # in reverse, the throttle moves only the blades up to here
    reverse_power: float  # the throttle that full reverse gives
    turbine_temperature: Grid | None  # °C, indexed by N1 and by whether the engine burns
    temperature_lag: float  # s
    starter_n1: float  # the speed that the starter reaches, percent
    max_starting_time: float  # s; 0 for no limit


@dataclass(frozen=True)
class Electric:
    watts: float


@dataclass(frozen=True)
class Brushless:
    max_volts: float
    rpm_per_volt: float
    resistance: float  # Ω
    no_load_current: float  # A


@dataclass(frozen=True)
class LiquidRocket:
    isp: Expression  # s
    max_flow: float  # lb/s
    mixture_ratio: float  # oxidiser flow divided by fuel flow
    min_throttle: float


@dataclass(frozen=True)
class SolidRocket:
    isp: Expression
    thrust: Grid  # indexed by the propellant burnt, in lb
    buildup_time: float
    thrust_factor: float
    isp_factor: float


Core = Piston | Turbine | Turboprop | Electric | Brushless | LiquidRocket | SolidRocket
# An engine's functions, keyed by their names in the engine's file.
NamedFunctions = dict[str, Expression]


def _piston(e: Element, _: NamedFunctions, reader: Reader) -> Piston:
    e.accept("bore", "minthrottle", "maxthrottle")  # JSBSim reads these, but never uses them
    impedance = e.quantity("air-intake-impedance-factor", -1.0)
    idle_rpm, max_rpm = e.positive("idlerpm", 600), e.positive("maxrpm", 2800)
    max_hp = e.positive("maxhp", 200, "HP")
    return Piston(
        displacement=e.positive("displacement", 360, "IN3"),
        max_hp=max_hp,
        cycles=e.positive("cycles", 4),
        idle_rpm=idle_rpm,
        max_rpm=max_rpm,
        min_map=e.positive("minmp", 6.5, "INHG"),
        max_map=e.positive("maxmp", 28.5, "INHG"),
        stroke=e.positive("stroke", 4.375, "IN"),
        compression_ratio=e.positive("compression-ratio", 8.5),
        volumetric_efficiency=e.positive("volumetric-efficiency", 0.85),
        map_lag=e.quantity("man-press-lag", 1.0),
        ram_air_factor=e.quantity("ram-air-factor", 1.0),
        peak_piston_speed=e.positive("peak-piston-speed", 100),
        static_friction=e.quantity("static-friction", 1.5, "HP"),
        dynamic_fmep=e.quantity("dynamic-fmep", 18400, "PA"),
        static_fmep=e.quantity("static-fmep", 46500, "PA"),
        spark_fail_drop=min(max(e.quantity("sparkfaildrop", 0.0), 0.0), 1.0),
        bsfc=e.positive("bsfc", unit="LBS/HP*HR") if e.child("bsfc") else None,
        intake_impedance=impedance if impedance >= 0 else None,
        mixture_efficiency=named_grid(e, "MIXTURE", 1, reader),
        supercharger=_supercharger(e),
        starter_rpm=e.positive("starter-rpm", 2 * idle_rpm),
        starter_torque=e.quantity("starter-torque", 0.4 * max_hp),
        cooling=Cooling(
            head_mass=e.positive("cylinder-head-mass", 2, "KG") * e.positive("cylinders", 4),
            cooling_factor=e.quantity("cooling-factor", 0.5144444),
            combustion_efficiency=named_grid(e, "COMBUSTION", 1, reader),
            relief_pressure=e.positive("oil-pressure-relief-valve-psi", 60, "PSI"),
            relief_rpm=e.positive("oil-pressure-rpm-max", 0.75 * max_rpm),
            design_oil_temperature=e.quantity("design-oil-temp-degK", 358, "DEGK"),
            viscosity_index=e.quantity("oil-viscosity-index", 0.25),
        ),
    )


def _supercharger(e: Element) -> Supercharger | None:
    """Read the boost stages. As in JSBSim, the first invalid stage ends the list."""
    stages: list[BoostStage] = []
    for n in range(1, min(int(e.quantity("numboostspeeds", 0)), 3) + 1):
        boost = e.quantity(f"ratedboost{n}", 0.0, "PSI")
        altitude = e.quantity(f"ratedaltitude{n}", 0.0, "FT")
        min_altitude = stages[-1].altitude if stages else 0.0
        if boost <= 0 or e.quantity(f"ratedpower{n}", 0.0, "HP") <= 0 or altitude < min_altitude:
            break
        stages.append(BoostStage(boost, e.positive(f"ratedrpm{n}", 2500), altitude))
    e.accept(*(f"rated{x}{n}" for x in ("boost", "altitude", "power", "rpm") for n in (1, 2, 3)))
    e.accept("takeoffboost", "boostoverride", "boostmanual", "boost-loss-factor")
    if not stages:
        return None
    return Supercharger(
        stages=tuple(stages),
        takeoff_boost=e.quantity("takeoffboost", 0.0, "PSI"),
        is_unlimited=e.quantity("boostoverride", 0) == 1,
        is_manual=e.quantity("boostmanual", 0) == 1,
        loss_factor=e.quantity("boost-loss-factor", 0.0),
    )


def _turbine(e: Element, named: NamedFunctions, reader: Reader) -> Turbine:
    def spool(n: int, idle: float, *start: float) -> Spool:
        low, high = e.quantity(f"idlen{n}", idle), e.quantity(f"maxn{n}", 100.0)
        if high <= low:
            raise e.error(f"<maxn{n}> must be above <idlen{n}>")
        up, down = named.get(f"N{n}SpoolUp"), named.get(f"N{n}SpoolDown")
        increment = e.quantity(f"injection-N{n}-inc", 0.0)
        tags = (f"ignitionn{n}", f"n{n}spinup", f"n{n}startrate")
        spin_down = e.positive(f"n{n}spindown", 2.0)
        return Spool(low, high, up, down, spin_down, increment, *map(e.quantity, tags, start))

    method, is_augmented = int(e.quantity("augmethod", 0)), e.quantity("augmented", 0) == 1
    method = method if method in (1, 2) else 0
    has_afterburner = method == 2 or (method == 1 and is_augmented)
    is_injected, seconds = e.quantity("injected", 0) == 1, e.quantity("injection-time", 30.0)
    tsfc = _number_or_function(e.child("tsfc"), 0.8, reader)
    return Turbine(
        military_thrust=e.positive("milthrust", 10_000, "LBS"),
        max_thrust=e.quantity("maxthrust", 10_000, "LBS"),
        idle_fraction=_required(e, named, "IdleThrust"),
        military_fraction=_required(e, named, "MilThrust"),
        max_fraction=_required(e, named, "AugThrust") if has_afterburner else None,
        bypass_ratio=max(e.quantity("bypassratio", 0.0), 0.0),
        bleed=e.quantity("bleed", 0.0),
        tsfc=tsfc,
        corrects_tsfc=all(given.text for given in e.children("tsfc")[:1]),
        augmented_tsfc=_number_or_function(e.child("atsfc"), 1.7, reader),
        augmentation=method,
        spools=(spool(1, 30.0, 5.21, 1.0, 1.4), spool(2, 60.0, 25.18, 3.0, 2.0)),
        windmills=not e.quantity("disable-windmill", 0.0),
        injection=Injection(named["Injection"], seconds)
        if is_injected and "Injection" in named
        else None,
        has_water=bool(e.child("injection-time")),
    )


def _turboprop(e: Element, named: NamedFunctions, reader: Reader) -> Turboprop:
    for table in e.children("table"):
        if table.get("name") == "EnginePowerVC":  # the older form, with no <function> around it
            named = {"EnginePowerVC": read_table(table, reader)} | named
    if not (power := named_grid(e, "EnginePowerRPM_N1", 2, reader)):
        raise e.error(f"<{e.tag}> needs the table EnginePowerRPM_N1")
    e.accept("idlefuelflow")  # it is obsolete
    torque = e.child("ielumaxtorque")
    return Turboprop(
        idle_n1=e.quantity("idlen1", 30.0),
        max_n1=e.quantity("maxn1", 100.0),
        max_hp=e.required("maxpower").number(),  # 0 makes a dummy, for a host that adds the thrust
        psfc=e.positive("psfc"),
        lag=e.positive("n1idle_max_delay", 1.0),
        max_torque=torque.number() if torque else 0.0,
        power=power,
        power_factor=_required(e, named, "EnginePowerVC"),
        efficiency=named_grid(e, "CombustionEfficiency_N1", 1, reader),
        beta_range_end=min(max(e.quantity("betarangeend", 0.0) / 100, 0.0), 0.99999),
        reverse_power=e.quantity("reversemaxpower", 0.0) / 100,
        turbine_temperature=named_grid(e, "ITT_N1", 2, reader),
        temperature_lag=e.positive("itt_delay", 0.05),
        starter_n1=e.quantity("startern1", 0.0),
        max_starting_time=e.quantity("maxstartingtime", 0.0),
    )


def _brushless(e: Element, *_: object) -> Brushless:
    return Brushless(
        max_volts=e.positive("maxvolts", unit="VOLTS"),
        rpm_per_volt=e.positive("velocityconstant"),
        resistance=e.positive("coilresistance", unit="OHMS"),
        no_load_current=e.required("noloadcurrent").number(),
    )


def _rocket(e: Element, _: NamedFunctions, reader: Reader) -> LiquidRocket | SolidRocket:
    e.accept("maxthrottle")  # JSBSim reads it, but never uses it
    isp = _number_or_function(e.required("isp"), 0.0, reader)
    if table := e.child("thrust_table"):
        variation = e.child("variation")
        thrust, total = (
            1 + (variation.quantity(tag, 0.0) if variation else 0)
            for tag in ("thrust", "total_isp")
        )
        e.accept("minthrottle")
        buildup = e.quantity("builduptime", 0.0)
        return SolidRocket(isp, read_grid(table, 1, reader), buildup, thrust * total, total)
    e.accept("builduptime")
    if e.child("slfuelflowmax"):
        fuel = e.positive("slfuelflowmax", unit="LBS/SEC")
        oxidiser = e.quantity("sloxiflowmax", 0.0, "LBS/SEC")
        flow, ratio = fuel + oxidiser, oxidiser / fuel
    else:
        flow, ratio = e.positive("propflowmax", unit="LBS/SEC"), e.quantity("mixtureratio", 0.0)
    return LiquidRocket(isp, flow, ratio, e.quantity("minthrottle", 0.0))


def _required(e: Element, named: NamedFunctions, name: str) -> Expression:
    if name not in named:
        raise e.error(f"<{e.tag}> needs a <function> named {name}")
    return named[name]


def _number_or_function(element: Element | None, default: float, reader: Reader) -> Expression:
    if not element:
        return Number(default)
    if element.text:
        return Number(element.number())
    return read_function(element.child("function") or element, reader)


CORES: dict[str, Callable[[Element, NamedFunctions, Reader], Core]] = {
    "piston_engine": _piston,
    "turbine_engine": _turbine,
    "turboprop_engine": _turboprop,
    "electric_engine": lambda e, *_: Electric(e.quantity("power", 745.7, "WATTS")),
    "brushless_dc_motor": _brushless,
    "rocket_engine": _rocket,
}
