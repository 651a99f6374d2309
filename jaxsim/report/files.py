"""Saves flights as CSV, Parquet, NumPy or Tacview files, with their provenance."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from itertools import chain
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import Flight, ModelError, __version__
from jaxsim.parsers.errors import Source
from jaxsim.parsers.writing import writing
from jaxsim.report.tacview import write_acmi
from jaxsim.simulation.dataframes import long_columns, sample_times

FORMAT = 1
POSE = (
    "position/long-gc-deg",
    "position/lat-geod-deg",
    "position/h-sl-meters",
    "attitude/phi-deg",
    "attitude/theta-deg",
    "attitude/psi-deg",
)
"""The properties that a flight must record to be saved as a Tacview replay (``.acmi``)."""
TRACK = ("position/from-start-neu-e-ft", "position/from-start-neu-n-ft", "position/h-sl-ft")
"""The properties that a flight must record for ``plot_tracks``: east, north and altitude."""
IN_MEMORY_FORMATS = (".npz", ".acmi")  # the others are written part by part
_MAX_ROWS_PER_SLICE = 2**18

Parts = Iterable[Flight]


def save_flights(
    path: str | PathLike[str],
    flights: Flight | Parts,
    *,
    overwrite: bool = False,
    **provenance: Any,
) -> None:
    """Save a flight or a batch, in the format that the file's suffix selects.

    CSV and Parquet are written part by part, so they can hold a batch of any size. NPZ and ACMI
    need the whole batch in memory.

    Args:
        path: the file to write: ``.csv``, ``.parquet``, ``.npz``, or ``.acmi`` for a Tacview
            replay. A replay needs the properties in ``POSE`` to be recorded.
        flights: a flight, a batch, or an iterable of the parts of a batch.
        overwrite: replace the file even if jaxsim didn't write it, or it has changed since.
        **provenance: values to store in the file as JSON, beside jaxsim's version, such as
            ``scenario`` and ``seed``. A table numbers its aircraft from ``case``, if it is given.

    Raises:
        ModelError: if the suffix is unknown, the file can't be written or may not be replaced, a
            replay lacks a property, or Parquet is requested without pyarrow.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxsim
        >>> from jaxsim.report.files import save_flights
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> flight = jaxsim.simulate(aircraft, start, seconds=1.0, record=["position/h-sl-ft"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "flight.csv")
        ...     save_flights(path, flight, pilot="Ada")
        ...     print(path.read_text().splitlines()[0])
        aircraft,time,position/h-sl-ft,status,provenance
    """
    path = Path(path)
    if not (write := WRITERS.get(path.suffix.lower())):
        raise ModelError(f"expected a file name that ends in {', '.join(WRITERS)}", Source(path))
    with writing(path, overwrite) as partial:
        write(partial, [flights] if isinstance(flights, Flight) else flights, stamped(provenance))


def stamped(provenance: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "version": __version__, **provenance}


def _tables(parts: Parts, metadata: dict[str, Any]) -> Iterator[dict[str, np.ndarray]]:
    """Yield the flights as consecutive tables, with a row for each aircraft and sample."""
    first = case if isinstance(case := metadata.get("case"), int) else 0
    for flights in parts:
        # A row takes far more memory as text than as numbers, so a large part is sliced.
        count, axes = np.size(flights.first_frame), np.ndim(flights.first_frame)
        rows = jax.tree.map(lambda x, n=count, a=axes: np.reshape(x, (n, *x.shape[a:])), flights)
        step = _MAX_ROWS_PER_SLICE // max(flights.samples, 1) + 1
        for start in range(0, count or 1, step):
            yield long_columns(
                jax.tree.map(itemgetter(np.s_[start : start + step]), rows), first + start
            )
        first += count


def _write_csv(path: Path, parts: Parts, metadata: dict[str, Any]) -> None:
    """Write CSV. Most readers reject comments, so the metadata is in the first row's last cell."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, table in enumerate(_tables(parts, metadata)):
            digits = ["%.9g" if x.dtype == np.float32 else "%.17g" for x in table.values()]
            form = ",".join(["%d", "%.10g", *digits[2:-1], "%s,"])
            rows = (form % row for row in zip(*(x.tolist() for x in table.values()), strict=True))
            if number == 0:
                writer.writerow([*table, "provenance"])
                if (row := next(rows, None)) is not None:
                    writer.writerow([*row.split(",")[:-1], json.dumps(metadata)])
            file.writelines(f"{row}\n" for row in rows)


def _write_parquet(path: Path, parts: Parts, metadata: dict[str, Any]) -> None:
    write_parquet(path, _tables(parts, metadata), metadata)


def require_pyarrow() -> None:
    if not find_spec("pyarrow"):
        raise ModelError("Parquet files need pyarrow: pip install pyarrow")


def write_parquet(path: Path, parts: Iterable[dict[str, Any]], metadata: dict[str, Any]) -> None:
    """Write consecutive parts of one table."""
    require_pyarrow()
    import pyarrow
    from pyarrow import parquet

    tables = (pyarrow.table(t, metadata={"jaxsim": json.dumps(metadata)}) for t in parts)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _joined(parts: Parts) -> dict[str, np.ndarray]:
    """Concatenate the parts into arrays that have a row for each aircraft."""

    def rows(flights: Flight) -> dict[str, np.ndarray]:
        count = np.size(flights.first_frame)
        found = {
            n: np.reshape(x, (count, -1))
            for n, x in (flights.records | {"cost": flights.cost}).items()
        }
        ends = {"status": np.ravel(flights.status), "stop_time": np.ravel(flights.stop_time)}
        for event, report in flights.events.items():
            ends |= {f"events/{event}/{key}": np.ravel(x) for key, x in report.items()}
        return found | ends | {"time": sample_times(flights)}

    each = list(map(rows, parts))
    return {name: np.concatenate([part[name] for part in each]) for name in each[0]}


def _write_npz(path: Path, parts: Parts, metadata: dict[str, Any]) -> None:
    arrays: dict[str, Any] = _joined(parts) | {"provenance": np.array(json.dumps(metadata))}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def _write_acmi(path: Path, parts: Parts, metadata: dict[str, Any]) -> None:
    """Write a replay in Tacview's text format."""
    arrays = _joined(parts)
    if missing := [name for name in POSE if name not in arrays]:
        raise ModelError(
            f"a Tacview replay needs these properties to be recorded: {', '.join(missing)}"
        )
    poses, times = np.stack([arrays[name] for name in POSE], axis=-1), arrays["time"]
    labels = [{"Name": str(metadata.get("aircraft", "aircraft"))}] * len(poses)
    write_acmi(path, times, poses, times <= arrays["stop_time"][:, None], labels, metadata)


WRITERS: dict[str, Callable[[Path, Parts, dict[str, Any]], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".npz": _write_npz,
    ".acmi": _write_acmi,
}
