"""Scores an altitude and heading hold in JSBSim itself. Lower is better.

usage: python -m tests.score [AIRCRAFT]
"""

import sys

import numpy as np
from lxml import etree

from tests import oracle

CONDITIONS = [(100, 4000), (75, 4000), (110, 1500), (85, 8000)]  # calibrated knots, feet
STEPS = [(200, 0), (-300, 0), (0, 40), (200, -40)]  # feet, degrees
LOGGED = [
    "position/h-sl-ft",
    "attitude/psi-deg",
    "fcs/elevator-pos-rad",
    "fcs/effective-aileron-pos",
]


def score(aircraft, factor=1.0, conditions=CONDITIONS, steps=STEPS, logged=LOGGED):
    """Squared errors over 60 s, late ones counting more, and a little for the surfaces' rates."""

    def scale_gains(folder):
        for path in folder.glob("c172ap.xml"):
            tree = etree.parse(path)
            pids = "//pid[@name='fcs/altitude-hold-pid' or @name='fcs/heading-pi-controller']"
            for gain in tree.xpath(f"{pids}/*[self::kp or self::ki or self::kd]"):
                gain.text = repr(float(gain.text) * factor)
            tree.write(path)

    def cost(knots, feet, climb, turn):
        start = {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "ic/psi-true-deg": 90}
        start |= {
            "ap/altitude_setpoint": feet,
            "ap/heading_setpoint": 90,
            "ap/airspeed_setpoint": knots,
        }
        fdm = oracle.trimmed(aircraft, start, change=scale_gains)
        for name in ("altitude", "heading", "airspeed"):
            fdm[f"ap/{name}_hold"] = 1
        fdm["ap/altitude_setpoint"], fdm["ap/heading_setpoint"] = feet + climb, 90 + turn
        height, heading, *surfaces = oracle.run(fdm, {}, logged, 7200, 12).values()
        errors = ((height - feet - climb) / 200) ** 2 + (
            ((heading - turn + 90) % 360 - 180) / 40
        ) ** 2
        rates = np.diff(surfaces) / 0.1
        return np.mean(np.linspace(0, 2, 600) * errors) + 0.05 * np.mean(
            ((rates / 0.1) ** 2).sum(0)
        )

    return float(np.mean([cost(*condition, *step) for condition in conditions for step in steps]))


if __name__ == "__main__":
    for label, factor in [("as written", 1.0), ("halved", 0.5), ("doubled", 2.0)]:
        print(f"{label:>10}  {score(sys.argv[1] if sys.argv[1:] else 'c172x', factor):.4f}")
