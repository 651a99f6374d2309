"""A study's files: its table of cases as CSV or Parquet, and its summary as JSON."""

import csv
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim.montecarlo import Probability
from jaxsim.report.files import stamped, write_parquet
from jaxsim.study import GoalRisk, Study
from jaxsim.study.results import status_names

_CELLS_PER_SLICE = 2**19
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_cases(study: Study, path: Path) -> None:
    """Write a row for each case, in the format that the suffix selects."""
    if path.suffix == ".parquet":
        write_parquet(path, _slices(study), stamped(study.scenario.provenance))
        return
    forms = {"i": "%d", "f": "%.9g" if study.table["seconds"].itemsize == 4 else "%.17g"}
    form = ",".join([*(forms[x.dtype.kind] for x in study.table.values())][:-1]) + ",%s\n"
    with path.open("w", newline="", encoding="utf-8") as file:
        # A spreadsheet would run a heading that starts like a formula.
        headings = ("'" * name.startswith(_FORMULA_STARTS) + name for name in study.table)
        csv.writer(file, lineterminator="\n").writerow(headings)
        for columns in _slices(study):
            rows = zip(*(x.tolist() for x in columns.values()), strict=True)
            file.write("".join([form % row for row in rows]).replace(",nan", ","))


def _slices(study: Study) -> Iterator[dict[str, np.ndarray]]:
    step = _CELLS_PER_SLICE // len(study.table) + 1
    for first in range(0, study.cases, step):
        columns = {name: x[first : first + step] for name, x in study.table.items()}
        yield columns | {"status": status_names(columns["status"])}


def write_summary(study: Study, path: Path) -> None:
    """Write the probabilities, the statistics and the sensitivities as JSON."""
    summary = {
        "cases": study.cases,
        "flights": study.flights,
        "untrimmed": study.untrimmed,
        "outcomes": {status.name: count for status, count in study.outcomes.items()},
        "passes": not study.failed,
        "goals": [_goal(study, risk) for risk in study.goals],
        "statistics": [
            {"name": name, **statistics_of(study.table[name]), **_drivers(study, name)}
            for name in study.statistics
        ],
    }
    content = _plain(summary | stamped(study.scenario.provenance))
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def statistics_of(values: np.ndarray) -> dict[str, float]:
    """Summarise the values that are finite."""
    known = values[np.isfinite(values)].astype(float)
    if not (count := len(known)):
        known = np.array([np.nan])
    low, p1, median, p99, high = np.percentile(known, [0, 1, 50, 99, 100])
    levels = {"minimum": low, "p1": p1, "median": median, "p99": p99, "maximum": high}
    return {"cases": count, **levels, "mean": known.mean(), "deviation": known.std()}


def _goal(study: Study, risk: GoalRisk) -> dict[str, Any]:
    found = {
        "name": risk.name,
        **_interval(risk.probability),
        "method": "count" if risk.probability is risk.counted else "subset simulation",
        "requirement": risk.goal.demand,
        "hard": risk.goal.hard,
        "risk": risk.goal.risk,
        "passes": risk.passes and risk not in study.failed,
        "batch": {"misses": risk.misses, **_interval(risk.counted)},
        "worst_cases": risk.worst,
        **_drivers(study, risk.name),
        "miss_correlations": study.correlations[risk.missed],
    }
    if risk.rare:
        found["rare"] = _interval(risk.rare)
    if searched := risk.searched:
        drawn = study.scenario.drawn(searched.sample)
        found["search"] = {"reading": searched.reading, "status": searched.status.name}
        found["search"] |= {"start": searched.start, "values": drawn}
    return found


def _interval(p: Probability) -> dict[str, float]:
    return {"probability": p.estimate, "low": p.low, "high": p.high, "flights": p.cases}


def _drivers(study: Study, name: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if name in study.correlations:
        found["rank_correlations"] = study.correlations[name]
    if name in study.sobol:
        found["sobol"] = {group: x._asdict() for group, x in study.sobol[name].items()}
    return found


def _plain(value: Any) -> Any:
    """Convert NumPy's numbers to Python's, and those that JSON lacks, such as NaN, to None."""
    if isinstance(value, dict):
        return {key: _plain(x) for key, x in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
