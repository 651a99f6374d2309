"""A flight, or a batch of them, for pandas and xarray."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsim.core.status import Status

if TYPE_CHECKING:
    from jaxsim.simulation.flight import Flight


def sample_times(flights: Flight) -> np.ndarray:
    """In float64, a row for each aircraft."""
    frames = flights.every * np.arange(1, flights.samples + 1)
    return (np.asarray(flights.first_frame, float).reshape(-1, 1) + frames) * flights.dt


def long_columns(flights: Flight, first: int = 0) -> dict[str, np.ndarray]:
    """A row for each aircraft and sample. The status is the aircraft's at that time."""
    times = sample_times(flights)
    stops = np.reshape(flights.stop_time, (-1, 1))
    names = np.array([Status(code).name for code in np.ravel(flights.status).tolist()])[:, None]
    return {
        "aircraft": np.repeat(first + np.arange(len(times)), flights.samples),
        "time": times.ravel(),
        **{name: np.ravel(values) for name, values in flights.records.items()},
        "status": np.where(times < stops - flights.dt / 2, Status.FLYING.name, names).ravel(),
    }


def to_pandas(flights: Flight) -> Any:
    import pandas

    return pandas.DataFrame(long_columns(flights)).set_index(["aircraft", "time"])


def to_xarray(flights: Flight) -> Any:
    import xarray

    batch, times = np.shape(flights.first_frame), sample_times(flights)
    axes = [f"aircraft_{axis}" if axis else "aircraft" for axis in range(len(batch))]
    if not (times == times[0]).all():
        raise ValueError("these flights began at different times; use to_pandas")
    terms = [
        f"term_{axis}" if axis else "term" for axis in range(np.ndim(flights.cost) - len(batch))
    ]
    variables = {name: ([*axes, "time"], np.asarray(x)) for name, x in flights.records.items()}
    variables |= {
        name: (axes, np.asarray(getattr(flights, name))) for name in ("status", "stop_time")
    }
    variables["cost"] = [*axes, *terms], np.asarray(flights.cost)
    return xarray.Dataset(variables, coords={"time": times[0]})
