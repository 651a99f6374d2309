"""Flies one aircraft freely in JSBSim and in jaxsim, from the same start, in float64.

Our step runs in NumPy, so that nothing is compiled.
"""

import re
from collections import defaultdict

import jax
import numpy as np

import jaxsim
from jaxsim.graph.vectors import NED, Axes
from jaxsim.model.specialise import input_name, output_name
from jaxsim.parsers.names import canonical
from jaxsim.peer.peer import fill_integrator_histories
from jaxsim.peer.peer_process import STATE
from jaxsim.peer.peer_start import starting_state
from jaxsim.simulation.run import Run
from tests import oracle
from tests.airframe.shadow import engine_temperatures, whole_of

_SETTLING_FRAMES = 7200
# JSBSim counts its settling frames, and its log level and seeds are its own. It leaves a
# wheel's side friction uninitialised until the wheel touches, and reads its cutoff as -1 if any
# engine isn't a turbine.
_OWN = re.compile(r"simulation/(frame|jsbsim-debug)|.*(randomseed|side_friction_coeff|cutoff_cmd)")
# These take minutes to settle, or add up while JSBSim does, so ours start from JSBSim's.
_SLOW = re.compile(r".*/(engtemp-c|oil-pressure-psi|fuel-used-lbs|total-(vac-)?impulse)")


def catalogue(fdm):
    """Return JSBSim's access to each of its properties: R, W or RW."""
    entries = (line.split() for line in fdm.get_property_catalog())
    return {canonical(name): access.strip("()") for name, access in entries}


class Lockstep:
    def __init__(self, path, conditions):
        self.path, self.aircraft = path, jaxsim.load(path, dynamics="rigid-body")
        self.settings = {canonical(n): x for n, x in conditions.items() if not n.startswith("ic/")}
        self.winds = {name: x for name, x in self.settings.items() if "/wind-" in name}
        with jax.enable_x64():
            self.start = self.aircraft.start(conditions)
        found = starting_state(self.aircraft, self.start, STATE.values())
        self.conditions = {name: found[source] for name, source in STATE.items()}
        self.fdm = self.settled_jsbsim()
        self.readable = [
            name
            for name, access in catalogue(self.fdm).items()
            if "R" in access and not name.startswith("ic/") and not _OWN.fullmatch(name)
        ]

    def settled_jsbsim(self):
        fdm = oracle.load(self.path)
        for name, value in self.conditions.items():
            fdm[name] = value
        fdm.run_ic()
        fuel = {name: fdm[name] for name in catalogue(fdm) if name.endswith("/contents-lbs")}
        for index, engine in enumerate(self.aircraft.model.airframe.engines):
            if "Rocket" not in type(engine.core).__name__:
                fdm["propulsion/set-running"] = index
            fdm[f"fcs/mixture-cmd-norm[{index}]"] = 1
        fdm["simulation/models/FGPropagate/enabled"] = 0
        # A gust from above clears any stall that latched before the wind was set.
        body = Axes.turned(*(fdm[f"attitude/{x}-rad"] for x in ("phi", "theta", "psi")))
        for speed in (100.0, 0.0):
            oracle.run(
                fdm, self.winds | (body.z * speed).named("atmosphere/gust-{}-fps", NED), [], 1
            )
        for name, value in self.settings.items():
            fdm[name] = value
            fdm.run()  # a humidity is converted in the air of the frame before
        nodes = [
            (fdm.get_property_manager().get_node(n), self.settings.get(n, x))
            for n, x in fuel.items()
        ]
        for frame in range(_SETTLING_FRAMES):
            if frame in (0, 600) and "propulsion/magneto_cmd" in catalogue(fdm):
                fdm["propulsion/starter_cmd"] = frame == 0  # set-running can leave a piston at rest
            fdm.set_sim_time(-oracle.DT)
            fdm.run()
            for node, pounds in nodes:
                node.set_double_value(pounds)
        fdm["simulation/models/FGPropagate/enabled"] = 1
        fill_integrator_histories(fdm)
        return fdm

    def ours(self, inputs, frames):
        """An input may be an array, which makes a batch. Time is the last axis of each result."""
        model = self.aircraft.model
        slow = {name: self.fdm[name] for name in self.readable if _SLOW.fullmatch(name)}
        slow |= engine_temperatures(self.fdm, self.readable)
        with jax.enable_x64():
            inputs, start = model.settings(inputs), self.start.assign(slow, model.layout)
            run = Run.of(model, start, {}, dict.fromkeys(inputs, np.zeros(())), 1, self.readable)
            values = jax.device_get(run.start.values | run.initial_state())
        rows = []
        for _ in range(frames):
            values |= run.plan.program.eager(values | {input_name(n): x for n, x in inputs.items()})
            rows.append(np.broadcast_arrays(*(values[output_name(n)] for n in self.readable)))
        return dict(zip(self.readable, np.moveaxis(np.array(rows, float), 0, -1), strict=True))


def differences(ours, theirs):
    """Return each property's largest error, over 1 plus its size or that of its whole vector."""
    sizes = defaultdict(float)
    ours, theirs = (
        {n: np.clip(x, -1e30, 1e30) for n, x in side.items()} for side in (ours, theirs)
    )
    for name, values in theirs.items():
        sizes[whole_of(name)] = max(sizes[whole_of(name)], abs(values).max())
    errors = {name: abs(ours[name] - values).max() for name, values in theirs.items()}
    return {name: error / (1 + sizes[whole_of(name)]) for name, error in errors.items()}
