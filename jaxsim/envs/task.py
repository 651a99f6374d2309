"""``Task``: what an agent observes, sets and is rewarded for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.montecarlo import Dispersions
from jaxsim.parsers.errors import suggest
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

    Its functions take ``p``, a mapping that holds every property, the episode's targets and
    the task's ``params``.

    Attributes:
        observations: the elements of the observation. Each maps a property to the scale that it is
            divided by, or any label to a function of ``p``.
        actions: the elements of the action. Each maps a property to the two values that the
            actions −1 and 1 stand for. ``fcs/throttle-cmd-norm`` with no index moves every throttle
            that the task doesn't set otherwise.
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
        trim: False starts each episode untrimmed, as in an upset, from conditions that are drawn
            afresh at each reset. If the task has ``params``, it is then called as
            ``start(key, params)``.
        params: numbers by name, such as a difficulty, with their default values. ``reset`` and
            ``step`` take other values, so a curriculum needs no new environment.
        ground: simulate ground contact, so that an episode goes on when the wheels touch. A start
            on the runway always has it.
    """

    observations: Mapping[str, float | Callable[[Values], Any]]
    actions: Mapping[str, tuple[float, float]]
    reward: Callable[[Values], Any]
    start: Callable[..., Values] | None = None
    targets: Callable[[jax.Array, Values], Values] = _no_targets
    terminated: Callable[[Values], Any] = _never
    stop_reward: float = 0.0
    seconds: float = 60.0
    inputs: Values = field(default_factory=dict)
    trim: bool = True
    params: Values = field(default_factory=dict)
    ground: bool = False


def start_conditions(task: Task, key: jax.Array, params: Values) -> Values:
    if not task.start:
        raise ValueError("the task has no start; give it one, or give the environment a Case")
    takes_params = task.params and not (task.trim or isinstance(task.start, Dispersions))
    return task.start(key, params) if takes_params else task.start(key)


def with_defaults(task: Task, params: Values | None) -> Values:
    """Return all of the task's params, with these in place of their defaults."""
    for name, value in (params or {}).items():
        if name not in task.params:
            raise ValueError(f"the task has no parameter {name}{suggest(name, task.params)}")
        if (shape := jnp.shape(value)) != (own := jnp.shape(task.params[name])):
            raise ValueError(
                f"the task's {name} has the shape {own}, not {shape}; to give each episode its "
                "own, map the pure environment's functions over their params"
            )
    return {**task.params, **(params or {})}


def closeness(*errors: Any) -> Any:
    """Return a reward that is 1 if all the scaled errors are zero, and near 0 if all are large."""
    return sum(1 / (1 + error**2) for error in errors) / len(errors)


def observations(task: Task, p: Values) -> list[Any]:
    """Return the elements of the observation, before clipping."""
    return [x(p) if callable(x) else p[name] / x for name, x in task.observations.items()]


def names_used(task: Task) -> tuple[list[str], list[str]]:
    """Return the properties that a task may set, and those that it reads."""
    settings = [*task.actions, *task.inputs]

    def call_all(read: Callable[[str], jax.Array]) -> None:
        key = jax.random.key(0)
        targets = task.targets(key, Lookup(task.params, read))
        conditions = start_conditions(task, key, task.params) if task.start else ()
        settings.extend([*targets, *conditions])
        p = Lookup({**task.params, **targets}, read)
        observations(task, p), task.reward(p), task.terminated(p)

    return settings, find_reads(call_all)


def property_view(properties: Values, targets: Values) -> Values:
    """Return the ``p`` that a task's functions take. A target hides a property of its name."""
    return Lookup(targets, lambda name: properties[canonical(name) or name])
