"""Starts and flies an aircraft in the ``jsbsim`` package.

This file runs as a separate program, because JSBSim can crash its process. To start quickly it
imports nothing from jaxsim: ``peer_process.py`` sends all that it needs as plain data.
"""

import operator
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

_CRANKING_SECONDS, _SETTLING_SECONDS = 10, 60
_SPIN_UP_FRAMES = 300
_STARTER = "propulsion/starter_cmd"
_ENABLED = "simulation/models/FG{}/enabled"
_TIME, _TERMINATE = "simulation/sim-time-sec", "simulation/terminate"
# JSBSim reads an override once it is created, and has only the switches that its engines use.
_MAY_BE_ABSENT = (
    "atmosphere/override/",
    *(f"propulsion/{switch}_cmd" for switch in ("cutoff", "magneto", "starter")),
)


class PeerError(Exception):
    """A failure whose message is complete."""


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
        self._fdm, self._flown = fdm, 0
        self._events: list[PeerEvent] = []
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
            raise PeerError(f"JSBSim can't load the aircraft: {cause}")
        self.set(job.host_settings | {name: 0.0 for name in job.flags if not self.has(name)})
        # Setting a property would create it, and JSBSim would then fly without its effect.
        self.require(
            (x for x in job.settings if not x.startswith(_MAY_BE_ABSENT)), "to set at the start"
        )

    def has(self, name: str) -> bool:
        return " " not in name and bool(self._fdm.get_property_manager().hasNode(name))

    def set(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._fdm[name] = value

    def require(self, names: Iterable[str], purpose: str) -> None:
        for name in (name for name in names if not self.has(name)):
            raise PeerError(f"JSBSim has no property {name.partition(' ')[0]} {purpose}")

    def read(self, names: Iterable[str]) -> dict[str, float]:
        return {name: self._fdm[name] for name in names}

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
        """Fly the job's frames. Return a row for each property, and the time of any early end.

        The rows are NaN after a failure. After an event ends the flight, they keep their values.
        """
        node, job = self._fdm.get_property_manager().get_node, self._job
        frames, every, inputs = job.frames, job.every, job.inputs.items()
        setters = [(node(name), np.broadcast_to(x, frames).tolist()) for name, x in inputs]
        getters, found = list(map(node, record)), np.full((len(record), frames // every), np.nan)
        self._events = self._events or [PeerEvent(self._fdm, rule) for rule in job.events]
        terminate = node(_TERMINATE)
        for frame in range(frames):
            for setter, values in setters:
                setter.set_double_value(values[frame])
            self._flown += 1
            for event in self._events:
                event.run(self._flown * job.dt)
            try:
                self._fdm.run()
            except self._failure:
                break
            if terminate.get_double_value():
                found.T[frame // every :] = [getter.get_double_value() for getter in getters]
                return found, self._flown * job.dt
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


def started(job: Any) -> tuple[Peer, dict[str, Any]]:
    """Return JSBSim at the job's start, and how it got there."""
    peer = Peer(job)
    if not (has_trimmed := job.may_trim and peer.trim()):
        peer = Peer(job) if job.may_trim else peer
        peer.hold()
    how = {"has_trimmed": has_trimmed, "stopped_engines": peer.stopped_engines}
    peer.require((*job.changes, *job.inputs), "to set in flight")
    peer.require((name for event in job.events for name in event["needs"]), "for an event to use")
    peer.set(job.changes)
    return peer, how


def replies(requests: Iterator[tuple[str, Any]]) -> Iterator[Any]:
    """Answer requests to fly a whole job, to start one, or to fly on with new inputs."""
    for kind, content in requests:
        if kind != "step":
            peer, how = started(job := SimpleNamespace(**content))
        if kind == "fly":
            rows, end = peer.fly(record := list(filter(peer.has, job.record)))
            yield {"records": dict(zip(record, rows, strict=True)), "end": end, **how}
        elif kind == "start":
            peer.require(job.record, "to observe")
            yield peer.read(job.record)
        else:
            peer.require(content, "to set in flight")
            job.inputs = content
            rows, end = peer.fly(job.record)
            yield dict(zip(job.record, rows[:, -1].tolist(), strict=True)), bool(end < np.inf)


def main() -> None:
    """Serve until the input ends. Each reply is an error's message or None, and a result."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # JSBSim prints to the standard output

    def send(error: str | None, result: Any = None) -> None:
        pickle.dump((error, result), output)
        output.flush()

    try:
        for reply in replies(iter(lambda: pickle.load(sys.stdin.buffer), None)):
            send(None, reply)
    except PeerError as error:
        send(str(error))
    except Exception as error:  # the user needs JSBSim's message, not a traceback
        send(f"JSBSim failed: {' '.join(str(error).split())}")
    finally:
        os._exit(0)  # JSBSim's clean-up can crash after a failure


if __name__ == "__main__":
    main()
