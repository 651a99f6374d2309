"""Starts and flies an aircraft in the ``jsbsim`` package.

This file is a program of its own, because JSBSim can crash its process. It imports nothing of
jaxsim, so that it starts quickly: ``peer_process.py`` gives it all that it needs as plain data.
"""

import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

_SETTLING_SECONDS = 60
_MOVES = "simulation/models/FGPropagate/enabled"


class Peer:
    """``job`` has the fields of ``peer_process.PeerJob``."""

    def __init__(self, job: Any) -> None:
        import jsbsim

        self._job, self._failure, copy = job, jsbsim.BaseError, Path(job.copy)
        fdm: Any = jsbsim.FGFDMExec(jsbsim.get_default_root_dir())
        self._fdm = fdm
        fdm.set_aircraft_path(str(copy.parent.parent))
        fdm.set_output_path(str(copy.parent))
        fdm.set_dt(job.dt)  # before loading: components keep the step that they load with
        self.set({name: 0.0 for name in job.from_host if not self.has(name)})  # a channel's too
        try:
            is_loaded, cause = fdm.load_model(copy.stem), "it gives no reason"
        except jsbsim.BaseError as error:
            is_loaded, cause = False, " ".join(str(error).split())
        if not is_loaded:
            finish({"error": f"JSBSim can't load it: {cause}"})

    def has(self, name: str) -> bool:
        return " " not in name and bool(self._fdm.get_property_manager().hasNode(name))

    def set(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._fdm[name] = value

    def trim(self) -> bool:
        """Whether its own trim succeeds, from the job's place, speed and heading."""
        self._begin(self._job.settings)
        try:
            self._fdm.do_trim(1)
        except self._failure:
            return False
        # In its first frame a turbine jumps to its throttle, so that frame is spent standing still.
        self._stand(1, {})
        return True

    def hold(self) -> None:
        """Keeps it still at the job's state, with its fuel and integrators, until all is steady."""
        fdm, job = self._fdm, self._job
        settings = job.settings | job.held
        kept = {name: settings.get(name, fdm[name]) for name in job.tanks}
        kept |= dict.fromkeys(filter(self.has, job.integrals), 0.0)
        self._begin(settings)
        fdm.set_trim_status(True)
        unlit = dict.fromkeys(job.rocket_throttles, 0.0)
        self._stand(round(_SETTLING_SECONDS / job.dt), kept | unlit)
        fdm.set_trim_status(False)
        # Integrators that are off still fill their histories.
        self.set(dict.fromkeys(job.integrators, 0))
        self._run_in_no_time(3, kept)
        self.set(job.integrators | kept | {name: settings.get(name, 0.0) for name in unlit})

    def fly(self, record: Sequence[str]) -> np.ndarray:
        """A row for each recorded property. It is NaN from where JSBSim gave up."""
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

    def _stand(self, frames: int, kept: Mapping[str, float]) -> None:
        self._fdm[_MOVES] = 0
        self._run_in_no_time(frames, kept)
        self._fdm[_MOVES] = 1

    def _run_in_no_time(self, frames: int, kept: Mapping[str, float]) -> None:
        """Controls that go by the clock must not get ahead."""
        for _ in range(frames):
            self.set(kept)
            self._fdm.set_sim_time(-self._job.dt)
            self._fdm.run()

    def _begin(self, settings: dict[str, float]) -> None:
        self.set(settings | self._job.conditions)
        self._fdm.run_ic()
        for index in self._job.started_engines:
            self._fdm["propulsion/set-running"] = index
        self.set(self._job.mixtures | settings)


def finish(result: dict[str, Any]) -> None:
    """It skips JSBSim's clean-up, which can crash after a failure."""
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
            finish({"error": f"JSBSim has no {name.partition(' ')[0]} to set as it flies"})
    peer.set(job.changes)
    record = list(filter(peer.has, job.record))
    records = dict(zip(record, peer.fly(record), strict=True))
    finish({"records": records, "has_trimmed": has_trimmed, "stopped_engines": stopped})


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # JSBSim's own, whose text is all that the user needs
        finish({"error": f"JSBSim failed: {' '.join(str(error).split())}"})
