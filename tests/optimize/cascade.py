"""One ordinary autopilot with eleven gains, on four stock aircraft, and its score in JSBSim."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree

from tests import oracle


class Plane(NamedTuple):
    feet: tuple[float, float]
    knots: tuple[float, float]
    climb: float  # the largest step in height


PLANES = {
    "c182": Plane((2000, 6000), (80, 100), 150),
    "J3Cub": Plane((1000, 4000), (50, 60), 80),
    "T38": Plane((8000, 20000), (260, 340), 400),
    "737": Plane((8000, 20000), (240, 300), 400),
}
SCENARIO = """aircraft = "{name}/{name}.xml"
seconds = 60

[start]
"ic/h-sl-ft" = {{ uniform = {feet} }}
"ic/vc-kts" = {{ uniform = {knots} }}
"ic/psi-true-deg" = 90
"gear/gear-cmd-norm" = 0

[inputs]
"ap/on" = 1
"ap/h-cmd-ft" = {{ from = "ic/h-sl-ft", uniform = [-{climb}, {climb}] }}
"ap/psi-cmd-deg" = {{ from = "ic/psi-true-deg", uniform = [-30, 30] }}
"ap/vc-cmd-kts" = {{ from = "ic/vc-kts", uniform = [-4, 4] }}

[tune]
params = ["ap/*-pid/kp", "ap/*-pid/ki", "ap/*-damper/gain", "ap/phi-cmd/gain"]

[[goal]]
kind = "gain-margin"
at_least = 6
hard = true

[[goal]]
kind = "phase-margin"
at_least = 45
hard = true
"""
SIGNALS = ["ap/h-error", "ap/psi-error", "ap/v-error", "ap/elevator", "ap/aileron"]


def limits(name):
    """Of the RMS errors in height, heading and speed, and the RMS rates of elevator and aileron."""
    return np.array([PLANES[name].climb / 6, 6, 2, 0.05, 0.1])


def write_problem(name, folder):
    """Write the aircraft with first-guess gains, and return the path of its scenario."""
    plane, home = PLANES[name], shutil.copytree(oracle.STOCK / "aircraft" / name, folder / name)
    tree = etree.parse(home / f"{name}.xml")
    for element in tree.xpath("/*/input | /*/output | /*/autopilot"):
        tree.getroot().remove(element)
    tree.find("aerodynamics").addprevious(etree.Element("autopilot", file="cascade.xml"))
    tree.write(home / f"{name}.xml")
    speed = 1.69 * np.mean(plane.knots) * (1 + np.mean(plane.feet) / 60000)
    engines = range(len(tree.findall("propulsion/engine")))
    throttles = "".join(f"<output>fcs/throttle-cmd-norm[{i}]</output>" for i in engines)
    gains = {"h_kp": 0.15 / speed, "h_ki": 0.003 / speed, "psi_gain": speed / 12000}
    template = Path(__file__).with_suffix(".xml").read_text()
    (home / "cascade.xml").write_text(template.format(**gains, throttles=throttles))
    text = SCENARIO.format(name=name, feet=[*plane.feet], knots=[*plane.knots], climb=plane.climb)
    for kind, signal, limit in zip(
        ["tracking"] * 3 + ["rate"] * 2, SIGNALS, limits(name), strict=True
    ):
        text += f'\n[[goal]]\nkind = "{kind}"\nsignal = "{signal}"\nat_most = {limit:.3g}\n'
    (folder / f"{name}.toml").write_text(text)
    return folder / f"{name}.toml"


def cases(name):
    """Yield the conditions and the inputs of 16 cases: a Latin hypercube over the scenario."""
    plane, orders = PLANES[name], np.tile(np.arange(16), (5, 1))
    draws = (np.random.default_rng(1).permuted(orders, axis=1).T + 0.5) / 16
    for height, speed, climb, turn, faster in draws * [1, 1, 2, 60, 8] - [0, 0, 1, 30, 4]:
        feet, knots = np.interp(height, [0, 1], plane.feet), np.interp(speed, [0, 1], plane.knots)
        start = {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "ic/psi-true-deg": 90.0}
        steps = {"ap/h-cmd-ft": feet + climb * plane.climb, "ap/psi-cmd-deg": 90 + turn}
        yield (
            start | {"gear/gear-cmd-norm": 0.0},
            steps | {"ap/vc-cmd-kts": knots + faster, "ap/on": 1.0},
        )


def soft_goals(name, logs, xp=np):
    """Sum the scenario's soft goals. The last axes of ``logs`` are case, signal and frame."""
    sizes = xp.concatenate([logs[..., :3, 1:], xp.diff(logs[..., 3:, :]) * 120], axis=-2)
    return xp.sum((xp.sqrt(xp.mean(sizes**2, axis=-1)).mean(axis=-2) / limits(name)) ** 2, axis=-1)


def score(path):
    """Fly the aircraft in JSBSim. Lower is better."""

    def log(start, inputs):
        fdm = oracle.trimmed(path, start)
        fdm.run()
        return [*oracle.run(fdm, inputs, SIGNALS, 7200).values()]

    return float(soft_goals(path.stem, np.array([log(*case) for case in cases(path.stem)])))
