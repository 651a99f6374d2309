"""Starts and flies an aircraft in the ``jsbsim`` package."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim.aircraft import Aircraft
from jaxsim.controls.built_ins import INTEGRATORS
from jaxsim.parsers.engines import Piston, SolidRocket, Turbine, Turboprop
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.names import indexed, tank_name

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
_SETTLING_SECONDS = 60
_MUST_START = (Piston, Turbine, Turboprop)
_MOVES = "simulation/models/FGPropagate/enabled"


@contextmanager
def quiet_jsbsim() -> Iterator[None]:
    """It would write its chatter to standard output."""
    try:
        import jsbsim
    except ImportError:
        raise ModelError("this needs JSBSim itself: pip install jsbsim") from None
    settings: Any = jsbsim.FGJSBBase()
    logger, level = jsbsim.get_logger(), settings.debug_lvl
    jsbsim.set_logger(jsbsim.FGLogger())
    settings.debug_lvl = 0
    try:
        yield
    finally:
        jsbsim.set_logger(logger)
        settings.debug_lvl = level


class Peer:
    def __init__(self, aircraft: Aircraft, copy: Path) -> None:
        import jsbsim

        self._aircraft, self._failure = aircraft, jsbsim.BaseError
        cores = enumerate(engine.core for engine in aircraft.airframe.engines)
        self._solid_rockets = [index for index, core in cores if isinstance(core, SolidRocket)]
        fdm: Any = jsbsim.FGFDMExec(jsbsim.get_default_root_dir())
        self._fdm = fdm
        fdm.set_aircraft_path(str(copy.parent.parent))
        fdm.set_output_path(str(copy.parent))
        fdm.set_dt(aircraft.dt)  # before loading: components keep the step that they load with
        try:
            is_loaded, cause = fdm.load_model(copy.stem), "it gives no reason"
        except jsbsim.BaseError as error:
            is_loaded, cause = False, " ".join(str(error).split())
        if not is_loaded:
            raise ModelError(f"JSBSim can't load it: {cause}", Source(aircraft.description.path))
        self.set({name: 0.0 for name in aircraft.missing if not self.has(name)})

    def has(self, name: str) -> bool:
        return bool(self._fdm.get_property_manager().hasNode(name))

    def set(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._fdm[name] = value

    def trim(self, state: Mapping[str, float], settings: Mapping[str, float]) -> bool:
        """Whether its own trim succeeds, from the place, speed and heading of ``state``."""
        self._begin(state, settings)
        try:
            self._fdm.do_trim(1)
        except self._failure:
            return False
        # In its first frame a turbine jumps to its throttle, so that frame is spent standing still.
        self._stand(1, {})
        return True

    def hold(self, state: Mapping[str, float], settings: Mapping[str, float]) -> None:
        """Keeps it still at ``state``, with its fuel and integrators, until all else is steady."""
        fdm, aircraft = self._fdm, self._aircraft
        resets = (f"{c.name}/initial-integrator-value" for c in aircraft.description.components)
        count = len(aircraft.airframe.equipment.tanks)
        tanks = (f"{tank_name(index)}/contents-lbs" for index in range(count))
        kept = {name: settings.get(name, fdm[name]) for name in tanks}
        kept |= dict.fromkeys(filter(self.has, resets), 0.0)
        self._begin(state, settings)
        fdm.set_trim_status(True)
        unlit = {indexed("fcs/throttle-cmd-norm", index): 0.0 for index in self._solid_rockets}
        self._stand(round(_SETTLING_SECONDS / aircraft.dt), kept | unlit)
        fdm.set_trim_status(False)
        # Integrators that are off still fill their histories.
        self.set(dict.fromkeys(INTEGRATORS, 0))
        self._run_in_no_time(3, kept)
        self.set(INTEGRATORS | kept | {name: settings.get(name, 0.0) for name in unlit})

    def fly(
        self, inputs: Mapping[str, np.ndarray], record: Sequence[str], frames: int, every: int
    ) -> np.ndarray:
        """A row for each recorded property. It is NaN from where JSBSim gave up."""
        node = self._fdm.get_property_manager().get_node
        setters = [(node(n), np.broadcast_to(x, frames).tolist()) for n, x in inputs.items()]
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
        burning = (e for e in self._aircraft.airframe.engines if isinstance(e.core, _MUST_START))
        return [engine.name for engine in burning if not self._fdm[f"{engine.name}/set-running"]]

    def _stand(self, frames: int, kept: Mapping[str, float]) -> None:
        self._fdm[_MOVES] = 0
        self._run_in_no_time(frames, kept)
        self._fdm[_MOVES] = 1

    def _run_in_no_time(self, frames: int, kept: Mapping[str, float]) -> None:
        """Controls that go by the clock must not get ahead."""
        for _ in range(frames):
            self.set(kept)
            self._fdm.set_sim_time(-self._aircraft.dt)
            self._fdm.run()

    def _begin(self, state: Mapping[str, float], settings: Mapping[str, float]) -> None:
        engines = range(len(self._aircraft.airframe.engines))
        self.set({**settings, **{name: state[source] for name, source in STATE.items()}})
        self._fdm.run_ic()
        # Starting opens the throttle, which would light a solid rocket.
        for index in (index for index in engines if index not in self._solid_rockets):
            self._fdm["propulsion/set-running"] = index
        self.set(
            {indexed("fcs/mixture-cmd-norm", index): 1.0 for index in engines} | dict(settings)
        )
