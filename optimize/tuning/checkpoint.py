"""The checkpoint file, from which an interrupted tuning run resumes."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import ModelError
from jaxsim.optimize.tuning.descent import Progress
from jaxsim.optimize.tuning.training import Training
from jaxsim.parsers.errors import Source
from jaxsim.parsers.writing import writing


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file, and what identifies the run that it belongs to."""

    path: Path
    problem: dict[str, Any]  # the settings and the original parameters
    cost: float  # the original cost, which distinguishes problems that have the same settings

    def write(self, run: Progress, best: dict[str, float], others: list[list[float]]) -> None:
        """Save the progress. Overwriting is safe, as ``read`` has refused any other run's file."""
        state = vars(run) | {
            "training": asdict(run.training),
            "opt_state": jax.tree.leaves(run.opt_state),
        }
        content = {"best": best, "others": others, "problem": self.problem, "cost": self.cost}
        with writing(self.path, overwrite=True) as partial:
            text = json.dumps(content | {"run": state}, default=lambda x: np.asarray(x).tolist())
            partial.write_text(text, encoding="utf-8")

    def read(self, fresh: Progress) -> tuple[Progress, list[list[float]]] | None:
        """Return the progress and the parameters to validate again, or None if there is no file."""
        if not self.path.exists():
            return None
        try:
            content = json.loads(self.path.read_text(encoding="utf-8"))
            if content["problem"] != self.problem or not np.isclose(
                content["cost"], self.cost, 1e-2
            ):
                raise ValueError
            run, (leaves, structure) = Progress(**content["run"]), jax.tree.flatten(fresh.opt_state)
            pairs = zip(run.opt_state, map(np.asarray, leaves), strict=True)
            run.opt_state = jax.tree.unflatten(
                structure, [np.array(x, a.dtype).reshape(a.shape) for x, a in pairs]
            )
            run.x, run.multipliers = np.reshape(run.x, fresh.x.shape), np.array(run.multipliers)
            run.checked = np.reshape(run.checked, fresh.x.shape)
            run.training = Training(**content["run"]["training"])
            run.checks = [(step, cost) for step, cost in run.checks]
            return run, [
                [content["best"][name] for name in self.problem["original"]],
                *content["others"],
            ]
        except (ValueError, KeyError, TypeError):
            cause = "this checkpoint is damaged or belongs to another run; delete it to start again"
            raise ModelError(cause, Source(self.path)) from None
