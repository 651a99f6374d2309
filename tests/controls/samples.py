"""Control XML that covers every component and operator, and inputs to drive it."""

import numpy as np

from jaxsim.parsers.functions import OPERATORS

A = "<input>t/a</input>"
CLIP = "<clipto><min>-0.7</min><max>0.5</max></clipto>"
TABLE = """<table><independentVar>t/b</independentVar><tableData>
    -1 3
    0.2 -2
    1.5 0.5</tableData></table>"""
TRAVERSE = "<traverse>{}</traverse>".format(
    "".join(
        f"<setting><position>{position}</position><time>{time}</time></setting>"
        for position, time in [(-1, 0), (0, 0.1), (0.01, 0.002), (0.5, 0.3), (2, 0.2)]
    )
)
RANGE = "<range><min>-28</min><max>23</max></range>"
GAINS = "<kp>1.5</kp><ki{}>4</ki><kd>0.02</kd>"


def signals(steps=400, seed=0):
    """Smooth, stepped and noisy inputs, and a flag that is −1, 0, 0.3 or 1."""
    rng = np.random.default_rng(seed)
    held = np.arange(steps) // 23
    return {
        "t/a": 1.3 * np.sin(np.arange(steps) / 19 + 0.7) + 0.1 * rng.normal(size=steps),
        "t/b": rng.uniform(-2, 2, steps)[held],
        "t/c": rng.uniform(0.5, 6, steps)[np.arange(steps) // 37],
        "t/flag": rng.choice([-1, 0, 0, 0, 0.3, 1], steps)[np.arange(steps) // 11],
    }


def each(tag, *bodies):
    return "\n".join(
        f'<{tag} name="t/{tag.split()[0]}{i}">{body}</{tag.split()[0]}>'
        for i, body in enumerate(bodies)
    )


def failing(component, failures):
    """Drives each failure of t/out from a different range of t/b."""
    return "".join(
        f"""<switch name="t/fail{i}"><test value="2">t/b gt {i - 1.5}
        t/b lt {i - 0.3}</test><output>t/out/malfunction/fail_{failure}</output></switch>"""
        for i, failure in enumerate(failures)
    ).join([component, ""])


def _operands(name, fewest, most):
    if name in ("and", "or", "not", "ifthen"):
        return ["<p>t/flag</p>", "<gt><p>t/a</p><v>0</v></gt>", "<p>-t/flag</p>"][
            : int(min(most, 3))
        ]
    if name == "switch":
        return ["<abs><p>t/b</p></abs>", "<p>t/a</p>", "<pi/>", "<p>t/c</p>"]
    if name == "interpolate1d":
        return [
            "<p>t/a</p>",
            *["<v>-1</v>", "<p>t/b</p>", "<v>0</v>", "<v>2</v>", "<p>t/c</p>", "<v>-1</v>"],
        ]
    if name.startswith("rotation"):
        angles = (
            f"<product><p>t/{x}</p><v>{k}</v></product>"
            for x, k in zip("abcbca", (9, 31, 7, 50, -8, 70), strict=True)
        )
        return [*angles, "<v>2</v>"][:most]
    if name == "mod":
        return ["<product><p>t/a</p><v>9</v></product>", "<sum><p>t/c</p><v>1</v></sum>"]
    return ["<p>t/a</p>", "<p>t/flag</p>", "<p>-t/c</p>"][: int(min(most, 3))]


def _grid(rows, columns, seed):
    values = np.random.default_rng(seed).normal(size=(len(rows), len(columns))).round(3)
    lines = [columns, *([row, *line] for row, line in zip(rows, values, strict=True))]
    return "\n".join(" ".join(map(str, line)) for line in lines)


def _table(axes, data):
    variables = "".join(
        f'<independentVar lookup="{lookup}">{name}</independentVar>' for lookup, name in axes
    )
    return f"<function><table>{variables}{data}</table></function>"


def _slices(seed):
    return (
        f'<tableData breakPoint="1">{_grid([-1, 0, 1], [-1, 1], seed)}</tableData>'
        f'<tableData breakPoint="3">{_grid([-0.5, 0.7], [-1.5, 0, 0.3, 1], seed + 1)}</tableData>'
        f'<tableData breakPoint="5">{_grid([-1, 1], [0, 1], seed + 2)}</tableData>'
    )


_WAYPOINTS = """<source_latitude unit="DEG">t/a</source_latitude>
    <source_longitude unit="DEG">t/b</source_longitude>
    <target_latitude unit="DEG">t/c</target_latitude>
    <target_longitude unit="DEG">-t/a</target_longitude>"""
_TWO = [("column", "t/b"), ("row", "-t/a")]
_LONG = "\n".join(
    f"{key:.4f} {np.cos(9 * key):.4f}"
    for key in np.linspace(-1, 1, 150) ** 3 + np.linspace(-0.2, 0.2, 150)
)

COMPONENTS = {
    "summer": each("summer", "", A, f"{A}<input>-t/b</input><bias>0.3</bias>{CLIP}")
    + '<summer name="t/count"><input>t/count</input><input>t/late</input><bias>1</bias></summer>'
    + f'<summer name="t/late">{A}<output>t/copy</output></summer>',
    "pure_gain": each("pure_gain", A, f"{A}<gain>-2</gain>{CLIP}", f"{A}<gain>-t/c</gain>")
    + f'<pure_gain name="Elevator  Gain">{A}<output>fcs/elevator-pos-deg</output></pure_gain>'
    + '<pure_gain name="t/rad"><input>/fdm/jsbsim/fcs[0]/mag-elevator-pos-rad</input></pure_gain>',
    "scheduled_gain": each("scheduled_gain", A + TABLE, f"{A}<gain>t/c</gain>{TABLE}"),
    "aerosurface_scale": each(
        "aerosurface_scale",
        A + RANGE,
        f"<input>t/flag</input>{RANGE}<domain><min>0</min><max>3</max></domain>",
        f"{A}{RANGE}<domain><min>-2</min><max>3</max></domain><gain>t/b</gain>",
        f"{A}{RANGE}<domain><max>3</max></domain><zero_centered>false</zero_centered>",
        f"{A}{RANGE}<zero_centered>FALSE</zero_centered>",
    ),
    "deadband": each(
        "deadband", A, f"{A}<width>0.8</width><gain>2</gain>", f"{A}<width>t/c</width>"
    ),
    "clipto": each(
        "summer",
        f'{A}<clipto type="cyclic"><min>-0.2</min><max>0.5</max></clipto>',
        f'{A}<clipto type="cyclic"><min>0</min><max>t/flag</max></clipto>',
        f"{A}<clipto><min>-0.5</min><max>t/b</max></clipto>",
    ),
    "filters": each("lag_filter", f"{A}<c1>3</c1>", f"{A}<c1>t/c</c1>{CLIP}")
    + each("washout_filter", f"{A}<c1>t/c</c1>")
    + each("lead_lag_filter", f"{A}<c1>2</c1><c2>t/b</c2><c3>0.5</c3><c4>t/c</c4>")
    + each(
        "second_order_filter",
        f"{A}<c1>0.5</c1><c2>2</c2><c3>30</c3><c4>1</c4><c5>t/c</c5><c6>40</c6>",
    ),
    "pid": each(
        "pid",
        *(
            A + GAINS.format(f' type="{scheme}"') + "<trigger>t/flag</trigger>"
            for scheme in ("rect", "trap", "ab2", "ab3", "unknown")
        ),
        A + GAINS.format("") + "<pvdot>-t/b</pvdot>" + CLIP,
        f"{A}<kp>t/b</kp><ki>t/c</ki>",
        f"{A}<kd>1</kd>",
    )
    + f'<pid name="t/standard" type="standard">{A}{GAINS.format("")}</pid>'
    + f'<pid name="t/set">{A}<ki>1</ki></pid>'
    + '<summer name="t/s"><input>t/b</input>'
    "<output>t/set/initial-integrator-value</output></summer>",
    "integrator": each(
        "integrator",
        f"{A}<c1>2</c1>",
        f'{A}<c1 type="ab3">t/c</c1><trigger>t/flag</trigger>{CLIP}',
        f'{A}<c1 type="unknown">2</c1><kp>1</kp>',
    ),
    "switch": each(
        "switch",
        '<test value="10">t/b ge 1</test><test value="20">t/b GE 0</test>',
        """<test value="-t/c">t/a &gt; 0
           <test logic="OR">t/flag == 1
              <test>t/b &lt;= t/a
                    t/flag != 0</test></test></test><default value="t/b"/>""",
        '<default value="t/switch2"/><test value="t/a">t/flag lt 0</test>',
        f'<default value="t/a"/><delay type="frames">4</delay>{CLIP}',
    ),
    "kinematic": each(
        "kinematic",
        f"<input>t/b</input>{TRAVERSE}",
        f"{A}{TRAVERSE}<noscale/>{CLIP}",
        f"<input>t/b</input>{TRAVERSE.replace('0.3', '0')}",
        f"<input>t/flag</input>{TRAVERSE}<output>gear/gear-pos-norm</output>",
    ),
    "actuator": each(
        "actuator",
        A,
        f"{A}<lag>t/c</lag>",
        f"{A}<lag>0</lag>",
        f"{A}<rate_limit>2</rate_limit>",
        f'{A}<rate_limit sense="incr">t/c</rate_limit>',
        f'{A}<rate_limit>9</rate_limit><rate_limit sense="decr">1</rate_limit>',
        f"{A}<deadband_width>0.5</deadband_width><hysteresis_width>0.3</hysteresis_width>",
        f"{A}<bias>0.1</bias><delay>0.05</delay>{CLIP}",
        f'{A}<delay type="frames">1</delay>',
    )
    + '<summer name="t/saturated"><input>t/actuator7/saturated</input></summer>'
    + failing(
        f"""<actuator name="t/out">{A}<lag>20</lag><rate_limit>5</rate_limit>{CLIP}
        <hysteresis_width>0.05</hysteresis_width><delay type="frames">3</delay></actuator>""",
        ("zero", "hardover", "stuck"),
    ),
    "sensor": each(
        "sensor",
        f"{A}<gain>0</gain><lag>0</lag><noise>0</noise>",
        f"{A}<lag>8</lag><drift_rate>0.2</drift_rate><gain>2</gain><bias>0.1</bias>{CLIP}",
        f"""{A}<delay>0.1</delay><quantization name="Level">
            <bits>5</bits><min>-1</min><max>1.1</max></quantization>""",
    )
    + '<summer name="t/level"><input>fcs/level</input></summer>'
    + failing(
        f'<sensor name="t/out">{A}<lag>20</lag><drift_rate>1</drift_rate>{CLIP}</sensor>',
        ("low", "high", "stuck"),
    ),
    "distributor": '<summer name="t/x"/><summer name="t/y"><input>t/y</input></summer>'
    + "".join(
        each(
            f'distributor type="{kind}"',
            """<case><test>t/a gt 0</test><property value="t/b">t/x</property></case>
            <case><test>t/b gt 0</test><property value="-t/x">t/y</property></case>
            <case><property value="t/y">t/c</property></case>""",
        )
        + f'<summer name="t/{kind}"><input>t/x</input><input>t/y</input></summer>'
        for kind in ("inclusive", "exclusive")
    ),
    "navigation": each(
        'angle unit="DEG"',
        '<source_angle>t/a</source_angle><target_angle unit="DEG">t/b</target_angle>',
        "<source_angle>t/c</source_angle><target_angle>t/b</target_angle>",
    )
    + each("waypoint_heading", _WAYPOINTS)
    + each('waypoint_distance unit="M"', _WAYPOINTS),
    "linear_actuator": each(
        "linear_actuator",
        A,
        f"{A}<module>3</module><versus>t/b</versus><bias>t/c</bias><gain>2</gain><lag>9</lag>",
        "<input>t/b</input><versus>-1</versus><module>9</module><reset>t/flag</reset>",
        f"{A}<set>t/b</set><rate>0.1</rate><hysteresis>0</hysteresis>",
    ),
    "operators": "\n".join(
        f'<fcs_function name="t/{name}"><function><{name}>{"".join(_operands(name, *counts))}'
        f"</{name}></function></fcs_function>"
        for name, counts in OPERATORS.items()
    ),
    "fcs_function": each(
        "fcs_function",
        f"{A}<function><p>t/b</p></function>{CLIP}",
        "<function><difference><p>t/b</p></difference></function>",
        "<function><roundmultiple><product><p>t/flag</p><v>2.5</v></product>"
        "</roundmultiple></function>",
        '<function name="t/live"><sum><p>t/a</p><p>t/later</p></sum></function>',
        "<function><max><sqrt><p>t/a</p></sqrt><asin><p>t/b</p></asin></max></function>",
    )
    + '<summer name="t/later"><input>t/b</input></summer>'
    + '<summer name="t/reader"><input>t/live</input></summer>',
    "tables": each(
        "fcs_function",
        f"<function>{TABLE}</function>",
        _table([("row", "t/a")], f"<tableData>{_LONG}</tableData>"),
        _table(_TWO, f"<tableData>{_grid([-1, 0, 0.4, 1], [-1, 0.5, 1], 1)}</tableData>"),
        _table(_TWO, f"<tableData>{_grid([-1, 1], [-1, -0.5, 0, 0.5, 1], 2)}</tableData>"),
        _table(_TWO, f"<tableData>{_grid([-1, 1], [5], 3)}</tableData>"),
        _table(_TWO, f"<tableData>{_grid([0], [-1, 1], 4)}</tableData>"),
        _table([*_TWO, ("table", "t/c")], _slices(5)),
        _table([*_TWO, ("table", "gear/gear-cmd-norm")], _slices(6).replace('"1"', '"0"')),
        _table(
            [*_TWO, ("table", "t/c"), ("axis4", "t/flag")],
            f'<tableData breakPoint="-1">{_slices(7)}</tableData>'
            f'<tableData breakPoint="0.5">{_slices(10)}</tableData>',
        ),
    ),
}
