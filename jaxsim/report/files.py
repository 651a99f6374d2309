"""Flights as files that say where they came from."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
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
TRACK = ("position/from-start-neu-e-ft", "position/from-start-neu-n-ft", "position/h-sl-ft")
HELD_WHOLE = (".npz", ".acmi")  # the others are written part by part
_ROWS_AT_ONCE = 2**18

Parts = Iterable[Flight]


def save_flights(
    path: str | PathLike[str],
    flights: Flight | Parts,
    *,
    overwrite: bool = False,
    **provenance: Any,
) -> None:
    """Writes a flight, a batch, or a batch in parts, as the name's ending says.

    The file carries jaxsim's version, and ``provenance``, such as ``scenario`` and ``seed``.
    Without ``overwrite``, it replaces only a file that is as jaxsim left it.
    """
    path = Path(path)
    if not (write := WRITERS.get(path.suffix.lower())):
        raise ModelError(f"expected a name that ends in {', '.join(WRITERS)}", Source(path))
    about = {"format": FORMAT, "version": __version__, **provenance}
    with writing(path, overwrite) as partial:
        write(partial, [flights] if isinstance(flights, Flight) else flights, about)


def _tables(parts: Parts) -> Iterator[dict[str, np.ndarray]]:
    first = 0
    for flights in parts:
        # As text, a row takes many times its numbers' memory, so a large part goes in slices.
        count, axes = np.size(flights.first_frame), np.ndim(flights.first_frame)
        rows = jax.tree.map(lambda x, n=count, a=axes: np.reshape(x, (n, *x.shape[a:])), flights)
        step = _ROWS_AT_ONCE // max(flights.samples, 1) + 1
        for start in range(0, count or 1, step):
            yield long_columns(
                jax.tree.map(itemgetter(np.s_[start : start + step]), rows), first + start
            )
        first += count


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
        is_shown = (times <= arrays["stop_time"][:, None]) & np.isfinite(poses).all(axis=-1)
        # An aircraft that has stopped is removed at its next sample.
        is_removed = ~is_shown & np.pad(is_shown, ((0, 0), (1, 0)))[:, :-1]
        events, now = np.argwhere(is_shown | is_removed), None
        for aircraft, sample in events[np.argsort(times[tuple(events.T)], kind="stable")]:
            if times[aircraft, sample] != now:
                file.write(f"#{(now := times[aircraft, sample]):.10g}\n")
            pose = "|".join(f"{x:.7f}" for x in poses[aircraft, sample].tolist())
            update = f"{aircraft + 1:x},T={pose}{'' if sample else kind}"
            file.write(f"-{aircraft + 1:x}\n" if is_removed[aircraft, sample] else f"{update}\n")


WRITERS: dict[str, Callable[[Path, Parts, dict[str, Any]], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".npz": _write_npz,
    ".acmi": _write_acmi,
}
