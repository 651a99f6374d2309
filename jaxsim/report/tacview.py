"""Tacview's text format (ACMI 2.2), for any number of aircraft."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np


def write_acmi(
    path: Path,
    times: np.ndarray,
    poses: np.ndarray,
    is_flying: np.ndarray,
    labels: Sequence[Mapping[str, str]],
    metadata: Mapping[str, Any],
) -> None:
    """Write a replay. The arrays have a row for each aircraft, and a column for each sample.

    A pose is longitude, latitude, height, roll, pitch and yaw, in degrees and metres. An aircraft's
    labels are Tacview's properties of it, such as its ``Name``.
    """
    kinds = [
        ",Type=Air+FixedWing" + "".join(f",{name}={_escaped(x)}" for name, x in each.items())
        for each in labels
    ]
    with path.open("w", encoding="utf-8") as file:
        file.write(
            "FileType=text/acmi/tacview\nFileVersion=2.2\n0,ReferenceTime=2000-01-01T12:00:00Z\n"
        )
        file.write(f"0,DataSource=jaxsim\n0,Comments={_escaped(json.dumps(metadata))}\n")
        is_shown = is_flying & np.isfinite(poses).all(axis=-1)
        # An aircraft that has stopped is removed at its next sample.
        is_removed = ~is_shown & np.pad(is_shown, ((0, 0), (1, 0)))[:, :-1]
        events, now = np.argwhere(is_shown | is_removed), None
        for aircraft, sample in events[np.argsort(times[tuple(events.T)], kind="stable")]:
            if times[aircraft, sample] != now:
                file.write(f"#{(now := times[aircraft, sample]):.10g}\n")
            pose = "|".join(f"{x:.7f}" for x in poses[aircraft, sample].tolist())
            update = f"{aircraft + 1:x},T={pose}{'' if sample else kinds[aircraft]}"
            file.write(f"-{aircraft + 1:x}\n" if is_removed[aircraft, sample] else f"{update}\n")


def _escaped(text: str) -> str:
    return " ".join(text.split()).replace(",", "\\,").rstrip("\\")
