"""A tuning run's progress, kept in a file so that the run can go on."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import ModelError
from jaxsim.optimize.tuning.descent import Descent, Position
from jaxsim.parsers.errors import Source
from jaxsim.parsers.writing import writing


@dataclass
class Progress:
    position: Position
    best: dict[str, float]
    history: list[float]  # one for each step taken
    checks: list[tuple[int, float]]
    is_long: bool = False  # the steps are taken on the longer flights


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    problem: dict[str, Any]  # the settings, and the original numbers
    cost: float  # theirs, which tells one problem from another where the settings can't

    def write(self, progress: Progress) -> None:
        """Whatever is at its path is this run's own: ``read`` has refused anything else."""
        x, memory, pressures = progress.position
        content = {
            "best": progress.best,
            "problem": self.problem,
            "cost": self.cost,
            "history": progress.history,
            "checks": progress.checks,
            "is_long": progress.is_long,
            "x": x.tolist(),
            "memory": [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(memory)],
            "pressures": pressures.tolist(),
        }
        with writing(self.path, overwrite=True) as partial:
            partial.write_text(json.dumps(content))

    def read(self, descent: Descent) -> Progress | None:
        if not self.path.exists():
            return None
        try:
            found = json.loads(self.path.read_bytes())
            is_same = found["problem"] == json.loads(json.dumps(self.problem))
            if not (is_same and np.isclose(found["cost"], self.cost, rtol=0.02, atol=0)):
                raise ValueError
            fresh = descent.begin(np.array(found["x"]))
            leaves, structure = jax.tree.flatten(fresh.memory)
            pairs = zip(found["memory"], leaves, strict=True)
            memory = jax.tree.unflatten(
                structure, [np.array(saved, leaf.dtype) for saved, leaf in pairs]
            )
            position = Position(fresh.x, memory, np.array(found["pressures"]))
            checks = [(step, cost) for step, cost in found["checks"]]
            return Progress(position, found["best"], found["history"], checks, found["is_long"])
        except (ValueError, KeyError, TypeError):
            cause = "is no checkpoint of this tuning run; move it away to start afresh"
            raise ModelError(cause, Source(self.path)) from None
