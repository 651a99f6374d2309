"""Take-offs and landings that jaxsim and JSBSim fly from the same state, with the same events."""

import operator
from functools import cache

import numpy as np

import jaxsim
from jaxsim import Event
from jaxsim.peer.peer import fill_integrator_histories
from jaxsim.peer.peer_process import STATE
from tests import oracle

NORTH, EAST = (f"position/from-start-neu-{axis}-ft" for axis in "ne")
SINK, SPEED = "velocities/v-down-fps", "velocities/vc-kts"
PLACE = {"ic/lat-geod-deg": 47.0}
_RELATIONS = {">=": operator.ge, "<": operator.lt, "==": operator.eq}


@cache
def load(name):
    return jaxsim.load(name, ground=True)


def throttles(name, value):
    count = len(load(name).model.airframe.engines)
    return {f"fcs/throttle-cmd-norm[{index}]": value for index in range(count)}


def brakes(value):
    return {f"fcs/{side}-brake-cmd-norm": value for side in ("left", "right")}


def take_off(name):
    """Return the settings, the start and the events."""
    speed, stick = {"c172x": (51, -0.25), "737": (140, -0.4), "trainer": (55, -0.3)}[name]
    settings = throttles(name, 1.0)
    pull = {"fcs/elevator-cmd-norm": stick}
    events = [
        Event("rotate", f"velocities/vc-kts >= {speed}", set=pull),
        Event("airborne", "gear/wow == 0", record=[NORTH, EAST, SPEED], ends=True),
    ]
    return settings, load(name).trim(PLACE | settings), events


def approach(name):
    speed, flaps = {"c172x": (62, 0.5), "737": (145, 1.0), "trainer": (62, 0.0)}[name]
    settings = {"fcs/flap-cmd-norm": flaps} if flaps else {}
    settings |= {"atmosphere/wind-east-fps": 10.0, "atmosphere/wind-north-fps": -8.0}
    return settings, PLACE | {"ic/h-agl-ft": 30.0, "ic/vc-kts": speed, "ic/gamma-deg": -2.0}


def landing_events(name):
    stopping = throttles(name, 0.0) | brakes(0.5)
    return [
        Event("touch-down", "gear/wow == 1", set=stopping, record=[SINK, NORTH, EAST]),
        Event("stop", "velocities/vg-fps < 0.5", record=[NORTH, EAST], ends=True),
    ]


def landing(name):
    """A braked landing in a quartering crosswind, with no flare."""
    settings, conditions = approach(name)
    return settings, load(name).trim(conditions | settings), landing_events(name)


def in_jsbsim(name, settings, start):
    """Return JSBSim at our start, with its engines and controls settled there."""
    levers = [n for n in start.values if n.startswith("fcs/") and "-cmd-" in n]
    state = jaxsim.Case(load(name), start, 1.0).at_rest([*STATE.values(), *levers])
    given = settings | {n: float(state[n]) for n in levers}
    fdm = oracle.load(name)
    for condition, source in STATE.items():
        fdm[condition] = float(state[source])
    fdm.run_ic()
    fdm["propulsion/set-running"] = -1
    fdm["simulation/models/FGPropagate/enabled"], fdm["propulsion/fuel_freeze"] = 0, 1
    fdm.set_trim_status(True)  # actuators then go to their commands, through any backlash
    oracle.run(fdm, given, [], 7200)
    fdm.set_trim_status(False)
    fdm["simulation/models/FGPropagate/enabled"], fdm["propulsion/fuel_freeze"] = 1, 0
    fill_integrator_histories(fdm)
    return fdm


def fly_jsbsim(fdm, events, seconds):
    """Fire each event once, from Python. Return what each recorded."""
    found = {}
    for _ in range(round(seconds / oracle.DT)):
        for event in events:
            left, relation, right = event.when[0].split()
            if event.name not in found and _RELATIONS[relation](fdm[left], float(right)):
                found[event.name] = {name: fdm[name] for name in event.record}
                for name, value in event.set.items():
                    fdm[name] = value
                if event.ends:
                    return found
        fdm.run()
    return found


def distance(a, b):
    return np.hypot(a[NORTH] - b[NORTH], a[EAST] - b[EAST])
