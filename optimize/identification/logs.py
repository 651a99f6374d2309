"""A flight log, split into inputs, signals to match, and a guess at the initial conditions."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxsim import Aircraft, ModelError
from jaxsim.core.clock import FRAME_NUMBER, TIME
from jaxsim.core.parameter_keys import ParameterKey, is_inner
from jaxsim.dynamics.initial_conditions import SPEEDS, is_rival
from jaxsim.optimize.identification.dropouts import dropouts, timed_rows
from jaxsim.parsers.names import SURFACES, with_unit_alias

MAX_FRAMES = 500_000

_SURFACE = re.compile(rf"fcs/({'|'.join(SURFACES)})-pos-(rad|deg|norm)")
_UNITS = {"rad": 0.05, "deg": 3.0}
# For each logged property: the initial condition that it gives, and that condition's scale.
_STEADY = {
    "position/h-sl-ft": ("ic/h-sl-ft", 200.0),
    "position/h-agl-ft": ("ic/h-agl-ft", 200.0),
    **{f"velocities/{name}": (f"ic/{name}", 10.0) for name in ("vc-kts", "vt-fps", "ve-kts")},
    "velocities/vtrue-kts": ("ic/vt-kts", 10.0),
    "velocities/mach": ("ic/mach", 0.02),
    **{f"attitude/psi-{unit}": (f"ic/psi-true-{unit}", size) for unit, size in _UNITS.items()},
}
_UNSTEADY = {
    **{
        f"{folder}/{angle}-{unit}": (f"ic/{angle}-{unit}", size)
        for folder, angles in (("aero", ("alpha", "beta")), ("attitude", ("phi", "theta")))
        for angle in angles
        for unit, size in _UNITS.items()
    },
    **{f"velocities/{axis}-rad_sec": (f"ic/{axis}-rad_sec", 0.05) for axis in "pqr"},
}


@dataclass(frozen=True)
class Log:
    """A flight log, prepared for fitting.

    Attributes:
        time: the seconds since the first row.
        inputs: the columns that drive the flight.
        outputs: the columns to match, with NaN where there was no reading.
        dropouts: for each property, the indices of the given rows that were discarded.
    """

    time: np.ndarray
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    dropouts: dict[str, np.ndarray]

    @staticmethod
    def of(
        aircraft: Aircraft,
        time: ArrayLike,
        columns: Mapping[str, ArrayLike],
        inputs: Iterable[str],
        fitted: Iterable[str],
    ) -> "Log":
        """Sort the columns into inputs and outputs, and discard dropouts.

        A property that a user may set is an input. So are the surface positions, if no command but
        the throttle moves and no ``fitted`` parameter belongs to the control system.
        """
        time = np.asarray(time, float)
        known = {aircraft.model.readable(name): np.asarray(x, float) for name, x in columns.items()}
        for name in (name for name, x in known.items() if x.shape != time.shape):
            raise ModelError(f"{name} needs one value for each of the {time.size} times")
        rows = np.flatnonzero(timed_rows(time.ravel()))
        discarded = {"time": np.setdiff1d(np.arange(time.size), rows)}
        if time.ndim != 1 or len(time := time[rows]) < 2 or not (np.diff(time) > 0).all():
            raise ModelError("a log needs two or more times, which ascend")
        if not (time[-1] - time[0]) / aircraft.dt <= MAX_FRAMES:
            raise ModelError(
                f"the log is longer than {MAX_FRAMES:,} frames; is its time in seconds?"
            )
        results = (
            aircraft.model.written | aircraft.model.computed | aircraft.model.layout.derived.keys()
        )
        given = {name for name in known if name not in results and aircraft.model.reads(name)}
        for name, x in known.items():
            is_dropout = dropouts(x[rows], name not in results) | np.isinf(x[rows])
            known[name], discarded[name] = np.where(is_dropout, np.nan, x[rows]), rows[is_dropout]
        labels = {component.label for component in aircraft.model.description.components}
        needs_controls = any(
            key in aircraft.model.tunables
            or (is_inner(key) and ParameterKey.parse(key).owner in labels)
            for key in fitted
        )
        if not needs_controls and not any(
            len(np.unique(known[name][~np.isnan(known[name])])) > 1
            for name in given
            if "throttle" not in name
        ):
            given.update(filter(_SURFACE.fullmatch, known))
        given.update(map(aircraft.model.readable, inputs))
        for name in sorted(given):
            if name not in known or not (is_read := ~np.isnan(known[name])).any():
                raise ModelError(f"the log has no reading of the input {name}")
            known[name] = np.interp(time, time[is_read], known[name][is_read])
        aliases = {alias for name in given for alias in with_unit_alias(name)} | {
            TIME,
            FRAME_NUMBER,
        }
        outputs = {
            name: x
            for name, x in known.items()
            if name in results - aliases and np.isfinite(x).any()
        }
        if not outputs:
            raise ModelError("the log has no signal to match, such as velocities/q-rad_sec")
        used = {name: x for name, x in discarded.items() if name in ("time", *given, *outputs)}
        found = {name: x for name, x in used.items() if len(x)}
        return Log(time - time[0], {name: known[name] for name in sorted(given)}, outputs, found)

    def flown_by(self, aircraft: Aircraft) -> Aircraft:
        """Return a variant of the aircraft whose controls don't write the log's inputs."""
        overridden = {
            alias
            for name in self.inputs
            if name in aircraft.model.written
            for alias in with_unit_alias(name)
        }
        model = aircraft.model
        other = (
            model.variant(read_only=model.layout.read_only | overridden) if overridden else model
        )
        for name in sorted(overridden & other.written):
            raise ModelError(f"{name} can't be an input: {aircraft.name} computes it")
        return Aircraft(other)

    def start(self, given: Iterable[str], is_trimmed: bool) -> dict[str, tuple[float, float]]:
        """Return the first reading and the scale of each initial condition that isn't ``given``."""
        found: dict[str, tuple[float, float]] = {}
        for name, (condition, size) in (_STEADY | ({} if is_trimmed else _UNSTEADY)).items():
            if name in self.outputs and not any(is_rival(condition, o) for o in (*given, *found)):
                first = next(x for x in self.outputs[name].tolist() if not math.isnan(x))
                found[condition] = first, size
        for needed, logged in (
            ("ic/h-sl-ft", "position/h-sl-ft"),
            (SPEEDS[0], "velocities/vc-kts"),
        ):
            if not any(is_rival(needed, other) for other in (*given, *found)):
                raise ModelError(f"the log has no {logged} to start from; add it, or set {needed}")
        return found
