"""Flights as files that say where they came from."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import Flight, ModelError
from jaxsim.parsers.errors import Source
from jaxsim.parsers.saving import replacing
from jaxsim.tabular import long_columns, sample_times

FORMAT = 1
POSE = (
    "position/long-gc-deg",
    "position/lat-geod-deg",
    "position/h-sl-meters",
    "attitude/phi-deg",
    "attitude/theta-deg",
    "attitude/psi-deg",
)

Parts = Iterable[Flight]


def save_flights(path: str | PathLike[str], flights: Flight | Parts, **provenance: Any) -> None:
    """Writes a flight, a batch, or a batch in parts, as the name's ending says.

    The file carries jaxsim's version, and ``provenance``, such as ``scenario`` and ``seed``.
    """
    path = Path(path)
    if not (write := WRITERS.get(path.suffix.lower())):
        raise ModelError(f"expected a name that ends in {', '.join(WRITERS)}", Source(path))
    about = {"format": FORMAT, "version": version("jaxsim-flight"), **provenance}
    with replacing(path) as partial:
        write(partial, [flights] if isinstance(flights, Flight) else flights, about)


def _tables(parts: Parts) -> Iterator[dict[str, np.ndarray]]:
    first = 0
    for flights in parts:
        yield long_columns(flights, first)
        first += np.size(flights.first_frame)


def _write_csv(path: Path, parts: Parts, about: dict[str, Any]) -> None:
    """A comment would stop most readers, so the provenance is a last column, in the first row."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, table in enumerate(_tables(parts)):
            digits = ["%.9g" if x.dtype == np.float32 else "%.17g" for x in table.values()]
            form = ",".join(["%d", "%.10g", *digits[2:-1], "%s,"])
            rows = (form % row for row in zip(*(x.tolist() for x in table.values()), strict=True))
            if number == 0:
                writer.writerow([*table, "provenance"])
                if (row := next(rows, None)) is not None:
                    writer.writerow([*row.split(",")[:-1], json.dumps(about)])
            file.writelines(f"{row}\n" for row in rows)


def _write_parquet(path: Path, parts: Parts, about: dict[str, Any]) -> None:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise ModelError("Parquet files need pyarrow: pip install pyarrow") from None
    tables = (pyarrow.table(t, metadata={"jaxsim": json.dumps(about)}) for t in _tables(parts))
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _joined(parts: Parts) -> dict[str, np.ndarray]:
    """A row for each aircraft."""

    def rows(flights: Flight) -> dict[str, np.ndarray]:
        count = np.size(flights.first_frame)
        found = {
            n: np.reshape(x, (count, -1))
            for n, x in (flights.records | {"cost": flights.cost}).items()
        }
        ends = {"status": np.ravel(flights.status), "stop_time": np.ravel(flights.stop_time)}
        return found | ends | {"time": sample_times(flights)}

    each = list(map(rows, parts))
    return {name: np.concatenate([part[name] for part in each]) for name in each[0]}


def _write_npz(path: Path, parts: Parts, about: dict[str, Any]) -> None:
    arrays: dict[str, Any] = _joined(parts) | {"provenance": np.array(json.dumps(about))}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def _write_acmi(path: Path, parts: Parts, about: dict[str, Any]) -> None:
    """Tacview's text format."""

    def plain(text: str) -> str:
        return " ".join(text.split()).replace(",", "\\,").rstrip("\\")

    arrays = _joined(parts)
    if missing := [name for name in POSE if name not in arrays]:
        raise ModelError(f"a replay needs these recorded: {', '.join(missing)}")
    poses, times = np.stack([arrays[name] for name in POSE], axis=-1), arrays["time"]
    kind = f",Type=Air+FixedWing,Name={plain(str(about.get('aircraft', 'aircraft')))}"
    with path.open("w", encoding="utf-8") as file:
        file.write(
            "FileType=text/acmi/tacview\nFileVersion=2.2\n0,ReferenceTime=2000-01-01T12:00:00Z\n"
        )
        file.write(f"0,DataSource=jaxsim\n0,Comments={plain(json.dumps(about))}\n")
        shown = np.argwhere(
            (times <= arrays["stop_time"][:, None]) & np.isfinite(poses).all(axis=-1)
        )
        now = None
        for aircraft, sample in shown[np.argsort(times[tuple(shown.T)], kind="stable")].tolist():
            if times[aircraft, sample] != now:
                file.write(f"#{(now := times[aircraft, sample]):.10g}\n")
            pose = "|".join(f"{x:.7f}" for x in poses[aircraft, sample].tolist())
            file.write(f"{aircraft + 1:x},T={pose}{'' if sample else kind}\n")


WRITERS: dict[str, Callable[[Path, Parts, dict[str, Any]], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".npz": _write_npz,
    ".acmi": _write_acmi,
}
