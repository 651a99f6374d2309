"""``Task``: what an agent observes, sets and is rewarded for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax

from jaxsim.parsers.names import canonical
from jaxsim.simulation.user_functions import Lookup, find_reads

Values = Mapping[str, Any]


def _no_targets(key: jax.Array, p: Values) -> Values:
    return {}


def _never(p: Values) -> bool:
    return False


@dataclass(frozen=True)
class Task:
    """The definition of a reinforcement-learning task, for any aircraft.

    Its functions take ``p``, a mapping that holds every property and the episode's targets.

    Attributes:
        observations: the elements of the observation. Each maps a property to the scale that it is
            divided by, or any label to a function of ``p``.
        actions: the elements of the action. Each maps a property to the two values that the
            actions −1 and 1 stand for.
        reward: a function of ``p`` that gives each step's reward.
        start: a function that draws conditions for ``trim`` from a key, or a
            ``jaxsim.montecarlo.Dispersions``, whose numbered cases are then the starts. Dispersions
            of the aircraft give domain randomisation. It is not used if the environment is given a
            ``Case``.
        targets: a function that draws an episode's targets, by name, from a key and the initial
            ``p``. A target that is named after a property, such as a setpoint, is also an input.
        terminated: a function of ``p`` that says whether the episode ends. An aircraft that stops
            also ends it.
        stop_reward: the reward that is added when the aircraft stops, unless an event ended it.
        seconds: the time after which an episode is truncated. A ``Case`` overrides it.
        inputs: properties that are held at these values throughout.
    """

    observations: Mapping[str, float | Callable[[Values], Any]]
    actions: Mapping[str, tuple[float, float]]
    reward: Callable[[Values], Any]
    start: Callable[[jax.Array], Values] | None = None
    targets: Callable[[jax.Array, Values], Values] = _no_targets
    terminated: Callable[[Values], Any] = _never
    stop_reward: float = 0.0
    seconds: float = 60.0
    inputs: Values = field(default_factory=dict)


def observations(task: Task, p: Values) -> list[Any]:
    """Return the elements of the observation, before clipping."""
    return [x(p) if callable(x) else p[name] / x for name, x in task.observations.items()]


def names_used(task: Task) -> tuple[list[str], list[str]]:
    """Return the properties that a task may set, and those that it reads."""
    settings = [*task.actions, *task.inputs]

    def call_all(read: Callable[[str], jax.Array]) -> None:
        key = jax.random.key(0)
        p = Lookup(task.targets(key, Lookup({}, read)), read)
        settings.extend([*p, *(task.start(key) if task.start else ())])
        observations(task, p), task.reward(p), task.terminated(p)

    return settings, find_reads(call_all)


def property_view(properties: Values, targets: Values) -> Values:
    """Return the ``p`` that a task's functions take. A target hides a property of its name."""
    return Lookup(targets, lambda name: properties[canonical(name) or name])
