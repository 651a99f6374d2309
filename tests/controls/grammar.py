"""Control files drawn from the whole grammar, less noise and what JSBSim leaves undefined."""

import random
import re

from jaxsim.parsers.functions import OPERATORS

INPUTS = ("t/a", "t/b", "t/c", "t/flag")
SPARE = ("t/spare0", "t/spare1", "/host/spare")  # declared, and open to any writer
_BUILT_IN = ("fcs/rudder-pos-rad", "fcs/rudder-pos-deg", "gear/gear-pos-norm", "ground/solid")
_READ_ONLY = ("fcs/mag-rudder-pos-rad", "simulation/sim-time-sec")
_RELATIONS = [
    *[
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "EQ",
        "NE",
        "LT",
        "LE",
        "GT",
        "GE",
        "==",
        "!=",
        "&lt;",
        "&lt;=",
        "&gt;",
        "&gt;=",
    ]
]
_FAILURES = {"actuator": ("zero", "hardover", "stuck"), "sensor": ("low", "high", "stuck")}


def tag(name, content="", /, **attributes):
    given = "".join(f' {key}="{value}"' for key, value in attributes.items() if value is not None)
    return f"<{name}{given}>{content}</{name}>"


class Grammar(random.Random):
    def __init__(self, seed, nudge=0):
        """Each ``nudge`` gives the same file with other last digits in its numbers."""
        super().__init__(seed)
        self.nudges = random.Random(nudge) if nudge else None

    def file(self, count):
        """The XML, and the properties to compare."""
        self.kinds = self.choices([*_BODIES, *["fcs_function"] * 6], k=count)
        self.names = [self.choice([f"t/n{i}", f"fcs/part-{i}", f"t/n[{i}]"]) for i in range(count)]
        self.readable = [*INPUTS * 4, *SPARE, *_BUILT_IN, *_READ_ONLY]
        self.writable = [*SPARE, *_BUILT_IN, *_READ_ONLY]
        for name, kind in zip(self.names, self.kinds, strict=True):
            self.writable += [f"{name}/malfunction/fail_{how}" for how in _FAILURES.get(kind, ())]
            self.writable += [f"{name}/initial-integrator-value"] * (kind == "pid")
            # A distance agrees to 1e-5 ft, which is too coarse for other components to work on.
            self.readable += [name] * (kind != "waypoint_distance")
            self.readable += [f"{name}/saturated"] * (kind == "actuator")
        self.templates, self.in_template = [], False
        parts = [tag("property", name) for name in INPUTS]
        parts += [tag("property", name, value=self.number()) for name in (*SPARE, SPARE[0])]
        parts += [self.section_function(kind) for kind in ("template", None, "template", "post")]
        self.readable.append("simulation/channel-dt")
        components = [self.component(*both) for both in zip(self.kinds, self.names, strict=True)]
        for first in range(0, count, 5):
            execute = self.maybe(self.choice(["t/flag", *SPARE]), 0.2, None)
            execrate = self.maybe(self.choice(["1", "2", "3.5"]), 0.2, None)
            body = "\n".join(components[first : first + 5])
            parts.append(tag("channel", body, name="part", execute=execute, execrate=execrate))
        compared = {*self.readable, *self.names} - {*INPUTS, "simulation/channel-dt"}
        return tag("system", "\n".join(parts), name="drawn"), sorted(compared)

    def maybe(self, text, chance=0.5, otherwise=""):
        return text if self.random() < chance else otherwise

    def some(self, draw, fewest, most):
        return "".join(draw() for _ in range(self.randint(fewest, most)))

    def number(self, low=-2.0, high=2.0):
        if self.random() < 0.15 and (whole := self.choice([0, 0, 1, -1])) >= low:
            return str(whole)
        text = self.choice(["{:.4f}", "{:+.3e}", "{:.5f}"]).format(self.uniform(low, high))
        return repr(float(text) * (1 + self.nudges.gauss(0, 1e-13))) if self.nudges else text

    def positive(self):
        return self.number(0.1, 9)

    def signal(self):
        name = self.choice(self.readable)
        if not name.startswith("/"):
            name = self.choice([name] * 6 + [f"/fdm/jsbsim/{name}", name.replace("/", "[0]/", 1)])
        return self.maybe("-", 0.2) + name

    def param(self, low=-2.0, high=2.0):
        return self.signal() if self.random() < 0.3 else self.number(low, high)

    def early_param(self):
        """For a setting that JSBSim reads as it loads."""
        return self.choice([*INPUTS, *SPARE]) if self.random() < 0.3 else self.number()

    def input(self):
        return tag("input", self.signal())

    def ends(self, name, draw, **attributes):
        return tag(name, tag("min", draw(-3, 0.5)) + tag("max", draw(-0.5, 3)), **attributes)

    def optional(self, **draws):
        return "".join(self.maybe(tag(name, draw())) for name, draw in draws.items())

    def delay(self):
        frames = tag("delay", self.randint(0, 5), type="frames")
        return self.choice(["", "", frames, tag("delay", self.number(0, 0.05))])

    def component(self, kind, name):
        body = _BODIES[kind](self)
        attributes = body[1] if isinstance(body, tuple) else {}
        body = body[0] if attributes else body
        # Another writer could put a kinematic above its last setting.
        if kind not in ("kinematic", "waypoint_distance"):
            cyclic = self.maybe("cyclic", 0.2, None)
            body += self.maybe(self.ends("clipto", self.param, type=cyclic), 0.6)
            body += self.maybe(tag("output", self.choice(self.writable)), 0.25)
        body += self.maybe("<!-- c -->stray<description>text</description><gian>2</gian>", 0.1)
        label = name.removeprefix("fcs/").replace("part-", "Part ")
        return tag(kind, body, name=label, **attributes)

    def section_function(self, kind):
        self.in_template, name = kind == "template", f"t/function{len(self.readable)}"
        if self.in_template:
            name = f"template{len(self.templates)}"
        body = self.expression(2)
        unread = [spare for spare in SPARE if spare.rpartition("/")[2] not in body] or [None]
        copy = None if self.in_template else self.maybe(self.choice(unread), 0.3, None)
        text = tag("function", body, name=name, type=kind, copyto=copy)
        (self.templates if self.in_template else self.readable).append(name)
        self.in_template = False
        return text

    def fcs_function(self):
        if self.random() < 0.15:
            text = tag("function", self.expression(2), name=(name := f"t/f{len(self.readable)}"))
            self.readable.append(name)
            return text
        copy = self.maybe(self.choice(SPARE), 0.15, None)
        return tag("function", self.expression(3), copyto=copy) + self.maybe(self.input(), 0.1)

    def expression(self, depth):
        if depth == 0 or self.random() < 0.15:
            apply = self.maybe(self.choice(self.templates or [None]), 0.15, None)
            signal = self.signal()
            apply = None if re.search(r"/f(unction)?\d", signal) else apply  # it may apply one too
            leaves = [tag(self.choice(["p", "property"]), signal, apply=apply)] * 5
            leaves += [tag(self.choice(["v", "value"]), self.number())] * 2 + [
                "<pi/>",
                self.table(),
            ]
            return self.choice(leaves + [tag("p", "#")] * 5 * self.in_template)
        name = self.choice(list(OPERATORS))
        fewest, most = OPERATORS[name]
        count = self.randint(fewest, int(min(most, fewest + 3)))
        count -= name == "interpolate1d" and count % 2 == 0
        operands = [self.expression(depth - 1 if count < 4 else 0) for _ in range(count)]

        def within(low, high, operand):  # JSBSim raises beyond these
            return tag("min", tag("max", operand + tag("v", low)) + tag("v", high))

        if name in ("and", "or", "not"):
            operands = [within(-1, 1, operand) for operand in operands]
        elif name in ("ifthen", "switch"):
            operands[0] = within(0, min(count - 2, 1 if name == "ifthen" else 9), operands[0])
        elif name == "mod":
            operands = [within(-99, 99, operands[0]), within(1, 9, operands[1])]
        elif name.startswith("rotation"):
            index = [tag("v", self.randint(1, 3))] * (count == 7)
            operands = [within(-80, 80, operand) for operand in operands[:6]] + index
        return tag(name, "".join(operands))

    def table(self):
        def keys(fewest=1):
            count = self.choice([fewest, 2, 3, 4, 9])
            return [key / 41 for key in sorted(self.sample(range(-99, 99), count))]

        def data(rank, breakpoint=None):
            if rank > 2:
                body = "".join(data(rank - 1, key) for key in keys(2)[:3])
                return body if breakpoint is None else tag("tableData", body, breakPoint=breakpoint)
            fewest = 1 if breakpoint is None else 2  # else one slice alone may ignore a NaN key
            columns = keys(fewest) if rank == 2 else []
            rows = [[key, *(self.number() for _ in columns or [0])] for key in keys(fewest)]
            text = "\n".join(" ".join(map(str, row)) for row in [columns, *rows])
            return tag("tableData", text, breakPoint=breakpoint)

        rank = self.choice([1, 1, 1, 2, 2, 3, 4])
        lookups = self.choice([("row", "column", "table"), ("axis1", "axis2", "axis3")])
        axes = [tag("independentVar", self.signal(), lookup=n) for n in (*lookups, "axis4")[:rank]]
        return tag("table", "".join(self.sample(axes, rank)) + data(rank))

    def test(self, depth=2, value=None):
        def comparison():
            return f"{self.signal()} {self.choice(_RELATIONS)} {self.param()}\n"

        body = self.some(comparison, 1, 2) + (
            self.maybe(self.test(depth - 1), 0.3) if depth else ""
        )
        return tag("test", body, logic=self.choice([None, "AND", "OR"]), value=value)

    def switch(self):
        parts = [self.test(value=self.param()) for _ in range(self.randint(0, 3))]
        parts += [self.maybe(tag("default", value=self.param()), 0.8)]
        parts += [self.maybe(tag("test", "t/a>0", value=7), 0.1)]
        return "".join(self.sample(parts, len(parts))) + self.delay()

    def distributor(self):
        def assignment():
            return tag("property", self.choice(self.writable), value=self.param())

        def case():
            return tag("case", self.maybe(self.test(), 0.8) + self.some(assignment, 0, 2))

        return self.some(case, 1, 3), {"type": self.choice(["inclusive", "exclusive"])}

    def kinematic(self):
        inner = [self.uniform(-1, 2) for _ in range(self.randint(0, 3))]
        inner = inner if self.random() < 0.2 else sorted(inner)
        settings = (
            tag("setting", tag("position", position) + tag("time", self.number(0, 0.2)))
            for position in (-1, *inner, 2)
        )
        return self.input() + tag("traverse", "".join(settings)) + self.maybe("<noscale/>")

    def pid(self, integral):
        scheme = self.choice([None, "rect", "trap", "ab2", "ab3", "other"])
        body = self.input() + self.optional(kp=self.param, trigger=self.signal)
        body += self.maybe(tag(integral, self.param(), type=scheme), 1 if integral == "c1" else 0.8)
        body += self.maybe(tag("kd", self.number(-0.01, 0.01)))
        body += self.maybe(tag("pvdot", self.signal()), 0.2)
        return body, {"type": self.maybe("standard", 0.3, None)}

    def filter(self, count):
        # The denominator stays positive, or rounding would grow without bound.
        draws = [self.early_param if i < count // 2 else self.rate for i in range(count)]
        return self.input() + "".join(tag(f"c{i + 1}", draw()) for i, draw in enumerate(draws))

    def rate(self):
        return "t/c" if self.random() < 0.3 else self.positive()

    def actuator(self):
        def limit():
            return tag("rate_limit", self.param(0, 20), sense=self.choice([None, "incr", "decr"]))

        widths = {"deadband_width": self.number, "hysteresis_width": lambda: self.number(0, 2)}
        stages = self.optional(lag=self.rate, bias=self.number, **widths)
        return self.input() + stages + self.some(limit, 0, 2) + self.delay()

    def sensor(self):
        stages = self.optional(lag=self.positive, drift_rate=self.number, gain=self.number)
        stages += self.optional(bias=self.number) + self.delay()
        if self.random() < 0.3:  # a NaN's level depends on the processor
            steps = tag("bits", self.randint(0, 12)) + tag("min", -1.31) + tag("max", 1.7)
            return tag("input", self.choice(INPUTS)) + stages + tag("quantization", steps)
        return self.input() + stages

    def linear_actuator(self):
        params = self.optional(**dict.fromkeys(("set", "versus", "bias"), self.early_param))
        numbers = self.optional(module=self.number, hysteresis=self.number, rate=self.number)
        last = self.optional(gain=self.number, lag=self.number, reset=lambda: "t/flag")
        return self.input() + params + numbers + last

    def bearing(self, name, choices):
        return tag(name, self.choice(choices), unit=self.choice([None, "RAD", "DEG"]))

    def angle(self):
        source, target = self.sample(INPUTS, 2)  # JSBSim's arccosine is 1e-8 off at zero
        body = self.bearing("source_angle", [source]) + self.bearing("target_angle", [target])
        return body, {"unit": self.choice([None, "RAD", "DEG"])}

    def waypoint(self, units):
        # On one meridian, JSBSim's rounding decides between π and −π. These also never reach the
        # antipode, where we differ on purpose.
        ends = zip(("source", "target"), self.sample(["t/a", "t/flag"], 2), strict=True)
        body = "".join(
            self.bearing(f"{end}_latitude", ["t/flag", "-t/flag"])
            + self.bearing(f"{end}_longitude", [longitude])
            for end, longitude in ends
        )
        return body, {"unit": self.choice([None, *units])}


_BODIES = {
    "summer": lambda g: g.some(g.input, 0, 3) + g.optional(bias=g.number),
    "pure_gain": lambda g: g.input() + g.optional(gain=g.param),
    "scheduled_gain": lambda g: g.input() + g.table() + g.optional(gain=g.param),
    "aerosurface_scale": lambda g: (
        g.input()
        + g.ends("range", g.number)
        + g.maybe(g.ends("domain", g.number))
        + g.optional(gain=g.param, zero_centered=lambda: g.choice(["0", "false", "true", "FALSE"]))
    ),
    "deadband": lambda g: g.input() + g.optional(width=g.param, gain=g.number),
    "lag_filter": lambda g: g.filter(1),
    "washout_filter": lambda g: g.filter(1),
    "lead_lag_filter": lambda g: g.filter(4),
    "second_order_filter": lambda g: g.filter(6),
    "pid": lambda g: g.pid("ki"),
    "integrator": lambda g: g.pid("c1"),
    "switch": Grammar.switch,
    "distributor": Grammar.distributor,
    "kinematic": Grammar.kinematic,
    "actuator": Grammar.actuator,
    "sensor": Grammar.sensor,
    "linear_actuator": Grammar.linear_actuator,
    "angle": Grammar.angle,
    "waypoint_heading": lambda g: g.waypoint(["RAD", "DEG"]),
    "waypoint_distance": lambda g: g.waypoint(["FT", "M"]),
    "fcs_function": Grammar.fcs_function,
}
