"""The stock c172x's controls, on the inputs that they had in a flight of JSBSim's."""

import numpy as np
import pytest
from lxml import etree

import jaxsim
from tests import oracle

MODES = {
    "altitude and heading": {"ap/altitude_hold": 1, "ap/heading_hold": 1},
    "wing leveller": {"ap/attitude_hold": 1},
    "roll autopilot": {"ap/autopilot-roll-on": 1},
}


@pytest.mark.parametrize("mode", MODES)
def test_every_component_agrees_with_jsbsim(mode, engine, float64):
    controls = jaxsim.load_controls("c172x")
    components = [c for section in controls.description.sections for c in section.components]
    waypoint = {c.name for c in components if c.name.startswith("guidance/")}
    record = sorted(
        {target for c in components for target in c.targets}
        - waypoint
        - {"ap/limited-roll-angle-rad", "fcs/attitude/sensor/phi-rad"}  # waypoints; noise
    )
    sensed = controls.missing

    def tap(folder):
        """Functions of a first system are latched just as the controls start."""
        tree = etree.parse(folder / "c172x.xml")
        taps = "".join(
            f'<function name="tap/n{i}"><p>{name}</p></function>' for i, name in enumerate(sensed)
        )
        tree.getroot().insert(0, etree.fromstring(f'<system name="taps">{taps}</system>'))
        tree.write(folder / "c172x.xml")

    fdm = oracle.load("c172x", change=tap)
    fdm["ic/h-sl-ft"], fdm["ic/vc-kts"], fdm["ic/psi-true-deg"] = 5000, 100, 10
    oracle.start_without_controls(fdm)
    rng, steps = np.random.default_rng(0), 2400
    ranges = {
        **{f"fcs/{axis}-cmd-norm": (-0.5, 0.5) for axis in ("aileron", "elevator", "rudder")},
        "fcs/pitch-trim-cmd-norm": (-0.2, 0.2),
        "fcs/flap-cmd-norm": (0, 1),
        "ap/altitude_setpoint": (4700, 5200),
        "ap/heading_setpoint": (0, 360),
    }
    pilot = {n: rng.uniform(*ends, steps)[np.arange(steps) // 170] for n, ends in ranges.items()}
    pilot |= {name: (np.arange(steps) % 900 < 700) * 1.0 for name in MODES[mode]}
    theirs = oracle.run(fdm, pilot, [*record, *(f"tap/n{i}" for i in range(len(sensed)))])
    airframe = {name: theirs.pop(f"tap/n{i}") for i, name in enumerate(sensed)}

    oracle.assert_agree(controls.replay(pilot | airframe, record, engine=engine), theirs)
    assert len(record) > 55
    assert np.ptp(theirs["fcs/elevator-pos-rad"]) > 0.2
