"""Evaluates a scenario's cost and goals in both simulators, before and after tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Properties
from jaxsim.core.clock import TIME
from jaxsim.graph.ops import wrapped
from jaxsim.montecarlo.parts import take
from jaxsim.optimize import mean_squares
from jaxsim.optimize.costs import STEP
from jaxsim.optimize.goals.goal import Measured, SignalGoal, Traces
from jaxsim.optimize.tuning.scoring import PASSES, judge
from jaxsim.parsers.names import canonical, period_of
from jaxsim.scenario import Scenario
from jaxsim.simulation.user_functions import Reading
from jaxsim.verify.comparison import compare

COST, STOPPED = "cost", "flights that stopped"
_NOISE = 0.01  # as a fraction of the cost


@dataclass(frozen=True)
class CrossCheck:
    """The cost and the goals' values in jaxsim and in JSBSim.

    Attributes:
        rows: a label and four values: jaxsim's and JSBSim's before tuning, and then both after it.
        cases: the number of cases flown.
        notes: the comparison's remarks for the user.
        failed: the hard goals that the tuned parameters fail in JSBSim.
    """

    rows: list[tuple[str, list[float]]]
    cases: int
    notes: list[str]
    failed: list[str]

    @property
    def is_worse_in_jsbsim(self) -> bool:
        """Whether the cost or the stopped flights rose in JSBSim, and by more than in jaxsim.

        A rise that both simulators show is the price of a hard goal, or the luck of these cases.
        """
        rows = (row for label, row in self.rows if label in (COST, STOPPED))
        return any(
            not after - before <= max(ours_after - ours_before, 0.0) * 1.5 + _NOISE * abs(before)
            for ours_before, before, ours_after, after in rows
            if before == before
        )


def cross_check(
    scenario: Scenario,
    tuned: Mapping[str, float],
    cases: Sequence[int] = range(8),
    engine: str = "auto",
) -> CrossCheck:
    """Evaluate the original and the ``tuned`` parameters on these cases, in both simulators."""
    goals = [goal for goal in scenario.goals if isinstance(goal, SignalGoal)]
    read = [name for term in scenario.terms for name in (term.signal, term.target)]
    read += [name for goal in goals for name in goal.reads]
    record = sorted({scenario.aircraft.model.readable(n) for n in read if isinstance(n, str)})
    each_frame = replace(scenario, record=record, every=1)
    measure = jax.jit(partial(_measure, scenario, goals))
    columns, notes = [], []
    for params in (scenario.params, tuned):
        both = compare(each_frame, cases, engine, params)
        notes += both.notes
        # A signal that JSBSim has no property for, such as a gust, is taken from jaxsim.
        for records, ends in zip((both.ours, both.ours | both.theirs), both.ends, strict=True):
            is_over = both.time > ends[:, None] + scenario.file.dt / 2
            records = {name: _held_at_end(x, is_over) for name, x in records.items()}
            flew = np.all([np.isfinite(x).all(axis=1) for x in records.values()], axis=0)
            # Each simulator has its own trim, so shift the initial values to match.
            rest = {n: x + records[n][:, 0] - both.ours[n][:, 0] for n, x in both.rest.items()}
            traces = Traces(records, rest, flew, scenario.file.dt, scenario.file.seconds, ends=ends)
            costs, measured = jax.device_get(measure(traces))
            numbers = np.flatnonzero(flew)
            each = zip(goals, take(measured, numbers), strict=True)
            values = [judge(goal, part, numbers, False).value for goal, part in each]
            soft = sum(
                g.weight * max(x, 0) ** 2 for g, x in zip(goals, values, strict=True) if not g.hard
            )
            total = costs[flew].mean() + soft if flew.any() else np.nan
            columns.append([*values, float(total), float((~flew).sum())])
    labels = [*(goal.label for goal in goals), COST, STOPPED]
    rows = zip(labels, np.transpose(columns).tolist(), strict=True)
    kept = [(label, row) for label, row in rows if any(row) or label not in (COST, STOPPED)]
    # A mean over so few cases is noisy, so it counts as a failure only if jaxsim's mean passes.
    failed = [
        goal.label
        for goal, ours, theirs in zip(goals, *columns[2:], strict=False)
        if goal.hard and theirs > PASSES and (goal.judged_over == "worst" or ours <= PASSES)
    ]
    return CrossCheck(kept, len(flew), list(dict.fromkeys(notes)), failed)


def _held_at_end(traces: np.ndarray, is_over: np.ndarray) -> np.ndarray:
    """Fill each ended flight's missing samples with its last one, as a flight's records are."""
    last = np.where(np.isfinite(traces), np.arange(traces.shape[1]), 0).max(axis=1, keepdims=True)
    return np.where(is_over, np.take_along_axis(traces, last, axis=1), traces)


def _measure(
    scenario: Scenario, goals: list[SignalGoal], traces: Traces
) -> tuple[jax.Array, list[Measured]]:
    def read(reading: Reading) -> jax.Array:
        name, is_rate = reading
        if name in (TIME, STEP):
            return jnp.asarray(traces.time if name == TIME else traces.interval)
        values = traces[name]
        changes = wrapped(jnp.diff(values, prepend=values[:, :1]), period_of(canonical(name) or ""))
        return changes / traces.interval if is_rate else values

    costs = jnp.zeros(len(traces.counts))
    if scenario.terms:
        rates = mean_squares(scenario.terms, traces.seconds)(Properties(read))
        costs = jnp.where(traces.is_flown, rates, 0.0).sum(axis=(0, 2)) * traces.interval
    return costs, [goal.measure(traces) for goal in goals]
