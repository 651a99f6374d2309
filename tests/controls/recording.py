"""Flies an aircraft in JSBSim under random controls, and records what its controls read and write.

It finds those properties in the XML by itself, so that it shares no mistake with our parser.
"""

import re
from dataclasses import dataclass

import jsbsim
import numpy as np
from lxml import etree

from tests import oracle

_PARSER = etree.XMLParser(remove_comments=True, remove_pis=True)
_NAME = re.compile(r"-?[A-Za-z_/][\w./\[\]-]*")
_SURFACE = re.compile(r"fcs/(?:mag-)?([\w-]+)-pos-(?:rad|deg)")
_LEVER = re.compile(r"fcs/(?:throttle|mixture|advance|feather)-pos-norm(\[\d+])?")
_RATES = {f"velocities/{axis}i-rad_sec" for axis in "pqr"}
_SENSED = {
    "gyro": _RATES,
    "accelerometer": _RATES
    | {f"accelerations/{axis}idot-rad_sec2" for axis in "pqr"}
    | {name for a in "xyz" for name in (f"forces/fb{a}-total-lbs", f"inertia/cg-{a}-in")}
    | {"inertia/mass-slugs"},
}
_PILOT = {  # property: low, high, and mean seconds between moves
    **{f"fcs/{a}-cmd-norm": (-0.6, 0.6, 0.5) for a in ("aileron", "elevator", "rudder", "steer")},
    **{f"fcs/{a}-trim-cmd-norm": (-0.2, 0.2, 2) for a in ("pitch", "roll", "yaw")},
    **{
        f"fcs/{a}-cmd-norm": (0, 1, 2)
        for a in ("flap", "speedbrake", "spoiler", "left-brake", "right-brake")
    },
}


@dataclass
class Recording:
    inputs: dict  # as the controls start; with what they write, if the airframe changes it too
    outputs: dict  # as they end


def record(path, seconds, seed):
    rng = np.random.default_rng(seed)
    reads, writes, switches = _survey(_sections(path))
    plain = oracle.load(path)
    exists = plain.get_property_manager().hasNode
    undeclared = sorted(name for name in reads if not exists(name))
    names = sorted(reads | set(filter(exists, writes)))

    def add_taps(folder):
        """Functions of a first system are latched just before and after the channels."""
        taps = etree.Element("system", name="taps")
        for name in undeclared:
            etree.SubElement(taps, "property").text = name
        for when in ("pre", "post"):
            for i, name in enumerate(names):
                tap = etree.SubElement(taps, "function", name=f"tap/{when}{i}", type=when)
                etree.SubElement(tap, "property").text = name
        tree = etree.parse(folder / path.name)
        tree.getroot().insert(0, taps)
        tree.write(folder / path.name)

    fdm = oracle.load(path, change=add_taps)
    node = fdm.get_property_manager().get_node
    taps = [[node(f"tap/{when}{i}") for i in range(len(names))] for when in ("pre", "post")]
    engines = fdm.get_propulsion().get_num_engines()
    levers = _PILOT | {_spelt(f"fcs/throttle-cmd-norm[{i}]"): (0.3, 1, 1) for i in range(engines)}
    levers = {name: moves for name, moves in levers.items() if name not in writes}
    switches = {name: {0.0, 1.0} for name in ("gear/gear-cmd-norm", *undeclared)} | switches
    switches = {
        name: sorted(values | {fdm[name]})
        for name, values in sorted(switches.items())
        if name not in writes and name not in levers
    }
    loading = fdm["inertia/empty-weight-lbs"] / max(fdm["metrics/Sw-sqft"], 1)
    fdm["ic/h-sl-ft"], fdm["ic/vt-fps"] = 8000, np.clip(50 * np.sqrt(loading), 40, 600)
    oracle.start_without_controls(fdm)
    rows = []
    for k in range(round(seconds / oracle.DT)):
        for name, (low, high, dwell) in levers.items():
            if k == 0 or rng.random() < oracle.DT / dwell:
                fdm[name] = rng.uniform(low, high)
        for name, values in switches.items():
            if rng.random() < oracle.DT / 2:
                fdm[name] = rng.choice(values)
        try:
            fdm.run()
        except jsbsim.BaseError:
            break
        rows.append([[tap.get_double_value() for tap in side] for side in taps])
        if not fdm["velocities/vt-fps"] < 1e4:
            break
        if k == 0 and engines:
            fdm["propulsion/set-running"] = -1
    pre, post = (
        dict(zip(names, side, strict=True))
        for side in np.reshape(rows, (len(rows), 2, -1)).transpose(1, 2, 0)
    )
    return Recording(
        inputs={
            name: pre[name]
            for name in names
            if name not in writes or not np.array_equal(pre[name][1:], post[name][:-1], True)
        },
        outputs={name: post[name] for name in names if name in writes},
    )


def _spelt(name):
    return name.strip().removeprefix("-").replace("[0]", "").removeprefix("/fdm/jsbsim/")


def _sections(path):
    found = etree.parse(path, _PARSER).xpath("/*/system | /*/autopilot[1] | /*/flight_control[1]")
    folders = [path.parent / name for name in ("", "Systems", "systems", "../../systems")]
    for file in [section.get("file") for section in found if section.get("file")]:
        candidates = (folder / f"{file.removesuffix('.xml')}.xml" for folder in folders)
        found.append(etree.parse(next(c for c in candidates if c.exists()), _PARSER).getroot())
    return found


def _survey(sections):
    """Properties read, properties written, and declared switches with values worth trying."""
    reads, writes, functions, declared, tested = set(), set(), set(), set(), {}
    for section in sections:
        declared |= {_spelt(p.text) for p in section.iterfind("property")}
        for execute in map(_spelt, section.xpath("channel/@execute[. != '']")):
            reads.add(execute)
            tested[execute] = {0.0, 1.0}
        prose = "self::description or self::documentation"
        for top in section.xpath(f"function | channel/*[not({prose})]"):
            reads |= _SENSED.get(top.tag, set())
            own = top.get("name", "")
            own = _spelt(own if "/" in own else "fcs/" + re.sub(r"\s", "-", own.lower()))
            if top.tag == "magnetometer":  # its field is that of today's date
                reads.add(own)
            elif top.tag != "function":
                writes |= {own, f"{own}/saturated"} if top.tag == "actuator" else {own}
            for el in top.xpath(f"descendant-or-self::*[not(ancestor-or-self::*[{prose}])]"):
                if el.get("name") and el.xpath("ancestor-or-self::function | self::table"):
                    functions.add(_spelt(re.sub(r"\s", "-", el.get("name"))))
                words, text = [el.get("value", "").strip()], "\n".join(el.xpath("text()")).strip()
                if el.tag == "output":
                    (reads if top.tag == "magnetometer" else writes).add(_spelt(text))
                elif el.tag == "test":
                    for left, _, right in (p for t in text.split("\n") if len(p := t.split()) == 3):
                        words += [left, right]
                        if not _NAME.fullmatch(right):
                            tested.setdefault(_spelt(left), {0.0}).add(float(right))
                elif len(el) == 0 and el.tag not in ("axis", "zero_centered", "tableData"):
                    words.append(text)
                reads |= {_spelt(word) for word in words if _NAME.fullmatch(word)}
    reads -= functions | {"simulation/channel-dt"}
    surfaces = {found[1] for name in writes if (found := _SURFACE.fullmatch(name))}
    for name in sorted(reads | writes):
        if (found := _SURFACE.fullmatch(name)) and found[1] in surfaces:
            writes.add(name)
        elif _LEVER.fullmatch(name):
            writes.add(name)
            reads.add(name.replace("-pos-", "-cmd-"))
    return reads, writes, {name: values for name, values in tested.items() if name in declared}
