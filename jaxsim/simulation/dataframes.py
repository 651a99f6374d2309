"""Conversion of a flight, or a batch of flights, to pandas and xarray."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from jaxsim.core.status import Status


class SampledFlights(Protocol):
    """The parts of a ``Flight`` that a table is made from."""

    @property
    def records(self) -> Mapping[str, Any]: ...
    @property
    def cost(self) -> Any: ...
    @property
    def status(self) -> Any: ...
    @property
    def stop_time(self) -> Any: ...
    @property
    def first_frame(self) -> Any: ...
    @property
    def dt(self) -> float: ...
    @property
    def every(self) -> int: ...
    @property
    def samples(self) -> int: ...


def sample_times(flights: SampledFlights) -> np.ndarray:
    """Return the samples' times in seconds, in float64, with a row for each aircraft."""
    frames = flights.every * np.arange(1, flights.samples + 1)
    return (np.asarray(flights.first_frame, float).reshape(-1, 1) + frames) * flights.dt


def long_columns(flights: SampledFlights, first: int = 0) -> dict[str, np.ndarray]:
    """Return a table with a row for each aircraft and sample. Aircraft count from ``first``.

    The status column holds the aircraft's status at the time of the sample.
    """
    times = sample_times(flights)
    stops = np.reshape(flights.stop_time, (-1, 1))
    names = np.array([Status(code).name for code in np.ravel(flights.status).tolist()])[:, None]
    return {
        "aircraft": np.repeat(first + np.arange(len(times)), flights.samples),
        "time": times.ravel(),
        **{name: np.ravel(values) for name, values in flights.records.items()},
        "status": np.where(times < stops - flights.dt / 2, Status.FLYING.name, names).ravel(),
    }


def to_pandas(flights: SampledFlights) -> Any:
    import pandas

    return pandas.DataFrame(long_columns(flights)).set_index(["aircraft", "time"])


def to_xarray(flights: SampledFlights) -> Any:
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
