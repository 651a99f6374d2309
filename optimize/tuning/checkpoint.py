"""The checkpoint file, from which an interrupted tuning run resumes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import ModelError
from jaxsim.optimize.tuning.descent import Descent, DescentState
from jaxsim.parsers.errors import Source
from jaxsim.parsers.writing import writing


@dataclass
class Progress:
    """The state of a tuning run."""

    position: DescentState
    best: dict[str, float]
    history: list[float]  # the cost of each step taken
    checks: list[tuple[int, float]]
    is_long: bool = False  # whether the steps use the longer flights


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file, and what identifies the run that it belongs to."""

    path: Path
    problem: dict[str, Any]  # the settings and the original parameters
    cost: float  # the original cost, which distinguishes problems that have the same settings

    def write(self, progress: Progress) -> None:
        """Save the progress. Overwriting is safe, as ``read`` has refused any other run's file."""
        x, opt_state, multipliers = progress.position
        content = {
            "best": progress.best,
            "problem": self.problem,
            "cost": self.cost,
            "history": progress.history,
            "checks": progress.checks,
            "is_long": progress.is_long,
            "x": x.tolist(),
            "memory": [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(opt_state)],
            "pressures": multipliers.tolist(),
        }
        with writing(self.path, overwrite=True) as partial:
            partial.write_text(json.dumps(content))

    def read(self, descent: Descent) -> Progress | None:
        """Return the saved progress, or None if there is no file."""
        if not self.path.exists():
            return None
        try:
            content = json.loads(self.path.read_bytes())
            is_same = content["problem"] == json.loads(json.dumps(self.problem))
            if not (is_same and np.isclose(content["cost"], self.cost, rtol=0.02, atol=0)):
                raise ValueError
            fresh = descent.init(np.array(content["x"]))
            leaves, structure = jax.tree.flatten(fresh.opt_state)
            pairs = zip(content["memory"], leaves, strict=True)
            opt_state = jax.tree.unflatten(
                structure, [np.array(saved, leaf.dtype) for saved, leaf in pairs]
            )
            position = DescentState(fresh.x, opt_state, np.array(content["pressures"]))
            checks = [(step, cost) for step, cost in content["checks"]]
            return Progress(
                position, content["best"], content["history"], checks, content["is_long"]
            )
        except (ValueError, KeyError, TypeError):
            cause = "this checkpoint is damaged or belongs to another run; delete it to start again"
            raise ModelError(cause, Source(self.path)) from None
