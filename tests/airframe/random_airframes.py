"""Airframes, starts and weather drawn at random from all that JSBSim's airframe readers take."""

import random

ENGINES = ("piston", "turbine", "turboprop", "electric", "brushless", "liquid", "solid")
# By the unit that a value is drawn in: the other units that it may be written in, with their sizes.
_UNITS = {
    "IN": {"FT": 12, "M": 39.37},
    "FT": {"IN": 1 / 12, "M": 3.28, "CM": 0.0328},
    "FT2": {"M2": 10.76, "IN2": 1 / 144, "CM2": 0.001076},
    "LBS": {"KG": 2.205, "SLUG": 32.2},
    "SLUG*FT2": {"KG*M2": 0.7375},
    "RAD": {"DEG": 0.01745},
    "IN3": {"LTR": 61.0, "CC": 0.061, "FT3": 1728},
    "HP": {"WATTS": 0.001341},
    "WATTS": {"HP": 745.7},
    "INHG": {"PA": 1 / 3386, "PSI": 2.036, "ATM": 29.92},
    "GAL": {"LTR": 0.264, "IN3": 1 / 231},
    "LBS/GAL": {"KG/L": 8.345},
    "LBS/HP*HR": {"KG/KW*HR": 1.644},
    "LBS/SEC": {"KG/SEC": 2.205, "N/SEC": 0.2248},
    "LBS/MIN": {"KG/MIN": 2.205},
}


def tag(element, *content, **attributes):
    written = "".join(f' {key}="{value}"' for key, value in attributes.items() if value is not None)
    return f"<{element}{written}>{''.join(map(str, content))}</{element}>\n"


def table(name, rows, columns=(), **attributes):
    lines = [columns, *rows] if columns else rows
    text = "\n".join(" ".join(f"{x:.6g}" for x in line) for line in lines)
    return tag(
        attributes.pop("element", "table"),
        tag("tableData", f"\n{text}\n"),
        name=name,
        type="internal",
    )


def tables_last(content):
    """JSBSim can miss an engine's or a propeller's table that comes before its other elements."""
    return sorted(content, key=lambda element: element.startswith("<table"))


def product(*factors):
    return tag("product", *(tag("p" if isinstance(x, str) else "v", x) for x in factors))


class RandomAirframe:
    """With ``is_full``, it has every engine and every optional element."""

    def __init__(self, seed, is_full=False):
        self.rng, self.is_full = random.Random(seed), is_full
        self.tanks, self.settings, self.inputs = [], {}, {}
        kinds = ENGINES if is_full else self.rng.choices(ENGINES, k=self.rng.randint(0, 3))
        engines = [self.engine(kind, index) for index, kind in enumerate(kinds)]
        rates = self.values({"refuel-rate": (20, 90, "LBS/MIN"), "dump-rate": (20, 90, "LBS/MIN")})
        propulsion = tag("propulsion", *engines, *self.tanks, rates, self.functions("propulsion"))
        self.parts = [self.metrics(), self.mass(), self.contacts(), self.external()]
        self.parts += [propulsion * bool(engines), self.aerodynamics()]
        if engines and not is_full:
            self.inputs |= self.some({"propulsion/refuel": 1, "propulsion/fuel_dump": 1}, 0.2)
        self.conditions = self.start() | self.weather() | self.settings

    def write(self, folder, systems=""):
        path = folder / "random" / "random.xml"
        path.parent.mkdir(exist_ok=True)
        header = tag(
            "fileheader",
            *(tag(x, 1) for x in ("author", "filecreationdate", "version", "description")),
        )
        path.write_text(
            tag(
                "fdm_config",
                header,
                *self.parts,
                systems,
                name="random",
                version="2.0",
                release="PRODUCTION",
            )
        )
        return path

    def often(self, chance=0.5):
        return self.rng.random() < chance or self.is_full

    def some(self, options, chance=0.5):
        return {name: value for name, value in options.items() if self.often(chance)}

    def unit(self, unit):
        sizes = {unit: 1, None: 1, **_UNITS.get(unit, {})}
        chosen = self.rng.choice(list(sizes))
        return chosen, sizes[chosen]

    def value(self, name, low, high, unit=None):
        unit, size = self.unit(unit)
        return tag(name, f"{self.rng.uniform(low, high) / size:.6g}", unit=unit)

    def values(self, ranges, chance=0.5):
        return "".join(self.value(name, *x) for name, x in self.some(ranges, chance).items())

    def triplet(self, element, reach, unit="IN", axes="xyz", **attributes):
        unit, size = self.unit(unit)
        parts = (tag(x, f"{self.rng.uniform(-reach, reach) / size:.6g}") for x in axes)
        return tag(element, *parts, unit=unit, **attributes)

    def functions(self, part):
        """One runs before the part and one after, so they see different frames' values."""
        body = tag(
            "sum",
            *(
                tag("p", x)
                for x in ("inertia/weight-lbs", "forces/fbx-total-lbs", "forces/fbx-aero-lbs")
            ),
        )
        kinds = self.some({"pre": None, "post": "post"}, 0.3)
        return "".join(
            tag("function", body, name=f"t/{part}-{name}", type=kind)
            for name, kind in kinds.items()
        )

    def inertia(self, size):
        moments = {f"i{x}{x}": (size, 1.5 * size, "SLUG*FT2") for x in "xyz"}
        products = {f"i{x}": (-0.1 * size, 0.1 * size, "SLUG*FT2") for x in ("xy", "xz", "yz")}
        return self.values(moments, 1) + self.values(products)

    def metrics(self):
        needed = {"wingarea": (120, 200, "FT2"), "wingspan": (25, 40, "FT"), "chord": (4, 6, "FT")}
        if not self.often(0.9):
            needed["chord"] = (0, 0)
        tails = {f"{x}tailarea": (10, 30, "FT2") for x in "hv"} | {
            f"{x}tailarm": (10, 20, "FT") for x in "hv"
        }
        points = (
            self.triplet("location", 6, name=x)
            for x in ("AERORP", "EYEPOINT", "VRP")
            if self.often(0.8)
        )
        optional = self.values(tails | {"wing_incidence": (0, 0.05, "RAD")})
        return tag("metrics", self.values(needed, 1), optional, *points, self.functions("metrics"))

    def mass(self):
        payloads = []
        for shape in ("tube", "cylinder", "sphere", "ball", None):
            sizes = self.values({"radius": (0.2, 1, "FT"), "length": (1, 3, "FT")}, 0.8)
            form = tag("form", sizes, shape=shape) if shape else self.inertia(5)
            content = self.value("weight", 20, 150, "LBS"), self.triplet("location", 30), form
            payloads += [tag("pointmass", *content, name="load")] * self.often(0.4)
        return tag(
            "mass_balance",
            *(self.inertia(1500), self.value("emptywt", 1500, 2500, "LBS")),
            *(self.triplet("location", 4, name="CG"), *payloads, self.functions("mass")),
            negated_crossproduct_inertia=self.rng.choice([None, "true", "false"]),
        )

    def contacts(self):
        strut = {
            "spring_coeff": (900, 2000),
            "damping_coeff": (90, 200),
            "damping_coeff_rebound": (90, 200),
        }
        friction = {f"{x}_friction": (0.1, 0.9) for x in ("static", "dynamic", "rolling")}
        extras = [
            tag("retractable", 1) + tag("max_steer", 20, unit="DEG") + tag("brake_group", "LEFT"),
            tag("castered", 1)
            + self.triplet("orientation", 0.1, "RAD")
            + table("CORNERING_COEFF", [(0, 0), (9, 1)]),
            tag("strut_force", tag("function", product(-100, "aero/qbar-psf"))),
        ]
        contacts = (
            tag(
                "contact",
                self.triplet("location", 80),
                self.values(strut | friction),
                extra,
                type=kind,
                name="c",
            )
            for kind, extra in zip(("BOGEY", "BOGEY", "STRUCTURE"), extras, strict=True)
            if self.often(0.6)
        )
        return tag("ground_reactions", *contacts, self.functions("ground"))

    def external(self):
        loads = []
        for index, frame in enumerate(("BODY", "LOCAL", "WIND", "INERTIAL")):
            kind, name = ("force", "moment")[self.rng.random() < 0.3], f"load{index}"
            content = [
                self.triplet("direction", 1),
                self.triplet("location", 20) * (kind == "force"),
            ]
            if self.often(0.3):
                if self.rng.random() < 0.5:
                    content.append(
                        tag("function", product(self.rng.uniform(-3, 3), "aero/qbar-psf"))
                    )
                else:
                    ending = "" if kind == "force" else "-lbsft"
                    self.settings[f"external_reactions/{name}/magnitude{ending}"] = 80.0
                loads.append(tag(kind, *content, name=name, frame=frame))
        return tag("external_reactions", *loads, self.functions("external"))

    def aerodynamics(self):
        names, frame = self.rng.choice(
            [(("DRAG", "SIDE", "LIFT"), None), (("AXIAL", "SIDE", "NORMAL"), None)]
            + [("XYZ", frame) for frame in (None, "BODY", "STABILITY", "WIND")]
        )
        sign = -1 if names == "XYZ" and frame in (None, "BODY") else 1
        span, chord, beta = "metrics/bw-ft", "metrics/cbarw-ft", "aero/beta-rad"
        terms = [
            [
                (0.03 * sign,),
                (0.05 * sign, "aero/cl-squared"),
                (0.01 * sign, "aero/stall-hyst-norm"),
            ],
            [(-0.4, beta), (0.1, "aero/bi2vel", "aero/betadot-rad_sec")],
            [
                (0.2 * sign,),
                (4.5 * sign, "aero/alpha-wing-rad"),
                (sign, "aero/ci2vel", "aero/alphadot-rad_sec"),
            ],
            [(-0.08, span, beta), (-0.4, span, "aero/bi2vel", "velocities/p-aero-rad_sec")],
            [
                (-0.8, chord, "aero/alpha-rad"),
                (-10, chord, "aero/ci2vel", "velocities/q-aero-rad_sec"),
            ],
            [(0.07, span, beta), (-0.1, span, "aero/bi2vel", "velocities/r-aero-rad_sec")],
        ]
        frames = [frame] * 3 + [self.rng.choice([None, "BODY", "STABILITY", "WIND"])] * 3
        axes = []
        for index, name in enumerate((*names, "ROLL", "PITCH", "YAW")):
            functions = (
                tag(
                    "function",
                    product("aero/qbar-area", self.rng.uniform(0.7, 1.3), *term),
                    name=f"aero/term{index}{number}",
                    apply_at_cg="true" if index < 3 and self.rng.random() < 0.3 else None,
                )
                for number, term in enumerate(terms[index])
            )
            axes.append(tag("axis", *functions, name=name, frame=frames[index]))
        options = {
            "alphalimits": tag("min", -0.1) + tag("max", self.rng.uniform(0.05, 0.3)),
            "hysteresis_limits": tag("min", 0.02) + tag("max", self.rng.uniform(0.04, 0.2)),
            "aero_ref_pt_shift_x": tag("function", product(0.3, "velocities/mach")),
        }
        optional = (tag(name, content) for name, content in self.some(options).items())
        return tag("aerodynamics", self.functions("aero"), *optional, *axes)

    def tank(self, kind="FUEL", grain=None):
        content = [self.triplet("location", 30), self.value("capacity", 150, 200, "LBS")]
        content += [
            self.value("contents", 60, 140, "LBS"),
            self.triplet("drain_location", 30) * self.often(0.3),
        ]
        if grain == "FUNCTION":
            contents = f"propulsion/tank[{len(self.tanks)}]/contents-lbs"
            moments = (
                tag(
                    f"i{x}{x}",
                    tag("function", product(self.rng.random(), "aero/qbar-psf")),
                    unit=self.unit("SLUG*FT2")[0],
                )
                for x in "xyz"
            )
            content.append(tag("grain_config", *moments, type=grain))
            self.settings[contents] = 90.0
        elif grain:
            sizes = self.value("length", 20, 40, "IN"), self.value("bore_diameter", 1, 3, "IN")
            content += [self.value("radius", 4, 8, "IN"), tag("grain_config", *sizes, type=grain)]
        else:
            optional = {
                "radius": (4, 12, "IN"),
                "inertia_factor": (0.2, 1),
                "temperature": (40, 70),
            }
            optional |= {"unusable-volume": (0, 3, "GAL"), "standpipe": (10, 100, "LBS")}
            content += [self.values(optional | {"density": (5, 7, "LBS/GAL")})]
            content += [tag("type", self.rng.choice(["AVGAS", "JP-4", "RP-1"])) * self.often(0.3)]
            content += [tag("priority", 1) * self.often()]
            flow = {
                f"propulsion/tank[{len(self.tanks)}]/external-flow-rate-pps": self.rng.uniform(
                    -1, 1
                )
            }
            self.inputs |= {} if self.is_full else self.some(flow, 0.2)
        self.tanks.append(tag("tank", *content, type=kind))
        return tag("feed", len(self.tanks) - 1)

    def engine(self, kind, index):
        self.name, self.index = f"propulsion/engine[{index}]", index
        core, thruster, feeds = getattr(self, kind)()
        throttle = f"fcs/throttle-cmd-norm[{index}]"
        self.settings.setdefault(throttle, self.rng.uniform(0.5, 0.9))
        self.inputs.setdefault(throttle, self.rng.uniform(0.3, 1))
        mount = [
            self.triplet("location", 25),
            self.triplet("orient", 0.1, "RAD", ("roll", "pitch", "yaw")),
        ]
        if thruster.startswith("<propeller"):
            mount += [tag("sense", self.rng.choice([-1, 1])), self.values({"p_factor": (1, 30)})]
        elif self.rng.random() < 0.3 and not self.is_full:
            mount[1] = tag("pointing", tag("x", 0.9), tag("y", 0.1), tag("z", -0.2))
        return tag("engine", core, tag("thruster", thruster, *mount), *feeds)

    def propeller(self, hp, rpm, is_governed, diameter=6.0):
        """It absorbs about this power at this speed."""
        absorbed = hp * 550 / (0.002 * (rpm / 60) ** 3 * diameter**5)
        content = [self.value("diameter", diameter, 1.05 * diameter, "FT"), tag("numblades", 2)]
        content += [self.value("ixx", 1, 2, "SLUG*FT2")]
        content += [
            self.values({"gearratio": (1, 1.1), "ct_factor": (0.9, 1.1), "cp_factor": (0.9, 1.1)})
        ]
        ratios, angles = (0, 0.6, 1.2, 3), (-10, 10, 25, 60) if is_governed else (25,)
        for name, size in (("C_THRUST", 0.8 * absorbed), ("C_POWER", absorbed)):
            rows = [(j, *(size * (0.35 + abs(x) / 25 - 0.5 * j) for x in angles)) for j in ratios]
            content.append(table(name, rows, angles if is_governed else ()))
        for name, top in self.some(
            {"CT_MACH": 1, "CP_MACH": 1, "CT_RPM_FACTOR": 4000, "CP_RPM_FACTOR": 4000}, 0.3
        ).items():
            content.append(table(name, [(0, 0.95), (top, self.rng.uniform(1, 1.1))]))
        if is_governed:
            limits = {
                "minpitch": 12,
                "maxpitch": 55,
                "reversepitch": -8,
                "minrpm": 0.7 * rpm,
                "maxrpm": rpm,
            }
            content += [
                *(tag(*item) for item in limits.items()),
                tag("constspeed", 1) * self.often(),
            ]
            self.settings[f"fcs/advance-cmd-norm[{self.index}]"] = self.rng.uniform(0.5, 1)
            self.inputs |= (
                {} if self.is_full else self.some({f"fcs/feather-cmd-norm[{self.index}]": 1}, 0.2)
            )
        return tag("propeller", *tables_last(content), version=self.rng.choice([None, "1.1"]))

    def piston(self):
        options = {
            **{"displacement": (300, 380, "IN3"), "maxhp": (150, 200, "HP"), "cycles": (4, 4)},
            **{"idlerpm": (500, 700), "maxrpm": (2500, 2900), "minmp": (6, 10, "INHG")},
            **{"maxmp": (27, 29, "INHG"), "stroke": (3.8, 4.6, "IN"), "bore": (4, 5, "IN")},
            **{
                "compression-ratio": (7, 9),
                "volumetric-efficiency": (0.75, 0.9),
                "cylinders": (4, 6),
            },
            **{
                "man-press-lag": (0.2, 1),
                "ram-air-factor": (0.3, 1),
                "peak-piston-speed": (80, 120),
            },
            **{
                "static-friction": (1, 2, "HP"),
                "dynamic-fmep": (15e3, 2e4),
                "static-fmep": (4e4, 5e4),
            },
            **{"sparkfaildrop": (0, 0.2), "bsfc": (0.3, 0.4, "LBS/HP*HR"), "minthrottle": (0, 0.2)},
            **{"maxthrottle": (0.8, 1), "air-intake-impedance-factor": (0.1, 0.3)},
            **{
                "cooling-factor": (0.3, 0.7),
                "cylinder-head-mass": (1, 3),
                "starter-rpm": (900, 1500),
            },
            **{"starter-torque": (50, 90), "oil-pressure-relief-valve-psi": (50, 80)},
            **{"design-oil-temp-degK": (340, 370), "oil-pressure-rpm-max": (1500, 3000)},
            **{"oil-viscosity-index": (0.1, 0.4)},
        }
        content = [self.values(options)]
        content += [table("MIXTURE", [(0.04, 0.5), (0.08, 1), (0.13, 0.7)]) * self.often()]
        content += [table("COMBUSTION", [(0, 1), (2, 0.4)]) * self.often()]
        if self.often(0.4):
            stages = 3 if self.is_full else self.rng.randint(1, 3)
            content += [
                tag("numboostspeeds", stages),
                tag("boostmanual", int(self.rng.random() < 0.3)),
            ]
            content += [tag("boostoverride", int(self.rng.random() < 0.3))]
            content += [self.values({"takeoffboost": (2, 4), "boost-loss-factor": (0.5, 2)})]
            for n in range(1, stages + 1):
                rated = {
                    "boost": (1, 2),
                    "power": (150, 200),
                    "rpm": (2400, 2700),
                    "altitude": (2000 * n,) * 2,
                }
                content.append(self.values({f"rated{name}{n}": x for name, x in rated.items()}, 1))
        self.settings[f"fcs/mixture-cmd-norm[{self.index}]"] = self.rng.uniform(0.65, 0.75)
        feeds = [self.tank() for _ in range(self.rng.randint(1, 2))]
        return (
            tag("piston_engine", *tables_last(content)),
            self.propeller(110, 2400, self.often()),
            feeds,
        )

    def turbine(self):
        options = {
            **{"bypassratio": (0, 3), "bleed": (0, 0.1), "atsfc": (1.5, 2), "idlen1": (25, 35)},
            **{
                "idlen2": (55, 65),
                "maxn1": (98, 105),
                "maxn2": (98, 105),
                "injection-N1-inc": (0, 4),
            },
            **{"injection-N2-inc": (0, 4), "ignitionn1": (4, 6), "ignitionn2": (20, 26)},
            **{f"n{n}{x}": (1, 3) for n in "12" for x in ("spinup", "startrate", "spindown")},
        }
        content = [
            self.values(options),
            self.values({"milthrust": (600, 900), "maxthrust": (1000, 1400)}, 1),
        ]
        content += [tag("augmented", int(self.often())), tag("augmethod", self.rng.randint(0, 2))]
        content += [
            tag("injected", int(self.often())),
            self.values({"injection-time": (0.1, 1)}, 0.8),
        ]
        content += [tag("disable-windmill", self.rng.randint(0, 1)) * self.often()]
        content += [
            self.rng.choice(
                [self.value("tsfc", 0.5, 1), tag("tsfc", product(0.7, "atmosphere/theta"))]
            )
        ]
        functions = {"IdleThrust": 0.05, "MilThrust": 1, "AugThrust": 1, "Injection": 1.2}
        functions |= self.some(
            {f"N{n}Spool{x}": self.rng.uniform(5, 20) for n in "12" for x in ("Up", "Down")}, 0.2
        )
        content += [
            tag("function", product(x, "atmosphere/sigma"), name=name)
            for name, x in functions.items()
        ]
        content += [
            tag("function", product(2, "propulsion/engine[#]/n1"), name="t/n1-#", type="post")
        ]
        if not self.is_full:
            self.inputs |= self.some({f"{self.name}/injection_cmd": 1})
            self.inputs |= self.some({f"{self.name}/{x}": 1 for x in ("seized", "stalled")}, 0.1)
            self.inputs |= self.some({"propulsion/cutoff_cmd": 1}, 0.1)
            self.inputs |= self.some(
                {f"fcs/throttle-cmd-norm[{self.index}]": self.rng.uniform(1, 2)}, 0.4
            )
        return tag("turbine_engine", *content), tag("direct"), [self.tank()]

    def turboprop(self):
        options = {"idlen1": (50, 60), "maxn1": (98, 104), "n1idle_max_delay": (0.5, 1.5)}
        options |= {"betarangeend": (20, 60), "reversemaxpower": (40, 80), "itt_delay": (0.05, 0.5)}
        options |= {"startern1": (18, 22), "maxstartingtime": (20, 40), "idlefuelflow": (5, 9)}
        content = [self.values(options | {"ielumaxtorque": (2000, 3000)})]
        content += [self.values({"maxpower": (200, 260), "psfc": (0.5, 0.7)}, 1)]
        content += [tag("function", product(1, "atmosphere/delta"), name="EnginePowerVC")]
        content += [table("EnginePowerRPM_N1", [(0, 0, 150), (3000, 10, 280)], (40, 105))]
        content += [table("ITT_N1", [(0, 20, 400), (60, 60, 550), (130, 80, 900)], (0, 1))]
        content += [table("CombustionEfficiency_N1", [(50, 0.4), (105, 1)]) * self.often()]
        self.inputs |= {} if self.is_full else self.some({f"{self.name}/reverser": 1}, 0.3)
        return (
            tag("turboprop_engine", *content),
            self.propeller(150, 2000, self.often(0.8)),
            [self.tank()],
        )

    def electric(self):
        if self.rng.random() < 0.3 and not self.is_full:
            return tag("electric_engine", self.value("power", 300, 700, "WATTS")), tag("direct"), []
        core = tag("electric_engine", self.value("power", 6e4, 9e4, "WATTS"))
        return core, self.propeller(80, 2200, self.rng.random() < 0.5), []

    def brushless(self):
        needed = {"maxvolts": (390, 410), "velocityconstant": (8, 9), "coilresistance": (0.2, 0.3)}
        core = tag("brushless_dc_motor", self.values(needed | {"noloadcurrent": (1, 5)}, 1))
        return core, self.propeller(60, 2200, is_governed=False), []

    def rocket(self, *content):
        isp = self.rng.choice(
            [
                self.value("isp", 200, 300),
                tag("isp", tag("function", product(250, "atmosphere/theta"))),
            ]
        )
        nozzle = self.rng.choice(
            [tag("nozzle", self.value("area", 0.01, 0.05, "FT2")), tag("direct")]
        )
        limits = self.values(
            {"minthrottle": (0.1, 0.45), "maxthrottle": (1, 1), "builduptime": (0.1, 0.4)}
        )
        return tag("rocket_engine", isp, limits, *content), nozzle

    def liquid(self):
        flows = self.rng.choice(
            [
                {"slfuelflowmax": (0.5, 1, "LBS/SEC"), "sloxiflowmax": (1, 2, "LBS/SEC")},
                {"propflowmax": (1, 3, "LBS/SEC"), "mixtureratio": (1, 3)},
            ]
        )
        return *self.rocket(self.values(flows, 1)), [self.tank(), self.tank("OXIDIZER")]

    def solid(self):
        thrust = table("thrust", [(0, 300), (0.5, 700), (60, 400)], element="thrust_table")
        variation = tag("variation", self.values({"thrust": (-0.1, 0.1), "total_isp": (-0.1, 0.1)}))
        self.inputs[f"fcs/throttle-cmd-norm[{self.index}]"] = 1.0
        grain = self.rng.choice(["CYLINDRICAL", "ENDBURNING", "FUNCTION"])
        return *self.rocket(thrust, variation * self.often()), [self.tank(grain=grain)]

    def start(self):
        ranges = {
            "ic/h-sl-ft": (2000, 8000),
            "ic/lat-geod-rad": (-1.3, 1.3),
            "ic/long-gc-rad": (-3, 3),
        }
        ranges |= {"ic/phi-rad": (-3, 3), "ic/theta-rad": (-1.2, 1.2), "ic/psi-true-rad": (0.3, 6)}
        ranges |= {"ic/u-fps": (140, 200), "ic/v-fps": (-15, 15), "ic/w-fps": (-10, 25)}
        ranges |= {f"ic/{x}-rad_sec": (-0.3, 0.3) for x in "pqr"} | {
            "ic/terrain-elevation-ft": (0, 900)
        }
        return {name: self.rng.uniform(*x) for name, x in ranges.items()}

    def weather(self):
        """Temperature and pressure come first, as JSBSim converts a humidity when it is set."""
        ranges = {"delta-T": (-30, 30), "SL-graded-delta-T": (-30, 30), "P-sl-psf": (2050, 2170)}
        overrides = {
            "temperature": (480, 530),
            "pressure": (1700, 1900),
            "density": (0.0019, 0.0022),
        }
        ranges = self.some(ranges, 0.4) | self.some(
            {f"override/{n}": x for n, x in overrides.items()}, 0.1
        )
        ranges = {
            name: x for name, x in ranges.items() if not (self.is_full and "override" in name)
        }
        humidities = {"RH": (0, 110), "dew-point-R": (460, 530), "vapor-pressure-psf": (0, 25)}
        humidities |= {"vapor-fraction-ppm": (0, 20_000)}
        ranges |= self.some(dict([self.rng.choice(list(humidities.items()))]))
        ranges |= {
            f"wind-{x}-fps": (-15, 15) for x in ("north", "east", "down")[: self.rng.randint(2, 3)]
        }
        options = self.some(
            {"simulation/gravity-model": 0.0, "simulation/gravitational-torque": 1.0}, 0.2
        )
        return {f"atmosphere/{name}": self.rng.uniform(*x) for name, x in ranges.items()} | options
