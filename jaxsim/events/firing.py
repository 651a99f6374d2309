"""The stage that fires events, by the rules of JSBSim's scripts.

An event fires in a whole frame, so the exact gradient doesn't see its moment move. Each event
therefore has a *lateness*: a value whose gradient is that of its moment, in frames, found by
interpolating the quantity that crossed its threshold. Only gradients ever read it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jaxsim.airframe.run_settings import TERMINATE
from jaxsim.controls.functions import evaluate
from jaxsim.controls.switch import RELATIONS, holds
from jaxsim.core.clock import TIME
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.core.slots import END_LATENESS, WRITES_LATENESS
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value, is_constant, is_exactly
from jaxsim.graph.ops import (
    at_least,
    crossing_delay,
    divide,
    exp,
    indicator,
    negate,
    plus_gradient_of,
    where,
    without_gradient,
    wrapped,
)
from jaxsim.parsers.conditions import Condition, Relation
from jaxsim.parsers.document import Number
from jaxsim.parsers.events import Assignment, EventRule
from jaxsim.parsers.names import period_of


def count_name(rule: EventRule) -> str:
    return f"{rule.prefix}/count"


def time_name(rule: EventRule) -> str:
    return f"{rule.prefix}/time-sec"


def recorded_names(rule: EventRule) -> list[str]:
    """Return the property that holds each recording. A repeated name gets a suffix."""
    names = [f"{rule.prefix}/{each.name.lstrip('/')}" for each in rule.recordings]
    return [name + f"/again-{i}" * (name in names[:i]) for i, name in enumerate(names)]


def reported_names(rule: EventRule) -> list[str]:
    return [count_name(rule), time_name(rule), *recorded_names(rule)]


def relations(term: Condition | Relation) -> Iterator[Relation]:
    if isinstance(term, Relation):
        yield term
    else:
        for inner in term.terms:
            yield from relations(inner)


@dataclass(frozen=True)
class EventsStage(Stage):
    """The stage after the clock. Events see the new time, and all else from the last frame."""

    rules: Sequence[EventRule]
    follows_moments: bool = True  # whether gradients follow each event's moment

    def declare(self, layout: Layout) -> None:
        layout.declare_slots(WRITES_LATENESS, END_LATENESS)
        for rule in self.rules:
            layout.defaults |= dict.fromkeys(reported_names(rule), 0.0)
            slots = ["armed", "due", "fired", "has-run"]
            slots += [f"margin-{index}" for index, _ in enumerate(relations(rule.condition))]
            for index, _ in enumerate(rule.assignments):
                slots += [f"{slot}-{index}" for slot in ("from", "to", "done", "was", "lag")]
            layout.declare_memory(rule.prefix, (*slots, "count-lag"))
            for name in recorded_names(rule):
                layout.declare_memory(name, ["previous"])

    def step(self, frame: Frame) -> None:
        writing: list[tuple[Value, Value]] = []
        now, frame[END_LATENESS] = frame[TIME], 0.0  # a reset changes the clock, but not this
        for rule in self.rules:
            fires, lateness = _Firing(self, rule, frame).run(now)
            targets = {assignment.name for assignment in rule.assignments}
            if TERMINATE in targets:
                frame[END_LATENESS] = where(fires, lateness, frame[END_LATENESS])
            writing += [(fires, lateness)] * bool(targets - {TERMINATE})
        # Events that fire together share one frame's effect, so their moments are averaged.
        count = sum(indicator(fires) for fires, _ in writing)
        total = sum((where(fires, lateness, 0.0) for fires, lateness in writing), 0.0)
        frame[WRITES_LATENESS] = total / at_least(count, 1.0)

    def write(self, assignment: Assignment, value: Value, when: Value, frame: Frame) -> None:
        branch = frame.branch()
        branch.output(assignment.name, value)
        frame.merge(when, branch, assignment.source)

    def is_awaited(self, name: str) -> bool:
        """Return whether another event's moment may follow from that of a write to a property."""
        tests = (test for rule in self.rules for test in relations(rule.condition))
        return self.follows_moments and any(test.left.name == name for test in tests)

    def lag(self, name: str, frame: Frame) -> Value:
        """Return a value with the gradient of a property's integral, if an event just set it."""
        total: Value = 0.0
        for rule in self.rules:
            slots = [f"lag-{i}" for i, each in enumerate(rule.assignments) if each.name == name]
            slots += ["count-lag"] * (name == count_name(rule))
            total += sum(Memory(frame, rule.prefix)[slot] for slot in slots)
        return total


class _Firing:
    """One event in one frame."""

    def __init__(self, stage: EventsStage, rule: EventRule, frame: Frame) -> None:
        self.stage, self.rule, self.frame = stage, rule, frame
        self.memory = Memory(frame, rule.prefix)

    def run(self, now: Value) -> tuple[Value, Value]:
        """Return whether the event fires, and its lateness."""
        rule, frame, memory = self.rule, self.frame, self.memory
        is_met, was_armed = holds(rule.condition, frame), memory["armed"] > 0.0
        arms, is_armed = is_met & negate(was_armed), is_met if rule.repeats else is_met | was_armed
        self._has_run = self.stage.follows_moments and memory.exchange("has-run", 1.0) > 0.0
        lateness = self._lateness_of_condition()
        delay = frame.param(rule.delay)
        due = self._shifted(now + delay, lateness * frame.dt)
        if is_exactly(delay, 0.0) and all(each.action == "step" for each in rule.assignments):
            is_due, fires = is_armed, arms  # it then needs no memory of its moment
        else:
            due = memory["due"] = where(arms, due, memory["due"])
            is_due = is_armed & (now >= due)
            fires = is_due & (memory["fired"] <= 0.0)
        memory["armed"], memory["fired"] = indicator(is_armed), indicator(is_due)

        ends = [self._ends(index, arms, lateness) for index in range(len(rule.assignments))]
        lateness = due * (1 / frame.dt) if self.stage.follows_moments else 0.0
        for index, (first, last) in enumerate(ends):
            self._assign(index, first, last, now - due, is_due, fires, lateness)
        frame[count_name(rule)] += indicator(fires)
        if self.stage.is_awaited(count_name(rule)):
            memory["count-lag"] = plus_gradient_of(0.0, where(fires, -lateness, 0.0))
        frame[time_name(rule)] = where(fires, self._shifted(now, due), frame[time_name(rule)])
        for name, recording in zip(recorded_names(rule), rule.recordings, strict=True):
            value, kept = evaluate(recording.value, frame), Memory(frame, name)
            value = self._sampled(value, kept, "previous", lateness, period_of(recording.name))
            frame[name] = where(fires, value, frame[name])
        return fires, lateness

    def _shifted(self, value: Value, change: Value) -> Value:
        return plus_gradient_of(value, change) if self.stage.follows_moments else value

    def _sampled(
        self, value: Value, memory: Memory, slot: str, lateness: Value, period: float | None = None
    ) -> Value:
        """Return a value with the gradient of being sampled at a moment that moves."""
        if not self.stage.follows_moments or is_constant(value):
            return value
        change = wrapped(value - memory.exchange(slot, value), period)
        return plus_gradient_of(
            value, lateness * without_gradient(where(self._has_run, change, 0.0))
        )

    def _lateness_of_condition(self) -> Value:
        """Return the lateness of the comparison that has just become true."""
        frame, lateness = self.frame, 0.0
        for index, relation in enumerate(relations(self.rule.condition)):
            if not self.stage.follows_moments:
                break
            margin = frame.param(relation.left) - frame.param(relation.right)
            previous, test = (
                self.memory.exchange(f"margin-{index}", margin),
                RELATIONS[relation.relation],
            )
            crosses = self._has_run & test(margin, 0.0) & negate(test(previous, 0.0))
            margin = plus_gradient_of(margin, self.stage.lag(relation.left.name, frame))
            lateness = where(crosses, crossing_delay(margin, previous, crosses), lateness)
        return lateness

    def _ends(self, index: int, arms: Value, lateness: Value) -> tuple[Value, Value]:
        """Return the values that a property moves from and to, taken when the event arms."""
        each, frame, memory = self.rule.assignments[index], self.frame, self.memory
        if each.action == "step" and isinstance(each.value, Number) and not each.is_delta:
            return 0.0, frame.param(each.value)
        first = 0.0 if each.name in frame.layout.write_only else frame.read(each.name, each.source)
        last = evaluate(each.value, frame) + (first if each.is_delta else 0.0)
        last = self._sampled(last, memory, f"was-{index}", lateness)
        for slot, value in (("from", first), ("to", last), ("done", 0.0)):
            memory[f"{slot}-{index}"] = where(arms, value, memory[f"{slot}-{index}"])
        return memory[f"from-{index}"], memory[f"to-{index}"]

    def _assign(
        self,
        index: int,
        first: Value,
        last: Value,
        elapsed: Value,
        is_due: Value,
        fires: Value,
        lateness: Value,
    ) -> None:
        each, frame, memory = self.rule.assignments[index], self.frame, self.memory
        seconds, is_continuous = frame.param(each.seconds), self.rule.is_continuous
        if each.action == "exp":
            fraction = 1.0 - exp(-divide(at_least(elapsed, 0.0), seconds))
            value, writes = first + (last - first) * fraction, is_due
        elif each.action == "ramp":
            is_over = elapsed > seconds
            value = where(is_over, last, divide(elapsed, seconds) * (last - first) + first)
            writes = is_due & (is_continuous | (memory[f"done-{index}"] <= 0.0))
            memory[f"done-{index}"] = where(is_due & is_over, 1.0, memory[f"done-{index}"])
        else:
            follows = is_continuous and not isinstance(each.value, Number)
            value = evaluate(each.value, frame) if follows else last
            writes = is_due if is_continuous else fires
            if self.stage.is_awaited(each.name):
                jump = without_gradient(frame.read(each.name, each.source) - value)
                memory[f"lag-{index}"] = plus_gradient_of(0.0, where(fires, jump * lateness, 0.0))
        if not is_exactly(writes, False):
            self.stage.write(each, value, writes, frame)
