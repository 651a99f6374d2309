"""Starts and flies an aircraft in the ``jsbsim`` package.

This file runs as a separate program, because JSBSim can crash its process. To start quickly it
imports nothing from jaxsim: ``peer_process.py`` sends all that it needs as plain data.
"""

import operator
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

_CRANKING_SECONDS, _SETTLING_SECONDS = 10, 60
_SPIN_UP_FRAMES = 300
_STARTER = "propulsion/starter_cmd"
_ENABLED = "simulation/models/FG{}/enabled"
_TIME, _TERMINATE = "simulation/sim-time-sec", "simulation/terminate"


class PeerEvent:
    """One event, which fires on JSBSim's own state by the rules of JSBSim's scripts."""

    def __init__(self, fdm: Any, rule: Mapping[str, Any]) -> None:
        self._fdm, self._rule = fdm, SimpleNamespace(**rule)
        self._time, self._has_fired = 0.0, False
        self._due: float | None = None  # the time to fire at, while the event is armed
        self._moves: list[tuple[str, float, float, float]] = []  # property, from, to and seconds
        fdm[rule["count"]], self._holds = 0.0, self._test(rule["condition"])

    def run(self, time: float) -> None:
        """Run the event ahead of the frame that ends at this time."""
        fdm, rule, self._time = self._fdm, self._rule, time
        if not self._holds():
            self._due = None if rule.repeats else self._due
        elif self._due is None:
            self._due, self._has_fired = time + rule.delay, False
            self._moves = [(n, fdm[n], self._reader(x)(), ramp) for n, x, ramp in rule.sets]
        if self._due is None or time < self._due:
            return
        elapsed = time - self._due
        for name, first, last, ramp in self._moves:
            fdm[name] = first + (last - first) * elapsed / ramp if elapsed < ramp else last
        self._moves = [move for move in self._moves if elapsed < move[-1]]
        if not self._has_fired:
            self._has_fired, fdm[rule.time] = True, time
            fdm[rule.count] += 1
            for name, value in rule.records:
                fdm[name] = self._reader(value)()

    def _test(self, term: tuple) -> Callable[[], bool]:
        kind, *parts = term
        if kind in ("all", "any"):
            join, tests = all if kind == "all" else any, list(map(self._test, parts))
            return lambda: join(test() for test in tests)
        relation, (left, right) = getattr(operator, kind), map(self._reader, parts)
        return lambda: relation(left(), right())

    def _reader(self, value: float | str) -> Callable[[], float]:
        """Return a function that gives a number, or a property, which may have a minus sign."""
        if not isinstance(value, str):
            return lambda: value
        sign, name = -1.0 if value.startswith("-") else 1.0, value.removeprefix("-")
        if name == _TIME:  # events see the new time, with the old state
            return lambda: sign * self._time
        node = self._fdm.get_property_manager().get_node(name)
        return lambda: sign * node.get_double_value()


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
        self.set(job.host_settings | {name: 0.0 for name in job.flags if not self.has(name)})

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

    def fly(self, record: Sequence[str]) -> tuple[np.ndarray, float]:
        """Fly the job. Return a row for each recorded property, and the time of any early end.

        The rows are NaN after a failure. After an event ends the flight, they keep their values.
        """
        node, job = self._fdm.get_property_manager().get_node, self._job
        frames, every, inputs = job.frames, job.every, job.inputs.items()
        setters = [(node(name), np.broadcast_to(x, frames).tolist()) for name, x in inputs]
        getters, found = list(map(node, record)), np.full((len(record), frames // every), np.nan)
        events, terminate = [PeerEvent(self._fdm, rule) for rule in job.events], node(_TERMINATE)
        for frame in range(frames):
            for setter, values in setters:
                setter.set_double_value(values[frame])
            for event in events:
                event.run((frame + 1) * job.dt)
            try:
                self._fdm.run()
            except self._failure:
                break
            if terminate.get_double_value():
                found.T[frame // every :] = [getter.get_double_value() for getter in getters]
                return found, (frame + 1) * job.dt
            if (frame + 1) % every == 0:
                found[:, frame // every] = [getter.get_double_value() for getter in getters]
        return found, np.inf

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
    for name in (name for event in job.events for name in event["needs"] if not peer.has(name)):
        finish({"error": f"JSBSim has no property {name} for an event to use"})
    peer.set(job.changes)
    record = list(filter(peer.has, job.record))
    rows, end = peer.fly(record)
    records = dict(zip(record, rows, strict=True))
    finish({"records": records, "end": end, "has_trimmed": has_trimmed, "stopped_engines": stopped})


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # the user needs JSBSim's message, not a traceback
        finish({"error": f"JSBSim failed: {' '.join(str(error).split())}"})
