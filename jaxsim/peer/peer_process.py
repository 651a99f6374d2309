"""Runs ``peer.py`` in a subprocess, to fly cases in JSBSim."""

import os
import pickle
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim.core.frame import Frame
from jaxsim.core.slots import is_cell, is_slot
from jaxsim.graph.nodes import Input
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.parsers.engines import SolidRocket
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.names import indexed
from jaxsim.propulsion.powerplant import can_stop

# JSBSim's initial conditions, in the order to set them, and the properties that give each.
STATE = {
    "ic/terrain-elevation-ft": "position/terrain-elevation-asl-ft",
    "ic/lat-geod-rad": "position/lat-geod-rad",
    "ic/long-gc-rad": "position/long-gc-rad",
    "ic/h-sl-ft": "position/h-sl-ft",
    **{f"ic/{angle}-rad": f"attitude/{angle}-rad" for angle in ("phi", "theta")},
    "ic/psi-true-rad": "attitude/psi-rad",
    **{f"ic/{axis}-fps": f"velocities/{axis}-fps" for axis in "uvw"},
    **{f"ic/{axis}-rad_sec": f"velocities/{axis}-rad_sec" for axis in "pqr"},
}
# JSBSim reads some memory that it never sets, so the fokker50 would diverge in one run in three.
_ZEROED_MEMORY = {"GLIBC_TUNABLES": "glibc.malloc.perturb=255:glibc.malloc.tcache_count=0"}


@dataclass(frozen=True)
class PeerJob:
    """One case for JSBSim to fly, as plain data."""

    copy: str  # the aircraft's main file
    conditions: dict[str, float]
    settings: dict[str, float]  # set before the start
    may_trim: bool
    held: dict[str, float]  # also set if JSBSim starts from jaxsim's state, not its own trim
    kept: dict[str, float]  # the fuel and the integrals, which are then fixed while it settles
    increments: dict[str, float]  # what a frame adds to each integral, even one at rest
    changes: dict[str, float]  # set after the start
    inputs: dict[str, Any]
    events: list[dict[str, Any]]  # as ``peer_events`` describes them
    stopped_at_start: list[int]  # the engines that must not be started
    record: list[str]
    frames: int
    every: int


@dataclass(frozen=True)
class PeerResult:
    records: dict[str, np.ndarray]  # only the properties that JSBSim has
    end: float  # the time at which an event ended the flight, or infinity
    has_trimmed: bool
    stopped_engines: list[str]


def require_jsbsim() -> None:
    if not find_spec("jsbsim"):
        raise ModelError("comparing with JSBSim needs its Python package: pip install jsbsim")


class PeerSession:
    """A JSBSim process for one aircraft, which starts at the first request."""

    def __init__(self, aircraft: Aircraft) -> None:
        self._aircraft = aircraft
        self._process: Any = None

    def fly(self, job: PeerJob) -> PeerResult:
        return PeerResult(**self._request("fly", self._described(job)))

    def start(self, job: PeerJob) -> dict[str, float]:
        """Bring JSBSim to the job's start, and return the properties that the job records."""
        return self._request("start", self._described(job))

    def step(self, inputs: dict[str, Any]) -> tuple[dict[str, float], bool]:
        """Fly the job's frames once more. Return its properties, and whether an event ended it."""
        return self._request("step", inputs)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()

    __del__ = close

    def _described(self, job: PeerJob) -> dict[str, Any]:
        return vars(job) | _startup_data(self._aircraft, job.stopped_at_start)

    def _request(self, kind: str, content: Any) -> Any:
        process: Any = self._process or subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("peer.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # JSBSim's console output
            env=os.environ
            | _ZEROED_MEMORY
            | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self._process = process
        try:
            pickle.dump((kind, content), process.stdin)
            process.stdin.flush()
            error, result = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            error = f"JSBSim crashed on this aircraft, with exit status {process.wait()}"
        if error:
            self.close()
            raise ModelError(error, Source(self._aircraft.model.description.path))
        return result


def fly_in_jsbsim(aircraft: Aircraft, job: PeerJob) -> PeerResult:
    with closing(PeerSession(aircraft)) as session:
        return session.fly(job)


def _host_inputs(aircraft: Aircraft) -> dict[str, float]:
    """Return the host's properties. JSBSim needs even those that no result uses."""
    layout, read = aircraft.model.layout, dict[str, Input]()
    frame = Frame(layout, lambda n: None if is_cell(n) else read.setdefault(n, Input(n)))
    aircraft.model.stages.run(frame)
    undefined = read.keys() - layout.defaults.keys() - layout.branches
    zeros = {name: 0.0 for name in sorted(undefined) if not is_slot(name)}
    description = aircraft.model.description
    # A channel's switch must exist when the channel loads, even if a later component defines it.
    channels = (channel for section in description.sections for channel in section.channels)
    switches = {c.execute.name for c in channels if c.execute} - layout.derived.keys()
    zeros |= {name: layout.defaults.get(name, 0.0) for name in sorted(switches)}
    given = description.host_values
    return zeros | {n: x for n, x in given.items() if layout.defaults.get(n) == x}


def _event_flags(aircraft: Aircraft) -> list[str]:
    """Return the properties that exist only because of the events, such as their reports."""
    if not (model := aircraft.model).options.events:
        return []
    own = model.layout.defaults.keys() - model.cached(_without_events).layout.defaults.keys()
    return sorted(name for name in own if not is_slot(name))


def _without_events(model: AircraftModel) -> AircraftModel:
    return model.with_events(())


def _startup_data(aircraft: Aircraft, stopped: list[int]) -> dict[str, Any]:
    """Return the time step and the property names that ``peer.py`` needs to start the aircraft."""
    engines = aircraft.model.airframe.engines
    rockets = [i for i, engine in enumerate(engines) if isinstance(engine.core, SolidRocket)]
    return {
        "dt": aircraft.dt,
        "from_host": _host_inputs(aircraft),
        "flags": _event_flags(aircraft),
        "host_settings": aircraft.model.description.host_settings,
        # Starting opens the throttle, which would light a solid rocket.
        "started_engines": [i for i in range(len(engines)) if i not in (*rockets, *stopped)],
        "rocket_throttles": [indexed("fcs/throttle-cmd-norm", index) for index in rockets],
        "mixtures": {indexed("fcs/mixture-cmd-norm", i): 1.0 for i in range(len(engines))},
        "must_run": [e.name for i, e in enumerate(engines) if can_stop(e) and i not in stopped],
    }
