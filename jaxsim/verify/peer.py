"""Starts and flies an aircraft in the ``jsbsim`` package.

This file runs as a separate program, because JSBSim can crash its process. To start quickly it
imports nothing from jaxsim: ``peer_process.py`` sends all that it needs as plain data.
"""

import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

_CRANKING_SECONDS, _SETTLING_SECONDS = 10, 60
_SPIN_UP_FRAMES = 300
_STARTER = "propulsion/starter_cmd"
_ENABLED = "simulation/models/FG{}/enabled"


class Peer:
    """One JSBSim instance with the aircraft loaded. ``job`` has the fields of ``PeerJob``."""

    def __init__(self, job: Any) -> None:
        import jsbsim

        self._job, self._failure, copy = job, jsbsim.BaseError, Path(job.copy)
        fdm: Any = jsbsim.FGFDMExec(jsbsim.get_default_root_dir())
        self._fdm = fdm
        fdm.set_aircraft_path(str(copy.parent.parent))
        fdm.set_output_path(str(copy.parent))
        # Components keep the step that they load with, and a channel's execute property must
        # exist when it loads, so both are set first.
        fdm.set_dt(job.dt)
        self.set({name: x for name, x in job.from_host.items() if not self.has(name)})
        try:
            is_loaded, cause = fdm.load_model(copy.stem), "it gives no reason"
        except jsbsim.BaseError as error:
            is_loaded, cause = False, " ".join(str(error).split())
        if not is_loaded:
            finish({"error": f"JSBSim can't load the aircraft: {cause}"})
        self.set(job.host_settings)

    def has(self, name: str) -> bool:
        return " " not in name and bool(self._fdm.get_property_manager().hasNode(name))

    def set(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._fdm[name] = value

    def trim(self) -> bool:
        """Run JSBSim's own trim from the job's initial conditions. Return whether it succeeds."""
        self._begin(self._job.settings)
        try:
            self._fdm.do_trim(1)
        except self._failure:
            return False
        # A turbine jumps to its throttle setting in the first frame, so run that frame stationary.
        self._run_stationary(1, {})
        return True

    def hold(self) -> None:
        """Hold the aircraft at the job's state, with fuel and integrals fixed, until it settles."""
        fdm, job = self._fdm, self._job
        settings = job.settings | job.held
        final = {name: value for name, value in job.kept.items() if self.has(name)}
        kept = {name: value - job.increments.get(name, 0.0) for name, value in final.items()}
        self._begin(settings | kept)
        fdm.set_trim_status(True)
        unlit = dict.fromkeys(job.rocket_throttles, 0.0)
        # A light propeller diverges if it leaves rest in full steps, so the steps start tiny.
        for fraction in np.geomspace(1e-7, 1.0, _SPIN_UP_FRAMES):
            fdm.set_dt(job.dt * fraction)
            self._run_stationary(1, kept | unlit)
        if self.stopped_engines:  # JSBSim's own start takes long steps, which can stall a piston
            # An engine that was starved before its pumps ran seeks fuel again only outside trim.
            fdm.set_trim_status(False)
            self._run_stationary(1, kept | unlit)
            fdm.set_trim_status(True)
            self._run_stationary(round(_CRANKING_SECONDS / job.dt), kept | unlit | {_STARTER: 1.0})
            self.set({_STARTER: settings.get(_STARTER, 0.0)})
        self._run_stationary(round(_SETTLING_SECONDS / job.dt), kept | unlit)
        fdm.set_trim_status(False)
        self._run_stationary(2, kept | unlit)  # a rocket's flow starts only outside trim
        self.set(final | {name: settings.get(name, 0.0) for name in unlit})
        fill_integrator_histories(fdm)

    def fly(self, record: Sequence[str]) -> np.ndarray:
        """Fly the job. Return a row for each recorded property, which is NaN after a failure."""
        node, job = self._fdm.get_property_manager().get_node, self._job
        frames, every, inputs = job.frames, job.every, job.inputs.items()
        setters = [(node(name), np.broadcast_to(x, frames).tolist()) for name, x in inputs]
        getters, found = list(map(node, record)), np.full((len(record), frames // every), np.nan)
        for frame in range(frames):
            for setter, values in setters:
                setter.set_double_value(values[frame])
            try:
                self._fdm.run()
            except self._failure:
                break
            if (frame + 1) % every == 0:
                found[:, frame // every] = [getter.get_double_value() for getter in getters]
        return found

    @property
    def stopped_engines(self) -> list[str]:
        return [name for name in self._job.must_run if not self._fdm[f"{name}/set-running"]]

    def _run_stationary(self, frames: int, kept: Mapping[str, float]) -> None:
        """Run frames at time zero, so that controls that depend on the time don't advance."""
        self._fdm[_ENABLED.format("Propagate")] = 0
        for _ in range(frames):
            self.set(kept)
            self._fdm.set_sim_time(-self._fdm.get_delta_t())
            self._fdm.run()
        self._fdm[_ENABLED.format("Propagate")] = 1

    def _begin(self, settings: dict[str, float]) -> None:
        self.set(settings | self._job.conditions)
        self._fdm.run_ic()
        for index in self._job.started_engines:
            self._fdm["propulsion/set-running"] = index
        self.set(self._job.mixtures | settings)


def fill_integrator_histories(fdm: Any) -> None:
    """Give the multistep integrators the present rates as their past, by steps of no length."""
    dt, paused = fdm.get_delta_t(), [_ENABLED.format(model) for model in ("FCS", "Propulsion")]
    fdm.set_dt(1e-15)
    for name in paused:
        fdm[name] = 0
    for _ in range(3):
        fdm.run()
    for name in paused:
        fdm[name] = 1
    fdm.set_dt(dt)
    fdm.set_sim_time(0.0)


def finish(result: dict[str, Any]) -> None:
    """Write the result and exit, skipping JSBSim's clean-up, which can crash after a failure."""
    Path(sys.argv[1]).write_bytes(pickle.dumps(result))
    os._exit(0)


def main() -> None:
    job = SimpleNamespace(**pickle.load(sys.stdin.buffer))
    peer = Peer(job)
    if not (has_trimmed := job.may_trim and peer.trim()):
        peer = Peer(job) if job.may_trim else peer
        peer.hold()
    stopped = peer.stopped_engines
    for name in (*job.settings, *job.changes, *job.inputs):
        if not peer.has(name):
            finish({"error": f"JSBSim has no property {name.partition(' ')[0]} to set in flight"})
    peer.set(job.changes)
    record = list(filter(peer.has, job.record))
    records = dict(zip(record, peer.fly(record), strict=True))
    finish({"records": records, "has_trimmed": has_trimmed, "stopped_engines": stopped})


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # the user needs JSBSim's message, not a traceback
        finish({"error": f"JSBSim failed: {' '.join(str(error).split())}"})
