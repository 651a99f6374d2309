"""Runs our airframe beside JSBSim's, on its states and its controls' outputs, frame by frame."""

import re
from collections import defaultdict

import numpy as np

from jaxsim.airframe.motion import ORIGIN_LATITUDE, ORIGIN_LONGITUDE
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.clock import TIME, ClockStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import slot_name
from jaxsim.core.stage import Stage
from jaxsim.dynamics import quaternion
from jaxsim.dynamics.motion_stages import PropagationStage
from jaxsim.dynamics.rigid_body import ATTITUDE, POSITION, RATES, VELOCITY
from jaxsim.graph.nodes import Node
from jaxsim.graph.program import Program
from jaxsim.graph.vectors import Vector
from jaxsim.propulsion.engine_run import SPEED

# These depend on where and when the flight began, or hold what was last written to them. JSBSim
# leaves a wheel's side friction uninitialised, and gives a calm the direction of a rounding error.
_UNSHARED = re.compile(
    "from-start|set-running|position/epa|/eci-[xyz]|simulation/frame|side_friction|psiw-rad"
)
_TEMPERATURES = {"cht": "head", "oil-temperature": "oil"}


class GivenControls(Stage):
    def __init__(self, outputs):
        self.outputs = outputs

    def step(self, frame):
        frame.update(self.outputs)


class Shadow:
    """What JSBSim shows of an engine's memory is taken from it at the start, and then runs free."""

    def __init__(self, aircraft, fdm):
        self.aircraft, self.fdm = aircraft, fdm
        # A manifold's lag can't be read, so it is brought to rest with the aircraft held still.
        fdm["simulation/models/FGPropagate/enabled"], fdm["propulsion/fuel_freeze"] = 0, 1
        time = fdm.get_sim_time()
        for _ in range(4000):
            fdm.run()
        fdm.set_sim_time(time)
        fdm["simulation/models/FGPropagate/enabled"], fdm["propulsion/fuel_freeze"] = 1, 0
        self.written = {n for c in self.aircraft.model.description.components for n in c.writes}
        exists = fdm.get_property_manager().hasNode
        self.shared = [n for n in self.aircraft.properties if exists(n)]
        self.shared = [n for n in self.shared if n not in self.aircraft.model.layout.write_only]
        self.controls = [
            n
            for n in self.shared
            if n in self.written
            or not (n in self.aircraft.model.computed or n.startswith(("propulsion/", "inertia/")))
        ]
        self.values = self._theirs(self.shared)
        self.values = self._evaluate(in_trim=True) | self._theirs(self.shared)
        for engine in self.aircraft.model.airframe.engines:
            if engine.propeller:
                rpm = fdm[f"{engine.name}/propeller-rpm"]
                self.values[slot_name(engine.name, SPEED)] = rpm / 60
            flow = fdm[f"{engine.name}/fuel-flow-rate-pps"]
            self.values[slot_name(engine.name, "fuel-flow")] = flow * 3600
        self.values |= engine_temperatures(fdm, self.shared)

    def differences(self, inputs, frames):
        """The largest in each property that both have, as a share of its, or its vector's, size."""
        columns = {name: np.broadcast_to(x, frames) for name, x in inputs.items()}
        for _ in range(3):  # to fill what is a frame or two old
            self._step({})
        rows = [self._step({n: x[k] for n, x in columns.items()}) for k in range(frames)]
        errors, sizes = {}, defaultdict(lambda: 1e-3)
        for name in (name for name in self.shared if not _UNSHARED.search(name)):
            ours, theirs = np.array([[side[name] for side in row] for row in rows], float).T
            ours, theirs = np.clip([ours, theirs], -1e30, 1e30)  # a dry engine's AFR is infinite
            errors[name] = abs(ours - theirs).max()
            sizes[whole_of(name)] = max(sizes[whole_of(name)], abs(theirs).max())
        return {name: error / sizes[whole_of(name)] for name, error in errors.items()}

    def _step(self, inputs):
        for name, value in inputs.items():
            self.fdm[name] = value
        self.fdm.run()
        self.values |= inputs
        self.values = self._evaluate()
        frame = Frame(self.aircraft.model.layout, self.values.get)
        return {name: _number(frame[name]) for name in self.shared}, self._theirs(self.shared)

    def _theirs(self, names):
        return {n: self.fdm[n] for n in names}

    def _evaluate(self, in_trim=False):
        fdm, derived = self.fdm, self.aircraft.model.layout.derived
        euler = Vector(*(fdm[f"attitude/{angle}-rad"] for angle in ("phi", "theta", "psi")))
        state = [
            *(0.0, 0.0, fdm["position/geod-alt-ft"]),
            *(fdm[f"velocities/v-{axis}-fps"] for axis in ("north", "east", "down")),
            *quaternion.from_euler(euler),
            *(fdm[f"velocities/{axis}i-rad_sec"] for axis in "pqr"),
        ]
        given = dict(zip((*POSITION, *VELOCITY, *ATTITUDE, *RATES), state, strict=True))
        given |= {ORIGIN_LATITUDE: fdm["position/lat-geod-rad"], TIME: fdm[TIME]}
        given |= {ORIGIN_LONGITUDE: fdm["position/long-gc-rad"]}
        controls = self._theirs(self.controls)
        for name in controls.keys() & derived.keys():
            given |= {f"{name} latched": controls[name], f"{name} is-latched": 1.0}
        for engine in self.aircraft.model.airframe.engines if in_trim else ():
            if engine.propeller:
                given[slot_name(engine.name, SPEED)] = fdm[f"{engine.name}/propeller-rpm"] / 60
        pinned = {name: value for name, value in given.items() if name.endswith(SPEED)}
        before = self.values | {n: x for n, x in controls.items() if n not in self.written} | given
        frame = Frame(self.aircraft.model.layout, before.get, in_trim, pinned)
        written = {n: x for n, x in controls.items() if n in self.written}
        stages = self.aircraft.model.stages.without(ClockStage, PropagationStage)
        stages.replacing(ControlsStage, GivenControls(written)).run(frame)
        return before | {name: _number(value) for name, value in frame.values.items()}


def engine_temperatures(fdm, names):
    """Return JSBSim's cylinder-head and oil temperatures, as our memory slots in kelvin."""
    found = filter(None, (re.fullmatch(r"(.*)/(cht|oil-temperature)-degF", n) for n in names))
    return {f"{m[1]}/gauges {_TEMPERATURES[m[2]]}": (fdm[m[0]] + 459.4) / 1.8 for m in found}


def whole_of(name):
    """The vector or the tensor that it is a part of."""
    name = re.sub(r"^inertia/i..-", "inertia/", name)
    name = re.sub(r"^(aero/term).*|^(moments/)(roll|pitch|yaw)", r"\1\2.", name)
    name = re.sub(r"^velocities/[uvw]((-aero)?-fps)", r"velocities/\1", name)
    return re.sub(r"^(forces/f[bws]|moments/|accelerations/(N|.-pilot-)?).", r"\1", name)


def _number(value):
    """Sums that are compensated in float32 alone stay as nodes."""
    return float(Program.of({"": value}).eager({})[""]) if isinstance(value, Node) else value
