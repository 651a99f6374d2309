"""The comparison of a stock script's run with JSBSim's.

``sensitivities.csv`` has how far JSBSim's own altitude and event times move when the empty weight
and the initial speed change by one part in a million. The tolerances follow from those.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxsim
from tests.scripts import jsbsim_runs

ALTITUDE, SPEED = "position/h-sl-ft", "velocities/vt-fps"
with Path(__file__).with_name("sensitivities.csv").open() as table:
    SCRIPTS = {Path(row["script"]).stem: row for row in csv.DictReader(table)}
# These two hit the ground then, and tumble. Until then their sensitivity is under 0.04 ft.
CRASHES = {"cannonball": 36.0, "f16_test": 127.0}
ORBITS = ("ball", "ball_orbit", "ball_orbit_g_torque", "ball_orbit_phase")
_TRIM_TOLERANCE = 0.001 / 32.174  # g


class Parity(NamedTuple):
    altitude: float  # the largest difference, ft
    altitude_ratio: float  # the largest as a fraction of its tolerance
    events: float  # s
    events_ratio: float

    @property
    def follows(self):
        return self.altitude_ratio <= 1 and self.events_ratio <= 1


def load(name):
    return jaxsim.load_script(jsbsim_runs.STOCK / SCRIPTS[name]["script"])


def in_jsbsim(script, folder):
    return jsbsim_runs.run(script.file.path, script.file.aircraft.path, folder, [ALTITUDE, SPEED])


def parity(name, script, ours, theirs):
    row, until = SCRIPTS[name], CRASHES.get(name, np.inf)
    slack = max(2.001 * script.file.dt, 3 * float(row["event_s"]))
    frames = min(len(ours.time), int((theirs.time <= until).sum()))
    late = 0.0 if name in CRASHES else abs(len(ours.time) - len(theirs.time)) * script.file.dt
    for number in range(len(script.file.events)):
        mine = [each.time for each in ours.notices if each.number == number and each.time < until]
        others = [time for time in theirs.firings.get(number, []) if time < until]
        late = max(late, *abs(np.subtract(mine, others)), 0) if len(mine) == len(others) else np.inf

    allowed = max(0.1, 10 * (0.04 if name in CRASHES else float(row["altitude_ft"])))
    allowed = np.full(frames, 1.0 if name in ORBITS else allowed)
    assignments = [each for event in script.file.events for each in event.assignments]
    trims = any(x.name == "simulation/do_simple_trim" and x.value.value != 2 for x in assignments)
    if trims and not any(each.name == "ap/altitude_hold" for each in assignments):
        allowed += theirs.records[SPEED][:frames] * theirs.time[:frames] * _TRIM_TOLERANCE
    errors = abs(ours[ALTITUDE][:frames] - theirs.records[ALTITUDE][:frames])
    return Parity(errors.max(), (errors / allowed).max(), late, late / slack)
